"""Auto-association: a noisy or incomplete picture settles to the one that was stored."""

import numpy as np
from glyphs import glyph, show

import hwnn

stored = np.array([glyph(letter).ravel() for letter in "AJLTX"])
model = hwnn.train(stored, task="recall")

noisy = stored[0].copy()
noisy[[0, 12, 19, 31]] ^= 1
incomplete = stored[4].astype(float)
incomplete[25:] = np.nan

recalled = model.predict([noisy, incomplete])
show(noisy, recalled[0], incomplete, recalled[1], width=5)
assert (recalled == stored[[0, 4]]).all()

model.save("build/recall.json")
