"""The only lowering from a float network to the integer model."""

from hwnn.quantize.grids import Grid, Scale, Widths, balanced_bits
from hwnn.quantize.inputs import Ranges, choose_inputs, sample_rows
from hwnn.quantize.lowering import Lowering, lower

__all__ = [
    "Grid",
    "Lowering",
    "Ranges",
    "Scale",
    "Widths",
    "balanced_bits",
    "choose_inputs",
    "lower",
    "sample_rows",
]
