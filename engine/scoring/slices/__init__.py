"""Slices: named subsets of the rows, built in or written in SQL."""
