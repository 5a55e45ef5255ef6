"""hwnn's kernels beside a plain int8 loop, on simulated chips, built at -Os.

    python benchmarks/microcontrollers.py [--chip uno]

Every answer is checked against the model. The networks are trained here, on scikit-learn's
bundled iris and digits.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2
import numpy as np
from sklearn.datasets import load_digits, load_iris

import hwnn
from hwnn import c
from hwnn.engines import avr
from hwnn.model import Input, Layer, Model
from hwnn.options import Options

ROWS = 200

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
        for (unsigned byte = 0; byte < sizeof row; byte++) ((volatile uint8_t *)row)[byte] = get_byte();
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
    board: str
    unit: str
    platform: Callable[[], str]
    """C that defines get_byte, put_byte, BEGIN, START and STOP."""
    run: Callable[[Path, bytes], Measured]
    """Builds a C file and runs it on some requests. Raises `DoesNotFit`."""
    optimize: tuple[str, ...] = ("size", "speed")
    streams_above: int = 10_000
    """Inputs, past which readings go through net_encode one at a time."""


def avr_chip(board: str, chip: str, streams_above: int) -> Chip:
    def run(source: Path, requests: bytes) -> Measured:
        program, flash = avr.build([source], chip)
        done = avr.simulate(program, chip, requests)
        return Measured(done.replies, done.cycles, flash, int(done.stack.max(initial=0)))

    return Chip(board, "cycles", lambda: avr.platform(chip), run, streams_above=streams_above)


CHIPS = {
    "uno": avr_chip("uno", "atmega328p", 256),
    "mega": avr_chip("mega", "atmega2560", 1024),
}


def networks() -> dict[str, tuple[Model, np.ndarray]]:
    """Each with the rows that it is timed on."""
    digits, labels = load_digits(return_X_y=True)
    iris, species = load_iris(return_X_y=True)
    images = digits.reshape(-1, 8, 8)
    pooled = images.reshape(-1, 4, 2, 4, 2).sum(axis=(2, 4)).reshape(-1, 16)
    stretch = np.arange(28) * 8 // 28
    enlarged = images[:, stretch][:, :, stretch].reshape(-1, 784) * 15

    def trained(X: np.ndarray, y: np.ndarray, hidden: int, bits: int) -> tuple[Model, np.ndarray]:
        return hwnn.train(X, y, hidden=(hidden,), bits=bits, seed=0), X[:ROWS]

    model, rows = trained(digits, labels, 32, 8)
    return {
        "64-32-10": (model, rows),
        "64-32-10, no zeros": (model, np.maximum(rows, 1)),
        "64-32-10, 8-bit inputs, no zeros": (with_wide_inputs(model), np.maximum(rows * 15, 1)),
        "64-32-10, 4-bit": trained(digits, labels, 32, 4),
        "64-32-10, ternary": trained(digits, labels, 32, 2),
        "4-8-3": trained(iris, species, 8, 8),
        "16-48-10": trained(pooled, labels, 48, 8),
        "784-32-10": trained(enlarged, labels, 32, 8),
    }


def with_wide_inputs(model: Model) -> Model:
    """The same weights on readings 16 times as large, so that the sums need 24 bits."""
    first, *rest = model.layers
    wide = Layer(first.weights, first.bias * 16, first.shift + 4, first.top)
    inputs = [Input(channel.name, 0, 255) for channel in model.inputs]
    return replace(model, inputs=inputs, input_bits=8, layers=[wide, *rest])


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
        empty = chip.run(source, b"\0")
        source.write_text(program.format(platform=chip.platform(), item=item, call=call))
        try:
            found = chip.run(source, requests)
        except hwnn.DoesNotFit:
            return None
    if list(found.answers) != model.run(model.encode(X)).answers.tolist():
        raise SystemExit(f"wrong answers from {model} through {entry}")
    return replace(found, flash=found.flash - empty.flash)


def report(name: str, chip: Chip, cases: dict[str, tuple[Model, np.ndarray]]) -> None:
    print(f"\n{name}: mean {chip.unit} for each answer, and bytes\n")
    print(
        "| Network | Kernel | From codes | x plain | From readings | x plain | From floats "
        "| Flash (stated) | Stack (stated) | Slowest row (stated worst) |"
    )
    print("|---|---|" + "--:|" * 8)
    for title, (model, X) in cases.items():
        plain = [measure(chip, plain_header(model), model, X, entry) for entry in ENTRIES]
        print(row_of(title, "plain loop", plain, plain, None))
        for optimize in chip.optimize:
            options = Options.for_model(model, board=chip.board, optimize=optimize)
            header = c.header(model, options)
            found = [measure(chip, header, model, X, entry) for entry in ENTRIES]
            print(row_of("", optimize, found, plain, c.cost(model, options)), flush=True)


def row_of(
    title: str,
    kernel: str,
    found: list[Measured | None],
    plain: list[Measured | None],
    stated: c.Cost | None,
) -> str:
    cells = [title, kernel]
    for ours, theirs in zip(found, plain, strict=True):
        cells.append(f"{ours.counts.mean():,.0f}" if ours else "does not fit")
        lead = ours and theirs and stated and theirs.counts.mean() / ours.counts.mean()
        cells.append(f"{lead:.1f}" if lead else "")
    cells.pop()
    if codes := found[0]:
        measured = (codes.flash, codes.stack, codes.counts.max())
        claims = (stated.flash, stated.ram, stated.cycles) if stated else (None,) * 3
        cells += [
            f"{value:,}" + (f" ({claim:,})" if claim else "")
            for value, claim in zip(measured, claims, strict=True)
        ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chip", action="append", choices=CHIPS, help="repeatable; default: all")
    chosen = parser.parse_args().chip or list(CHIPS)
    cases = networks()
    for name in chosen:
        report(name, CHIPS[name], cases)


if __name__ == "__main__":
    main()
