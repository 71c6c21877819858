"""Median, minimum, maximum and percentile."""

import numpy as np
import pytest
from scipy import ndimage

import voxelmill as vm
from support import expected
from support.checks import (
    assert_same,
    assert_same_bits,
    assert_tiles_agree,
    compute_tiled,
    in_image_order,
)
from support.inputs import (
    MODES,
    TYPES,
    awkward,
    edge,
    extremes,
    noise,
    pick,
    random_axes,
    random_shape,
    relaid,
)

BY_WIDTH = {
    1: ["uint8", "int8", "bool"],
    2: ["uint16", "int16", "float16"],
    4: ["uint32", "int32", "float32"],
    8: ["uint64", "int64", "float64"],
}
LOPSIDED = np.random.default_rng(1).random((2, 5, 8)) < 0.6
# One for each kernel, and each way that it is built. Those of the first take one rank per build.
KERNELS = {
    "network": (expected.ball((1, 1, 1)), (5, 9, 37), [50]),
    "columns": (expected.ball((2, 6, 6)), (4, 15, 41), [0, 13, 50, 100]),
    "segments": (expected.ball((4, 9, 12)), (3, 7, 37), [0, 13, 50, 100]),
    "shared segments": (expected.ball((15, 15, 15)), (3, 4, 9), [2, 50]),
    "streamed segments": (expected.box((40, 40, 1)), (2, 3, 4), [2, 50]),
}


def random_footprint(rng, ndim):
    """The options that ask for a footprint, and its cells."""
    kind = pick(rng, ["ball", "ball", "box", "array"])
    if kind == "array":
        cells = rng.random(rng.integers(1, 8, ndim)) < pick(rng, [0.1, 0.6, 1])
        cells.flat[rng.integers(cells.size)] = True
        return {"footprint": cells}, cells
    radii = tuple(pick(rng, [0, 0.5, 1, 1, 1.5, 2, 2.3, 3, 5]) for _ in range(ndim))
    return {"radius": radii, "footprint": kind}, getattr(expected, kind)(radii)


def check_random_case(rng, dtype, axes, options, cells, q):
    array = awkward(random_shape(rng, axes, 2000), dtype, rng)
    beyond = edge(pick(rng, MODES), pick(rng, extremes(dtype)))
    right = expected.rank_by_sorting(array, expected.spread(cells, axes), q, **beyond)
    given = relaid(rng, array)
    assert_same(vm.percentile(given, q=q, axes=axes, **options, **beyond), right)

    if "radius" in options:
        radius = dict(zip([a for a in axes if a in "zyx"], options["radius"], strict=True))
        options = {**options, "radius": radius}
    else:
        options = {"footprint": in_image_order(cells, "".join(a for a in axes if a in "zyx"))}
    image = vm.percentile(vm.lazy(given, axes=axes), q=q, **options, **beyond)
    tiled = compute_tiled(image, rng.random() ** 2)
    assert_same(tiled, in_image_order(right, axes))
    assert_same_bits(tiled, image.compute())


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("seed", range(20))
def test_any_footprint_on_the_cpu(cpu, dtype, seed):
    rng = np.random.default_rng([seed, TYPES.index(dtype)])
    axes = random_axes(rng)
    options, cells = random_footprint(rng, len(set(axes) & set("zyx")))
    q = pick(rng, [0, 50, 100, rng.uniform(0, 100), rng.uniform(0, 100)])
    check_random_case(rng, dtype, axes, options, cells, q)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("seed", range(6))
def test_any_layout_edge_rank_and_budget(device, dtype, seed):
    rng = np.random.default_rng([seed, TYPES.index(dtype), 1])
    axes = "".join(rng.permutation(list("zyx" + pick(rng, ["", "t", "c", "tc"]))))
    cells = LOPSIDED.transpose(["zyx".index(axis) for axis in axes if axis in "zyx"])
    check_random_case(rng, dtype, axes, {"footprint": cells}, cells, rng.uniform(0, 100))


@pytest.mark.parametrize("width", BY_WIDTH)
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_at_every_width(device, kernel, width):
    cells, shape, percentiles = KERNELS[kernel]
    rng = np.random.default_rng(width)
    for dtype in BY_WIDTH[width]:
        array = awkward(shape, dtype, rng)
        for q in percentiles:
            mode = pick(rng, MODES)
            image = vm.percentile(vm.lazy(array), q=q, footprint=cells, **edge(mode, 1))
            right = expected.rank_by_sorting(array, cells, q, mode, 1)
            assert_same(image.compute(), right)
        assert_same(assert_tiles_agree(image, 0.5), right)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
def test_median_equals_scipy(device, dtype, mode):
    array = noise((7, 31, 45), dtype)
    right = ndimage.median_filter(array, footprint=expected.ball((2, 6, 6)), **edge(mode, 7))
    image = vm.median(vm.lazy(array), (2, 6, 6), **edge(mode, 7))
    assert_same(assert_tiles_agree(image), right)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("q", [0, 0.1, 12.5, 33.3, 50, 99.9, 100])
