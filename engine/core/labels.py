"""What a result is marked with, wherever it is shown, when it is not an honest forecast of real readings."""

HINDSIGHT = "hindsight weather"
HINDSIGHT_LABELS = "hindsight labels"
ORACLE = "oracle arm"
SIMULATED = "simulated data"
