"""What the studies of the samplers share."""
