"""The record of the files that gridbench wrote in a folder, by which it knows what it may replace."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from gridbench.engine.core.errors import InputError

MANIFEST = ".gridbench-files.json"
_FORMAT = 1

# By path within the folder, the hashes that a file may have. It has two only while it is being replaced.
Manifest = dict[str, list[str]]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def read_manifest(folder: Path) -> Manifest:
    """Return the folder's manifest. One that is absent or damaged lists nothing."""
    stored = read_json(folder / MANIFEST)
    if stored.get("format", _FORMAT) != _FORMAT:
        raise InputError(f"{folder}: a newer gridbench wrote this folder; upgrade, or choose another")
    files: Manifest = stored.get("files", {})
    return files


def write_manifest(path: Path, files: Mapping[str, list[str]]) -> None:
    path.write_text(json.dumps({"format": _FORMAT, "files": files}, indent=1, sort_keys=True), "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Return a file's object, or an empty one if the file is absent or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
