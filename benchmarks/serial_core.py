"""The serial core: its size and clock rate, the accuracy of its cost model, and its simulation.

Needs the `fpga` and `sklearn` extras, Icarus Verilog and Verilator.
"""

import os
import time
from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from tempfile import TemporaryDirectory
from typing import Any

import common
import numpy as np

import hwnn
from hwnn import engines, hdl
from hwnn.deploy.synthesis import Usage, synthesise
from hwnn.engines.comparison import first_mismatch
from hwnn.hdl.serial.costs import inventory
from hwnn.hdl.serial.plan import plan
from hwnn.model import Input, Ints, Layer, Model
from hwnn.options import Options

BOARDS = {
    "ice40": [None, "icebreaker", "icestick"],
    "ecp5": ["ulx3s"],
    "gowin": ["tangnano9k"],
    "xilinx7": ["arty"],
}
FITTED_SEEDS = {
    "ice40": [*range(62), *range(1_000, 1_016), *range(2_000, 2_020)],
    "ecp5": range(16),
    "gowin": range(14),
    "xilinx7": range(12),
}
FIRST_UNSEEN_SEED = 2_000
UNSEEN_CORES = {"ice40": 16, "ecp5": 6, "gowin": 6, "xilinx7": 5}


def measure(model: Model, options: Options, family: str = "ice40", *, place: bool = False) -> Usage:
    verilog, dsps = hdl.verilog(model, options), hdl.cost(model, options).dsps
    return synthesise(verilog, options.name, family=family, infer_dsps=dsps > 0, place=place)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


# Random cores, of the sizes that suit the boards


def random_inputs(rng: np.random.Generator, count: int, bits: int) -> list[Input]:
    kind = rng.choice(["pixels", "counts", "sensors"])
    if kind == "pixels":
        shift = int(rng.integers(5))
        return [Input(f"x{n}", 0, 2 ** (bits + shift) - 1, shift) for n in range(count)]
    tops = rng.integers(2 ** (bits - 1), 2**bits, count).tolist()
    if kind == "counts":
        return [Input(f"x{n}", 0, top) for n, top in enumerate(tops)]
    los = rng.integers(-4_000, rng.choice([4_000, 4_000, 200_000]), count).tolist()
    shifts = rng.integers(0, rng.integers(1, 7), count).tolist()
    encodings = enumerate(zip(los, shifts, tops, strict=True))
    return [Input(f"x{n}", lo, lo + (top << shift), shift) for n, (lo, shift, top) in encodings]


def random_layer(
    rng: np.random.Generator, tops: Ints, neurons: int, bits: int, density: float, top: int | None
) -> Layer:
    most = 2 ** (bits - 1) - 1
    weights = np.rint(rng.normal(0, max(most / 2.5, 1), (neurons, len(tops)))).clip(-most, most)
    weights = weights.astype(np.int64) * (rng.random(weights.shape) < max(density, 4 / len(tops)))
    spread = np.sqrt(weights**2 @ tops**2.0) + 1
    bias = np.rint(rng.normal(-(weights @ tops) / 2, spread / 4)).astype(np.int64)
    if top is None or top == 1:
        return Layer(weights, bias, top=top)
    curve = np.rint(top / (1 + np.exp(-np.linspace(-6, 6, top + 1)))).astype(np.int64)
    shift = np.log2(spread / top).clip(0).astype(np.int64)
    return Layer(weights, bias, shift, top, curve if rng.random() < 0.2 else None)


