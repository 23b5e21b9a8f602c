"""A study's files: the settings of a whole pipeline, its data and its pinned code."""
