"""Random models with random options: each is exact on every engine, or is refused by name."""

import numpy as np
import pytest
from support import assert_exact, corner_models, engine_params, random_model

from hwnn import InputError, engines

FAST, SLOW = ("c", "amaranth"), ("uno", "cortex-m0", "cortex-m4", "icarus")
BATCH = 50


def random_options(seed, language):
    rng = np.random.default_rng([seed, 1])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    if language == "c":
        return {"optimize": pick("size", "speed"), "learn": rng.random() < 0.15}
    core = pick(
        {"arch": "serial", "lanes": pick(1, 1, 2, 3, 4, 5, 8, 16)},
        {"arch": "parallel", "stages": pick(None, 0, 1, 2, 3, 7)},
    )
    extra = pick({}, {}, {}, {"bare": True}, {"learn": True}, {"bus": "axis"}, {"bus": "wishbone"})
    return core | extra | {"board": pick(None, None, "icestick", "ulx3s", "tangnano9k", "arty")}


def sweep(engine, seeds):
    exact = 0
    for seed in seeds:
        options = random_options(seed, engines.get(engine).language)
        try:
            assert_exact(engine, random_model(seed), rows=8, **options)
            exact += 1
        except InputError as refusal:
            assert any(f"--{key}" in str(refusal) for key in options), (seed, options)
        except Exception as fault:
            fault.add_note(f"seed {seed}, {options}")
            raise
    assert exact > len(seeds) * 0.6


@pytest.mark.parametrize("engine", engine_params(*FAST, *SLOW))
@pytest.mark.parametrize("name", corner_models())
def test_corner_cases(engine, name):
    assert_exact(engine, corner_models()[name], rows=8)


@pytest.mark.slow
@pytest.mark.parametrize("engine", engine_params(*FAST))
@pytest.mark.parametrize("first", range(10_000, 11_000, BATCH))
def test_a_thousand_models_on_the_fast_engines(engine, first):
    sweep(engine, range(first, first + BATCH))


@pytest.mark.slow
@pytest.mark.parametrize("engine", engine_params(*SLOW))
@pytest.mark.parametrize("first", range(20_000, 20_200, BATCH))
def test_two_hundred_models_on_the_slow_engines(engine, first):
    sweep(engine, range(first, first + BATCH))


@pytest.mark.slow
@pytest.mark.parametrize("engine", engine_params("verilator"))
def test_a_few_models_in_verilator_which_compiles_each(engine):
    sweep(engine, range(30_000, 30_012))
    assert_exact(engine, random_model(0, task="classify", shape=(200, 100, 3), bits=8, density=1))


@pytest.mark.parametrize("engine", engine_params("amaranth", "icarus"))
@pytest.mark.parametrize("task", ["anomaly", "recall"])
def test_a_result_of_many_scores(engine, task):
    assert_exact(engine, random_model(0, task=task, shape=(70, 3, 70), bits=4), rows=4, lanes=8)
