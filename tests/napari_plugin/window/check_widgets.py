"""Each widget, driven as a user would."""

import inspect

import napari
import numpy as np
import pytest
from scipy import ndimage

import voxelmill as vm
from support.arrays import Duck
from support.esrrf import blinking
from support.geometry import deskewed
from support.inputs import noise
from support.segmentation import nuclei
from support.window import added_by, enter, fill, open_panel, preview, settle, units_of
from voxelmill._napari import catalogue, region
from voxelmill._napari.parameters import parameters_of

SCAN = {"angle": 30, "step": 0.3, "pixel_size": 0.15, "skew": "y"}


def shown_at(viewer, layer):
    """The slices of the whole that a preview covers, and the values that it has there."""
    first = np.rint(layer.translate[-2:] / layer.scale[-2:]).astype(int)
    box = tuple(
        slice(start, start + n) for start, n in zip(first, layer.data.shape[-2:], strict=True)
    )
    plane = tuple(np.rint(layer.world_to_data(viewer.dims.point)[:-2]).astype(int))
    return (*plane, *box), np.asarray(layer.data[plane])


def test_filters(viewer):
    values = noise((6, 60, 80))
    place = {"scale": (900, 300, 300), "translate": (0, 600, 0), "units": ["nm"] * 3}
    raw = viewer.add_image(values, name="cells", colormap="green", **place)
    panel = open_panel(viewer, "Filters", "Median", radius=(1, 0.6), unit="µm", footprint="box")
    assert panel.inputs.facts.text() == "6 × 60 × 80 uint16\nvoxels of 0.9 × 0.3 × 0.3 µm"
    assert "6 × 60 × 80 uint16 (zyx)" in panel.plan.text()
    assert panel.device.count() == 1 + len(vm.devices())
    [layer] = added_by(viewer, panel, panel.run)
    assert np.array_equal(layer.data, ndimage.median_filter(values, (3, 5, 5), mode="nearest"))
    assert (layer.name, layer.colormap.name, raw.visible) == ("cells → Median", "green", False)
    assert layer.contrast_limits == raw.contrast_limits
    assert (layer.scale.tolist(), layer.translate.tolist()) == ([900, 300, 300], [0, 600, 0])
    assert layer.units == raw.units


def test_a_form_follows_from_the_declaration(viewer):
    values = noise((60, 80))
    viewer.add_image(values)
    panel = open_panel(viewer, "Filters", "Edges (Gaussian gradient)", sigma=(0, 3))
    [layer] = added_by(viewer, panel, panel.run)
    assert np.array_equal(layer.data, vm.gradient_magnitude(values, 3))


def test_the_chosen_device_does_the_work(viewer, opencl):
    viewer.add_image(noise((8, 9)))
    panel = open_panel(viewer, "Filters", "Maximum", radius=(0, 1))
    assert "(cpu)" in panel.plan.text()
    texts = map(panel.device.itemText, range(panel.device.count()))
    enter(panel.device, next(text for text in texts if text.startswith(opencl)))
    vm.configure(device="no such device")
    [layer] = added_by(viewer, panel, panel.run)
    assert f"({opencl})" in panel.plan.text()
    assert np.array_equal(layer.data, vm.maximum(noise((8, 9)), 1))


def test_the_preview_follows_the_view_and_the_options(viewer):
    values = noise((5, 200, 300))
    viewer.add_image(values, scale=(2, 0.5, 0.5))
    panel = open_panel(viewer, "Filters", "Gaussian blur")
    camera = viewer.scene.camera
    for z, centre, sigma in ((3, (30, 100), 2), (1, (80, 20), 2), (1, (80, 20), 1)):
        camera.zoom, camera.center = 30, centre
        viewer.dims.set_point(0, 2 * z)
        fill(panel, sigma=(sigma, sigma))
        box, shown = shown_at(viewer, preview(panel))
        assert np.array_equal(shown, vm.gaussian(values, sigma)[box])
        assert box[0] == z
        for span, middle, pixels in zip(box[1:], centre, viewer.canvas.size, strict=True):
            ends = np.array([-pixels, pixels]) / 30 + 2 * middle
            assert np.allclose((span.start, span.stop - 1), ends.clip(0), atol=0.51)
    assert panel.inputs.layer.count() == 1
    viewer.layers.remove(panel.preview.layers[0])
    settle(panel)
    assert (len(viewer.layers), panel.preview.isChecked()) == (1, False)


