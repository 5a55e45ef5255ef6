"""Rosenblatt's rule reads letters from 20x20 photocells, as the Mark I Perceptron did."""

from string import ascii_uppercase

import numpy as np
from glyphs import on_retina, show

import hwnn

rng = np.random.default_rng(0)
letters = list(ascii_uppercase) * 100
X = np.array([on_retina(letter, rng) for letter in letters])

model = hwnn.train(X, letters, rule="perceptron")
print(model.training["notes"][-1])
print(f"Accuracy {model.training['score']:.1%} on {model.training['scored_on']}")

word = [on_retina(letter, rng) for letter in "MARK"]
show(*word, width=20)
print("It reads", "".join(model.predict(word)))
assert model.training["score"] > 0.95

model.save("build/retina.json")
