"""The header's other calls on a simulated Uno at -Os, beside its own plain C kernel.

    python benchmarks/uno_tasks.py

Every answer is checked against the model.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import common
import numpy as np

import hwnn
from hwnn import c
from hwnn.engines import avr
from hwnn.options import Options

CHIP, ROWS = "atmega328p", 100
PROGRAM = """\
#include "net.h"
{platform}
static struct {{ net_input_t readings[{width}]; int16_t label; }} row;
#if NET_WINDOW > 1 || defined(NET_FEATURES)
static net_state_t state;
#else
#define net_init(state)
#endif
int main(void)
{{
    net_init(&state);
    while (get_byte()) {{
        for (unsigned byte = 0; byte < sizeof row; byte++) ((uint8_t *)&row)[byte] = get_byte();
        START();
        const volatile int answer = {call};
        STOP();
        put_byte(answer);
    }}
    return 0;
}}
"""


class Case(NamedTuple):
    title: str
    model: hwnn.Model
    call: str
    readings: np.ndarray
    answers: np.ndarray
    labels: np.ndarray | None = None


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    X, y = common.digits()
    rows = X[:ROWS]

    def predicting(title: str, model: hwnn.Model, rows: np.ndarray) -> Case:
        answers = model.run(model.encode(rows)).answers
        return Case(title, model, "net_predict(row.readings)", model.readings(rows), answers)

    sigmoid = hwnn.train(X, y, hidden=(32,), activation="sigmoid", seed=0)
    yield predicting("`net_predict`, sigmoid", sigmoid, rows)
    yield predicting("`net_predict`, anomaly", hwnn.train(X, task="anomaly", seed=0), rows)

    patterns = rng.integers(2, size=(12, 64))
    noisy = patterns[np.arange(ROWS) % 12] ^ (rng.random((ROWS, 64)).argsort(axis=1) < 8)
    yield predicting("`net_predict`, recall", hwnn.train(patterns, task="recall"), noisy)

    digits, codes = common.digits_network(), rng.integers(10, size=ROWS)
    for title, labels in (("right answers", y[:ROWS]), ("random labels", codes)):
        answers = hwnn.Learner(digits).run(digits.encode(rows), labels).answers
        call = "net_learn(&state, row.readings, row.label)"
        yield Case(f"`net_learn`, {title}", digits, call, digits.readings(rows), answers, labels)

    # The digits as a stream of 8 channels, one line of pixels a sample.
    lines = replace(digits, inputs=[hwnn.Input(f"x{n}", 0, 16) for n in range(8)], window=8)
    samples = lines.readings(rows).reshape(-1, 8)
    windows = np.lib.stride_tricks.sliding_window_view(samples.ravel(), 64)[::8]
    answers = np.concatenate([[-1] * 7, lines.run(lines.encode(windows)).answers])
    yield Case("`net_push`, 8 channels", lines, "net_push(&state, row.readings)", samples, answers)


def cycles(case: Case, optimize: str, *flags: str) -> float:
    options = Options.for_model(case.model, optimize=optimize, learn=case.labels is not None)
    labels = np.zeros(len(case.readings)) if case.labels is None else case.labels
    rows = np.column_stack([case.readings, labels]).astype("<i2")
    with TemporaryDirectory() as folder:
        Path(folder, "net.h").write_text(c.header(case.model, options), "utf-8")
        source = Path(folder, "main.c")
        values = {"platform": avr.platform(CHIP), "width": case.readings.shape[1]}
        source.write_text(PROGRAM.format(call=case.call, **values))
        program, _ = avr.build([source], CHIP, ["-Os", *flags])
        run = avr.simulate(program, CHIP, b"".join(b"\1" + row.tobytes() for row in rows) + b"\0")
    if run.replies != case.answers.astype(np.uint8).tobytes():
        raise SystemExit(f"wrong answers from {case.title}")
    return run.cycles.mean()


def row_of(case: Case) -> list[str]:
    plain = cycles(case, "size", "-DHWNN_PLAIN")
    tuned = [cycles(case, optimize) for optimize in ("size", "speed")]
    shape = "-".join(map(str, case.model.shape))
    return [case.title, shape, f"{plain:,.0f}", *(f"{n:,.0f} ({plain / n:.1f}x)" for n in tuned)]


def main() -> None:
    common.parser(__doc__).parse_args()
    common.print_table(["Call", "Network", "Plain C", "size", "speed"], map(row_of, cases()))


if __name__ == "__main__":
    main()
