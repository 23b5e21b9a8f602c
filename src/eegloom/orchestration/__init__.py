"""Running the pipeline: the only code that imports DVC."""
