"""The store's folder: where each bundle lives, what they take up, and pruning."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import get_args

from gridbench.engine.core.digests import Scope, digest
from gridbench.engine.core.errors import InputError
from gridbench.engine.store.bundles import PARTIAL, UNUSED_DAYS, Bundle

KINDS: tuple[Scope, ...] = get_args(Scope)
_LAYOUT = "v1"
_SUFFIX = ".bundle"
_OURS = re.compile(rf"[0-9a-f]{{32}}(\{_SUFFIX}|\{PARTIAL})")
_HOUR, _DAY = 3600, 86_400

Folder = str | PathLike[str]
Tally = Counter[tuple[str, str]]  # pieces, by ("computed" or "reused", their kind)


@dataclass(frozen=True)
class StoredFile:
    path: Path
    kind: Scope
    size: int  # bytes
    used: float  # seconds since 1970


@dataclass(frozen=True)
class Store:
    """Any number of runs may share one at once: the last to write a bundle wins, and either is right."""

    folder: Path
    variant: str = ""  # names a transformed study, whose work is kept in bundles of its own

    @classmethod
    def at(cls, store: Folder | None, out: Folder | None = None) -> "Store | None":
        """The store that is named, or else the one under `out`. With neither, nothing is kept."""
        if store is None:
            return None if out is None else cls(Path(out).absolute() / "store")
        folder = Path(store).absolute()
        if any(part.is_file() for part in (folder, *folder.parents)):
            raise InputError(f"{store}: a file is in the way of this folder; choose another --store")
        return cls(folder)

    def bundle(self, kind: Scope, *identity: object) -> Bundle:
        name = digest(self.variant, *identity)
        return Bundle(self.folder / _LAYOUT / kind / name[0] / f"{name}{_SUFFIX}")

    def files(self) -> list[StoredFile]:
        """Least recently used first. Whatever else is in the folder is not ours, and is never touched."""
        found = []
        for kind in KINDS:
            for path in (self.folder / _LAYOUT / kind).glob("?/*"):
                if _OURS.fullmatch(path.name):
                    with suppress(FileNotFoundError):  # a run has just renamed it
                        status = path.stat()
                        found.append(StoredFile(path, kind, status.st_size, status.st_mtime))
        return sorted(found, key=lambda file: file.used)

    def prune(self, unused: float | None = None, most: int | None = None) -> list[StoredFile]:
        """Remove files unused for `unused` seconds, then the least recently used down to `most` bytes."""
        files, now = self.files(), time.time()
        size, removed = sum(file.size for file in files), []
        for file in files:
            idle = now - file.used
            abandoned = file.path.suffix == PARTIAL and idle > _HOUR
            if abandoned or (unused is not None and idle >= unused) or (most is not None and size > most):
                file.path.unlink(missing_ok=True)
                size -= file.size
                removed.append(file)
        return removed

    def tidy(self) -> None:
        """Once a day, remove what no run has used for months."""
        marker = self.folder / _LAYOUT / "tidied"
        with suppress(OSError):
            if not marker.exists() or time.time() - marker.stat().st_mtime > _DAY:
                marker.touch()
                self.prune(unused=UNUSED_DAYS * _DAY)


def save_all(bundles: Iterable[Bundle]) -> str | None:
    """Why they could not be saved, if so. A full or read-only store costs time, never the run."""
    try:
        for bundle in bundles:
            bundle.save()
    except OSError as error:
        return error.strerror or str(error)
    return None


def report_unsaved(store: Store | None, reason: str | None) -> None:
    """In the log, not among the results' warnings, because results never depend on the store."""
    if store and reason:
        logging.getLogger("gridbench").warning(
            f"warning: {store.folder}: cannot store work ({reason}), so the next run will repeat it; "
            "free some space, or choose another --store"
        )
