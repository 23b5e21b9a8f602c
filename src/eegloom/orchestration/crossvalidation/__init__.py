"""Training outside the pipeline's one split: cross-validating, tuning and refitting."""
