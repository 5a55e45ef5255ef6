"""How long cells take, in nanoseconds on an iCE40 UP5K. Other chips keep about these ratios."""

WIRE = 2.6
"""A typical route from one cell to another."""
LUT = WIRE + 1.2
"""From one cell's output to the next cell's."""
GATE = LUT / 2
"""Through a gate, which may well share a LUT with its neighbour."""
INTO_CARRY = WIRE + 0.65
CARRY = 0.35
"""Along a chain by one cell, with its share of the step between tiles."""
OUT_OF_CARRY = 1.5
REGISTER = WIRE + 2.6
"""What a stage loses at its two ends."""

PACE = {"ice40": 1.0, "gowin": 1.2, "ecp5": 2.0, "xilinx7": 3.0}
"""How many times as fast as an UP5K the slowest common chip of each family is, at least."""
