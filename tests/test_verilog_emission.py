"""The Verilog printer against Amaranth's simulator, on random logic that no core would have."""

import operator
import random

import pytest
from amaranth.hdl import Array, Cat, ClockDomain, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from hwnn import tools
from hwnn.hdl import emission

INPUT_BITS = 24
BINARY = [
    getattr(operator, name)
    for name in ["add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"]
]


class RandomLogic(wiring.Component):
    """`y` shows every wire and register."""

    def __init__(self, seed):
        self.random, self.m = random.Random(seed), Module()
        x = Signal(INPUT_BITS)
        self.values = [x[start : start + 6] for start in range(0, INPUT_BITS, 6)]
        registers = [self.signal() for _ in range(6)]
        self.values += registers
        wires = [self.signal() for _ in range(25)]
        for wire in wires:
            self.drive(self.m.d.comb, [wire])
            self.values.append(wire)
        self.drive(self.m.d.sync, registers, count=12)
        mixed = Signal(6, init=37)
        self.m.d.comb += mixed[:2].eq(self.value())
        self.m.d.sync += mixed[3:].eq(self.value())
        shown = Cat(*registers, *wires, mixed)
        super().__init__({"x": In(INPUT_BITS), "y": Out(len(shown))})
        self.m.d.comb += [x.eq(self.x), self.y.eq(shown)]

    def elaborate(self, platform):
        return self.m

    def signal(self):
        pick = self.random
        shape = Shape(pick.randint(1, 12), pick.random() < 0.5)
        name = pick.choice(["a", "b__c", "reg", "y", "top", "a_sum"])
        init = Const(pick.getrandbits(12), shape).value
        return Signal(shape, name=name, init=init, reset_less=pick.random() < 0.3)

    def part(self, value):
        low = self.random.randint(0, len(value))
        return value[low : self.random.randint(low, len(value))]

    def value(self, depth=3):
        pick = self.random
        if not depth or pick.random() < 0.15:
            number = Const(pick.choice([0, 1, -1, 3, pick.randint(-40, 40)]))
            return number if pick.random() < 0.2 else pick.choice(self.values)
        a, b = self.value(depth - 1), self.value(depth - 1)
        amount = pick.choice(self.values).as_unsigned()[: pick.randint(0, 2)]
        made = pick.choice(
            [lambda: pick.choice(BINARY)(a, b)] * 10
            + [lambda: pick.choice([~a, -a, abs(a), a.any(), a.all(), a.xor(), a.as_unsigned()])]
            * 4
            + [
                lambda: Cat(a, b == 1).as_signed(),
                lambda: Cat(a, b),
                lambda: Cat(self.part(a), b),
                lambda: self.part(a).replicate(3),
                lambda: Mux(amount, a, b),
                lambda: Mux(a, b, self.value(depth - 1)),
                lambda: a >> amount,
                lambda: a << amount,
                lambda: a.bit_select(amount, pick.randint(1, 3)),
                lambda: Const(pick.getrandbits(4), 4).bit_select(amount, 1),
                lambda: a.word_select(amount, 2),
                lambda: Value.cast(Array([a, b, 5])[amount]),
                lambda: Cat(a, 1) % 3 + Cat(b, 1) // 5,
            ]
        )()
        return made[:20] if len(made) > 20 else made

    def drive(self, domain, signals, count=1, depth=2):
        pick, m = self.random, self.m
        for _ in range(count):
            kind = pick.random() if depth else 1
            if kind < 0.2:
                for branch in [m.If, m.Elif][: pick.randint(1, 2)]:
                    with branch(self.value(1).as_unsigned()):
                        self.drive(domain, signals, pick.randint(0, 2), depth - 1)
                with m.Else():
                    self.drive(domain, signals, pick.randint(0, 1), depth - 1)
            elif kind < 0.3:
                with m.Switch(Cat(self.value(1), Const(0, 3))[:3]):
                    for patterns in ([0], ["1-0", 3], ["-0-"]):
                        with m.Case(*patterns):
                            self.drive(domain, signals, 1, depth - 1)
            else:
                first, second = pick.choice(signals), pick.choice(signals)
                target = pick.choice([first, first, self.part(first), Cat(first[1:], second[0])])
                domain += target.eq(self.value())


def in_amaranth(logic, steps):
    m, seen = Module(), []
    m.domains.sync = sync = ClockDomain()
    m.submodules.logic = logic

    async def bench(ctx):
        for reset, x in steps:
            ctx.set(sync.rst, reset)
            ctx.set(logic.x, x)
            seen.append(ctx.get(logic.y))
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return seen


def in_icarus(logic, steps, folder):
    lines = [f'rst = {r}; x = {x}; #1 $display("%h", y); clk = 1; #1 clk = 0;' for r, x in steps]
    bench = f"""
        module bench;
          reg clk = 0, rst;
          reg [{INPUT_BITS - 1}:0] x;
          wire [{len(logic.y) - 1}:0] y;
          top top(.clk(clk), .rst(rst), .x(x), .y(y));
          initial begin {" ".join(lines)} end
        endmodule
    """
    (folder / "top.v").write_text(emission.module(logic, "top") + bench)
    tools.run([tools.require("iverilog"), "-g2005", "-o", "top.vvp", "top.v"], cwd=folder)
    printed = tools.run([tools.require("vvp"), "top.vvp"], cwd=folder).stdout
    return [int(word, 16) for word in printed.split()]


@pytest.mark.needs("iverilog", "vvp")
@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_logic_means_the_same_in_verilog(seeds, tmp_path):
    for seed in seeds:
        pick = random.Random(seed)
        steps = [(int(pick.random() < 0.1), pick.getrandbits(INPUT_BITS)) for _ in range(30)]
        expected = in_amaranth(RandomLogic(seed), steps)
        assert in_icarus(RandomLogic(seed), steps, tmp_path) == expected, seed


def test_what_has_no_verilog_is_refused():
    logic = RandomLogic(0)
    logic.m.d.comb += logic.y.eq(logic.x // logic.x)
    with pytest.raises(NotImplementedError, match="//"):
        emission.module(logic, "top")
