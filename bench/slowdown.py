"""The regression gate's rule: whether paired timings show a slowdown beyond noise."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

LOOKS = (8, 16, 24, 40)  # rounds after which the rule is applied to whatever is still unclear
SMALLEST_FAILURE = 1.05  # two copies of the same code can differ steadily by a few per cent
LARGEST_PASS = 1.10
RISK = 0.01  # of failing an unchanged revision, over every workload and look
_TRIM = 0.2  # of the rounds at each end, since a busy neighbour can ruin any one


class Judgement(NamedTuple):
    verdict: Literal["slower", "passed", "unclear"]
    ratio: float  # new time over base time
    low: float
    high: float
    rounds: int


def judge(base: Sequence[float], new: Sequence[float], workloads: int) -> Judgement:
    """Tukey and McLaughlin's interval for the trimmed mean of each round's log ratio."""
    ratios = np.sort(np.log(np.divide(new, base)))
    cut = int(_TRIM * len(ratios))
    kept = ratios[cut : len(ratios) - cut]
    ratio = float(np.exp(kept.mean()))
    if len(kept) < 2:
        return Judgement("unclear", ratio, 0, np.inf, len(ratios))
    error = ratios.clip(kept[0], kept[-1]).std() * np.sqrt(len(ratios) / (len(kept) * (len(kept) - 1)))
    # Any workload may raise a false alarm, but a real slowdown needs only its own to be seen.
    risks = np.array([RISK / workloads, RISK]) / len(LOOKS)
    below, above = np.exp(stats.t.isf(risks, len(kept) - 1) * error).tolist()
    low, high = ratio / below, ratio * above
    if low > 1 and ratio > SMALLEST_FAILURE:
        return Judgement("slower", ratio, low, high, len(ratios))
    return Judgement("passed" if high < LARGEST_PASS else "unclear", ratio, low, high, len(ratios))
