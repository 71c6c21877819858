"""The columns of measure that take a second pass, against scikit-image and geometry."""

import numpy as np
import pytest
from skimage import measure

import voxelmill as vm
from support.measurement import assert_tables_equal, blobs, in_tiles, tissue

HULL = ["area_convex", "solidity", "feret_diameter_max"]
OUTLINE = ["perimeter", "perimeter_crofton"]


def awkward(shape):
    """Smooth objects, scattered noise, and an object that spans the image."""
    labels = blobs(0, shape)
    noise = np.random.default_rng(1).integers(0, 3, labels[..., :12].shape)
    labels[..., :12] = np.where(noise, noise + labels.max(), 0)
    labels.flat[[20, -1]] = 10_000
    return labels


def surface(mask, spacing):
    vertices, faces, _, _ = measure.marching_cubes(np.pad(mask, 1), 0.5, spacing=spacing)
    return measure.mesh_surface_area(vertices, faces)


@pytest.mark.parametrize("spacing", [(0.5, 0.5), (0.3, 1.1)])
def test_shapes_in_a_plane_equal_scikit_images(device, spacing):
    labels = awkward((120, 300))
    names = HULL + OUTLINE * (spacing[0] == spacing[1])
    image = vm.lazy(labels, spacing=spacing)
    table = vm.measure(image, properties=names, unit="um")
    expected = measure.regionprops_table(labels, properties=names, spacing=spacing)
    for name in names:
        np.testing.assert_allclose(table[name], expected[name], rtol=1e-12, err_msg=name)
    tiled = in_tiles(lambda: vm.measure(image, properties=names, unit="um"), "100KB")
    assert_tables_equal(tiled, table)


def test_shapes_in_a_stack_equal_scikit_images(device):
    labels, spacing = awkward((14, 36, 50)), (1.3, 0.5, 0.4)
    image = vm.lazy(labels, spacing=spacing)
    names = [*HULL, "surface_area"]
    table = vm.measure(image, properties=names, unit="um")
    compared = 0
    for row, region in enumerate(measure.regionprops(labels, spacing=spacing)):
        assert table["surface_area"][row] == pytest.approx(surface(region.image, spacing), rel=1e-6)
        # scikit-image finds no hull of a flat object.
        if np.linalg.matrix_rank(region.coords - region.coords[0]) == 3:
            compared += 1
            for name in HULL:
                assert table[name][row] == pytest.approx(region[name], rel=1e-12), name
    assert compared > 10
    assert np.all((table["solidity"] > 0) & (table["solidity"] <= 1))
    tiled = in_tiles(lambda: vm.measure(image, properties=names, unit="um"), "100KB")
    assert_tables_equal(tiled, table)


def test_the_shortest_feret_diameter_is_the_width_of_a_bar(cpu):
    y, x = np.mgrid[-60:61, -60:61]
    for angle in (0, 0.4, 1.0):
        across, along = y * np.cos(angle) - x * np.sin(angle), y * np.sin(angle) + x * np.cos(angle)
        bar = ((abs(across) < 10.5) & (abs(along) < 45)).astype("u1")
        table = vm.measure(vm.lazy(bar, spacing=0.5), properties="feret_diameter_min", unit="um")
        assert table["feret_diameter_min"][0] == pytest.approx(10.5, abs=0.5 if angle else 0)


@pytest.mark.parametrize("axes", ["zx", "zy", "xy"])
def test_a_plane_may_lie_along_any_two_axes(cpu, axes):
    labels, names = blobs(2, (40, 50)), HULL + OUTLINE
    table = vm.measure(labels, properties=names, axes=axes)
    for name, column in vm.measure(labels, properties=names).items():
        np.testing.assert_allclose(table[name], column, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_percentiles_equal_numpys(device, dtype):
    labels = tissue(3, (6, 50, 70), 20, 12)
    values = np.random.default_rng(4).uniform(0 if dtype == "u1" else -99, 200, (2, *labels.shape))
    values = values.astype(dtype)
    if dtype == "f4":
        values[0, labels == 3] = np.where(values[0, labels == 3] > 150, np.nan, 1)
    shares = {"intensity_median": 50} | {f"intensity_percentile_{q}": q for q in (0, 99.5, 100)}
    table = vm.measure(labels, values, properties=list(shares))
    for name, share in shares.items():
        for c, channel in enumerate(values.astype(float)):
            expected = [np.percentile(channel[labels == n], share) for n in table["label"]]
            np.testing.assert_allclose(table[f"{name}-{c}"], expected, rtol=1e-14)
    tiled = in_tiles(lambda: vm.measure(labels, values, properties=list(shares)), "150KB")
    assert_tables_equal(tiled, table)


def test_labels_are_filtered_and_painted_by_these_columns(device):
    labels = blobs(5, (60, 80))
    table = vm.measure(labels, labels * 2.0, properties=["solidity", "area", "intensity_median"])
    kept = table["label"][table["solidity"] >= 0.95]
    assert 0 < len(kept) < labels.max()
    filtered = vm.filter_labels(labels, "solidity", at_least=0.95)
    np.testing.assert_array_equal(filtered, labels * np.isin(labels, kept))
    painted = vm.paint_labels(labels, "intensity_median", intensity=labels * 2.0)
    np.testing.assert_array_equal(painted, labels * 2)
    assert len(vm.measure(labels * 0, properties=HULL)["solidity"]) == 0


@pytest.mark.parametrize(
    ("shape", "name", "why"),
    [
        ((4, 5), "perimeter", "square pixels"),
        ((3, 4, 5), "perimeter", "surface_area"),
        ((4, 5), "intensity_percentile_101", "from 0 to 100"),
    ],
)
def test_what_cannot_be_measured_says_why(cpu, shape, name, why):
    labels = vm.lazy(np.ones(shape, "u1"), spacing=shape)
    with pytest.raises(vm.InputError, match=why):
        vm.measure(labels, labels, properties=name, unit="um")
