"""What every layer uses: time, rows, levels, errors, settings, robust statistics and safe output."""
