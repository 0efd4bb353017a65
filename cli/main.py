"""The `gridbench` command. Commands import the engine only when they run, so `--help` is quick."""

import gc
import sys

import typer

from gridbench.cli import experiment
from gridbench.cli.check import check
from gridbench.cli.closure import closure
from gridbench.cli.forecast import forecast
from gridbench.cli.init import init
from gridbench.cli.progress import show_log
from gridbench.cli.score import score
from gridbench.cli.simulate import simulate
from gridbench.cli.store import store
from gridbench.cli.switching import switching
from gridbench.engine.core.errors import InputError

app = typer.Typer(
    help="Backtest and score probabilistic forecasts of substation demand.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(score)
app.command()(forecast)
app.command()(init)
app.command()(check)
app.command()(simulate)
app.command()(switching)
app.command()(closure)
app.command()(store)
app.add_typer(experiment.app, name="experiment")


def main() -> None:
    # Start-up makes a great many objects and almost no garbage, and tasks hand the lock back and forth often.
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.0005)
    show_log()
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # such as a full disk
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # or exit would spend a fifth of a second on a last collection
