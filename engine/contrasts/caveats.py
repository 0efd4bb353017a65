"""Reasons to withhold a verdict: the figures are still given, but their rows cannot support a conclusion."""

from collections.abc import Callable

import numpy as np

from gridbench.engine.contrasts.paired import Paired
from gridbench.engine.contrasts.settings import ContrastSettings
from gridbench.engine.scoring.decisions.reasons import NEVER_PASSED
from gridbench.engine.scoring.totals import MANY_OMITTED

BY_ACTUAL = "no verdict: the slice is chosen by the actual, which rewards biased forecasts"
FEW_OMITTED = 0.002  # of an arm's rows; holes as rare as this are too common to hold against it
OUT_OF_SCALE = 10  # times the other series' loss per row; real series of one fleet differ by less
FEWEST_TO_OUTVOTE = 3  # series that must all disagree with one, for it not to speak for the pool
RISK_GAP = 0.02  # of the need; unmet fractions that are closer than this count as equal risk

# Adds up (..., series) values into (..., line) values, over the series that each line of a table covers.
OverLines = Callable[[np.ndarray], np.ndarray]


def doubts_about_arms(
    paired: Paired, contrast: ContrastSettings, over_lines: OverLines, percent: np.ndarray, firm: np.ndarray
) -> np.ndarray:
    """Return (line,) why an arm's behaviour voids each verdict, or None.

    `percent` is each line's difference, and `firm` marks the verdicts other than inconclusive.
    """
    reasons = np.full(len(percent), None, object)
    kept = over_lines(paired.kept)
    # The sign of a difference that omitting rows could have earned. Within a margin, either sign is a win.
    ahead = {contrast.arm: (percent < 0) | (contrast.margin is not None), contrast.reference: percent > 0}
    for arm, counts in paired.omitted.items():
        omitted = over_lines(counts)
        share = omitted / (omitted + kept).clip(1)
        explained = np.abs(percent) < gain_from_omitting(share)
        void = (share > MANY_OMITTED) | explained & firm & ahead.get(arm, False)
        reasons[void] = [
            f"no verdict: {arm} leaves out {part:.1%} of the rows within its forecasts, perhaps its worst"
            for part in share[void]
        ]
    if paired.risks:
        own, other, allowed = unmet_fractions(paired, over_lines)
        for arm, share, rest in ((contrast.arm, own, other), (contrast.reference, other, own)):
            riskier = share > np.maximum(rest, allowed) + RISK_GAP
            reasons[riskier & firm & ahead[arm]] = (
                f"no verdict: {arm} costs less, but left more of the need unmet"
            )
    for arm in sorted(paired.copies.keys() & ahead.keys()):
        reasons[over_lines(paired.copies[arm].astype(int)) > 0] = (
            f"no verdict: {arm} appears to copy the actuals"
        )
    return reasons


def unmet_fractions(paired: Paired, over_lines: OverLines) -> np.ndarray:
    """Return (3, line) the shares of the need that the arm and the reference left unmet, and that allowed."""
    with np.errstate(invalid="ignore"):
        return np.array(
            [over_lines(paired.risks[name]) for name in ("arm", "reference", "allowed")]
        ) / over_lines(paired.risks["needed"])


def risk_notes(paired: Paired, contrast: ContrastSettings, over_lines: OverLines) -> list[str | None]:
    """Return for each line of a contrast of costs the risk that each arm ran, if it has any periods."""
    lines = zip(
        unmet_fractions(paired, over_lines).T.tolist(), over_lines(paired.risks["periods"]), strict=True
    )
    return [
        (NEVER_PASSED if periods else None)
        if np.isnan(own)
        else f"{contrast.arm} left {own:.1%} of the need unmet, and {contrast.reference} {other:.1%}"
        for (own, other, _), periods in lines
    ]


def gain_from_omitting(share: np.ndarray) -> np.ndarray:
    """Return the gain, in per cent, that leaving out this share of its rows could earn an arm."""
    # Dropping the worst share p of exponentially distributed losses takes p(1 − ln p) off their sum.
    return 100 * share * (1 - np.log(share.clip(FEW_OMITTED))) * (share > FEW_OMITTED)


def deciding_series(parts: np.ndarray) -> np.ndarray:
    """Return (slice,) the index of a series that decides a pool by itself, or −1.

    `parts` is (part, series, slice): the arm's loss, the reference's, and rows, in the pool's series.
    A series decides if it outweighs all the rest, and either its losses are out of all scale with theirs or
    every one of them points the other way.
    """
    parts = np.stack([parts[0] - parts[1], *parts[1:]])
    top = np.abs(parts[0]).argmax(axis=0)
    is_top = np.arange(parts.shape[1])[:, None] == top
    own, rest = (parts * is_top).sum(axis=1), (parts * ~is_top).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        own_loss, rest_loss = ((side[1] + side[0].clip(0)) / side[2] for side in (own, rest))
    others = ((parts[2] > 0) & ~is_top).sum(axis=0)
    outvoted = (others >= FEWEST_TO_OUTVOTE) & ((parts[0] * own[0] < 0).sum(axis=0) == others)
    decides = (np.abs(own[0]) > np.abs(rest[0])) & ((own_loss > OUT_OF_SCALE * rest_loss) | outvoted)
    return np.where(decides, top, -1)
