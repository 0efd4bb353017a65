"""A plan applied to a study: its settings, periods, arms and transformed data."""
