"""The parallel core against alkaid on the same weights, and its cost model against the tools.

pip install alkaid==0.8.2
python benchmarks/parallel_core.py --data DIR [size] [speed] [estimates] [generation]
"""

import hashlib
import json
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import numpy as np
from pruning import pruned_network

import hwnn
from hwnn import hdl
from hwnn.deploy.synthesis import Usage, synthesise
from hwnn.errors import DoesNotFit
from hwnn.model import Input, Layer, Model
from hwnn.options import Options

BOARDS = {"ice40": "icebreaker", "ecp5": "ulx3s", "xilinx7": "arty"}
PLACEMENTS = (("ice40", "hx8k", 0), ("ice40", "hx8k", 3), ("ecp5", "45k", 3))
"""A family, its device, and the registers on the way through."""


def rows(data, name):
    return common.table(data, name)[:2]


NETWORKS = {
    "pendigits": lambda data: pruned_network(
        *rows(data, "pendigits"), hidden=32, density=0.35, bits=4, powers_of_two=True
    ),
    "satimage": lambda data: pruned_network(
        *rows(data, "satimage"), hidden=12, density=0.25, bits=8
    ),
    "concrete": lambda data: hwnn.train(
        *rows(data, "concrete"), hidden=(12,), bits=8, input_bits=8, activation_bits=8, seed=0
    ),
    "digits": lambda _: common.digits_network(bits=4),
}


class Bench:
    """Models and measurements are kept in `folder`, so that a stopped run can go on."""

    def __init__(self, arguments, folder):
        self.data, self.folder = arguments.data, folder
        self.networks = arguments.network or list(NETWORKS)
        self.families = arguments.family or list(BOARDS)

    def model(self, name, train):
        path = self.folder / f"{name}.json"
        if not path.exists():
            train(self.data).save(path)
        return hwnn.load(path)

    def models(self):
        for name in self.networks:
            model = self.model(name, NETWORKS[name])
            shape = "-".join(map(str, model.shape))
            bits = max(layer.weight_bits for layer in model.layers)
            yield f"{name} {shape}, {weights(model):,} of {bits} bits", model

    def measure(self, verilog, top, **how):
        """`None` if the design was to be placed and does not fit."""
        key = hashlib.sha256(f"{verilog}{sorted(how.items())}".encode()).hexdigest()
        path = self.folder / f"{key[:20]}.json"
        if not path.exists():
            try:
                found = asdict(synthesise(verilog, top, timeout=7200, **how))
            except DoesNotFit:
                found = None
            path.write_text(json.dumps(found))
        found = json.loads(path.read_text())
        return found and Usage(**found)

    def peers(self, model, stages, **how):
        import alkaid_peer as peer

        return [
            self.measure(peer.verilog(model, setting, stages), peer.TOP, quick=True, **how)
            for setting in peer.SETTINGS.values()
        ]

    def ours(self, model, stages, **how):
        options = bare(model, stages, how["family"])
        return self.measure(logic(model, options), options.name, quick=True, **how)


def logic(model, options):
    """The Verilog without its heading."""
    verilog = hdl.verilog(model, options)
    return verilog[verilog.index("\nmodule") :]


def bare(model, stages, family):
    return Options.for_model(model, arch="parallel", stages=stages, bare=True, board=BOARDS[family])


def weights(model):
    return sum(layer.nonzero_weights for layer in model.layers)


def peer_headings():
    import alkaid_peer as peer

    return [f"alkaid, {name}" for name in peer.SETTINGS]


def size(bench):
    def lines():
        for family in bench.families:
            for title, model in bench.models():
                theirs = [usage.cells for usage in bench.peers(model, 0, family=family)]
                ours = bench.ours(model, 0, family=family).cells
                estimate = hdl.cost(model, bare(model, 0, family)).cells
                yield family, title, *theirs, ours, f"{1 - ours / min(theirs):.1%}", estimate

    headings = ["Family", "Network and weights", *peer_headings(), "hwnn", "Fewer", "Estimate"]
    common.print_table(headings, lines())


