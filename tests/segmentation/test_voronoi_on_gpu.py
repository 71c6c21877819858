"""Growth that is large enough for a GPU to take part, against the host's and the definition."""

import numpy as np
import pytest

import voxelmill as vm
from support.checks import assert_same
from support.cluster import Repeating
from support.segmentation import blobs, grown, scipy_labels, spiral

pytestmark = pytest.mark.filterwarnings("ignore:.*halo")


def coarse_blobs(shape, share):
    """As `blobs`, and quicker to make."""
    mask = blobs([-(-length // 3) for length in shape], 1.5, share)
    for axis, length in enumerate(shape):
        mask = mask.take(np.arange(length) // 3, axis)
    return mask


def scattered(shape, count):
    """Single voxels, and one bar across several words."""
    seeds = np.zeros(shape, bool)
    seeds.flat[np.random.default_rng(1).integers(0, seeds.size, count)] = True
    seeds.flat[20:90] = True
    return seeds


def on_host(seeds, mask, **options):
    with vm.using(device="cpu"):
        return vm.masked_voronoi(seeds, mask, **options)


def grow(seeds, mask, **options):
    """Give the labels, and how many tiles the growth took.

    Integers that turn out to be a mask never grow in one tile, whatever room there is.
    """
    seeds = seeds.astype(np.uint8)
    vm.masked_voronoi(np.zeros_like(seeds), mask, **options)
    others = vm.last_run().tiles
    labels = vm.masked_voronoi(seeds, mask, **options)
    return labels, vm.last_run().tiles - others


def test_growth_follows_its_definition(opencl):
    mask, seeds = coarse_blobs((800, 900), 0.9), scattered((800, 900), 6000)
    labels, tiles = grow(seeds, mask)
    assert tiles > 0
    assert_same(labels, grown(scipy_labels(seeds), mask))


@pytest.mark.parametrize(
    ("axes", "shape", "count"),
    [
        ("yx", (1000, 1101), 100),
        ("yx", (40, 30_011), 300),
        ("zyx", (20, 170, 333), 40),
        ("zyx", (190, 170, 30), 150),
        ("zyx", (900, 1, 1100), 200),
        ("tzyx", (3, 9, 200, 210), 60),
        ("cyx", (5, 500, 450), 200),
    ],
)
def test_whole_and_tiled_growth_equal_the_hosts(opencl, axes, shape, count):
    mask, seeds = coarse_blobs(shape, 0.7), scattered(shape, count)
    expected, counts = on_host(seeds, mask, axes=axes), []
    for memory in (None, "4MB"):
        with vm.using(memory=memory):
            labels, tiles = grow(seeds, mask, axes=axes)
        assert_same(labels, expected)
        counts.append(tiles)
    assert 0 < counts[0] < counts[1]


def test_far_seeds_take_several_rounds_within_the_plan(opencl):
    mask, seeds = coarse_blobs((1400, 1500), 0.9), scattered((1400, 1500), 35)
    one_round = grow(scattered(mask.shape, 5000), mask)[1]
    labels, tiles = grow(seeds, mask)
    assert tiles > one_round > 0
    planned = vm.plan(vm.masked_voronoi(vm.lazy(seeds.astype(np.uint8)), mask)).device_bytes
    assert vm.last_run().device_bytes <= planned
    assert_same(labels, on_host(seeds, mask))


def test_rounds_can_be_handed_to_other_processes(opencl, monkeypatch, tmp_path):
    mask, seeds = coarse_blobs((1400, 1500), 0.9), scattered((1400, 1500), 35)
    labels = vm.masked_voronoi(vm.lazy(seeds), mask)
    labels.save(tmp_path / "labels.ome.zarr", client=Repeating().install(monkeypatch))
    assert_same(vm.open(tmp_path / "labels.ome.zarr").compute(), on_host(seeds, mask))


def test_the_host_finishes_a_maze_after_one_round(opencl):
    mask = spiral(110).repeat(10, 0).repeat(10, 1)
    seeds = np.zeros_like(mask)
    seeds[0, 0] = seeds[540, 545] = True
    one_round = grow(scattered(mask.shape, 50_000), mask)[1]
    labels, tiles = grow(seeds, mask)
    assert tiles == one_round > 0
    assert_same(labels, on_host(seeds, mask))


def test_more_runs_than_a_tile_has_room_for(opencl):
    mask, seeds = np.ones((800, 900), bool), np.zeros((800, 900), bool)
    seeds[::3, ::3] = True
    nearest = np.ix_(*(np.minimum((np.arange(n) + 1) // 3, (n - 1) // 3) * 3 for n in mask.shape))
    labels, tiles = grow(seeds, mask)
    assert tiles > 0
    assert_same(labels, scipy_labels(seeds)[nearest])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("memory", [40_000, 300_000])
def test_a_budget_that_would_be_mostly_halo_leaves_growth_to_the_host(opencl, memory):
    mask, seeds = coarse_blobs((90, 90, 100), 0.8), scattered((90, 90, 100), 50)
    with vm.using(memory=memory):
        labels, tiles = grow(seeds, mask)
    assert tiles == 0
    assert vm.last_run().device_bytes <= memory
    assert_same(labels, on_host(seeds, mask))


def test_the_host_takes_over_when_grown_runs_outgrow_their_budget(opencl):
    mask, seeds = np.ones((2000, 900), bool), np.zeros((2000, 900), bool)
    seeds[::100, ::10] = True
    with vm.using(host_memory="3MB"):
        labels, tiles = grow(seeds, mask)
    assert tiles > 0
    assert_same(labels, on_host(seeds, mask))


@pytest.mark.parametrize(
    ("axes", "shape"), [("yx", (300, 331)), ("zyx", (20, 70, 33)), ("tcyx", (2, 3, 50, 97))]
)
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.uint32, np.int64])
def test_growth_in_one_tile_equals_the_hosts(opencl, axes, shape, dtype):
    mask, seeds = coarse_blobs(shape, 0.8), scattered(shape, 30)
    seeds = (seeds * np.random.default_rng(2).integers(1, 100, shape)).astype(dtype)
    labels = vm.masked_voronoi(seeds, mask, axes=axes)
    # One tile grows, and one more brings the result to the host.
    assert vm.last_run().tiles == 2
    assert_same(labels, on_host(seeds, mask, axes=axes))


def test_a_maze_is_too_long_for_one_tile(opencl):
    mask = spiral(110)
    seeds = np.zeros_like(mask)
    seeds[0, 0] = True
    assert_same(vm.masked_voronoi(seeds, mask), mask.astype(np.uint32))
    assert vm.last_run().retries == 0
