"""Writing results, so that a run that fails, is killed or fills the disk leaves the earlier ones whole."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import quote

import polars as pl

from gridbench.engine.core.errors import InputError

STAMP_FORMAT = "%Y-%m-%dT%H:%M:%S%.f%:z"
_STAGING = ".writing-"
SCRATCH = ".gridbench-scratch-"
_ABANDONED_AFTER = 24 * 3600  # seconds
_MOST_HELD = 64  # open files
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"

Content = pl.DataFrame | str | Mapping[str, Any]


def write_files(folder: Path, files: Mapping[str, Content]) -> None:
    """Replace a set of files together: frames as CSV (or Parquet, by name), mappings as JSON, text as is."""
    with replacing(folder) as staging:
        for name, content in files.items():
            path = staging / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(content, pl.DataFrame):
                path.write_text(content if isinstance(content, str) else to_json(content), encoding="utf-8")
            elif path.suffix == ".parquet":
                content.write_parquet(path)
            else:
                write_csv(content, path)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder to write in. Its files move into `folder` only once all of them are on the disk."""
    prepare_folder(folder)
    staging = Path(mkdtemp(prefix=_STAGING, dir=folder))
    try:
        yield staging
        moves = {path: folder / path.relative_to(staging) for path in staging.rglob("*") if path.is_file()}
        for path, target in moves.items():
            if target.is_dir():
                raise InputError(f"{target}: a folder is in the way of this file; move it or choose --out")
            prepare_folder(target.parent)
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        with _ready_to_swap(folder, moves.values()):
            for path in sorted(moves, key=lambda path: (path.name == "run.json", path)):  # the record is last
                path.replace(moves[path])
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _ready_to_swap(folder: Path, targets: Iterable[Path]) -> Iterator[None]:
    """Keeps two runs' files from mixing. Holding the old ones open puts off the slow part, freeing them."""
    with ExitStack() as held:
        held.enter_context(locked(folder))
        if sys.platform != "win32":
            for target in islice(filter(Path.is_file, targets), _MOST_HELD):
                with suppress(OSError):
                    held.enter_context(target.open("rb"))
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One run at a time, by a folder or by a file made for the purpose. The lock ends with its process."""
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network drives have no locks
                descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def prepare_folder(folder: Path) -> None:
    """Make sure that results can be written, before any time is spent on them."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make this folder ({error.strerror}); choose --out") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{folder}: cannot write in this folder; choose another with --out")
    for staging in (*folder.glob(f"{_STAGING}*"), *folder.glob(f"{SCRATCH}*")):  # a killed run's
        with suppress(OSError):  # another run may have just finished with it
            if time.time() - staging.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(staging)


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """Full precision, UTC stamps with an offset, NaN as blank, and an apostrophe before would-be formulas."""
    table = csv_text(table).with_columns(
        pl.col(pl.Float32, pl.Float64).fill_nan(None),
        pl.selectors.datetime().dt.convert_time_zone("UTC"),
    )
    with path.open("wb") as file:
        table.write_csv(file, datetime_format=STAMP_FORMAT)


def csv_text(table: pl.DataFrame) -> pl.DataFrame:
    """The table with its text as a CSV file will hold it."""
    text = pl.col(pl.String)
    return table.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)).with_columns(
        pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER))
        .then(text.str.replace("^", "'"))
        .otherwise(text)
    )


def to_json(content: Mapping[str, Any]) -> str:
    """Strict JSON: NaN becomes null, and dates and paths become text."""
    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(content, inf_nan_mode="null"), indent=2, allow_nan=False) + "\n"


def file_name(name: str) -> str:
    """A user's name as one harmless part of a path. Different names stay different."""
    safe = "".join(letter if letter.isalnum() else quote(letter, safe=" +=,()") for letter in name)
    return f"%2E{safe[1:]}" if safe.startswith(".") else safe
