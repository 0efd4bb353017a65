"""One self-contained page of sections, tables and charts. Every string in it is shown as plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib.resources import files
from typing import TypeAlias

import polars as pl

from gridbench.engine.core import labels
from gridbench.engine.report.charts import Calendar, Chart
from gridbench.engine.report.embedding import Embedding
from gridbench.engine.report.explorer import Explorer
from gridbench.engine.report.plotly_bundle import plotly_bundle
from gridbench.engine.report.tables import Table, Tone

SIMULATED = "Simulated data: these figures describe the simulator, not a real network."
HINDSIGHT = "Hindsight weather: arms were given the observed weather, so scores are better than in live use."
_LABELS = {
    labels.HINDSIGHT: HINDSIGHT,
    labels.SIMULATED: SIMULATED,
    labels.HINDSIGHT_LABELS: "Hindsight labels: switching was found from all readings, "
    "which live use cannot match.",
    labels.ORACLE: "Oracle arm: a control here was given future readings on purpose, "
    "so it is not a forecast.",
    labels.PRETRAINED: "Pretrained model: it may have seen public series in training, "
    "which would flatter it.",
}
_MOST_BOXES = 6
_SCRIPTS = ("format.js", "tables.js", "traces.js", "charts.js", "calendar.js", "explorer.js", "page.js")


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
    """Shows one option's blocks at a time, and draws only those. On paper it shows them all."""

    label: str
    options: Mapping[str, Sequence["Block"]]


Block: TypeAlias = Text | Facts | Table | Chart | Calendar | Explorer | Picker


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
    grounds: Mapping[str, str] = field(default_factory=dict)  # named sentences that justify the finding
    detail: str = ""  # under those
    verdict: tuple[str, Tone] | None = None
    labels: Sequence[str] = ()  # such as SIMULATED; the words before the colon mark every section
    figures: Sequence[tuple[str, str]] = ()  # a few headline (value, caption) pairs

    def html(self) -> str:
        """Return the page's text. Save it as UTF-8."""
        from jinja2 import Template

        sections = [section for section in self.sections if section.blocks]
        embedding = Embedding([section.blocks for section in sections])
        return Template(_asset("page.html"), autoescape=True, trim_blocks=True).render(
            page=self,
            sections=sections,
            embedded=embedding.elements(),
            style=_asset("page.css"),
            plotly=plotly_bundle() if embedding.types & {"Chart", "Explorer"} else None,
            script="\n".join(map(_asset, _SCRIPTS)),
        )


def label_sentences(names: Sequence[str]) -> list[str]:
    return [_LABELS.get(name, name) for name in names]


def warnings_section(warnings: Sequence[str]) -> Section:
    if len(warnings) <= _MOST_BOXES:
        return Section("Warnings", [Text(warning, "warn") for warning in warnings])
    return Section("Warnings", [Table(pl.DataFrame({"Warning": warnings}), page_size=8)])


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")
