"""How near `forecast --parts` comes to known answers. Nothing is timed.

python -m bench.separation [STUDY] [--arms gam,physics] [--weather forecast] [--size 0.5]

With no study, the parts of simulated Primaries are compared with the simulator's truth, and then a solar
and a wind farm are hidden behind one. With a study, its first generator is taken for a solar farm, and is
hidden behind its first substation. `energy` is found over true, and `error` is RMS over the truth's RMS.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np
import polars as pl

from gridbench.engine import forecast, load_study, simulate_study
from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import WEEK
from gridbench.engine.core.tasks.executor import one_blas_thread
from gridbench.engine.experiments.setup.periods import with_settings
from gridbench.engine.experiments.synthetic.farms import Farm, HiddenFarm, Recovery, farms_of
from gridbench.engine.simulation.fleet import Simulation
from gridbench.engine.study.model import Study

FLEET = {"series": 10, "years": 3, "step": 60, "sites": 1, "members": 5, "parents": False, "wind_speed": True}


def against_truth(fleet: Simulation, study: Study, arms: Mapping[str, Arm]) -> Iterator[dict]:
    """The Primaries hide no turbines, so any wind that is found is false, and is given against demand."""
    primaries = [meter.id for meter in study.meters.values() if meter.kind == "primary"]
    for name, frame in forecast(study, arms, series_ids=primaries, parts=True, jobs=1).items():
        for unit in ("MW", "MVA"):
            found, true = [], []
            for series_id in (each for each in primaries if study.meters[each].unit == unit):
                own, readings = frame.filter(series_id=series_id), study.readings[series_id]
                at = readings.grid.after(own["time"].dt.epoch("us").to_numpy() - 1) - readings.start
                found.append(own.select("demand", "solar", "wind").to_numpy().T)
                true.append([fleet.truth[series_id].demand[at], fleet.truth[series_id].solar[at]])
            (*parts, wind), truths = np.hstack(found), np.hstack(true)
            for part, values, truth in zip(("demand", "solar"), parts, truths, strict=True):
                yield {"arm": name, "check": f"{part}, {unit} meters"} | asdict(Recovery.of(values, truth))
            yield {"arm": name, "check": f"false wind, {unit} meters", "energy": wind.sum() / truths[0].sum()}


def hidden_farms(
    study: Study, farms: Mapping[Farm, str], size: float, arms: Mapping[str, Arm]
) -> Iterator[dict]:
    substation = next(meter.id for meter in study.meters.values() if meter.kind != "generator")
    for farm, generator in farms.items():
        for name, arm in arms.items():
            found = HiddenFarm(study, substation, generator, size).recovery(arm, farm, study_origins(study))
            yield {"arm": name, "check": f"{generator} ({farm}) behind {substation}"} | asdict(found)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", nargs="?")
    parser.add_argument("--arms", default="gam,physics", help="with commas")
    parser.add_argument("--weather", choices=("forecast", "hindsight"), default="hindsight")
    parser.add_argument("--size", type=float, default=0.5, help="a farm's capacity, over the substation's")
    options = parser.parse_args(arguments)
    arms = {name: as_arm(name) for name in options.arms.split(",")}
    fleet = None if options.study else simulate_study(**FLEET)
    given = fleet.study if fleet else load_study(options.study)
    study = with_settings(given, weather=options.weather, origin_every=WEEK, horizon=WEEK)
    farms = farms_of(study) if fleet else dict(list(farms_of(study).items())[:1])
    if not farms:
        parser.error("the study has no generator to hide")
    with pl.Config(tbl_rows=-1, float_precision=3, fmt_str_lengths=60), one_blas_thread():
        rows = list(against_truth(fleet, study, arms)) if fleet else []
        rows += hidden_farms(study, farms, options.size, arms)
        print(f"{options.weather} weather{', simulated data' * study.simulated}")
        print(pl.DataFrame(rows))


if __name__ == "__main__":
    main()
