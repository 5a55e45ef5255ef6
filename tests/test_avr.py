"""The AVR kernels, on simulated chips."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from support import ROOT, assert_exact, corner_models, models, probe_job, random_model

import hwnn
from hwnn import c, tools
from hwnn.board import load_board
from hwnn.engines import avr
from hwnn.engines.avr import Uno
from hwnn.engines.comparison import first_mismatch
from hwnn.model import TASKS, Input, Layer, Model, Output
from hwnn.options import Options

pytestmark = pytest.mark.needs(*Uno.needs)

UNO = "atmega328p"
STRICT = ["-Wall", "-Wextra", "-Werror"]


def board(chip):
    room = avr.CHIPS[chip]
    return replace(load_board("uno"), chip=chip, flash=room.flash, ram=room.ram)


def classifier(shape, *, most=127, top=255, kept=1.0, seed=0):
    """Weights up to `most`, inputs up to `top`, and hidden neurons that are mostly active."""
    rng, layers, tops = np.random.default_rng(seed), [], np.full(shape[0], top)
    for number, neurons in enumerate(shape[1:], 2):
        weights = rng.integers(-most - (most > 1), most + 1, (neurons, len(tops)))
        weights *= rng.random(weights.shape) < kept
        reach = np.sqrt(weights**2 @ tops**2.0).astype(int) + 1
        bias = reach - weights @ tops // 2
        shift = np.log2(reach * 2.5 / 32).clip(0).astype(int)
        hidden = number < len(shape)
        layers.append(Layer(weights, bias, shift, 63) if hidden else Layer(weights, bias - reach))
        tops = layers[-1].bounds(tops).output_tops
    return Model(inputs=[Input(f"x{n}", 0, top) for n in range(shape[0])], layers=layers)


# Each kernel, with a model whose first layer it wins.
KERNELS = {
    "8-bit table": (classifier((24, 11, 4), top=15), "size"),
    "8-bit table, with borrowed registers": (classifier((90, 16, 3)), "size"),
    "8-bit table, over 256 inputs": (classifier((300, 8, 3)), "size"),
    "16-bit table": (classifier((12, 9, 3), most=9000, top=4095), "size"),
    "4-bit table": (classifier((64, 8, 3), most=7), "size"),
    "ternary table": (classifier((64, 16, 3), most=1, top=31), "size"),
    "sparse 8-bit table": (classifier((100, 16, 3), kept=0.1), "size"),
    "sparse 16-bit table": (classifier((60, 12, 3), most=9000, kept=0.15), "size"),
    "sparse 4-bit table": (classifier((40, 16, 3), most=7, kept=0.15), "size"),
    "grouped sparse table": (classifier((300, 8, 3), most=1, top=15, kept=0.15), "size"),
    "immediates": (classifier((70, 14, 4), most=20), "speed"),
    "immediates, of bits": (classifier((20, 5, 14), top=1), "speed"),
}


def assert_exact_as_stated(model, **options):
    result, cost = assert_exact("uno", model, **options), c.cost(model, Options(**options))
    assert result.cycles.max() <= cost.cycles
    assert result.stack == cost.ram


def run_program(folder, chip, body, *, before="", flags=("-Os",), requests=b"", more=()):
    """Returns the run and the program's flash."""
    source = folder / "main.c"
    source.write_text(
        f'#include "net.h"\n{avr.platform(chip)}\n{before}\nint main(void) {{ {body} return 0; }}\n'
    )
    program, flash = avr.build([source, *more], chip, flags)
    return avr.simulate(program, chip, requests), flash


# Exactness


@given(models())
@settings(max_examples=5)
@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_random_models_are_exact_and_within_their_costs(optimize, model):
    assert_exact_as_stated(model, optimize=optimize)


@pytest.mark.parametrize("name", KERNELS)
def test_each_kernel_is_exact_under_interrupts(name):
    model, optimize = KERNELS[name]
    assert c.cost(model, Options(optimize=optimize)).kernels[0] == name.split(",")[0]
    assert_exact(Uno(interrupts=True), model, rows=8, optimize=optimize)


