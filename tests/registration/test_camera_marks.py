"""What stays with the camera and the optics must not pass for the specimen."""

import numpy as np
import pytest
import scipy.ndimage as ndi

import voxelmill as vm
from support.checks import assert_same
from support.registration import pair

SHAPE, SHIFT = (256, 256), np.array([25.3, -33.6])
VIGNETTE = np.exp(-0.5 * (np.mgrid[-1:1:256j, -1:1:256j] ** 2).sum(0))


def views(seed=0):
    return [each.compute() for each in pair(lambda at: at + SHIFT, SHAPE, seed=seed)]


def shift_of(moving, fixed, **options):
    return vm.register(moving, fixed, "translation", **options).matrix[:, -1]


def marked(image, mark, seed):
    random = np.random.default_rng(seed)
    if mark == "vignette":
        return random.poisson((image + 2000.0) * VIGNETTE).astype(np.float32)
    image = np.float32(image) + 20_000
    image[tuple(np.random.default_rng(9).integers(0, 256, (2, 60)))] = 65535 * (mark == "hot")
    return image


@pytest.mark.parametrize("mark", ["hot", "dead", "vignette"])
def test_shared_marks_neither_hide_a_shift_nor_relate_two_specimens(device, mark):
    moving, fixed = views()
    found = shift_of(marked(moving, mark, 1), marked(fixed, mark, 2))
    np.testing.assert_allclose(found, shift_of(moving, fixed), atol=0.1)
    with pytest.raises(vm.InputError, match="share no structure"):
        shift_of(marked(views(1)[0], mark, 1), marked(fixed, mark, 2))


@pytest.mark.parametrize("planes", [1, 12])
def test_a_dim_specimen_under_a_strong_vignette_is_found(device, planes):
    random = np.random.default_rng(0)
    scene = ndi.gaussian_filter(random.normal(size=(planes, 320, 320)), (1.5, 4, 4)).squeeze()
    scene = 20_000 + 150 * scene / scene.std()
    moving, fixed = (
        np.float32(random.poisson(view * VIGNETTE**2))
        for view in (scene[..., :256, 34:290], scene[..., 25:281, :256])
    )
    np.testing.assert_allclose(shift_of(moving, fixed)[-2:], (25, -34), atol=0.2)


def blob(place, sigma, height):
    y, x = np.indices(SHAPE)
    return height * np.exp(-((y - place[0]) ** 2 + (x - place[1]) ** 2) / (2 * sigma**2))


@pytest.mark.parametrize("sigma", [1.5, 6, 30])
def test_one_object_in_an_empty_field_is_found(cpu, sigma):
    random = np.random.default_rng(0)
    moving, fixed = (
        np.float32(random.poisson(100 + blob(place, sigma, 20_000)))
        for place in (np.add((110, 140), SHIFT), (110, 140))
    )
    np.testing.assert_allclose(shift_of(moving, fixed), SHIFT, atol=0.1)


@pytest.mark.parametrize("model", ["translation", "rigid", "deformable"])
def test_a_bright_speck_in_each_does_not_relate_two_specimens(cpu, model):
    one, other = (
        pair(lambda at: at, SHAPE, seed=seed, density=1e-3)[0].compute() + blob(place, 3, 30_000)
        for seed, place in ((1, (90, 150)), (2, (130, 120)))
    )
    with pytest.raises(vm.InputError, match="share no structure"):
        vm.register(one, other, model)


@pytest.mark.parametrize("numbers", [(10, 37), (4, 47), (12, 15), (36, 46)])
def test_far_tiles_with_a_like_speck_or_edge_are_unrelated(cpu, sample, numbers):
    one, other = (vm.open(sample(f"tiles/brain/C3-BrainSection{n:04}.tif")) for n in numbers)
    with pytest.raises(vm.InputError, match="share no structure"):
        shift_of(one, other)
    np.testing.assert_allclose(shift_of(one[:220, 30:], one[20:, :220]), (20, -30), atol=0.1)


# With these seeds over a quarter of the cells remain, as a correlation of 0.5 requires.
@pytest.mark.parametrize("seed", [1, 2, 4])
def test_a_part_of_the_specimen_is_enough_where_the_rest_has_faded(cpu, seed):
    random = np.random.default_rng(seed)
    cells = ndi.gaussian_filter(
        1e3 * (ndi.distance_transform_edt(random.random((400, 400)) > 4e-4) < 12), 1
    )
    faded = ndi.shift(cells * (np.arange(400) > 270), (5.3, -7.6), order=1)
    moving, fixed = random.poisson(100 + np.stack([faded, cells]))
    np.testing.assert_allclose(shift_of(moving, fixed), (5.3, -7.6), atol=0.1)


def test_blank_fields_under_one_vignette_are_unrelated(cpu):
    with pytest.raises(vm.InputError, match="share no structure"):
        shift_of(marked(0, "vignette", 1), marked(0, "vignette", 2))


def test_axes_are_those_of_both_arrays(cpu):
    moving, fixed = views()
    coloured = [np.stack([each.T] * 2, -1) for each in (moving, fixed)]
    np.testing.assert_allclose(shift_of(*coloured, axes="xyc"), shift_of(moving, fixed), atol=1e-3)


def test_an_array_of_labels_is_not_blended(cpu):
    labels = np.arange(256 * 256, dtype=np.uint32).reshape(SHAPE) * 100
    transform = vm.register(*views())
    assert_same(vm.warp(labels, transform), vm.warp(labels, transform, order=0))


def test_sideways_drift_of_a_tilted_layer_is_none_along_z(cpu):
    z, y, _ = np.indices((32, 120, 90))
    cells = vm.gaussian(np.random.default_rng(0).random(z.shape), 1.5) - 0.4
    layer = 5000 * cells * np.exp(-(((z - 8 - y / 8) / 4) ** 2))
    drift = vm.estimate_drift(np.stack([layer[:, 5 * t :][:, :80] for t in range(6)]), axes="tzyx")
    np.testing.assert_allclose(drift.shifts[-1], (-25, 0), atol=0.2)
    assert abs(drift.z).max() < 0.15


def test_light_that_fades_with_depth_does_not_hold_the_drift_back(cpu):
    cells = 5000 * vm.gaussian(np.random.default_rng(0).random((40, 60, 90)), 1.5)
    fading = np.exp(-np.arange(32) / 40)[:, None, None]
    movie = np.stack([cells[5 - t :][:32] * fading for t in range(6)])
    np.testing.assert_allclose(vm.estimate_drift(movie, axes="tzyx").z, range(6), atol=0.15)
