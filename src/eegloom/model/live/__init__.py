"""`eegloom live`: from a stream of samples, or a replayed file, to answers and commands."""
