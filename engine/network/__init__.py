"""Switching, the closure of supply points, and injected faults."""
