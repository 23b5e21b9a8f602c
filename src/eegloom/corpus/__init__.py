"""From recordings to training data: filtering, flags, windows, splits and the stored corpus."""