@pytest.mark.parametrize(("task", "activation"), [("anomaly", "tanh"), ("recall", None)])
def test_a_chip_with_no_multiplier(task, activation):
    model = random_model(1, task=task, shape=(12, 9, 12), bits=8, activation=activation, density=1)
    assert_exact_as_stated(model, board=board("attiny85"))


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    "flags", ["-O0", "-O2 -xc++ -std=c++11", "-Os -flto -mrelax -mcall-prologues -xc++"]
)
def test_each_kernel_is_exact_however_it_is_built(name, flags):
    model, optimize = KERNELS[name]
    assert_exact(Uno([*STRICT, *flags.split()]), model, rows=8, optimize=optimize)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("activation", "flags"),
    [
        ("relu", "-O0 -xc++"),
        ("step", "-O2 -flto"),
        ("sigmoid", "-Os -xc++"),
        ("tanh", "-O2"),
        ("linear", "-Os -DHWNN_PLAIN"),
    ],
)
def test_each_task_and_activation_is_exact(task, activation, flags):
    model = random_model(len(flags), task=task, shape=(9, 7, 9), activation=activation)
    assert_exact(Uno([*STRICT, *flags.split()], interrupts=True), model)


@pytest.mark.slow
@pytest.mark.parametrize("name", corner_models())
def test_corner_cases(name):
    assert_exact_as_stated(corner_models()[name])


@pytest.mark.slow
@pytest.mark.parametrize("chip", avr.CHIPS)
def test_every_chip_learns_and_keeps_to_its_costs(chip):
    assert_exact_as_stated(classifier((24, 8, 3)), board=board(chip), learn=True)


@pytest.mark.slow
@pytest.mark.parametrize("optimize", ["size", "speed"])
def test_a_mega_runs_a_model_past_64_kb(optimize):
    model, options = classifier((700, 100, 10)), {"board": load_board("mega"), "optimize": optimize}
    assert c.cost(model, Options(**options)).flash > 2**16
    assert_exact_as_stated(model, **options)


@pytest.mark.slow
def test_a_row_too_long_for_ram_goes_through_net_encode():
    assert_exact_as_stated(classifier((784, 32, 10)), optimize="speed")


def test_tables_are_found_behind_64_kb_of_the_sketchs_own(tmp_path):
    model = random_model(4, task="classify", shape=(40, 9, 4), bits=8, activation="sigmoid")
    hwnn.export(model, tmp_path, to="c")
    padding = "".join(f"const char filler{n}[30000] PROGMEM = {{1}};\n" for n in range(3))
    (tmp_path / "fill.c").write_text(f"#include <avr/pgmspace.h>\n{padding}")
    body = """
        static net_input_t row[NET_INPUTS]; static int32_t scores[NET_OUTPUTS];
        for (unsigned n = 0; n < sizeof row; n++) ((uint8_t *)row)[n] = get_byte();
        net_scores(row, scores);
        put_byte(net_confidence(scores));
        for (int n = 0; n < NET_INPUTS; n++) put_byte(net_encode(n, row[n]));"""
    job = probe_job(model)
    run, flash = run_program(
        tmp_path,
        "atmega2560",
        body,
        flags=["-Os", "-Wl,-u,filler0,-u,filler1,-u,filler2", tmp_path / "fill.c"],
        requests=job.readings[2].astype(f"<i{model.reading_bits // 8}").tobytes(),
    )
    assert flash > 90_000
    assert list(run.replies) == [
        *model.confidence_of(model.run(job.codes[2:3]).scores),
        *job.codes[2],
    ]


@pytest.mark.parametrize("exponent", [0, 9])
def test_floats_of_every_size_and_sign_are_read_exactly(exponent):
    inputs = [Input(f"x{n}", -(2**15), 2**15 - 1, exponent=exponent * (n - 4)) for n in range(9)]
    model = Model(task="associate", inputs=inputs, layers=[Layer(np.eye(9, dtype=int), [0] * 9)])
    rng, shape = np.random.default_rng(0), (64, 9)
    sizes = rng.choice([1, 1 - 2**-24, 1.333, 1.9], shape) * 2.0 ** rng.integers(-2, 18, shape)
    floats = sizes * rng.choice([-1, 1], shape) * [2.0**-i.exponent for i in inputs]
    floats = floats.astype(np.float32)
    floats.view(np.uint32)[:5].T[:] = [0x7F800000, 0x7F800001, 0x7F7FFFFF, 0xFFC00000, 1]
    job = replace(probe_job(model), floats=floats)
    with np.errstate(invalid="ignore"):
        assert first_mismatch(Uno(), job, Uno().run(job)) is None


# The calling convention

CALLEE_SAVED = [*range(2, 18), 28, 29]


