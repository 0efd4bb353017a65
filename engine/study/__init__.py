"""Settings, readers and validation: from files or frames to one clean Study."""
