"""detect_spots against simulated truth and spots that people marked."""

import numpy as np
import pytest
import tifffile
from scipy import stats

import voxelmill as vm
from support.measurement import assert_tables_equal, in_tiles
from support.spots import bound, drawn, f1, lattice, matched, positions


def field(shape, step, sigma, photons, background, seed=0):
    random = np.random.default_rng(seed)
    true = lattice(random, shape, step)
    return random.poisson(drawn(shape, true, sigma, photons) + background).astype("u2"), true


def errors(table, true):
    """Of each true spot, all of which were found, and no others."""
    rows, columns = matched(positions(table), true, 2)
    assert len(rows) == len(true) == len(table["x"])
    return positions(table)[rows] - true[columns]


def test_real_spots_are_found_without_a_parameter(device, sample):
    image = tifffile.imread(sample("cells/spots_smfish.tif"))
    marked = np.loadtxt(sample("cells/spots_smfish.csv"), delimiter=",", skiprows=1)
    assert f1(positions(vm.detect_spots(image)), marked, 3) >= 0.93


@pytest.mark.parametrize(
    ("shape", "step", "sigmas", "photons", "background", "gain"),
    [
        ((640, 640), 20, (1.3, 1.3), 1000, 10, 1),
        ((640, 640), 20, (1.0, 1.0), 5000, 1, 1),
        ((640, 640), 20, (1.6, 1.6), 1500, 100, 4),
        ((800, 800), 25, (2.5, 2.5), 5000, 20, 1),
        ((48, 256, 256), (24, 16, 16), (2.2, 1.2, 1.2), 3000, 5, 2),
    ],
)
def test_spots_are_located_at_the_bound(cpu, shape, step, sigmas, photons, background, gain):
    counts, true = field(shape, step, sigmas, photons, background)
    table = vm.detect_spots(100 + gain * counts)
    missed = errors(table, true)
    ratios = missed / bound(sigmas, photons, background)
    assert np.sqrt(np.mean(ratios**2)) < 1.1
    np.testing.assert_allclose(table["sigma"], sigmas[-1], rtol=0.05)
    assert np.median(table["intensity"]) == pytest.approx(gain * photons, rel=0.05)
    assert np.median(table["background"]) == pytest.approx(100 + gain * background, rel=0.03)
    assert np.median(table["uncertainty"]) == pytest.approx(missed[:, -2:].std(), rel=0.15)
    if len(shape) == 3:
        np.testing.assert_allclose(table["sigma_z"], sigmas[0], rtol=0.05)
        assert np.median(table["uncertainty_z"]) == pytest.approx(missed[:, 0].std(), rel=0.15)
    assert stats.kstest(positions(table).ravel() % 1, "uniform").pvalue > 0.01


def test_an_empty_field_has_no_spots(device):
    random = np.random.default_rng(1)
    uneven = np.linspace(-5995, 2000, 400).clip(5) * np.ones((400, 1))
    hot = random.poisson(100, (300, 300))
    hot.flat[random.choice(hot.size, 30)] = 4000
    fields = {
        "normal": random.normal(0, 1e-3, (400, 400)),
        "shot": random.poisson(20, (20, 100, 100)),
        "dark": random.poisson(0.05, (400, 400)),
        "uneven": random.poisson(uneven),
        "hot": hot,
        "constant": np.full((40, 40), 7),
        "zero": np.zeros((40, 40)),
        "missing": np.full((40, 40), np.nan),
        "tiny": np.ones((1, 1)),
    }
    found = {name: len(vm.detect_spots(each.astype("f4"))["x"]) for name, each in fields.items()}
    assert found == dict.fromkeys(fields, 0)


def test_spots_of_all_brightnesses_are_kept(cpu):
    photons = np.geomspace(600, 60_000, 400)
    image, true = field((400, 400), 20, 1.4, photons, 20)
    assert abs(errors(vm.detect_spots(image), true)).max() < 0.5


def test_a_field_without_empty_space_is_not_taken_for_noise(cpu):
    random = np.random.default_rng(5)
    true = random.uniform(0, 200, (800, 2))
    table = vm.detect_spots(random.poisson(drawn((200, 200), true, 1.3, 2000) + 20).astype("u2"))
    # Over half of these lie within three sigmas of another.
    assert f1(positions(table), true, 2) > 0.75


def test_smooth_noise_is_not_taken_for_crowded_spots(cpu):
    image, true = field((200, 200), 20, 1.3, 3000, 10)
    assert abs(errors(vm.detect_spots(vm.gaussian(image, 1)), true)).max() < 0.3


