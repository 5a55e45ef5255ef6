"""The kernels for 32-bit chips: exact, and as cheap as they say."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from support import assert_exact, corner_models, models, probe_job, random_input, random_model

from hwnn import c
from hwnn.board import load_board
from hwnn.c.arm import network
from hwnn.c.targets import portable
from hwnn.engines.cortex import CortexM0, CortexM4, write_caller
from hwnn.engines.host import Host
from hwnn.model import TASKS, Input, Layer, Model, Output
from hwnn.options import Options

needs_arm = pytest.mark.needs("arm-none-eabi-gcc", "unicorn")
slow = pytest.mark.slow

STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wundef", "-Werror")
BOARDS = {CortexM0: "pico", CortexM4: "nano33ble"}
both_cores = pytest.mark.parametrize("core", BOARDS, ids=lambda core: core.name)
SANITIZED = Host(("-O0", *STRICT, "-fsanitize=undefined", "-fno-sanitize-recover"))


def classifier(shape, bits=8, density=1, seed=0):
    """With 16-bit readings and ReLUs, as training makes them."""
    model = random_model(
        seed, task="classify", shape=shape, bits=bits, activation="relu", density=density
    )
    return replace(model, inputs=[Input(i.name, 0, i.top) for i in model.inputs])


def uneven_model(seed, task=None):
    """Often wide enough for several blocks and long loops. One layer alone hides no small error."""
    sizes = np.exp(np.random.default_rng(seed).uniform(0, [5.5, 4.3, 3.5, 3]))
    return random_model(seed, task=task, shape=[int(size) for size in sizes[: 2 + seed % 3]])


@pytest.fixture
def any_kernel(monkeypatch):
    """Takes a kernel at random instead of the best, so that every kind gets to run."""

    def choose(plan, layers, *_):
        draw = random.Random(plan.model.fingerprint)
        chosen = []
        for candidates in layers:
            kinds = {}
            for candidate in candidates:
                kinds.setdefault(getattr(candidate, "kernel", candidate).title, []).append(
                    candidate
                )
            chosen.append(draw.choice(draw.choice(list(kinds.values()))))
        return chosen

    monkeypatch.setattr(network, "choose", choose)
    monkeypatch.setattr(portable, "choose", choose)


def stated_and_measured(engine, model, folder, **options):
    job = probe_job(model, 24, **options)
    (folder / "net.h").write_text(c.header(model, job.options), "utf-8")
    return c.cost(model, job.options, job.codes), engine.measure(job, folder)


def assert_costs_hold(core, model, folder, **options):
    """They differ only by what the compiler spends on the call."""
    cost, found = stated_and_measured(core(), model, folder, board=BOARDS[core], **options)
    assert cost.unit == "instructions"
    assert 0 <= cost.flash - found.flash <= 6
    assert cost.ram == found.stack
    assert 0 <= cost.mean_cycles - found.instructions.mean() <= 5
    assert cost.cycles >= found.instructions.max()
    return cost, found


def check_any_kernels(core, seeds, folder):
    kernels = set()
    for seed in seeds:
        model, optimize = uneven_model(seed), ("size", "speed")[seed % 2]
        assert_exact(core(("-Os", *STRICT)), model, optimize=optimize)
        kernels.update(assert_costs_hold(core, model, folder, optimize=optimize)[0].kernels)
    return " ".join(kernels)


@needs_arm
@both_cores
@settings(max_examples=3)
@given(model=models())
def test_random_models_are_exact(core, model):
    assert_exact(core(), model)


@needs_arm
@both_cores
@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_every_sum_of_a_wide_layer_of_narrow_weights(core, optimize):
    assert_exact(core(), classifier((41, 150), bits=4), optimize=optimize)


@needs_arm
@both_cores
def test_any_kernel_is_exact_and_costs_what_it_states(core, any_kernel, tmp_path):
    check_any_kernels(core, range(4), tmp_path)


@slow
@needs_arm
@both_cores
def test_every_kind_of_kernel(core, any_kernel, tmp_path):
    ran = check_any_kernels(core, range(4, 34), tmp_path)
    kinds = ["columns", "two lanes", "three lanes", "four lanes", "sparse", "rows", "immediates"]
    assert [kind for kind in kinds + ["pairs"] * (core is CortexM4) if kind not in ran] == []


@pytest.mark.needs("cc")
@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 30), marks=slow)])
def test_any_portable_kernel_is_exact_with_no_undefined_behaviour(seeds, any_kernel):
    for seed in seeds:
        assert_exact(SANITIZED, uneven_model(seed))


@slow
@needs_arm
@both_cores
def test_every_task_and_corner(core, tmp_path):
    for model in [*(uneven_model(7, task) for task in TASKS), *corner_models().values()]:
        assert_exact(core(), model, optimize="speed")
        assert_costs_hold(core, model, tmp_path, optimize="speed")


@needs_arm
@both_cores
@pytest.mark.parametrize(
    "shape", [(9, 19, 3), *(pytest.param(s, marks=slow) for s in [(21, 4), (5, 6, 7, 1)])]
)
def test_learning(core, shape, tmp_path):
    model = random_model(1, task="classify", shape=shape, bits=6, activation="relu")
    assert_exact(core(), model, learn=True)
    assert_costs_hold(core, model, tmp_path, learn=True)


@slow
@needs_arm
@both_cores
def test_code_and_frames_past_the_reach_of_short_instructions(core, tmp_path):
    wide = classifier((3, 1500, 300), bits=4, density=0.5)
    recall = random_model(0, task="recall", shape=(150, 150), bits=2, density=0.1)
    for model in (wide, recall):
        assert_exact(core(), model, 6, optimize="speed")
        cost, _ = assert_costs_hold(core, model, tmp_path, optimize="speed")
    assert cost.kernels == ("immediates",)


def channels(kind, count, rng):
    if kind == "alike":
        return [Input(f"x{n}", -512, 511, 2, 4) for n in range(count)]
    if kind == "one shift":
        lows, spans = rng.integers(-20_000, 9_000, count), rng.integers(0, 2048, count)
        return [Input(f"x{n}", lows[n], lows[n] + spans[n], 3) for n in range(count)]
    if kind == "pixels":
        return [Input(f"x{n}", 0, top) for n, top in enumerate(rng.integers(0, 256, count))]
    if kind == "extreme":
        ends = [(-(2**31), 2**31 - 1, 16, 0), (0, 2**31 - 1, 23, -97), (-9, 9, 0, 100)]
        return [Input(f"x{n}", *ends[n % 3]) for n in range(count)]
    if kind == "huge floats":
        return [Input(f"x{n}", -100, 100, 0, -100) for n in range(count)]
    return [random_input(rng, f"x{n}", int(kind)) for n in range(count)]


@needs_arm
@both_cores
@pytest.mark.parametrize(
    ("kind", "count", "window", "optimize"),
    [
        ("one shift", 11, 1, "size"),
        ("12", 7, 3, "size"),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                ("alike", 3, 9, "size"),
                ("pixels", 13, 2, "speed"),
                ("extreme", 3, 1, "size"),
                ("extreme", 9, 1, "size"),
                ("huge floats", 2, 1, "size"),
                ("8", 31, 5, "speed"),
                ("16", 41, 1, "speed"),
            ]
        ),
    ],
)
def test_rows_are_encoded_exactly(core, kind, count, window, optimize):
    rng = np.random.default_rng(count)
    layer = Layer(rng.integers(1, 99, (2, count * window)) * [[1], [-1]], [0, 0])
    model = Model(inputs=channels(kind, count, rng), window=window, layers=[layer])
    assert_exact(core(), model, 40, optimize=optimize)


FPU = "-mfpu=fpv4-sp-d16"
BUILDS = [
    # Those of the Arduino cores: SAMD21 and RP2040, nRF52840, RA4M1, Teensy 4, Due, RP2350.
    ("cortex-m0", "-Os -xc++ -std=gnu++11 -mcpu=cortex-m0plus -fno-exceptions"),
    ("cortex-m4", f"-Os -xc++ -std=gnu++14 -funsigned-char -mfloat-abi=softfp {FPU}"),
    ("cortex-m4", f"-Os -xc++ -std=gnu++17 -fsigned-char -mfloat-abi=hard {FPU}"),
    ("cortex-m7", "-O2 -xc++ -std=gnu++17 -mfloat-abi=hard -mfpu=fpv5-sp-d16 -mpure-code"),
    ("cortex-m3", "-Os -xc++ -std=c++11"),
    ("cortex-m33", "-O3 -std=c99"),
    *(
        (cpu, flags)
        for cpu in ("cortex-m0", "cortex-m4")
        for flags in (
            "-O0 -std=c99 -fno-omit-frame-pointer -funsigned-char -g",
            "-O2 -std=c99 -ffast-math",
            "-Os -flto -std=c99",
            "-O2 -flto -xc++ -std=c++11",
            "-O0 -xc++ -std=c++11",
            "-Os -DHWNN_PORTABLE -funsigned-char",
            "-O2 -flto -xc++ -DHWNN_PORTABLE",
        )
    ),
    ("cortex-m4", "-Os -mno-unaligned-access"),
]


@slow
@needs_arm
@pytest.mark.parametrize(("cpu", "flags"), BUILDS)
def test_exact_however_it_is_built(cpu, flags):
    seed = BUILDS.index((cpu, flags))
    engine = CortexM4((*flags.split(), *STRICT), cpu)
    assert_exact(engine, classifier((37, 21, 5), 2 + seed % 7, seed=seed), learn=seed % 2 == 1)


@needs_arm
@both_cores
@pytest.mark.parametrize("flag", ["-O0", pytest.param("-flto", marks=slow)])
def test_two_files_share_the_routines_beside_a_second_model(core, flag, tmp_path):
    first, second = classifier((12, 9, 4)), classifier((12, 5), seed=1)
    for name, model in (("net", first), ("other", second)):
        (tmp_path / f"{name}.h").write_text(c.header(model, Options(name=name)), "utf-8")
    again = tmp_path / "again.c"
    again.write_text(
        '#include "net.h"\n#include "other.h"\n'
        "int again(const int16_t *row) { return 10 * net_predict(row) + other_predict(row); }\n"
    )
    call = "({ int again(const int16_t *); 100 * net_predict(row) + again(row); })"
    sources = [write_caller(tmp_path, "net", "int16_t", call), again]
    rows = np.random.default_rng(0).integers(0, 255, (20, 12)).astype("<i2")
    found = core((flag,)).load(sources, "timed").measure(rows, 4)
    assert (found.answers == 110 * first.predict(rows) + second.predict(rows)).all()


@needs_arm
@both_cores
def test_an_interrupt_may_use_the_stack_at_any_moment(core, tmp_path):
    model = classifier((23, 19, 5))
    (tmp_path / "net.h").write_text(c.header(model, Options()), "utf-8")
    source = write_caller(tmp_path, "net", "int16_t", "net_predict(row)")
    processor = core().load([source], "timed")

    def interrupt(cpu, *_):
        top = cpu.reg_read(processor.names.UC_ARM_REG_SP)
        assert top % 4 == 0
        cpu.mem_write(top - 512, b"\x77" * 512)

    processor.core.hook_add(processor.unicorn.UC_HOOK_CODE, interrupt)
    rows = np.random.default_rng(0).integers(0, 255, (5, 23)).astype("<i2")
    assert (processor.measure(rows, 4).answers == model.predict(rows)).all()


@needs_arm
@both_cores
@pytest.mark.parametrize(
    "shape",
    [(24, 40, 40, 6), (2, 30), *(pytest.param(s, marks=slow) for s in [(4, 8, 3), (64, 32, 10)])],
)
def test_some_row_comes_near_the_worst_case(core, shape, tmp_path):
    cost, found = assert_costs_hold(core, classifier(shape, 5), tmp_path, optimize="speed")
    assert cost.cycles <= 1.1 * found.instructions.max()


@slow
@needs_arm
@pytest.mark.parametrize("shape", [(4, 8, 3), (16, 48, 10), (64, 32, 10), (784, 32, 10)])
def test_no_kernel_is_slower_than_the_plain_one(shape, tmp_path):
    model = classifier(shape)
    rows = np.array([model.code_tops], "<i2")
    source = write_caller(tmp_path, "net", "int16_t", "net_predict(row)")
    (tmp_path / "net.h").write_text(c.header(model, Options()), "utf-8")
    for core in BOARDS:
        plain, packed, assembly = (
            core(("-Os", f"-D{macro}")).load([source], "timed").measure(rows, 4).instructions[0]
            for macro in ("HWNN_PLAIN", "HWNN_PORTABLE", "NEITHER")
        )
        assert assembly < packed < plain


@needs_arm
def test_the_portable_estimates_are_near_a_real_compiler(tmp_path):
    engine = CortexM4(("-Os", "-DHWNN_PORTABLE"), "cortex-m3")
    cost, found = stated_and_measured(engine, classifier((64, 32, 10), 4), tmp_path, board="esp32")
    assert cost.flash == pytest.approx(found.flash, rel=0.1)
    assert found.stack <= cost.ram <= 1.2 * found.stack
    assert found.instructions.max() <= cost.cycles <= 1.4 * found.instructions.max()


@needs_arm
@both_cores
def test_a_regression_states_the_cost_of_its_float(core, tmp_path):
    model = random_model(3, task="regress", shape=(6, 5, 1), bits=8)
    model = replace(model, outputs=[Output("y", 0.37, -12.5)])
    cost, _ = assert_costs_hold(core, model, tmp_path)
    call = "((union { float value; int bits; }){net_predict_codes(row)}).bits"
    processor = core().load([write_caller(tmp_path, "net", "uint8_t", call)], "timed")
    slowest = processor.measure(probe_job(model, 40).codes.astype("u1"), 4).instructions.max()
    assert cost.cycles < slowest <= cost.cycles + cost.float_cycles


def cost_on(board, model, optimize):
    return c.cost(model, Options.for_model(model, board=board, optimize=optimize))


@pytest.mark.parametrize("board", ["pico", "nano33ble", "esp32"])
@pytest.mark.parametrize("density", [1, 0.15])
def test_size_is_smaller_and_speed_is_faster(board, density):
    model = classifier((64, 32, 10), density=density)
    size, speed = (cost_on(board, model, optimize) for optimize in ("size", "speed"))
    assert size.flash < 0.75 * speed.flash
    assert speed.cycles < 0.95 * size.cycles


@pytest.mark.parametrize("board", ["pico", "nano33ble", "esp32"])
def test_narrow_and_pruned_weights_take_less_flash(board):
    full, narrow, pruned = (
        cost_on(board, classifier((200, 32, 10), bits, density), "size").flash
        for bits, density in ((8, 1), (4, 1), (8, 0.1))
    )
    assert narrow < 0.65 * full
    assert pruned < 0.4 * full


def test_speed_gives_way_to_the_flash_of_the_board():
    model = classifier((784, 32, 10))
    small = replace(load_board("pico"), flash=40_000, runtime_flash=0)
    assert (
        cost_on(small, model, "speed").flash < small.flash < cost_on("pico", model, "speed").flash
    )
