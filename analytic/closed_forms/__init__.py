"""Textbook shrinkage formulas and their exact risks."""
