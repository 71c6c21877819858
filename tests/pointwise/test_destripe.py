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


@pytest.mark.parametrize(("degrees", "left"), [(0, 0.1), (90, 0.12), (12, 0.2), (-70, 0.2)])
def test_shadows_are_removed_whatever_their_direction(device, degrees, left):
    light, dark = tissue(), shadows(degrees)
    taken = photons(light * dark)
    gain = vm.destripe(taken) / taken
    assert streaks(gain * dark) < left * streaks(dark)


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
