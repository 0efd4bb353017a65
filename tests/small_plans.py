"""A small fleet and a cheap plan, for tests of experiments."""

from functools import cache

from gridbench.engine.simulation import simulate_study

FLEET = {"series": 2, "years": 1.6, "step": 60, "runs": False, "faults": False, "mva_share": 0, "solar": 0}


@cache
def fleet():
    return simulate_study(**FLEET).study


def plan(**changes):
    """A forecast against the same forecast with bands four times too wide."""
    return {
        "name": "001-widths",
        "hypothesis": "Bands four times too wide score worse.",
        "fleet": FLEET,
        "study": {"horizon": "24h"},
        "periods": {"scored": {"length": "120d"}},
        "arms": {
            "plain": {"model": "manual_heuristic"},
            "wide": {"model": "manual_heuristic", "spread": 4},
        },
        "contrasts": [{"name": "C1", "arm": "plain", "reference": "wide", "blocks": "7d"}],
    } | changes
