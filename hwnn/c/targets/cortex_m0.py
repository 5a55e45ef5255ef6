"""Cortex-M0 and M0+, whose instructions every other Cortex-M runs too."""

from hwnn.c.arm.target import GUARD, Cortex
from hwnn.c.arm.thumb import Thumb

TARGETS = [
    Cortex(
        title="Cortex-M0+, and any other Cortex-M",
        guard=GUARD,
        rank=21,
        chips=("cortex-m0", "cortex-m3"),
        core=Thumb,
        float_instructions=350,
    )
]
