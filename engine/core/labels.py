"""Labels for results that live forecasts of a real network could not match. They are shown everywhere."""

HINDSIGHT = "hindsight weather"
HINDSIGHT_LABELS = "hindsight labels"
ORACLE = "oracle arm"
SIMULATED = "simulated data"
PRETRAINED = "pretrained model"
