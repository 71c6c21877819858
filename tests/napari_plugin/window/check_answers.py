"""From a file to a count, a table and a batch, with clicks and typing only."""

import shutil

import numpy as np
import pandas
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog

import voxelmill as vm
from support.checks import assert_same
from support.registration import pair
from support.window import added_by, enter, fill, look, open_panel, press, settle, task, type_in


@pytest.fixture
def save_as(monkeypatch):
    def answer(panel, button, path):
        monkeypatch.setattr(QFileDialog, "exec", lambda dialog: True)
        monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(path)])
        press(button)
        settle(panel)

    return answer


def test_nuclei_are_counted_measured_and_repeated_on_a_folder(viewer, sample, tmp_path, save_as):
    (tmp_path / "plate").mkdir()
    for name in ("40b00d70", "514ccfc7"):
        shutil.copy(sample(f"cells/nuclei2d_fluo_{name}.tif"), tmp_path / f"plate/{name}.tif")
    viewer.open(tmp_path / "plate/40b00d70.tif", plugin="voxelmill")
    panel = open_panel(viewer, "Segmentation")
    type_in(panel.inputs.calibration.xy, "0,5")
    (found,) = added_by(viewer, panel, panel.run)
    assert panel.outcome.text().startswith(f"{found.data.max()} objects.")
    look(viewer, "segmented")
    enter(panel.operation, "Keep objects by size")
    fill(panel, at_least=700)
    (large,) = added_by(viewer, panel, panel.run)
    areas = np.bincount(large.data.ravel())[1:]
    areas = areas[areas > 0]
    assert 0 < len(areas) < found.data.max()
    assert panel.outcome.text().startswith(f"{len(areas)} objects.")
    look(viewer, "filtered")

    table = task(viewer, "Measurements")
    press(table.run)
    settle(table)
    assert table.outcome.text() == f"{len(areas)} objects. Lengths are in µm, and areas in µm²."
    np.testing.assert_allclose(large.features["area"], areas / 4)
    look(viewer, "measured")
    table.view.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    first = table.view.visualRect(table.view.model().index(0, 0)).center()
    QTest.mouseClick(table.view.viewport(), Qt.MouseButton.LeftButton, pos=first)
    chosen = np.argwhere(large.data == large.selected_label)
    assert len(chosen) == areas.max()
    np.testing.assert_allclose(viewer.scene.camera.center[1:], chosen.mean(0) / 2, atol=0.3)
    look(viewer, "selected")
    (colours,) = added_by(viewer, table, table.colour)
    assert np.asarray(colours.data).max() == areas.max() / 4
    look(viewer, "coloured")
    save_as(table, table.export, tmp_path / "one.csv")
    one = pandas.read_csv(tmp_path / "one.csv")
    assert "intensity_mean" in one

    batch = task(viewer, "Batch", images=tmp_path / "plate", out=tmp_path / "out")
    assert batch.steps.text().splitlines() == [
        "1. Set the voxel size",
        "2. Nuclei",
        "3. Keep objects by size",
        "4. Measure",
    ]
    save_as(batch, batch.save, tmp_path / "steps.toml")
    press(batch.run)
    settle(batch)
    assert batch.outcome.text().startswith("The results of 2 images"), batch.outcome.text()
    assert "voxelmill-report.html" in batch.outcome.text()
    look(viewer, "batch")
    assert_same(vm.open(tmp_path / "out/40b00d70_filter_labels.ome.tif").compute(), large.data)
    both = pandas.read_csv(tmp_path / "out/objects.csv")
    np.testing.assert_allclose(both[both.file == "40b00d70.tif"][one.columns], one)

    large.paint((3, 3), 999)
    save_as(batch, batch.save, tmp_path / "painted.toml")
    assert "painted by hand" in batch.outcome.text()


def test_a_typed_threshold_on_the_nuclear_channel_of_a_movie(viewer, tmp_path, save_as):
    movie = np.zeros((2, 3, 30, 40), np.uint16)
    movie[:, 1, 5:9, 5:9], movie[1, 1, 20:24, 5:9], movie[:, 1, 5:9, 30:34] = 900, 900, 300
    path = tmp_path / "in.ome.tif"
    vm.with_metadata(movie, axes="tcyx", channels=["GFP", 'DAPI "a"', "RFP"]).save(path)
    viewer.open(path, plugin="voxelmill")
    panel = open_panel(viewer, "Segmentation", "Manual threshold and label", level=500)
    (labels,) = added_by(viewer, panel, panel.run)
    assert panel.outcome.text().startswith("3 objects in 2 timepoints.")
    batch = task(viewer, "Batch", images=path, out=tmp_path / "out")
    save_as(batch, batch.save, tmp_path / "steps.toml")
    press(batch.run)
    settle(batch)
    assert_same(vm.open(tmp_path / "out/in_label.ome.tif").compute(), labels.data)


def test_cells_that_grew_along_another_channel_are_repeated(viewer, tmp_path, save_as):
    row, column = np.indices((100, 100)) % 50
    light = np.stack([np.hypot(row - 20, column - 20) < 9, (row == 0) | (column == 0)])
    pixels = np.random.default_rng(0).poisson(50 + 400 * light).astype(np.uint16)
    path = tmp_path / "in.ome.tif"
    vm.with_metadata(pixels, axes="cyx", channels=["DAPI", "membrane"]).save(path)
    viewer.open(path, plugin="voxelmill")
    panel = open_panel(viewer, "Segmentation")
    added_by(viewer, panel, panel.run)
    enter(panel.operation, "Grow nuclei into cells")
    (cells,) = added_by(viewer, panel, panel.run)
    assert panel.outcome.text().startswith("4 objects.")
    look(viewer, "cells")
    batch = task(viewer, "Batch", images=path, out=tmp_path / "out")
    save_as(batch, batch.save, tmp_path / "steps.toml")
    press(batch.run)
    settle(batch)
    assert_same(vm.open(tmp_path / "out/in_grow_cells.ome.tif").compute(), cells.data)


