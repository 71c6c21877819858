"""Removing simulated and real shadows."""

import numpy as np
import pytest
import scipy.ndimage as ndi

import voxelmill as vm
from support.checks import assert_same, assert_tiles_agree

SHAPE = (400, 900)


def tissue(seed=0):
    """Bright cells on uneven autofluorescence, without noise."""
    random = np.random.default_rng(seed)
    uneven = ndi.gaussian_filter(random.normal(size=SHAPE), 40)
    cells = ndi.gaussian_filter(np.float64(random.random(SHAPE) < 4e-4), 3) * 5e5
    return 4000 * np.exp(0.2 * uneven / uneven.std()) + cells


def shadows(degrees=0):
    random, (y, x) = np.random.default_rng(1), np.indices(SHAPE)
    across = y * np.cos(np.radians(degrees)) + x * np.sin(np.radians(degrees))
    places = random.uniform(across.min(), across.max(), int(np.ptp(across) / 16))
    lines = np.arange(across.min(), across.max() + 1, 0.1)
    depth = sum(
        random.uniform(0.1, 0.5) * np.exp(-0.5 * ((lines - at) / random.uniform(1, 3)) ** 2)
        for at in places
    )
    return np.exp(-np.interp(across, lines, depth))


def streaks(ratio):
    """How much a ratio varies over less than about 100 pixels."""
    logs = np.log(ratio)
    return np.std(logs - ndi.gaussian_filter(logs, 16))


def photons(light):
    return np.uint16(np.random.default_rng(2).poisson(light))


@pytest.mark.parametrize("degrees", [0, 90, 1, 12, 45, -70])
def test_shadows_are_removed_whatever_their_direction(device, degrees):
    light, dark = tissue(), shadows(degrees)
    taken = photons(light * dark)
    gain = vm.destripe(taken) / taken
    assert streaks(gain * dark) < 0.1 * streaks(dark)


@pytest.mark.parametrize("angle", [None, 0])
@pytest.mark.filterwarnings("ignore:.*found no stripes")
def test_an_image_without_stripes_stays(cpu, angle):
    taken = photons(tissue())
    assert np.std(vm.destripe(taken, angle=angle) / taken) < 0.01


def test_real_images_without_stripes_stay(cpu, sample):
    for name in ("150b0ffa", "40b00d70", "514ccfc7", "5bb8508f"):
        taken = vm.open(sample(f"cells/nuclei2d_fluo_{name}.tif")).compute()
        with pytest.warns(vm.QualityWarning, match="found no stripes"):
            assert_same(vm.destripe(taken), np.float32(taken))


@pytest.mark.parametrize(
    "name",
    [
        "cells/membranes3d_ovule",
        "lightsheet/bars/data",
        "lightsheet/rbc_lls7_deskewed",
        "lightsheet/rbc_lls7_raw_crop",
        *(f"tiles/brain/C3-BrainSection{n:04}" for n in (6, 19, 46, 52)),
    ],
)
@pytest.mark.filterwarnings("ignore::voxelmill.AxesWarning")
def test_long_real_structure_is_no_stripe(cpu, sample, name):
    taken = vm.open(sample(f"{name}.tif")).compute()
    with pytest.warns(vm.QualityWarning, match="found no stripes"):
        assert_same(vm.destripe(taken), np.float32(taken))


@pytest.mark.parametrize("structure", ["edge", "coverslip", "fibres"])
def test_long_structure_is_no_stripe(cpu, structure):
    y, x = np.indices(SHAPE)
    factor = {
        "edge": 0.1 + 1 / (1 + np.exp((y - 130 - 0.3 * x) / 2)),
        "coverslip": 1 + 2 * np.exp(-((y - 130) ** 2) / 18),
        "fibres": 1 + 2 * np.exp(-(((y + 0.2 * x) % 70 - 30) ** 2) / 8),
    }[structure]
    taken = photons(tissue() * factor)
    with pytest.warns(vm.QualityWarning, match="found no stripes"):
        assert_same(vm.destripe(taken), np.float32(taken))


def test_one_shadow_is_enough(cpu):
    dark = 1 - 0.4 * np.exp(-((np.indices(SHAPE)[0] - 200) ** 2) / 8)
    taken = photons(tissue() * dark)
    assert streaks(vm.destripe(taken) / taken * dark) < 0.1 * streaks(dark)


