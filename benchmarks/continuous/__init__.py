"""Events in continuous recordings, the commands of a BCI, and `eegloom live`."""