@pytest.mark.filterwarnings("ignore::voxelmill.QualityWarning")
def test_the_real_brain_is_stitched(viewer, sample, tmp_path):
    tiles = sample("tiles/brain/TileConfiguration.txt").parent
    panel = task(viewer, "Stitching", tiles=tiles, grid="many")
    press(panel.run)
    assert panel.outcome.text().startswith("Grid must be rows and columns")
    panel.grid.clear()
    (whole,) = added_by(viewer, panel, panel.run)
    assert panel.outcome.text().startswith("Joined 54 tiles")
    assert "and then “Max shift”" in panel.outcome.text()
    look(viewer, "stitched")
    assert_same(np.asarray(whole.data), vm.stitch(tiles).compute())


def test_spots_are_found_in_their_cells(viewer):
    points = np.zeros((60, 80))
    points[10::20, 10::20] = 5000
    viewer.add_labels(np.uint32(np.indices(points.shape)[1] < 40), name="cells")
    viewer.add_image(np.random.default_rng(0).poisson(20 + vm.gaussian(points, 1.4)))
    panel = task(viewer, "Spots")
    (spots,) = added_by(viewer, panel, panel.run)
    look(viewer, "spots")
    assert panel.outcome.text() == "12 spots, 6 in cells."
    assert sorted(np.rint(spots.data).tolist()) == np.argwhere(points).tolist()


def test_one_layer_is_registered_to_another(viewer):
    moving, fixed = (each.compute() for each in pair(lambda at: np.add(at, (7, -4)), (120, 140)))
    viewer.add_image(fixed, name="fixed")
    viewer.add_image(moving, name="moving")
    panel = task(viewer, "Registration")
    enter(panel.fixed, "moving")
    press(panel.run)
    assert panel.outcome.text() == "Choose two different layers."
    enter(panel.fixed, "fixed")
    (moved,) = added_by(viewer, panel, panel.run)
    look(viewer, "registered")
    assert np.corrcoef([each[10:-10, 10:-10].ravel() for each in (moved.data, fixed)])[0, 1] > 0.9


@pytest.mark.filterwarnings("ignore::voxelmill.Warning")
def test_the_real_light_sheet_crop_is_deconvolved_and_deskewed(viewer, sample, tmp_path):
    raw, psf = (sample(f"lightsheet/{n}_crop.tif") for n in ("rbc_lls7_raw", "psf_lls7_488_sim"))
    fields = {"source": raw, "out": tmp_path, "psf": psf, "iterations": 2, "background": 100}
    panel = task(viewer, "Light-sheet experiment", **fields)
    scan = {"angle": 30, "step": 0.3, "pixel_size": 0.145}
    for name, value in scan.items():
        type_in(panel.geometry_fields[name], value)
    enter(panel.skew, "y, as on the Zeiss LLS7")
    assert not added_by(viewer, panel, panel.run)
    look(viewer, "experiment-asks")
    assert "Give “PSF is skewed” yes if the sample moved" in panel.outcome.text()
    enter(panel.psf_skewed, "yes: the sample moved")
    added = added_by(viewer, panel, panel.run)
    look(viewer, "experiment")
    assert panel.outcome.text().startswith("Processed 1 stack."), panel.outcome.text()
    deskewed = vm.deskew(vm.open(raw), skew="y", **scan)
    view = added[0].data[0] if added[0].multiscale else added[0].data
    assert (view.shape[-3:], view.dtype) == (deskewed.shape, np.float32)


@pytest.mark.filterwarnings("ignore::voxelmill.Warning")
def test_the_real_light_sheet_crop_is_tried_as_a_layer(viewer, sample, tmp_path, save_as):
    raw, psf = (sample(f"lightsheet/{n}_crop.tif") for n in ("rbc_lls7_raw", "psf_lls7_488_sim"))
    for path in (raw, psf):
        viewer.open(path, plugin="voxelmill")
    panel = open_panel(viewer, "Light sheet", "Deconvolve and deskew")
    look(viewer, "sheet-asks")
    assert panel.advice.text().endswith("Give “Angle (°)”, “Skew axis”.")
    fill(panel, angle=30, skew="y", iterations=2, background=100)
    assert "Give “PSF is skewed”: yes for a sample scan" in panel.advice.text()
    fill(panel, psf_skewed="yes")
    (flat,) = added_by(viewer, panel, panel.run)
    look(viewer, "sheet")
    scan = vm.with_geometry(vm.open(raw), angle=30, skew="y")
    expected = vm.deskew(vm.deconvolve(scan, vm.open(psf), 2, background=100, psf_skewed=True))
    assert_same(flat.data, expected.compute())
    batch = task(viewer, "Batch", images=raw, out=tmp_path / "out")
    save_as(batch, batch.save, tmp_path / "steps.toml")
    press(batch.run)
    settle(batch)
    assert_same(vm.open(tmp_path / "out/rbc_lls7_raw_crop_deskew.ome.tif").compute(), flat.data)
