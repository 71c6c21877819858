"""Labels from flows: against the truth, against Cellpose, and in any tiles."""

import numpy as np
import pytest
import scipy.ndimage as ndi
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.learned import balls, f1, flows_of, in_tiles, outlined, renumbered, smooth_noise
from support.packages import package
from support.processes import command

SHAPES = [(260, 310), (40, 70, 150)]


def lazily(flows, logit, **options):
    axes = "czyx" if flows.ndim == 4 else "cyx"
    return vm.flows_to_labels(vm.lazy(flows, axes=axes), logit, **options)


def noisy(shape, amount):
    flows, logit = flows_of(balls(shape, 20))
    return flows + amount * smooth_noise(flows.shape, 2), logit


@pytest.mark.parametrize("shape", SHAPES)
def test_ideal_flows_give_their_objects(device, shape):
    truth = balls(shape, 20)
    assert_same(vm.flows_to_labels(*flows_of(truth)), truth)


@pytest.mark.parametrize(("shape", "memory"), [((420, 510), 900_000), ((20, 100, 260), 3_000_000)])
def test_tiles_and_devices_agree(device, shape, memory):
    # The noise is so strong that some objects split, and some fail the test of their flows.
    flows, logit = noisy(shape, 2.2)
    labels = in_tiles(lazily(flows, logit), memory)
    assert labels.max() > 50
    with vm.using(device="cpu"):
        assert_same(labels, vm.flows_to_labels(flows, logit))


def test_a_cell_that_is_larger_than_a_tile_and_the_first_halo(device):
    truth = np.uint32(np.hypot(*np.ogrid[-160:160, -400:400]) < 90)
    truth[:20, :20] = 2
    labels = lazily(*flows_of(truth), max_flow_error=0)
    assert_same(in_tiles(labels, 1_200_000), renumbered(truth))


def test_objects_whose_flows_do_not_fit_their_shape_are_dropped(device):
    truth = balls((60, 120), 20)
    flows, logit = flows_of(truth)
    flows[:, truth == 3] *= 0.2
    assert_same(vm.flows_to_labels(flows, logit), renumbered(truth * (truth != 3)))
    assert_same(vm.flows_to_labels(flows, logit, max_flow_error=0), truth)


def test_options(cpu):
    truth = balls((60, 120), 20)
    flows, logit = flows_of(truth)
    sizes = np.bincount(truth.ravel())[truth]
    small, large = renumbered(truth * (sizes <= 200)), renumbered(truth * (sizes >= 200))
    assert 0 < small.max() < truth.max()
    assert_same(vm.flows_to_labels(flows, logit, min_size=200), large)
    assert_same(vm.flows_to_labels(flows, logit, max_share=200.5 / truth.size), small)
    assert not vm.flows_to_labels(flows, logit, threshold=5).any()
    assert not vm.flows_to_labels(flows, logit, steps=1).any()
    assert_same(vm.flows_to_labels(np.concatenate([flows, logit[None]])), truth)
    assert_same(vm.flows_to_labels(np.moveaxis(flows, 0, -1), logit, axes="yxc"), truth)


def test_each_timepoint_is_as_if_alone(device):
    frames = [noisy((70, 90), 2.2), flows_of(balls((70, 90), 40)), flows_of(balls((70, 90), 14))]
    flows, logits = map(np.stack, zip(*frames, strict=True))
    alone = [vm.flows_to_labels(*frame) for frame in frames]
    assert_same(vm.flows_to_labels(flows, logits, axes="tcyx"), np.stack(alone))


@pytest.mark.parametrize("ndim", [2, 3])
def test_holes_are_filled_even_with_a_cell_inside(cpu, ndim):
    places = np.indices((41,) * ndim) - 20
    radius = np.linalg.norm(places, axis=0)
    # The outer cell drains to a point of its own, over a hollow that is foreground as well.
    sink = np.where(radius < 4, 0, np.reshape([11, 0, 0][:ndim], (-1,) + (1,) * ndim)) - places
    around = np.where((radius < 8) & ((sink * places).sum(0) < 0) & (radius >= 4), places + 0.3, 0)
    flows = sink / np.maximum(np.linalg.norm(sink, axis=0), 1.5)
    flows = 5 * (flows + 1.2 * around / np.maximum(radius, 1))
    labels = vm.flows_to_labels(flows, 14 - radius, max_flow_error=0)
    assert labels[20, 20].any()
    assert labels[(20,) * ndim] == labels[(31, 20, 20)[:ndim]] != 0
    outer = labels == labels[(20,) * ndim]
    assert_same(ndi.binary_fill_holes(outer), outer)