def test_results_lie_over_a_rotated_layer_and_keep_their_sliders(viewer):
    values = noise((3, 4, 20, 30))
    raw = viewer.add_image(values, scale=(5, 2, 1, 1), translate=(0, 0, 7, 9), rotate=30)
    panel = open_panel(viewer, "Filters", "Projection")
    [layer] = added_by(viewer, panel, panel.run)
    assert np.array_equal(layer.data, values.max(1, keepdims=True))
    for z in (0, 3):
        point = raw.data_to_world((2, z, 11, 17))
        viewer.dims.point = point
        assert layer.get_value(point, world=True) == values[2, :, 11, 17].max()


@pytest.mark.parametrize("shape", [(1, 20, 30), (1, 1, 20, 30), (1, 3, 20, 30)])
def test_the_result_of_one_plane_or_timepoint_stays_at_its_place(viewer, shape):
    values, count = noise(shape), len(shape)
    place = {"scale": (5, 2, 0.5, 0.5), "translate": (10, 6, 0, 0), "units": ["s", *["um"] * 3]}
    raw = viewer.add_image(values, **{key: along[-count:] for key, along in place.items()})
    panel = open_panel(viewer, "Filters", "Median", radius=(0, 1))
    expected = vm.median(values, {"y": 1, "x": 1}, axes="tzyx"[-count:])
    assert preview(panel).translate[:-2].tolist() == raw.translate[:-2].tolist()
    for button in (panel.run, panel.browse):
        [layer] = added_by(viewer, panel, button)
        assert np.array_equal(layer.data, expected)
        assert layer.scale.tolist() == raw.scale.tolist()
        assert layer.translate.tolist() == raw.translate.tolist()


def test_all_channels_are_deskewed_lazily(viewer, tmp_path):
    values = noise((2, 30, 24, 20))
    vm.with_geometry(values, axes="czyx", **SCAN).save(tmp_path / "raw.ome.tif")
    raws = viewer.open(tmp_path / "raw.ome.tif", plugin="voxelmill")
    panel = open_panel(viewer, "Light sheet")
    assert panel.form.fields["angle"].placeholderText() == "30, from the image"
    enter(panel.inputs.all_channels, True)
    expected = vm.deskew(values, axes="czyx", **SCAN)
    box, shown = shown_at(viewer, preview(panel))
    assert np.array_equal(shown, expected[0, 6])
    assert box[0] == 6
    enter(panel.preview, False)
    assert all(raw.visible for raw in raws)

    layers = added_by(viewer, panel, panel.browse)
    assert [layer.colormap.name for layer in layers] == ["green", "magenta"]
    assert np.allclose(layers[1].scale, 0.15)
    assert units_of(layers[1]) == ["µm"] * 3
    difference = np.asarray(layers[1].data) - deskewed(values[1], **SCAN)
    assert np.abs(difference).max() <= 0.5 + 1e-5 * values.max()
    assert not any(raw.visible for raw in raws)
    enter(panel.inputs.layer, viewer.add_image(values[0]).name)
    settle(panel)
    assert panel.form.fields["angle"].placeholderText() == "not set"


def test_the_view_moves_to_a_result_that_has_fewer_axes_and_larger_units(viewer):
    viewer.add_image(noise((10, 20, 30)), scale=[500] * 3, translate=[9000] * 3, units=["nm"] * 3)
    panel = open_panel(viewer, "Light sheet", "Three projections")
    [layer] = added_by(viewer, panel, panel.run)
    assert np.array_equal(layer.data, vm.orthogonal_projections(noise((10, 20, 30))))
    middle = layer.data_to_world((np.array(layer.data.shape) - 1) / 2)
    assert np.allclose(viewer.scene.camera.center[1:], 1000 * np.array(middle))
    assert np.array_equal(preview(panel).data, layer.data)


def test_browsing_reads_a_sliver_of_the_stack(viewer):
    duck = Duck(noise((40, 100, 20)))
    viewer.add_image(vm.with_geometry(duck, **SCAN), contrast_limits=(0, 65535))
    panel = open_panel(viewer, "Light sheet")
    [layer] = added_by(viewer, panel, panel.browse)
    duck.reads.clear()
    viewer.dims.set_point(0, layer.translate[0] + 10 * 0.15)
    assert 0 < sum(np.prod([s.stop - s.start for s in key]) for key in duck.reads) < 40 * 10 * 20
    assert layer.get_value((10, 70, 5)) == vm.deskew(duck, **SCAN)[10, 70, 5] != 0


