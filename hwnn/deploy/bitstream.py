"""From the top level to a bitstream, with Yosys and nextpnr; or to sources for Vivado."""

import re
from dataclasses import dataclass, replace

from hwnn.board import Fpga
from hwnn.deploy import protocol, synthesis
from hwnn.deploy.pll import LEAST_OUTPUT_HZ, Pll
from hwnn.deploy.resources import CELLS, Fit, fpga_fit
from hwnn.deploy.top_level import TopLevel
from hwnn.deploy.workshop import Product, Workshop
from hwnn.errors import DoesNotFit, ToolError
from hwnn.hdl import emission
from hwnn.model import Model
from hwnn.options import Options
from hwnn.text import render

_FIRST_RUN = "(a tool's first run takes about 90 s longer)"
# The clock rate varies with the placement. A near miss is placed again, and where the rate is
# free, a second design aims a little under what the first reached.
_SEEDS = (1, 2, 3)
_NEAR_MISS = 0.95
_RETRY_MARGIN = 0.93
# Yosys can take hours to optimise the logic of a larger design, so that is only mapped.
_MOST_OPTIMISED_CELLS = 6_000


@dataclass(frozen=True)
class _Flow:
    """Arguments hold fields of the board, and the names `pins`, `routed` and `image`."""

    pins: str
    image: str
    place: str
    packer: str
    pack: str


_FLOWS = {
    "ice40": _Flow(
        "pcf",
        "bin",
        "--{device} --package {package} --pcf {pins} --asc {routed}",
        "icepack",
        "{routed} {image}",
    ),
    "ecp5": _Flow(
        "lpf",
        "bit",
        "--{device} --package {package} --speed {speed} --lpf {pins} --textcfg {routed}",
        "ecppack",
        "--compress {routed} {image}",
    ),
    "gowin": _Flow(
        "cst",
        "fs",
        "--device {package} --vopt family={device} --vopt cst={pins} --write {routed}",
        "gowin_pack",
        "--device {device} --output {image} {routed}",
    ),
}


def needs(board: Fpga) -> tuple[str, ...]:
    if board.product == "sources":
        return ()
    return (*synthesis.needs(board.family), _FLOWS[board.family].packer)


def make(shop: Workshop, model: Model, board: Fpga, estimate: Fit, clock: float | None) -> Product:
    options = estimate.options
    if board.product == "sources":
        return _vivado_project(model, board, estimate)

    # A serial core whose lanes were fitted for throughput gets the fastest clock that it meets.
    for_throughput = clock is None and options.arch == "serial" and "lanes" in model.fitted_for
    wanted_hz = board.fast_clock_hz * for_throughput if clock is None else clock * 1e6
    pll = None
    if wanted_hz != board.clock_hz and (wanted_hz or clock is not None):
        pll = Pll.at_most(wanted_hz, input_hz=board.clock_hz)
    while True:
        product = _route(shop, model, estimate, board, pll)
        reached_hz = product.max_clock_hz or 0
        if reached_hz >= product.clock_hz:
            return _pack(shop, board, product)
        if not (for_throughput and pll):
            raise DoesNotFit(_missed_clock(product, board, options, chosen=clock is not None))
        lower_hz = reached_hz * _RETRY_MARGIN
        usable = lower_hz > max(LEAST_OUTPUT_HZ * 1.1, board.clock_hz)
        pll = Pll.at_most(lower_hz, input_hz=board.clock_hz) if usable else None


def top_verilog(model: Model, options: Options, board: Fpga, pll: Pll | None = None) -> str:
    heading = render(
        "top_level.v.j2",
        model=model,
        name=options.name,
        board=board,
        clock_hz=pll.output_hz if pll else board.clock_hz,
        baud=protocol.BAUD,
    )
    return heading + emission.module(TopLevel(model, options, board, pll), f"{options.name}_top")


def _sources(
    model: Model, options: Options, board: Fpga, pll: Pll | None, pins: str
) -> dict[str, str | bytes]:
    leds = len(board.led_pins)
    ports = {"clk": board.clock_pin, "rx": board.rx_pin, "tx": board.tx_pin}
    ports |= {f"leds[{n}]" if leds > 1 else "leds": pin for n, pin in enumerate(board.led_pins)}
    ports |= {f"high{n}": pin for n, pin in enumerate(board.high_pins)}
    return {
        f"{options.name}_top.v": top_verilog(model, options, board, pll),
        f"{options.name}.{pins}": render("pins.j2", board=board, ports=ports),
    }


def _vivado_project(model: Model, board: Fpga, estimate: Fit) -> Product:
    name = estimate.options.name
    files = _sources(model, estimate.options, board, None, "xdc")
    files[f"{name}.tcl"] = render("vivado.tcl.j2", name=name, board=board)
    return Product(
        files=files, main=f"{name}.tcl", fit=estimate, measured=False, clock_hz=board.clock_hz
    )


