"""Registering against known maps, and warping against SciPy and ITK."""

import pickle

import numpy as np
import pytest
import scipy.ndimage

import voxelmill as vm
from support.checks import assert_same, assert_tiles_agree
from support.packages import package
from support.processes import command
from support.registration import errors, pair, turning, waving

PLANE, STACK, THICK = (200, 260), (36, 100, 120), (2.5, 1, 1)


@pytest.mark.parametrize(
    ("model", "shape", "spacing", "degrees", "shift", "stretch"),
    [
        ("translation", PLANE, None, 0, (-40.3, 61.8), 0),
        ("translation", (5, 90, 90), (3, 1, 1), 0, (0.3, 4.5, -7.2), 0),
        ("rigid", PLANE, None, 20, (6.4, -9.7), 0),
        ("rigid", PLANE, (1.5, 1), -140, (3.3, 2), 0),
        ("affine", PLANE, None, -20, (-5.5, 7.1), 0.06),
        ("rigid", STACK, THICK, (20, 0, 0), (1.3, -4.2, 5.5), 0),
        ("rigid", STACK, THICK, (9, -13, 12), (-2.6, 3.1, 0.5), 0),
        ("affine", STACK, THICK, (-5, 19, 3), (1.5, 2.2, -3.9), 0.06),
    ],
)
def test_a_known_map_is_found(device, model, shape, spacing, degrees, shift, stretch):
    mapping = turning(shape, spacing, degrees, shift, stretch)
    found = vm.register(*pair(mapping, shape, spacing), model)
    assert errors(found, mapping, shape).max() < 0.1
    assert found.correlation > 0.8


@pytest.fixture(scope="module", params=[(300, 340), (64, 110, 120)], ids=["plane", "stack"])
def bent(request):
    """The moving and the fixed image, the true map and the one that is found."""
    shape = request.param
    mapping = waving(shape, 5, 220)
    moving, fixed = pair(mapping, shape, density=2e-2 if len(shape) == 2 else 3e-3)
    return moving, fixed, mapping, vm.register(moving, fixed, "deformable")


def test_a_smooth_deformation_is_found_and_does_not_fold(bent):
    _, fixed, mapping, found = bent
    assert np.sqrt(np.mean(errors(found, mapping, fixed.shape) ** 2)) < 0.3
    assert found.smallest_jacobian > 0.5
    places = np.random.default_rng(0).uniform(0.1, 0.9, (200, fixed.ndim)) * fixed.shape
    np.testing.assert_allclose(
        found.inverse.map_points(found.map_points(places)), places, atol=0.03
    )


def bent_plane(path, most, length):
    """A real plane, a bent copy, and the 90th percentile of the errors where it has structure."""
    moving = np.float32(vm.open(path)[:400, :400].compute())
    y, x = np.indices(moving.shape)
    true = np.stack([y + most * np.sin(x / length), x + most * np.cos(y / length)], -1)
    fixed = scipy.ndimage.map_coordinates(moving, np.moveaxis(true, -1, 0), mode="reflect")
    slope = scipy.ndimage.gaussian_gradient_magnitude(fixed, 2)
    has_structure = slope > np.percentile(slope, 90)
    found = vm.register(moving, fixed, "deformable").map_points(np.argwhere(has_structure))
    return moving, fixed, np.percentile(np.hypot(*(found - true[has_structure]).T), 90)


@pytest.mark.parametrize("name", ["spots_smfish", "nuclei2d_fluo_40b00d70"])
def test_a_deformation_of_twenty_pixels_is_found_in_a_real_plane(cpu, sample, name):
    *_, error = bent_plane(sample(f"cells/{name}.tif"), 20, 80)
    assert error < 0.3


def sheared(most, length):
    """Two views of spots, and a map between them that shears by `most / length`."""

    def mapping(at):
        return at + most * np.stack([np.sin(at[:, 1] / length), np.cos(at[:, 0] / length)], 1)

    return *pair(mapping, (300, 300), density=1e-2), mapping


@pytest.mark.parametrize("metric", ["correlation", "mutual_information"])
def test_a_sharp_deformation_is_found_by_default(device, metric):
    moving, fixed, mapping = sheared(10, 25)
    found = vm.register(moving, fixed, "deformable", metric=metric)
    assert np.median(errors(found, mapping, fixed.shape)) < 0.3
    assert found.smallest_jacobian > 0


def test_a_real_plane_that_shears_by_two_fifths_is_followed_or_refused(cpu, sample):
    moving, fixed, error = bent_plane(sample("cells/spots_smfish.tif"), 10, 25)
    assert error < 0.3
    with pytest.raises(vm.InputError, match="Leave the stiffness out"):
        vm.register(moving, fixed, "deformable", stiffness=1)


