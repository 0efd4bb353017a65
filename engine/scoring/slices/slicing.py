"""The slices of one run: built in, groups of series, and users' SQL."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.slices.built_in import DETECTED, FAMILIES, RULES, SliceRule, month_rule
from gridbench.engine.scoring.slices.sql import ACTUAL, COLUMNS, MOST_DEPTH, MOST_TERMS, Condition
from gridbench.engine.scoring.totals import ALL, Slice
from gridbench.engine.study.settings import Config

_MONTH = re.compile(r"month_(\d{4}-(?:0[1-9]|1[0-2]))")
_ROW_LIMIT = "the row set's slice"


@dataclass(frozen=True)
class Slicing:
    """The slices to total, held as plain data so that tasks can be pickled."""

    groups: Mapping[str, tuple[str, ...]]
    conditions: Mapping[str, tuple[str, str]]  # by name: the SQL, and its place for messages
    names: tuple[str, ...] = ()  # those to total, besides every month
    limit: str | None = None  # the one that the row set is narrowed to

    @classmethod
    def of(cls, config: Config, request: ScoreRequest, usual: Iterable[str] = ()) -> "Slicing":
        """Check and collect a run's slices. It gets the `usual` ones unless the study turns them off."""
        wanted, conditions = dict.fromkeys(usual, True), {}
        for name, value in {**config.slices, **request.sql_slices}.items():
            place = f"slices.{name}" if name in request.sql_slices else f"gridbench.toml: slices.{name}"
            if isinstance(value, bool) and (name in RULES or name in FAMILIES):
                wanted.update(dict.fromkeys(FAMILIES.get(name, (name,)), value))
            elif isinstance(value, bool):
                raise InputError(
                    f"{place}: no built-in slice has this name; {suggest(name, [*RULES, *FAMILIES])}"
                )
            elif not isinstance(value, str):
                raise InputError(f'{place}: give an SQL condition in quotes, such as "hour >= 17"')
            elif _is_built_in(name) or name in config.groups:
                raise InputError(f"{place}: a built-in slice or a group has this name; choose another")
            else:
                conditions[name] = value, place
        if taken := next(filter(_is_built_in, config.groups), None):
            raise InputError(
                f"gridbench.toml: groups.{taken}: a built-in slice has this name; choose another"
            )

        slicing = cls(config.groups, conditions)
        for name in request.slices:
            if name not in FAMILIES and not slicing._knows(name):
                raise InputError(
                    f"no slice is called {name!r}; {suggest(name, [*slicing._known(), *FAMILIES])}"
                )
            wanted.update(dict.fromkeys(FAMILIES.get(name, (name,)), True))
        built_in = [name for name in RULES if wanted.get(name) or RULES[name].slice.family in (ALL, "lead")]
        slicing = replace(slicing, names=(*built_in, *config.groups, *conditions), limit=request.limits.slice)
        if slicing.limit and not slicing._knows(slicing.limit):
            limiting = {**conditions, _ROW_LIMIT: (slicing.limit, _ROW_LIMIT)}
            slicing = replace(slicing, conditions=limiting, limit=_ROW_LIMIT)
        for name in slicing.conditions:
            slicing.rule(name)
            Condition(*slicing.conditions[name]).check()
        return slicing

    def rule(self, name: str, within: tuple[str, ...] = ()) -> SliceRule:
        """Return a slice's rule. `within` names the SQL slices that are being resolved through this one."""
        if name in RULES:
            return RULES[name]
        if month := _MONTH.fullmatch(name):
            return month_rule(int(np.datetime64(month[1], "M").astype(int)))
        if name in self.groups:
            members = self.groups[name]
            return SliceRule(
                Slice(name, "group"), lambda f: f.everywhere(f.periods.series.meter.id in members), True
            )
        text, place = self.conditions[name]
        if name in within:
            raise InputError(
                f"{place}: is defined by itself ({' -> '.join((*within, name))}); break the loop"
            )
        if len(within) > MOST_DEPTH:
            raise InputError(f"{place}: slices are nested over {MOST_DEPTH} deep here; write them out")
        condition, used = Condition(text, place), {}
        terms = condition.terms
        for other in condition.names:
            if other not in COLUMNS and not self._knows(other):
                remedy = suggest(other, [*COLUMNS, *self._known()])
                raise InputError(f"{place}: no column or slice is called {other!r}; {remedy}")
            if other not in COLUMNS:
                used[other] = self.rule(other, (*within, name))
                if (terms := terms + used[other].terms) > MOST_TERMS:
                    raise InputError(
                        f"{place}: with the slices that it uses, it passes the limit of {MOST_TERMS} names, "
                        "keywords and operators; shorten it"
                    )
        by_actual = ACTUAL in condition.names or any(rule.slice.by_actual for rule in used.values())
        select = partial(condition.select, slices={other: rule.select for other, rule in used.items()})
        return SliceRule(Slice(name, "sql", by_actual), select, terms=terms)

    @property
    def needs_detector(self) -> bool:
        used = [name for text, place in self.conditions.values() for name in Condition(text, place).names]
        rules = (RULES[name] for name in (*self.names, self.limit, *used) if name in RULES)
        return any(rule.slice.family == DETECTED for rule in rules)

    def _known(self) -> list[str]:
        return [*self.conditions, *self.groups, *RULES]

    def _knows(self, name: str) -> bool:
        return name in self._known() or bool(_MONTH.fullmatch(name))


def _is_built_in(name: str) -> bool:
    return name in RULES or name in FAMILIES or bool(_MONTH.fullmatch(name))
