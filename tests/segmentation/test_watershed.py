"""The watershed and reconstruction: against their definitions, scikit-image and other tilings."""

import numpy as np
import pytest
import scipy.ndimage as ndi
from skimage import morphology, segmentation

import voxelmill as vm
from support.checks import assert_same, assert_same_bits
from support.inputs import noise
from support.segmentation import spiral, structure

SHAPES = [(70, 101), (19, 26, 41)]


def landscape(shape, dtype="float32", seed=0):
    """Smooth noise. As integers it has few levels, and so many plateaus."""
    field = ndi.gaussian_filter(np.random.default_rng(seed).random(shape), 2)
    field = (field - field.mean()) / field.std()
    return (field if np.dtype(dtype).kind == "f" else 10 + 2 * field).astype(dtype)


def scattered(shape, count, seed=0):
    rng = np.random.default_rng(seed)
    markers = np.zeros(shape, np.uint32)
    places = rng.choice(markers.size, count, replace=False)
    markers.flat[places] = 70_000 + rng.permutation(count)
    return markers


def by_definition(heights, markers, mask, connectivity):
    """Settle levels, distances and labels in turn, by whole sweeps."""
    steps = [step for step in np.argwhere(structure(mask.ndim, connectivity)) if (step != 1).any()]

    def around(values):
        padded = np.pad(values, 1, constant_values=np.inf)
        return np.array([padded[tuple(map(slice, at, at + values.shape))] for at in steps])

    def settled(start, offer):
        values = np.where(mask & (markers > 0), start, np.inf).astype(float)
        while True:
            before = values
            values = np.where(mask & (markers == 0), offer(around(values)), values)
            if np.array_equal(before, values):
                return values

    level = settled(heights, lambda near: np.maximum(near.min(0), heights))
    is_least = around(level) == around(level).min(0)
    has_lower = around(level).min(0) < level
    distance = settled(
        0, lambda near: np.where(has_lower, 1, np.where(is_least, near, np.inf).min(0) + 1)
    )
    nearness = np.where(is_least, around(distance), np.inf)
    is_source = (nearness == nearness.min(0)) & np.isfinite(distance)
    labels = settled(markers, lambda near: np.where(is_source, near, np.inf).min(0))
    return np.where(np.isfinite(labels), labels, 0).astype(np.uint32)


def in_tiles(image, memory):
    """Compute within a budget that cannot hold the whole image."""
    with vm.using(memory=memory):
        result = image.compute()
    assert vm.last_run().device_bytes <= memory < 24 * result.size
    return result


