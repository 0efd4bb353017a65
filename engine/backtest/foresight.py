"""Which arms see the future on purpose, so that their results say so."""

from collections.abc import Iterator

from gridbench.engine.backtest.arm import Arm


def _labels(value: object) -> Iterator[str]:
    if isinstance(value, Arm):
        if label := getattr(value, "foresight", None):
            yield label
        value = [getattr(value, name) for name in type(value).model_fields]
    if isinstance(value, tuple | list):
        for inner in value:
            yield from _labels(inner)


def foresight_of(*arms: object) -> tuple[str, ...]:
    """The `foresight` of these arms, and of all that they are built on."""
    return tuple(sorted(set(_labels(arms))))
