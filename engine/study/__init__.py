"""The validated study: its series, readings, weather, settings and calendar."""
