"""Models from other libraries, each of which is imported only when its arm is run."""