def test_deconvolved_stacks_keep_their_geometry(viewer, tmp_path):
    raw, psf = vm.with_geometry(noise((12, 16, 18)), **SCAN), np.ones((3, 3, 3), np.float32)
    raw.save(tmp_path / "raw.ome.tif")
    viewer.add_image(psf, name="blur", rgb=False, scale=(0.3, 0.15, 0.15), units=["um"] * 3)
    viewer.open(tmp_path / "raw.ome.tif", plugin="voxelmill")
    options = {"psf": "blur", "psf_skewed": "yes", "iterations": 2}
    expected = vm.deskew(vm.deconvolve(raw, psf, 2, psf_skewed=True))
    panel = open_panel(viewer, "Light sheet", "Deconvolve and deskew")
    assert "Choose a layer under “PSF”" in panel.advice.text()
    fill(panel, **options)
    assert np.allclose(added_by(viewer, panel, panel.run)[0].data, expected, rtol=1e-5)

    enter(panel.operation, "Deconvolve")
    fill(panel, **options)
    enter(panel.inputs.layer, added_by(viewer, panel, panel.run)[0].name)
    enter(panel.operation, "Deskew")
    [flat] = added_by(viewer, panel, panel.run)
    assert np.allclose(flat.data, expected, rtol=1e-5)
    enter(panel.inputs.layer, flat.name)
    settle(panel)
    assert "already deskewed" in panel.advice.text()


def test_esrrf(viewer, monkeypatch):
    movie = blinking((8, 90, 100))
    viewer.add_image(movie, scale=(0.5, 0.1, 0.1), units=("s", "um", "um"))
    panel = open_panel(viewer, "eSRRF", magnification=2, frames_per_timepoint=4)
    calibrated = vm.lazy(movie, axes="tyx", spacing=(0.5, 0.1, 0.1))
    expected = vm.esrrf(calibrated, magnification=2, frames_per_timepoint=4)
    [layer] = added_by(viewer, panel, panel.run)
    assert np.array_equal(layer.data, expected)
    assert np.allclose(layer.scale, list(expected.spacing.values()))
    assert np.allclose(layer.translate, list(expected.origin.values()))

    monkeypatch.setattr(region, "_WHOLE_VOXELS", 1000)
    viewer.scene.camera.zoom, viewer.scene.camera.center = 600, (6, 7)
    part = preview(panel)
    start = np.rint(layer.world_to_data(part.data_to_world((0, 0, 0)))).astype(int)[1:]
    height, width = part.data.shape[1:]
    t = round(layer.world_to_data(viewer.dims.point)[0])
    whole = layer.data[t, start[0] : start[0] + height, start[1] : start[1] + width]
    assert part.name == "approximate preview"
    assert np.corrcoef(np.ravel(part.data[t]), whole.ravel())[0, 1] > 0.95
    enter(panel.inputs.axes, "zyx")
    settle(panel)
    assert "needs a movie" in panel.advice.text()


def test_segmentation(viewer):
    values = np.stack([nuclei((8, 60, 70), 6, seed=t) for t in range(2)])
    raw = viewer.add_image(values, scale=(1, 2, 0.5, 0.5))
    panel = open_panel(viewer, "Segmentation", "Nuclei (Voronoi-Otsu)", spot_sigma=(1, 3))
    expected = vm.voronoi_otsu(values, spot_sigma=(1, 3, 3), axes="tzyx")
    assert not panel.browse.isEnabled()
    viewer.dims.set_point(0, 1)
    assert np.array_equal(preview(panel).data[1], expected[1])
    [layer] = added_by(viewer, panel, panel.run)
    assert isinstance(layer, napari.layers.Labels)
    assert np.array_equal(layer.data, expected)
    assert (layer.scale.tolist(), raw.visible, len(viewer.layers)) == ([1, 2, 0.5, 0.5], True, 2)

    enter(panel.inputs.layer, layer.name)
    enter(panel.operation, "Keep objects by size")
    limit = np.median(vm.measure(expected, axes="tzyx")["area"])
    fill(panel, at_least=limit)
    preview(panel)
    assert not layer.visible
    [large] = added_by(viewer, panel, panel.run)
    assert np.array_equal(large.data, vm.filter_labels(expected, at_least=limit, axes="tzyx"))
    assert isinstance(large, napari.layers.Labels)


def test_label_operations_take_only_labels_and_the_newest_first(viewer):
    values = nuclei((60, 70), 6)
    raw = viewer.add_image(values, name="raw")
    panel = open_panel(viewer, "Segmentation", "Expand labels")
    assert "takes a Labels layer" in panel.advice.text()
    assert not panel.run.isEnabled()
    enter(panel.operation, "Nuclei (Voronoi-Otsu)")
    assert panel.inputs.layer.value() is raw
    [found] = added_by(viewer, panel, panel.run)
    for title in ["Expand labels", "Fill holes"]:
        enter(panel.operation, title)
        assert panel.inputs.layer.value() is found
        assert panel.inputs.layer.findText("raw") < 0
        [found] = added_by(viewer, panel, panel.run)
    assert np.array_equal(found.data, vm.fill_holes(vm.expand_labels(vm.voronoi_otsu(values))))
    enter(panel.operation, "Threshold")
    assert panel.inputs.layer.value() is raw


