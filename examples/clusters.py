"""Regularity detection: competitive learning finds a pump's states, with no labels."""

import numpy as np

import hwnn

rng = np.random.default_rng(0)
# Generated readings of current and vibration: idle, pumping and running dry.
states = np.array([[60, 40], [700, 250], [380, 620]])
readings = rng.normal(states[rng.integers(3, size=900)], 35).round()

model = hwnn.train(readings, task="cluster")
print(model.training["notes"][-1])
found = model.predict(readings)
for cluster in model.labels:
    print(f"Cluster {cluster} is around", readings[found == cluster].mean(axis=0).round())
assert sorted(model.predict(states)) == [0, 1, 2]

model.save("build/clusters.json")
