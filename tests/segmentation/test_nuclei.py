"""Nuclei with no parameter, and cells grown from them, against the truth."""

import numpy as np
import pytest
import scipy.ndimage as ndi
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.segmentation import balls, f1, matches, photographed

STAINS = ["DAPI", "GFP", "RFP"]


def annotated(sample, name):
    return [tifffile.imread(sample(f"cells/{name}{end}.tif")) for end in ("", "_labels")]


def threefold(shape):
    """Light that falls to a third towards a corner."""
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    lamp = np.exp(-((y - 0.4) ** 2 + (x - 0.35) ** 2) / 0.3)
    return 1 + 2 * (lamp - lamp.min()) / np.ptp(lamp)


def test_fluorescent_nuclei_outlined_by_people(cpu, fluorescent):
    counts = [matches(truth, vm.segment_nuclei(image)) for image, truth in fluorescent]
    right, objects = np.sum(counts, 0)
    assert 2 * right / objects >= 0.85


def test_histology_in_colour_and_in_grey(cpu, sample):
    image, truth = annotated(sample, "nuclei2d_histo_0c2550a2")
    assert f1(truth, vm.segment_nuclei(image, axes="yxc")) >= 0.7
    assert f1(truth, vm.segment_nuclei(image.mean(axis=2))) >= 0.7
    assert vm.segment_nuclei(image, axes="yxc", rgb=False).shape == image.shape


@pytest.mark.parametrize(
    ("name", "spacing", "least"),
    [
        ("nuclei3d_ovule_nuc1135", (0.284, 0.127, 0.127), 0.7),
        ("nuclei3d_ovule_nuc1135", None, 0.7),
        ("nuclei3d_embryo16", (2.18, 1, 1), 0.9),
        ("nuclei3d_embryo16", None, 0.9),
    ],
)
def test_stacks_outlined_by_people(cpu, sample, name, spacing, least):
    image, truth = annotated(sample, name)
    assert f1(truth, vm.segment_nuclei(vm.lazy(image, spacing=spacing)).compute()) >= least


def test_a_thousand_nuclei_under_threefold_light(device):
    truth = balls((25, 40), 6)
    labels = vm.segment_nuclei(photographed(truth, light=threefold(truth.shape)))
    assert (labels.max(), f1(truth, labels)) == (1000, 1)


@pytest.mark.parametrize(
    "field",
    ["noise", "uneven", "smoothed", "clipped", "hot pixels", "constant", "dark", "nan", "stack"],
)
def test_an_empty_field_has_none(cpu, field):
    rng = np.random.default_rng(0)
    shape = (300, 400)
    image = {
        "noise": lambda: rng.poisson(100, (1100, 1100)),
        "uneven": lambda: rng.poisson(1000 * threefold(shape)),
        "smoothed": lambda: ndi.gaussian_filter(rng.normal(size=shape), 1),
        "clipped": lambda: ndi.gaussian_filter(rng.normal(-2, 20, shape), 1).clip(0),
        "hot pixels": lambda: rng.poisson(100, shape) + 4000 * (rng.random(shape) < 1e-3),
        "constant": lambda: np.full(shape, 0.1),
        "dark": lambda: rng.poisson(0.05, shape).astype(np.uint8),
        "nan": lambda: np.full(shape, np.nan),
        "stack": lambda: rng.poisson(100, (30, 90, 90)),
    }[field]()
    assert not vm.segment_nuclei(image).any()


@pytest.mark.parametrize("field", [0, 1])
def test_the_bands_and_the_edge_of_a_real_empty_well_are_no_nuclei(cpu, sample, field):
    well = vm.open(sample("more_formats/plates/TimePoint_1"), scene=field)
    assert not vm.segment_nuclei(well).compute().any()
    for plane in np.asarray(well.compute()):
        assert not vm.segment_nuclei(plane).any()
        assert not vm.segment_nuclei(plane.T).any()


@pytest.mark.parametrize(("radius", "contrast"), [(10, 30), (20, 200)])
def test_nuclei_are_found_if_the_spacing_is_the_cameras(cpu, radius, contrast):
    image = photographed(balls((3, 4), radius), contrast)
    assert vm.segment_nuclei(vm.lazy(image, spacing=6.5)).compute().max() == 12


