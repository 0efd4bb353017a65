"""The pooled fit as one convex programme, for cvxpy to solve."""

import cvxpy as cp
import numpy as np

SOLVERS = {
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 200_000, "polishing": True},
    "CLARABEL": {"tol_gap_abs": 1e-14, "tol_gap_rel": 1e-15, "tol_feas": 1e-14, "tol_ktratio": 1e-12},
}


def joint_fit(members, ridge, solver="OSQP"):
    """The mean, and each member's θ."""
    mean, thetas = cp.Variable(len(ridge)), [cp.Variable(len(member.moments)) for member in members]
    cost, limits = ridge @ cp.square(mean), []
    for member, theta in zip(members, thetas, strict=True):
        tied = np.flatnonzero(np.isinf(member.pulls))
        soft = np.flatnonzero((member.pulls > 0) & np.isfinite(member.pulls))
        cost += cp.quad_form(theta, member.gram, assume_PSD=True) - 2 * member.moments @ theta
        if len(soft):
            cost += member.pulls[soft] @ cp.square(theta[soft] - mean[member.places[soft]])
        if len(tied):
            limits.append(theta[tied] == mean[member.places[tied]])
        if member.non_negative.any():
            limits.append(theta[np.flatnonzero(member.non_negative)] >= 0)
    problem = cp.Problem(cp.Minimize(cost), limits)
    problem.solve(solver, **SOLVERS[solver])
    return mean.value, [theta.value for theta in thetas]
