"""The neighbour functions that pyclesperanto lacks or gets wrong, against their definitions."""

import numpy as np
import pytest
from scipy import ndimage, spatial

import voxelmill as vm
from support.measurement import tissue
from voxelmill import cle

pytestmark = pytest.mark.usefixtures("cpu")

LABELS = tissue(0, (40, 50), 14, 11)
IDS = np.arange(1, 15)
POINTS = np.float32(ndimage.center_of_mass(LABELS, LABELS, IDS))
POINTLIST = POINTS.T[::-1].copy()
GAPS = spatial.distance.cdist(POINTS, POINTS)
RANKS = GAPS.argsort(1).argsort(1)
OTHERS = ~np.eye(14, dtype=bool)
VALUES = np.random.default_rng(1).integers(1, 5, 15).astype("f4")


def _areas():
    areas = np.zeros((15, 15))
    for a, b in ((LABELS[1:], LABELS[:-1]), (LABELS[:, 1:], LABELS[:, :-1])):
        np.add.at(areas, (a[a != b], b[a != b]), 1)
    return areas + areas.T


# Each has a row for each object.
ALL_SHARES = (_areas() / _areas().sum(1, keepdims=True))[1:]
SHARES = ALL_SHARES[:, 1:]
TOUCHES = SHARES > 0
WITHIN_TWO = (TOUCHES @ TOUCHES | TOUCHES) & OTHERS
MOST_TOUCHING = TOUCHES & ((-SHARES).argsort(1, kind="stable").argsort(1) < 2)
IN_RANGE = (SHARES > 0.11) & (SHARES < 0.41)
NEAREST = OTHERS & (RANKS <= 3)
NEAR = OTHERS & (GAPS <= 15)
STATISTICS = {
    "maximum": np.max,
    "mean": np.mean,
    "median": lambda values: np.sort(values)[len(values) // 2],
    "minimum": np.min,
    "mode": lambda values: np.bincount(values.astype(int), minlength=1).argmax(),
    "standard_deviation": np.std,
}


def assert_painted(image, values):
    np.testing.assert_allclose(cle.pull(image), np.append(0, values)[LABELS], rtol=1e-5, atol=1e-6)


def assert_matrix(matrix, is_neighbor):
    np.testing.assert_array_equal(cle.pull(matrix), np.pad(is_neighbor.T, (1, 0)))


@pytest.mark.parametrize(
    ("kind", "options", "is_neighbor"),
    [
        ("touching", {}, TOUCHES),
        ("touching", {"radius": 2}, WITHIN_TWO),
        ("n_nearest", {"n": 3}, NEAREST),
        ("proximal", {"max_distance": 15}, NEAR),
        ("distal", {"min_distance": 15}, GAPS >= 15),
        ("n_most_touching", {"n": 2}, MOST_TOUCHING),
        (
            "touch_portion_within_range",
            {"minimum_touch_portion": 0.11, "maximum_touch_portion": 0.41},
            IN_RANGE,
        ),
    ],
)
def test_maps_of_the_neighbours_values(kind, options, is_neighbor):
    for name, statistic in STATISTICS.items():
        if name != "median" or kind == "touching":
            image = getattr(cle, f"{name}_of_{kind}_neighbors_map")(
                VALUES[LABELS], LABELS, **options
            )
            counted = is_neighbor if name == "mode" else is_neighbor | ~OTHERS
            assert_painted(image, [statistic(VALUES[1:][row]) for row in counted])


def test_maps_of_counts_and_distances():
    for name in STATISTICS.keys() - {"mode"}:
        image = getattr(cle, f"local_{name}_touching_neighbor_count_map")(LABELS)
        assert_painted(image, [STATISTICS[name](TOUCHES.sum(1)[row]) for row in TOUCHES | ~OTHERS])
    in_range = cle.touch_portion_within_range_neighbor_count_map(LABELS, None, 0.11, 0.41)
    assert_painted(in_range, IN_RANGE.sum(1))
    assert_painted(cle.average_neighbor_distance_map(LABELS), GAPS.mean(1, where=TOUCHES))
    nearest = GAPS.mean(1, where=NEAREST)
    assert_painted(cle.average_distance_of_n_nearest_neighbors_map(LABELS, n=3), nearest)
    assert_painted(cle.average_distance_of_n_closest_neighbors_map(LABELS, n=3), nearest)
    odd = LABELS * (LABELS % 2)
    assert_painted(cle.proximal_other_labels_count_map(LABELS, odd), (GAPS[:, ::2] <= 25).sum(1))
    to_odd = cle.average_distance_to_n_nearest_other_labels_map(LABELS, odd, n=2)
    assert_painted(to_odd, np.sort(GAPS[:, ::2])[:, :2].mean(1))


def test_standard_deviations_are_true_ones():
    spread = ALL_SHARES.std(1, where=ALL_SHARES > 0)
    assert_painted(cle.standard_deviation_touch_portion_map(LABELS), spread)
    table = cle.labels_neighbors_statistics(LABELS)
    for vector in (
        cle.standard_deviation_touch_portion(LABELS)[1:],
        cle.standard_deviation_partial_touching_area_matrix(LABELS)[1:],
        table["standard_deviation_touch_portion"],
    ):
        np.testing.assert_allclose(vector, spread, atol=1e-6)
    least = SHARES.min(1, where=TOUCHES, initial=1)
    np.testing.assert_allclose(table["minimum_touch_portion"], least, rtol=1e-6)
    vector = cle.standard_deviation_of_touching_neighbors(VALUES, np.pad(TOUCHES, (1, 0)))
    expected = [VALUES[1:][row].std() for row in TOUCHES | ~OTHERS]
    np.testing.assert_allclose(vector[1:], expected, atol=1e-6)


def test_matrices():
    gaps = cle.generate_distance_matrix(POINTLIST, POINTLIST)
    nearest = cle.generate_n_nearest_neighbors_matrix(gaps, n=3)
    assert_matrix(nearest, NEAREST)
    adjacent = cle.touch_matrix_to_adjacency_matrix(nearest, self_adjacent=False)
    assert_matrix(adjacent, NEAREST | NEAREST.T)
    assert_matrix(cle.neighbors_of_neighbors(cle.generate_touch_matrix(LABELS)), WITHIN_TWO)
    areas = cle.generate_touch_count_matrix(LABELS)
    assert_matrix(cle.generate_n_most_touching_neighbors_matrix(areas, n=2), MOST_TOUCHING)
    closest = cle.pull(cle.n_closest_points(gaps, n=2))
    np.testing.assert_array_equal(closest[:, 1:], GAPS.argsort(1)[:, 1:3].T + 1)
    to_two = cle.generate_distance_matrix(POINTLIST, POINTLIST[:, :2] + 1)
    expected = spatial.distance.cdist(POINTS, POINTS[:2] + 1).min(1)
    np.testing.assert_allclose(cle.mean_distance_n_nearest_neighbors(to_two)[1:], expected, 1e-5)


def mesh(weights):
    image = np.zeros(LABELS.shape)
    for a, b in np.argwhere(np.triu(weights + weights.T)):
        start, end = POINTS[[a, b]].astype(float)
        for step in np.arange(0, GAPS[a, b], 0.5):
            pixel = tuple((start + (end - start) * step / GAPS[a, b]).astype(int))
            image[pixel] = max(image[pixel], weights[a, b], weights[b, a])
    return image


def test_meshes():
    gaps = cle.generate_distance_matrix(POINTLIST, POINTLIST)
    touches = cle.generate_touch_matrix(LABELS)
    closest = cle.n_closest_points(gaps, n=3)
    zeros = np.zeros(LABELS.shape, "f4")
    ratios = np.divide(SHARES, SHARES.T, out=np.zeros_like(SHARES), where=TOUCHES)
    in_range = cle.draw_mesh_between_labels_with_touch_portion_in_range(LABELS, None, 0.11, 0.41)
    for image, weights in [
        (cle.touch_matrix_to_mesh(POINTLIST, touches * gaps, zeros), GAPS * TOUCHES),
        (cle.distance_matrix_to_mesh(POINTLIST, gaps, zeros, 15), NEAR),
        (cle.point_index_list_to_mesh(POINTLIST, closest, zeros), NEAREST),
        (cle.draw_mesh_between_touching_labels(LABELS), TOUCHES),
        (cle.draw_distance_mesh_between_touching_labels(LABELS), GAPS * TOUCHES),
        (cle.draw_mesh_between_n_closest_labels(LABELS, n=3), NEAREST),
        (cle.draw_distance_mesh_between_n_nearest_labels(LABELS, n=3), GAPS * NEAREST),
        (cle.draw_mesh_between_proximal_labels(LABELS, maximum_distance=15), NEAR),
        (cle.draw_distance_mesh_between_proximal_labels(LABELS, maximum_distance=15), GAPS * NEAR),
        (cle.draw_mesh_between_n_most_touching_labels(LABELS, n=2), MOST_TOUCHING),
        (in_range, IN_RANGE),
        (cle.draw_touch_portion_mesh_between_touching_labels(LABELS), SHARES),
        (cle.draw_touch_portion_ratio_mesh_between_touching_labels(LABELS), ratios),
    ]:
        np.testing.assert_allclose(cle.pull(image), mesh(weights), rtol=1e-5)


def test_artificial_tissue_is_a_honeycomb():
    cells = cle.artificial_tissue_2d(240, 160, random_sigma_x=1, random_sigma_y=1)
    assert (cells.shape, cells.dtype) == ((160, 240), np.uint32)
    assert np.unique(cells).tolist() == list(range(1, 101))
    assert np.median(cle.count_touching_neighbors(cle.generate_touch_matrix(cells))) == 6
    assert not np.array_equal(cells, cle.artificial_tissue_2d(240, 160, 24, 16, 1, 1))


def test_maps_need_no_matrix():
    labels = np.arange(1, 300 * 400 + 1, dtype="u4").reshape(300, 400)
    assert cle.pull(cle.touching_neighbor_count_map(labels))[1:-1, 1:-1].min() == 4


def test_no_objects_have_no_neighbours():
    empty = np.zeros((4, 5), "u4")
    assert cle.generate_touch_matrix(empty).tolist() == [[0]]
    assert cle.labels_neighbors_statistics(empty)["label"] == []
    for name in ("draw_mesh_between_n_closest_labels", "average_neighbor_distance_map"):
        assert not getattr(cle, name)(empty).any()
    assert not cle.mode_of_touching_neighbors_map(empty, empty, radius=2).any()


def test_points_of_a_large_array_are_read_without_pulling_it():
    wide = cle.push(vm.pad(vm.lazy(np.array([[3, 4]], "f4")), {"y": [0, 4999], "x": [0, 4998]}))
    assert wide[[0, 0, -1], [1, -5000, 2]].tolist() == [4, 3, 0]
    with pytest.raises(IndexError, match="outside"):
        wide[[0], [5000]]


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        ("a +", "where a value should"),
        ("a b", "where the end should"),
        ("c", "not among the parameters"),
        ("erf(a)", "none of the functions"),
        ("pow(a)", "takes 2"),
    ],
)
def test_evaluate_says_what_it_cannot_read(expression, why):
    with pytest.raises(vm.InputError, match=why):
        cle.evaluate(expression, {"a": [1, 2]})
