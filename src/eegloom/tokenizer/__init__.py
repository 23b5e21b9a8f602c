"""Each second of each electrode becomes a discrete code."""
