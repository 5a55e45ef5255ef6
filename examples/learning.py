"""Learning on the chip: the simulated hardware relearns its last layer after a sensor drifts."""

import numpy as np

import hwnn
from hwnn import engines
from hwnn.options import Options

rng = np.random.default_rng(0)
COLOURS = np.array([[620, 330, 300], [380, 600, 340], [350, 420, 610], [600, 580, 330]])


def sense(count, gains):
    """Generated readings of a red, green and blue sensor, and which colour it saw."""
    seen = rng.integers(len(COLOURS), size=count)
    return rng.normal(COLOURS[seen] * gains, 25).round(), seen


model = hwnn.train(*sense(800, gains=1), hidden=8)
model.save("build/learning.json")
hwnn.export(model, "build/learning", to="arduino", name="colours", learn=True)

# Under a warmer lamp, show the core 300 rows, each with its right answer.
X, y = sense(300, gains=[1.2, 0.85, 0.7])
options = Options.for_model(model, learn=True, lanes=4)
job = engines.Job(model=model, options=options, readings=model.readings(X), classes=y)
result = engines.get("amaranth").run(job)

before, after = np.mean(model.predict(X) == y), np.mean(result.outcome.answers[-100:] == y[-100:])
print(f"Accuracy is {before:.0%} without learning, and {after:.0%} on the last 100 rows with it")
assert after > before

learner = hwnn.Learner(model)
learner.learn(X, y)
assert (result.learnt == np.column_stack([learner.weights, learner.bias])).all()
print("The weights read back from the core equal Python's")
