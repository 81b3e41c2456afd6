"""Checks: what to expect of a table, and Great Expectations' verdict on it."""
