"""Runs inside Icarus: cocotbext-axi sends the packets of a JSON file and checks the replies."""

import itertools
import json
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


async def watch_master(dut):
    """The rules that the sink does not check: an offered beat stays, and reset silences it."""
    offered = None
    while True:
        await RisingEdge(dut.clk)
        if dut.rst.value:
            assert not dut.m_axis_tvalid.value
            offered = None
            continue
        beat = (dut.m_axis_tvalid.value, dut.m_axis_tdata.value, dut.m_axis_tlast.value)
        assert offered in (None, beat)
        offered = beat if dut.m_axis_tvalid.value and not dut.m_axis_tready.value else None


@cocotb.test(timeout_time=500_000, timeout_unit="ns")
async def exchange(dut):
    plan = json.loads(Path("plan.json").read_text())
    dut.rst.value = 1
    Clock(dut.clk, 10, unit="ns").start(start_high=False)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
    chance = random.Random(0)
    for end in (source, sink):
        end.set_pause_generator(chance.random() < 0.4 for _ in itertools.count())
    await ClockCycles(dut.clk, 2)
    cocotb.start_soon(watch_master(dut))

    # The first attempt is cut off by a reset in mid-inference.
    for cut_off in (True, False):
        dut.rst.value = 0
        await ClockCycles(dut.clk, 2)
        for packet in plan["packets"]:
            source.send_nowait(bytes.fromhex(packet))
        if cut_off:
            await sink.recv()
            await ClockCycles(dut.clk, 3)
            source.clear()
            dut.rst.value = 1
            await ClockCycles(dut.clk, 2)
            sink.clear()
    for result in plan["results"]:
        assert bytes(await sink.recv()).hex() == result
    await ClockCycles(dut.clk, 200)
    assert sink.empty()
