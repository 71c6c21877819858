"""Local thresholds, stains, skeletons and limits on maxima, against scikit-image."""

import numpy as np
import pytest
import scipy.ndimage as ndi
from skimage import color, feature, filters, measure, morphology

import voxelmill as vm
from support.checks import assert_blurred, assert_same
from support.inputs import noise
from support.segmentation import blobs


@pytest.mark.parametrize("method", ["gaussian", "mean", "median"])
@pytest.mark.parametrize(("shape", "block"), [((40, 51), 9), ((9, 20, 21), (3, 5, 7))])
def test_threshold_local(cpu, method, shape, block):
    image = noise(shape)
    expected = filters.threshold_local(image, block, method, offset=2.5)
    assert_blurred(vm.threshold_local(image, block, method, offset=2.5), expected, image.max())


def test_threshold_local_refuses_an_even_block(cpu):
    with pytest.raises(vm.InputError, match=r"block_size.*odd"):
        vm.threshold_local(np.zeros((9, 9)), 4)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), np.float32(1 / 255)])
def test_separate_stains(device, scale):
    picture = np.random.default_rng(0).integers(0, 256, (20, 31, 3), np.uint8) * scale
    for matrix, options in [
        (color.hed_from_rgb, {}),
        (color.hdx_from_rgb, {"stains": "hdx"}),
        (color.fgx_from_rgb, {"matrix": color.fgx_from_rgb}),
    ]:
        expected = color.separate_stains(picture, matrix)
        assert_blurred(vm.separate_stains(picture, axes="yxc", **options), expected, 1)


def test_stains_are_named_and_need_three_channels(cpu):
    stains = vm.separate_stains(vm.lazy(np.ones((3, 4, 4)), axes="cyx"))
    assert list(stains.channels) == ["hematoxylin", "eosin", "DAB"]
    with pytest.raises(vm.InputError, match="three channels"):
        vm.separate_stains(np.ones((4, 4)))


@pytest.mark.parametrize(("sigma", "share"), [(0, 0.4), (0, 0.65), (0, 0.9), (1, 0.6), (9, 0.7)])
def test_the_skeleton_of_a_plane_equals_scikit_image(device, sigma, share):
    mask = blobs((150, 171), sigma, share)
    expected = morphology.skeletonize(mask)
    assert_same(vm.skeletonize(mask), expected)
    with vm.using(memory=60_000):
        assert_same(vm.skeletonize(mask), expected)


def topology(mask):
    gaps = ndi.label(~np.pad(mask, 1))[1]
    return measure.label(mask).max(), gaps, measure.euler_number(mask, 3)


@pytest.mark.parametrize(("sigma", "share"), [(0, 0.7), (2, 0.3)])
def test_the_skeleton_of_a_stack_keeps_its_topology(device, sigma, share):
    mask = blobs((9, 16, 401), sigma, share)
    skeleton = vm.skeletonize(mask)
    assert topology(skeleton) == topology(mask)
    assert not (skeleton & ~mask).any()
    assert skeleton.sum() < 1.5 * morphology.skeletonize(mask).sum()
    with vm.using(memory=140_000):
        assert_same(vm.skeletonize(mask), skeleton)
    with vm.using(device="cpu"):
        assert_same(vm.skeletonize(mask), skeleton)


def test_the_skeleton_of_a_rod_is_its_axis(cpu):
    z, y, x = np.ogrid[-7:8, -7:8, 0:60]
    skeleton = vm.skeletonize((np.hypot(z, y) < 5.5) & (x >= 0))
    assert np.argwhere(skeleton[..., 10:50]).tolist() == [[7, 7, at] for at in range(40)]


def test_maxima_have_limits_of_height_and_distance(device):
    image = ndi.gaussian_filter(np.random.default_rng(0).normal(size=(60, 70)), 1)
    peaks = vm.local_maxima(image, min_height=0.3, min_distance=4)
    expected = feature.peak_local_max(image, 4, threshold_abs=0.3, exclude_border=False)
    assert np.argwhere(peaks).tolist() == sorted(expected.tolist())
    assert 0 < peaks.sum() < vm.local_maxima(image, min_height=0.3).sum()
    calibrated = vm.lazy(image, spacing=0.5)
    in_microns = vm.local_maxima(calibrated, min_height=0.3, min_distance=2, unit="um")
    assert_same(in_microns.compute(), peaks)
