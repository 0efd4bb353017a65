"""The time of a weather run whose file does not hold it: from the settings, or from the file's name."""

import re
from datetime import UTC, datetime

from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping

_DATE = r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)"
# An hour must not be a lead, as in `_24h`, nor the start of some longer number.
_HOUR = r"[T_\-. /]?([01]\d|2[0-3])(?:[:_\-]?([0-5]\d)(?:[:_\-]?[0-5]\d)?)?(?![\dh])"
_CYCLE = r"(?<![\d:])([01]\d|2[0-3])z"  # as in `gfs.t06z`
# Observations are saved under dates too, so `gridbench init` wants one of these words in the name.
_RUN_WORDS = re.compile(r"forecast|fcst|nwp|ecmwf|(?<![a-z])(runs?|fc|ens|ifs|ge?fs|icon|\d\dz)(?![a-z])")


def run_from_name(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    name, settings = mapping.sheet.name, mapping.description.settings
    dates = list(re.finditer(_DATE, name))
    if settings.run_time is not None:
        if "{date}" in settings.run_time and not dates:
            raise InputError(f"{name}: has no date in its name for run_time's {{date}}; rename it")
        stated = settings.run_time.replace("{date}", "-".join(dates[-1].groups()) if dates else "")
        mapping.columns.pop("run_time", None)
    elif mapping.has("run_time") or not dates or not (settings.path or _RUN_WORDS.search(name.lower())):
        return None
    else:
        stated = _time_in_name(mapping, dates)
    try:
        time = datetime.fromisoformat(stated)
    except ValueError:
        remedy = mapping.description.remedy('run_time = "2025-06-01T00:00" or "{date}T00:00"')
        raise InputError(f"{name}: {stated!r} is not the time of a run; {remedy}") from None
    mapping.constants["run_time"] = (time if time.tzinfo else time.replace(tzinfo=UTC)).isoformat()
    if not mapping.has("site_id"):  # A file's name is its site, and must not differ from run to run.
        site = re.sub(f"{_DATE}(?:{_HOUR})?z?|t?{_CYCLE}", "", mapping.label("{file}"), flags=re.IGNORECASE)
        mapping.constants["site_id"] = site.strip("_-. ") or mapping.description.table
    return [mapping]


def _time_in_name(mapping: ColumnMapping, dates: list[re.Match[str]]) -> str:
    name = mapping.sheet.name
    days = {"-".join(date.groups()) for date in dates}
    found = [hour for date in dates if (hour := re.compile(_HOUR).match(name, date.end()))]
    hours = {f"{hour[1]}:{hour[2] or '00'}" for hour in found}
    hours = hours or {f"{hour}:00" for hour in re.findall(_CYCLE, name.lower())}
    if len(days) > 1 or len(hours) > 1:
        raise InputError(f"{name}: has no run_time column, and several times in its name; add the column")
    if not hours:  # A noon run that was taken for midnight's would leak half a day.
        remedy = mapping.description.remedy('run_time = "{date}T00:00", with the hour in UTC,')
        raise InputError(f"{name}: its name gives the run's day, but not its hour; {remedy}")
    return f"{days.pop()}T{hours.pop()}"
