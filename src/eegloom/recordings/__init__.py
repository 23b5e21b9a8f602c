"""Files to signals: readers, channels, units, positions, events and the manifest."""
