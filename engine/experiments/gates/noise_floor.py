"""Run an arm again with another seed. A finding no larger than the difference may be luck."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from gridbench.engine.experiments.parts import Gate, GateResult
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, pooled_metric
from gridbench.engine.experiments.setup.periods import SCORED
from gridbench.engine.experiments.setup.settings import PlanContrast
from gridbench.engine.scoring.results import Results


class NoiseFloor(Gate):
    """Reseeding may move the arm's score by at most `share` of what matters in each of its planned contrasts.

    What matters is the contrast's difference, or its margin or smallest worthwhile gain if that is larger.
    """

    arm: str
    seed: int = Field(default=1, ge=0)
    share: float = Field(default=0.5, gt=0)

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        if not self._planned_contrasts(setup):
            return ["arm: it is in no planned contrast, so there is nothing to guard; name one that is"]
        if problem := setup.setting_error(self.arm, "seed", self.seed):
            return [f"arm: it cannot take another seed ({problem})"]
        varied, name = setup.with_variant(self.arm, "seed", self.seed)
        return ["seed: the arm already has it; choose another"] * (
            varied.arm(name).key == setup.arm(self.arm).key
        )

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        assert results is not None
        varied, name = setup.with_variant(self.arm, "seed", self.seed)
        reseeded = varied.score(SCORED, [self.arm, name]).totals
        rows: list[dict[str, Any]] = []
        for contrast in self._planned_contrasts(setup):
            where = contrast.metric, contrast.slice
            first, second = (pooled_metric(reseeded, arm, *where) for arm in (self.arm, name))
            score, reference = (
                pooled_metric(results.totals, arm, *where) for arm in (contrast.arm, contrast.reference)
            )
            if first is None or second is None or score is None or reference is None:
                continue
            stated = (contrast.margin or contrast.min_gain) * (reference / 100 if contrast.relative else 1)
            noise, matters = abs(second - first), max(abs(score - reference), stated)
            rows.append(
                {
                    "contrast": contrast.label,
                    "noise": noise,
                    "matters": matters,
                    "passed": noise <= self.share * matters,
                }
            )
        if not rows:
            return self.result(None, "The contrasts that it guards have no rows.")
        too_noisy = [str(row["contrast"]) for row in rows if not row["passed"]]
        detail = f"Seed {self.seed} moves {self.arm} by up to {max(row['noise'] for row in rows):.3g}"
        detail += f", over {self.share:.0%} of what matters in {', '.join(too_noisy)}." if too_noisy else "."
        return self.result(not too_noisy, detail, rows)

    def _planned_contrasts(self, setup: ExperimentSetup) -> list[PlanContrast]:
        return [c for c in setup.contrasts if c.planned and self.arm in (c.arm, c.reference)]
