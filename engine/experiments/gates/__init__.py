"""Checks of a method that any plan can ask for. Each module holds the `parts.Gate` of its name."""
