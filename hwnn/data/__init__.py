"""Users' files and arrays, as rows of numbers."""

from hwnn.data.dataset import Dataset

__all__ = ["Dataset"]
