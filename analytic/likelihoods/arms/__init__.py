"""Trials with two arms, by their counts of events."""
