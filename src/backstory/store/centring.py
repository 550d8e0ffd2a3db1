"""Centre a query's vector on the bank, as `VectorQuery` asks of every back end."""

import numpy as np
from numpy.typing import NDArray

SAMPLE = 1000  # vectors that stand for a bank as a whole


def less_common(
    vector: NDArray[np.float32], total: NDArray[np.float32], count: int
) -> NDArray[np.float32]:
    """Without what a sample of the bank's vectors, given as their sum, have in common."""
    return vector - total / np.float32(count + SAMPLE // 10)  # a few say little about that
