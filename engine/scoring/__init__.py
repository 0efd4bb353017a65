"""Row sets, slices and metrics: from forecasts to totals, and from totals to tables."""
