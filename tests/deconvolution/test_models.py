"""Theoretical PSFs against published widths and their own definition, and `psf="auto"`."""

import numpy as np
import pytest
from scipy import ndimage, special

import voxelmill as vm
from support.checks import assert_same
from support.processes import command

pytestmark = pytest.mark.usefixtures("cpu")

STEP = (0.02, 0.01, 0.01)


def width(profile, step):
    above = np.flatnonzero(profile >= profile.max() / 2)
    first, last = above[0], above[-1]
    half = profile.max() / 2
    left = first - (profile[first] - half) / (profile[first] - profile[first - 1])
    right = last + (profile[last] - half) / (profile[last] - profile[last + 1])
    return (right - left) * step


def widths(**options):
    """Along z and x."""
    psf = np.asarray(vm.theoretical_psf(spacing=STEP, shape=(201, 1, 81), **options))[:, 0]
    return width(psf[:, 40], STEP[0]), width(psf[100], STEP[2])


@pytest.mark.parametrize(("na", "index"), [(0.8, 1), (1.1, 1.33), (1.3, 1.518)])
def test_widths_are_within_5_percent_of_the_published_formulas(na, index):
    """Those of Wilhelm et al., Confocal Laser Scanning Microscopy (Zeiss), with λ in µm."""
    optics = {"na": na, "refractive_index": index, "wavelength": 520}
    depth = index - np.sqrt(index**2 - na**2)
    wide = (0.88 * 0.52 / depth, 0.51 * 0.52 / na)
    assert widths(**optics) == pytest.approx(wide, rel=0.05)
    mean = np.sqrt(2) * 0.52 * 0.488 / np.hypot(0.52, 0.488)
    closed = widths(**optics, pinhole=0.1, excitation=488)
    assert closed == pytest.approx((0.64 * mean / depth, 0.37 * mean / na), rel=0.05)
    opened = widths(**optics, pinhole=5, excitation=488)
    assert opened == pytest.approx((0.88 * 0.488 / depth, 0.51 * 0.488 / na), rel=0.05)
    # The widths of a Gaussian sheet and of the objective add as inverse squares.
    sheet = widths(**optics, sheet_thickness=1)
    assert sheet == pytest.approx(((1 + wide[0] ** -2) ** -0.5, wide[1]), rel=0.05)


def test_a_pinhole_of_one_airy_unit_is_a_convolution_with_its_disc():
    grid = {
        "na": 1.2,
        "refractive_index": 1.33,
        "spacing": (0.4, 0.02, 0.02),
        "shape": (3, 101, 101),
    }
    lit, seen = (np.asarray(vm.theoretical_psf(wavelength=nm, **grid)) for nm in (488, 520))
    y, x = np.ogrid[-16:17, -16:17]
    disc = np.clip(0.61 * 0.52 / 1.2 / 0.02 - np.hypot(y, x) + 0.5, 0, 1)
    expected = lit * ndimage.convolve(seen, disc[None], mode="constant")
    found = np.asarray(vm.theoretical_psf(wavelength=520, excitation=488, pinhole=1, **grid))
    assert np.abs(found / found.max() - expected / expected.max()).max() < 0.005


def test_a_mismatch_of_index_follows_gibson_and_lanni():
    optics = {"na": 1.3, "refractive_index": 1.518, "wavelength": 520}
    grid = {"spacing": (0.05, 0.01, 0.01), "shape": (121, 1, 41)}
    found = np.asarray(vm.theoretical_psf(**optics, **grid, sample_index=1.33, depth=10))[:, 0]
    sine = np.linspace(0, 1.3, 4000)[:, None, None]
    immersion, k = np.sqrt(1.518**2 - sine**2), 2 * np.pi / 0.52

    def intensity(z, r):
        path = 10 * np.sqrt(1.33**2 - sine**2) - z[:, None] * immersion
        waves = np.exp(1j * k * path) * sine / np.sqrt(immersion)
        return np.abs((waves * special.j0(k * sine * r)).sum(0)) ** 2

    stage = np.arange(10, 15, 0.002)
    focus = stage[intensity(stage, np.zeros(1)).argmax()]
    expected = intensity(focus + 0.05 * np.arange(-60, 61), 0.01 * np.arange(-20, 21))
    assert np.abs(found / found.max() - expected / expected.max()).max() < 0.02
    assert np.abs(found - found[::-1]).max() > 0.2 * found.max()
    matched = vm.theoretical_psf(**optics, **grid, sample_index=1.518, depth=10)
    np.testing.assert_allclose(matched, vm.theoretical_psf(**optics, **grid), atol=1e-7)


@pytest.fixture
def beads():
    """Points in two channels, blurred by their own PSFs."""
    truth = np.zeros((2, 15, 40, 40), "float32")
    truth[:, 7, 20, [12, 28]] = 1000
    facts = {"axes": "czyx", "spacing": (0.3, 0.1, 0.1), "emission": [450, 700]}
    image = vm.with_metadata(
        truth, **facts, optics="na=1.2,immersion_index=1.33,modality=widefield"
    )
    psf = vm.theoretical_psf(like=image)
    assert (psf.axes, psf.wavelengths) == ("czyx", image.wavelengths)
    return vm.stack([vm.convolve(image[c], psf[c]) for c in (0, 1)], "c")


