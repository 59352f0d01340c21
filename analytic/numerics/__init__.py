"""Numerical tools that know nothing of shrinkage."""
