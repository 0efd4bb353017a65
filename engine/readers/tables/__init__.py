"""Validation of each table of a study."""
