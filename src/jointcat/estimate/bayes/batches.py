"""The model at many sets of coefficients, a few to a call where the data are small."""

from collections.abc import Callable, Iterator

import numpy as np

from jointcat.arrays import Array
from jointcat.data.clusters import BLOCK_CELLS, Block
from jointcat.model.joint import Model, State


def batched(model: Model, block: Block, thetas: Array, read: Callable[[State], Array]) -> Iterator[Array]:
    """What `read` gives (..., clusters) at thetas (m, size), in pieces (..., points, clusters)."""
    n = len(block.weight)
    step = max(1, int(BLOCK_CELLS / (block.y.size * model.kernel.width)))
    for start in range(0, len(thetas), step):
        part = thetas[start : start + step]
        if len(part) == 1:
            values = read(model.at(part[0], block))
        else:
            values = read(model.at(part.T.repeat(n, axis=1), block.take(np.arange(len(part) * n) % n)))
        yield values.reshape(*values.shape[:-1], len(part), n)
