"""From a sheet's cells to labels, UTC stamps and numbers, under gridbench's own column names."""
