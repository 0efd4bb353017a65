"""Paired contrasts between arms, from totals: intervals, sensitivity to series, and verdicts."""