def test_holes_are_those_of_scipy(cpu):
    mask = np.zeros((90, 90), bool)
    mask[20:70, 20:70] = np.random.default_rng(0).random((50, 50)) > 0.3
    mask[43:48, 43:48] = True
    # Steps of several pixels jump the gaps, where there is no flow.
    flows = 5 * np.clip(45.3 - np.indices(mask.shape), -7, 7) * 0.83
    labels = vm.flows_to_labels(flows, mask - 0.5, max_flow_error=0, min_size=500)
    assert labels.max() == 1
    assert (labels[~mask] == 1).sum() > 100
    assert_same(labels > 0, ndi.binary_fill_holes((labels > 0) & mask))


def test_blank_images_nan_and_vortices_end(device):
    y, x = np.mgrid[-40:40, -40:40]
    inside = np.ones(y.shape)
    assert not vm.flows_to_labels(np.zeros((2, *y.shape)), -inside).any()
    assert not vm.flows_to_labels(np.full((2, *y.shape), np.nan), inside).any()
    assert not vm.flows_to_labels(np.ones((2, *y.shape)), inside * np.nan).any()
    assert not vm.flows_to_labels(np.full((2, *y.shape), np.inf), inside).any()
    assert not vm.flows_to_labels(5 * np.stack([x, -y]) / np.hypot(y, x).clip(1), inside).any()
    assert vm.flows_to_labels(np.zeros((2, 0, 5)), np.zeros((0, 5))).shape == (0, 5)


def test_labels_pass_65535(cpu):
    flows, logit = flows_of(np.pad(np.ones((4, 4), int), (0, 1)))
    labels = vm.flows_to_labels(np.tile(flows, (1, 257, 257)), np.tile(logit, (257, 257)), steps=8)
    assert_same(labels[::5, ::5].ravel(), np.arange(257**2, dtype=np.uint32) + 1)


def test_an_object_is_the_same_beyond_2_to_the_24(cpu):
    flows, logit = (np.tile(each, 4) for each in flows_of(np.ones((1, 24), int)))
    maps = vm.lazy(np.concatenate([flows, logit[None]]), axes="cyx")
    far = vm.flows_to_labels(vm.pad(maps, {"x": 2**24 + 1}), max_flow_error=0)
    assert_same(far[:, 2**24 + 1 :][:, :96].compute(), np.uint32([np.arange(96) // 24 + 1]))


@pytest.mark.parametrize(
    ("shapes", "options", "cause"),
    [
        ([(3, 9, 9), (9, 9)], {}, "needs 2 components"),
        ([(2, 4, 9, 9), (4, 9, 9)], {}, "needs 3 components"),
        ([(2, 9, 9)], {}, "beside the probability"),
        ([(2, 9, 9), (9, 8)], {}, "one value for each voxel"),
        ([(9, 9)], {}, "along the axis c"),
        ([(4, 5, 9, 9)], {"max_flow_error": 1}, "left out for a volume"),
        ([(3, 9, 9)], {"steps": 0}, "steps must be"),
    ],
)
def test_bad_input(shapes, options, cause):
    with pytest.raises(vm.InputError, match=cause):
        vm.flows_to_labels(*map(np.zeros, shapes), **options)


def test_outlined_nuclei_come_back_and_match_cellpose(cpu, sample):
    dynamics = package("cellpose.dynamics")
    scores = []
    for truth in outlined(sample)[1:6]:
        ideal = np.float32(5 * dynamics.masks_to_flows_gpu(truth)[0])
        logit = np.float32(np.where(truth > 0, 5, -5))
        large = truth * (np.bincount(truth.ravel())[truth] >= 15)
        flows = ideal + smooth_noise(ideal.shape, 2)
        found = vm.flows_to_labels(flows, logit)
        theirs = dynamics.resize_and_compute_masks(flows, logit)
        scores.append([f1(found, large), f1(found, theirs), found.max()])
    *scores, counts = np.transpose(scores)
    assert np.average(scores, 1, counts).min() >= 0.99


def test_a_volume_matches_cellpose(cpu):
    dynamics = package("cellpose.dynamics")
    flows, logit = noisy((40, 60, 80), 1)
    theirs = dynamics.resize_and_compute_masks(flows, logit, do_3D=True)
    assert f1(vm.flows_to_labels(flows, logit), theirs, 0.9) >= 0.99


def test_the_command(cpu, tmp_path):
    truth = balls((60, 80), 20)
    flows, logit = flows_of(truth)
    vm.lazy(np.concatenate([flows, logit[None]]), axes="cyx").save(tmp_path / "maps.ome.tif")
    command("flows-to-labels", tmp_path / "maps.ome.tif", tmp_path / "cells.ome.tif")
    assert_same(tifffile.imread(tmp_path / "cells.ome.tif"), truth)
