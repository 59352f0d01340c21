"""Populations: how the units' values are spread, given hyperparameters."""
