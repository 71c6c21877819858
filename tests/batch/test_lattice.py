"""Whole experiments, from Python."""

import lzma
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.lattice import (
    GEOMETRY,
    read_output,
    settings_text,
    stack,
    stack_name,
    write_bead,
    write_rois,
    write_series,
    write_stack,
)
from support.processes import names_in, reads_proc

pytestmark = pytest.mark.usefixtures("cpu")
QUIETLY_RESAMPLED = pytest.mark.filterwarnings("ignore:The PSF was")


@pytest.fixture
def raw(tmp_path):
    return write_series(tmp_path / "raw")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def used(folder, **options):
    return vm.lattice(folder, folder / "out", plan=True, **options).channels


def geometry_of(channel):
    return {name: channel[name] for name in GEOMETRY}


def test_every_output_is_what_the_operations_give(device, raw, out):
    vm.lattice(raw, out, outputs=["sheared", "coverslip", "projections", "montage"])
    for place in np.ndindex(2, 2):
        flat = vm.deskew(stack(*place), **GEOMETRY)
        expected = {
            "coverslip": flat,
            "montage": vm.orthogonal_projections(flat),
            **{f"mip_{axis}": flat.max(number) for number, axis in enumerate("zyx")},
            "sheared": vm.deskew(stack(*place), **GEOMETRY, rotate=False),
        }
        for product, pixels in expected.items():
            assert_same(read_output(out, product, *place), pixels)
    saved = vm.open(next((out / "coverslip").iterdir()))
    assert saved.spacing == pytest.approx(dict.fromkeys("zyx", 0.104))
    with pytest.raises(vm.InputError, match="already deskewed"):
        vm.deskew(saved)


def test_stacks_too_large_to_read_ahead_give_the_same(raw, out):
    big = np.tile(stack(0, 0), (1, 400, 1))
    write_stack(raw / stack_name(0, 0), big)
    with vm.using(host_memory=2 * big.nbytes - 2):
        vm.lattice(raw, out, timepoints=0, channels=0)
    assert_same(read_output(out, "coverslip"), vm.deskew(big, **GEOMETRY))


@pytest.mark.filterwarnings("ignore:Memory is so tight")
def test_a_stack_may_have_all_of_the_host_memory(raw, out):
    options = {"psf": write_bead(raw / "PSF", 0), "psf_skewed": True, "psf_step": 0.3}
    options.update(background=100, timepoints=0, outputs="coverslip")
    with vm.using(host_memory="40KB"), pytest.raises(vm.BudgetError, match="is 40 KB") as refusal:
        vm.lattice(raw, out, **options)
    least = int(re.search(r"at least (\d+) KB", str(refusal.value))[1])
    with vm.using(host_memory=f"{least * 3 // 2}KB"):
        assert [each.status for each in vm.lattice(raw, out, **options).stacks] == ["done"] * 2


@reads_proc
def test_every_output_comes_from_one_read(raw, out):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    size = write_stack(raw / stack_name(0, 0), np.tile(stack(0, 0), (1, 200, 1))).stat().st_size
    # With this name taken, no report reads the results back.
    out.mkdir(exist_ok=True)
    (out / "voxelmill-report.html").touch()
    before = bytes_read()
    vm.lattice(raw, out, outputs="sheared,coverslip,projections,montage", timepoints=0, channels=0)
    assert size <= bytes_read() - before < 1.5 * size


def test_the_results_of_other_programs_are_left_out(raw, out):
    write_stack(raw / "DSR" / stack_name(0, 0), stack(3, 0))
    write_series(raw / "again", timepoints=1, channels=1)
    with pytest.warns(vm.AdjustmentWarning, match="DSR have the names of those above"):
        assert len(vm.lattice(raw, out).stacks) == 5
    assert names_in(out) == [
        ".voxelmill-run",
        "again",
        "coverslip",
        "mip_z",
        "voxelmill-report.html",
    ]
    assert len(vm.lattice(raw / "DSR", out, plan=True, **GEOMETRY).stacks) == 1


def test_a_stack_that_was_copied_upwards_does_not_hide_its_series(tmp_path, out):
    (write_series(tmp_path / "day/cell") / "cell_Settings.txt").unlink()
    write_stack(tmp_path / "day" / stack_name(0, 0), stack(0, 0))
    with pytest.warns(vm.AdjustmentWarning, match="cell have the names of those above"):
        assert len(vm.lattice(tmp_path / "day", out, plan=True, **GEOMETRY).stacks) == 4


