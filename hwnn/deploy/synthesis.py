"""A core's size and clock rate, as Yosys and nextpnr measure them."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hwnn import tools
from hwnn.errors import DoesNotFit, InputError, ToolError, one_of


@dataclass(frozen=True)
class Family:
    synth: str
    devices: Mapping[str, str]
    """nextpnr's options for each device. The first is the default."""
    cells: tuple[str, ...]
    """What the tools call a logic cell."""
    block_rams: Mapping[str, float]
    """What they call a block RAM, and how many of a board's each counts as."""
    dsps: Mapping[str, float]
    pins: str = ""
    """Where nextpnr will not choose pins by itself, those of the two-pin harness."""


FAMILIES = {
    "ice40": Family(
        "synth_ice40",
        {"up5k": "--up5k --package sg48", "hx8k": "--hx8k --package ct256"},
        ("ICESTORM_LC",),
        {"ICESTORM_RAM": 1},
        {"ICESTORM_DSP": 1},
    ),
    "ecp5": Family(
        "synth_ecp5",
        {size: f"--{size} --package CABGA381" for size in ("85k", "45k", "25k")},
        ("TRELLIS_COMB",),
        {"DP16KD": 1},
        {"MULT18X18D": 1},
    ),
    "gowin": Family(
        "synth_gowin -noiopads",
        {"gw1nr-9": "--device GW1NR-LV9QN88PC6/I5 --vopt family=GW1N-9C"},
        ("LUT4",),
        {"BSRAM": 1},
        {"MULT9X9": 0.5, "MULT18X18": 1, "MULT36X36": 4},
        'IO_LOC "clk" 52;\nIO_LOC "feed" 18;\n',
    ),
    "xilinx7": Family(
        "synth_xilinx -flatten -noiopad",
        {},
        ("LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6", "INV"),
        {"RAMB18E1": 1, "RAMB36E1": 2},
        {"DSP48E1": 1},
    ),
}

NO_ROOM = re.compile(r"(?i)unable to (place|find (a )?legal placement)|failed to route")
"""What nextpnr says of a design that has few enough cells, and still does not fit."""

# The mapping step of ABC9's script alone. The steps before it can take hours on a dense network.
QUICK_MAPPING = "&if -W 250 -v\n"


@dataclass(frozen=True, kw_only=True)
class Usage:
    cells: int
    """Packed logic cells; LUTs on Xilinx 7, which nextpnr does not pack."""
    block_rams: int
    dsps: int
    clock_hz: float | None = None
    """The fastest rate of the slowest clock, once placed and routed."""


def needs(family: str) -> tuple[str, ...]:
    """The keys of `tools.TOOLS` that `synthesise` runs for a family."""
    return ("yosys", f"nextpnr-{family}") if FAMILIES[family].devices else ("yosys",)


def read_report(path: Path, family: str) -> Usage:
    """The figures in a file that nextpnr's `--report` wrote."""
    report = json.loads(path.read_bytes())
    used = {name: count["used"] for name, count in report["utilization"].items()}
    rates = [clock["achieved"] * 1e6 for clock in report["fmax"].values()]
    return replace(usage_of(used, family), clock_hz=min(rates, default=None))


def synthesise(
    verilog: str,
    top: str,
    *,
    family: str = "ice40",
    device: str | None = None,
    place: bool = False,
    infer_dsps: bool = False,
    quick: bool = False,
    timeout: float = 1800,
) -> Usage:
    """Measure the module `top`, which may have more ports or cells than the device.

    `place` also finds its clock rate between registers at every port, which are not counted, and
    raises `DoesNotFit` if the device is too small. `infer_dsps` lets Yosys put products in an
    UP5K's DSP blocks, as it does unasked on other chips. `quick` maps logic without optimising it.
    """
    chip = FAMILIES[one_of("the family", family, FAMILIES)]
    if (place or device) and not chip.devices:
        raise InputError(f"nextpnr cannot place {family}; ask only for its size")
    if chip.devices:
        device = one_of("the device", device or next(iter(chip.devices)), chip.devices)
    if not re.fullmatch(r"[A-Za-z_][\w$]*", top, re.ASCII):
        raise InputError(f"{top!r:.40} is not the name of a Verilog module")
    with TemporaryDirectory(prefix="hwnn-") as scratch:
        flow = _Flow(Path(scratch), family, timeout)
        flow.write("core.v", verilog)
        flow.write("quick.abc", QUICK_MAPPING)
        flow.yosys(
            *["scratchpad -set abc9.script quick.abc"] * quick,
            "read_verilog core.v",
            f"{chip.synth} -top {top}" + " -dsp" * (infer_dsps and family == "ice40"),
            "write_json core.json",
            *[f"delete -port {top}/x:*", "write_json portless.json"] * bool(chip.pins),
        )
        if not device:
            cells = flow.module(top)["cells"].values()
            return usage_of(Counter(cell["type"] for cell in cells), family)
        netlist = "portless.json" if chip.pins else "core.json"
        usage = replace(flow.nextpnr(device, netlist, "--pack-only"), clock_hz=None)
        return replace(usage, clock_hz=flow.clock_rate(top, device)) if place else usage


