"""Live labels: recent weeks are searched afresh each time, and older spells are settled once a fortnight."""

from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, strongest

_EVERY = 2 * WEEK


def _wait(settings: SwitchingSettings) -> int:
    """A spell that began this long ago has ended, with days to spare."""
    return settings.drift_days * DAY


def settling_times(since: int, until: int, settings: SwitchingSettings) -> list[int]:
    return [n * _EVERY for n in range((since + _wait(settings)) // _EVERY + 1, until // _EVERY + 1)]


def settle(settled: list[Spell], seen: list[Spell], moment: int, settings: SwitchingSettings) -> list[Spell]:
    """Each search also covers a day of the one before, whose estimate of a start may differ a little."""
    due = [spell for spell in seen if -_EVERY - DAY < spell.start - (moment - _wait(settings)) <= 0]
    return strongest([*settled, *due])


def with_recent(
    settled: list[Spell], seen: list[Spell], time: int, settings: SwitchingSettings
) -> list[Spell]:
    fresh_from = time // _EVERY * _EVERY - _wait(settings) - DAY
    return strongest([*settled, *(spell for spell in seen if spell.start > fresh_from)])
