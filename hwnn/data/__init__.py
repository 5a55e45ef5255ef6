"""Users' files and arrays, as rows of numbers."""

from hwnn.data.arrays import as_dataset, column_names
from hwnn.data.dataset import Dataset, holds_classes
from hwnn.data.labels import LabelFinder
from hwnn.data.model_rows import read_rows
from hwnn.data.training_files import read_training

__all__ = [
    "Dataset",
    "LabelFinder",
    "as_dataset",
    "column_names",
    "holds_classes",
    "read_rows",
    "read_training",
]
