"""Simulated markets, in which the true cause of each conversion is known."""