@pytest.mark.parametrize(
    ("shape", "connectivity", "dtype"),
    [
        (SHAPES[0], 1, "uint8"),
        (SHAPES[0], 2, "int64"),
        (SHAPES[1], 1, "uint8"),
        (SHAPES[1], 2, "uint8"),
        (SHAPES[1], 3, "float32"),
    ],
)
def test_the_watershed_is_as_defined_in_every_tiling(device, shape, connectivity, dtype):
    heights, markers = landscape(shape, dtype), scattered(shape, 12)
    mask = landscape(shape, seed=1) > -0.8
    expected = by_definition(heights, markers, mask, connectivity)
    labels = vm.watershed(vm.lazy(heights), markers, mask=mask, connectivity=connectivity)
    assert_same(labels.compute(), expected)
    assert_same(in_tiles(labels, 23 * heights.size), expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_it_equals_scikit_image_where_no_tie_decides(device, shape, dtype):
    heights, markers = landscape(shape, dtype), scattered(shape, 30)
    smallest = vm.watershed(heights, markers)
    largest = 10**6 - vm.watershed(heights, np.where(markers, 10**6 - markers, 0))
    is_decided = smallest == largest
    assert is_decided.mean() > (0.99 if dtype == "float32" else 0.7)
    assert_same(smallest[is_decided], segmentation.watershed(heights, markers)[is_decided])


def test_a_real_volume_equals_scikit_image_where_no_tie_decides(cpu, sample):
    walls = vm.open(sample("cells/membranes3d_ovule.tif"), axes="zyx").compute()
    markers = vm.label(vm.h_maxima(~walls, 10))
    smallest = vm.watershed(walls, markers)
    is_decided = smallest == 10**6 - vm.watershed(walls, np.where(markers, 10**6 - markers, 0))
    assert is_decided.mean() > 0.9
    assert_same(smallest[is_decided], segmentation.watershed(walls, markers)[is_decided])


def test_markers_are_the_minima_by_default_and_a_mask_of_them_is_numbered(cpu):
    heights = landscape(SHAPES[0])
    assert_same(vm.watershed(heights), segmentation.watershed(heights).astype(np.uint32))
    marks = scattered(SHAPES[0], 9) > 0
    assert_same(
        vm.watershed(heights, marks), vm.watershed(heights, vm.label(marks, connectivity=1))
    )


def test_a_tie_is_the_same_in_a_mirror(device):
    markers = np.array([2, 0, 0, 0, 1])
    assert vm.watershed(np.zeros(5), markers).tolist() == [2, 2, 1, 1, 1]
    assert vm.watershed(np.zeros(5), markers[::-1]).tolist() == [1, 1, 1, 2, 2]


def test_a_plateau_wider_than_65535_is_halved(device):
    markers = np.zeros(140_001, np.uint32)
    markers[[0, -1]] = 5, 3
    labels = vm.watershed(np.zeros(markers.shape, np.uint8), markers)
    assert_same(labels, np.repeat(np.uint32([5, 3]), [70_000, 70_001]))


def test_a_spiral_crosses_seams_hundreds_of_times_and_most_tiles_have_no_seed(device):
    path = spiral(151)
    markers = np.zeros(path.shape, np.uint32)
    markers[0, 0] = 9
    labels = vm.watershed(vm.lazy(np.zeros(path.shape, np.uint8)), markers, mask=path)
    assert_same(in_tiles(labels, 200_000), 9 * path.astype(np.uint32))


def test_volumes_are_flooded_apart(device):
    shape = (2, 3, 40, 70)
    heights, markers = landscape(shape, "uint8"), scattered(shape, 40)
    labels = vm.watershed(vm.lazy(heights, axes="tcyx"), vm.lazy(markers, axes="tcyx"))
    expected = [list(map(vm.watershed, *pair)) for pair in zip(heights, markers, strict=True)]
    assert_same(labels.compute(), expected)
    assert_same(in_tiles(labels, 100_000), expected)
    assert_same(labels[1, 1:, 5:30, 7:].compute(), np.array(expected)[1, 1:, 5:30, 7:])


def test_nan_is_flooded_last_and_both_zeros_are_equal(device):
    heights = np.float32([0, 0, np.nan, np.inf, 5, 0, np.nan])
    assert vm.watershed(heights, np.array([2, 0, 0, 0, 0, 1, 0])).tolist() == [2, 2, 2, 1, 1, 1, 1]
    zeros = np.float32([0, 0, 0, -0.0, -0.0, -0.0])
    assert vm.watershed(zeros, np.array([1, 0, 0, 0, 0, 2])).tolist() == [1, 1, 1, 2, 2, 2]


def test_bad_markers_are_refused(cpu):
    with pytest.raises(vm.InputError, match="Give both one shape"):
        vm.watershed(np.zeros((4, 5)), np.zeros((4, 4), int))
    with pytest.raises(vm.InputError, match="labels"):
        vm.watershed(np.zeros(3), np.array([-1, 0, 2]))


@pytest.mark.parametrize(
    ("shape", "method", "connectivity", "dtype"),
    [
        (SHAPES[0], "dilation", 2, "float64"),
        (SHAPES[0], "erosion", 1, "uint8"),
        (SHAPES[1], "dilation", 3, "int16"),
        (SHAPES[1], "erosion", 1, "float32"),
    ],
)
def test_reconstruction_equals_scikit_image(device, shape, method, connectivity, dtype):
    mask = landscape(shape, dtype)
    far = mask.min() if method == "dilation" else mask.max()
    seed = np.where(scattered(shape, 6), mask, far)
    expected = morphology.reconstruction(seed, mask, method, structure(len(shape), connectivity))
    spread = vm.reconstruction(vm.lazy(seed), mask, method, connectivity=connectivity)
    assert_same_bits(spread.compute(), expected.astype(dtype))
    assert_same_bits(in_tiles(spread, (6 + 2 * mask.itemsize) * mask.size), expected.astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "h"),
    [("uint8", 2), ("int16", 3), ("float32", 0.3), ("float64", 0.7), ("uint8", 15), ("uint8", 1.5)],
)
def test_h_maxima_equals_scikit_image(device, dtype, h):
    image = landscape(SHAPES[0], dtype)
    expected = morphology.h_maxima(image.astype(float) if h == 1.5 else image, h)
    assert_same(vm.h_maxima(image, h), expected.astype(bool))


def test_h_maxima_of_noise_in_tiles(device):
    image = noise((20, 30, 40))
    h = int(image.max()) // 8
    peaks = in_tiles(vm.h_maxima(vm.lazy(image), h), 150_000)
    assert_same(peaks, morphology.h_maxima(image, h).astype(bool))