def random_core(seed: int, family: str) -> tuple[Model, Options]:
    rng = np.random.default_rng(seed)

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    def size(least: int, most: int) -> int:
        return round(least * (most / least) ** rng.random())

    task = pick(*["classify"] * 6, "regress", "regress", "anomaly", "recall")
    bits, density = pick(2, 3, 4, 4, 6, 8, 8), pick(1, 1, 1, 0.3, 0.1)
    window = pick(*[1] * 5, 8) if task == "classify" else 1
    channels = size(3, 300 // window if task == "classify" else 64)
    input_bits = 1 if task == "recall" else pick(3, 4, 5, 8, 8)
    inputs = random_inputs(rng, channels, input_bits)
    hidden = [size(4, 48) for _ in range(pick(0, 1, 1, 1, 2) * (task != "recall"))]
    outputs = {"classify": size(1, 16), "regress": size(1, 3)}.get(task, channels)
    last_top = 2**input_bits - 1 if task in ("anomaly", "recall") else None
    layers, tops = [], np.array([i.top for i in inputs] * window)
    for neurons, top in [*((n, pick(1, 15, 63, 255, 255)) for n in hidden), (outputs, last_top)]:
        layer = random_layer(rng, tops, neurons, bits, density, top)
        layers.append(layer)
        tops = layer.bounds(tops).output_tops
    steps = 8 * (task == "recall")
    model = Model(task=task, inputs=inputs, window=window, layers=layers, max_steps=steps)
    learn = task == "classify" and rng.random() < 0.15
    return model, Options.for_model(
        model,
        board=pick(*BOARDS[family]),
        lanes=pick(1, 1, 2, 3, 4, 6, 8, 12),
        learn=learn,
        bare=not learn and rng.random() < 0.25,
    )


def refit(family: str, guess: dict[str, float], pull: float) -> dict[str, float]:
    """The prices with the least squared relative error, when drawn toward `guess`."""
    from scipy.optimize import nnls

    cores = [random_core(seed, family) for seed in FITTED_SEEDS[family]]
    counts = [inventory(plan(*core)) for core in cores]
    names = list(dict.fromkeys(name for count in counts for name in count))
    cells = np.array([measure(*core, family).cells for core in cores])
    shares = np.array([[count.get(name, 0) for name in names] for count in counts]) / cells[:, None]
    springs = pull * np.linalg.norm(shares, axis=0) + 1e-6
    wanted = [1] * len(cores) + (springs * [guess.get(name, 1) for name in names]).tolist()
    prices, _ = nnls(np.vstack([shares, np.diag(springs)]), wanted)
    return {name: round(price, 2) for name, price in zip(names, prices.tolist(), strict=True)}


def refit_all() -> dict[str, dict[str, float]]:
    """The other families have fewer cores to go by, and flip-flops that take no LUT."""
    ice40 = refit("ice40", {}, 0.1)
    luts = ice40 | dict.fromkeys(
        ("scores", "registers in the tree", "delays", "encodings", "stages"), 0
    )
    return {"ice40": ice40} | {x: refit(x, luts, 0.3) for x in BOARDS if x != "ice40"}


# The tables


def sizes() -> Iterator[list[Any]]:
    for bits in (4, 8):
        model = common.digits_network(bits)
        for lanes in (1, 8, 16):
            # With no board, 4-bit weights use no DSP blocks. An UP5K has only eight of them.
            board = "icebreaker" if lanes > 8 and bits == 8 else None
            options = Options.for_model(model, lanes=lanes, board=board)
            bare = measure(model, Options.for_model(model, lanes=lanes, board=board, bare=True))
            whole, cost = measure(model, options, place=True), hdl.cost(model, options)
            rate = f"{(whole.clock_hz or 0) / 1e6:.1f}"
            figures = [bare.cells, whole.cells, cost.cells, whole.block_rams, whole.dsps, rate]
            yield [bits, lanes, cost.latency, *figures]


def accuracy(family: str, count: int) -> list[Any]:
    first = max(FIRST_UNSEEN_SEED, max(FITTED_SEEDS[family]) + 1)
    cores = [random_core(first + seed, family) for seed in range(count)]
    pairs = [(hdl.cost(*core), measure(*core, family)) for core in cores]
    errors = np.array([abs(cost.cells / usage.cells - 1) for cost, usage in pairs])
    return [
        family,
        count,
        f"{np.median(errors):.1%}",
        f"{errors.max():.1%}",
        int(np.sum(errors <= 0.1)),
        sum(cost.block_rams == usage.block_rams for cost, usage in pairs),
        sum(cost.dsps == usage.dsps for cost, usage in pairs),
    ]


def simulation() -> Iterator[list[Any]]:
    model, X = common.digits_network(), common.digits()[0]
    for name, count in (("amaranth", 10), ("icarus", 50), ("verilator", 10_000)):
        for lanes in (1, 8):
            rows = model.readings(np.resize(X, (count, model.n_inputs)))
            job = engines.Job(model=model, options=Options(lanes=lanes), readings=rows)

            def check(name: str = name, job: engines.Job = job) -> None:
                engine = engines.get(name)
                if mismatch := first_mismatch(engine, job, engine.run(job)):
                    raise SystemExit(str(mismatch))

            first, again = timed(check)[1], timed(check)[1]
            cycles = count * hdl.cost(model, job.options).interval
            yield [name, lanes, count, f"{first:.2f}", f"{again:.2f}", round(cycles / again)]


def generation() -> Iterator[list[Any]]:
    rng = np.random.default_rng(0)
    for shape, density in (((64, 32, 10), 1), ((784, 48, 10), 0.08), ((784, 1_280, 10), 1)):
        layers = [
            random_layer(rng, np.full(inputs, 15), neurons, 4, density, 15)
            for inputs, neurons in pairwise(shape)
        ]
        inputs = [Input(f"x{n}", 0, 15) for n in range(shape[0])]
        model = Model(task="associate", inputs=inputs, layers=layers)
        stating = timed(lambda model=model: hdl.cost(model, Options(lanes=8)))[1]
        text, writing = timed(lambda model=model: hdl.verilog(model, Options(lanes=8)))
        weights = sum(layer.nonzero_weights for layer in layers)
        figures = [f"{stating * 1e3:.1f}", f"{writing:.2f}", f"{len(text) / 1e6:.2f}"]
        yield ["-".join(map(str, shape)), weights, *figures]


def main() -> None:
    tables = ("sizes", "costs", "simulation", "generation")
    parser = common.parser(__doc__)
    parser.add_argument("--only", choices=tables, action="append", help="print only this table")
    parser.add_argument("--refit", action="store_true", help="print new prices for the cost model")
    arguments = parser.parse_args()
    if arguments.refit:
        prices = refit_all()
        for name in prices["ice40"]:
            row = ", ".join(f"{prices[family].get(name, 0):6.2f}" for family in BOARDS)
            print(f'    "{name}":'.ljust(29) + f"({row}),")
        return
    print(f"hwnn {hwnn.__version__}")
    chosen = arguments.only or tables
    if "sizes" in chosen:
        headings = "Weight bits, Lanes, Latency, Bare cells, Cells, Stated, Block RAMs, DSPs, MHz"
        common.print_table(headings.split(", "), sizes())
    if "costs" in chosen:
        headings = "Family, Cores, Median error, Worst, Within 10%, Block RAMs exact, DSPs exact"
        common.print_table(headings.split(", "), starmap(accuracy, UNSEEN_CORES.items()))
    if "simulation" in chosen:
        headings = "Engine, Lanes, Digits, First run (s), Next run (s), Cycles a second"
        with TemporaryDirectory() as empty:
            os.environ["XDG_CACHE_HOME"] = empty
            common.print_table(headings.split(", "), simulation())
    if "generation" in chosen:
        headings = "Network, Non-zero weights, Cost (ms), Verilog (s), Verilog (MB)"
        common.print_table(headings.split(", "), generation())


if __name__ == "__main__":
    main()
