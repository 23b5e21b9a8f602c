"""Permutation tests, and decoding over time."""
