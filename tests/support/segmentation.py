"""Masks that are hard to label, and growth by its definition."""

import numpy as np
import scipy.ndimage as ndi

import voxelmill as vm
from support.checks import least_memory

# The share of random voxels at which one object starts to span the image, by connectivity.
PERCOLATION = {2: [0.593, 0.407], 3: [0.312, 0.137, 0.098]}


def structure(ndim, connectivity=None):
    return ndi.generate_binary_structure(ndim, connectivity or ndim)


def scipy_labels(mask, connectivity=None):
    return ndi.label(mask, structure(mask.ndim, connectivity), np.uint32)[0]


def blobs(shape, sigma, share, seed=0):
    """A mask of smooth, branching objects that cover `share` of it."""
    field = ndi.gaussian_filter(np.random.default_rng(seed).random(shape), sigma)
    return field > np.quantile(field, 1 - share)


def spiral(size):
    """One path, a voxel wide, from a corner to the centre."""
    mask = np.zeros((size, size), bool)
    for near in range(0, size // 2, 2):
        far = size - 1 - near
        mask[near, max(near - 2, 0) : far + 1] = mask[near : far + 1, far] = True
        mask[far, near : far + 1] = mask[near + 2 : far + 1, near] = True
    return mask


def nuclei(shape, count, sigma=3, seed=0):
    rng = np.random.default_rng(seed)
    points = np.zeros(shape)
    points[tuple(rng.integers(0, length, count) for length in shape)] = 1
    spots = ndi.gaussian_filter(points, sigma)
    return rng.poisson(100 + 2000 * spots / spots.max()).astype(np.uint16)


def grown(labels, mask):
    """Steps to all neighbours and across faces in turn, until neither changes anything."""
    labels = np.where(mask, labels, 0).astype(np.uint32)
    while True:
        before = np.count_nonzero(labels)
        for connectivity in (mask.ndim, 1):
            cells = structure(mask.ndim, connectivity)
            highest = ndi.maximum_filter(labels, footprint=cells, mode="constant")
            labels = np.where(mask & (labels == 0), highest, labels)
        if np.count_nonzero(labels) == before:
            return labels


def tilings(image, count=3, max_tiles=300):
    """Compute whole, and then under `count` budgets that each give more tiles than the last."""
    yield image.compute()
    budget, least, found = vm.plan(image).device_bytes, least_memory(image), []
    tiles = vm.last_run().tiles
    while budget > least:
        budget = max(int(0.6 * budget), least)
        with vm.using(memory=budget):
            planned = vm.plan(image).tiles
        if planned > max_tiles and found:
            break
        if planned > tiles:
            tiles = planned
            found.append(budget)
    assert found, "the image is too small to be tiled"
    for place in sorted({round(at) for at in np.linspace(len(found) - 1, 0, count)}):
        with vm.using(memory=found[place]):
            result = image.compute()
        assert vm.last_run().device_bytes <= found[place]
        yield result


def matches(truth, found):
    """The pairs of objects with an IoU over 0.5, and the objects in both images together."""
    pairs, shared = np.unique(truth.astype(np.int64) << 32 | found, return_counts=True)
    ours, theirs = pairs & 0xFFFFFFFF, pairs >> 32
    union = np.bincount(truth.ravel())[theirs] + np.bincount(found.ravel())[ours] - shared
    objects = np.count_nonzero(np.unique(ours)) + np.count_nonzero(np.unique(theirs))
    return np.count_nonzero((ours > 0) & (theirs > 0) & (2 * shared > union)), objects


def f1(truth, found):
    right, objects = matches(truth, found)
    return 2 * right / objects


def balls(counts, radius, pitch=3.2, steps=None, seed=0):
    """Labels of jittered balls on a grid, `pitch` radii apart. Their radii vary by a sixth."""
    rng = np.random.default_rng(seed)
    cell = np.ceil(pitch * radius / np.array(steps or [1] * len(counts))).astype(int)
    offsets = (np.moveaxis(np.indices(cell), 0, -1) - (cell - 1) / 2) * (steps or 1)
    labels = np.zeros(cell * counts, np.uint32)
    for label, place in enumerate(np.ndindex(*counts), 1):
        jitter = rng.uniform(-1, 1, len(counts)) * radius * (pitch / 2 - 1.2)
        is_inside = np.linalg.norm(offsets - jitter, axis=-1) < radius * rng.uniform(0.85, 1.15)
        labels[tuple(map(slice, cell * place, cell * place + cell))] = label * is_inside
    return labels


def photographed(labels, contrast=200, light=1, spread=0.3, seed=0):
    """Blurred objects of unequal brightness on a background of 100, with shot noise."""
    rng = np.random.default_rng(seed)
    brightness = contrast * rng.uniform(1 - spread, 1 + spread, labels.max() + 1)
    scene = ndi.gaussian_filter(np.where(labels, brightness[labels], 0), 1)
    return rng.poisson((100 + scene) * light).astype(np.uint16)
