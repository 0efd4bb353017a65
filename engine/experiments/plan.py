"""A plan as typed objects. `reading.py` makes one from TOML; `checking.py` holds it against a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridbench.engine.experiments.parts import Analysis, Gate, Part, Transform
from gridbench.engine.experiments.setup.settings import (
    ArmMetric,
    PlanContrast,
    PlanSettings,
    Prediction,
    TuningRule,
)


@dataclass(frozen=True)
class Plan:
    name: str
    source: str  # its name in messages
    tables: Mapping[str, Any]  # as written
    settings: PlanSettings
    contrasts: tuple[PlanContrast, ...]
    predictions: tuple[Prediction, ...]
    tuning: tuple[TuningRule, ...]
    gates: tuple[Gate, ...]
    transforms: tuple[Transform, ...]
    analyses: tuple[Analysis, ...]
    folder: Path | None = None  # where its file is

    @property
    def title(self) -> str:
        return self.settings.title or self.name

    @property
    def parts(self) -> dict[str, Part]:
        """By key."""
        lists = {"transforms": self.transforms, "gates": self.gates, "analyses": self.analyses}
        return {f"{key}[{n}]": part for key, parts in lists.items() for n, part in enumerate(parts, 1)}

    def measures(self) -> dict[str, ArmMetric]:
        """By key, the figures that tuning rules read."""
        return {
            f"tuning[{number}].{key}": measure
            for number, rule in enumerate(self.tuning, 1)
            for key, measure in (("minimise", rule.minimise), ("harm", rule.harm))
            if measure
        }

    def named_arms(self) -> dict[str, tuple[str, ...]]:
        """By key, every arm that the plan names."""
        settings = self.settings
        named = {"arms": tuple(settings.arms), "baselines": settings.baselines}
        named |= {f"contains.{outer}": (outer, *inner) for outer, inner in settings.contains.items()}
        for place, entry in self._entries().items():
            named |= {
                f"{place}.{key}": (arm,) for key in ("arm", "reference") if (arm := getattr(entry, key, None))
            }
        return named | {
            f"{at}.{key}": arms for at, p in self.parts.items() for key, arms in p.named_arms().items()
        }

    def named_slices(self) -> dict[str, tuple[str, ...]]:
        named = {"cuts": self.settings.cuts} | {
            f"{at}.slice": (e.slice,) for at, e in self._entries().items()
        }
        return named | {
            f"{at}.{key}": cuts for at, p in self.parts.items() for key, cuts in p.named_slices().items()
        }

    def _entries(self) -> dict[str, PlanContrast | Prediction | ArmMetric]:
        contrasts = {f"contrasts[{number}]": entry for number, entry in enumerate(self.contrasts, 1)}
        predictions = {f"predictions[{number}]": entry for number, entry in enumerate(self.predictions, 1)}
        return {**contrasts, **predictions, **self.measures()}

    @property
    def scored_arms(self) -> tuple[str, ...]:
        """The arms that share the row set."""
        settings = self.settings
        compared = (name for contrast in self.contrasts for name in (contrast.arm, contrast.reference))
        nested = (name for outer, inner in settings.contains.items() for name in (outer, *inner))
        predicted = (prediction.arm for prediction in self.predictions if prediction.arm)
        return tuple(sorted({*settings.arms, *settings.baselines, *compared, *nested, *predicted}))
