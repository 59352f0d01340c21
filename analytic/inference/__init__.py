"""Inference: from a likelihood and a population to a weighted set of hyperparameter values."""
