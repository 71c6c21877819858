"""On a GPU each transform length has its own kernels, so most tests share a few shapes."""

import pickle

import numpy as np
import pytest
import tifffile

import voxelmill as vm
from support.checks import compute_tiled, least_memory
from support.deconvolution import bell, distance, lopsided, richardson_lucy, spots
from support.processes import python

METHODS = ["rl", "biggs", "wiener_butterworth", "omw"]
# With PSFs up to (6, 6, 7) its transforms have the lengths 32, 48 and 64.
SHAPE = (14, 29, 41)
PSF = lopsided((5, 5, 7))


@pytest.mark.parametrize("psf_shape", [(5, 5, 7), (4, 6, 6), (6, 5, 2), (3, 4, 1)])
def test_equals_the_definition(device, psf_shape):
    image, psf = spots(SHAPE), lopsided(psf_shape)
    result = vm.deconvolve(image, 7 * psf, background=90)
    assert (result.shape, result.dtype) == (SHAPE, np.float32)
    assert distance(result, richardson_lucy(image, psf, 10, 90)) < 1e-4


def test_long_rows(device):
    image, psf = spots((20, 700)), lopsided((5, 8))
    assert distance(vm.deconvolve(image, psf, 3), richardson_lucy(image, psf, 3)) < 1e-4


@pytest.mark.parametrize("length", [90, 137, 231, 333, 490, 610, 745, 1013, 1500, 2290, 3900])
@pytest.mark.parametrize("axis", range(3))
def test_every_kind_of_long_axis(device, axis, length):
    if any(known.id == device and known.kind == "opencl-cpu" for known in vm.devices()):
        pytest.skip("compiling these kernels for a CPU takes minutes")
    image, psf = spots(np.roll((length, 3, 4), axis)), lopsided((3, 3, 3))
    result = vm.deconvolve(image, psf, 2, halo=length)
    assert distance(result, richardson_lucy(image, psf, 2)) < 1e-5


@pytest.mark.parametrize("seed", range(25))
def test_any_shape_and_order_of_axes(cpu, seed):
    rng = np.random.default_rng(seed)
    axes = "".join(rng.permutation(list("zyx"[seed % 3 :])))
    image = spots(rng.choice([1, 2, 5, 17, 40], len(axes)), seed)
    psf = lopsided(rng.integers(1, 9, len(axes)), seed)
    assert distance(vm.deconvolve(image, psf, 4, axes=axes), richardson_lucy(image, psf, 4)) < 1e-4


def test_a_psf_larger_than_the_image(device):
    image, psf = spots((4, 7, 9)), lopsided((13, 20, 25))
    assert distance(vm.deconvolve(image, psf), richardson_lucy(image, psf, 10)) < 1e-4


def test_a_flat_psf_works_on_each_plane(device):
    stack, psf = spots((3, 20, 41)), lopsided((5, 6))
    for method in ("rl", "biggs"):
        expected = [richardson_lucy(plane, psf, 5, accelerate=method == "biggs") for plane in stack]
        assert distance(vm.deconvolve(stack, psf, 5, method=method), expected) < 1e-4


def test_empty_images_and_no_iterations(device):
    for method in METHODS:
        assert vm.deconvolve(np.zeros((0, 4, 4)), PSF, method=method).shape == (0, 4, 4)
    image = spots(SHAPE)
    expected = np.maximum(image - 100.0, 0)
    np.testing.assert_array_equal(vm.deconvolve(image, PSF, 0, background=100), expected)


@pytest.mark.parametrize("axis", range(3))
def test_a_bright_face_does_not_leak_to_the_opposite_one(device, axis):
    image = np.full(SHAPE, 10, np.uint16)
    plain = vm.deconvolve(image, bell((3, 5, 7), 1.5), 3)
    np.moveaxis(image, axis, 0)[0] = 10_000
    lit = vm.deconvolve(image, bell((3, 5, 7), 1.5), 3)
    np.testing.assert_allclose(lit.take(-1, axis), plain.take(-1, axis), rtol=1e-3)


def test_each_channel_has_its_own_psf_and_background(device):
    movie, psfs = spots((2, 2, *SHAPE)), [PSF, lopsided((3, 6, 4), 1)]
    expected = [
        [richardson_lucy(stack, psfs[c], 4, 90 + c) for c, stack in enumerate(frame)]
        for frame in movie
    ]
    for psf, background in [(psfs, (90, 91)), ({1: psfs[1], 0: psfs[0]}, {1: 91, 0: 90})]:
        result = vm.deconvolve(movie, psf, 4, background=background, axes="tczyx")
        assert distance(result, expected) < 1e-4


