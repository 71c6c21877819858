"""neighbors, relate and colocalize, against counts by brute force."""

import collections
import itertools

import numpy as np
import pytest
from skimage import measure

import voxelmill as vm
from support.measurement import assert_tables_equal, blobs, in_tiles, tissue


def brute_pairs(labels, gaps=0, spacing=1.0):
    """The contact of each pair, by comparing the labels with every shift of themselves."""
    radii = np.broadcast_to(gaps, labels.ndim) + 1
    spacing = np.broadcast_to(spacing, labels.ndim)
    reach = radii.astype(int)
    padded = np.pad(labels, [(n, n) for n in reach])
    pairs = collections.Counter()
    for shift in itertools.product(*(range(-n, n + 1) for n in reach)):
        if ((shift / radii) ** 2).sum() <= 1 + 1e-9:
            other = padded[tuple(map(slice, reach + shift, reach + shift + labels.shape))]
            is_pair = (labels > 0) & (other > labels)
            area = spacing.prod() / spacing[np.argmax(np.abs(shift))] * (np.abs(shift).sum() == 1)
            found = np.unique([labels[is_pair], other[is_pair]], axis=1, return_counts=True)
            for pair, count in zip(found[0].T.tolist(), found[1], strict=True):
                pairs[tuple(pair)] += area * count
    return dict(sorted(pairs.items()))


def assert_pairs(table, expected):
    assert list(zip(table["label"].tolist(), table["neighbor"].tolist(), strict=True)) == list(
        expected
    )
    np.testing.assert_allclose(table["contact"], list(expected.values()), rtol=1e-12)


@pytest.mark.parametrize("distance", [0, 2.5])
@pytest.mark.parametrize(
    ("shape", "count", "reach"),
    [((60_000,), 9000, 3), ((150, 333), 300, 8), ((21, 40, 53), 150, 5)],
)
def test_neighbors_are_those_of_a_brute_force_count(device, shape, count, reach, distance):
    labels = tissue(0, shape, count, reach)
    table = vm.neighbors(labels, distance)
    assert_pairs(table, brute_pairs(labels, distance))
    assert_tables_equal(in_tiles(lambda: vm.neighbors(labels, distance), "100KB"), table)


def test_labels_of_any_type_and_number(device):
    noise = np.random.default_rng(1).integers(0, 200, (9, 31, 43))
    wide = tissue(1, (40, 50), 30, dtype="u8") * 2**40 + 5
    for labels in (noise.astype("u1"), noise.astype("i2") % 5, wide, np.zeros((3, 4), "u4")):
        assert_pairs(vm.neighbors(labels), brute_pairs(labels))
    with pytest.raises(vm.InputError, match="negative"):
        vm.neighbors(np.array([[1, -1]], "i2"))


def test_neighbors_in_microns_and_by_timepoint(device):
    series = np.stack([tissue(seed, (8, 20, 30), 25, 4) for seed in (2, 2, 3)])
    spacing = np.array([2.0, 0.5, 0.25])
    table = vm.neighbors(vm.lazy(series, axes="tzyx", spacing=spacing), 1, unit="um")
    for t, labels in enumerate(series):
        own = {name: column[table["t"] == t] for name, column in table.items()}
        assert_pairs(own, brute_pairs(labels, 1 / spacing, spacing))


@pytest.mark.parametrize("shape", [(130, 170), (15, 40, 50)])
def test_a_child_belongs_to_the_parent_that_covers_most_of_it(device, shape):
    children, parents = blobs(0, shape), tissue(1, shape, 40, 7, "u2")
    table = vm.relate(children, parents)
    counts = np.zeros((children.max() + 1, 41))
    np.add.at(counts, (children, parents), 1)
    covered = counts[1:] * (np.arange(41) > 0)
    assert table["label"].tolist() == list(range(1, children.max() + 1))
    np.testing.assert_array_equal(table["parent"], covered.argmax(1))
    np.testing.assert_array_equal(table["overlap"], covered.max(1) / counts[1:].sum(1))
    assert 0 in table["parent"]
    assert_tables_equal(in_tiles(lambda: vm.relate(children, parents), "100KB"), table)


