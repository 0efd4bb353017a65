"""Stages, which refine the forecast of a model or of another stage."""
