"""The iCE40's PLL, in simple feedback mode. The limits are those of its data sheet."""

from dataclasses import dataclass
from itertools import product

from amaranth.hdl import Instance, Module, Signal
from amaranth.lib.cdc import FFSynchronizer

from hwnn.errors import InputError

LEAST_OUTPUT_HZ = 16_000_000
_MOST_OUTPUT_HZ = 275_000_000
_FILTER_STEPS_HZ = (17e6, 26e6, 44e6, 66e6, 101e6)


@dataclass(frozen=True)
class Pll:
    input_hz: int
    divr: int
    divf: int
    divq: int

    @classmethod
    def at_most(cls, output_hz: float, *, input_hz: int) -> "Pll":
        """The setting that comes nearest to `output_hz` without passing it."""
        settings = (
            cls(input_hz, *dividers) for dividers in product(range(16), range(128), range(1, 7))
        )
        usable = [pll for pll in settings if pll._is_legal and pll.output_hz <= output_hz]
        if not usable or output_hz > _MOST_OUTPUT_HZ:
            raise InputError(
                f"the PLL cannot make {output_hz / 1e6:g} MHz from {input_hz / 1e6:g} MHz; "
                "give a --clock from 17 to 275"
            )
        return max(usable, key=lambda pll: pll.output_hz)

    @property
    def detector_hz(self) -> float:
        return self.input_hz / (self.divr + 1)

    @property
    def output_hz(self) -> int:
        return round(self.detector_hz * (self.divf + 1) / 2**self.divq)

    @property
    def _is_legal(self) -> bool:
        return (
            10e6 <= self.detector_hz <= self.input_hz <= 133e6
            and 533e6 <= self.detector_hz * (self.divf + 1) <= 1066e6
            and self.output_hz >= LEAST_OUTPUT_HZ
        )


def pll_clock(m: Module, pll: Pll, kind: str, source: Signal, clock: Signal) -> Signal:
    """Drive `clock` from `source`. Return a signal that is high once the PLL has locked."""
    lock, locked = Signal(), Signal()
    m.submodules.pll = Instance(
        f"SB_PLL40_{kind.upper()}",
        ("i", "PACKAGEPIN" if kind == "pad" else "REFERENCECLK", source),
        p_FEEDBACK_PATH="SIMPLE",
        p_DIVR=pll.divr,
        p_DIVF=pll.divf,
        p_DIVQ=pll.divq,
        p_FILTER_RANGE=1 + sum(pll.detector_hz >= step for step in _FILTER_STEPS_HZ),
        i_RESETB=1,
        i_BYPASS=0,
        o_PLLOUTGLOBAL=clock,
        o_LOCK=lock,
    )
    m.submodules.lock = FFSynchronizer(lock, locked)
    return locked
