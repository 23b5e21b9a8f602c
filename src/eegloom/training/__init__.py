"""One training loop for every model, with its schedules, precision, hooks and checkpoints."""
