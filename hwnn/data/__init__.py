"""Users' files and arrays, as rows of numbers."""

from hwnn.data.arrays import as_dataset, column_names
from hwnn.data.dataset import MOST_INFERRED_CLASSES, SUPERVISED, Dataset, holds_classes
from hwnn.data.labels import LabelFinder, labels_from
from hwnn.data.model_rows import read_rows, read_test
from hwnn.data.training_files import read_training

__all__ = [
    "MOST_INFERRED_CLASSES",
    "SUPERVISED",
    "Dataset",
    "LabelFinder",
    "as_dataset",
    "column_names",
    "holds_classes",
    "labels_from",
    "read_rows",
    "read_test",
    "read_training",
]
