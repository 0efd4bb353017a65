"""From one series' forecasts to its totals."""
