"""Printing the commands' results on standard output."""
