"""Continuous EEG: from a run of probabilities to events, or to the commands of a BCI."""
