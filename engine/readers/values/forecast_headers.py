"""What the headers of a forecast's values say: a level or a member, perhaps after a model or a variable."""

import re
from collections.abc import Collection, Mapping

from gridbench.engine.readers.values.headers import as_written, without_unit

Named = dict[str, dict[str, float]]  # by prefix, which may be empty, the level or member of each header

_NUMBER = r"\d+(?:\.\d+)?"
_FRACTION = r"0?[.,]\d+|\d(?:\.\d+)?e-\d+"
_ORDINAL = "(?:st|nd|rd|th)[_ ]?percentile"
_LOW, _HIGH = "lo|low|lower", "hi|high|upper"
_TUPLE = re.compile(r"\((?:[^,()]+, ){1,2}[^,()]+\)")  # as Parquet names a column of a pandas MultiIndex
_MEMBER = r"(?:s|m|member|sample|ens|ensemble|scenario|path|sim|draw)[-_ ]?(\d+)"


def _split(header: str, suffix: str) -> tuple[str, ...] | None:
    """The text before `suffix` and the suffix's groups, or None if the header does not end so."""
    name = without_unit(as_written(header))
    if _TUPLE.fullmatch(name):
        name = "_".join(part.strip(" '") for part in name[1:-1].split(","))
    found = re.fullmatch(rf"(?i)(?:(.+?)[-_ ])??(?:{suffix})", name)
    return found.groups("") if found else None


def header_levels(headers: Collection[str], bare_fractions: bool = True) -> Named:
    """The levels that headers name, such as `q0.1`, `q025`, `load_q0.100`, `M_ql0.1` or `M-lo-80`.

    `bare_fractions` admits `load_0.1`, which among the names of models would be a parameter.
    """
    levels: Named = {}
    numbered: dict[str, dict[str, str]] = {}
    for header in headers:
        if found := _split(header, rf"({_LOW}|{_HIGH})[-_ ]?({_NUMBER})%?"):
            is_fraction = found[2].startswith("0.") and len(found[1]) > 2  # Nixtla's are always percents.
            level = _bound(found[1], float(found[2]) / (1 if is_fraction else 100))
        elif found := _split(header, rf"({_FRACTION})_({_LOW}|{_HIGH})"):
            level = _bound(found[2], float(found[1].replace(",", ".")))
        # These are fable's. R may write X80._lower.
        elif found := _split(header, rf"x?({_NUMBER})[%.]_({_LOW}|{_HIGH})"):
            level = _bound(found[2], float(found[1]) / 100)
        elif (found := _split(header, rf"q-({_NUMBER})")) and float(found[1]) >= 1:  # as TimeGPT's percents
            level = float(found[1]) / 100
        elif found := _split(header, rf"quantile[_ ]?p({_NUMBER})|({_NUMBER})(?: ?%|{_ORDINAL})"):
            level = float(found[1] or found[2]) / 100
        elif found := _split(header, rf"(?:ql?|quantile)[-_ ]?({_FRACTION}|{_NUMBER}|\d\d?_\d+)"):
            numbered.setdefault(found[0], {})[header] = re.sub("[,_]", ".", found[1])
            continue
        elif (found := _split(header, f"({_FRACTION})")) and (bare_fractions or not found[0]):
            level = float(found[1].replace(",", "."))
        elif found := _split(header, "median"):
            level = 0.5
        else:
            continue
        if 0 < level < 1:
            levels.setdefault(found[0], {})[header] = level
    for prefix, numbers in numbered.items():
        if found_levels := numbered_levels(numbers):
            levels[prefix] = found_levels | levels.get(prefix, {})
    return levels


def _bound(side: str, coverage: float) -> float:
    return 0.5 + coverage / (-2 if side.lower().startswith("l") else 2)


def numbered_levels(numbers: Mapping[str, str]) -> dict[str, float]:
    """Read the numbers of one family of headers, such as `025`, `50` and `975`, as levels.

    Each is read in the light of the others. Those that stay in doubt, such as `1` beside `3`, are left out.
    """
    texts = set(numbers.values())
    if len(texts) in (9, 19) and texts == {str(n + 1) for n in range(len(texts))}:  # deciles, or twentieths
        return {header: int(text) / (len(texts) + 1) for header, text in numbers.items()}
    long = [float(text) for text in texts if text.isdigit() and len(text) > 2]
    are_padded_percents = 50 <= max(long, default=0) <= 100  # as in q010, q050, q090
    has_percents = any(len(text.partition(".")[0]) > 1 and float(text) >= 10 for text in texts)
    levels, values = {}, set(map(float, texts))
    for header, text in numbers.items():
        value = float(text)
        if text.isdigit() and len(text) > 2 and not are_padded_percents:
            levels[header] = float(f"0.{text}")
        elif value < 1 and round(100 - value, 6) not in values:  # q0.5 beside q99.5 is a percent
            levels[header] = value
        elif has_percents or len(text.partition(".")[0]) > 1:
            levels[header] = value / 100
    return {header: level for header, level in levels.items() if 0 < level < 1}


def percentile_shares(headers: Collection[str]) -> Named:
    """The share in each header such as `P90`, which may be the chance of lying below it or above it."""
    numbered: dict[str, dict[str, str]] = {}
    for header in headers:
        if found := _split(header, rf"p(?:oe)?[ _]?({_NUMBER})"):
            numbered.setdefault(found[0], {})[header] = found[1]
    shares: Named = {}
    for prefix, numbers in numbered.items():
        short = {h: float(text) / 100 for h, text in numbers.items() if len(text.partition(".")[0]) < 3}
        own = {header: share for header, share in (numbered_levels(numbers) | short).items() if share > 0}
        # Small numbers after a name are a model's orders or a site's panels.
        if max(own.values(), default=0) >= (0.5 if prefix else 0.1):
            shares[prefix] = own
    return shares


def header_members(headers: Collection[str]) -> Named:
    """The members that headers number, such as `load_s0`, `member_01`, or plain numbers from 0."""
    members: Named = {}
    for header in headers:
        if found := _split(header, _MEMBER):
            members.setdefault(found[0], {})[header] = int(found[1])
    plain = {header: int(header) for header in headers if header.isascii() and header.isdigit()}
    if set(plain.values()) == set(range(len(plain))):
        members.setdefault("", {}).update(plain)
    if len(found_members := members.get("", {})) > 1 and 0 not in found_members.values():
        found_members |= {header: 0 for header in headers if header.lower() == "control"}
    return {prefix: found for prefix, found in members.items() if len(found) > 1}
