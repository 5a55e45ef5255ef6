"""hwnn's kernels beside a plain int8 loop, on simulated chips, built at -Os.

    python benchmarks/microcontrollers.py [--chip uno] [--network 64-32-10]

Every answer is checked against the model. The networks are trained here, on scikit-learn's
bundled iris and digits, and on Fashion-MNIST where it is installed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import jinja2
import numpy as np
from sklearn.datasets import load_iris

import hwnn
from hwnn import c
from hwnn.board import Board, load_board
from hwnn.engines import avr, cortex
from hwnn.model import Input, Layer, Model
from hwnn.options import Options

ROWS = 300

# For each way in: the type of a row's items, and the timed statements.
ENTRIES = {
    "codes": ("net_code_t", "answer = net_predict_codes(row);"),
    "readings": ("net_input_t", "answer = net_predict(row);"),
    "floats": ("float", "answer = net_predict_float(row);"),
}
PROGRAM = """\
#include "net.h"
{platform}
static {item} row[NET_INPUTS];
static __attribute__((noinline)) int timed(void)
{{
    int answer = 0;
    START();
    {call}
    STOP();
    return answer;
}}
int main(void)
{{
    BEGIN();
    while (get_byte()) {{
        for (unsigned byte = 0; byte < sizeof row; byte++)
            ((volatile uint8_t *)row)[byte] = get_byte();
        put_byte(timed());
    }}
    return 0;
}}
"""
# For rows too long for RAM. Its count includes two port reads for each reading.
STREAMED = """\
for (int index = 0; index < NET_INPUTS; index++) {
        const uint8_t low = get_byte();
        row[index] = net_encode(index, (int16_t)(get_byte() << 8 | low));
    }
    answer = net_predict_codes(row);"""


@dataclass(frozen=True)
class Measured:
    answers: bytes
    counts: np.ndarray
    flash: int
    """Of the whole program."""
    stack: int


@dataclass(frozen=True)
class Chip:
    board: str | Board
    unit: str
    platform: Callable[[], str]
    """C that defines get_byte, put_byte, BEGIN, START and STOP."""
    run: Callable[[Path, bytes], Measured]
    """Builds a C file and runs it on some requests. Raises `DoesNotFit`."""
    optimize: tuple[str, ...] = ("size", "speed")
    streams_above: int = 10_000
    """Inputs, past which readings go through net_encode one at a time."""


def avr_chip(chip: str, board: str | Board, streams_above: int) -> Chip:
    def run(source: Path, requests: bytes) -> Measured:
        program, flash = avr.build([source], chip)
        done = avr.simulate(program, chip, requests)
        return Measured(done.replies, done.cycles, flash, int(done.stack.max(initial=0)))

    return Chip(board, "cycles", lambda: avr.platform(chip), run, streams_above=streams_above)


def cortex_chip(board: str, engine: cortex.Cortex) -> Chip:
    """A supervisor call marks the program's beginning, and each end of what is timed."""
    marks = '#define START() __asm__ volatile("svc 0" ::: "memory")\n'
    marks += "#define STOP START\n#define BEGIN START\n"

    def run(source: Path, requests: bytes) -> Measured:
        processor, counts, tops, stack = engine.load([source], "main"), [], [], [0]

        def on_mark(core, *_) -> None:
            tops.append(core.reg_read(processor.names.UC_ARM_REG_SP))
            counts.append(processor.count)
            if len(counts) % 2 == 0:
                processor.paint_stack(tops[-1])
            elif len(counts) > 1:
                # A kernel that was inlined has its buffers in the frame of its caller.
                stack.append(processor.stack_used(tops[-1]) or tops[0] - tops[-1])

        processor.start_counting()
        processor.core.hook_add(processor.unicorn.UC_HOOK_INTR, on_mark)
        replies = processor.serve(requests, len(requests))
        return Measured(replies, np.diff(counts)[1::2] - 1, len(processor.flash), max(stack))

    return Chip(board, engine.unit, lambda: marks + cortex.PLATFORM, run)


