"""Files to signals: readers, channels, units, the manifest and the simulator."""
