"""gridbench's jobs, on paths or on frames. Each is imported on first use, to keep start-up short."""

from gridbench.kernels.lazy import lazy_names

_HOMES = {
    "InputError": "core.errors",
    "load_study": "readers.load",
    "study_from_frames": "readers.load",
    "score": "jobs.score",
    "forecast": "jobs.forecast",
    "export_forecasts": "jobs.forecast",
    "check": "jobs.check",
    "History": "models.user.adapter",
    "Request": "models.user.adapter",
    "PointModel": "models.user.adapter",
    "QuantileModel": "models.user.adapter",
    "FleetSettings": "simulation",
    "simulate": "simulation",
    "simulate_study": "simulation",
    "Fault": "network.faults",
    "FaultSettings": "network.faults",
    "run_experiment": "jobs.experiment",
    "register_experiment": "jobs.experiment",
    "experiment_index": "jobs.experiment_index",
    "load_plan": "experiments.loading",
    "shipped_plans": "experiments.loading",
    "inject": "network.injection",
    "switching": "jobs.switching",
    "SwitchingSettings": "network.switching.labels",
    "closure": "jobs.closure",
    "ClosureSettings": "network.closure.supply_point",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
