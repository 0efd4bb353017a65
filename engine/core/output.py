"""Write a command's files safely.

gridbench replaces only files that it wrote and that nobody has changed, and never an input. A run that fails,
is killed or fills the disk leaves the earlier files whole, or else a notice that they are not.
"""

import json
import logging
import os
import shutil
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from urllib.parse import quote
from uuid import uuid4

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.manifest import MANIFEST, Manifest, hash_file, read_manifest, write_manifest
from gridbench.engine.core.own_files import is_unlisted_output

STAMP = pl.Datetime("us", "UTC")
STAMP_FORMAT = "%Y-%m-%dT%H:%M:%S%.f%:z"
_STAGING = ".writing-"
SCRATCH = ".gridbench-scratch-"
_ABANDONED_AFTER = 24 * 3600  # seconds
_MOST_HELD = 64  # open files
SIMULATION = "simulation"  # the name of the simulator's `Output`
_RECORDS = ("run.json", "experiment.json")  # removed first and written last, so present only in a whole set
_NOTICE = (
    "gridbench was stopped while it replaced the {} in this folder, so the files may be from two runs.\n"
    "Run the command again, and this notice will go.\n"
)
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"

Folder = str | os.PathLike[str]
Content = pl.DataFrame | str | Mapping[str, Any]


@dataclass(frozen=True)
class Output:
    """The files that one command writes in a folder. Call `check` before the work, and `write` after it.

    Attributes:
        folder: Where they go.
        name: What they are, such as "results". It names the notice left by a run that is killed part way.
        files: Glob patterns within `folder`. A match that the run does not write again is removed.
        supersedes: Patterns for other commands' files that would pass for part of this run. Those that
            gridbench wrote are removed.
        inputs: The files that the run reads.
    """

    folder: Path
    name: str
    files: Collection[str]
    supersedes: Collection[str] = ()
    inputs: Collection[Path] = ()

    def check(self) -> Self:
        """Raise `InputError` if the folder cannot be written, or if writing it would lose a file."""
        prepare_folder(self.folder)
        with locked(self.folder):
            self._outgoing(read_manifest(self.folder))
        return self

    def write(self, files: Mapping[str, Content]) -> None:
        """Write frames as CSV, mappings as JSON and text as it is, by path within the folder."""
        with self.replacing() as staging:
            _write_all(staging, files)

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder to write in. Its files move into place once all of them are on the disk."""
        with _staging(self.folder) as staging:
            yield staging
            hashes = {name: hash_file(staging / name) for name in _synced(staging)}
            with locked(self.folder):
                self._swap(staging, hashes)

    def _outgoing(self, manifest: Manifest) -> list[str]:
        """Return the files to be replaced or removed. This is the rule; it raises for any that must stay."""
        needed, found = self._matching(self.files), []
        inputs = {_identity(each) for each in self.inputs if each.exists()}
        for name in sorted(needed | self._matching(self.supersedes)):
            path = self.folder / name
            ours = name in manifest or is_unlisted_output(self.folder, name, self.name == SIMULATION)
            if not ours and name not in needed:
                continue
            if path.is_dir():
                problem = "a folder is in the way of this file"
            elif _identity(path) in inputs:
                problem = "the study reads this file, and this run would replace it"
            elif not ours:
                problem = "gridbench did not write this file, or it was edited since, and it would be lost"
            elif name in manifest and hash_file(path) not in manifest[name]:
                problem = "it was edited after gridbench wrote it, and would be lost"
            else:
                found.append(name)
                continue
            raise InputError(f"{path}: {problem}; move it, or write to another folder")
        return found

    def _matching(self, patterns: Iterable[str]) -> set[str]:
        paths = (path for pattern in patterns for path in self.folder.glob(pattern) if path.exists())
        return {path.relative_to(self.folder).as_posix() for path in paths}

    def _swap(self, staging: Path, hashes: Mapping[str, str]) -> None:
        """Move the staged files in. Wherever this is cut short, the next run can carry on from there."""
        folder, before = self.folder, read_manifest(self.folder)
        outgoing = self._outgoing(before)  # again, since the work may have taken hours
        for name in hashes:
            if name not in outgoing and (folder / name).exists():
                raise InputError(f"{folder / name}: this file is in the way; move it")
            prepare_folder((folder / name).parent)
        before |= self._back_up([name for name in outgoing if name not in before])
        after = {name: own for name, own in before.items() if name not in outgoing}
        after |= {name: [own] for name, own in hashes.items()}
        during = before | {name: [*before.get(name, ()), own] for name, own in hashes.items()}
        # All that needs room on the disk is written before anything is replaced.
        notice = f"INCOMPLETE-{self.name}.txt"
        (staging / notice).write_text(_NOTICE.format(self.name), "utf-8")
        write_manifest(staging / ".during", during)
        write_manifest(staging / ".after", after)
        _sync(staging / ".during", staging / ".after")
        with _held_open(folder / name for name in outgoing):
            (staging / ".during").replace(folder / MANIFEST)
            (staging / notice).replace(folder / notice)
            for name in outgoing:
                if name not in hashes or name in _RECORDS:
                    (folder / name).unlink()
            for name in sorted(hashes, key=lambda name: name in _RECORDS):
                (staging / name).replace(folder / name)
            (staging / ".after").replace(folder / MANIFEST)
            (folder / notice).unlink()
        for name in outgoing:
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it still holds something
                    (folder / parent).rmdir()

    def _back_up(self, names: Collection[str]) -> Manifest:
        """Copy aside files that look like ours, but have no hash to prove that nobody changed them."""
        if names:
            backup = self.folder / f"earlier-{self.name}-{uuid4().hex[:8]}"
            for name in names:
                (backup / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.folder / name, backup / name)
            logging.getLogger("gridbench").warning(
                f"warning: {backup}: holds the files that this run replaced, since there was no record of "
                "whether they had been edited; delete it if they had not"
            )
        return {name: [hash_file(self.folder / name)] for name in names}


def update_files(folder: Path, files: Mapping[str, Content]) -> None:
    """Rewrite running records, such as the history, which the caller has read and whose edits it keeps."""
    with _staging(folder) as staging:
        _write_all(staging, files)
        for name in _synced(staging):
            (staging / name).replace(folder / name)


def _identity(path: Path) -> tuple[int, int]:
    """What `samefile` compares. A study may have thousands of files, so each is looked at once."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _write_all(folder: Path, files: Mapping[str, Content]) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            write_csv(content, path)
        else:
            path.write_text(content if isinstance(content, str) else to_json(content), encoding="utf-8")


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    prepare_folder(folder)
    with TemporaryDirectory(prefix=_STAGING, dir=folder, ignore_cleanup_errors=True) as staging:
        yield Path(staging)


