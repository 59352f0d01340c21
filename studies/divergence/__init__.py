"""What the four divergence studies share."""
