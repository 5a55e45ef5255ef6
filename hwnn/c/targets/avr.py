"""8-bit AVRs, with and without a multiplier. The instructions are in `hwnn.c.avr`."""

import zlib
from dataclasses import dataclass

import numpy as np

from hwnn.board import Microcontroller
from hwnn.c.avr.assembly import Code
from hwnn.c.avr.encoding import row_encoder
from hwnn.c.avr.frame import Routine
from hwnn.c.avr.listing import listing
from hwnn.c.avr.network import Network, dot_product, network
from hwnn.c.plan import Plan
from hwnn.c.tables import sketch_flash
from hwnn.c.target import Cost, Target, render
from hwnn.model import Ints

_CALL_CYCLES, _CALL_BYTES = 16, 12
"""The caller's share: loading three pointers, and a call through wrappers that may not inline."""
_UNROLLED_CHANNEL_BYTES = 32
_MOST_STACK = 16_384
_FAR_CHIPS = ("atmega1284p", "atmega2560")
"""Those with more than 64 KB of flash."""


@dataclass(kw_only=True)
class Avr(Target):
    title: str
    guard: str
    rank: int
    chips: tuple[str, ...]
    multiplier: bool
    usual_flash: int
    """What kernels are chosen for, unless a board of this family is named."""
    most_flash: int
    float_cycles: int
    """avr-libc's slowest conversion, product and sum, as simulated, with a margin."""

    def code(self, plan: Plan) -> str:
        weights = sum(np.count_nonzero(stage.layer.weights) for stage in plan.stages)
        if weights <= 4 * self.most_flash:
            main = self._network(plan).routine
            if main.code.flash <= self.most_flash and main.stack <= _MOST_STACK:
                routines = {"network": main, **self._helpers(plan, main)}
                texts = {key: listing(r.code, plan.name.upper()) for key, r in routines.items()}
                # The tag keeps two different models of one name apart in a program.
                tag = f"{zlib.crc32(''.join(texts.values()).encode()):08x}"
                return render("c_avr.h.j2", plan, routines=texts, tag=tag)
        return f'#error "{plan.name} is too big for this chip; train it with --board"\n'

    def cost(self, plan: Plan, chip: str, codes: Ints | None) -> Cost:
        built = self._network(plan)
        code, far = built.routine.code, chip in _FAR_CHIPS
        cycles = code.cycles + _CALL_CYCLES + far * (code.far_cycles + 2)
        return Cost(
            flash=code.flash + _CALL_BYTES + far * 2 * code.far_words,
            ram=built.routine.stack + 2 + (chip == "atmega2560"),
            cycles=cycles,
            mean_cycles=None if codes is None else _mean(plan, code, cycles, codes),
            float_cycles=self.float_cycles * plan.gives_value,
            kernels=built.kernels,
        )

    def _helpers(self, plan: Plan, main: Routine) -> dict[str, Routine]:
        routines = {}
        if plan.learner:
            routines["dot"] = dot_product(plan, multiplier=self.multiplier)
        if plan.model.reading_bits == 16:
            routines["encode_row_float"] = row_encoder(plan.model, floats=True)
            if not 0 < _unrolled_bytes(plan) <= self._room(plan) - main.code.flash:
                routines["encode_row"] = row_encoder(plan.model, floats=False)
        return routines

    def _network(self, plan: Plan) -> Network:
        room, spare = self._room(plan), _unrolled_bytes(plan)
        return network(plan, multiplier=self.multiplier, flash=room, spare=spare)

    def _room(self, plan: Plan) -> int:
        board = plan.options.board
        flash = self.usual_flash
        if isinstance(board, Microcontroller) and board.chip in self.chips:
            flash = board.flash - board.runtime_flash
        return flash - sketch_flash(plan)


def _unrolled_bytes(plan: Plan) -> int:
    return _UNROLLED_CHANNEL_BYTES * len(plan.model.inputs) * plan.unrolls_encoding


def _mean(plan: Plan, code: Code, worst: int, codes: Ints) -> float:
    zeros = [(values == 0).mean(axis=0) for values in plan.values(codes)]
    saved = sum((zeros[s.stage - 1][s.positions] * s.cycles).sum() for s in code.savings)
    mean = float(worst - saved)
    if plan.model.task == "recall":
        most = plan.model.max_steps
        changes = np.asarray(plan.model.run(codes).answers)
        mean *= np.minimum(changes + 1, most).mean() / most
    return mean


# With RAMPD, the page of a far table would also move every access to RAM through Z.
_CORE = "defined(__AVR_HAVE_LPMX__) && defined(__AVR_HAVE_SPH__) && !defined(__AVR_HAVE_RAMPD__)"
TARGETS = [
    Avr(
        title="ATmega",
        guard=f"{_CORE} && defined(__AVR_HAVE_MUL__)",
        rank=10,
        chips=("atmega328p", "atmega168", "atmega32u4", "atmega644p", *_FAR_CHIPS),
        multiplier=True,
        usual_flash=32_256 - 1_500,  # an Uno, less its Arduino core
        most_flash=256 * 1024,
        float_cycles=640,
    ),
    Avr(
        title="ATtiny",
        guard=_CORE,
        rank=11,
        chips=("attiny84", "attiny85"),
        multiplier=False,
        usual_flash=7 * 1024,
        most_flash=16 * 1024,
        float_cycles=860,
    ),
]
