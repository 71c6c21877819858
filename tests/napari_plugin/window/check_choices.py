"""The layers that panels choose for the user."""

import numpy as np

import voxelmill as vm
from support.inputs import noise
from support.segmentation import nuclei
from support.window import added_by, enter, open_panel, settle, task


def open_channels(viewer, path):
    names = ["RNA", "DAPI", "membrane", "GFP"]
    vm.with_metadata(np.stack([nuclei((60, 70), 6)] * 4), axes="cyx", channels=names).save(path)
    viewer.open(path, plugin="voxelmill")


def test_each_field_starts_with_its_stain(viewer, tmp_path):
    panel = open_panel(viewer, "Segmentation")
    open_channels(viewer, tmp_path / "nuclei.ome.tif")
    assert panel.inputs.layer.currentText() == "DAPI: nuclei"
    [found] = added_by(viewer, panel, panel.run)
    assert found.name == "DAPI: nuclei → Nuclei"
    enter(panel.operation, "Grow nuclei into cells")
    assert panel.form.fields["guide"].currentText() == "membrane: nuclei"
    [cells] = added_by(viewer, panel, panel.run)

    spots = task(viewer, "Spots")
    assert (spots.layer.currentText(), spots.cells.value()) == ("RNA: nuclei", cells)
    table = task(viewer, "Measurements")
    assert (table.objects.value(), table.intensity.currentText()) == (cells, "DAPI: nuclei")
    assert task(viewer, "Batch").result.value() is cells
    assert task(viewer, "Filters").inputs.layer.currentText() == "GFP: nuclei"


def test_nuclei_are_sought_in_the_first_channel_if_no_name_tells(viewer, tmp_path):
    vm.lazy(noise((3, 8, 9)), axes="cyx").save(tmp_path / "a.ome.tif")
    viewer.open(tmp_path / "a.ome.tif", plugin="voxelmill")
    assert open_panel(viewer, "Segmentation").inputs.layer.currentText() == "channel 0: a"


def test_a_layer_that_the_user_picked_stays(viewer):
    for name in ("first", "second"):
        viewer.add_image(noise((8, 9)), name=name)
    panel = open_panel(viewer, "Segmentation")
    enter(panel.inputs.layer, "first")
    viewer.add_image(noise((8, 9)), name="Hoechst")
    enter(panel.operation, "Threshold")
    assert panel.inputs.layer.currentText() == "first"
    viewer.layers.remove("first")
    settle(panel)
    assert panel.inputs.layer.currentText() == "Hoechst"


def test_stacks_movies_and_beads_go_to_their_fields(viewer, tmp_path):
    path = tmp_path / "scan.ome.tif"
    vm.with_geometry(noise((6, 8, 9)), angle=30, step=0.3, pixel_size=0.15, skew="y").save(path)
    viewer.open(path, plugin="voxelmill")
    viewer.add_image(noise((6, 8, 9)), name="frames", axis_labels=tuple("tyx"))
    viewer.add_image(noise((6, 8, 9)), name="bead 488")
    panel = open_panel(viewer, "Light sheet", "Deconvolve")
    assert panel.inputs.layer.currentText() == "scan"
    assert panel.form.fields["psf"].currentText() == "bead 488"
    enter(panel.operation, "PSF from a bead")
    assert panel.inputs.layer.currentText() == "bead 488"
    assert task(viewer, "eSRRF").inputs.layer.currentText() == "frames"
    assert task(viewer, "Light-sheet experiment").source.value() == str(path)


def test_a_layer_is_registered_to_the_same_channel_of_another_image(viewer, tmp_path):
    for name in ("before", "after"):
        open_channels(viewer, tmp_path / f"{name}.ome.tif")
    panel = task(viewer, "Registration")
    assert (panel.moving.currentText(), panel.fixed.currentText()) == ("GFP: after", "GFP: before")
    enter(panel.moving, "DAPI: after")
    assert panel.fixed.currentText() == "DAPI: before"
