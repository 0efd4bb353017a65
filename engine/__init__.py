"""gridbench's jobs, on paths or on frames. Each is imported on first use, to keep start-up short."""

from gridbench.kernels.lazy import lazy_names

_HOMES = {
    "InputError": "errors",
    "load_study": "study.load",
    "study_from_frames": "study.load",
    "score": "jobs.score",
    "forecast": "jobs.forecast",
    "export_forecasts": "jobs.forecast",
    "check": "checking.job",
    "History": "arms.custom",
    "Request": "arms.custom",
    "PointModel": "arms.custom",
    "QuantileModel": "arms.custom",
    "FleetSettings": "simulation",
    "simulate": "simulation",
    "simulate_study": "simulation",
    "Fault": "network.faults",
    "FaultSettings": "network.faults",
    "run_experiment": "experiments.run",
    "register_experiment": "experiments.run",
    "experiment_index": "experiments.index",
    "load_plan": "experiments.reading",
    "shipped_plans": "experiments.reading",
    "inject": "network.injection",
    "switching": "network.switching.job",
    "SwitchingSettings": "network.switching.labels",
    "closure": "network.closure.job",
    "ClosureSettings": "network.closure.family",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
