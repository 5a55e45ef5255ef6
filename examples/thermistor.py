"""Regression: from a 12-bit converter's reading of a thermistor to degrees, with no logarithm."""

import numpy as np

import hwnn

# A 10 kilohm NTC thermistor with B = 3950, below a 10 kilohm resistor.
counts = np.arange(100, 4000)
celsius = 1 / (1 / 298.15 + np.log(counts / (4095 - counts)) / 3950) - 273.15

model = hwnn.train(counts, celsius)
print(*model.training["notes"], sep="\n")
print(f"A reading of 2048 is {model.predict([2048])[0]:.1f} C")
print(f"The worst error is {np.abs(model.predict(counts) - celsius).max():.2f} C")
assert model.training["score"] > 0.999

model.save("build/thermistor.json")