@QUIETLY_RESAMPLED
def test_each_timepoint_has_its_own_background_and_shape(raw, out):
    bead = write_bead(raw / "PSF", 0)
    stacks = [stack(0, 0), stack(1, 0) + 50, stack(2, 0)[:, 1:], stack(3, 0)]
    for timepoint, pixels in enumerate(stacks):
        write_stack(raw / stack_name(timepoint, 0), pixels)
    report = vm.lattice(raw, out, psf=bead, background="auto", channels=0, outputs="deconvolved")
    psf = vm.prepare_psf(vm.open(bead, axes="zyx", spacing=(0.1, 0.104, 0.104)))
    for pixels, done in zip(stacks, report.stacks, strict=True):
        data = vm.with_geometry(pixels, **GEOMETRY)
        sharp = vm.deconvolve(data, psf, background=done.background, psf_skewed=False).compute()
        np.testing.assert_allclose(tifffile.imread(done.outputs[0]), sharp, rtol=1e-4, atol=1e-2)


@QUIETLY_RESAMPLED
def test_a_monash_tree_is_deconvolved_with_the_psf_of_each_wavelength(tmp_path, out):
    write_series(tmp_path / "day/Stacks/cell 1", timepoints=1)
    beads = [write_bead(tmp_path / f"day/PSF/{nm}/Galvo", n) for n, nm in enumerate((488, 560))]
    write_bead(tmp_path / "day/PSF/488/Scan", 0)
    outputs = ["deconvolved", "coverslip", "montage"]
    with pytest.warns(vm.AdjustmentWarning, match="resampled along z from 0.1000 to 0.1567"):
        report = vm.lattice(tmp_path / "day", out, iterations=3, background=100, outputs=outputs)
    assert [channel["psf"] for channel in report.channels] == list(map(str, beads))
    assert names_in(out / "Stacks/cell 1") == sorted(outputs)
    for channel, bead in enumerate(beads):
        psf = vm.prepare_psf(vm.open(bead, axes="zyx", spacing=(0.1, 0.104, 0.104)))
        data = vm.with_geometry(stack(0, channel), **GEOMETRY)
        sharp = vm.deconvolve(data, psf, 3, background=100, psf_skewed=False)
        expected = [sharp, vm.deskew(sharp), vm.orthogonal_projections(vm.deskew(sharp))]
        for product, image in zip(outputs, expected, strict=True):
            found = read_output(out / "Stacks/cell 1", product, 0, channel)
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, image.compute(), rtol=1e-4, atol=1e-2)


@QUIETLY_RESAMPLED
def test_two_candidate_psfs_are_listed_until_one_is_chosen(raw, out):
    first, second = (write_bead(raw / "PSF/488", 0, series) for series in ("monday", "tuesday"))
    write_bead(raw / "PSF/560", 1)
    with pytest.raises(vm.InputError, match="--psf CHANNEL=PATH") as refusal:
        vm.lattice(raw, out, iterations=1, background=100)
    assert all(f"--psf 488={bead}" in str(refusal.value) for bead in (first, second))
    assert not out.exists()
    assert used(raw, psf={488: second}, background=100)[0]["psf"] == str(second)


def test_a_corrected_direction_holds_for_a_bead_scanned_alike(raw, tmp_path):
    bead = write_bead(tmp_path / "beads", 0)
    planes = enumerate(tifffile.imread(bead), -9)
    write_stack(bead, np.array([np.roll(plane, z, axis=1) for z, plane in planes]))
    (bead.parent / "bead_Settings.txt").write_text(settings_text())
    options = {"psf": bead, "background": 100, "outputs": "deconvolved", "timepoints": 0}
    vm.lattice(raw, tmp_path / "as told", **options)
    vm.lattice(raw, tmp_path / "turned", reverse=True, **options)
    told, turned = (read_output(tmp_path / name, "deconvolved") for name in ("as told", "turned"))
    np.testing.assert_allclose(turned, told, rtol=1e-4, atol=1e-2)


def test_a_bead_must_tell_how_it_was_taken(raw, tmp_path):
    bead = shutil.copy(write_bead(tmp_path / "beads", 0), raw / "bead.tif")
    with pytest.raises(vm.InputError, match=r"--psf-skewed true .* --psf-step"):
        used(raw, psf=bead, background=100)
    assert used(raw, psf=bead, background=100, psf_skewed=True)[1]["psf_skewed"]


