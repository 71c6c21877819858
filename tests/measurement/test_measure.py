"""Measurements against scikit-image's."""

import math
from fractions import Fraction

import numpy as np
import pytest
from skimage.measure import regionprops_table

import voxelmill as vm
from support.checks import assert_same
from support.measurement import blobs, in_tiles, two_classes

SHAPE = [
    "area",
    "num_pixels",
    "area_bbox",
    "extent",
    "equivalent_diameter_area",
    "centroid",
    "bbox",
    "moments",
    "moments_central",
    "inertia_tensor",
    "inertia_tensor_eigvals",
    "axis_major_length",
    "axis_minor_length",
]
INTENSITY = [f"intensity_{name}" for name in ("mean", "min", "max", "std")] + ["centroid_weighted"]


def check_table(found, labels, intensity, properties, **options):
    values = None if intensity is None else intensity.astype(float)
    expected = regionprops_table(labels, values, ["label", *properties], **options)
    assert len(found["label"]) > 5
    assert {name.split("-")[0] for name in found} == {"label", *properties}
    for name, column in found.items():
        if name.startswith("axis_"):
            # The root of a rounding error near zero is far larger than the error.
            np.testing.assert_allclose(column**2, expected[name] ** 2, rtol=1e-10, atol=1e-9)
        elif name == "orientation":
            # Where the axes are alike, scikit-image's rounding decides.
            is_clear = np.abs(found["moments_central-2-0"] - found["moments_central-0-2"]) > 1e-9
            turn = np.sin(column - expected[name])[is_clear]
            np.testing.assert_allclose(turn, 0, atol=1e-9)
        else:
            atol = 1e-7 if name == "eccentricity" else 1e-9
            np.testing.assert_allclose(column, expected[name], rtol=1e-10, atol=atol, err_msg=name)


def assert_same_table(actual, expected):
    assert list(actual) == list(expected)
    for name, column in actual.items():
        assert_same(column, expected[name])


@pytest.mark.parametrize("shape", [(70, 141), (14, 25, 67)])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_equals_scikit_image(device, shape, dtype):
    labels, image = blobs(0, shape), two_classes(0, dtype, shape)
    properties = SHAPE + INTENSITY + (["eccentricity", "orientation"] if len(shape) == 2 else [])
    check_table(vm.measure(labels, image, properties=properties), labels, image, properties)


@pytest.mark.parametrize("spacing", [(0.3, 0.1), (2.0, 0.25, 0.5)])
def test_microns(cpu, spacing):
    shape = (14, 45, 67)[-len(spacing) :]
    labels, image = blobs(1, shape), two_classes(1, "u1", shape)
    lazy = vm.lazy(labels, spacing=spacing)
    found = vm.measure(lazy, image, properties=SHAPE + INTENSITY, unit="um")
    check_table(found, labels, image, SHAPE + INTENSITY, spacing=spacing)


def test_the_usual_columns(cpu):
    assert " ".join(vm.measure(np.ones((2, 2), int), np.ones((2, 2)))) == (
        "label area centroid-0 centroid-1 bbox-0 bbox-1 bbox-2 bbox-3 moments_central-2-0 "
        "moments_central-1-1 moments_central-0-2 axis_major_length axis_minor_length intensity_sum "
        "intensity_mean intensity_min intensity_max intensity_std centroid_weighted-0 "
        "centroid_weighted-1"
    )


def test_orientation_of_diagonals(cpu):
    for labels in (np.eye(4, dtype=int), np.eye(4, dtype=int)[::-1], np.ones((3, 3), int)):
        expected = regionprops_table(labels, properties=["label", "orientation"])
        assert_same_table(vm.measure(labels, properties="orientation"), expected)


def test_each_channel_has_its_columns(device):
    labels, image = blobs(2, (40, 90)), two_classes(2, "u2", (40, 90, 3))
    found = vm.measure(labels, image, properties=INTENSITY)
    check_table(found, labels, image, INTENSITY)
    assert len(found) == 1 + 3 * 6
    assert_same_table(vm.measure(labels, np.moveaxis(image, 2, 0), properties=INTENSITY), found)


def test_columns_follow_the_arrays_own_order(cpu):
    labels, image = blobs(3, (14, 25, 37)), two_classes(3, "u2", (14, 25, 37))
    found = vm.measure(labels, image, properties=SHAPE + INTENSITY, axes="xzy")
    check_table(found, labels, image, SHAPE + INTENSITY)


