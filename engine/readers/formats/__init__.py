"""From bytes to tables: CSV, Parquet, Excel, Delta and frames."""
