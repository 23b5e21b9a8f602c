"""A reader for each family of files. Each returns a `Source`, and chooses no channels."""
