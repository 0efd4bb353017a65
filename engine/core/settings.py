"""The base of every table of settings, and the types and messages that such tables share."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    model_validator,
)
from pydantic.functional_validators import ModelWrapValidatorHandler
from pydantic_core import InitErrorDetails, PydanticCustomError

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.zones import open_zone

_UNITS = {"y": 365 * DAY, "w": WEEK, "d": DAY, "h": HOUR, "min": MINUTE, "m": MINUTE, "s": SECOND}
_MOST_LISTED = 30  # choices in one message
_PART = re.compile(rf"(\d+(?:\.\d+)?)\s*({'|'.join(_UNITS)})\s*")


def parse_duration(text: object) -> int:
    """Convert text such as "3h30m" to microseconds."""
    if not isinstance(text, str) or not text.strip() or _PART.sub("", text.lower()).strip():
        raise ValueError(f'{text!r} is not a duration; write it like "3h30m", "168h" or "5d"')
    if re.fullmatch(r"[\d.\s]+M\s*", text):  # which is months to pandas
        raise ValueError(f'{text!r} could be minutes or months; write it like "30min", or in days like "90d"')
    duration = round(sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(text.lower())))
    if duration > 100 * _UNITS["y"]:
        raise ValueError(f"{text!r} is over the limit of 100 years")
    return duration


def _signed_duration(text: object) -> int:
    if isinstance(text, str) and text.startswith(("-", "+")):
        return parse_duration(text[1:]) * (-1 if text[0] == "-" else 1)
    return parse_duration(text)


def show_duration(duration: int) -> str:
    """Write microseconds in the form that `parse_duration` reads."""
    parts = []
    for unit in "dhms":
        amount, duration = divmod(duration, _UNITS[unit])
        if amount:
            parts.append(f"{amount}{unit}")
    if duration:
        parts.append(f"{duration / SECOND:f}s")
    return "".join(parts) or "0h"


def as_list(value: object) -> object:
    """Let a setting that takes a list be given a single value."""
    return value if isinstance(value, list | tuple) else [value]


def _known_zone(name: str) -> str:
    try:
        open_zone(name)
    except KeyError:
        raise ValueError(f'unknown time zone {name!r}; use a name like "Europe/London"') from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(show_duration)]  # µs
Shift = Annotated[int, BeforeValidator(_signed_duration)]  # µs
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class Settings(BaseModel):
    """The base of every table of settings. It is immutable, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """Suggest a key for each unknown one, without hiding the table's other mistakes."""
        try:
            return handler(given)
        except ValidationError as error:
            known = [field.alias or name for name, field in cls.model_fields.items()]
            details: list[InitErrorDetails] = []
            for mistake in sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden"):
                kind, problem, (*tables, key) = mistake["type"], mistake["msg"], mistake["loc"] or ("",)
                if kind == "extra_forbidden" and not tables:
                    problem = f"unknown key {key!r}; {suggest(str(key), known)}"
                worded = PydanticCustomError(kind, "{problem}", {"problem": problem})
                details.append({"type": worded, "loc": mistake["loc"], "input": mistake["input"]})
            raise ValidationError.from_exception_data(cls.__name__, details) from None


def suggest(word: str, choices: list[str]) -> str:
    """Return the remedy for a name that is not among `choices`: the nearest, or else a list of them."""
    close = get_close_matches(word, choices, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices[:_MOST_LISTED])}{', ...' if len(choices) > _MOST_LISTED else ''}"


Parsed = TypeVar("Parsed", bound=BaseModel)


KeyPath = tuple[int | str, ...]  # to a value, through tables and lists


class SettingsError(InputError):
    """One or more mistakes in a table of settings."""

    paths: Sequence[KeyPath] = ()  # of the mistakes, within the table


def place_of(key: str, path: KeyPath) -> str:
    """Write the path to a value under `key` as users would, such as `arms.mine.of[2]`."""
    return (key + "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in path)).lstrip(".")


def parse(kind: type[Parsed], given: object, source: str, key: str = "") -> Parsed:
    """Check the table found at `key` of the file `source`, naming each mistake by its key."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        mistakes = []
        for mistake in error.errors():
            problem = mistake["msg"].removeprefix("Value error, ")
            path = mistake["loc"][: -1 if mistake["type"] == "extra_forbidden" else None]
            mistakes.append(": ".join(filter(None, [source, place_of(key, path), problem])))
        refusal = SettingsError("\n".join(mistakes))
        refusal.paths = [mistake["loc"] for mistake in error.errors()]
        raise refusal from None
