"""Models trained elsewhere: scikit-learn estimators and ONNX files."""

from hwnn.importers.conversion import Conversion
from hwnn.importers.matching import read_original
from hwnn.importers.original import Original

__all__ = ["Conversion", "Original", "read_original"]
