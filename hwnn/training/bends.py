"""Moving a regression's hidden neurons to where its curve bends.

Gradient descent fits the bulk of a curve well, but crawls toward a sharp end or a far ripple. With
the hidden neurons fixed, the last layer is a least-squares problem, so many can be tried at once.
"""

import numpy as np

from hwnn.network import Dense, Floats, Network, activate

_ROUNDS = 8
_CANDIDATES = 160
_MOST_NEURONS = 128
_RIDGES = {"relu": 1e-7, "sigmoid": 3e-5, "tanh": 3e-5, "step": 1e-7, "sign": 1e-7}
"""About the variance of rounding a neuron's output, which huge opposed weights would magnify."""

Examples = tuple[Floats, Floats]
"""Standardised rows, and their targets."""


def moved(network: Network, kept: Examples, aside: Examples, rng: np.random.Generator) -> Network:
    """A network of the same shape, unless it is no clear gain on both sets of rows."""
    *front, last = network.layers
    if not front or last.activation != "linear" or max(network.shape[-2:]) > _MOST_NEURONS:
        return network
    hidden = front.pop()
    if hidden.activation not in _RIDGES:
        return network
    (rows, targets), (other_rows, other_targets) = (
        (Network(front)(X) if front else X, y) for X, y in (kept, aside)
    )
    start = best = Network([hidden, last])
    for _ in range(_ROUNDS):
        errors = _errors(best, rows, targets)
        pool = _with_candidates(best.layers[0], rows, errors, rng)
        tried = _least_squares(pool, rows, targets, len(hidden.bias))
        if _errors(tried, rows, targets).sum() >= 0.85 * errors.sum():
            break
        best = tried
    before, after = (
        (_errors(x, rows, targets).mean(), _errors(x, other_rows, other_targets).mean())
        for x in (start, best)
    )
    if after[0] >= before[0] / 2 or after[1] >= before[1]:
        return network
    rows, targets = np.concatenate([rows, other_rows]), np.concatenate([targets, other_targets])
    final = _least_squares(best.layers[0], rows, targets, len(hidden.bias))
    return Network([*front, *final.layers])


def _errors(network: Network, rows: Floats, targets: Floats) -> Floats:
    return ((network(rows) - targets) ** 2).sum(axis=1) + 1e-30


def _with_candidates(layer: Dense, rows: Floats, errors: Floats, rng: np.random.Generator) -> Dense:
    """The layer, and more neurons that face as its own do but bend near badly fitted rows."""
    weights = layer.weights[rng.integers(len(layer.bias), size=_CANDIDATES)]
    weights /= np.linalg.norm(weights, axis=1, keepdims=True) + 1e-30
    near = rows[rng.choice(len(rows), _CANDIDATES, p=errors / errors.sum())]
    widths = 10 ** rng.uniform(-2.5, 0, _CANDIDATES)
    bias = rng.normal(0, widths) - (weights * near).sum(axis=1)
    gains = rng.choice([-1.0, 1.0], _CANDIDATES) / (1 if layer.activation == "relu" else widths)
    more = Dense(weights, bias).scaled(gains)
    joined = np.vstack([layer.weights, more.weights]), np.concatenate([layer.bias, more.bias])
    return Dense(*joined, layer.activation)


def _least_squares(pool: Dense, rows: Floats, targets: Floats, count: int) -> Network:
    """Drop the neuron that is missed least until `count` are left, and fit the last layer."""
    values = activate(pool.activation, pool.sums(rows))
    means, spans = values.mean(axis=0), np.ptp(values, axis=0)
    spans[spans < 1e-6] = np.inf
    values = (values - means) / spans
    ridge = _RIDGES[pool.activation] * len(rows) * np.eye(len(means))
    inverse = np.linalg.inv(values.T @ values + ridge)
    weights = inverse @ (values.T @ targets)
    left = np.ones(len(means), bool)
    for _ in range(len(means) - count):
        missed = (weights**2).sum(axis=1) / np.where(left, inverse.diagonal(), 1)
        worst = np.where(left, missed, np.inf).argmin()
        share = inverse[:, worst] / inverse[worst, worst]
        weights -= np.outer(share, weights[worst])
        inverse -= np.outer(share, inverse[worst])
        left[worst] = False
    last = weights[left].T / spans[left]
    hidden = Dense(pool.weights[left], pool.bias[left], pool.activation)
    return Network([hidden, Dense(last, targets.mean(axis=0) - last @ means[left])])