@pytest.mark.parametrize("name", ["8-bit table, with borrowed registers", "immediates"])
def test_routines_keep_the_registers_that_avr_gcc_relies_on(tmp_path, name):
    model, optimize = KERNELS[name]
    hwnn.export(model, tmp_path, to="c", optimize=optimize, learn=True)
    lines = [f"push r{r} $ ldi r26, {100 + r} $ mov r{r}, r26" for r in CALLEE_SAVED]
    lines += ["movw r30, r20 $ ldi r20, 0 $ ldi r21, 0 $ icall"]
    lines += [f"sts {avr.CHIPS[UNO].port}, r{r}" for r in [1, *CALLEE_SAVED]]
    lines += [f"pop r{r}" for r in reversed(CALLEE_SAVED)]
    (tmp_path / "probe.S").write_text("\n".join([".global probe", "probe:", *lines, "ret", ""]))
    routines = ["net_network", "net_dot", "net_encode_row", "net_encode_row_float"]
    run, _ = run_program(
        tmp_path,
        UNO,
        "".join(f"sei(); probe(in, out, {r}); put_byte(SREG >> 7);" for r in routines),
        before="void probe(void *, void *, void *); static char in[400] = {9, 8}, out[400];",
        more=[tmp_path / "probe.S"],
    )
    assert list(run.replies) == [0, *(100 + r for r in CALLEE_SAVED), 1] * len(routines)


@pytest.mark.parametrize("flags", [["-Os"], ["-Os", "-flto"]])
def test_files_share_one_copy_and_namesakes_stay_apart(tmp_path, flags):
    model = classifier((64, 32, 3), top=15)
    hwnn.export(model, tmp_path, to="c")
    hwnn.export(corner_models()["bias alone"], tmp_path / "elsewhere", to="c")
    call = "(const uint8_t *codes) { return net_predict_codes(codes); }\n"
    (tmp_path / "same.c").write_text(f'#include "net.h"\nint same{call}')
    (tmp_path / "other.c").write_text(f'#include "elsewhere/net.h"\nint other{call}')
    run, flash = run_program(
        tmp_path,
        UNO,
        "put_byte(net_predict_codes(row)); put_byte(same(row)); put_byte(other(row));",
        before="static uint8_t row[64]; int same(const uint8_t *), other(const uint8_t *);",
        flags=flags,
        more=[tmp_path / "same.c", tmp_path / "other.c"],
    )
    assert list(run.replies) == [*model.predict(np.zeros((2, 64))), 1]
    assert flash < 1.5 * c.cost(model, Options()).flash


@pytest.mark.parametrize("chip", ["atmega8", "attiny167", "at90s8515", "atxmega128a1"])
def test_it_links_for_cores_that_cannot_be_simulated(tmp_path, chip):
    hwnn.export(classifier((24, 8, 3)), tmp_path, to="c", learn=True)
    (tmp_path / "main.c").write_text(
        '#include "net.h"\nnet_state_t state; net_input_t row[NET_INPUTS];\n'
        "int main(void) { net_init(&state); return net_learn(&state, row, net_predict(row)); }\n"
    )
    tools.run([tools.require("avr-gcc"), f"-mmcu={chip}", "-Os", *STRICT, "main.c"], cwd=tmp_path)


# Costs


def measure(folder, model, options, codes):
    """The cycles for each row, and the flash and stack that the call adds."""
    (folder / "net.h").write_text(c.header(model, options))
    chip, kind = options.board.chip, "float" if model.task == "regress" else "int"
    before = f"static volatile net_code_t row[NET_INPUTS]; static {kind} answer;"
    body = """while (get_byte()) {
        for (unsigned n = 0; n < sizeof row; n++) ((volatile uint8_t *)row)[n] = get_byte();
        START(); answer = %s; STOP(); put_byte(*(char *)&answer); }"""
    rows = codes.astype(f"<u{1 + (model.input_bits > 8)}")
    requests = b"".join(b"\1" + row.tobytes() for row in rows) + b"\0"
    _, empty = run_program(folder, chip, body % 0, before=before, requests=b"\0")
    call = "net_predict_codes((const net_code_t *)row)"
    run, flash = run_program(folder, chip, body % call, before=before, requests=requests)
    return run.cycles, flash - empty, run.stack.max()


def check_costs(folder, name, chip):
    model, optimize = KERNELS[name]
    options, rng = Options(board=board(chip), optimize=optimize), np.random.default_rng(0)
    codes = rng.integers(1, model.code_tops + 1, (12, model.n_inputs))
    codes[4:] *= rng.random(codes[4:].shape) < 0.5
    cycles, flash, stack = measure(folder, model, options, codes)
    cost = c.cost(model, options, codes)
    assert cost.flash == pytest.approx(flash, rel=0.02)
    assert cost.ram == stack
    assert cycles.max() <= cost.cycles <= 1.1 * cycles.max()
    assert cost.mean_cycles == pytest.approx(cycles.mean(), rel=0.1)