def test_a_deformation_that_cannot_be_followed_is_refused(cpu):
    def mapping(at):
        return at + np.outer((at[:, 1] > 130) * np.sin(at[:, 1] / 8), (12, 0))

    with pytest.raises(vm.InputError, match="of their structure unmatched"):
        vm.register(*pair(mapping, (300, 300)), "deformable")


@pytest.mark.parametrize("part", ["missing", "changed"])
def test_a_deformation_is_found_beside_a_part_that_differs(cpu, part):
    moving, fixed, mapping = sheared(4, 60)
    other = pair(mapping, (300, 300), seed=1, density=1e-2 if part == "changed" else 1e-5)[1]
    fixed = np.where(np.arange(300) < 220, fixed.compute(), other.compute())
    places = np.random.default_rng(0).uniform(15, (285, 200), (200, 2))
    found = vm.register(moving, fixed, "deformable").map_points(places)
    assert np.sqrt(np.mean((found - mapping(places)) ** 2)) < 0.3


def test_warping_equals_scipy_on_every_device_and_tiling(device, bent):
    moving, fixed, _, found = bent
    places = np.moveaxis(found.map_points(np.moveaxis(np.indices(fixed.shape), 0, -1)), -1, 0)
    margins = np.stack(
        [np.minimum(at + 0.5, n - 0.5 - at) for at, n in zip(places, moving.shape, strict=True)]
    ).min(0)
    for order in (1, 3) if fixed.ndim == 2 else (1,):
        warped = vm.warp(moving, found, order=order, cval=-1, dtype="float32")
        ours = assert_tiles_agree(warped)
        right = scipy.ndimage.map_coordinates(moving.compute(), places, "f4", order, "reflect")
        np.testing.assert_allclose(ours[margins > 1e-3], right[margins > 1e-3], atol=0.05)
        assert (ours[margins < -1e-3] == -1).all()
    with vm.using(device="cpu"):
        np.testing.assert_allclose(pickle.loads(pickle.dumps(warped)).compute(), ours, atol=0.01)


def test_labels_keep_their_numbers(device, bent):
    moving, _, _, found = bent
    labels = vm.label(moving > 700)
    warped = vm.warp(labels, found)
    assert warped.is_labels
    assert np.isin(warped.compute(), labels.compute()).all()
    with pytest.raises(vm.InputError, match="cannot be blended"):
        vm.warp(labels, found, order=1)


@pytest.mark.parametrize("model", ["affine", "deformable"])
def test_itk_maps_points_alike(cpu, tmp_path, bent, model):
    itk = package("SimpleITK")
    ndim = bent[0].ndim
    sizes, origins = (
        np.array([0.5, 0.4, 0.4][-ndim:]),
        np.array([[3, -20, 7], [9, 1, 50]])[:, -ndim:],
    )
    moving, fixed = (
        vm.with_metadata(image, spacing=tuple(sizes), origin=tuple(origin))
        for image, origin in zip(bent, origins, strict=False)
    )
    found = vm.register(moving, fixed, model)
    found.save(tmp_path / "a.tfm")
    theirs = itk.ReadTransform(str(tmp_path / "a.tfm"))
    places = np.random.default_rng(0).random((50, ndim)) * np.subtract(fixed.shape, 1)
    mapped = np.array([theirs.TransformPoint(at[::-1])[::-1] for at in places * sizes + origins[1]])
    np.testing.assert_allclose((mapped - origins[0]) / sizes, found.map_points(places), atol=1e-4)
    again = vm.open_transform(tmp_path / "a.tfm")
    np.testing.assert_allclose(again.map_points(places), found.map_points(places), atol=1e-5)
    assert vm.warp(moving, again).origin == fixed.origin


@pytest.mark.parametrize(("shape", "degrees"), [(PLANE, 15), (STACK, (10, 5, 0))])
def test_mutual_information_registers_another_contrast(device, shape, degrees):
    mapping = turning(shape, None, degrees, 3.4)
    moving, fixed = pair(mapping, shape, density=3e-2 if len(shape) == 2 else 4e-3)
    other = 2000 - 1500 * np.sin(np.minimum(moving.compute(), 1500) / 550)
    found = vm.register(other, fixed, metric="mutual_information")
    assert errors(found, mapping, shape).max() < 0.1