@pytest.mark.parametrize("intensity_axes", ["tcyx", "tyx", "cyx", "yx"])
def test_timepoints_and_channels_are_apart(device, intensity_axes):
    labels = np.array([[blobs(3 * t + c, (20, 70)) for c in range(3)] for t in range(2)])
    image = two_classes(0, "u2", labels.shape)
    image = image[tuple(slice(None) if axis in intensity_axes else slice(1) for axis in "tc")]
    found = vm.measure(labels, image.squeeze(), axes="tcyx", intensity_axes=intensity_axes)
    assert list(found)[:3] == ["t", "c", "label"]
    for t, c in np.ndindex(2, 3):
        rows = (found["t"] == t) & (found["c"] == c)
        own = {name: column[rows] for name, column in found.items() if name not in ("t", "c")}
        values = np.broadcast_to(image, labels.shape)[t, c]
        assert_same_table(own, vm.measure(labels[t, c], values))


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8", "f2", "f4", "f8"])
def test_sums_are_exact(cpu, dtype):
    random = np.random.default_rng(0)
    labels = random.integers(0, 4, (9, 3)).repeat(290, axis=1)
    if np.dtype(dtype).kind == "f":
        reach = {"f2": 12, "f4": 100, "f8": 400}[dtype]
        exponents = random.integers(-reach, reach, labels.shape) // 3 ** np.arange(9)[:, None]
        image = np.ldexp(random.normal(size=labels.shape), exponents).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        image = random.integers(limits.min, limits.max, labels.shape, dtype).astype(float)
        image = image.astype(dtype)
    found = vm.measure(labels, image)
    for row, label in enumerate(found["label"]):
        values = [Fraction(value) for value in image[labels == label].tolist()]
        total, n = sum(values), len(values)
        variance = sum(value * value for value in values) / n - (total / n) ** 2
        moment = sum(map(Fraction.__mul__, values, np.nonzero(labels == label)[1].tolist()))
        assert found["intensity_sum"][row] == float(total)
        assert found["intensity_std"][row] == pytest.approx(math.sqrt(variance), rel=1e-15)
        assert found["centroid_weighted-1"][row] == pytest.approx(float(moment / total), rel=1e-15)


@pytest.mark.parametrize(
    ("shape", "label_type", "dtype"),
    [((2, 1, 150, 331), "u4", "f4"), ((1, 21, 40, 131), "i8", "f8"), ((1, 1, 99, 700), "u1", "u1")],
)
def test_neither_tiles_nor_devices_change_a_bit(device, shape, label_type, dtype):
    labels = np.array([blobs(t, shape[1:]) % 251 for t in range(shape[0])]).astype(label_type)
    labels[..., 5, :] = 255
    labels[..., 7, :] = np.arange(shape[-1]) % 250 + 1
    image = two_classes(0, dtype, (2, *shape))

    def call():
        return vm.measure(labels, image, axes="tzyx", intensity_axes="ctzyx")

    tiled = in_tiles(call, "100kB")
    with vm.using(device="cpu"):
        assert_same_table(tiled, call())


def test_labels_that_every_tile_has(cpu):
    labels = np.random.default_rng(0).integers(0, 500, (700, 700))
    found = in_tiles(lambda: vm.measure(labels, properties="area,centroid"), "100kB")
    areas = np.bincount(labels.ravel())[1:]
    assert_same(found["area"], areas.astype(float))
    rows = np.bincount(labels.ravel(), np.arange(700).repeat(700))[1:]
    assert_same(found["centroid-0"], rows / areas)


def test_sparse_labels_give_finite_rows(device):
    for dtype, highest in (("u4", 900), ("u4", 2**32 - 1), ("i8", 2**63 - 1)):
        labels = np.array([[1, 0, 5, 5], [highest, highest, 0, 0]], dtype)
        found = vm.measure(labels, np.ones((2, 4), "f4" if dtype == "u4" else "f8"))
        assert found["label"].tolist() == [1, 5, highest]
        assert all(np.isfinite(column).all() for column in found.values())


@pytest.mark.parametrize("shape", [(0, 0), (0, 7), (5, 7)])
def test_no_objects_give_an_empty_table(device, shape):
    found = vm.measure(np.zeros(shape, "u4"), np.zeros(shape, "u2"))
    full = vm.measure(np.ones((2, 2), "u4"), np.ones((2, 2), "u2"))
    assert_same_table(found, {name: column[:0] for name, column in full.items()})


def test_nan_and_infinity_spread_as_in_numpy(cpu):
    image = np.array([[1, np.nan, 2], [1, np.inf, 2], [-np.inf, 0, np.inf], [1, 2, 3]])
    found = vm.measure(np.arange(1, 5).repeat(3).reshape(4, 3), image)
    with np.errstate(invalid="ignore"):
        for name in ("sum", "mean", "min", "max", "std"):
            np.testing.assert_allclose(found[f"intensity_{name}"], getattr(np, name)(image, axis=1))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.ones((3, 3), bool), {}, "with label first"),
        (np.ones((3, 3)), {}, "astype"),
        (-np.ones((3, 3), "i2"), {}, "negative"),
        (np.full((3, 3), 2**63, "u8"), {}, "beyond"),
        (np.ones((3, 3), int), {"axes": "tc"}, "none of z, y and x"),
        (np.ones((3, 3), int), {"unit": "um"}, "spacing along y"),
        (np.ones((3, 3), int), {"properties": "euler_number"}, "one of area, area_bbox"),
        (np.ones((3, 3), int), {"properties": "centroid-2"}, "one of centroid-0, centroid-1"),
        (np.ones((3, 3), int), {"properties": ["intensity_mean"]}, "as intensity"),
        (np.ones((3, 3), int), {"properties": [3]}, "must be names"),
        (np.ones((3, 3), int), {"intensity": np.ones((3, 4))}, "must be alike"),
        (np.ones((3, 3), int), {"intensity": np.ones((3, 2, 3))}, "intensity_axes"),
    ],
)
def test_bad_input_is_named(cpu, labels, options, message):
    with pytest.raises(vm.InputError, match=message):
        vm.measure(labels, **options)
