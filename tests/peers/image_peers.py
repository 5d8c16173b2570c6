"""Equation 4 in float64, and solved by others. None of this shares code with tagjax's solver."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np


class Problem(NamedTuple):
    """One image, in the paper's symbols."""

    f: np.ndarray  # [d]
    t: np.ndarray  # [n]
    F: np.ndarray  # [d, k]
    T: np.ndarray  # [n, k]
    lam: float = 2.0
    mu: float = 0.2
    omega: float = 2.0
    nu: float = 1.0

    @classmethod
    def of(
        cls, f: np.ndarray, t: np.ndarray, atoms: np.ndarray, tags: np.ndarray, **penalties: float
    ) -> "Problem":
        """From an image's and its neighbours' rows, less the tags that none of them carries."""
        used = tags.any(axis=0) | (t > 0)
        arrays = f, t[used], atoms.T, tags.T[used]
        return cls._make(
            [*(a.astype(float) for a in arrays), *(cls._field_defaults | penalties).values()]
        )

    def objective(self, alpha: np.ndarray, beta: np.ndarray) -> float:
        """Equation 4 at alpha [k] and beta [k]."""
        f, t, F, T, lam, mu, omega, nu = self
        alpha, beta = alpha.astype(float), beta.astype(float)
        by_features = np.sum((f - F @ alpha) ** 2) + lam * np.abs(alpha).sum()
        by_tags = np.sum((np.exp(t) * (t - T @ beta)) ** 2) + omega * np.sqrt(T @ beta**2).sum()
        return float(by_features + mu * by_tags + nu * np.sum((alpha - beta) ** 2))


def clarabel(problem: Problem, gram: bool = True, backend: str = "qdldl") -> tuple[float, float]:
    """The optimum, and Clarabel's own solve time, which leaves out cvxpy's."""
    alpha, beta, seconds = minimizer(problem, gram, backend)
    return problem.objective(alpha, beta), seconds


def minimizer(
    problem: Problem, gram: bool = True, backend: str = "qdldl", tol: float = 1e-8
) -> tuple[np.ndarray, np.ndarray, float]:
    """Clarabel's alpha [k] and beta [k], and its solve time."""
    f, t, F, T, lam, mu, omega, nu = problem
    alpha, beta = cp.Variable(F.shape[1]), cp.Variable(F.shape[1])
    if gram:
        misfit = cp.quad_form(alpha, cp.psd_wrap(F.T @ F)) - 2 * (f @ F) @ alpha + f @ f
    else:
        misfit = cp.sum_squares(f - F @ alpha)
    cost = misfit + lam * cp.norm1(alpha) + nu * cp.sum_squares(alpha - beta)
    if T.size:
        groups = sum(cp.norm2(beta[np.flatnonzero(row)]) for row in T if row.any())
        cost += mu * (cp.sum_squares(cp.multiply(np.exp(t), t - T @ beta)) + omega * groups)
    program = cp.Problem(cp.Minimize(cost))
    program.solve(
        cp.CLARABEL, direct_solve_method=backend, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol
    )
    assert alpha.value is not None and beta.value is not None
    return (
        np.asarray(alpha.value),
        np.asarray(beta.value),
        float(program.solver_stats.solve_time or 0),
    )


def subgradient(problem: Problem, rate: float) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """The paper's method, equations 7 and 8: (seconds so far, alpha, beta) after each step.

    The paper gives no step size. This takes `rate` / root(step).
    """
    f, t, F, T, lam, mu, omega, nu = problem
    started = time.perf_counter()
    gram, correlations, weights = F.T @ F, F.T @ f, np.exp(2 * t)
    alpha, beta = np.zeros((2, F.shape[1]))
    seconds, step = 0.0, 0
    while True:
        step += 1
        norms = np.sqrt(T @ beta**2)
        G = np.divide(omega, norms, out=np.zeros_like(norms), where=norms > 0) @ T
        apart = 2 * nu * (alpha - beta)
        by_alpha = 2 * (gram @ alpha - correlations) + lam * np.sign(alpha) + apart
        by_beta = mu * (2 * (weights * (T @ beta - t)) @ T + G * beta) - apart
        alpha, beta = alpha - rate / step**0.5 * by_alpha, beta - rate / step**0.5 * by_beta
        seconds += time.perf_counter() - started
        yield seconds, alpha, beta
        started = time.perf_counter()
