"""The tokenizer, by which each second of each electrode becomes a discrete code."""
