"""Likelihoods: the units' data, and their probability given the units' values."""