def test_a_default_sigma_follows_the_spacing_and_the_unit(viewer):
    values = nuclei((8, 60, 70), 6)
    viewer.add_image(values, scale=(2, 0.5, 0.5), units=("µm",) * 3)
    panel = open_panel(viewer, "Segmentation", "Nuclei (Voronoi-Otsu)")
    field = panel.form.fields["outline_sigma"]
    assert (field.xy.value(), field.z.value()) == (2, 0.5)
    fill(panel, unit="µm")
    assert (field.xy.value(), field.z.value()) == (1, 1)
    [layer] = added_by(viewer, panel, panel.run)
    assert np.array_equal(layer.data, vm.voronoi_otsu(vm.lazy(values, spacing=(4, 1, 1))).compute())


def test_a_threshold_is_the_whole_images_or_the_preview_says_that_it_is_not(viewer, monkeypatch):
    ramp = np.add.outer(np.zeros(300, np.float32), np.arange(300, dtype=np.float32))
    viewer.add_image(ramp)
    panel = open_panel(viewer, "Segmentation", "Threshold")
    viewer.scene.camera.zoom, viewer.scene.camera.center = 15, (150, 50)
    box, shown = shown_at(viewer, preview(panel))
    assert np.array_equal(shown, vm.threshold(ramp)[box])
    assert "approximate" not in panel.preview.note.text()
    enter(panel.preview, False)
    monkeypatch.setattr(region, "_WHOLE_VOXELS", 1000)
    box, shown = shown_at(viewer, preview(panel))
    assert not np.array_equal(shown, vm.threshold(ramp)[box])
    assert "approximate" in panel.preview.note.text()


def test_a_preview_in_3d_covers_the_volume(viewer):
    values = noise((10, 20, 30))
    viewer.add_image(values)
    viewer.dims.ndisplay = 3
    assert np.array_equal(preview(open_panel(viewer, "Filters")).data, vm.median(values, 2))


FAMILIES = {
    "Filters": catalogue.FILTERS,
    "Light sheet": catalogue.LIGHT_SHEET,
    "eSRRF": catalogue.ESRRF,
    "Segmentation": catalogue.SEGMENTATION,
}


@pytest.mark.parametrize("name", FAMILIES)
def test_every_operation_can_be_planned_from_its_form(viewer, name):
    bead = np.rint(100 * vm.gaussian(np.pad([[[1000.0]]], 8), 1)).astype(np.uint16)
    viewer.add_image(bead, name="bead", scale=(0.3, 0.15, 0.15), units=["um"] * 3)
    viewer.add_labels(vm.label(bead > 500))
    viewer.add_image(np.stack([bead] * 4), scale=(1, 0.3, 0.15, 0.15), units=["s", *["um"] * 3])
    panel = open_panel(viewer, name)
    needed = {"angle": 30, "skew": "y", "psf": "bead", "psf_skewed": "yes", "at_least": 2}
    needed["guide"] = "bead"
    for operation in FAMILIES[name]:
        enter(panel.operation, operation.title)
        if operation.names == ("prepare_psf",):
            enter(panel.inputs.layer, "bead")
            fill(panel)
        elif operation.names[0] in ("destripe", "align_channels"):
            wide = vm.lazy(np.pad(np.stack([bead] * 2), [(0, 0)] * 2 + [(24, 24)] * 2), axes="czyx")
            before = panel.inputs.layer.currentText()
            enter(panel.inputs.layer, viewer.add_image(wide, contrast_limits=(0, 1)).name)
            fill(panel)
            assert panel.run.isEnabled(), (operation.title, panel.advice.text())
            enter(panel.inputs.layer, before)
            continue
        else:
            fill(panel, **{key: needed[key] for key in needed.keys() & panel.form.fields.keys()})
        assert panel.run.isEnabled(), (operation.title, panel.advice.text())


def test_forms_come_from_the_declarations():
    median, _, mean, *_ = ({p.name: p for p in parameters_of(each)} for each in catalogue.FILTERS)
    assert list(median) == list(inspect.signature(vm.median).parameters)[1:-1]
    assert median["mode"].choices == ("nearest", "reflect", "mirror", "wrap", "constant")
    assert mean["footprint"].choices == ("ball", "box")
    assert mean["radius"].help == median["radius"].help != ""
