"""Answer a run that repeats the last one from the store, without opening a table or loading a model."""

from os import PathLike
from pathlib import Path

from gridbench.engine.core.digests import code_digest, digest, file_state
from gridbench.engine.core.errors import InputError
from gridbench.engine.jobs.stored_results import flatten, restore
from gridbench.engine.readers.load import input_files
from gridbench.engine.scoring.results import Results
from gridbench.engine.store.folder import Store, save_all

_SLOT = "results"


class LastRun:
    """The stored results of the same request on the same folder, valid until an input file changes."""

    def __init__(self, store: Store, folder: Path, request: object) -> None:
        self._folder, self._bundle = folder, store.bundle("runs", str(folder.resolve()), request)
        self._key = self._fingerprint()

    @classmethod
    def of(cls, store: Store | None, study: object, arms: object, *options: object) -> "LastRun | None":
        """Return None unless there is a store, the study is a folder, and the arms are given by name."""
        named = isinstance(arms, str) or (
            isinstance(arms, list | tuple) and all(type(a) is str for a in arms)
        )
        if store is None or not named or not isinstance(study, str | PathLike):
            return None
        return cls(store, Path(study), (arms, *options))

    def recall(self) -> Results | None:
        piece = self._bundle.get(_SLOT, self._key) if self._key else None
        return restore(piece.arrays()) if piece else None

    def save(self, results: Results) -> str | None:
        """Store the results, unless a file changed during the run. Returns any error's message."""
        if self._key and self._key == self._fingerprint():
            self._bundle.put(_SLOT, self._key, flatten(results))
        return save_all([self._bundle])

    def _fingerprint(self) -> str | None:
        try:
            return digest(code_digest(), [file_state(path) for path in input_files(self._folder)])
        except (InputError, OSError, ValueError):  # loading the study will say what is wrong
            return None
