"""Estimating and correcting drift."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

import voxelmill as vm
from support.checks import assert_same_bits, assert_tiles_agree
from support.inputs import TYPES, noise
from support.quality import blurred_scene, catmull_rom_shift, drifting, nanopyx_drift, wandering

JUMPS = np.vstack([[0, 0], np.random.default_rng(0).uniform(-6, 6, (11, 2))])
STEADY = drifting(JUMPS, on=1)


def estimate(movie, **options):
    return vm.estimate_drift(movie, **{"axes": "tyx", **options})


def assert_within(drift, known, pixels=0.05):
    np.testing.assert_allclose(drift.shifts, known, rtol=0, atol=pixels)


@pytest.mark.parametrize("seed", range(3))
def test_known_drift_of_blinking_emitters_is_found_in_every_frame(cpu, seed):
    known = wandering(403, seed)
    assert_within(estimate(drifting(known, (128, 144), seed=seed)), known)


@pytest.mark.parametrize("reference", ["redundant", "previous", "first"])
def test_jumps_between_frames_are_found(device, reference):
    assert_within(estimate(STEADY, reference=reference), JUMPS)


def test_a_jump_of_a_third_of_the_frame_is_found_in_odd_shapes(cpu):
    known = np.array([[0, 0], [20.3, -24.6]])
    assert_within(estimate(drifting(known, (61, 83), on=1)), known)


def test_it_agrees_with_nanopyx_and_is_closer_to_the_truth(cpu):
    movie = drifting(JUMPS, (128, 128), on=1)
    theirs, ours = nanopyx_drift(movie, 1), estimate(movie, reference="first")
    assert_within(ours, theirs, 0.1)
    assert np.abs(ours.shifts - JUMPS).max() < np.abs(theirs - JUMPS).max()


def test_uneven_light_and_bleaching_do_not_hold_the_estimate_back(cpu):
    y, x = np.mgrid[:64, :80]
    light = np.exp(-((y - 20) ** 2 + (x - 30) ** 2) / (2 * 50**2))
    assert_within(estimate(STEADY * light * np.linspace(1, 0.3, 12)[:, None, None]), JUMPS)


def test_hot_pixels_do_not_hold_the_estimate_back(cpu):
    movie = STEADY.copy()
    movie[:, [20, 30], [25, 40]] = 20_000
    assert_within(estimate(movie), JUMPS)


def test_a_blurred_scene_is_followed_and_the_uncertainty_is_about_right(cpu):
    known, scene = wandering(12), blurred_scene((160, 160), 6)
    movie = [ndimage.shift(scene, shift)[16:-16, 16:-16] for shift in known]
    drift = estimate(np.random.default_rng(0).normal(movie, 0.25 * scene.std()))
    assert_within(drift, known, 0.2)
    assert 1 / 3 < (drift.shifts - known).std(0).mean() / drift.blocks["uncertainty"].mean() < 3


def test_a_dim_streak_leaves_the_drift_along_it_uncertain(cpu):
    y, x = np.mgrid[-32:32, -32:32]
    movie = np.random.default_rng(0).normal(np.exp(-(y**2) / 200 - x**2 / 4), 0.1, (4, 64, 64))
    with pytest.warns(vm.QualityWarning, match="uncertain by up to"):
        estimate(movie)


def test_max_drift_picks_the_right_period_of_a_lattice(cpu):
    y, x = np.mgrid[:64, :64]
    scene = np.cos(y * np.pi / 4) + np.cos(x * np.pi / 4)
    # A speck of dirt that jumps makes a peak one period further the highest.
    movie = np.stack([scene, np.roll(scene, 2, 1)])
    movie[0, 30, 28] = movie[1, 30, 38] = 40
    assert_within(estimate(movie), [[0, 0], [0, 10]], 0.1)
    assert_within(estimate(movie, max_drift=3), [[0, 0], [0, 2]], 0.1)


def test_channels_and_planes_are_averaged_unless_one_is_chosen(cpu):
    movie = np.stack([STEADY, STEADY[::-1]], 1)
    assert_within(estimate(movie, axes="tcyx", channel=1), JUMPS[::-1] - JUMPS[-1])
    movie[:, 1] = 7
    assert_within(estimate(movie, axes="tcyx"), JUMPS)
    assert_within(estimate(movie, axes="tzyx"), JUMPS)


def test_neither_the_budget_nor_the_device_changes_the_estimate(device):
    movie = drifting(wandering(127), (32, 40), on=1)
    with vm.using(device="cpu"):
        whole = estimate(movie, frames_per_block=40)
    with vm.using(memory="60KB"):
        assert_same_bits(estimate(movie, frames_per_block=40).shifts, whole.shifts)
    assert vm.last_run().device_bytes <= 60_000
    assert whole.blocks["frame"].tolist() == [19.5, 62.5, 106.5]


@pytest.mark.parametrize("dark", [0, "noise"])
def test_a_dark_frame_is_bridged_with_a_warning(cpu, dark):
    known = np.linspace([0, 0], [3, -2], 12)
    movie = drifting(known, on=1)
    movie[5] = np.random.default_rng(0).poisson(100, movie[5].shape) if dark else 0
    with pytest.warns(vm.QualityWarning, match="1 of 12 blocks"):
        drift = estimate(movie)
    assert_within(drift, known)
    assert 5 not in drift.blocks["frame"]
    with pytest.warns(vm.QualityWarning, match="1 of 12 blocks"):
        vm.correct_drift(movie, axes="tyx")


@pytest.mark.parametrize("seed", range(6))
def test_correction_is_catmull_rom_on_every_device_and_tiling(device, seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(2, 6)), 2, *rng.integers(1, 70, 2))
    movie, drift = noise(shape, seed=seed), rng.normal(0, [0.5, 4, 60][seed % 3], (shape[0], 2))
    image = vm.correct_drift(vm.lazy(movie, axes="tcyx"), drift)
    result = assert_tiles_agree(image, 0.05)
    np.testing.assert_allclose(result, catmull_rom_shift(movie, drift), rtol=0, atol=0.05)
    with vm.using(device="cpu"):
        assert_same_bits(image.compute(), result)


@pytest.mark.parametrize("dtype", TYPES)
def test_whole_pixels_move_exactly_in_every_type(cpu, dtype):
    movie = noise((1, 5, 6), dtype)
    moved = vm.correct_drift(movie, [(2, -1)], axes="tyx")
    assert_same_bits(moved[:, :3, 1:].copy(), movie[:, 2:, :5].astype(np.float32))


def test_automatic_correction_is_lazy_and_leaves_no_drift(device):
    movie = vm.lazy(STEADY, axes="tyx", spacing=0.1)
    image = pickle.loads(pickle.dumps(vm.correct_drift(movie)))
    assert (image.shape, image.spacing) == (movie.shape, movie.spacing)
    assert vm.plan(image).dtype == np.float32
    corrected = image.compute()
    assert_same_bits(corrected, vm.correct_drift(STEADY, estimate(STEADY), axes="tyx"))
    assert_within(estimate(corrected[:, 7:-7, 7:-7]), 0 * JUMPS)


def test_a_long_movie_streams(cpu):
    class Endless:
        shape, dtype, largest = (12_000, 32, 32), STEADY.dtype, 0

        def __getitem__(self, key):
            frames = np.broadcast_to(STEADY[0, :32, :32], self.shape)[key]
            self.largest = max(self.largest, frames.nbytes)
            return frames

    movie = Endless()
    with vm.using(memory="2MB", host_memory="4MB"):
        drift = estimate(movie)
    assert_within(drift, np.zeros((12_000, 2)), 1e-3)
    assert 0 < movie.largest <= 2e6
    assert len(drift.blocks["frame"]) == 120


@pytest.mark.parametrize(
    ("movie", "options", "complaint"),
    [
        (STEADY[:1], {}, "between frames"),
        (STEADY[0], {"axes": "yx"}, "between frames"),
        (STEADY, {"axes": "zyx"}, "--axes tyx"),
        (STEADY[:, :9], {}, "at least 16 by 16"),
        (np.ones((4, 32, 32)), {}, "share no structure"),
        (noise((4, 32, 32)), {}, "share no structure"),
        (np.where(np.eye(64, 80), np.nan, STEADY), {}, "NaN"),
        (STEADY, {"frames_per_block": 7}, "from 1 to 6"),
        (STEADY, {"max_drift": 0}, "positive"),
        (STEADY, {"reference": "last"}, "redundant, previous, first"),
        (STEADY, {"channel": 0}, "axis c"),
    ],
)
def test_what_cannot_be_estimated_is_refused(cpu, movie, options, complaint):
    with pytest.raises(vm.InputError, match=complaint):
        estimate(movie, **options)


@pytest.mark.parametrize(
    ("drift", "complaint"),
    [
        (JUMPS[1:], "11 rows, but the movie has 12"),
        (JUMPS * np.nan, "finite"),
        (JUMPS[:, 0], "for each frame"),
        ("yes", "auto"),
        ({"y": 1}, "auto"),
    ],
)
def test_a_wrong_drift_is_refused(drift, complaint):
    with pytest.raises(vm.InputError, match=complaint):
        vm.correct_drift(STEADY, drift, axes="tyx")


@pytest.mark.parametrize("cval", [0, np.nan])
def test_what_a_frame_did_not_see_can_be_left_empty(device, cval):
    movie = 1 + noise((3, 6, 20, 24), "float32") ** 2
    drift = [(0, 0, 0), (1, -3.2, 4.7), (-2, 30, 0)]
    expected = vm.correct_drift(movie, drift, axes="tzyx")
    expected[1, -1] = expected[1, :, :3] = expected[1, :, :, -5:] = expected[2] = cval
    found = vm.correct_drift(movie, drift, cval=cval, axes="tzyx")
    np.testing.assert_array_equal(found, expected)


def test_the_empty_corners_of_a_deskewed_stack_move_with_it(cpu):
    raw = vm.with_geometry(
        np.full((2, 30, 16, 12), 7.0), axes="tzyx", angle=30, step=0.3, pixel_size=0.15, skew="y"
    )
    view = vm.deskew(raw)
    seen = vm.has_data(view)[0].compute()
    both = seen & np.pad(seen[:, 6:], ((0, 0), (0, 6), (0, 0)))
    still = vm.correct_drift(view, [(0, 0), (6, 0)], cval=0).compute()
    np.testing.assert_allclose(still, 7 * np.stack([seen, both]), atol=1e-4)


def test_the_noise_of_single_blinking_frames_is_no_jitter(cpu, sample):
    movie = vm.open(sample("blinking/simulated_microtubules_361x64x64.tif"), axes="tyx")
    assert np.ptp(vm.estimate_drift(movie).shifts) < 0.1
