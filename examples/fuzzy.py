"""A sigmoid neuron gives a truth value from 0 to 1, and its slope sets how sharply that turns."""

import numpy as np

import hwnn

rng = np.random.default_rng(0)
celsius = rng.integers(10, 41, 1000)
feels_hot = celsius + rng.normal(0, 3, 1000) > 26

probes = np.array([15, 22, 26, 30, 37])
print("celsius  ", probes)
for slope in (0.25, 4, 1):
    model = hwnn.train(celsius, feels_hot, hidden=0, activation="sigmoid", slope=slope)
    truth = model.values(probes)[:, 0]
    print(f"slope {slope:<4}", truth.round(2))
    assert 0 <= truth[0] < truth[2] < truth[-1] <= 1

model.save("build/fuzzy.json")
