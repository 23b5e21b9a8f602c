"""Runs, curves and models in MLflow: the only code that imports it."""
