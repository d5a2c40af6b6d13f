from itertools import pairwise

import dask
import dask.array as da
import numpy as np


def in_blocks(array, bounds, known=True):
    """A Dask array of the rows between successive `bounds`, which may be equal."""
    parts = [array[start:stop] for start, stop in pairwise(bounds)]
    shapes = [(part.shape[0] if known else np.nan, *part.shape[1:]) for part in parts]
    blocks = [dask.delayed(part.copy)() for part in parts]
    return da.concatenate(
        [da.from_delayed(block, shape, meta=array[:0]) for block, shape in zip(blocks, shapes, strict=True)]
    )
