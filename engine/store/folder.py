"""The store's folder: where each bundle lives, what they take up, and pruning."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from gridbench.engine.core.digests import digest
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Folder
from gridbench.engine.store.bundles import PARTIAL, UNUSED_DAYS, Bundle

PieceKind = Literal["fits", "totals", "files", "runs"]
KINDS: tuple[PieceKind, ...] = get_args(PieceKind)
# An arm's key holds this if the arm is built on a model whose inputs are unknown. Its work is never stored.
UNVERSIONED = "<unversioned model>"
_LAYOUT = "v1"
_SUFFIX = ".bundle"
_OURS = re.compile(rf"[0-9a-f]{{32}}(\{_SUFFIX}|\{PARTIAL})")
_HOUR, _DAY = 3600, 86_400

Tally = Counter[tuple[str, str]]  # pieces, by ("computed" or "reused", their kind)


@dataclass(frozen=True)
class StoredFile:
    path: Path
    kind: PieceKind
    size: int  # bytes
    used: float  # seconds since 1970


@dataclass(frozen=True)
class Store:
    """A folder of reusable work. Runs may share one at once, since either's copy of a bundle is right."""

    folder: Path
    variant: str = ""  # names a transformed study, whose work is kept in bundles of its own

    @classmethod
    def at(cls, store: Folder | None, out: Folder | None = None) -> "Store | None":
        """Return the store that is named, or else the one under `out`, or else None."""
        if store is None:
            return None if out is None else cls(Path(out).absolute() / "store")
        folder = Path(store).absolute()
        if any(part.is_file() for part in (folder, *folder.parents)):
            raise InputError(f"{store}: a file is in the way of this folder; choose another --store")
        return cls(folder)

    def bundle(self, kind: PieceKind, *identity: object) -> Bundle:
        """Open the bundle that `identity` names."""
        if any(isinstance(part, str) and UNVERSIONED in part for part in identity):
            return Bundle(None)
        name = digest(self.variant, *identity)
        return Bundle(self.folder / _LAYOUT / kind / name[0] / f"{name}{_SUFFIX}")

    def files(self) -> list[StoredFile]:
        """List the store's own files, least recently used first. No other file is ever touched."""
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
    """Returns the error message, or None on success. A full or read-only store does not fail the run."""
    try:
        for bundle in bundles:
            bundle.save()
    except OSError as error:
        return error.strerror or str(error)
    return None


def report_unsaved(store: Store | None, reason: str | None) -> None:
    """Log a failure to save. It is not among the results' warnings, which never depend on the store."""
    if store and reason:
        logging.getLogger("gridbench").warning(
            f"warning: {store.folder}: cannot store work ({reason}), so the next run will repeat it; "
            "free some space, or choose another --store"
        )
