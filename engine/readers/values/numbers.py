"""Numbers as people write them: decimal commas, thousands separators and words for "missing"."""

from collections.abc import Iterable

import polars as pl

MISSING = ("", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nat", "missing", "\\n")
_GAPS = "[ '’\u00a0\u202f\u2009]"


def _grouped(mark: str) -> str:
    """A regular expression for digits that `mark` may be separating into thousands."""
    return rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def tidy_numbers(cells: pl.Series, missing: Iterable[str] = ()) -> pl.Series:
    """Turn words for "missing" into null, make signs plain, and remove spaces between thousands."""
    text = cells.cast(pl.String).str.strip_chars().str.strip_chars('"').str.to_lowercase()
    text = text.set(text.is_in([*MISSING, *(word.lower() for word in missing)]), None)
    text = text.str.replace("−", "-", literal=True).str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2")
    spaced = text.str.contains(rf"^[-+]?\d{{1,3}}(?:{_GAPS}\d{{3}})+(?:[.,]\d*)?$").fill_null(False)
    return text.str.replace_all(_GAPS, "").zip_with(spaced, text) if spaced.any() else text


def proven_mark(text: pl.Series) -> str | None:
    """The decimal mark that most cells prove, if any does. `1,234` and `1.234` prove nothing."""
    proofs = {}
    for mark, other in (".,", ",."):
        fraction = text.str.contains(rf"^[-+]?[\d{other}]*[{mark}]\d+(?:e[-+]?\d+)?$")
        either = text.str.contains(rf"^[-+]?{_grouped(mark)}$")
        millions = text.str.contains(rf"^[-+]?{_grouped(other)}[{other}]\d{{3}}$")
        proofs[mark] = ((fraction & ~either) | millions).sum()
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def doubtful(text: pl.Series, points_may_group: bool, local_dates: bool) -> pl.Series:
    """A mask of the cells that could be read in two ways when no decimal mark is proven.

    A point is a decimal mark, unless the file's dialect allows otherwise, and either 987 stands beside 1.012
    or its dates are those of a country that groups thousands with points.
    """
    suspect = points_may_group and (local_dates or text.str.contains(r"^[-+]?\d{3}$").any())
    return text.str.contains(rf"^[-+]?{_grouped(',.' if suspect else ',')}$").fill_null(False)


def parse_numbers(text: pl.Series, mark: str) -> pl.Series:
    """Parse tidy text with this decimal mark, giving null where a cell is not a number."""
    other = "," if mark == "." else "."
    grouped = text.str.contains(rf"^[-+]?{_grouped(other)}(?:[{mark}]\d*)?$").fill_null(False)
    text = text.str.replace_all(other, "", literal=True).zip_with(grouped, text)
    if mark == ",":
        text = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)
