"""How the readers' messages name many things."""

from collections.abc import Collection


def list_names(names: Collection[str]) -> str:
    """The first five, quoted, and a count of the rest."""
    listed = ", ".join(map(repr, sorted(names)[:5]))
    return listed + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
