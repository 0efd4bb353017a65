"""Accuracy of the arms for MVA meters and switching. Nothing here is timed.

It runs on simulated fleets, and on real series too if --studies names a folder that holds the studies
`zones`, `feeders` and `stentaway`. Defaults were chosen on seeds under 100; these are others.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.harness import Bench, option_parser
from bench.network import FIRST_SEED
from bench.network_accuracy import TRANSFERS, Row, real_networks
from gridbench.engine.core.settings import parse_duration
from gridbench.engine.evaluation.opening import open_study
from gridbench.engine.jobs.score import score_study
from gridbench.engine.network.expected import backtest_of, final_view
from gridbench.engine.network.faults import FaultSettings
from gridbench.engine.network.injection import inject
from gridbench.engine.readers.load import load_study
from gridbench.engine.scoring.request import RowLimits, ScoreRequest
from gridbench.engine.simulation import simulate_study
from gridbench.engine.study.model import Study

_SCORED_ZONES = 4  # live labels cost a search at each origin


def _scores(study: Study, arms: Mapping[str, object], request: ScoreRequest, jobs: int) -> Row:
    settings = study.settings.model_copy(update={"horizon": parse_duration("168h")})
    study = replace(study, config=study.config.model_copy(update={"study": settings}))
    totals = score_study(study, [arms], request, (), jobs).totals
    return dict(zip(totals.arms, totals.pooled("score")[:, totals.slice_names.index("all")], strict=True))


def fold_row(study: Study, name: str, flow: np.ndarray, models: Sequence[str], jobs: int) -> Row:
    """Signs are those given to past readings. Scores are in points, at leads to 168 h."""
    view = final_view(backtest_of(study, hindsight=False), name)
    exports = view.power(view.start, view.cutoff) < 0
    row = {"exports signed": np.mean(exports[flow < 0]), "imports signed": np.mean(~exports[flow > 0])}
    arms = {
        f"{model} {fit}": {"model": model, "fold": fit == "folded"}
        for model in models
        for fit in ("naive", "folded")
    }
    return row | _scores(study, arms, ScoreRequest(limits=RowLimits(series=(name,))), jobs)


def fold_rows(bench: Bench, studies: Path | None) -> Iterator[tuple[str, Row]]:
    models = ["gam"] if bench.tiny else ["gam", "gam_kalman", "gam_members", "blend"]
    if studies:
        study, name = load_study(studies / "feeders"), "staplegrove"
        real = study.readings[name]
        study = replace(
            study,
            meters={**study.meters, name: replace(study.meters[name], unit="MVA")},
            readings={**study.readings, name: replace(real, power=np.abs(real.power))},
        )
        for weather in ("forecast", "hindsight"):
            row = fold_row(open_study(study, weather, {}), name, real.power, models, bench.threads)
            yield f"Staplegrove, {weather} weather", row
    size = {"years": 0.3, "step": 60} if bench.tiny else {"years": 2}
    for seed in range(FIRST_SEED, FIRST_SEED + (1 if bench.tiny else 2)):
        fleet = simulate_study(series=3, members=11, faults=False, seed=seed, **size)
        flow = fleet.truth["primary_02"].flow
        yield f"simulated, seed {seed}", fold_row(fleet.study, "primary_02", flow, models, bench.threads)


def damage_row(study: Study, model: str, sources: Sequence[str], seeds: Sequence[int], jobs: int) -> Row:
    """Damage is the rise in score, against the normal running arrangement, that injected transfers cause.
    Each source of labels gives the share of it that is gone, counting the harm of its false alarms."""
    # Transfers would raise the capacity found from the readings, and so shrink a point.
    meters = {name: replace(m, capacity=study.series(name).capacity()) for name, m in study.meters.items()}
    study = replace(study, meters=meters)
    request = ScoreRequest(
        limits=RowLimits(series=tuple(study.meters)[:_SCORED_ZONES]), actuals=study.readings
    )
    arms = {source: {"model": model, "switching": source} for source in ("none", *sources)}
    clean, found = _scores(study, {"clean": model}, request, jobs)["clean"], []
    for seed in seeds:
        injection = inject(study, FaultSettings(transfers=TRANSFERS, seed=seed))
        found.append(_scores(replace(injection.study, events=injection.events), arms, request, jobs))
    mean = {source: float(np.mean([scores[source] for scores in found])) for source in arms}
    damage = mean["none"] - clean
    return {"clean": clean, "damage": damage} | {s: (mean["none"] - mean[s]) / damage for s in sources}


def damage_rows(bench: Bench, studies: Path | None, live: bool) -> Iterator[tuple[str, Row]]:
    size = {"series": 2, "years": 0.25, "step": 60} if bench.tiny else {"series": 4, "years": 2}
    fleet = simulate_study(**size, seed=FIRST_SEED, parents=False, faults=False, members=11).study
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if bench.tiny or live else 3))
    sources = ["log", "hindsight", "live"] if live else ["log", "hindsight"]
    for name, study in {**(real_networks(studies) if studies else {}), "simulated": fleet}.items():
        study = study if study.simulated else open_study(study, "hindsight", {})
        yield f"{name}: gam_kalman", damage_row(study, "gam_kalman", sources, seeds, bench.threads)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--studies", type=Path, metavar="DIR", help="the folder of real studies")
    options = parser.parse_args(arguments)
    bench = Bench(options)
    measures = {
        "fold-aware fit": fold_rows(bench, options.studies),
        "damage removed in hindsight": damage_rows(bench, options.studies, live=False),
        "damage removed live": damage_rows(bench, options.studies, live=True),
    }
    wanted = [work for work in measures if bench.wants(work)]
    for work in wanted:
        print(f"\n{work}")
        for name, row in measures[work]:
            print(f"{name:32}", ", ".join(f"{key} {value:.4g}" for key, value in row.items()), flush=True)
    if not wanted:
        bench.finish()


if __name__ == "__main__":
    main()
