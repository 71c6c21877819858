"""Measured positions and shading against the truth."""

import csv

import numpy as np
import pytest
from scipy import ndimage

import voxelmill as vm
from support import mosaics
from support.checks import assert_same
from support.mosaics import error

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("counts", "shape"), [((4, 5), (256, 300)), ((2, 3), (40, 128, 140))])
def test_positions_under_shading_noise_and_hot_pixels(counts, shape, seed):
    tiles, stage, true = mosaics.grid(counts, shape, seed=seed)
    aligned = vm.align_tiles(vm.Mosaic(tiles, stage))
    assert error(aligned.positions, true) < 0.03
    seams = aligned.seams
    shifts = np.stack([seams[axis] for axis in "zyx"[-len(shape) :]], 1)
    assert set(seams["status"]) == {"measured"}
    assert np.abs(shifts - (true[seams["second"]] - true[seams["first"]])).max() < 0.2


def test_large_tiles_are_searched_in_bins():
    tiles, stage, true = mosaics.grid((1, 2), (1500, 1400), jitter=50)
    assert error(vm.align_tiles(vm.Mosaic(tiles, stage)).positions, true) < 0.03


def test_nothing_pulls_towards_whole_pixels():
    scene, shape = mosaics.spots(np.random.default_rng(0), (128, 240), 6e-3), np.array([128, 128])
    for fraction in np.linspace(0, 1, 9):
        true = np.array([(0, 0), (fraction, 96 + fraction)])
        tiles = [50 + mosaics.render(scene, at, shape) for at in true]
        found = vm.align_tiles(vm.Mosaic(tiles, [(0, 0), (0, 95)])).positions
        assert np.abs(found - true).max() < 0.01


@pytest.mark.parametrize("empty", [(0, 8, 23), (2, 8, 14, 20)], ids=["holes", "islands"])
def test_empty_tiles_follow_the_stage_of_a_turned_camera(empty):
    tiles, stage, true = mosaics.grid((4, 6), (200, 200), jitter=0.1, turn=1, empty=empty)
    with pytest.warns(vm.QualityWarning, match=f"{len(empty)} of 24 tiles.*tile {empty[0]},"):
        aligned = vm.align_tiles(vm.Mosaic(tiles, stage))
    assert aligned.unmeasured == empty
    assert np.abs(aligned.positions - aligned.positions[9] - true + true[9]).max() < 0.5


def test_a_cameras_own_pattern_and_unrelated_tiles_do_not_match():
    random = np.random.default_rng(0)
    dust = 1 - 5 * ndimage.gaussian_filter(1.0 * (random.random((128, 128)) < 3e-3), 2)
    blank = [random.poisson(500 * dust) + 4000 * (dust > 0.99999) * np.eye(128) for _ in range(2)]
    others = [mosaics.grid((1, 1), (128, 128), seed=seed)[0][0] for seed in (1, 2)]
    for tiles in (blank, others, [np.full((128, 128), 7)] * 2):
        with pytest.warns(vm.QualityWarning, match="2 of 2"):
            found = vm.align_tiles(vm.Mosaic(tiles, [(0, 0), (0, 100)]))
        assert found.positions.tolist() == [[0, 0], [0, 100]]


def test_loops_overrule_a_false_match():
    tiles, stage, true = mosaics.grid((3, 3), (200, 200))
    tiles[4][:, -40:] = np.roll(tiles[4][:, -40:], 7, 0)
    aligned = vm.align_tiles(vm.Mosaic(tiles, stage))
    assert error(aligned.positions, true) < 0.05
    wrong = aligned.seams["status"] == "overruled"
    assert (list(aligned.seams["first"][wrong]), list(aligned.seams["second"][wrong])) == ([4], [5])


def test_a_periodic_specimen_takes_the_peak_that_the_stage_expects():
    y, x = np.mgrid[:370, :370]
    scene = 1000 * (np.sin(y * np.pi / 11) * np.sin(x * np.pi / 11)) ** 8 + 50
    stage = np.array(list(np.ndindex(2, 2))) * 160
    true = stage + np.array([(0, 0), (2, 1), (1, 3), (3, 2)])
    random = np.random.default_rng(0)
    tiles = [random.poisson(scene[y : y + 200, x : x + 200]) for y, x in true]
    assert error(vm.align_tiles(vm.Mosaic(tiles, stage)).positions, true) < 0.03


def test_order_unequal_sizes_and_far_origins_change_no_position():
    tiles, stage, true = mosaics.grid((2, 3), (160, 160))
    tiles[5] = tiles[5][:120, :130]
    found = vm.align_tiles(vm.Mosaic(tiles, stage)).positions
    assert error(found, true) < 0.05
    order = [4, 0, 5, 2, 1, 3]
    other = vm.align_tiles(vm.Mosaic([tiles[n] for n in order], stage[order] + 2**30))
    assert_same(other.positions - 2**30, found[order])
    assert vm.align_tiles(vm.Mosaic(tiles[:1], [(3, 4)])).positions.tolist() == [[3, 4]]


@pytest.mark.parametrize(
    ("turn", "words"),
    [
        (lambda at: at * (-1, 1), "y reversed"),
        (lambda at: -at, "y reversed, x reversed"),
        (lambda at: at[:, ::-1], "x and y swapped"),
    ],
)
def test_flipped_and_swapped_axes_are_found_and_named(turn, words):
    tiles, stage, true = mosaics.grid((3, 4), (160, 160))
    with pytest.warns(vm.AdjustmentWarning, match=f"with {words} in"):
        assert error(vm.align_tiles(vm.Mosaic(tiles, turn(stage))).positions, true) < 0.05


