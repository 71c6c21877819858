"""Joining the labels of any function."""

import pickle

import numpy as np
import pytest
import scipy.ndimage as ndi
from skimage.measure import label

import voxelmill as vm
from support.checks import assert_same
from support.learned import balls, f1, in_tiles, renumbered
from support.segmentation import spiral


@pytest.mark.parametrize(("shape", "memory"), [((300, 410), 200_000), ((70, 80, 90), 1_200_000)])
def test_objects_come_whole_and_once(device, shape, memory):
    truth = balls(shape, 14)
    labels = vm.segment_tiles(label, vm.lazy(truth), diameter=15, window=50)
    assert labels.is_labels
    assert_same(in_tiles(labels, memory), truth)
    assert_same(pickle.loads(pickle.dumps(labels)).compute(), truth)


def test_windows_that_disagree_neither_lose_nor_double_objects(cpu):
    def unsteady(window):
        shift = np.random.default_rng(int(window.sum())).integers(-1, 2, 2)
        return ndi.shift(window, shift, order=0, mode="nearest")

    truth = balls((300, 410), 20)
    labels = vm.segment_tiles(unsteady, vm.lazy(truth), diameter=22, window=80, concurrent=True)
    assert f1(in_tiles(labels, 300_000), truth) == 1


def test_an_object_larger_than_a_window_is_joined_and_reported(cpu):
    truth = balls((200, 260), 14)
    truth[np.hypot(*np.ogrid[-100:100, -130:130]) < 70] = 9999
    with pytest.warns(vm.QualityWarning, match="1 of the objects"):
        labels = vm.segment_tiles(lambda window: window, truth, diameter=15, window=50)
    assert_same(labels, renumbered(truth))


def test_a_spiral_that_crosses_every_seam_keeps_its_voxels(cpu):
    mask = spiral(90)
    with pytest.warns(vm.QualityWarning):
        labels = vm.segment_tiles(label, mask, diameter=4, window=24)
    assert_same(labels > 0, mask)


def test_the_function_sees_channels_in_the_callers_order_and_no_time(cpu):
    truth = np.stack([balls((60, 90), 14), balls((60, 90), 12)])
    seen = set()

    def second(window):
        seen.add(window.shape)
        return window[..., 1]

    image = np.stack([0 * truth, truth], -1)
    assert_same(vm.segment_tiles(second, image, diameter=15, window=(45, 50), axes="tyxc"), truth)
    assert seen == {(45, 50, 2)}
    calibrated = vm.lazy(truth[0], spacing=(0.5, 0.5))
    in_microns = vm.segment_tiles(label, calibrated, diameter=7.5, window=25, unit="um")
    assert_same(in_microns.compute(), truth[0])


def test_blank_images_and_labels_past_65535(cpu):
    assert not vm.segment_tiles(label, np.zeros((50, 50), int), diameter=3, window=16).any()
    dots = np.tile(np.uint8([[1, 0], [0, 0]]), (257, 257))
    labels = vm.segment_tiles(label, dots, diameter=2, window=100)
    assert_same(labels[::2, ::2].ravel(), np.arange(257**2, dtype=np.uint32) + 1)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (ndi.label, {}, "returned tuple"),
        (lambda window: None, {}, "returned NoneType"),
        (lambda window: window > 0, {}, r"returned \(20, 20\) bool"),
        (lambda window: window[1:], {}, r"returned \(19, 20\)"),
        (lambda window: -window, {}, "labels from -1"),
        (label, {"diameter": 0}, "diameter must be above zero"),
        (label, {"window": 8}, "at least three diameters"),
        (None, {}, "takes the function first"),
    ],
)
def test_bad_input(function, options, cause):
    with pytest.raises(vm.InputError, match=cause):
        vm.segment_tiles(function, np.ones((20, 20), int), **{"diameter": 4, **options})


def test_the_functions_exception_reaches_the_caller(device):
    with pytest.raises(ZeroDivisionError):
        vm.segment_tiles(lambda window: 1 // 0, np.ones((20, 20)), diameter=4)
