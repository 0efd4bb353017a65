"""Forecasting and scoring a set of arms on every series of a study."""
