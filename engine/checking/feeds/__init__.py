"""Checks of the tables beside the readings: observed weather, weather runs and files of forecasts."""