def _synced(folder: Path) -> list[str]:
    """Flush every file under `folder` to the disk, and return their paths within it."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    _sync(*paths)
    return [path.relative_to(folder).as_posix() for path in paths]


def _sync(*paths: Path) -> None:
    for path in paths:
        with path.open("rb+") as file:
            os.fsync(file.fileno())


@contextmanager
def _held_open(paths: Iterable[Path]) -> Iterator[None]:
    """Put off freeing these files, which is the slow part of replacing them. Windows does not allow it."""
    with ExitStack() as held:
        for path in islice(paths, 0 if sys.platform == "win32" else _MOST_HELD):
            held.enter_context(path.open("rb"))
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock a folder, or a file made for the purpose, against other runs. The lock ends with its process."""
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


def labelled(table: pl.DataFrame, labels: Iterable[str]) -> pl.DataFrame:
    """Add the column `labels`, so that a table which is passed on alone still says what it rests on."""
    return table.with_columns(labels=pl.lit("; ".join(labels) or None, pl.String))


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """Write at full precision, with stamps in UTC, NaN as a blank, and text escaped by `csv_text`."""
    table = csv_text(table).with_columns(
        pl.col(pl.Float32, pl.Float64).fill_nan(None),
        pl.selectors.datetime().dt.convert_time_zone("UTC"),
    )
    with path.open("wb") as file:
        table.write_csv(file, datetime_format=STAMP_FORMAT)


def csv_text(table: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    return table.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)).with_columns(
        pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER))
        .then(text.str.replace("^", "'"))
        .otherwise(text)
    )


def to_json(content: Mapping[str, Any]) -> str:
    """Return strict JSON: NaN becomes null, and dates and paths become text."""
    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(content, inf_nan_mode="null"), indent=2, allow_nan=False) + "\n"


def file_name(name: str) -> str:
    """Encode a user's name as one harmless part of a path. Different names stay different."""
    safe = "".join(letter if letter.isalnum() else quote(letter, safe=" +=,()") for letter in name)
    return f"%2E{safe[1:]}" if safe.startswith(".") else safe