def speed(bench):
    def lines():
        for family, device, stages in PLACEMENTS:
            for title, model in bench.models() if family in bench.families else ():
                how = {"family": family, "device": device, "place": True}
                if ours := bench.ours(model, stages, **how):
                    usages = [*bench.peers(model, stages, **how), ours]
                    yield f"{family} {device}", title.split()[0], stages, *map(shown, usages)

    def shown(usage):
        return f"{usage.clock_hz / 1e6:.1f} MHz, {usage.cells:,}" if usage else "too large"

    common.print_table(["Chip", "Network", "Latency", *peer_headings(), "hwnn"], lines())


def estimates(bench):
    """Whole cores of other kinds than were used to build the cost model, fully optimised."""
    kinds = {
        "letter, ReLU": ("letter", {"hidden": (6,), "bits": 3}, 2),
        "pendigits, sigmoid": (
            "pendigits",
            {"hidden": (5,), "activation": "sigmoid", "bits": 4},
            4,
        ),
        "satimage, step": ("satimage", {"hidden": (6,), "activation": "step", "bits": 2}, 1),
        "concrete, two layers": ("concrete", {"hidden": (6, 4), "bits": 5}, 8),
    }

    def lines():
        for title, (table, settings, stages) in kinds.items():

            def train(data, table=table, settings=settings):
                X, y = rows(data, table)
                return hwnn.train(X[:2000], y[:2000], seed=0, **settings)

            model, errors = bench.model(title, train), []
            for family in bench.families:
                board = BOARDS[family]
                options = Options.for_model(model, arch="parallel", stages=stages, board=board)
                cells = bench.measure(logic(model, options), options.name, family=family).cells
                errors.append(f"{cells:,} ({hdl.cost(model, options).cells / cells - 1:+.1%})")
            yield title, stages, *errors

    common.print_table(["Network", "Stages", *bench.families], lines())


def generation(bench):
    """The whole command, in a process of its own."""
    import resource  # Unix only

    def lines():
        for model in (common.digits_network(4), common.digits_network(8), sparse_network()):
            model.save(path := bench.folder / "timed.json")
            export = ["export", path, "--to", "verilog", "--arch", "parallel"]
            before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            with TemporaryDirectory() as output:
                command = [sys.executable, "-m", "hwnn", *export, "-o", output]
                subprocess.run(command, check=True, capture_output=True)
            wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            shape, bits = "-".join(map(str, model.shape)), model.layers[0].weight_bits
            yield shape, weights(model), bits, f"{wall:.1f}", f"{cpu:.1f}", after.ru_maxrss // 1024

    common.print_table(["Network", "Weights", "Bits", "Wall s", "CPU s", "Peak MB"], lines())


def sparse_network():
    """784-64-10 with 8,000 random weights of 8 bits on 8-bit codes, which is the hardest case."""
    rng = np.random.default_rng(0)
    first, second = (rng.integers(1, 128, n) * rng.choice([-1, 1], n) for n in (64 * 784, 640))
    first[rng.permutation(len(first))[8000 - 640 :]] = 0
    layers = [
        Layer(first.reshape(64, 784), rng.integers(-999, 999, 64), 9, 255),
        Layer(second.reshape(10, 64), rng.integers(-999, 999, 10)),
    ]
    return Model(inputs=[Input(f"x{n}", 0, 255) for n in range(784)], layers=layers)


def main():
    # Generation comes first, since peak memory is the most that any child process has taken.
    tables = {table.__name__: table for table in (generation, size, speed, estimates)}
    parser = common.parser(__doc__, data=True)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; by default all")
    parser.add_argument("--network", action="append", choices=list(NETWORKS))
    parser.add_argument("--family", action="append", choices=list(BOARDS))
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse results")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"there is no table {min(unknown)}")
    with TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            if name in (arguments.tables or tables):
                table(Bench(arguments, folder))


if __name__ == "__main__":
    main()
