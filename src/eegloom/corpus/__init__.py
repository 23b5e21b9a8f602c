"""Signals to training data: filtering, flags, splits and the memory-mapped store."""