def test_a_coarser_crop_is_found_in_a_whole_image(cpu):
    fixed = pair(lambda at: at, (500, 600))[0]
    moving = vm.bin(fixed[100:340, 301:541], 2)
    found = vm.register(moving, fixed, "translation")
    np.testing.assert_allclose(found.map_points([100.5, 301.5]), (0, 0), atol=0.03)
    assert vm.warp(moving, found).spacing == fixed.spacing


@pytest.mark.parametrize("model", ["translation", "affine", "deformable"])
@pytest.mark.parametrize("metric", ["correlation", "mutual_information"])
@pytest.mark.parametrize(
    ("shape", "density"), [((90, 100), 2e-3), (PLANE, 1e-2), ((24, 50, 60), 1e-3)]
)
def test_unrelated_images_are_refused(cpu, shape, density, metric, model):
    one, other = (pair(lambda at: at, shape, seed=seed, density=density)[0] for seed in (1, 2))
    with pytest.raises(vm.InputError, match="share no structure"):
        vm.register(one, other, model, metric=metric)


def section(seed, grain=0.1, bend=8e-4):
    """The bent edge of a bright tissue, without noise. Only its grain depends on the seed."""
    y, x = np.indices((256, 256))
    inside = 1 / (1 + np.exp((y - 70 - 0.3 * x - bend * x**2) / 2))
    texture = scipy.ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=y.shape), 1)
    return 300 + 2e4 * inside * (1 + grain * texture / texture.std())


@pytest.mark.parametrize("model", ["translation", "rigid", "deformable"])
@pytest.mark.parametrize("metric", ["correlation", "mutual_information"])
def test_a_like_edge_is_no_match_unless_its_grain_agrees(cpu, model, metric):
    random = np.random.default_rng(0)
    fixed, same, other = (np.uint16(random.poisson(section(seed))) for seed in (1, 1, 2))
    found = vm.register(same[6:, 9:], fixed, model, metric=metric)
    np.testing.assert_allclose(found.map_points([80, 120]), (74, 111), atol=0.3)
    with pytest.raises(vm.InputError, match="cannot be registered"):
        vm.register(other[6:, 9:], fixed, model, metric=metric)


def test_a_straight_edge_alone_is_no_match(cpu):
    one, other = np.uint16(np.random.default_rng(0).poisson(section(0, 0, 0), (2, 256, 256)))
    with pytest.raises(vm.InputError, match="share no structure"):
        vm.register(one[6:, 9:], other, "translation")


@pytest.mark.parametrize(
    ("tiles", "metric"),
    [
        *((tiles, "correlation") for tiles in [(1, 44), (5, 17), (35, 46), (38, 50)]),
        *((tiles, "mutual_information") for tiles in [(19, 47), (45, 48)]),
    ],
)
def test_far_apart_tiles_of_a_brain_are_refused(cpu, sample, tiles, metric):
    one, other = (vm.open(sample(f"tiles/brain/C3-BrainSection{n:04}.tif")) for n in tiles)
    with pytest.raises(vm.InputError, match="share no structure"):
        vm.register(one, other, "translation", metric=metric)


@pytest.mark.parametrize(("density", "light"), [(1e-4, 1), (1e-2, 0.01)], ids=["beads", "dim"])
def test_few_or_dim_spots_are_enough(cpu, density, light):
    mapping, random = turning(PLANE, None, 0, (3.3, -2.6)), np.random.default_rng(0)
    views = pair(mapping, PLANE, density=density)
    moving, fixed = (np.uint16(random.poisson(light * view.compute())) for view in views)
    assert errors(vm.register(moving, fixed, "translation"), mapping, PLANE).max() < 0.1


def test_real_nuclei_are_found_again_and_not_in_others(cpu, sample):
    one, other = (
        vm.open(sample(f"cells/nuclei2d_fluo_{name}.tif")).compute()
        for name in ("150b0ffa", "5bb8508f")
    )
    turned = vm.rotate(vm.lazy(one), 17, reshape=False, dtype="float32")
    assert errors(vm.register(one, turned), turning(one.shape, None, -17, 0), one.shape).max() < 0.1
    for model in ("rigid", "deformable"):
        with pytest.raises(vm.InputError, match="share no structure"):
            vm.register(one, other, model)


@pytest.mark.parametrize(
    ("moving", "options", "complaint"),
    [
        (np.zeros((40, 40)), {}, "share no structure"),
        (np.full((40, 40), np.nan), {"metric": "mutual_information"}, "share no structure"),
        (np.ones((40, 4)), {}, "at least 16 pixels"),
        (np.ones((9, 40, 40)), {}, "one is a stack"),
        (np.ones((3, 40, 40)), {"axes": "tyx"}, "Slice one out"),
        (np.ones((40, 40)), {"stiffness": 2}, "deformable"),
    ],
)
def test_what_cannot_be_registered_is_refused(cpu, moving, options, complaint):
    with pytest.raises(vm.InputError, match=complaint):
        vm.register(moving, np.random.default_rng(0).random((40, 40)), **options)


