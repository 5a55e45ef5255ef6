"""The only lowering from a float network to the integer model."""

from hwnn.quantize.grids import Grid, Scale, Widths, balanced_bits
from hwnn.quantize.inputs import Ranges, sample_rows
from hwnn.quantize.lowering import Lowering

__all__ = [
    "Grid",
    "Lowering",
    "Ranges",
    "Scale",
    "Widths",
    "balanced_bits",
    "sample_rows",
]