@pytest.mark.parametrize("name", ["8-bit table", "grouped sparse table", "immediates"])
def test_stated_costs_are_the_linkers_and_the_simulators(tmp_path, name):
    check_costs(tmp_path, name, UNO)


@pytest.mark.slow
@pytest.mark.parametrize("chip", [UNO, "atmega2560", "attiny85"])
@pytest.mark.parametrize("name", KERNELS)
def test_stated_costs_hold_for_each_kernel_and_chip(tmp_path, name, chip):
    check_costs(tmp_path, name, chip)


@pytest.mark.parametrize("chip", [UNO, "attiny85"])
def test_a_regression_states_what_its_float_costs(tmp_path, chip):
    layer, output = Layer([[127]], [-3]), Output("y", 0.37, -0.37 * (127 * 90 - 3))
    model = Model(task="regress", inputs=[Input("x", 0, 255)], layers=[layer], outputs=[output])
    options = Options(board=board(chip))
    cycles, *_ = measure(tmp_path, model, options, np.arange(256)[:, None])
    cost = c.cost(model, options)
    assert cost.cycles < cycles.max() <= cost.cycles + cost.float_cycles


def test_speed_is_no_slower_than_size_where_flash_is_short():
    model, tiny = classifier((64, 32, 10), top=15), board("attiny85")
    size, speed = (c.cost(model, Options(board=tiny, optimize=o)) for o in ("size", "speed"))
    assert speed.cycles <= size.cycles


def test_speed_spends_the_flash_that_the_board_has_and_no_more():
    model = classifier((128, 48, 10), top=15)
    small, uno, mega = (
        c.cost(model, Options(board=load_board(name), optimize=optimize))
        for name, optimize in [("uno", "size"), ("uno", "speed"), ("mega", "speed")]
    )
    assert uno.kernels[0] == "immediates + 8-bit table"
    assert small.flash < 24_000 < uno.flash < 28_000 < mega.flash
    assert small.cycles > uno.cycles > mega.cycles
    assert_exact_as_stated(model, optimize="speed")


@pytest.mark.parametrize(
    ("shape", "complaint"),
    [((600, 64, 3), r"[\d,]+ bytes of flash .* 32,768"), ((2100, 2), r"bytes of RAM .* 2,048")],
)
def test_a_model_too_big_for_the_chip_is_refused(shape, complaint):
    with pytest.raises(hwnn.DoesNotFit, match=f"{complaint}.*--board"):
        Uno().run(probe_job(classifier(shape)))


def test_a_learner_too_big_for_ram_is_refused():
    with pytest.raises(hwnn.DoesNotFit, match="bytes of RAM"):
        Uno().run(probe_job(classifier((200, 100)), learn=True))


# Speed, in cycles, which do not depend on the computer that counts them


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return pytest.importorskip("microcontrollers")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bits", "optimize", "cycles", "flash"),
    [
        (8, "size", 14_000, 3_300),
        (8, "speed", 8_600, 28_000),
        (4, "size", 16_000, 2_000),
        (4, "speed", 4_700, 28_000),
    ],
)
def test_the_digits_network(tmp_path, benchmark, bits, optimize, cycles, flash):
    model, rows = benchmark.digits(bits)
    found = measure(
        tmp_path, model, Options(board=board(UNO), optimize=optimize), model.encode(rows)
    )
    assert found[0].mean() <= cycles
    assert found[1] <= flash
    assert found[2] <= 160


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", [(1, 2), (1, 40), (2, 30), (2, 1, 2), (200, 2), (2, 100, 2), (3, 3, 3, 3, 3)]
)
@pytest.mark.parametrize("most", [1, 127])
def test_no_kernel_is_slower_than_a_plain_loop(benchmark, shape, most):
    model, chip = classifier(shape, most=most), benchmark.CHIPS["uno"]
    rows = np.random.default_rng(0).integers(1, 256, (8, shape[0]))
    headers = [c.header(model, Options(optimize=optimize)) for optimize in ("size", "speed")]
    size, speed, plain = (
        benchmark.measure(chip, header, model, rows, "readings").counts.mean()
        for header in [*headers, benchmark.plain_header(model)]
    )
    assert speed <= size < plain