def test_a_spot_belongs_to_the_label_of_its_pixel(device):
    parents = np.stack([tissue(seed, (9, 50, 60), 30, 9) for seed in (0, 1)])
    random = np.random.default_rng(2)
    places = random.uniform(-1.4, np.add(parents.shape, 0.4), (3000, 4)).T
    places[0] = places[0] > 0.5
    spots = dict(zip("tzyx", places, strict=True)) | {"gene": ["007"] * 3000}
    table = in_tiles(lambda: vm.relate(spots, parents, axes="tzyx"), "100KB")
    expected = np.pad(parents, 1)[tuple(np.floor(places + 1.5).astype(int))]
    np.testing.assert_array_equal(table["parent"], expected)
    assert list(table) == [*spots, "parent"]
    halved = spots | {axis: spots[axis] / 2 for axis in "zyx"}
    in_um = vm.relate(halved, vm.lazy(parents, axes="tzyx", spacing=0.5), unit="um")
    np.testing.assert_array_equal(in_um["parent"], expected)
    assert len(vm.relate({"y": [], "x": []}, parents[0, 0])["parent"]) == 0


@pytest.mark.parametrize(
    ("children", "why"),
    [
        ({"x": [1.0]}, "needs a column y"),
        ({"y": ["a"], "x": [1.0]}, "needs a column y"),
        ({"y": [1.0], "x": [1.0], "unit": ["um"]}, "is in um"),
        (np.ones((3, 3), "u1"), "shapes differ"),
        (np.ones((4, 5)), "integer labels"),
    ],
)
def test_relate_says_what_is_wrong(cpu, children, why):
    with pytest.raises(vm.InputError, match=why):
        vm.relate(children, np.ones((4, 5), "u1"))


def coefficients(a, b, mask, thresholds=(0, 0)):
    a, b = a.astype(float), b.astype(float)
    return {
        "pearson": measure.pearson_corr_coeff(a, b, mask)[0],
        "manders_a": measure.manders_coloc_coeff(a, b > thresholds[1], mask),
        "manders_b": measure.manders_coloc_coeff(b, a > thresholds[0], mask),
        "overlap": measure.manders_overlap_coeff(a, b, mask),
    }


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4", "f8"])
def test_colocalize_equals_scikit_image(cpu, dtype):
    random = np.random.default_rng(3)
    a = random.uniform(0, 250, (7, 60, 70)).astype(dtype)
    b = (250 - a / 2 - random.uniform(0, 125, a.shape)).astype(dtype)
    whole = {name: column.item() for name, column in vm.colocalize(a, b).items()}
    assert whole == pytest.approx(coefficients(a, b, None), rel=1e-11)
    labels = tissue(4, a.shape, 12, 12)
    options = {"threshold_a": 99.5, "threshold_b": 120}
    table = vm.colocalize(a, b, labels, **options)
    assert table["label"].tolist() == list(range(1, 13))
    for row, label in enumerate(table["label"]):
        for name, value in coefficients(a, b, labels == label, (99.5, 120)).items():
            assert table[name][row] == pytest.approx(value, rel=1e-11)
    assert_tables_equal(in_tiles(lambda: vm.colocalize(a, b, labels, **options), "500KB"), table)


def test_colocalize_is_the_same_on_every_device(opencl):
    a, b = np.random.default_rng(6).normal(5, 3, (2, 60, 70)).astype("f4")
    labels = tissue(7, a.shape, 12, 12)
    table = vm.colocalize(a, b, labels)
    with vm.using(device="cpu"):
        assert_tables_equal(table, vm.colocalize(a, b, labels))


def test_colocalize_by_timepoint_and_where_it_is_not_defined(cpu):
    a = np.random.default_rng(5).uniform(1, 2, (3, 20, 30)).astype("f4") + 1e4
    b = np.stack([a[0], np.full((20, 30), 3, "f4"), a[2]])
    b[2, 5, 5] = np.nan
    table = vm.colocalize(a, b, np.ones((20, 30), bool), axes="tyx")
    assert table["t"].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(table["pearson"], [1, np.nan, np.nan])
    with pytest.raises(vm.InputError, match="one shape"):
        vm.colocalize(a, b[:, 1:])
