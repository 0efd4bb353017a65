"""`gridbench init`."""

from pathlib import Path

from gridbench.cli.messages import printable, warn
from gridbench.cli.options import StudyArgument
from gridbench.engine.core.errors import InputError


def init(study: StudyArgument = Path()) -> None:
    """Draft gridbench.toml from the files in a folder."""
    from gridbench.engine.readers.drafting import draft_settings
    from gridbench.engine.readers.settings import SETTINGS_FILE

    path = study / SETTINGS_FILE
    if path.exists():
        raise InputError(f"{path}: exists already; edit it, or move it away to draft another")
    if not study.is_dir():
        raise InputError(f"{study}: is not a folder; name the folder that holds your exports")
    draft = draft_settings(study.absolute())
    try:
        path.write_text(draft.text, "utf-8")
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}); copy the exports to a folder of your own"
        ) from None
    warn(draft.notes)
    print(printable(f"Wrote {path}."))
    for choice in draft.choices:
        print(f"  {choice}")
    if draft.questions:
        print("The files cannot tell these, so fill them in:", *map(printable, draft.questions), sep="\n  ")
    print("Set the time zone and holidays under [study], then run `gridbench check`.")
