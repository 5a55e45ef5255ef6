"""The simulated Cortex-M counts what runs, and faults where the chip would."""

import numpy as np
import pytest

from hwnn.engines.cortex import CortexM0, CortexM4
from hwnn.errors import VerificationError

pytestmark = pytest.mark.needs("arm-none-eabi-gcc", "unicorn")


def run(core, folder, instructions):
    source = folder / "program.s"
    source.write_text(f".syntax unified\n.global go\n.thumb_func\ngo: {instructions}; bx lr\n")
    return core().load([source], "go").measure(np.array([[3], [10]], "<u4"), 4)


def test_it_counts_short_long_and_conditional_instructions(tmp_path):
    loop = "ldr r0, [r0]; 1: mla r1, r1, r1, r1; subs r0, #1; it eq; moveq r2, r0; bne 1b"
    found = run(CortexM4, tmp_path, f"push {{r4, r5}}; {loop}; pop {{r4, r5}}")
    assert found.instructions.tolist() == [4 + 5 * 3, 4 + 5 * 10]
    assert (found.flash, found.stack) == (20, 8)


@pytest.mark.parametrize(
    ("core", "instructions"),
    [
        pytest.param(CortexM0, "subs r0, #1; ldr r0, [r0]", id="unaligned"),
        pytest.param(CortexM0, ".inst.w 0xfb200000", id="smlad"),
        pytest.param(CortexM4, "ldr r0, [r0, #4]", id="past the row"),
        pytest.param(CortexM4, "movs r0, #0; ldr r0, [r0]", id="null"),
        pytest.param(CortexM4, "mov r9, r0", id="r9 lost"),
        pytest.param(CortexM0, "sub sp, #4", id="sp lost"),
    ],
)
def test_a_fault_is_a_failed_verification(core, instructions, tmp_path):
    with pytest.raises(VerificationError, match="simulated Cortex-M"):
        run(core, tmp_path, instructions)
