"""Is the codebook in use? Exact counts on validation people, and a verdict."""
