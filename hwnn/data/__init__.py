"""Users' files and arrays, as rows of numbers."""

from hwnn.data.arrays import as_dataset
from hwnn.data.dataset import Dataset

__all__ = ["Dataset", "as_dataset"]
