"""Anomaly detection: learn a healthy motor's vibration, and flag a knock that it never showed."""

import numpy as np

import hwnn

rng = np.random.default_rng(0)


def vibration(count):
    """Generated windows of 32 samples, each starting anywhere in the shaft's turn."""
    angles = rng.uniform(0, 2 * np.pi, (count, 1)) + np.arange(32) * 0.4
    return rng.normal(512 + 200 * np.sin(angles) + 60 * np.sin(2 * angles), 6).round()


model = hwnn.train(vibration(1000), task="anomaly")

healthy, knocking = vibration(200), vibration(200)
knocking[:, 10:14] += [90, -70, 50, -30]
print("The threshold is", model.threshold)
for name, rows in (("healthy", healthy), ("knocking", knocking)):
    score, flagged = np.median(model.anomaly_score(rows)), model.predict(rows).mean()
    print(f"{name}: median score {score:.0f}, {flagged:.0%} flagged")
assert model.predict(healthy).mean() < 0.05 < 0.95 < model.predict(knocking).mean()

model.save("build/anomaly.json")
