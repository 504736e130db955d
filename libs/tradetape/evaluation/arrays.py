"""The array types of this package. Axes are always in the order time, symbol, run."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]

# Returns that differ by less than this are the same return, whatever rounding says.
TIE = 1e-12
