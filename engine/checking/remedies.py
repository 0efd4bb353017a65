"""What to do about each finding, with the lines for `gridbench.toml`."""

import json

import numpy as np

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Remedy
from gridbench.engine.core.clock import DAY, MINUTE, to_datetime
from gridbench.engine.core.wording import show_day
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.corrections import uncorrected
from gridbench.engine.study.series import Meter
from gridbench.engine.study.settings import StudySettings

MOST_SPELLS = 200  # written out as settings, the longest first
_INSTANT = "%Y-%m-%dT%H:%M:%SZ"

GAPS = Remedy("Nothing to set: missing readings are left out of fits and scores.")
ZEROS_HANDLED = Remedy('Already left out, by [study] zeros = "fault". Set "real" if they are real.')
ZEROS_REAL = Remedy(
    "If they are real, keep them. This holds at every substation, so drop any false zeros with corrections.",
    '[study]\nzeros = "real"',
)
NEGATIVE_MVA = Remedy(
    "Already left out. If the meter reads signed power, set its unit to MW in the series table."
)
IMPOSSIBLE = Remedy("Nothing to set: they are already left out of fits and scores.")
SHARED = Remedy(
    "Nothing to set: its neighbours did the same, so this is likely weather or another real event."
)
UNCONFIRMED_SPIKES = Remedy(
    "They may be real demand, and there are too few neighbours to tell. Keep them unless you know better."
)
UNCONFIRMED_SHIFT = Remedy(
    "It may be weather or switching. Add temperature, or the series around it, to tell which."
)
ON_OFF = Remedy("Nothing to set: its stops are real demand, though hard to forecast.")
EXCLUDED = Remedy("Already kept out of training, by [study] exclude.")
EMPTY = Remedy("Check the export, and the columns and unit under [data.power].")
REGISTER = Remedy("To confirm it, set cumulative = true under [data.power]. If it is a load, set false.")
REGISTER_NEEDS_UNIT = Remedy(
    'Set cumulative = true and a unit such as "kWh" under [data.power]. If it is a load, set false.'
)
COOLING = Remedy("Nothing to set: the built-in models have a cooling term.")
BOUNCE = Remedy("Set its unit to MVA in the series table, so that the models fit the size of the flow.")
BOUNCE_HANDLED = Remedy(
    "Its unit is already MVA in the series table, so the models fit the size of the flow."
)
SOLAR_HANDLED = Remedy("Nothing to set: the built-in models fit unmetered solar from the site's irradiance.")
NEEDS_IRRADIANCE = Remedy("Add irradiance to its site's weather, so that the models can fit unmetered solar.")
COORDINATES = Remedy("Add latitude and longitude to the series table.")
WRONG_PLACE = Remedy("Correct them in the series table: the sun's position is worked out from them.")
FAR_PLACE = Remedy("Nothing to set if it is really there. Otherwise, correct them in the series table.")
WEATHER_GAPS = Remedy("Add the missing weather to the files under [data.weather], if you have it.")
WEATHER_UNIT = Remedy("Check unit under [data.weather].")
NO_RUNS = Remedy("Add runs for their sites under [data.weather_forecasts], as the other sites have.")
NO_IRRADIANCE = Remedy("Add irradiance to the weather, or name its column under [data.weather].")
NO_WEATHER = Remedy("Give each a site_id in the series table that the weather table has too.")
TWICE_CONVERTED = Remedy("Its stamps were probably UTC already.", '[data.power]\ntimezone = "UTC"')
STOPPED = Remedy("Add its newer readings under [data.power]. Until then it has no rows after that day.")


def _quoted(series_id: str) -> str:
    # A JSON string is a TOML string too, once its one unescaped control character is escaped.
    return json.dumps(series_id, ensure_ascii=False).replace("\x7f", "\\u007f")


def _exclusion(series_id: str | None, start: int, end: int) -> str:
    series = "" if series_id is None else f"series = {_quoted(series_id)}\n"
    return f"[[study.exclude]]\n{series}start = {show_day(start)}\nend = {show_day(end - 1)}"


