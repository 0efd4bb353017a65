"""`gridbench store`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from gridbench.cli.messages import printable, say
from gridbench.cli.options import Format, FormatOption, OutOption, StoreOption, StudyArgument, out_folder
from gridbench.engine.core.errors import InputError

_UNITS = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3, "B": 1}


def store(
    study: StudyArgument = Path(),
    out: OutOption = None,
    folder: StoreOption = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove stored work: all of it, unless a limit below is given.")
    ] = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="30d", help="Prune what no run has used for this long.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="5GB", help="Prune the least recently used, down to this size.")
    ] = None,
    output_format: FormatOption = Format.table,
) -> None:
    """Show the size of the store, or prune it. Results, history and registered plans are never touched."""
    from gridbench.engine.store.folder import KINDS, Store

    opened = Store.at(folder, out_folder(study, out))
    assert opened is not None
    if not opened.folder.is_dir():
        say(f"there is no store at {opened.folder} yet")
    removed = []
    if older_than is not None or max_size is not None:
        removed = opened.prune(_parse_age(older_than), _parse_size(max_size))
    elif prune:
        removed = opened.prune(most=-1)
    files = opened.files()
    groups = {kind: [file for file in files if file.kind == kind] for kind in KINDS} | {"all": files}
    sizes = {
        name: {"files": len(group), "bytes": sum(file.size for file in group)}
        for name, group in (groups | {"pruned": removed}).items()
    }
    if output_format is Format.json:
        print(json.dumps({"format": 1, "store": str(opened.folder), **sizes}, indent=2))
        return
    print(printable(str(opened.folder)))
    for name, size in sizes.items():
        if name != "pruned" or removed:
            print(f"{name:7}{size['files']:9,} files {_size_text(size['bytes']):>10}")


def _parse_age(text: str | None) -> float | None:
    from gridbench.engine.core.clock import SECOND
    from gridbench.engine.core.settings import parse_duration

    try:
        return None if text is None else parse_duration(text) / SECOND
    except ValueError as error:
        raise InputError(f"--older-than: {error}") from None


def _parse_size(text: str | None) -> int | None:
    if text is None:
        return None
    units = {unit.upper(): size for unit, size in _UNITS.items()}
    if not (match := re.fullmatch(rf"(\d{{1,15}}(?:\.\d+)?) *({'|'.join(units)})", text.upper())):
        raise InputError(f'--max-size: {text!r} is not a size; write it like "5GB" or "200MB"')
    return int(float(match[1]) * units[match[2]])


def _size_text(size: int) -> str:
    unit = next((unit for unit, least in _UNITS.items() if size >= least), "B")
    return f"{size / _UNITS[unit]:.{0 if unit == 'B' else 1}f} {unit}"
