"""One perceptron learns AND but not XOR. A hidden layer learns it under any bent activation."""

import hwnn

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
AND, XOR = [0, 0, 0, 1], [0, 1, 1, 0]

for name, y in (("AND", AND), ("XOR", XOR)):
    print(name, hwnn.train(X, y, rule="perceptron").training["notes"][-1])

for activation in ("relu", "step", "sign", "sigmoid", "tanh"):
    model = hwnn.train(X, XOR, hidden=8, activation=activation)
    print(f"{activation:8}", model.predict(X))
    assert model.predict(X).tolist() == XOR

model.save("build/xor.json")
