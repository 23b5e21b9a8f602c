"""A short name for NumPy arrays; docstrings give their shapes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