def test_an_even_sized_footprint_is_centred_as_in_scipy(device, q, mode):
    array = noise((5, 12, 19))
    right = ndimage.percentile_filter(array, q, footprint=LOPSIDED, **edge(mode, 9))
    assert_same(vm.percentile(array, q=q, footprint=LOPSIDED, **edge(mode, 9)), right)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 2), (1, 2, 30)])
def test_a_footprint_larger_than_the_image(device, shape, mode):
    array = noise(shape)
    right = expected.rank_by_scipy(array, expected.ball((2, 6, 6)), 50, mode, 3)
    assert_same(vm.median(array, (2, 6, 6), **edge(mode, 3)), right)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["minimum", "maximum"])
@pytest.mark.parametrize(("footprint", "radius"), [("box", (1, 2, 17)), ("ball", (2, 6, 6))])
def test_extremes_equal_scipy(device, footprint, radius, name, mode):
    array, cells = noise((6, 21, 75)), getattr(expected, footprint)(radius)
    right = getattr(ndimage, f"{name}_filter")(array, footprint=cells, **edge(mode, 30_000))
    image = getattr(vm, name)(vm.lazy(array), radius, footprint=footprint, **edge(mode, 30_000))
    assert_same(assert_tiles_agree(image), right)


@pytest.mark.parametrize("radius", [(1, 1), (25, 25), (0, 70), (2, 150)], ids=str)
def test_planes_with_narrow_and_wide_footprints(device, radius):
    array = noise((23, 310))
    right = expected.rank_by_sorting(array, expected.ball(radius), 50, "reflect")
    assert_same(assert_tiles_agree(vm.median(vm.lazy(array), radius, mode="reflect")), right)


@pytest.mark.parametrize("cells", range(1, 35))
def test_every_rank_of_every_small_count(cpu, cells):
    array, footprint = noise((3, 200), "uint8"), np.ones((1, cells), bool)
    for rank in range(cells):
        result = vm.percentile(array, q=100 * (rank + 0.5) / cells, footprint=footprint)
        assert_same(result, ndimage.rank_filter(array, rank, footprint=footprint, mode="nearest"))


@pytest.mark.parametrize("radius", [(5, 5), (13, 13), (1.5, 2.5), (2**0.5, 2**0.5)], ids=str)
def test_a_ball_is_exact_on_its_surface(cpu, radius):
    cells = expected.ball(radius)
    point = np.zeros_like(cells)
    point[int(radius[0]), int(radius[1])] = True
    assert_same(vm.maximum(point, radius), cells)


def test_nan_is_higher_than_any_number(device):
    row = np.array([1, -np.nan, np.inf, 2, 3, 4], np.float32)
    assert_same(vm.minimum(row, 1), np.float32([1, 1, 2, 2, 2, 3]))
    assert_same(vm.median(row, 1), np.float32([1, np.inf, np.inf, 3, 3, 4]))
    assert_same(vm.maximum(row, 1), np.float32([np.nan, np.nan, np.nan, np.inf, 4, 4]))


def test_long_doubles_are_computed_as_float64(cpu):
    array = noise((9, 11), "float64")
    assert_same(vm.median(array.astype(np.longdouble), 2), vm.median(array, 2))


def test_sizes_may_be_scalars_tuples_dicts_or_micrometres(cpu):
    array = noise((2, 6, 9, 11))
    image = vm.lazy(array, axes="czyx", spacing=(0.5, 0.25, 0.25))
    for radius, unit, pixels in [
        (2, "px", (2, 2, 2)),
        ((1, 0, 2), "px", (1, 0, 2)),
        (np.array([1, 0, 2]), "px", (1, 0, 2)),
        ({"x": 2, "z": 1, "y": 0}, "px", (1, 0, 2)),
        (0.5, "um", (1, 2, 2)),
    ]:
        right = expected.rank_by_scipy(array, expected.ball(pixels)[None], 50)
        assert_same(vm.median(image, radius, unit=unit).compute(), right)


def test_a_whole_number_of_pixels_in_micrometres_is_not_rounded_down(cpu):
    array = noise((12, 12))
    image = vm.lazy(array, spacing=0.1)
    assert_same(vm.median(image, 0.3, unit="um").compute(), vm.median(array, 3))


@pytest.mark.parametrize("seed", range(8))
def test_the_extremes_of_large_balls_equal_scipys(device, seed):
    random = np.random.default_rng(seed)
    dtype = ["bool", "uint8", "int16", "float32"][seed % 4]
    array = noise((7, 30, int(random.integers(40, 300))), dtype)
    if dtype == "bool":
        array = random.random(array.shape) < 0.002
    radius = (int(random.integers(1, 3)), *random.integers(3, 12, 2).tolist())
    grid = np.ogrid[tuple(slice(-reach, reach + 1) for reach in radius)]
    scale = np.prod(radius)
    ball = sum((at * (scale // reach)) ** 2 for at, reach in zip(grid, radius, strict=True))
    footprint = ball <= scale**2
    image = vm.maximum(vm.lazy(array), radius, mode="nearest")
    assert_same(
        assert_tiles_agree(image),
        ndimage.maximum_filter(array, footprint=footprint, mode="nearest"),
    )
    assert_same(
        vm.minimum(array, radius, mode="nearest"),
        ndimage.minimum_filter(array, footprint=footprint, mode="nearest"),
    )
