"""A core's Verilog, with a test bench that checks it and, for Wishbone, a driver."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwnn import hdl
from hwnn.deploy.vectors import result_words, sample_readings
from hwnn.files import Files
from hwnn.hdl import ports
from hwnn.hdl.axis import axis_ports
from hwnn.hdl.emission import pins
from hwnn.hdl.wishbone import Register, address_bits, result_addresses, wishbone_ports
from hwnn.hdl.words import WORD_BITS, result_fields
from hwnn.model import Learner, Model
from hwnn.options import Options
from hwnn.text import render

_MOST_ROWS = 16
_MOST_READINGS = 4096
_MOST_PRODUCTS = 100_000  # a few seconds in Icarus

Bits = tuple[int, int]
"""A value and its width."""


def verilog_files(model: Model, options: Options) -> Files:
    name = options.name
    files = {f"{name}.v": hdl.verilog(model, options), f"{name}_tb.v": _bench(model, options)}
    if options.bus == "wishbone":
        files[f"{name}_wishbone.h"] = render(
            "wishbone_driver.h.j2",
            model=model,
            net=name,
            NET=name.upper(),
            learn=options.learn,
            registers=list(Register),
            span=4 << address_bits(model),
        )
    return files


@dataclass(frozen=True)
class _Row:
    readings: list[int]
    label: int
    """The class to learn, or -1."""
    words: list[int]


def _bench(model: Model, options: Options) -> str:
    products = sum(layer.weights.size for layer in model.layers) * max(model.max_steps, 1)
    count = max(min(_MOST_ROWS, _MOST_READINGS // model.n_inputs, _MOST_PRODUCTS // products), 2)
    script = {None: _plain_script, "axis": _axis_script, "wishbone": _wishbone_script}[options.bus]
    given: list[Bits] = []
    wanted: list[Bits] = []
    for row in _rows(model, options, count):
        inputs, outputs = script(model, options, row)
        given += inputs
        wanted += outputs
    clocked = not (options.bare and options.stages == 0)
    interface = wiring.Signature(_members(model, options, clocked)).create()
    return render(
        "self_check.v.j2",
        name=options.name,
        rows=count,
        clocked=clocked,
        pins=list(pins(interface)),
        streams=_stream_names(options) if clocked and options.bus != "wishbone" else None,
        tables=[
            (title, beats[0][1], [value for value, _ in beats])
            for title, beats in (("given", given), ("wanted", wanted))
        ],
        given_count=len(given),
        wanted_count=len(wanted),
        wanted_bits=wanted[0][1],
        done=Register.DONE.value,
        patience=min(100_000 + 8 * products, 2**31 - 1),
    )


def _rows(model: Model, options: Options, count: int) -> list[_Row]:
    readings = sample_readings(model, count)
    codes = model.encoder.codes_of_readings(readings)
    if options.learn:
        labels = np.random.default_rng(0).integers(-1, len(model.labels), count)
        outcome = Learner(model).run(codes, labels)
    else:
        labels, outcome = np.full(count, -1), model.run(codes)
    given, words = (codes, outcome.scores) if options.bare else (readings, result_words(outcome))
    return list(map(_Row, given.tolist(), labels.tolist(), words.tolist()))


def _members(model: Model, options: Options, clocked: bool) -> dict[str, wiring.Member]:
    if options.bus == "wishbone":
        return wishbone_ports(model)
    if not clocked:
        return {
            "x": In(model.n_inputs * model.input_bits),
            "y": Out(model.n_outputs * model.score_bits),
        }
    return axis_ports(model, options) if options.bus else ports.streams(model, options)


def _stream_names(options: Options) -> dict[str, str]:
    if not options.bus:
        return {
            f"{end}_{pin}": f"{end}_{pin}" for end in "io" for pin in ("valid", "ready", "payload")
        }
    return {
        "i_valid": "s_axis_tvalid",
        "i_ready": "s_axis_tready",
        "i_payload": "{" + "s_axis_tuser, " * options.learn + "s_axis_tlast, s_axis_tdata}",
        "o_valid": "m_axis_tvalid",
        "o_ready": "m_axis_tready",
        "o_payload": "{m_axis_tlast, m_axis_tdata}",
    }


def _plain_script(model: Model, options: Options, row: _Row) -> tuple[list[Bits], list[Bits]]:
    width = ports.reading_shape(model, options).width
    beats = _beats([(reading, width) for reading in row.readings], options)
    if options.learn:
        lesson = [(max(row.label, 0), ports.answer_shape(model).width), (row.label >= 0, 1)]
        beats = [_joined([beat, *lesson]) for beat in beats]
    fields = result_fields(Signal(ports.output_layout(model, options)))
    return beats, [_joined(zip(row.words, map(len, fields), strict=True))]


def _axis_script(model: Model, options: Options, row: _Row) -> tuple[list[Bits], list[Bits]]:
    def packet(values: list[int], width: int, *user: Bits) -> list[Bits]:
        beats = _beats([(value, width) for value in values], options)
        return [_joined([beat, (n == len(beats), 1), *user]) for n, beat in enumerate(beats, 1)]

    user = [(row.label >= 0, 1), (max(row.label, 0), ports.answer_shape(model).width)]
    inputs = packet(row.readings, model.reading_bits, *user * options.learn)
    return inputs, packet(row.words, WORD_BITS)


def _wishbone_script(model: Model, options: Options, row: _Row) -> tuple[list[Bits], list[Bits]]:
    writes = [(Register.LABEL, row.label)] * options.learn
    writes += [(Register.READING, reading) for reading in row.readings]
    transfers = [(value, address.value, 1) for address, value in writes]
    transfers += [(0, address, 0) for address in (Register.DONE, *result_addresses(model))]
    widths = (WORD_BITS, address_bits(model), 1)
    return (
        [_joined(zip(transfer, widths, strict=True)) for transfer in transfers],
        [_joined([(word, WORD_BITS)]) for word in row.words],
    )


def _beats(values: list[Bits], options: Options) -> list[Bits]:
    return [_joined(values)] if options.arch == "parallel" else [_joined([v]) for v in values]


def _joined(parts: Iterable[Bits]) -> Bits:
    """The first part in the lowest bits."""
    total = offset = 0
    for value, width in parts:
        total |= value % 2**width << offset
        offset += width
    return total, offset
