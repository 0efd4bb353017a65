"""Fleets whose truth is known. `simulate` writes one to a folder; `simulate_study` keeps it in memory."""

from gridbench.engine.simulation.files import simulate
from gridbench.engine.simulation.fleet import SeriesTruth, Simulation, simulate_study
from gridbench.engine.simulation.settings import FleetSettings

__all__ = ["FleetSettings", "SeriesTruth", "Simulation", "simulate", "simulate_study"]
