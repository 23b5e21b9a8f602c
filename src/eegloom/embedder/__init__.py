"""The embedder turns each window into a vector, from which a person or a class is read."""
