"""plotly.js, as its makers ship it in their Python package. The package itself is never imported."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from gridbench.engine.report.embedding import deflated


@dataclass(frozen=True)
class PlotlyBundle:
    script: str  # deflated, since it would otherwise take 4.7 MB of every page
    licence: str


@cache
def plotly_bundle() -> PlotlyBundle:
    package = distribution("plotly")
    script = Path(str(package.locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    banner = script[: script.index(b"*/")].decode().replace("* ", "").strip("/*\n")
    return PlotlyBundle(deflated(script), f"{banner}\n\n{package.read_text('licenses/LICENSE.txt')}")
