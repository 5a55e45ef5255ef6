"""Models that earlier versions saved keep opening, whole. Never regenerate `saved/`."""

import json
from pathlib import Path

import pytest

import hwnn
from hwnn.model import TASKS

SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads(SAVED.with_name("saved_answers.json").read_bytes())


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.json")), ids=lambda path: path.stem)
def test_a_saved_model_gives_its_old_answers(path):
    model, expected = hwnn.load(path), EXPECTED[path.stem]
    assert model.scores(expected["rows"]).tolist() == expected["scores"]
    assert model.predict(expected["rows"]).tolist() == expected["answers"]
    # A board that was programmed with the model knows it by this.
    assert model.fingerprint == expected["fingerprint"]
    content = json.loads(path.read_bytes())
    assert (model.training, model.fitted_for) == (content["training"], content["fitted_for"])


def test_every_task_has_one():
    assert set(TASKS) <= EXPECTED.keys()