@pytest.mark.parametrize("shape", [(3, 4), (4, 3)])
def test_a_snake_that_was_taken_for_a_raster_is_found_and_named(shape):
    tiles, stage, true = mosaics.grid(shape, (160, 160))
    order = np.arange(12).reshape(shape)
    order[1::2] = order[1::2, ::-1]
    with pytest.warns(vm.AdjustmentWarning, match="with every other row reversed in"):
        aligned = vm.align_tiles(vm.Mosaic([tiles[nth] for nth in order.flat], stage))
    assert error(aligned.positions, true[order.ravel()]) < 0.05


def test_computed_tiles_a_channel_and_micrometres():
    tiles, stage, true = mosaics.grid((1, 3), (160, 160))
    noise = np.random.default_rng(0).integers(0, 60_000, (3, 160, 160), "uint16")
    both = [vm.lazy(pair, axes="cyx", spacing=0.5) for pair in np.stack([noise, tiles], 1)]
    named = [vm.with_metadata(tile, channels=["noise", "GFP"]) * 2.0 for tile in both]
    aligned = vm.align_tiles(vm.Mosaic(named, stage / 2, unit="um"), channel="gfp")
    assert error(2 * aligned.positions, true) < 0.05


def test_shading_and_the_cameras_offset_come_from_the_overlaps():
    tiles, _, true = mosaics.grid((4, 4), (200, 200), seed=1)
    tiles = [ndimage.median_filter(tile, 3) for tile in tiles]
    mosaic = vm.Mosaic(tiles, true)
    flat = vm.estimate_shading(mosaic, background=100).compute() - 100
    assert np.abs(flat / flat.mean() / mosaics.flat_field((200, 200)) - 1).mean() < 0.02

    def unevenness(**options):
        fused = vm.fuse(mosaic, **options).compute()[10:-10, 10:-10]
        return np.ptp(ndimage.uniform_filter1d(np.percentile(fused, 20, axis=0), 9))

    assert unevenness(shading=True) < 0.25 * unevenness()


def test_an_object_in_the_middle_of_every_tile_is_no_shading():
    y, x = np.ogrid[-50:50, -50:50]
    random = np.random.default_rng(0)
    tiles = random.poisson(300 + 2000 * np.exp(-(y**2 + x**2) / 80), (9, 100, 100))
    mosaic = vm.Mosaic(tiles, np.array(list(np.ndindex(3, 3))) * 85)
    assert_same(vm.fuse(mosaic, shading=True).compute(), vm.fuse(mosaic).compute())


def test_the_real_brain(sample):
    folder = sample("tiles/brain")
    given = vm.open_mosaic(folder)
    with pytest.warns(vm.QualityWarning, match="of 54 tiles"):
        aligned = vm.align_tiles(given)
    model = given.positions @ np.array([[1.00248, -0.01700], [0.01661, 1.00187]])
    difference = aligned.positions - model
    with (folder / "peers.csv").open() as file:
        trusted = {row["file"] for row in csv.DictReader(file) if row["fiji_trusted"] == "1"}
    difference -= difference[[name in trusted for name in given.names]].mean(0)
    assert np.hypot(*difference.T).max() < 1

    flat = vm.estimate_shading(aligned)
    even = [vm.correct_flat_field(tile, flat).compute() for tile in aligned.tiles]
    pairs = []
    for a, b in zip(aligned.seams["first"], aligned.seams["second"], strict=True):
        moved = ndimage.shift(
            even[b], aligned.positions[b] - aligned.positions[a], order=1, cval=np.nan
        )
        pairs.append(np.stack([even[a], moved])[:, np.isfinite(moved)])
    first, second = np.concatenate(pairs, 1)
    mean = (first + second) / 2
    assert np.median((np.abs(first - second) / mean)[mean > np.median(mean)]) <= 0.025


def test_the_real_abutting_pair_stays_where_the_stage_put_it(sample):
    given = vm.open_mosaic(sample("tiles/abutting"))
    assert np.diff(given.positions, axis=0)[0] == pytest.approx([0, 699.9 / 1.3668], abs=0.01)
    with pytest.warns(vm.QualityWarning, match="2 of 2"):
        assert np.abs(vm.align_tiles(given).positions - given.positions).max() < 0.01


@pytest.mark.parametrize("counts", [(1, 3), (1, 6), (3, 3)])
def test_a_dimmer_tile_is_no_shading(counts):
    tiles, stage, _ = mosaics.grid(counts, (160, 160), is_clean=True)
    tiles[1] = 0.9 * tiles[1]
    mosaic = vm.Mosaic(tiles, stage)
    assert_same(vm.stitch(mosaic).compute(), vm.stitch(mosaic, shading=False).compute())


def test_a_thin_stack_moves_by_whole_planes():
    stack = ndimage.gaussian_filter(np.random.default_rng(0).random((10, 80, 120)), 1)
    for z in (0, 3):
        mosaic = vm.Mosaic([stack[:7, :, :70], stack[z : z + 7, :, 50:]], [(0, 0), (0, 48)])
        assert vm.align_tiles(mosaic).positions.tolist() == [[0, 0, 0], [z, 0, 50]]


@pytest.mark.filterwarnings("ignore::voxelmill.QualityWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_cameras_columns_turn_no_stage(seed):
    random = np.random.default_rng(seed)
    tiles = random.poisson(100, (9, 128, 128)) + random.normal(0, 5, 128)
    stage = np.array(list(np.ndindex(3, 3))) * 110
    assert np.abs(vm.align_tiles(vm.Mosaic(tiles, stage)).positions - stage).max() < 1
