"""The audit, which checks on validation people that a tokenizer's codebook has not collapsed."""
