"""Simulated and altered studies, on which gates and analyses know what an arm should do."""
