"""Labels from rays: against the truth, against StarDist, and in any tiles."""

import numpy as np
import pytest

import voxelmill as vm
from support.checks import assert_same
from support.learned import balls, f1, in_tiles, outlined, rays_of, smooth_noise
from support.packages import package


def computed(distances):
    """Distances that a step gives, so that the tiles gather them and not the host."""
    axes = "czyx" if distances.ndim == 4 else "cyx"
    return vm.flip(vm.lazy(distances[..., ::-1], axes=axes), "x")


def roughened(distances, probability, seed=0):
    """As a network that is unsure would give them. No two probabilities are equal."""
    stretch = 1 + 0.12 * smooth_noise(distances.shape, 1.5, seed)
    wobble = np.random.default_rng(seed).uniform(0.9, 1, probability.shape)
    return np.float32(distances * stretch), np.float32(probability * wobble)


@pytest.mark.parametrize(
    ("shape", "count", "grid"), [((200, 240), 32, 1), ((200, 240), 32, 2), ((40, 60, 80), 96, 2)]
)
def test_ideal_rays_give_their_objects(device, shape, count, grid):
    truth = balls(shape, 20)
    distances, probability = rays_of(truth, count, grid)
    labels = vm.rays_to_labels(distances, probability, grid)
    assert labels.dtype == np.uint32
    assert f1(labels, truth, 0.75) == 1
    assert_same(vm.rays_to_labels(computed(distances), probability, grid).compute(), labels)


def test_outlined_nuclei_come_back(cpu, sample):
    truths = outlined(sample)[2:6]
    scores = [f1(vm.rays_to_labels(*rays_of(truth, 32), border=0), truth) for truth in truths]
    assert np.mean(scores) >= 0.98


@pytest.mark.parametrize(
    ("shape", "count", "memory"), [((12, 1500), 16, 900_000), ((8, 9, 600), 24, 3_000_000)]
)
@pytest.mark.parametrize("is_tied", [False, True])
def test_tiles_and_devices_agree(device, shape, count, memory, is_tied):
    random = np.random.default_rng(0)
    distances = random.uniform(2, 5, (count, *shape)).astype(np.float32)
    probability = np.ones(shape) if is_tied else random.random(shape)
    labels = in_tiles(vm.rays_to_labels(computed(distances), probability), memory)
    assert labels.max() > 80
    with vm.using(device="cpu"):
        assert_same(labels, vm.rays_to_labels(distances, probability))


def test_a_chain_of_suppression_crosses_every_seam(device):
    # Each disc conflicts with the next, and not with the one after that.
    probability = np.zeros((21, 3000))
    probability[10, 10:-10:6] = np.linspace(1, 0.6, 497)
    labels = vm.rays_to_labels(computed(np.full((16, 21, 3000), 8, np.float32)), probability)
    labels = in_tiles(labels, 1_500_000)
    assert_same(labels[10, 10:-10:12], np.arange(249, dtype=np.uint32) + 1)
    assert labels.max() == 249


def test_a_giant_suppresses_far_beyond_its_tile(device):
    distances, probability = np.full((16, 21, 3000), 3, np.float32), np.zeros((21, 3000))
    probability[10, 5::10] = 0.6
    distances[:, 10, 1500], probability[10, 1500] = 700, 0.9
    labels = in_tiles(vm.rays_to_labels(computed(distances), probability), 1_500_000)
    assert labels.max() == 300 - 140 + 1


def test_overlap_is_a_share_of_the_smaller_and_the_more_probable_is_on_top(cpu):
    distances, probability = np.full((32, 40, 40), 10.0), np.zeros((40, 40))
    probability[20, 14], probability[20, 26] = 0.7, 0.8
    labels = vm.rays_to_labels(distances, probability)
    assert labels[20, [14, 18, 26]].tolist() == [1, 2, 2]
    assert vm.rays_to_labels(distances, probability, max_overlap=0.2).max() == 1
    assert vm.rays_to_labels(distances, probability, threshold=0.75).max() == 1
    assert vm.rays_to_labels(distances, probability, border=14).max() == 1
    distances[:, 20, 20], probability[20, 20] = 2, 0.6
    assert_same(vm.rays_to_labels(distances, probability), labels)
    assert_same(vm.rays_to_labels(np.concatenate([probability[None], distances])), labels)
    assert_same(vm.rays_to_labels(np.moveaxis(distances, 0, -1), probability, axes="yxc"), labels)


