"""From an Amaranth component to one Verilog-2005 module that a person can read.

Amaranth's own back end goes through Yosys, whose first run takes longer than all the rest of
`hwnn make`, and whose output is a netlist of numbered wires. This prints the syntax tree instead.
"""

from hwnn.hdl.emission.design import Pin, pins
from hwnn.hdl.emission.printer import module

__all__ = ["Pin", "module", "pins"]
