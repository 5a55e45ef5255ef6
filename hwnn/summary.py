"""Facts about a model as plain data, for the command line and the report."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from hwnn import c, deploy
from hwnn.board import Fpga, Microcontroller, known_boards
from hwnn.model import Ints, Model, signed_bits
from hwnn.options import Options, asks_for

Facts = dict[str, Any]

# One board for each family of tuned kernels.
_TYPICAL_BOARDS = ("uno", "pico", "nano33ble")
# Past this the parallel core fits no small FPGA, and working out its size takes a while.
_MOST_PARALLEL_WEIGHTS = 10_000


def about(model: Model) -> Facts:
    """The network, and what training measured."""
    record = {k: v for k, v in model.training.items() if k not in ("curve", "confusion")}
    return {
        **record,
        "task": model.task,
        "shape": model.shape,
        "labels": model.labels,
        "weights": sum(layer.weights.size for layer in model.layers),
        "nonzero_weights": _nonzero_weights(model),
        "input_bits": model.input_bits,
        "layers": [
            {
                "inputs": layer.inputs,
                "neurons": layer.neurons,
                "activation": layer.activation,
                "weight_bits": layer.weight_bits,
                "sum_bits": signed_bits(bound.low.min(), bound.high.max()),
                "output_bits": layer.top and max(int(bound.output_tops.max()), 1).bit_length(),
            }
            for layer, bound in zip(model.layers, model.bounds, strict=True)
        ],
        "unused_inputs": unused_inputs(model),
        "fitted_for": _fitted_for(model),
    }


def _fitted_for(model: Model) -> Facts:
    board = Options.for_model(model).board
    return {**model.fitted_for, "board": board.name} if board else dict(model.fitted_for)


def unused_inputs(model: Model) -> list[str]:
    """The channels that no answer depends on, so that their sensors can go."""
    if model.task in ("anomaly", "recall"):
        return []
    used = abs(model.layers[0].weights).reshape(-1, len(model.inputs)).max(axis=0)
    return [
        channel.name for channel, is_used in zip(model.inputs, used, strict=True) if not is_used
    ]


def header_cost(model: Model, options: Options, codes: Ints | None = None) -> Facts:
    board = options.board.name if isinstance(options.board, Microcontroller) else "uno"
    return {"board": board, "optimize": options.optimize, **asdict(c.cost(model, options, codes))}


def core_cost(model: Model, options: Options) -> Facts:
    from hwnn import hdl

    return {
        "family": options.board.family if isinstance(options.board, Fpga) else "ice40",
        "arch": options.arch,
        "lanes": options.lanes if options.arch == "serial" else None,
        "stages": options.stages,
        **asdict(hdl.cost(model, options)),
    }


def costs(model: Model, **given: Any) -> Facts:
    """Estimates for the given options or, where they leave the choice open, for the usual ones."""
    options = Options.for_model(model, **given)
    for_c, for_verilog = asks_for(given, "c"), asks_for(given, "verilog")
    facts: Facts = {"c": [], "verilog": [], "fit": None}
    if for_c or not for_verilog:
        facts["c"] = [header_cost(model, o) for o in _header_choices(model, given)]
    if for_verilog or not for_c:
        facts["verilog"] = [core_cost(model, o) for o in dict.fromkeys(_core_choices(model, given))]
    if options.board and not (options.bare or options.bus or options.learn):
        chosen = {**given, "board": options.board}
        facts["fit"] = _fit(model, deploy.default_options(model, **chosen))
    return facts


def board_fits(model: Model) -> list[Facts]:
    """What `hwnn build` would take of each known board."""
    return [_fit(model, deploy.default_options(model, board)) for board in known_boards()]


def _fit(model: Model, options: Options) -> Facts:
    fit = deploy.fits(model, options)
    assert options.board
    uses = [asdict(use) for use in fit.uses]
    return {"board": options.board.name, "fits": fit.ok, "uses": uses, "problem": fit.problem}


def _header_choices(model: Model, given: Facts) -> Iterator[Options]:
    board = Options.for_model(model, **given).board
    for name in [board] if isinstance(board, Microcontroller) else _TYPICAL_BOARDS:
        for optimize in [given["optimize"]] if given.get("optimize") else ["size", "speed"]:
            yield Options.for_model(model, **{**given, "board": name, "optimize": optimize})


def _core_choices(model: Model, given: Facts) -> Iterator[Options]:
    yield Options.for_model(model, **given)
    if all(given.get(key) is None for key in ("arch", "lanes", "stages")):
        for lanes in (1, 8):
            yield Options.for_model(model, **given | {"arch": "serial", "lanes": lanes})
        if not given.get("learn") and _nonzero_weights(model) <= _MOST_PARALLEL_WEIGHTS:
            yield Options.for_model(model, **given | {"arch": "parallel"})


def _nonzero_weights(model: Model) -> int:
    return sum(layer.nonzero_weights for layer in model.layers)
