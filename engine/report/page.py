"""One self-contained page of sections, tables and charts. Every string in it is shown as plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib.resources import files
from typing import TypeAlias

import polars as pl

from gridbench.engine.report.charts import Chart
from gridbench.engine.report.embedding import embed
from gridbench.engine.report.tables import Table, Tone

SIMULATED = "Simulated data: these figures describe the simulator, not a real network."
HINDSIGHT = "Hindsight weather: arms were given the observed weather, so scores are better than in live use."
_MOST_BOXES = 6


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    tone: Tone | None = None  # with one, the paragraph is set in a box
    _: KW_ONLY
    code: bool = False


@dataclass(frozen=True)
class Facts:
    """A list of names and their values."""

    facts: Mapping[str, str]
    _: KW_ONLY
    title: str = ""
    folded: bool = False  # behind its title, until opened or printed


@dataclass(frozen=True)
class Picker:
    """Shows one option's blocks at a time, and draws only those."""

    label: str
    options: Mapping[str, Sequence["Block"]]


Block: TypeAlias = Text | Facts | Table | Chart | Picker


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # a section with none is left out
    intro: str = ""


@dataclass(frozen=True)
class Page:
    """A whole page: a headline finding, and then its sections."""

    title: str
    finding: str  # the sentence that a reader sees first
    sections: Sequence[Section]
    _: KW_ONLY
    kind: str = ""  # above the title: "Data check"
    detail: str = ""  # under the finding
    verdict: tuple[str, Tone] | None = None
    labels: Sequence[str] = ()  # such as SIMULATED; the words before the colon mark every section
    figures: Sequence[tuple[str, str]] = ()  # a few headline (value, caption) pairs

    def html(self) -> str:
        """Return the page's text. Save it as UTF-8."""
        from jinja2 import Template

        sections = [section for section in self.sections if section.blocks]
        scripts = ("format.js", "tables.js", "charts.js", "page.js")
        return Template(_asset("page.html"), autoescape=True, trim_blocks=True).render(
            page=self,
            sections=sections,
            blocks=embed([section.blocks for section in sections]),
            style=_asset("page.css"),
            d3=(files("xstatic.pkg.d3") / "data" / "d3.js").read_text("utf-8"),
            d3_licence=_asset("d3-licence.txt"),
            script="\n".join(map(_asset, scripts)),
        )


def warnings_section(warnings: Sequence[str]) -> Section:
    if len(warnings) <= _MOST_BOXES:
        return Section("Warnings", [Text(warning, "warn") for warning in warnings])
    return Section("Warnings", [Table(pl.DataFrame({"Warning": warnings}), page_size=8)])


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")
