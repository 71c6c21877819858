"""What the networks of Cellpose and StarDist give for known objects, and scores for labels."""

import numpy as np
import scipy.ndimage as ndi
import tifffile

import voxelmill as vm


def f1(found, truth, iou=0.5):
    """The F1 of the objects that match at an IoU above `iou`, which is at least a half."""
    pairs, shared = np.unique(np.int64(found) << 32 | np.int64(truth), return_counts=True)
    one, other = pairs >> 32, pairs & 0xFFFFFFFF
    sizes = [np.bincount(labels, shared) for labels in (one, other)]
    matches = (one > 0) & (other > 0) & (shared > iou * (sizes[0][one] + sizes[1][other] - shared))
    return 2 * matches.sum() / sum(np.count_nonzero(size[1:]) for size in sizes)


def renumbered(labels):
    """Number the objects in the order of their first voxels."""
    values, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    firsts[values == 0] = -1
    return np.uint32(np.argsort(np.argsort(firsts)) + (values[0] != 0))[inverse]


def balls(shape, pitch, seed=0):
    """Balls of several sizes on a jittered grid, of which some touch."""
    random = np.random.default_rng(seed)
    points = np.stack(np.meshgrid(*(np.arange(pitch // 2, n - 4, pitch) for n in shape)), -1)
    points = points.reshape(-1, len(shape))
    points += random.integers(-pitch // 8, pitch // 8 + 1, points.shape)
    seeds = np.zeros(shape, np.uint32)
    seeds[tuple(points.T)] = np.arange(len(points)) + 1
    distance, nearest = ndi.distance_transform_edt(seeds == 0, return_indices=True)
    labels = seeds[tuple(nearest)]
    return renumbered(
        labels * (distance < random.uniform(0.3, 0.5, len(points) + 1)[labels] * pitch)
    )


def smooth_noise(shape, sigma, seed=0):
    """Noise of unit variance, which is smooth along all axes but the first."""
    white = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    noise = ndi.gaussian_filter(white, (0, *[sigma] * (len(shape) - 1)))
    return noise / noise.std()


def flows_of(labels):
    """Flows straight to each object's centroid, and the logit."""
    places = np.indices(labels.shape)
    sizes = np.maximum(np.bincount(labels.ravel()), 1)
    towards = [(np.bincount(labels.ravel(), at.ravel()) / sizes)[labels] - at for at in places]
    flows = 5 * np.array(towards) / np.maximum(np.linalg.norm(towards, axis=0), 1.5)
    return np.float32(flows * (labels > 0)), np.float32(np.where(labels > 0, 5, -5))


def directions(count, ndim):
    if ndim == 2:
        angles = 2 * np.pi * np.arange(count) / count
        return np.column_stack([np.sin(angles), np.cos(angles)])
    z, angles = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([z, *np.sqrt(1 - z**2) * [np.sin(angles), np.cos(angles)]])


def rays_of(labels, count, grid=1):
    """The distance to each object's edge along each ray, and a probability that peaks inside."""
    probability = np.zeros(labels.shape, np.float32)
    padded = np.pad(labels, 1)
    for label, box in enumerate(ndi.find_objects(labels), 1):
        if box:
            around = tuple(slice(part.start, part.stop + 2) for part in box)
            depth = ndi.distance_transform_edt(padded[around] == label)[(slice(1, -1),) * len(box)]
            probability[box] += depth / depth.max()
    probability = probability[(slice(None, None, grid),) * labels.ndim].copy()
    cells = np.nonzero(probability > 0.3)
    starts = np.array(cells) * grid + 1
    distances = np.zeros((count, *probability.shape), np.float32)
    for lengths, direction in zip(distances, directions(count, labels.ndim), strict=True):
        found, going = np.full(starts.shape[1], 0.25), np.arange(starts.shape[1])
        while len(going):
            at = np.rint(starts[:, going] + direction[:, None] * (found[going] + 0.25)).astype(int)
            going = going[padded[tuple(at)] == padded[tuple(starts[:, going])]]
            found[going] += 0.5
        lengths[cells] = found
    return distances, probability


def outlined(sample):
    """The nuclei of the 2D samples, as people outlined them."""
    return [tifffile.imread(path) for path in sorted(sample("cells").glob("nuclei2d_*_labels.tif"))]


def in_tiles(image, memory):
    """Compute within `memory`, which must take more tiles than the default does."""
    whole = image.compute()
    tiles = vm.last_run().tiles
    with vm.using(memory=memory):
        tiled = image.compute()
    assert vm.last_run().tiles > tiles
    assert vm.last_run().device_bytes <= memory
    np.testing.assert_array_equal(tiled, whole, strict=True)
    return whole
