"""One series up close: its forecasts day by day, their parts, and the weather behind them."""
