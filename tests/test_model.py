"""The integer model against plain Python integers, and its file."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from support import models, random_model, seeds

import hwnn
from hwnn import Input, InputError, Layer, Model, Output
from hwnn.engines.probes import probe_floats


def by_hand(model, row):
    """The arithmetic as the manual states it, one integer at a time."""
    values = []
    for value, channel in zip(row, model.row_inputs, strict=True):
        reading = math.trunc(min(max(float(value) * 2.0**channel.exponent, channel.lo), channel.hi))
        values.append((reading - channel.lo) >> channel.shift)
    for layer in list(model.layers) * max(model.max_steps, 1):
        values = [
            bias + sum(w * x for w, x in zip(weights, values, strict=True))
            for weights, bias in zip(layer.weights.tolist(), layer.bias.tolist(), strict=True)
        ]
        if layer.top is not None:
            pairs = zip(values, layer.shift.tolist(), strict=True)
            values = [min(max(total, 0) >> shift, layer.top) for total, shift in pairs]
        if layer.table is not None:
            values = [int(layer.table[level]) for level in values]
    return values


@settings(max_examples=300)
@given(models())
def test_scores_follow_the_stated_arithmetic(model):
    rows = probe_floats(model, 14)
    rows[np.isnan(rows)] = 0
    scores = model.scores(rows)
    assert scores.tolist() == [by_hand(model, row) for row in rows]
    assert np.abs(scores + 0.5).max() < 2 ** (model.score_bits - 1)
    assert (model.encoder.codes_of_readings(model.readings(rows)) == model.encode(rows)).all()


@settings(max_examples=40)
@given(model=models())
def test_a_saved_model_comes_back_whole(tmp_path, model):
    model.save(tmp_path / "m.json")
    assert hwnn.load(tmp_path / "m.json") == model


def places(node):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@settings(max_examples=400)
@given(seed=seeds)
def test_a_damaged_file_is_refused_or_still_a_working_model(tmp_path, seed):
    rng = np.random.default_rng(seed)
    content = json.loads(random_model(seed % 20).to_json())
    spots = list(places(content))
    node, key = spots[rng.integers(len(spots))]
    junk = [None, -1, 0, 2**70, 10**400, 1.5, math.nan, "x", "\ud800", [], [[]], {}, True, [1, "a"]]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = junk[rng.integers(len(junk))]
    path = tmp_path / "m.json"
    path.write_text(json.dumps(content))
    try:
        model = hwnn.load(path)
    except InputError as error:
        assert "m.json" in str(error)
    else:
        assert len(model.predict(np.zeros((2, model.n_inputs)))) == 2
        model.save(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "hwnn", "version": 99}', "newer hwnn"),
        ('{"format": "hwnn", "vers', "damaged"),
        ("[1]", "no hwnn model"),
        ("[" * 100_000, "damaged"),
    ],
    ids=["newer", "cut short", "other JSON", "deep"],
)
def test_other_files_are_refused_by_name(tmp_path, text, message):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(InputError, match=message):
        hwnn.load(tmp_path / "m.json")


def test_a_model_cannot_change():
    model = random_model(1)
    with pytest.raises(AttributeError):
        model.task = "regress"
    with pytest.raises(ValueError, match="read-only"):
        model.layers[0].weights[0, 0] = 1


def test_sums_past_32_bits_are_refused():
    with pytest.raises(InputError, match="32 bits"):
        Model(inputs=[Input(n, 0, 65535) for n in "ab"], layers=[Layer([[32767, 32767]], [0])])


def test_long_whole_readings_are_not_rounded():
    model = Model(task="regress", inputs=[Input("t", 2**30, 2**30 + 9)], layers=[Layer([[1]], [0])])
    assert model.predict([2**30 + 3, 2.0**30 + 5]).tolist() == [3, 5]


def test_frames_match_by_name_and_nan_is_an_error():
    import pandas as pd

    inputs = [Input("Heat", 0, 9), Input("light", 0, 9)]
    model = Model(inputs=inputs, layers=[Layer([[1, 0], [0, 1]], [0, 0])], labels=[10, 20])
    frame = pd.DataFrame({"note": ["a", "b"], "LIGHT ": [9, 0], "heat": [0, 9]})
    assert model.predict(frame).tolist() == [20, 10]
    with pytest.raises(InputError, match="no column 'light'"):
        model.predict(frame[["heat", "note"]])
    with pytest.raises(InputError, match="row 1, input 'light' is NaN"):
        model.predict([[1, 2], [1, np.nan]])


def test_confidence_is_the_softmax_in_percent():
    layer = Layer([[100], [0], [-50]], [0, 3000, 4000])
    outputs = [Output(name, 0.001) for name in "abc"]
    model = Model(inputs=[Input("x", 0, 100)], layers=[layer], outputs=outputs)
    odds = np.exp(model.values(np.arange(101)))
    assert np.abs(model.confidence(np.arange(101)) - 100 * odds.max(1) / odds.sum(1)).max() < 2


@settings(max_examples=60)
@given(models(task="classify", bits=8))
def test_a_learner_starts_with_the_models_answers(model):
    rows = np.nan_to_num(probe_floats(model, 30))
    assert (hwnn.Learner(model).model.predict(rows) == model.predict(rows)).all()


def test_a_learner_with_zero_weights_is_the_original_perceptron():
    blank = Model(inputs=[Input(n, 0, 1) for n in "ab"], layers=[Layer([[0, 0]], [0], 0, 1)])
    learner, rows = hwnn.Learner(blank), [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert [learner.learn(rows, [0, 0, 0, 1]) for _ in range(6)] == [1, 3, 3, 2, 1, 0]
    assert (learner.weights.tolist(), learner.bias.tolist()) == ([[2, 1]], [-2])


def test_one_row_of_a_frame_is_matched_by_name():
    import pandas as pd

    model = Model(inputs=[Input("a", 0, 9), Input("b", 0, 9)], layers=[Layer([[1, -1]], [0])])
    row = pd.Series({"b": 2, "note": "text", "a": 7})
    assert model.scores(row).tolist() == model.scores(pd.Series([7, 2])).tolist() == [[5]]
    lone = Model(inputs=[Input("a", 0, 9)], layers=[Layer([[1]], [0])])
    assert lone.scores(row).tolist() == [[7]]
    assert lone.scores(pd.Series({"Monday": 1, "Tuesday": 2})).tolist() == [[1], [2]]


def test_a_masked_reading_is_missing():
    model = Model(inputs=[Input("a", 0, 9)], layers=[Layer([[1]], [0])])
    with pytest.raises(InputError, match="row 1"):
        model.scores(np.ma.masked_equal([[3], [-999]], -999))
