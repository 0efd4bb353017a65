"""Live labels: recent weeks are searched afresh each time, and older spells are settled once a fortnight."""

from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.network.switching.labels import Spell, SwitchingSettings, strongest

_EVERY = 2 * WEEK


def _wait(settings: SwitchingSettings) -> int:
    """Return the age by which any spell has ended, with days to spare."""
    return settings.drift_days * DAY


def settling_times(since: int, until: int, settings: SwitchingSettings) -> list[int]:
    """Return the fortnightly times at which old spells become final."""
    return [n * _EVERY for n in range((since + _wait(settings)) // _EVERY + 1, until // _EVERY + 1)]


def settle(settled: list[Spell], seen: list[Spell], moment: int, settings: SwitchingSettings) -> list[Spell]:
    """Add the spells that become final at `moment`. Searches overlap by a day, as their starts may differ."""
    due = [spell for spell in seen if -_EVERY - DAY < spell.start - (moment - _wait(settings)) <= 0]
    return strongest([*settled, *due])


def with_recent(
    settled: list[Spell], seen: list[Spell], time: int, settings: SwitchingSettings
) -> list[Spell]:
    """Add to the settled spells those that are still too recent to be final."""
    fresh_from = time // _EVERY * _EVERY - _wait(settings) - DAY
    return strongest([*settled, *(spell for spell in seen if spell.start > fresh_from)])