def test_the_command_and_pipelines_agree_with_python(cpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moving, fixed = pair(turning(PLANE, None, 5, 2.5), PLANE)
    moving.save("moving.ome.tif")
    fixed.save("fixed.ome.tif")
    on_cpu = ("--device", "cpu")
    command(
        "register", "moving.ome.tif", "--fixed", "fixed.ome.tif", "--transform", "a.tfm", *on_cpu
    )
    command("warp", "moving.ome.tif", "a.ome.tif", "--transform", "a.tfm", *on_cpu)
    (tmp_path / "p.toml").write_text("""version = 1
        files = { atlas = 'fixed.ome.tif' }
        steps.found = { operation = "register", fixed = "atlas", output = "{name}.tfm" }
        steps.b = { operation = "warp", transform = { from = "found" }, output = "b.ome.tif" }
        steps.c = { operation = "warp", input = "input", transform = 'a.tfm', output = "c.ome.tif" }
    """)
    vm.run("p.toml", "moving.ome.tif", "out")
    assert (tmp_path / "out/moving.tfm").read_text() == (tmp_path / "a.tfm").read_text()
    right = vm.warp(moving, vm.register(moving, fixed)).compute()
    for name in ("a.ome.tif", "out/b.ome.tif", "out/c.ome.tif"):
        assert_same(vm.open(name).compute(), right)
    text = (tmp_path / "a.tfm").read_text()
    for length in range(0, len(text) - 30, 23):
        (tmp_path / "cut.tfm").write_text(text[:length])
        with pytest.raises(vm.FileError, match="no whole transform"):
            vm.open_transform("cut.tfm")
    with pytest.raises(vm.InputError, match="moving image of"):
        vm.warp(moving[1:], "a.tfm")


def test_channels_are_laid_over_each_other(device):
    mapping = turning(STACK, THICK, 0, (0.6, -1.4, 2.3))
    green, red = pair(mapping, STACK, THICK)
    both = vm.rename_channels(vm.stack([green, red], "c"), ["green", "red"])
    movie = vm.stack([both, both], "t")
    aligned = vm.align_channels(movie, "red")
    assert (aligned.dtype, aligned.channels, aligned.spacing) == (
        movie.dtype,
        movie.channels,
        movie.spacing,
    )
    pixels = aligned.compute()
    assert_same(pixels[1, 1], red.compute())
    left = vm.register(pixels[1, 0], pixels[1, 1], "translation")
    assert np.abs(left.matrix[:, -1]).max() < 0.03
    other = vm.stack([green, pair(mapping, STACK, THICK, seed=1)[1]], "c")
    with pytest.raises(vm.InputError, match="beads"):
        vm.align_channels(other).compute()
    assert_same(vm.align_channels(other, 1, beads=both).compute()[0], pixels[0, 0])


DRIFT = np.outer(np.arange(5), (0.7, -0.9, 1.3))


def test_drift_along_z_is_found_and_taken_out(device):
    movie = vm.stack([pair(lambda at, by=by: at + by, (30, 80, 90))[0] for by in DRIFT], "t")
    drift = vm.estimate_drift(movie)
    np.testing.assert_allclose(np.column_stack([drift.z, drift.shifts]), DRIFT, atol=0.1)
    still = vm.correct_drift(movie).compute()
    assert_same(vm.correct_drift(movie, drift).compute(), still)
    assert np.corrcoef(still[[0, -1], 5:-5, 8:-8, 8:-8].reshape(2, -1))[0, 1] > 0.97


@pytest.mark.parametrize("scan", [{}, {"reverse": True, "skew": "x"}, {"objective": True}])
def test_a_raw_scan_is_moved_along_the_depth_of_its_view(cpu, scan):
    raw = pair(lambda at: at, (70, 80, 80))[0].compute()
    options = {"angle": 30, "step": 0.2, "pixel_size": 0.15, "skew": "y"} | scan
    movie = vm.with_geometry(vm.lazy(np.stack([raw, raw]), axes="tzyx"), **options)
    views = vm.deskew(vm.correct_drift(movie, [(0, 0, 0), (2.5, 1, -1.5)]))
    found = vm.register(views[0], views[1], "translation")
    np.testing.assert_allclose(found.matrix[:, -1], (2.5, 1, -1.5), atol=0.1)
