"""What `forecast` writes beside quantiles: joint paths, their peaks and sums, and the watch list."""