def test_a_bead_never_borrows_the_settings_of_the_data(tmp_path, out):
    scan = write_stack(tmp_path / "scan.tif", stack(0, 0))
    (tmp_path / "scan_Settings.txt").write_text(settings_text())
    bead = shutil.copy(write_bead(tmp_path / "beads", 0), tmp_path / "bead.tif")
    with pytest.raises(vm.InputError, match="does not tell how it was taken"):
        vm.lattice(scan, out, axes="zyx", psf=bead, background=100, plan=True)


def test_the_background_is_subtracted_before_deskewing(raw, out):
    report = vm.lattice(raw, out, background="auto", dtype="float32", timepoints=[1])
    assert [each.background for each in report.stacks] == pytest.approx([100, 100], abs=5)
    clean = np.maximum(stack(1, 0) - np.float32(report.stacks[0].background), 0)
    assert_same(read_output(out, "coverslip", 1), vm.deskew(clean, **GEOMETRY))


def test_an_lls7_file_needs_no_flags(sample, tmp_path, out):
    path = tmp_path / "cells.czi"
    path.write_bytes(lzma.decompress(sample("lightsheet/LLS7_t2_ch3.czi.xz").read_bytes()))
    expected = vm.deskew(vm.open(path)).compute()
    report = vm.lattice(path, out, outputs="coverslip", format="ome.zarr", compression="deflate")
    assert len(report.stacks) == 6
    for t, c in np.ndindex(2, 3):
        saved = vm.open(out / f"coverslip/cells_t{t:04}_c{c}_coverslip.ome.zarr")
        assert_same(saved.compute(), expected[t, c])
    bead = write_bead(tmp_path / "beads", 0)
    with pytest.raises(vm.InputError, match="have one excitation"):
        vm.lattice(path, out, psf={488: bead, 561: bead}, background=100, plan=True)


def test_any_stack_takes_its_geometry_from_options(tmp_path, out):
    np.save(tmp_path / "scan.npy", np.stack([stack(0, 0), stack(1, 0)]))
    with pytest.raises(vm.InputError, match=r"Give angle \(--angle\), step \(--step\), pixel"):
        vm.lattice(tmp_path / "scan.npy", out, axes="tzyx")
    vm.lattice(tmp_path / "scan.npy", out, axes="tzyx", **GEOMETRY, reverse=True, format="tif")
    found = tifffile.imread(out / "mip_z/scan_t0001_c0_mip_z.tif")
    assert_same(found, vm.deskew(stack(1, 0)[::-1], **GEOMETRY).max(0))


SAVINGS = {
    "as saved": lambda text: text.encode(),
    "unix": lambda text: text.replace("\r\n", "\n").encode(),
    "old mac": lambda text: text.replace("\r\n", "\r").encode(),
    "mixed": lambda text: text.replace("\r\n", "\n", 17).replace("\r\n", "\r", 80).encode(),
    "blank lines": lambda text: text.replace("\r\n", "\r\r\n \r\n").encode(),
    "latin-1": lambda text: text.replace("(um)", "(µm)").encode("latin-1"),
    "decimal commas": lambda text: text.replace(".", ",").encode(),
    "spaces": lambda text: text.replace("\t", "  ").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(
    ("name", "angle", "step", "magnification"),
    [("example", 31.5, 0.3, 63.8), ("sample", 31, 0.4, 61.90476)],
)
def test_real_settings_however_they_were_saved(
    sample, raw, saving, name, angle, step, magnification
):
    text = sample(f"lightsheet/{name}_Settings.txt").read_bytes().decode("latin-1")
    (raw / "cell_Settings.txt").write_bytes(SAVINGS[saving](text))
    expected = {"angle": angle, "step": step, "pixel_size": 6.5 / magnification, "skew": "x"}
    assert list(map(geometry_of, used(raw))) == [expected] * 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (settings_text("X stage", "XZ Stage", -0.5), {"step": 0.5, "reverse": True}),
        (settings_text("Z galvo & piezo", "Z PZT", 0.1), {"step": 0.1, "objective": True}),
        (settings_text(angle=148.5), {"angle": 31.5, "reverse": True}),
        (settings_text().replace("X=1 Y=1", "X=2 Y=2"), {"pixel_size": 0.208, "reverse": False}),
    ],
    ids=["stage", "objective", "obtuse", "binned"],
)
def test_each_kind_of_scan(raw, text, expected):
    (raw / "cell_Settings.txt").write_text(text)
    assert expected.items() <= used(raw)[0].items()