def light_of_a_well(flaw, seed, side=320):
    """Uneven light with a camera's bands, the bright rim of a well, or the dark beyond its edge."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((side, side)) / side
    outside = np.hypot(y - rng.uniform(0.8, 1.1), x - rng.uniform(0.3, 0.7)) - 0.75
    bands = ndi.gaussian_filter1d(rng.normal(size=side), 4)
    flaws = {
        "bands": 1 + 0.04 * bands / bands.std(),
        "rim": 1 + 0.3 * np.exp(-((outside / 0.025) ** 2)),
        "edge": 1 - 0.45 * (1 + np.tanh(outside / 0.02)),
    }
    return threefold((side, side)) * flaws[flaw]


@pytest.mark.parametrize("flaw", ["bands", "rim", "edge"])
@pytest.mark.parametrize("seed", range(3))
def test_the_flaws_of_an_empty_well_are_no_nuclei(cpu, flaw, seed):
    image = np.random.default_rng(seed).poisson(1000 * light_of_a_well(flaw, seed))
    assert not vm.segment_nuclei(image).any()


def test_a_few_faint_nuclei_are_found_among_bands(cpu):
    truth = np.pad(balls((1, 2), 5), ((150, 154), (140, 148)))
    image = photographed(truth, 25, light=10 * light_of_a_well("bands", 0))
    assert f1(truth, vm.segment_nuclei(image)) == 1


@pytest.mark.parametrize("aspect", [2, 3, 4])
def test_long_nuclei_are_no_bands_and_no_gaps(cpu, aspect):
    rng = np.random.default_rng(0)
    truth = np.zeros((256, 256), np.uint32)
    y, x = np.indices(truth.shape)
    for _ in range(100):
        place = (x - rng.uniform(0, 256) + 1j * (y - rng.uniform(0, 256))) * 1j ** rng.uniform(0, 2)
        distance = np.hypot(place.real / aspect, place.imag)
        if not truth[distance < 9].any():
            truth[distance < 7] = truth.max() + 1
    assert f1(truth, vm.segment_nuclei(photographed(truth))) > 0.9
    assert f1(truth, vm.segment_nuclei(1000 - photographed(truth))) > 0.9


@pytest.mark.parametrize("shape", [(300, 400), (30, 90, 90)])
@pytest.mark.parametrize("deviations", [0.2, 1, 1.5, 2])
def test_what_a_subtraction_leaves_of_the_noise_is_no_nucleus(cpu, shape, deviations):
    noise = ndi.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1.5)
    assert not vm.segment_nuclei((noise / noise.std() - deviations).clip(0)).any()


@pytest.mark.parametrize("pitch", [4, 5, 8])
def test_nuclei_are_found_on_a_ground_that_was_subtracted(cpu, pitch):
    truth = balls((7, 7), 8, pitch)
    assert f1(truth, vm.segment_nuclei((photographed(truth) - 130.0).clip(0))) == 1


@pytest.mark.parametrize("radius", [3, 12, 45])
def test_the_size_is_found(cpu, radius):
    truth = balls((4, 5), radius)
    assert f1(truth, vm.segment_nuclei(photographed(truth))) == 1


def test_dim_beside_bright_nuclei_and_specks(cpu):
    truth = balls((8, 8), 10)
    specks = np.zeros(truth.shape)
    specks[::32, ::32] = 20_000
    image = photographed(truth, 600, spread=0.65) + ndi.gaussian_filter(specks, 1, mode="constant")
    assert f1(truth, vm.segment_nuclei(image)) == 1


def test_touching_nuclei_are_split_and_a_crowd_is_no_noise(cpu):
    centres = np.zeros((200, 200), bool)
    centres[10::19, 10::19] = True
    truth = vm.expand_labels(vm.label(centres), 10)
    assert f1(truth, vm.segment_nuclei(photographed(truth, spread=0.1))) == 1


def test_a_few_photons_on_a_black_ground_are_enough(cpu):
    truth = np.pad(balls((2, 2), 6), 100)
    assert (
        f1(truth, vm.segment_nuclei(np.random.default_rng(0).poisson(0.3 + 2 * (truth > 0)))) == 1
    )


def test_a_few_nuclei_in_a_large_field_are_found(cpu):
    few = balls((1, 3), 9)
    truth = np.pad(few, ((1200, 71), (40, 1000)))
    assert f1(truth, vm.segment_nuclei(photographed(truth))) == 1


def test_dark_nuclei_and_any_scale_of_values(cpu):
    truth = balls((5, 6), 8)
    image = photographed(truth)
    assert f1(truth, vm.segment_nuclei(1000 - image)) == 1
    assert f1(truth, vm.segment_nuclei(1000 - image, dark=False)) < 0.1
    assert f1(truth, vm.segment_nuclei(image * 1e-9 - 1e-7)) == 1


@pytest.fixture
def fluorescent(sample):
    files = sorted(sample("cells").glob("nuclei2d_fluo_*_labels.tif"))
    return [annotated(sample, file.name.removesuffix("_labels.tif")) for file in files]


@pytest.mark.parametrize("noise", [0, 0.3])
def test_inverted_images_score_as_well(cpu, fluorescent, noise):
    rng = np.random.default_rng(1)
    for image, truth in fluorescent:
        contrast = np.median(image[truth > 0]) - np.median(image[truth == 0])
        # Without noise, the saturated nuclei become exact zeros, which are no margin.
        noisy = image + rng.normal(0, noise * contrast, image.shape)
        bright, dark = (f1(truth, vm.segment_nuclei(own)) for own in (noisy, 255 - noisy))
        assert dark > bright - 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_crops_score_nearly_as_the_whole_does(cpu, fluorescent, sign):
    side = 130
    for image, truth in fluorescent:
        own = np.float32(sign) * image
        whole = vm.segment_nuclei(own)
        corners = np.random.default_rng(1).integers(0, np.array(truth.shape) - side, (8, 2))
        crops = [np.s_[y : y + side, x : x + side] for y, x in corners]
        alone = np.sum([matches(truth[crop], vm.segment_nuclei(own[crop])) for crop in crops], 0)
        within = np.sum([matches(truth[crop], whole[crop]) for crop in crops], 0)
        assert 2 * alone[0] / alone[1] > 2 * within[0] / within[1] - 0.2


@pytest.mark.parametrize("nuclei_across", [2, 3])
def test_crops_of_a_few_nuclei_score_as_with_the_true_size(cpu, fluorescent, nuclei_across):
    rng = np.random.default_rng(2)
    found, given = [], []
    for image, truth in fluorescent:
        diameter = 2 * np.sqrt(np.median(np.bincount(truth.ravel())[1:]) / np.pi)
        side = int(nuclei_across * diameter)
        for y, x in rng.integers(0, np.array(truth.shape) - side, (60, 2)):
            crop = np.s_[y : y + side, x : x + side]
            if np.count_nonzero(truth[crop]) > diameter**2 / 2:
                found.append(matches(truth[crop], vm.segment_nuclei(image[crop])))
                given.append(matches(truth[crop], vm.segment_nuclei(image[crop], diameter)))
    right, objects = np.sum([found, given], 1).T
    alone, helped = 2 * right / objects
    assert alone > helped - 0.01


def test_a_nucleus_with_two_bright_lobes_is_one(device):
    y, x = np.ogrid[-24:25, -24:25]
    truth = np.uint32(np.hypot(y / 14, x / 9) < 1)
    lobes = np.exp(-((abs(y) - 7) ** 2 + x**2) / 20)
    scene = ndi.gaussian_filter(truth * (200 + 120 * lobes), 2)
    labels = vm.segment_nuclei(np.random.default_rng(0).poisson(100 + scene))
    assert (labels.max(), f1(truth, labels)) == (1, 1)


@pytest.mark.parametrize("pitch", [2.1, 2.4, 3.2])
def test_nuclei_are_told_from_their_gaps_however_much_they_cover(cpu, pitch):
    truth = balls((8, 8), 15, pitch)
    image = photographed(truth)
    assert f1(truth, vm.segment_nuclei(image)) > 0.95
    assert f1(truth, vm.segment_nuclei(1000 - image)) > 0.95


@pytest.mark.parametrize(
    ("radius", "jitter"), [(9.5, 0), (10.6, 0), (11.4, 0), (9.5, 2), (10.6, 2)]
)
@pytest.mark.parametrize("dark", [False, True])
def test_the_gaps_in_a_sheet_are_no_nuclei(cpu, radius, jitter, dark):
    places = np.mgrid[9:171:19, 9:171:19]
    places += np.random.default_rng(0).integers(-jitter, jitter + 1, places.shape)
    centres = np.zeros((171, 171), bool)
    centres[tuple(places)] = True
    image = photographed(vm.expand_labels(vm.label(centres), radius), spread=0.2)
    image = 1000 - image if dark else image
    labels = vm.segment_nuclei(image)
    assert labels.any()
    assert_same(labels, vm.segment_nuclei(image, dark=dark))


@pytest.mark.parametrize("noise", [15, 25, 35])
@pytest.mark.parametrize("sign", [1, -1])
def test_noisy_clumps_are_no_gaps(cpu, sample, noise, sign):
    image, truth = annotated(sample, "nuclei2d_histo_0c2550a2")
    noisy = sign * np.random.default_rng(0).normal(image.mean(axis=2), noise)
    assert f1(truth, vm.segment_nuclei(noisy)) > 0.6


def test_tiny_dark_nuclei_are_no_gaps(cpu):
    truth = balls((14, 14), 4)
    assert f1(truth, vm.segment_nuclei(1000 - photographed(truth))) == 1


@pytest.mark.parametrize("radius", [5, 8, 25])
def test_one_nucleus_may_fill_the_image(cpu, radius):
    truth = balls((1, 1), radius)
    assert f1(truth, vm.segment_nuclei(photographed(truth))) == 1
    assert f1(truth, vm.segment_nuclei(1000 - photographed(truth))) == 1


@pytest.mark.parametrize("side", [64, 130])
def test_uneven_light_in_a_small_image_is_no_nucleus(cpu, side):
    image = np.random.default_rng(0).poisson(1000 * threefold((side, side)))
    assert not vm.segment_nuclei(image).any()
    assert not vm.segment_nuclei(4000 - image).any()


def test_a_crop_is_the_same_in_tiles(device):
    labels = vm.segment_nuclei(vm.lazy(photographed(np.pad(balls((2, 3), 7, 2.4), 100))))
    whole = labels.compute()
    tiles = vm.last_run().tiles
    assert whole.max() == 6
    with vm.using(memory=800_000):
        assert_same(labels.compute(), whole)
    assert vm.last_run().tiles > tiles


@pytest.mark.parametrize("names", [None, ["R", "G", "B"], STAINS])
def test_a_picture_is_what_render_shows_as_one(cpu, names):
    pixels = np.uint8(np.stack([photographed(balls((3, 3), 8), seed=n) for n in range(3)]) // 3)
    image = vm.with_metadata(pixels, axes="cyx", channels=names)
    is_unchanged = np.array_equal(vm.render(image, size=pixels.shape[-1]).compute(), pixels)
    assert is_unchanged == (len(vm.segment_nuclei(image).shape) == 2) == (names != STAINS)


def test_the_spacing_and_a_diameter_are_followed(device):
    truth = balls((2, 3, 3), 9, steps=[3, 1, 1])
    image = vm.lazy(photographed(truth), spacing=(1.5, 0.5, 0.5))
    assert f1(truth, vm.segment_nuclei(image).compute()) == 1
    given = vm.segment_nuclei(image, 9, unit="um").compute()
    assert_same(given, vm.segment_nuclei(image, 18).compute())
    assert f1(truth, given) == 1
    assert f1(truth, vm.segment_nuclei(image, 48).compute()) < 0.9


def test_each_volume_has_its_own_size(cpu):
    small, large = photographed(balls((8, 8), 5)), photographed(balls((2, 2), 20))
    series = np.array([[small, large], [large, np.zeros_like(small)]])
    labels = vm.segment_nuclei(series, axes="tcyx")
    assert labels.max(axis=(2, 3)).tolist() == [[64, 4], [4, 0]]
    assert_same(labels[0, 1], vm.segment_nuclei(large))


def test_empty_corners_hold_no_nucleus(cpu):
    labels = vm.segment_nuclei(vm.rotate(vm.lazy(photographed(balls((5, 6), 8))), 30))
    assert labels.compute().max() == 30


def test_tiles_and_devices_agree(device):
    truth = balls((14, 15), 6, pitch=2.4)
    labels = vm.segment_nuclei(vm.lazy(photographed(truth)))
    whole = labels.compute()
    with vm.using(memory=500_000):
        assert_same(labels.compute(), whole)
    assert vm.last_run().device_bytes <= 500_000
    with vm.using(device="cpu"):
        assert np.mean(labels.compute() != whole) < 1e-3


@pytest.mark.parametrize("clump", [2, 40])
def test_clumps_across_tiles_are_split_as_in_the_whole(device, clump):
    """Pairs fit in a halo. Rows of forty do not, and their floods pass from tile to tile."""
    centres = np.zeros((1100, 1100), bool)
    columns = np.arange(10, 1090, 11)
    centres[10:-10:23, columns[np.arange(len(columns)) % (clump + 1) < clump]] = True
    truth = vm.expand_labels(vm.label(centres), 6.5)
    labels = vm.segment_nuclei(vm.lazy(photographed(truth, spread=0.1)))
    whole = labels.compute()
    assert f1(truth, whole) > 0.98
    with vm.using(memory=6_000_000):
        assert_same(labels.compute(), whole)
    assert vm.last_run().device_bytes <= 6_000_000


@pytest.mark.filterwarnings("ignore::voxelmill.OverheadWarning")
def test_more_memory_is_never_too_little(device):
    labels = vm.segment_nuclei(vm.lazy(np.zeros((2048, 2048), np.uint16)))
    for memory in range(10_000_000, 200_000_000, 6_000_000):
        with vm.using(memory=memory):
            assert vm.plan(labels).device_bytes <= memory


@pytest.mark.parametrize("shape", [(0, 9), (1, 1), (2, 300), (3, 3, 3), (1, 40, 1)])
def test_tiny_images_have_none(cpu, shape):
    image = np.random.default_rng(0).poisson(100, shape)
    assert_same(vm.segment_nuclei(image), np.zeros(shape, np.uint32))


def test_refusals(cpu):
    with pytest.raises(vm.InputError, match=r"diameter.*from 3 pixels"):
        vm.segment_nuclei(np.zeros((50, 50)), 1)
    with pytest.raises(vm.InputError, match="three channels"):
        vm.segment_nuclei(np.zeros((50, 50)), rgb=True)
    with pytest.raises(vm.InputError, match="integer labels"):
        vm.grow_cells(np.zeros((5, 5)), np.zeros((5, 5)))


def test_cells_meet_on_real_membranes(cpu, sample):
    walls, truth = annotated(sample, "membranes3d_ovule")
    nuclei = vm.erode_labels(truth, 3)
    kept = np.where(np.isin(truth, nuclei), truth, 0)
    assert f1(kept, vm.grow_cells(nuclei, walls)) > 0.9


def test_cells_follow_the_cytoplasm_and_a_distance(device):
    truth = balls((3, 4), 16)
    nuclei = vm.erode_labels(truth, 9)
    cytoplasm = photographed(np.where(vm.dilation(nuclei, 1), 0, truth))
    cells = vm.grow_cells(nuclei, cytoplasm, "cytoplasm")
    assert np.mean(cells == truth) > 0.96
    for stain in ("cytoplasm", "membrane"):
        near = vm.grow_cells(nuclei, cytoplasm, stain, distance=4)
        assert_same(near, vm.expand_labels(nuclei, 4))


@pytest.fixture
def real(sample):
    return [
        tifffile.imread(sample(f"cells/nuclei2d_fluo_61598577{end}.tif")) for end in ("", "_labels")
    ]


def test_a_few_bright_nuclei_do_not_hide_the_rest(cpu, real):
    image, truth = real
    extra = 3 * ndi.gaussian_filter((image - 5.0) * np.isin(truth, [1, 5, 31]), 1)
    assert f1(truth, vm.segment_nuclei(image + extra)) > 0.9


def test_a_margin_of_zeros_is_no_background_but_a_mask_is(device, real):
    image, truth = real[0].astype(np.uint16) + 200, real[1]
    assert f1(np.pad(truth, 30), vm.segment_nuclei(np.pad(image, 30))) > 0.9
    apart = balls((4, 5), 9)
    assert f1(apart, vm.segment_nuclei(photographed(apart) * (apart > 0))) == 1


def test_the_exposure_of_a_picture_does_not_decide_what_is_dark(cpu, sample, real):
    grey = np.stack([real[0].clip(0, 165) + 90] * 3, -1).astype(np.uint8)
    assert f1(real[1], vm.segment_nuclei(grey, axes="yxc")) > 0.9
    path = sample("cells/nuclei2d_histo_0c2550a2.tif")
    stained, truth = (
        tifffile.imread(path),
        tifffile.imread(str(path).replace(".tif", "_labels.tif")),
    )
    assert f1(truth, vm.segment_nuclei(np.uint8(0.4 * stained), axes="yxc")) > 0.7


@pytest.mark.parametrize("trouble", ["margin", "bright cells", "NaN"])
def test_cytoplasm_is_followed_in_spite_of(device, trouble):
    truth = np.pad(balls((3, 4), 16), 20)
    random = np.random.default_rng(0)
    light = 10 + 100 * (truth > 0) + 2000 * np.isin(truth, [1, 2, 3]) * (trouble == "bright cells")
    stain = np.float32(100 + random.poisson(light))
    if trouble == "margin":
        stain, truth = np.pad(stain, 40), np.pad(truth, 40)
    stain[random.random(stain.shape) < 0.01 * (trouble == "NaN")] = np.nan
    cells = vm.grow_cells(vm.erode_labels(truth, 9), stain, "cytoplasm")
    assert np.sum(cells != truth) < 0.2 * np.count_nonzero(truth)