def usage_of(counts: Mapping[str, int], family: str) -> Usage:
    chip = FAMILIES[family]
    cells, block_rams, dsps = (
        ceil(sum(counts.get(name, 0) * worth for name, worth in kinds.items()))
        for kinds in (dict.fromkeys(chip.cells, 1), chip.block_rams, chip.dsps)
    )
    return Usage(cells=cells, block_rams=block_rams, dsps=dsps)


@dataclass(frozen=True)
class _Flow:
    """The tools at work in one folder. YoWASP is given only paths inside it."""

    folder: Path
    family: str
    timeout: float

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, "utf-8")

    def module(self, top: str) -> dict[str, Any]:
        return json.loads((self.folder / "core.json").read_bytes())["modules"][top]

    def yosys(self, *script: str) -> None:
        self._run("yosys", "-q", "-p", "; ".join(script))

    def nextpnr(self, device: str, netlist: str, *options: str) -> Usage:
        chosen = FAMILIES[self.family].devices[device].split()
        files = ["--json", netlist, "--report", "report.json"]
        self._run(f"nextpnr-{self.family}", "-q", *chosen, *files, *options)
        return read_report(self.folder / "report.json", self.family)

    def clock_rate(self, top: str, device: str) -> float | None:
        core = self.module(top)
        self.write("harness.v", _harness(core["ports"]))
        synth = f"{FAMILIES[self.family].synth.removesuffix(' -noiopads')} -top harness"
        self.yosys("read_verilog harness.v", synth, "write_json harness.json")
        # The core goes in as it was mapped, so that the size and the rate are of one netlist.
        netlist = json.loads((self.folder / "harness.json").read_bytes())
        netlist["modules"]["measured"] = {**core, "attributes": {}}
        self.write("harness.json", json.dumps(netlist))
        self.write("pins.cst", FAMILIES[self.family].pins)
        pins = ["--vopt", "cst=pins.cst"] * bool(FAMILIES[self.family].pins)
        self.nextpnr(device, "harness.json", *pins, "--pack-only")
        report = json.loads((self.folder / "report.json").read_bytes())
        for name, count in report["utilization"].items():
            if count["used"] > count["available"]:
                raise DoesNotFit(
                    f"placing {top} takes {count['used']:,} {name} and the {device} has "
                    f"{count['available']:,}; choose a larger device or a smaller model"
                )
        try:
            routed = self.nextpnr(
                device, "harness.json", *pins, "--timing-allow-fail", "--seed", "1"
            )
        except ToolError as error:
            if not NO_ROOM.search(str(error)):
                raise
            raise DoesNotFit(
                f"{top} fills the {device} too tightly to be placed; "
                "choose a larger device or a smaller model"
            ) from None
        return routed.clock_hz

    def _run(self, tool: str, *arguments: str) -> None:
        tools.run([tools.require(tool), *arguments], cwd=self.folder, timeout=self.timeout)


def _harness(ports: Mapping[str, Any]) -> str:
    """A module of two pins that feeds a core from a shift register and registers what it gives."""
    widths = {"input": 0, "output": 0}
    declarations, connections = [], []
    for name, port in ports.items():
        direction, width, source = port["direction"], len(port["bits"]), "clk"
        if name != "clk":
            source = f"{direction}s[{widths[direction]} +: {width}]"
            widths[direction] += width
        declarations.append(f"{direction} [{width - 1}:0] \\{name} ")
        connections.append(source)
    return f"""
(* blackbox *) module measured({", ".join(declarations)}); endmodule
module harness(input clk, input feed);
  reg [{widths["input"]}:0] inputs;
  wire [{widths["output"] - 1}:0] outputs;
  (* keep *) reg [{widths["output"] - 1}:0] held;
  always @(posedge clk) begin
    inputs <= {{inputs, feed}};
    held <= outputs;
  end
  measured core({", ".join(connections)});
endmodule
"""