def test_a_call_never_takes_the_otf_that_another_psf_left(device):
    image = spots(SHAPE)
    psfs = [PSF, PSF[::-1], PSF[:, ::-1]]
    expected = [richardson_lucy(image, psf, 2) for psf in psfs]
    for turn in (0, 1, 0, 0, 2, 1):
        assert distance(vm.deconvolve(image, psfs[turn], 2), expected[turn]) < 1e-4
        vm.convolve(image, PSF[..., ::-1], method="fft")


def test_channels_are_found_by_name(cpu, tmp_path):
    image, path = spots((2, 12, 14)), tmp_path / "two.ome.tif"
    tifffile.imwrite(path, image, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}})
    psfs = {"GFP": lopsided((3, 3)), "DAPI": lopsided((5, 4))}
    result = pickle.loads(pickle.dumps(vm.deconvolve(vm.open(path), psfs))).compute()
    assert distance(result[1], richardson_lucy(image[1], psfs["GFP"], 10)) < 1e-4
    with pytest.raises(vm.InputError, match=r"leaves out channel 0.*DAPI, GFP"):
        vm.deconvolve(vm.open(path), {"GFP": psfs["GFP"]})


def test_the_channels_of_a_psf_are_paired_by_their_names(cpu, tmp_path):
    def named(array, *names):
        path = tmp_path / f"{'-'.join(names)}.ome.tif"
        tifffile.imwrite(path, array, metadata={"axes": "CYX", "Channel": {"Name": names}})
        return vm.open(path)

    pixels = spots((2, 12, 14))
    image = named(pixels, "DAPI", "GFP")
    psfs = np.array([bell((7, 7), 0.8), bell((7, 7), 1.6)], np.float32)
    expected = [richardson_lucy(plane, psf, 10) for plane, psf in zip(pixels, psfs, strict=True)]
    for psf in (named(psfs[::-1], "gfp", "DAPI"), named(psfs, "blue bead", "green bead")):
        assert distance(vm.deconvolve(image, psf).compute(), expected) < 1e-4
    with pytest.raises(vm.InputError, match=r"GFP, RFP.*DAPI, GFP"):
        vm.deconvolve(image, named(psfs, "GFP", "RFP"))


def test_biggs_equals_the_definition(device):
    image = spots(SHAPE)
    expected = richardson_lucy(image, PSF, 10, 90, accelerate=True)
    assert distance(vm.deconvolve(image, PSF, method="biggs", background=90), expected) < 1e-4
    assert distance(expected, richardson_lucy(image, PSF, 10, 90)) > 0.05


