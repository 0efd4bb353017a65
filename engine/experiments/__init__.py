"""Experiments: from a plan to a verdict.

`loading` reads a `Plan`, `validation` applies it to a study to give an `ExperimentSetup`, and `run` turns
that into an `Outcome`. `registration` and `records` fix a plan before its results are known.
"""