def test_timepoints_and_spacing(device):
    frames = [rays_of(balls((60, 80), pitch), 16, 2) for pitch in (16, 24)]
    distances, probability = map(np.stack, zip(*frames, strict=True))
    labels = vm.rays_to_labels(vm.lazy(distances, axes="tcyx", spacing=(1, 1)), probability, 2)
    assert (labels.axes, labels.spacing, labels.is_labels) == ("tyx", {"y": 0.5, "x": 0.5}, True)
    assert_same(labels.compute(), np.stack([vm.rays_to_labels(*frame, 2) for frame in frames]))


def test_blank_images_and_nan(device):
    assert not vm.rays_to_labels(np.ones((8, 30, 30)), np.zeros((30, 30))).any()
    assert not vm.rays_to_labels(np.ones((8, 30, 30)), np.full((30, 30), np.nan)).any()
    assert not vm.rays_to_labels(np.full((8, 9, 9), np.nan), np.ones((9, 9))).any()
    distances, probability = np.full((8, 9, 9), 3.0), np.pad([[1.0]], 4)
    distances[0] = np.nan
    assert vm.rays_to_labels(distances, probability)[4].tolist() == [0, 1, 1, 1, 1, 0, 0, 0, 0]


def test_a_million_equal_candidates_and_labels_past_65535(cpu):
    distances = np.broadcast_to(np.float32(1.6), (8, 1004, 1004))
    labels = vm.rays_to_labels(distances, np.ones((1004, 1004), np.float32))
    assert labels.max() == len(np.unique(labels)) - 1 > 65_535


@pytest.mark.parametrize(
    ("distances", "options", "cause"),
    [
        (np.ones((2, 9, 9)), {}, "needs 3 to 1024 rays"),
        (np.ones((8, 9, 8)), {}, "one value for each voxel"),
        (np.full((8, 9, 9), np.inf), {}, "a ray is inf pixels long"),
        (np.ones((8, 9, 9)), {"grid": 0}, "grid must be"),
        (np.ones((8, 9, 9)), {"grid": 1.5}, "grid must be"),
        (np.ones((8, 9, 9)), {"anisotropy": (2, 1, 1)}, "left out for a plane"),
    ],
)
def test_bad_input(distances, options, cause):
    with pytest.raises(vm.InputError, match=cause):
        vm.rays_to_labels(distances, np.ones((9, 9)), **options)


@pytest.mark.parametrize("grid", [1, 2])
def test_planes_match_stardist(cpu, sample, grid):
    stardist = package("stardist")
    for truth in outlined(sample)[2:5]:
        distances, probability = roughened(*rays_of(truth, 32, grid))
        found = vm.rays_to_labels(distances, probability, grid)
        points, scores, lengths = stardist.non_maximum_suppression(
            np.moveaxis(distances, 0, -1).clip(1e-3), probability, (grid, grid), nms_thresh=0.4
        )
        assert (
            f1(found, stardist.polygons_to_label(lengths, points, found.shape, scores), 0.9) >= 0.99
        )


@pytest.mark.parametrize("anisotropy", [None, (2, 1, 1)])
def test_a_volume_matches_stardist(cpu, anisotropy):
    stardist = package("stardist")
    truth = balls((32, 48, 64), 16)
    distances, probability = roughened(*rays_of(truth, 96, 2))
    found = vm.rays_to_labels(distances, probability, 2, anisotropy=anisotropy)
    rays = stardist.Rays_GoldenSpiral(96, anisotropy)
    points, scores, lengths = stardist.non_maximum_suppression_3d(
        np.moveaxis(distances, 0, -1).clip(1e-3), probability, rays, (2, 2, 2), nms_thresh=0.4
    )
    theirs = stardist.polyhedron_to_label(lengths, points, rays, found.shape, scores, verbose=False)
    assert theirs.max() > 15
    assert f1(found, theirs, 0.9) >= 0.99
