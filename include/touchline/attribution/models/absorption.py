"""Removal effects of an absorbing Markov chain, by linear algebra."""

from functools import partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from touchline import arrays
from touchline.arrays import Floats, Ints

DENSE_STATES = 600


def removal_effects(
    moves: sparse.csr_array, converts: Floats, channel: Ints, channels: int
) -> Floats:
    """For each channel, the share of conversions that pass through one of its states.

    `moves` holds the chances between states and `converts` those of converting at once. State 0 is
    the start, and `channel` is the one by which each state is entered.
    """
    # Most rare states lead only to null, and can be left out.
    distance = csgraph.dijkstra(
        moves.T, indices=np.flatnonzero(converts), min_only=True, unweighted=True
    )
    live = np.flatnonzero(np.isfinite(distance))
    moves, converts, channel = moves[live][:, live], converts[live], channel[live]
    by_channel: list[Ints] = [np.flatnonzero(channel == code) for code in range(channels)]
    solve = _through_inverse if len(live) <= DENSE_STATES else _through_krylov
    return np.clip(solve(moves, converts, by_channel), 0, 1)


def _through_inverse(moves: sparse.csr_array, converts: Floats, by_channel: list[Ints]) -> Floats:
    """Visits to a set of states are first arrivals there, times the visits that follow each."""
    visits = linalg.inv(np.eye(len(converts)) - moves.toarray())
    chance = visits @ converts
    through = [
        visits[0, own] @ np.linalg.solve(visits[np.ix_(own, own)], chance[own])
        for own in by_channel
    ]
    return np.array(through) / chance[0]


def _through_krylov(moves: sparse.csr_array, converts: Floats, by_channel: list[Ints]) -> Floats:
    """With a channel's states made absorbing, what reaches them converts as it would have."""
    system = (sparse.eye_array(len(converts)) - moves).tocsr()
    chance = _solve(system, converts, np.arange(0))

    def through(own: Ints) -> float:
        arriving = np.zeros(len(chance))
        arriving[own] = chance[own]
        return float(_solve(system, arriving, own)[0])

    return np.array(arrays.at_once(*(partial(through, own) for own in by_channel))) / chance[0]


def _solve(system: sparse.csr_array, right: Floats, fixed: Ints) -> Floats:
    """As if the `fixed` rows of the system were those of the identity."""

    def apply(vector: Floats) -> Floats:
        product = system @ vector
        product[fixed] = vector[fixed]
        return product

    operator = sparse_linalg.LinearOperator(system.shape, apply, dtype=float)
    # A dense start keeps the method from breaking down on a sparse right side.
    start = np.full(len(right), right.mean())
    solution, _ = sparse_linalg.bicgstab(operator, right, start, rtol=1e-14, maxiter=1000)
    if np.linalg.norm(apply(solution) - right) <= 1e-10 * np.linalg.norm(right):
        return solution
    # Only very long chains of rare states get here, and those factorise with little fill.
    free = np.isin(np.arange(len(right)), fixed, invert=True)
    exact = sparse.diags_array(1.0 * free) @ system + sparse.diags_array(1.0 * ~free)
    return sparse_linalg.spsolve(exact.tocsc(), right)
