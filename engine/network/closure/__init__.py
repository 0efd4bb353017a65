"""Checks that a supply point reads what its children add up to."""
