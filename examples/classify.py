"""Classification: handwritten digits of 8x8 pixels, with 8-bit and with ternary weights."""

from pathlib import Path

import hwnn
from hwnn.data import read_training

digits = read_training(Path(__file__).with_name("digits.csv"), targets=["digit"])

for bits in (2, 8):
    model = hwnn.train(digits, bits=bits)
    print(f"{bits}-bit weights: {model.training['score']:.1%} on {model.training['scored_on']}")
    assert model.training["score"] > 0.95

model.save("build/classify.json")