def _synthesise(shop: Workshop, board: Fpga, estimate: Fit) -> None:
    name = shop.name
    script = [
        f"read_verilog {name}_top.v",
        f"synth_{board.family} -top {name}_top"
        + " -dsp" * (board.family == "ice40" and board.dsps > 0),
        "write_json netlist.json",
        f"write_verilog -noattr {name}_netlist.v",
    ]
    if any(use.what == CELLS and use.needed > _MOST_OPTIMISED_CELLS for use in estimate.uses):
        shop.put({"quick.abc": synthesis.QUICK_MAPPING})
        script.insert(0, "scratchpad -set abc9.script quick.abc")
    shop.run("yosys", "-p", "; ".join(script), doing=f"Synthesising {_FIRST_RUN}")


def _route(shop: Workshop, model: Model, estimate: Fit, board: Fpga, pll: Pll | None) -> Product:
    flow, options, name = _FLOWS[board.family], estimate.options, shop.name
    clock_hz = pll.output_hz if pll else board.clock_hz
    sources = _sources(model, options, board, pll, flow.pins)
    shop.put(sources)
    _synthesise(shop, board, estimate)
    for seed in _SEEDS:
        usage = _place(shop, options, board, clock_hz, seed)
        if not _NEAR_MISS * clock_hz < (usage.clock_hz or 0) < clock_hz:
            break
    fit = _measured_fit(usage, options, board)
    return Product(
        files={**sources, f"{name}_netlist.v": shop.get(f"{name}_netlist.v")},
        main=f"{name}.{flow.image}",
        fit=fit,
        measured=True,
        clock_hz=clock_hz,
        max_clock_hz=int(usage.clock_hz or 0),
    )


def _place(shop: Workshop, options: Options, board: Fpga, hz: int, seed: int) -> synthesis.Usage:
    nextpnr = f"nextpnr-{board.family}"
    try:
        shop.run(
            nextpnr,
            *_arguments(_FLOWS[board.family].place, board, shop.name),
            *("--json", "netlist.json", "--report", "report.json", "--seed", str(seed)),
            *("--freq", f"{hz / 1e6:.6f}", "--timing-allow-fail"),
            # The newer router takes under half as long over an iCE40 full of adders.
            *("--router", "router2") * (options.arch == "parallel" and board.family == "ice40"),
            doing=f"Placing and routing {_FIRST_RUN}",
        )
    except ToolError:
        _refuse_if_too_big(shop.log(nextpnr), options, board)
        raise
    return synthesis.read_report(shop.folder / "report.json", board.family)


def _pack(shop: Workshop, board: Fpga, routed: Product) -> Product:
    flow = _FLOWS[board.family]
    arguments = _arguments(flow.pack, board, shop.name)
    shop.run(flow.packer, *arguments, doing="Packing the bitstream")
    return replace(routed, files={routed.main: shop.get(routed.main), **routed.files})


def _arguments(pattern: str, board: Fpga, name: str) -> list[str]:
    flow = _FLOWS[board.family]
    names = {"pins": f"{name}.{flow.pins}", "routed": "routed", "image": f"{name}.{flow.image}"}
    return [argument.format(**vars(board), **names) for argument in pattern.split()]


def _measured_fit(usage: synthesis.Usage, options: Options, board: Fpga) -> Fit:
    """Raises `DoesNotFit` if the board is too small."""
    fit = fpga_fit(options, board, cells=usage.cells, block_rams=usage.block_rams, dsps=usage.dsps)
    fit.require()
    return fit


def _refuse_if_too_big(log: str, options: Options, board: Fpga) -> None:
    """nextpnr writes no report when it fails, but its log has the same counts."""
    used = {kind: int(count) for kind, count in re.findall(r"(\w+): +(\d+)/ *\d+ +\d+%", log)}
    usage = synthesis.usage_of(used, board.family)
    _measured_fit(usage, options, board)
    if synthesis.NO_ROOM.search(log):
        raise DoesNotFit(
            f"the model does not fit {board.name}: its {usage.cells:,} logic cells of "
            f"{board.cells:,} leave too little room to place and route them; "
            f"use fewer --hidden neurons or --bits, or train it with --board {board.source}"
        )


def _missed_clock(product: Product, board: Fpga, options: Options, *, chosen: bool) -> str:
    cures = ["use a lower --clock"] * chosen
    if options.arch == "parallel":
        cures += ["use more --stages", "use --arch serial"]
    else:
        cures += ["use fewer --lanes"] * (options.lanes > 1) + ["train with fewer --bits"]
    return (
        f"the design misses its clock on {board.name}: it needs {product.clock_hz / 1e6:g} MHz "
        f"and reaches {(product.max_clock_hz or 0) / 1e6:.1f} MHz; {', or '.join(cures)}"
    )
