"""Runs inside Icarus: cocotbext-wishbone writes the rows of a JSON file and reads their results."""

import json
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.wishbone.driver import WBOp, WishboneMaster

SIGNALS = {
    **{name: f"{name}_i" for name in ("cyc", "stb", "we", "adr")},
    **{"datwr": "dat_i", "datrd": "dat_o", "ack": "ack_o"},
}
DONE, READING = 1, 3


@cocotb.test(timeout_time=500_000, timeout_unit="ns")
async def exchange(dut):
    plan, chance = json.loads(Path("plan.json").read_text()), random.Random(0)
    dut.rst.value = 1
    Clock(dut.clk, 10, unit="ns").start(start_high=False)
    await ClockCycles(dut.clk, 1)
    master = WishboneMaster(dut, "wb", dut.clk, signals_dict=SIGNALS)

    async def block(addresses, values=None):
        pairs = zip(addresses, values or [None] * len(addresses), strict=True)
        replies = await master.send_cycle([WBOp(*p, idle=chance.randrange(3)) for p in pairs])
        return None if values else [int(reply.datrd) for reply in replies]

    # The first row is cut off by a reset in mid-inference, which may last a single cycle.
    for row in (plan["rows"][-1], None):
        await ClockCycles(dut.clk, 1)
        dut.rst.value = 0
        if row:
            await block([READING] * len(row), row)
            dut.rst.value = 1
    assert await block([DONE]) == [0]
    for row, words in zip(plan["rows"], plan["results"], strict=True):
        await block([READING] * len(row), row)
        while await block([DONE]) == [0]:
            pass
        assert await block(plan["addresses"]) == words
