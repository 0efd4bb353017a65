"""Grouping rows by series, so that each series is read once."""
