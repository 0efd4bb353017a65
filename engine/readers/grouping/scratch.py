"""Space for regrouped rows: a little memory, then a folder that is removed with the study."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import SCRATCH

MEMORY = 32 << 20  # bytes for a whole study, which also bounds its pickle


class ScratchSpace:
    """Nothing is created until a table needs it. A pickled copy reads the folder and never removes it."""

    def __init__(self, parent: Path | None = None) -> None:
        self._parent = parent
        self._folder: Path | None = None
        self._room = MEMORY
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ScratchSpace, (self._parent,)

    def reserve(self, size: int) -> bool:
        """Whether `size` more bytes may stay in memory."""
        with self._lock:
            fits = size <= self._room
            self._room -= size * fits
            return fits

    def append(self, path: Path | None, contents: Sequence[memoryview]) -> tuple[Path, list[int]]:
        """Append to a file, or to a new one if `path` is None. Returns the file and each content's offset."""
        try:
            path = path or self._new_file()
            with path.open("r+b") as file:
                *offsets, end = accumulate(map(len, contents), initial=file.seek(0, os.SEEK_END))
                if hasattr(os, "posix_fallocate"):  # writing to blocks that are already found is far quicker
                    with suppress(OSError):
                        os.posix_fallocate(file.fileno(), offsets[0], end - offsets[0])
                file.writelines(contents)
        except OSError as error:
            where = self._parent or tempfile.gettempdir()
            raise InputError(
                f"{where}: cannot hold scratch files ({error.strerror}); free some space, or "
                "choose another folder"
            ) from None
        return path, offsets

    def _new_file(self) -> Path:
        with self._lock:
            if self._folder is None:
                parent = Path(self._parent or tempfile.gettempdir()).absolute()
                made = [folder for folder in (parent, *parent.parents) if not folder.exists()]
                parent.mkdir(parents=True, exist_ok=True)
                self._folder = Path(tempfile.mkdtemp(prefix=SCRATCH, dir=parent))
                weakref.finalize(self, _remove, self._folder, made, os.getpid())
        handle, name = tempfile.mkstemp(dir=self._folder)
        os.close(handle)
        return Path(name)


def _remove(folder: Path, made: list[Path], owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # they stay if anything else was put there
            for parent in made:
                parent.rmdir()
