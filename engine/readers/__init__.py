"""From users' files and frames to a validated study."""