@pytest.mark.parametrize(
    ("lost", "option"),
    [("Angle", "angle"), ("S PZT", "step"), ("C11440", "pixel_size"), ("n = 62.5", "pixel_size")],
)
def test_missing_geometry_names_its_flag(raw, lost, option):
    (raw / "cell_Settings.txt").write_text(settings_text().replace(lost, "?"))
    with pytest.raises(vm.InputError, match=rf"Give {option} \(--{option.replace('_', '-')}\)\."):
        used(raw)
    channel = used(raw, **{option: GEOMETRY[option]})[0]
    assert (geometry_of(channel), channel["overridden"]) == (GEOMETRY, [option])


def test_a_series_never_borrows_the_settings_of_another(raw):
    write_stack(raw / stack_name(0, 0, "cell_2"), stack(0, 0))
    with pytest.raises(vm.InputError, match=r"cell_2 ch0 \(488 nm\), which has no Settings.txt"):
        used(raw)


def test_an_iteration_never_takes_the_step_of_another(tmp_path, out):
    for turn, step in enumerate((0.3, 0.6)):
        write_stack(tmp_path / stack_name(0, 0, f"cell_Iter_{turn}"), stack(turn, 0))
        (tmp_path / f"cell_Iter_{turn}_Settings.txt").write_text(settings_text(step=step))
    with pytest.raises(vm.LatticeError, match=r"(?s)1 of 2 stack.*has step 0\.6"):
        vm.lattice(tmp_path, out)
    assert vm.lattice(tmp_path, out, timepoints=1).channels[0]["step"] == 0.6


def test_confirming_the_axes_keeps_timepoints_and_channels(raw, out):
    report = vm.lattice(raw, out, axes="zyx", timepoints=0, channels=0, plan=True)
    assert [each.name for each in report.stacks] == [stack_name(0, 0).removesuffix(".tif")]


def test_scripted_names_and_subsets(tmp_path, out):
    for turn, camera in np.ndindex(4, 2):
        name = f"my ch1 3_Iter_{turn:04}_Cam{'AB'[camera]}_ch0_CAM1_stack0000_488nm_0000000msec"
        write_stack(tmp_path / f"{name}_0106060251msecAbs_000x_001y_000z_0000t.tif", stack(turn, 0))
    (tmp_path / "my ch1 3_Iter_0000_Settings.txt").write_text(settings_text())
    report = vm.lattice(tmp_path, out, timepoints=slice(1, None, 2), channels="CamB_ch0")
    assert [each.name[9:27] for each in report.stacks] == [
        "Iter_0001_CamB_ch0",
        "Iter_0003_CamB_ch0",
    ]
    assert len(vm.lattice(tmp_path, out, timepoints="0,2:", channels=488, plan=True).stacks) == 6


def test_rois_are_crops_of_the_view_from_the_coverslip(raw, out, tmp_path):
    rois = write_rois(tmp_path / "rois.zip", {"a": (2, 30, 8, 55), "../b c": (-3, 80, 4, 500)})
    with pytest.warns(vm.AdjustmentWarning, match="b_c .* clipped"):
        vm.lattice(raw, out, rois=rois, outputs="coverslip,montage", timepoints=1, channels=1)
    flat = vm.deskew(stack(1, 1), **GEOMETRY)
    for view, crop in {"_a": flat[:, 2:8, 30:55], "_b_c": flat[:, :4, 80:]}.items():
        assert_same(read_output(out, "coverslip", 1, 1, view), crop)
        assert_same(read_output(out, "montage", 1, 1, view), vm.orthogonal_projections(crop))
    with pytest.raises(vm.InputError, match="do not overlap"):
        used(raw, rois=write_rois(rois, {"far": (50, 0, 60, 9)}))
    with pytest.raises(vm.FileError, match="a line or a point"):
        used(raw, rois=write_rois(rois, {"line": (1, 1, 5, 5)}, kind=3))


def test_real_fiji_rois(sample, tmp_path, out):
    np.save(tmp_path / "scan.npy", np.ones((140, 12, 160), np.uint8))
    options = {**GEOMETRY, "skew": "y", "axes": "zyx", "outputs": "mip_z", "plan": True}
    report = vm.lattice(
        tmp_path / "scan.npy", out, rois=sample("lightsheet/two_rois.zip"), **options
    )
    assert [plan["shape"] for plan in report.plans] == [[88, 64], [69, 69]]