def assert_biggs_tiles_are_exact(shape, psf_shape, memory):
    """One volume or plane alone is beyond the budget, and its halves differ."""
    movie, psf = spots(shape), lopsided(psf_shape)
    np.moveaxis(movie, -psf.ndim, 0)[: shape[-psf.ndim] // 2] //= 20
    image = vm.deconvolve(vm.lazy(movie, axes="tczyx"), psf, 4, method="biggs")
    with vm.using(memory=memory):
        tiled = image.compute()
    units = movie.reshape(-1, *shape[-psf.ndim :])
    expected = [richardson_lucy(unit, psf, 4, accelerate=True) for unit in units]
    assert distance(tiled, np.reshape(expected, shape)) < 1e-4
    assert vm.last_run().tiles > 12


def test_biggs_has_one_step_factor_for_all_tiles(device):
    assert_biggs_tiles_are_exact((2, 2, 44, 29, 41), (3, 3, 5), "1.8MB")


def test_biggs_never_repeats_a_volume_that_only_just_fits_for_many_tiles(device):
    # Many cores are rightly given many tiles, so this plans for two.
    found = python(f"""
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        blank = vm.lazy(np.zeros((100, 200, 200), np.uint16), axes="zyx")
        image = vm.deconvolve(blank, np.ones((9, 9, 9)), method="biggs")
        overheads = []
        for megabytes in range(110, 170):
            with vm.using(device={device!r}, memory=megabytes * 10**6):
                overheads.append(vm.plan(image).overhead)
        report(overheads=overheads)
    """)
    assert max(found["overheads"]) < 0.51


def test_biggs_has_a_step_factor_for_each_plane(cpu):
    assert_biggs_tiles_are_exact((1, 1, 2, 150, 41), (3, 5), "100KB")


@pytest.mark.parametrize("method", ["rl", "wiener_butterworth", "omw"])
def test_tiles_within_a_budget_equal_the_whole(cpu, method):
    image = vm.lazy(spots((260, 300)))
    image = vm.deconvolve(image, bell((9, 9), 1.2), 10 if method == "rl" else 2, method=method)
    tiled = compute_tiled(image)
    assert vm.last_run().tiles > 1
    assert distance(tiled, image.compute()) < 1e-3


def test_a_halo_that_reaches_as_far_as_the_iterations_is_exact(device):
    stack, psf, box = spots((30, 60, 70)), lopsided((3, 5, 5)), np.s_[10:22, 3:30, 20:55]
    tile = vm.deconvolve(vm.lazy(stack), psf, 2, halo=(4, 8, 8))[box].compute()
    assert distance(tile, richardson_lucy(stack, psf, 2)[box]) < 1e-5


@pytest.mark.parametrize("iterations", [1, 3, 10, 30])
@pytest.mark.parametrize(
    "psf",
    [
        bell((7, 9), 1.2),
        bell((5, 31), (1, 4)),
        bell((5, 41), 1.2) + 0.01 * bell((5, 41), 8),
        bell((5, 15), 1, (0, 5)) + bell((5, 15), 1, (0, -5)),
        np.ones((5, 9)),
        lopsided((5, 8)),
    ],
)
def test_the_halo_suits_the_psf(cpu, psf, iterations):
    image = vm.deconvolve(vm.lazy(spots((16, 400))), psf, iterations)
    assert distance(image[:, 200:208].compute(), image.compute()[:, 200:208]) < 1e-3


@pytest.mark.parametrize(
    ("method", "iterations"), [("rl", 10), ("rl", 30), ("wiener_butterworth", 2), ("omw", 2)]
)
def test_tiles_of_real_cells_equal_the_whole_beside_the_seams(cpu, sample, method, iterations):
    cells = tifffile.imread(sample("lightsheet/rbc_lls7_raw_crop.tif"))[:, 30:80, 20:44]
    psf = tifffile.imread(sample("lightsheet/psf_lls7_488_sim_crop.tif"))[14:43, 35:86, 14:27]
    image = vm.deconvolve(vm.lazy(cells), psf, iterations, method=method, background=100)
    whole, tile = image.compute(), image[:32]
    assert vm.plan(tile).device_bytes < vm.plan(image).device_bytes
    assert distance(tile.compute()[-8:], whole[24:32]) < 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_each_method_comes_closer_to_the_truth(cpu, sample, method):
    data, psf, truth = (
        tifffile.imread(sample(f"lightsheet/bars/{name}.tif"))
        for name in ("data", "kernel", "actual")
    )
    data = data * (truth.sum() / data.sum())
    result = vm.deconvolve(data, psf, 10 if method in ("rl", "biggs") else 2, method=method)
    assert distance(result, truth) < 0.97 * distance(data, truth)


@pytest.mark.parametrize("method", ["wiener_butterworth", "omw"])
def test_two_wiener_iterations_do_more_than_five_plain_ones(cpu, method):
    truth = 5 + 1000 * bell((40, 48, 48), 1.0) + 600 * bell((40, 48, 48), 1.0, (2, 6, -3))
    psf = bell((15, 13, 13), (2.2, 1.6, 1.6))
    data = vm.convolve(truth, psf / psf.sum())
    quick = vm.deconvolve(data, psf, 2, method=method)
    assert distance(quick, truth) < distance(vm.deconvolve(data, psf, 5), truth)


def test_a_back_projector_on_a_gpu_equals_the_cpus(opencl):
    image, psf = spots((4, 16, 24)), bell((5, 5, 7), 1.0)
    result = vm.deconvolve(image, psf, 2, method="omw")
    with vm.using(device="cpu"):
        assert distance(result, vm.deconvolve(image, psf, 2, method="omw")) < 1e-4


@pytest.mark.parametrize("method", ["rl", "biggs"])
def test_zeros_and_negative_voxels_give_finite_results(device, method):
    image = np.random.default_rng(0).normal(0, 50, SHAPE).astype(np.float32)
    image[:, :20] = 0
    expected = richardson_lucy(image, PSF, 10, accelerate=method == "biggs")
    assert distance(vm.deconvolve(image, PSF, method=method), expected) < 1e-4
    assert not vm.deconvolve(np.zeros_like(image), PSF, method=method).any()


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_unit_of_intensity_does_not_matter(device, scale):
    image = spots(SHAPE).astype(np.float32)
    assert distance(vm.deconvolve(image * scale, PSF) / scale, vm.deconvolve(image, PSF)) < 1e-5


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_is_no_data(device, value):
    image = np.full(SHAPE, 1000, np.float32)
    image[3, 4, 5] = image[0, 0, 1] = image[7] = image[10:12, 20:23, 30:] = value
    for method in ("rl", "biggs"):
        with pytest.warns(vm.AdjustmentWarning, match="NaN or infinite"):
            result = vm.deconvolve(image, PSF, method=method, background=100)
        np.testing.assert_allclose(result, 900, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*NaN or infinite")
@pytest.mark.parametrize("method", METHODS)
def test_a_wide_gap_leaves_the_data_beside_it_even(cpu, method):
    image = np.full((60, 80), 1000, np.float32)
    image[np.tri(60, 80, dtype=bool)] = np.nan
    result = vm.deconvolve(image, bell((13, 13), 1.5), method=method)
    np.testing.assert_allclose(result[np.isfinite(image)], 1000, rtol=0.01)
    assert result[-1, 0] == 0


@pytest.mark.filterwarnings("ignore:.*NaN or infinite")
@pytest.mark.parametrize("method", ["rl", "biggs"])
def test_tiles_with_gaps_equal_the_whole(cpu, method):
    picture = spots((200, 210)).astype(np.float32)
    picture[np.random.default_rng(0).random(picture.shape) < 0.05] = np.nan
    image = vm.deconvolve(vm.lazy(picture), bell((5, 5), 1), 4, method=method)
    with vm.using(memory="400KB"):
        tiled = image.compute()
    assert vm.last_run().tiles > 1
    assert distance(tiled, image.compute()) < 1e-4


@pytest.mark.parametrize(
    ("method", "iterations"), [("rl", 10), ("biggs", 10), ("wiener_butterworth", 2), ("omw", 2)]
)
def test_each_method_has_its_own_default_of_iterations(cpu, method, iterations):
    image, psf = spots((20, 30)), bell((7, 7), 1.2)
    expected = vm.deconvolve(image, psf, iterations, method=method)
    np.testing.assert_array_equal(vm.deconvolve(image, psf, method=method), expected)


def test_an_awkward_shape_needs_little_more_memory(device):
    def need(side):
        stack = vm.lazy(np.broadcast_to(np.uint16(0), (19, side, side)))
        return least_memory(vm.deconvolve(stack, bell((9, 9, 9), 2), halo=2000))

    assert need(1024) <= need(1025) < 1.1 * need(1024)


def test_an_image_longer_than_any_transform_is_tiled(opencl):
    plane = vm.lazy(np.broadcast_to(np.uint16(0), (70_000, 70_000)))
    assert max(vm.plan(vm.deconvolve(plane, bell((9, 9), 2))).tile_shape) < 16_384


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"psf": np.zeros((3, 3))}, "no positive value"),
        ({"psf": np.full((3, 3), np.nan)}, "NaN or infinite"),
        ({"psf": np.ones((0, 3))}, "empty"),
        ({"psf": np.ones((3, 3, 3))}, "3 voxels along z"),
        ({"psf": "bead.tif"}, "vm.open"),
        ({"psf": {"GFP": np.ones((3, 3))}}, "GFP"),
        ({"psf": {}}, "psf must be an image"),
        ({"iterations": -1}, "iterations"),
        ({"iterations": 2.5}, "iterations"),
        ({"method": "wiener"}, "one of rl, biggs"),
        ({"background": np.nan}, "background"),
        ({"background": (1, 2)}, "2 entries"),
        ({"wiener": 0.01}, "left out unless method"),
        ({"method": "omw", "wiener": 0}, "wiener"),
        ({"method": "biggs", "halo": 9}, "left out with biggs"),
        ({"halo": -1}, "halo"),
        ({"unit": "um"}, "unless halo"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(vm.InputError, match=message):
        vm.deconvolve(spots((8, 8)), **{"psf": np.ones((3, 3)), **options})
