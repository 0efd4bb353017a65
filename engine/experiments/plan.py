"""An experiment's plan, as typed objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gridbench.engine.experiments.parts import Analysis, Gate, Part, Transform
from gridbench.engine.experiments.setup.settings import (
    ArmMetric,
    PlanContrast,
    PlanSettings,
    Prediction,
    TuningRule,
)


class WrittenPlan(NamedTuple):
    """A plan's own name and tables, and the choices that were applied to them."""

    name: str
    tables: Mapping[str, Any]
    variant: str | None
    arms: Mapping[str, str]


@dataclass(frozen=True, repr=False)
class Plan:
    """A plan that has been read and checked, but not yet applied to a study. `load_plan` makes one."""

    name: str
    source: str  # its name in messages
    tables: Mapping[str, Any]  # as written, with what it extends and any variant merged in
    settings: PlanSettings
    contrasts: tuple[PlanContrast, ...]
    predictions: tuple[Prediction, ...]
    tuning: tuple[TuningRule, ...]
    gates: tuple[Gate, ...]
    transforms: tuple[Transform, ...]
    analyses: tuple[Analysis, ...]
    folder: Path | None = None  # where its file is
    written: WrittenPlan | None = None

    def __repr__(self) -> str:
        return f"<Plan {self.name}: {self.title}>" if self.settings.title else f"<Plan {self.name}>"

    @property
    def title(self) -> str:
        return self.settings.title or self.name

    @property
    def parts(self) -> dict[str, Part]:
        """Its transforms, gates and analyses, by key, such as "gates[1]"."""
        lists = {"transforms": self.transforms, "gates": self.gates, "analyses": self.analyses}
        return {f"{key}[{n}]": part for key, parts in lists.items() for n, part in enumerate(parts, 1)}

    def measures(self) -> dict[str, ArmMetric]:
        """Return the figures that tuning rules read, by key."""
        return {
            f"tuning[{number}].{key}": measure
            for number, rule in enumerate(self.tuning, 1)
            for key, measure in (("minimise", rule.minimise), ("harm", rule.harm))
            if measure
        }

    def named_arms(self) -> dict[str, tuple[str, ...]]:
        """Return every arm that the plan names, by the key that names it."""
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
        """Return every slice that the plan names, by the key that names it."""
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
        """The arms that are scored together, on one row set."""
        settings = self.settings
        compared = (name for contrast in self.contrasts for name in (contrast.arm, contrast.reference))
        nested = (name for outer, inner in settings.contains.items() for name in (outer, *inner))
        predicted = (prediction.arm for prediction in self.predictions if prediction.arm)
        return tuple(sorted({*settings.arms, *settings.baselines, *compared, *nested, *predicted}))