def _corrections(daily: DailySeries, change: str, spells: np.ndarray | None) -> str:
    """The TOML for a correction of each spell, or of the whole series if `spells` is None."""
    start = f"[[data.power.corrections]]\nseries = {_quoted(daily.meter.id)}\n"
    if spells is None:
        return start + change
    longest = np.sort(np.argsort(spells[:, 0] - spells[:, 1], kind="stable")[:MOST_SPELLS])
    dated = (map(to_datetime, spell) for spell in uncorrected(spells[longest], daily.corrections))
    return "\n\n".join(f"{start}start = {a:{_INSTANT}}\nend = {b:{_INSTANT}}\n{change}" for a, b in dated)


def is_excluded(settings: StudySettings, series_id: str | None, start: int, end: int) -> bool:
    """Whether `[study] exclude` already covers the spell, give or take a day at each end."""
    days = np.arange(start // DAY, (end - 1) // DAY + 1)
    days = days[1:-1] if len(days) > 2 else days
    for exclusion in settings.exclude:
        if exclusion.series is None or series_id in exclusion.series:
            days = days[(days < day_number(exclusion.start)) | (days > day_number(exclusion.end))]
    return not len(days)


def bad_readings(daily: DailySeries, spells: np.ndarray) -> Remedy:
    some = f" These are the {MOST_SPELLS} longest of {len(spells):,}." * (len(spells) > MOST_SPELLS)
    advice = "Drop those readings from fits and scores."
    return Remedy(advice + some, _corrections(daily, "drop = true", spells))


def zeros(meter: Meter) -> Remedy:
    if meter.kind is None:
        return Remedy("Give it a kind (primary, bsp or gsp) in the series table: zeros are then left out.")
    return Remedy("Treat zeros at substations as metering faults.", '[study]\nzeros = "fault"')


def switching(series_id: str, start: int, end: int) -> Remedy:
    advice = "Likely switching: log it in the events table (see gridbench switching), or exclude it."
    return Remedy(advice, _exclusion(series_id, start, end))


def new_level(series_id: str, first: int, shift: int) -> Remedy:
    advice = "If the change is for good, train only on what follows, once there is enough of it."
    return Remedy(advice, _exclusion(series_id, first, shift))


def start_later(series_id: str, start: int, end: int) -> Remedy:
    return Remedy("Keep those days out of training.", _exclusion(series_id, start, end))


def lockdown(start: int, end: int) -> Remedy:
    return Remedy(
        "Unless you are forecasting that spring, keep it out of training.", _exclusion(None, start, end)
    )


def more_history(enough: np.ndarray) -> Remedy:
    """Advise a later first origin. `enough` holds the time by which there are enough readings, if any."""
    advice = "The built-in models will fit it poorly, or leave it out."
    if not len(enough):
        return Remedy(f"{advice} Add older readings, or use an arm that pools series.")
    return Remedy(f"{advice} Start later.", f"[study]\nfirst_origin = {show_day(enough[0] + DAY)}")


def reverse(daily: DailySeries, spells: np.ndarray | None) -> Remedy:
    advice = "Demand, and a generator's output, must be positive. Turn those readings over."
    return Remedy(advice, _corrections(daily, "sign = -1", spells))


def _likely_cause(step: int, late: int, whole: bool) -> str:
    if whole and late == -step:
        return ' Or, if the file marks the start of each period, set stamps = "start" under [data.power].'
    if whole and late == step:
        return " If [data.power] says that stamps mark the start of a period, they may mark its end."
    if late % (60 * MINUTE) == 0:
        return " Or, if the file is in another time zone, set timezone under [data.power]."
    return ""


def move_stamps(daily: DailySeries, late: int, spells: np.ndarray | None) -> Remedy:
    step = daily.grid.step
    if spells is not None and late % step:
        advice = "A spell cannot move by part of a step, so drop it."
        return Remedy(advice, _corrections(daily, "drop = true", spells))
    advice = f"Shift those stamps.{_likely_cause(step, late, spells is None)}"
    return Remedy(advice, _corrections(daily, f'shift = "{-late // MINUTE}m"', spells))


def local_stamps(timezone: str) -> Remedy:
    advice = "Its stamps are probably local time read as UTC, unless its load runs on timers."
    return Remedy(advice, f'[data.power]\ntimezone = "{timezone}"')


def move_weather(step: int, late: int, spells: np.ndarray | None) -> Remedy:
    advice = "A stamp should end the step that it describes: check stamps and timezone under [data.weather]."
    return Remedy(advice, '[data.weather]\nstamps = "start"' * (spells is None and late == -step))
