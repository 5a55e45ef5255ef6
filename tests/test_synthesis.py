"""Measuring with Yosys and nextpnr, and the parallel core's cost model against them."""

import pytest
from support import random_model

from hwnn import hdl
from hwnn.deploy import synthesis
from hwnn.deploy.synthesis import synthesise
from hwnn.errors import DoesNotFit, InputError, ToolError
from hwnn.hdl import graph
from hwnn.options import Options

BOARDS = {"ice40": "icebreaker", "ecp5": "ulx3s", "gowin": "tangnano9k", "xilinx7": "arty"}
ADDER = "module add(input [{0}:0] a, b, output [{0}:0] y); assign y = a + b; endmodule"
BLOCKS = """
module blocks(input clk, input [7:0] at, input [15:0] a, b, output reg [15:0] q, output [31:0] y);
  reg [15:0] words [0:255];
  always @(posedge clk) if (a[0]) words[at] <= b; else q <= words[at];
  assign y = a * b;
endmodule
"""


def with_tools(*families):
    return [pytest.param(f, marks=pytest.mark.needs(*synthesis.needs(f))) for f in families]


@pytest.mark.parametrize(
    ("top", "options", "message"),
    [
        ("add", {"family": "cyclone"}, "family must be one of ice40"),
        ("add", {"device": "85k"}, "device must be one of up5k"),
        ("add", {"family": "xilinx7", "place": True}, "cannot place xilinx7"),
        ("add; stat", {}, "not the name of a Verilog module"),
    ],
)
def test_a_bad_request_is_refused_before_any_tool_runs(top, options, message):
    with pytest.raises(InputError, match=message):
        synthesise("not Verilog", top, **options)


def test_blocks_count_by_their_size():
    assert synthesis.usage_of({"RAMB18E1": 1, "RAMB36E1": 2}, "xilinx7").block_rams == 5
    assert synthesis.usage_of({"MULT9X9": 3, "MULT36X36": 1}, "gowin").dsps == 6


@pytest.mark.slow
@pytest.mark.needs("yosys")
def test_a_failing_tool_is_quoted():
    with pytest.raises(ToolError, match="syntax error"):
        synthesise("module add(; endmodule", "add", family="xilinx7")


@pytest.mark.slow
@pytest.mark.parametrize("family", with_tools("ice40", "ecp5", "gowin"))
def test_blocks_are_counted(family):
    usage = synthesise(BLOCKS, "blocks", family=family, infer_dsps=True)
    assert (usage.block_rams, usage.dsps, usage.clock_hz) == (1, 1, None)


@pytest.mark.slow
@pytest.mark.parametrize("family", with_tools("ice40", "gowin"))
def test_placing_gives_a_clock_rate_and_leaves_out_its_own_registers(family):
    usage = synthesise(ADDER.format(31), "add", family=family, place=True)
    assert 32 <= usage.cells <= 36
    assert 20e6 < usage.clock_hz < 400e6


@pytest.mark.slow
@pytest.mark.needs(*synthesis.needs("ice40"))
def test_a_design_too_large_to_place_says_so():
    wires = "module wires(input [5399:0] a, output [5399:0] y); assign y = a; endmodule"
    with pytest.raises(DoesNotFit, match="up5k has 5,280"):
        synthesise(wires, "wires", place=True)


@pytest.mark.slow
@pytest.mark.parametrize("family", with_tools(*BOARDS))
@pytest.mark.parametrize(("stages", "bare"), [(0, True), (3, False)])
def test_the_parallel_cost_is_within_a_tenth(family, stages, bare):
    shape = (8, 6, 4)
    model = random_model(
        21 + stages, task="classify", shape=shape, bits=4, activation="relu", density=0.8
    )
    options = Options.for_model(
        model, arch="parallel", stages=stages, bare=bare, board=BOARDS[family]
    )
    usage = synthesise(hdl.verilog(model, options), "net", family=family)
    assert hdl.cost(model, options).cells == pytest.approx(usage.cells, rel=0.1)
    assert usage.block_rams == usage.dsps == 0


@pytest.mark.slow
@pytest.mark.needs(*synthesis.needs("ice40"))
def test_a_parallel_core_routes_and_meets_the_clock_that_its_stages_were_chosen_for():
    model = random_model(2, task="classify", shape=(8, 6, 4), bits=4, activation="relu", density=1)
    options = Options(arch="parallel")
    assert graph.room(model, options) < 5280
    usage = synthesise(hdl.verilog(model, options), "net", place=True)
    assert usage.clock_hz >= 24e6
