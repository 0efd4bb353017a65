"""Judging a gate that is tried on several simulated fleets, one for each seed."""

from collections.abc import Mapping


def judge_seeds(held: Mapping[str, int], seeds: int, passing: float, separator: str) -> tuple[bool, str]:
    """Return whether every claim held on the share `passing` of the seeds, and the counts in words."""
    said = separator.join(f"{claim} on {count} of {seeds} seeds" for claim, count in held.items())
    return min(held.values()) >= passing * seeds - 1e-9, said
