"""Inputs and references for statistics and measurements."""

import numpy as np
from scipy import ndimage

import voxelmill as vm


def two_classes(seed, dtype, shape=(90, 113)):
    """Bright pixels on a darker background, scaled to suit the type."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    is_bright = random.random(shape) < random.uniform(0.1, 0.6)
    values = np.where(is_bright, random.normal(150, 25, shape), random.gamma(6, 6, shape))
    values = values.clip(0, 255) * {1: 1, 2: 17, 4: 3.3, 8: 1.7}[dtype.itemsize]
    return (values - (0 if dtype.kind == "u" else 90)).astype(dtype)


def blobs(seed, shape, dtype="u4"):
    """Labelled objects of many sizes, some of which reach the border."""
    noise = np.random.default_rng(seed).normal(size=shape)
    smooth = ndimage.gaussian_filter(noise, 1.5)
    return ndimage.label(smooth > 0.9 * smooth.std())[0].astype(dtype)


def in_tiles(call, memory):
    """What `call` gives under a budget, for an input that is larger than that."""
    with vm.using(memory=memory):
        result = call()
    assert vm.last_run().tiles > 2
    return result


def tissue(seed, shape, count, reach=np.inf, dtype="u4"):
    """Cells around `count` random points, which touch unless `reach` keeps them small."""
    random = np.random.default_rng(seed)
    seeds = np.zeros(shape, dtype)
    seeds.flat[random.choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    return seeds[tuple(nearest)] * (distance <= reach)


def assert_tables_equal(actual, expected):
    assert list(actual) == list(expected)
    for name, column in expected.items():
        np.testing.assert_array_equal(actual[name], column, err_msg=name, strict=True)