@pytest.mark.parametrize("name", ["150b0ffa", "40b00d70", "514ccfc7", "9bb6e39d"])
def test_shadows_are_told_from_crowded_real_nuclei(cpu, sample, name):
    light = 5.0 * vm.open(sample(f"cells/nuclei2d_fluo_{name}.tif")).compute()[:400, :500] + 100
    rows = np.arange(len(light))[:, None]
    dark = 1 - 0.4 * np.exp(-0.5 * ((rows % 37 - 18) / 2) ** 2)
    taken, plain = photons(light * dark), photons(light)
    assert np.log(vm.destripe(taken) / taken * dark).std() < 0.1 * np.log(dark).std()
    assert np.std(vm.destripe(plain, angle=0) / plain) < 0.01


def test_light_is_restored_in_shadows_and_kept_between_them(cpu):
    dark = np.where(np.arange(SHAPE[0])[:, None] % 100 // 20 == 2, 0.6, 1)
    light = tissue()
    ratio = vm.destripe(photons(light * dark), angle=0) / light
    np.testing.assert_allclose(ratio.mean(1), 1, atol=0.05)


@pytest.mark.parametrize("outside", [0, 100, np.nan])
def test_empty_space_beside_the_specimen_does_not_hide_its_shadows(cpu, outside):
    dark, inside = shadows(), np.s_[:, 250:650]
    taken = np.full(SHAPE, outside, np.float32)
    taken[inside] = photons(tissue() * dark)[inside]
    gain = vm.destripe(taken, angle=0)[inside] / taken[inside]
    assert streaks(gain * dark[inside]) < 0.2 * streaks(dark)


@pytest.mark.parametrize("angle", [20, 45])
def test_nuclei_in_a_corner_are_no_oblique_stripes(cpu, sample, angle):
    taken = photons(5.0 * vm.open(sample("cells/nuclei2d_fluo_61598577.tif")).compute() + 100)
    assert np.std(vm.destripe(taken, angle=angle) / taken) < 0.01


def test_vignetting_is_no_shadow(cpu):
    taken = photons(tissue() * np.exp(-(np.linspace(-1, 1, SHAPE[0])[:, None] ** 2)))
    assert np.std(vm.destripe(taken, angle=0) / taken) < 0.01


def test_a_lone_cell_on_nothing_is_no_stripe(cpu):
    y, x = np.indices(SHAPE)
    taken = photons(3000 * np.exp(-((y - 200) ** 2 + (x - 400) ** 2) / 200))
    np.testing.assert_allclose(vm.destripe(taken, angle=0), taken, rtol=0.01)


def test_a_fibre_along_the_stripes_keeps_most_of_its_light(cpu):
    light, fibre = tissue(), np.zeros(SHAPE)
    fibre[200:203, 400:500] = 8000
    dark = shadows()
    with_it, without = (vm.destripe(photons((light + each) * dark)) for each in (fibre, 0))
    assert (with_it - without)[fibre > 0].mean() > 0.5 * 8000


def test_real_stripes_fade_at_least_as_with_pystripe(cpu, sample):
    picture = vm.open(sample("tiles/stripes/result.jpg")).compute().reshape(-1, 512, 1024)[0]
    taken, theirs = np.float32(picture[:, :512]), np.float32(picture[:, 512:])

    def striped(image):
        return np.std(np.diff(ndi.uniform_filter1d(np.log(image + 5), 30, 1), axis=0))

    assert striped(vm.destripe(taken)) < striped(theirs) < 0.5 * striped(taken)


def test_tiles_and_devices_agree(device):
    planes = np.stack([photons(tissue(seed) * shadows(8))[:150, :300] for seed in range(3)])
    even = vm.destripe(vm.lazy(planes), angle=8, width=16, background=100)
    ours = assert_tiles_agree(even)
    with vm.using(device="cpu"):
        np.testing.assert_allclose(ours, even.compute(), rtol=2e-3)


@pytest.mark.parametrize(("scale", "width"), [(1e-8, 256), (1, 100)])
def test_neither_the_scale_nor_zeros_beside_a_specimen_hide_shadows(cpu, scale, width):
    grain = vm.gaussian(np.random.default_rng(0).normal(size=(256, 256)), 2)
    clean = np.float32(scale * (1000 + 300 * grain))
    clean[:, width:] = 0
    striped = clean.copy()
    striped[40:44] *= 0.6
    even = vm.destripe(striped, angle=0)
    np.testing.assert_allclose(even[40:44].mean(), clean[40:44].mean(), rtol=0.04)