def test_overlapping_spots_are_fitted_together(cpu):
    first = lattice(np.random.default_rng(2), (300, 300), 30)
    true = np.concatenate([first, first + np.array([3.0, 4.2])])
    image = np.random.default_rng(3).poisson(drawn((300, 300), true, 1.4, 4000) + 10)
    missed = errors(vm.detect_spots(image.astype("u2")), true)
    assert abs(missed[:, 1]).mean() < 0.04


@pytest.mark.parametrize("excess", [2, 10, 50])
@pytest.mark.parametrize(("shape", "step"), [((240, 260), 26), ((26, 104, 104), 26)])
def test_a_saturated_spot_is_found_once_on_any_seam(device, shape, step, excess):
    height = (2 * np.pi * 1.5**2) ** (-len(shape) / 2)
    image, true = field(shape, step, 1.5, excess * 255 / height, 10)
    image = image.clip(0, 255).astype("u1")
    table = in_tiles(lambda: vm.detect_spots(image, 1.5), "500KB" if len(shape) == 2 else "4MB")
    assert abs(errors(table, true)).max() < 0.3


@pytest.mark.parametrize(
    ("shape", "count", "memory"),
    [((300, 1100), 40, "1MB"), ((200, 220), 400, "500KB"), ((30, 90, 100), 60, "4MB")],
)
def test_tilings_and_devices_agree(device, shape, count, memory):
    random = np.random.default_rng(4)
    true = random.uniform(0, shape, (count, len(shape)))
    image = random.poisson(drawn(shape, true, 1.2, 5000) + 10).astype("u2")
    whole = vm.detect_spots(image)
    assert f1(positions(whole), true, 2) > 0.85
    assert_tables_equal(in_tiles(lambda: vm.detect_spots(image), memory), whole)
    with vm.using(device="cpu"):
        on_cpu = vm.detect_spots(image)
    np.testing.assert_allclose(whole.pop("score"), on_cpu.pop("score"), rtol=1e-4)
    assert_tables_equal(whole, on_cpu)


def test_each_timepoint_and_channel_has_its_own_size(cpu):
    planes = [field((100, 120), 20, 1 + 0.1 * n, 3000, 10, n)[0] for n in range(10)]
    table = vm.detect_spots(np.reshape(planes, (5, 2, 100, 120)), axes="tcyx")
    for nth, plane in enumerate(planes):
        rows = 2 * table["t"] + table["c"] == nth
        own = {name: column[rows] for name, column in table.items() if name not in "tc"}
        assert_tables_equal(own, vm.detect_spots(plane))


def test_options(cpu):
    image, true = field((100, 120), 20, 1.5, np.tile([1000, 8000], 15), 10)
    plain = vm.detect_spots(image, 1.5)
    assert len(vm.detect_spots(image, 1.5, threshold=200)["x"]) == 15
    in_um = vm.detect_spots(vm.lazy(image, spacing=0.5), 0.75, unit="um")
    for name in ("y", "x", "uncertainty", "sigma"):
        np.testing.assert_allclose(in_um[name], plain[name] / 2)
    by_plane = vm.detect_spots(np.stack([image, image]), {"y": 1.5, "x": 1.5})
    assert by_plane["z"].tolist() == [0] * 30 + [1] * 30
    holed = image.astype("f4")
    holed[:20] = np.nan
    assert abs(errors(vm.detect_spots(holed), true[6:])).max() < 0.5
    for sigma in (0, 0.1, 100, -1):
        with pytest.raises(vm.InputError, match="sigma must be"):
            vm.detect_spots(image, sigma)


def test_the_edge_of_the_data_is_no_spot(cpu):
    image, true = field((100, 100), 50, 1.5, 4000, 200)
    turned = vm.rotate(vm.lazy(np.pad(image, 30, "symmetric")[20:-20, 20:-20]), 30, order=0)
    assert len(vm.detect_spots(turned)["x"]) == len(true)


def test_a_margin_of_zeros_adds_no_spots(device):
    for photons in (0, 4000):
        image, true = field((200, 200), 25, 1.5, photons, 20)
        assert len(vm.detect_spots(np.pad(image + 100, 30))["x"]) == len(true) * (photons > 0)


def test_sharp_spots_are_found_and_hot_pixels_are_not(cpu):
    image, true = field((200, 200), 25, 0.65, 3000, 20)
    assert len(vm.detect_spots(image)["x"]) == len(true)
    empty = field((200, 200), 25, 1, 0, 20)[0]
    empty[15::25, 15::25] = 3000
    assert len(vm.detect_spots(empty)["x"]) == 0