def test_auto_is_the_psf_like_the_image_and_sharpens_each_channel(beads, tmp_path):
    sharp = vm.deconvolve(beads, "auto").compute()
    assert (sharp.max((1, 2, 3)) > 3 * beads.compute().max((1, 2, 3))).all()
    np.testing.assert_allclose(
        sharp, vm.deconvolve(beads, vm.theoretical_psf(like=beads)), atol=0.01
    )
    beads.save(tmp_path / "a.ome.tif")
    (tmp_path / "p.toml").write_text(
        'version = 1\n[steps.a]\noperation = "deconvolve"\npsf = "auto"\noutput = "b.ome.tif"'
    )
    command(
        "run",
        tmp_path / "p.toml",
        tmp_path / "a.ome.tif",
        "--out",
        tmp_path / "out",
        "--device",
        "cpu",
    )
    assert_same(vm.open(tmp_path / "out/b.ome.tif").compute(), sharp)


@pytest.mark.parametrize("optics", [{}, {"na": 1.4, "modality": "confocal"}])
def test_the_advice_for_missing_facts_works_at_once(tmp_path, optics):
    image = vm.with_metadata(np.ones((2, 3, 8, 8), "float32"), axes="czyx", optics=optics)
    with pytest.raises(vm.InputError) as refusal:
        vm.deconvolve(image, "auto")
    *_, line, call = str(refusal.value).splitlines()
    names = {"vm": vm, "image": image}
    exec(call.strip(), names)
    image.save(tmp_path / "a.ome.tif")
    command(*line.replace(" IN ", " a.ome.tif ").split()[1:], cwd=tmp_path)
    for known in (names["image"], vm.open(tmp_path / "known.ome.tif")):
        np.testing.assert_allclose(vm.deconvolve(known, "auto").compute(), 1, atol=1e-3)


def test_a_psf_file_needs_no_labels_on_its_axes(tmp_path):
    np.save(tmp_path / "psf.npy", np.ones((3, 3, 3), "float32"))
    np.save(tmp_path / "a.npy", np.ones((5, 8, 8), "float32"))
    line = ["deconvolve", "a.npy", "b.ome.tif", "--psf", "psf.npy", "--device", "cpu", "--plan"]
    assert "a.npy does not label" in command(*line, cwd=tmp_path).stderr
    assert "does not label" not in command(*line, "--axes", "zyx", cwd=tmp_path).stderr


def test_a_missing_fact_names_its_option():
    image, known = vm.lazy(np.ones((3, 8, 8))), {}
    with pytest.raises(vm.InputError, match=r"--na.*--refr.*--modality.*--wavelength.*--spacing"):
        vm.theoretical_psf(like=image)
    steps = [("na", 1.1), ("refractive_index", 1.33), ("modality", "confocal"), ("pinhole", 1)]
    for option, value in [*steps, ("wavelength", 520), ("spacing", 0.2)]:
        with pytest.raises(vm.InputError, match=rf"Give {option} \(--"):
            vm.theoretical_psf(like=image, **known)
        known[option] = value
    assert vm.theoretical_psf(like=image, **known).axes == "zyx"
    with pytest.raises(vm.InputError, match=r"(?s)numerical aperture.*with_metadata"):
        vm.deconvolve(np.ones((3, 8, 8)), "auto")
    with pytest.raises(vm.InputError, match="pinhole must be left out"):
        vm.theoretical_psf(like=image, **(known | {"modality": "widefield"}))


def test_a_raw_light_sheet_scan_gets_a_skewed_psf_and_a_deskewed_one_none(beads):
    sheet = vm.with_metadata(beads, optics={"modality": "light_sheet", "sheet_thickness": 1})
    raw = vm.with_geometry(sheet, angle=30, step=0.3, skew="y")
    optics = {
        "na": 1.2,
        "refractive_index": 1.33,
        "sheet_thickness": 1,
        "spacing": (0.15, 0.1, 0.1),
    }
    found = vm.deconvolve(raw[1], "auto").compute()
    psf = vm.theoretical_psf(wavelength=700, **optics)
    by_hand = vm.deconvolve(raw[1], psf, psf_skewed=False).compute()
    np.testing.assert_allclose(found, by_hand, atol=1e-3 * found.max())
    with pytest.raises(vm.InputError, match="before deskewing"):
        vm.deconvolve(vm.deskew(raw), "auto")


@pytest.mark.parametrize(
    "name",
    [
        "czi/CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi",
        "czi/LLS7_small.czi",
        "nd2/example-zstack.nd2",
        "lif/wavelength-sweep.lif",
    ],
)
def test_real_stacks_deconvolve_with_no_other_flag(sample, tmp_path, name):
    source = sample(f"formats/{name}")
    command("deconvolve", source, tmp_path / "a.ome.tif", "--psf", "auto")
    before = vm.open(source, scene=0).compute().astype(float)
    after = vm.open(min(tmp_path.glob("a*.ome.tif"))).compute()
    # ZEN has deconvolved the DCV file already, so its pixels are sharper than its optics allow.
    assert "DCV" in name or after.sum() == pytest.approx(before.sum(), rel=0.1)
    assert np.percentile(after, 99.9) > np.percentile(before, 99.9)
