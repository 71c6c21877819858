"""What stays with the camera and the optics must not pass for the specimen."""

import numpy as np
import pytest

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
