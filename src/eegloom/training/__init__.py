"""One loop for every model: schedule, precision, hooks and checkpoints."""
