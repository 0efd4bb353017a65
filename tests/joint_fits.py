"""The pooled fit as one convex programme, for cvxpy to solve."""

import cvxpy as cp
import numpy as np

SOLVERS = {
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 200_000, "polishing": True},
    "CLARABEL": {},
}


def joint_fit(members, ridge, solver="OSQP", start=None):
    """The mean, and each member's θ.

    Solvers stop when the gap is a small share of the objective, which leaves ill-determined parameters loose.
    From an earlier answer, `start`, the unknown is a small correction to it, so they go further.
    """
    first_mean, firsts = start or (np.zeros(len(ridge)), [np.zeros(len(m.moments)) for m in members])
    unit = 0.01 if start else 1
    mean, thetas = cp.Variable(len(ridge)), [cp.Variable(len(member.moments)) for member in members]
    cost, limits = ridge @ cp.square(mean) + 2 * (ridge * first_mean / unit) @ mean, []
    for member, theta, first in zip(members, thetas, firsts, strict=True):
        tied = np.flatnonzero(np.isinf(member.pulls))
        soft = np.flatnonzero((member.pulls > 0) & np.isfinite(member.pulls))
        slope = (member.gram @ first - member.moments) / unit
        cost += cp.quad_form(theta, member.gram, assume_PSD=True) + 2 * slope @ theta
        if len(soft):
            pulls, apart = member.pulls[soft], theta[soft] - mean[member.places[soft]]
            before = (first[soft] - first_mean[member.places[soft]]) / unit
            cost += pulls @ cp.square(apart) + 2 * (pulls * before) @ apart
        if len(tied):
            before = (first[tied] - first_mean[member.places[tied]]) / unit
            limits.append(theta[tied] + before == mean[member.places[tied]])
        if member.non_negative.any():
            limited = np.flatnonzero(member.non_negative)
            limits.append(theta[limited] >= -first[limited] / unit)
    cp.Problem(cp.Minimize(cost), limits).solve(solver, **SOLVERS[solver])
    return first_mean + unit * mean.value, [
        first + unit * theta.value for first, theta in zip(firsts, thetas, strict=True)
    ]