# As the Nano 33 BLE builds, which lets the plain loop use the FPU.
WITH_FPU = ("-Os", "-mfpu=fpv4-sp-d16", "-mfloat-abi=softfp")
CHIPS = {
    "uno": avr_chip("atmega328p", "uno", 256),
    "mega": avr_chip("atmega2560", "mega", 1024),
    "attiny85": avr_chip(
        "attiny85", replace(load_board("uno"), chip="attiny85", flash=8192, ram=512), 64
    ),
    "cortex-m0": cortex_chip("pico", cortex.CortexM0()),
    "cortex-m4": cortex_chip("nano33ble", cortex.CortexM4(WITH_FPU)),
    # The kernel that an ESP32 takes, on the nearest core that there is a compiler for here.
    "portable": cortex_chip("esp32", cortex.CortexM4(("-Os", "-DHWNN_PORTABLE"), "cortex-m3")),
}


Case = tuple[Model, np.ndarray]
"""A network, and the rows that it is timed on."""


def trained(X: np.ndarray, y: np.ndarray, hidden: int) -> Case:
    return hwnn.train(X, y, hidden=(hidden,), bits=8, seed=0), some_rows(X)


def some_rows(X: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(X)[:ROWS]


@cache
def digits(bits: int = 8) -> Case:
    return common.digits_network(bits), some_rows(common.digits()[0])


def digits_without_zeros() -> Case:
    model, rows = digits()
    return model, np.maximum(rows, 1)


def digits_of_wide_inputs() -> Case:
    """The same weights on readings 16 times as large, so that the sums need 24 bits."""
    model, rows = digits()
    first, *rest = model.layers
    wide = Layer(first.weights, first.bias * 16, first.shift + 4, first.top)
    inputs = [Input(channel.name, 0, 255) for channel in model.inputs]
    return replace(model, inputs=inputs, input_bits=8, layers=[wide, *rest]), rows * 15 + 1


def pooled_digits() -> Case:
    X, y = common.digits()
    return trained(X.reshape(-1, 4, 2, 4, 2).sum(axis=(2, 4)).reshape(-1, 16), y, 48)


def fashion() -> Case:
    X, y, *_ = common.fashion_mnist()
    return trained(X[:5000], y[:5000], 32)


NETWORKS: dict[str, Callable[[], Case]] = {
    "64-32-10": digits,
    "64-32-10, no zeros": digits_without_zeros,
    "64-32-10, 8-bit inputs, no zeros": digits_of_wide_inputs,
    "64-32-10, 4-bit": lambda: digits(4),
    "64-32-10, ternary": lambda: digits(2),
    "4-8-3": lambda: trained(*load_iris(return_X_y=True), 8),
    "16-48-10": pooled_digits,
    **({"784-32-10": fashion} if common.FASHION.is_dir() else {}),
}


def slow_rows(model: Model) -> np.ndarray:
    """Rows with no zero code, bred to leave the most hidden neurons between zero and the top."""
    rng, first, tops = np.random.default_rng(0), model.layers[0], model.code_tops
    codes = rng.integers(tops.clip(max=1), tops + 1, (16, len(tops)))
    for _ in range(1500):
        children = np.repeat(codes, 4, axis=0)
        steps = np.rint(rng.normal(size=children.shape) * tops / 4).astype(int)
        children += steps * (rng.random(children.shape) < max(2 / len(tops), 0.03))
        codes = np.vstack([children.clip(tops.clip(max=1), tops), codes])
        levels = (codes @ first.weights.T + first.bias) / 2.0**first.shift
        misses = np.abs(levels - levels.clip(1, first.top)) / first.top
        codes = codes[np.argsort((misses**0.25).sum(axis=1), kind="stable")[:16]]
    lowest, step = np.array([(i.lowest, 2.0 ** (i.shift - i.exponent)) for i in model.inputs]).T
    return lowest + codes * step


def plain_header(model: Model) -> str:
    template = Path(__file__).with_name("plain_loop.h.j2").read_text("utf-8")
    return jinja2.Template(template, trim_blocks=True).render(model=model)


def measure(chip: Chip, header: str, model: Model, X: np.ndarray, entry: str) -> Measured | None:
    """Its flash is that of the call alone. `None` where the entry cannot be used."""
    item, call = ENTRIES[entry]
    rows = {
        "codes": model.encode(X).astype("u1"),
        "readings": model.readings(X).astype("<i2"),
        "floats": X.astype("<f4"),
    }[entry]
    program = PROGRAM
    if entry != "codes" and model.n_inputs > chip.streams_above:
        if entry == "floats":
            return None
        item, call, program = "net_code_t", STREAMED, PROGRAM.replace("sizeof row", "0")
    requests = b"".join(b"\1" + row.tobytes() for row in rows) + b"\0"
    with TemporaryDirectory() as folder:
        Path(folder, "net.h").write_text(header, "utf-8")
        source = Path(folder, "main.c")
        source.write_text(program.format(platform=chip.platform(), item=item, call=""))
        try:
            empty = chip.run(source, b"\0")
            source.write_text(program.format(platform=chip.platform(), item=item, call=call))
            found = chip.run(source, requests)
        except hwnn.DoesNotFit:
            return None
    if list(found.answers) != model.run(model.encode(X)).answers.tolist():
        raise SystemExit(f"wrong answers from {model} through {entry}")
    return replace(found, flash=found.flash - empty.flash)


def speed_row(found: list[Measured | None], plain: list[Measured | None]) -> list[str]:
    cells = []
    for ours, theirs in zip(found, plain, strict=True):
        cells.append(f"{ours.counts.mean():,.0f}" if ours else "does not fit")
        if ours and theirs and ours is not theirs:
            cells[-1] += f" ({theirs.counts.mean() / ours.counts.mean():.1f}x)"
    return cells


def cost_row(found: Measured | None, slow: Measured | None, stated: c.Cost | None) -> list[str]:
    if not found or not slow:
        return [""] * 3
    measured = (found.flash, found.stack, max(found.counts.max(), slow.counts.max()))
    claims = (stated.flash, stated.ram, stated.cycles) if stated else (0, 0, 0)
    return [
        f"{value:,}" + (f" ({claim:,})" if claim else "")
        for value, claim in zip(measured, claims, strict=True)
    ]


def table_rows(chip: Chip, cases: dict[str, Case]) -> Iterator[list[str]]:
    for title, (model, X) in cases.items():
        slow, header = slow_rows(model), plain_header(model)
        plain = [measure(chip, header, model, X[:20], entry) for entry in ENTRIES]
        slowest = measure(chip, header, model, slow[:2], "codes")
        yield [title, "plain loop", *speed_row(plain, plain), *cost_row(plain[0], slowest, None)]
        for optimize in chip.optimize:
            options = Options.for_model(model, board=chip.board, optimize=optimize)
            header, stated = c.header(model, options), c.cost(model, options)
            if options.board and stated.flash > options.board.flash:
                yield ["", optimize, *speed_row([None] * 3, plain), *cost_row(None, None, None)]
                continue
            found = [measure(chip, header, model, X, entry) for entry in ENTRIES]
            slowest = measure(chip, header, model, slow, "codes")
            yield ["", optimize, *speed_row(found, plain), *cost_row(found[0], slowest, stated)]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--chip", action="append", choices=CHIPS, help="repeatable; default: all")
    parser.add_argument("--network", action="append", choices=NETWORKS, help="likewise")
    chosen = parser.parse_args()
    cases = {title: NETWORKS[title]() for title in chosen.network or NETWORKS}
    for name in chosen.chip or CHIPS:
        print(f"\n{name}: mean {CHIPS[name].unit} for each answer, and bytes")
        speeds = [f"From {entry}" for entry in ENTRIES]
        costs = ["Flash (stated)", "Stack (stated)", "Slowest input found (stated worst)"]
        common.print_table(["Network", "Kernel", *speeds, *costs], table_rows(CHIPS[name], cases))


if __name__ == "__main__":
    main()
