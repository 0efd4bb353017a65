"""The `gridbench` command. Commands import the engine only when they run, so `--help` is quick."""

import atexit
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from gridbench.cli import experiment
from gridbench.cli.check import check
from gridbench.cli.closure import closure
from gridbench.cli.compare import compare
from gridbench.cli.explain import explain
from gridbench.cli.forecast import forecast
from gridbench.cli.init import init
from gridbench.cli.messages import say, show_log
from gridbench.cli.score import score
from gridbench.cli.simulate import simulate
from gridbench.cli.store import store
from gridbench.cli.switching import switching
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.tasks.process import guard_streams, tune_memory

_SWITCH_SECONDS = 0.0005  # Tasks hand the interpreter's lock back and forth often; Python's default is 0.005.
_EXCERPT = 20  # characters shown on each side of one that cannot be encoded
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]

app = typer.Typer(
    help="Backtest and score probabilistic forecasts of substation demand.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"gridbench {version('gridbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Take the options that come before a command."""


app.command()(score)
app.command()(explain)
app.command()(forecast)
app.command()(compare)
app.command()(init)
app.command()(check)
app.command()(simulate)
app.command()(switching)
app.command()(closure)
app.command()(store)
app.add_typer(experiment.app, name="experiment")


def main() -> None:
    """Run the command that the arguments name, and exit with its status."""
    guard_streams()
    tune_memory()
    sys.setswitchinterval(_SWITCH_SECONDS)
    show_log()
    try:
        with _cleaning_up_on_signals():
            try:
                app()
            finally:
                sys.stdout.flush()  # so that a failure to print results is reported like any other
    except (InputError, OSError) as error:
        for line in f"error: {error}".split("\n"):
            say(line)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except UnicodeEncodeError as error:
        say(f"error: {_encoding_problem(error)}")
        sys.exit(2)
    finally:
        gc.freeze()  # or exit would spend a fifth of a second on a last collection


def _encoding_problem(error: UnicodeEncodeError) -> str:
    """Describe a file's name that the locale's encoding cannot hold, with the remedy."""
    excerpt = error.object[max(error.start - _EXCERPT, 0) : error.end + _EXCERPT]
    return (
        f"the name in '{excerpt}' does not fit this system's encoding, {sys.getfilesystemencoding()}; "
        "set PYTHONUTF8=1, or rename the file, folder or arm"
    )


class _Signalled(SystemExit):
    """A request to stop, as distinct from a call of `sys.exit` in a user's model."""


@contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """On a request to stop, unwind so that temporary files are removed, then die of that signal."""
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        if not received:  # `timeout` sends its signal twice, and the second must not cut the cleaning short
            received.append(number)
            raise _Signalled

    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    for number, handler in handlers.items():
        if handler is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, unwind)
    try:
        yield
    finally:
        if received:
            atexit._run_exitfuncs()  # An ordinary exit would first wait for tasks, which may never finish.
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])
        for number, handler in handlers.items():
            signal.signal(number, handler)
