"""Pruned networks from scikit-learn, so that neither generator's costs shape their weights."""

import numpy as np
from sklearn.neural_network import MLPClassifier

from hwnn.model import Input, Layer, Model

_EPOCHS = 120
_PRUNED, _FROZEN = (10, 60), (60, 100)


def pruned_network(X, y, *, hidden, density, bits, powers_of_two=False):
    """A classifier whose weights, codes and activations all have `bits` bits."""
    top = 2**bits - 1
    inputs = []
    for number, (lo, hi) in enumerate(zip(X.min(axis=0), X.max(axis=0), strict=True)):
        inputs.append(Input(f"x{number}", lo, hi, max(int(hi - lo).bit_length() - bits, 0)))
    codes = (X - X.min(axis=0)) >> [channel.shift for channel in inputs]
    # Weights are trained in units of `step`, and inputs and activations in units of `unit`.
    step, unit = 2.0 ** (2 - bits), 2.0 ** (2 - bits)
    centre = codes.mean(axis=0).round()
    levels = np.arange(-(2 ** (bits - 1)), 2 ** (bits - 1))
    if powers_of_two:
        levels = levels[np.bitwise_count(levels) < 2]
    network = _train((codes - centre) * unit, y, hidden, density, levels * step)

    first, second = (np.rint(weights.T / step).astype(int) for weights in network.coefs_)
    bias = np.rint(network.intercepts_[0] / (step * unit) - first @ centre).astype(int)
    shift = int(np.quantile(codes @ first.T + bias, 0.99) / (top + 1)).bit_length()
    last_bias = np.rint(network.intercepts_[1] / (step * step * unit * 2**shift)).astype(int)
    layers = [Layer(first, bias + 2**shift // 2, shift, top), Layer(second, last_bias)]
    return Model(inputs=inputs, layers=layers, labels=network.classes_.tolist())


def _train(X, y, hidden, density, levels):
    """Drop the smallest weights little by little, then freeze the rest at `levels` likewise."""
    network = MLPClassifier((hidden,), learning_rate_init=0.01, batch_size=256, random_state=0)
    network.partial_fit(X, y, classes=np.unique(y))
    frozen = [np.full(weights.shape, np.nan) for weights in network.coefs_]
    for epoch in range(_EPOCHS):
        network.partial_fit(X, y)
        dropped = (1 - density) * (1 - np.interp(epoch, _PRUNED, (1, 0)) ** 3)
        for weights, fixed in zip(network.coefs_, frozen, strict=True):
            np.copyto(weights, fixed, where=~np.isnan(fixed))
            rank = np.abs(weights).argsort(axis=None).argsort().reshape(weights.shape)
            fixed[rank < dropped * weights.size] = 0
            due = rank >= (1 - density * np.interp(epoch, _FROZEN, (0, 1))) * weights.size - 1
            if epoch > _FROZEN[0]:
                fixed[due] = levels[np.abs(weights[due][:, None] - levels).argmin(axis=1)]
            np.copyto(weights, fixed, where=~np.isnan(fixed))
    return network