def test_bad_stacks_are_reported_and_resuming_does_only_those(raw, out):
    cut, flat = raw / stack_name(0, 0), raw / stack_name(1, 1)
    cut.write_bytes(cut.read_bytes()[:9000])
    write_stack(flat, stack(1, 1)[0])
    with pytest.raises(vm.LatticeError, match=r"(?s)2 of 4 stack.*not one stack") as failure:
        vm.lattice(raw, out)
    statuses = [each.status for each in failure.value.report.stacks]
    assert statuses == ["failed", "done", "done", "failed"]
    write_stack(cut, stack(0, 0))
    write_stack(flat, stack(1, 1))
    with pytest.raises(FileExistsError, match="--resume"):
        vm.lattice(raw, out)
    statuses = [each.status for each in vm.lattice(raw, out, resume=True).stacks]
    assert statuses == ["done", "skipped", "skipped", "done"]
    assert_same(read_output(out, "coverslip"), vm.deskew(stack(0, 0), **GEOMETRY))


@pytest.mark.parametrize("format", ["ome.tif", "ome.zarr"])
def test_resuming_never_mixes_options(raw, out, format):
    def run(**options):
        return vm.lattice(raw, out, timepoints=0, channels=0, format=format, **options).stacks[0]

    def times(paths):
        return [path.stat().st_mtime_ns for path in paths]

    made = run().outputs
    before = times(made)
    assert run(resume=True, outputs="coverslip,mip_z,montage").status == "done"
    assert times(made) == before
    with pytest.raises(vm.LatticeError, match="with other options"):
        run(resume=True, angle=40)
    assert run(resume=True, angle=40, overwrite=True).status == "done"
    assert run(resume=True, angle=40).status == "skipped"
    assert_same(vm.open(made[0]).compute(), vm.deskew(stack(0, 0), **{**GEOMETRY, "angle": 40}))


def test_a_short_stack_is_processed_with_a_warning(raw, out):
    write_stack(raw / stack_name(1, 0), stack(1, 0)[:9])
    with pytest.warns(vm.AdjustmentWarning, match="9 planes of the 24"):
        vm.lattice(raw, out)
    assert_same(read_output(out, "coverslip", 1), vm.deskew(stack(1, 0)[:9], **GEOMETRY))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iterations": 5}, r"needs background \(--background\)"),
        ({"outputs": "deconvolved", "background": 0}, r"No PSF was found .* --psf 488=PATH"),
        ({"outputs": ["coverslip", "mips"]}, "some of skewed, deconvolved, sheared"),
        ({"background": -1}, "a number from 0, or auto"),
        ({"timepoints": -1}, "numbers from 0"),
        ({"timepoints": 7}, "No stack has"),
        ({"channels": [0, 642]}, r'no channel "642".*cell ch1 \(560 nm\)'),
        ({"format": "png"}, "ome.tif, tif or ome.zarr"),
        ({"compression": "jpeg"}, "not a compression"),
        ({"angle": 120}, "at most 90"),
        ({"idle_timeout": 3}, "without watch"),
        ({"scene": 1}, "no scenes"),
        ({"resume": "maybe"}, "true or false"),
    ],
)
def test_bad_options_are_refused_before_any_work(raw, out, options, message):
    with pytest.raises(vm.InputError, match=message):
        vm.lattice(raw, out, **options)
    assert not out.exists()


def test_a_folder_without_stacks_says_what_was_looked_for(tmp_path, out):
    with pytest.raises(vm.InputError, match="no stacks with names such as"):
        vm.lattice(tmp_path, out)


@pytest.mark.parametrize(("chosen", "seconds"), [(None, 2.5), ([0, 2, 4], 5), ([0, 1, 4], None)])
def test_the_gathered_series_keeps_an_even_time_step(tmp_path, chosen, seconds):
    scan = np.random.default_rng(0).integers(100, 200, (5, 12, 10, 8), "uint16")
    spacing = {"t": 2.5, "z": 0.3, "y": 0.15, "x": 0.15}
    vm.lazy(scan, axes="tzyx", spacing=spacing).save(source := tmp_path / "scan.ome.tif")
    options = {"angle": 30, "skew": "y", "one_store": True, "quiet": True}
    vm.lattice(source, tmp_path / "out", timepoints=chosen, **options)
    for name in ("coverslip", "mip_z"):
        assert vm.open(tmp_path / f"out/{name}.ome.zarr").spacing.get("t") == seconds


def test_a_scan_too_narrow_to_follow_is_refused_before_any_work(tmp_path):
    scan = vm.lazy(np.ones((3, 40, 30, 8), "uint16"), axes="tzyx", spacing=(0.3, 0.15, 0.15))
    scan.save(source := tmp_path / "scan.ome.tif")
    with pytest.raises(vm.InputError, match=r"only 8 pixels wide.*Leave out"):
        vm.lattice(source, tmp_path / "out", angle=30, skew="y", correct_drift=True, quiet=True)
    assert not (tmp_path / "out").exists()
