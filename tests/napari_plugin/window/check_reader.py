"""Opening files in napari."""

import importlib.metadata

import napari
import npe2
import numpy as np
import pytest
import tifffile

import voxelmill as vm
from conftest import lacking
from support.inputs import noise
from support.packages import package
from support.window import added_by, enter, open_panel, settle, units_of
from voxelmill._napari.data import LazyData
from voxelmill._napari.reader import reader_for
from voxelmill._napari.source import source_of


def test_napari_discovers_the_installed_package():
    try:
        importlib.metadata.distribution("voxelmill")
    except importlib.metadata.PackageNotFoundError:
        lacking("voxelmill is not installed")
    plugins = npe2.PluginManager()
    plugins.discover()
    manifest = plugins.get_manifest("voxelmill")
    manifest.validate_imports()
    assert len(manifest.contributions.widgets) == 11


def test_channels_levels_and_labels_are_layers_in_place(viewer, tmp_path):
    values, path = noise((2, 2, 3, 40, 620)), tmp_path / "cells.ome.zarr"
    spacing = {"t": 30, "z": 2, "y": 0.25, "x": 0.25}
    image = vm.lazy(values, axes="tczyx", spacing=spacing)[..., 20:]
    image.save(path)
    vm.label(image.isel(c=0) > 40000).save(path / "labels" / "spots")
    first, second, spots = viewer.open(path, plugin="voxelmill")
    assert [first.name, spots.name] == ["channel 0: cells", "cells spots"]
    assert (first.colormap.name, second.colormap.name) == ("green", "magenta")
    assert isinstance(spots, napari.layers.Labels)
    for layer in (second, spots):
        assert layer.scale.tolist() == [30, 2, 0.25, 0.25]
        assert layer.translate.tolist() == [0, 0, 0, 5]
        assert units_of(layer) == ["s", "µm", "µm", "µm"]
        assert [level.shape[-1] for level in layer.data] == [600, 300, 150]
    assert viewer.dims.axis_labels == ("t", "z", "y", "x")
    assert np.array_equal(second.data[0], values[:, 1, ..., 20:])
    assert np.array_equal(spots.data[0], vm.label(image.isel(c=0) > 40000))


def test_only_the_planes_in_view_are_read(viewer, tmp_path):
    zarr = package("zarr")
    path, shape = tmp_path / "terabyte.zarr", (10**6, 700, 700)
    store = zarr.create_array(
        path, shape=shape, chunks=(1, 700, 700), dtype="uint16", dimension_names=list("zyx")
    )
    store[500_000] = np.arange(700) + np.full((700, 1), 100)
    [layer] = viewer.open(path, plugin="voxelmill")
    assert layer.contrast_limits == [100, 799]
    viewer.dims.set_point(0, 500_000)
    assert layer.get_value((500_000, 3, 250)) == 350


def write_scenes(path, count):
    with tifffile.TiffWriter(path) as file:
        for scene in range(count):
            file.write(
                noise((4, 6, 7), seed=scene),
                photometric="minisblack",
                metadata={"axes": "ZYX", "Name": f"well {scene}"},
            )


def test_a_few_scenes_all_open(viewer, tmp_path):
    write_scenes(tmp_path / "few.ome.tif", 2)
    layers = viewer.open(tmp_path / "few.ome.tif", plugin="voxelmill")
    assert [(each.name, each.visible) for each in layers] == [
        ("few well 0", True),
        ("few well 1", False),
    ]
    assert np.array_equal(layers[1].data, noise((4, 6, 7), seed=1))


def test_of_many_scenes_the_widget_opens_any(viewer, tmp_path):
    write_scenes(tmp_path / "plate.ome.tif", 20)
    with pytest.warns(vm.AdjustmentWarning, match="first of 20 scenes"):
        assert len(viewer.open(tmp_path / "plate.ome.tif", plugin="voxelmill")) == 1
    opener = open_panel(viewer, "Open")
    enter(opener.scene, "well 13")
    enter(opener.axes, "tyx")
    [layer] = added_by(viewer, opener, opener.open)
    assert layer.axis_labels == ("t", "y", "x")
    assert np.array_equal(layer.data, noise((4, 6, 7), seed=13))
    enter(opener.path, tmp_path / "<b>gone.tif")
    opener.path.editingFinished.emit()
    settle(opener)
    assert "<b>gone.tif" in opener.outcome.text()
    assert not opener.open.isEnabled()


def read(path):
    return reader_for(path)(path)


def test_many_channels_are_a_slider_and_several_files_a_stack(tmp_path):
    values = noise((2, 12, 5, 6))
    vm.lazy(values, axes="tcyx").save(tmp_path / "spectra.ome.tif")
    [(data, keywords, _)] = read(str(tmp_path / "spectra.ome.tif"))
    assert keywords["axis_labels"] == tuple("ctyx")
    assert np.array_equal(data, values.swapaxes(0, 1))
    planes = {str(tmp_path / f"{z}.tif"): values[0, z] for z in range(3)}
    vm.save(planes)
    assert np.array_equal(read(list(planes))[0].data, values[0, :3])


@pytest.mark.parametrize(
    ("channels", "names"),
    [
        (["DAPI"], ["DAPI: a"]),
        (["Alexa 488", "Alexa 568"], ["Alexa 488: a", "Alexa 568: a"]),
        (["plate7_A02_s9_w11.tif", "plate7_A02_s9_w12.tif"], ["w11: a", "w12: a"]),
    ],
)
def test_a_layers_name_starts_with_what_tells_its_channel_apart(tmp_path, channels, names):
    values = noise((len(channels), 5, 6))
    vm.with_metadata(values, axes="cyx", channels=channels).save(tmp_path / "a.ome.tif")
    assert [spec.keywords["name"] for spec in read(str(tmp_path / "a.ome.tif"))] == names


def test_colour_pictures_keep_their_colours(tmp_path):
    tifffile.imwrite(tmp_path / "slide.tif", noise((5, 6, 3), "uint8") // 2, metadata=None)
    looks = [
        (s.keywords["colormap"], s.keywords["contrast_limits"])
        for s in read(str(tmp_path / "slide.tif"))
    ]
    assert looks == [(colour, (0, 255)) for colour in ("red", "green", "blue")]


def test_a_damaged_file_says_why(tmp_path):
    (tmp_path / "bad.czi").write_bytes(b"nothing")
    with pytest.raises(vm.Error, match=r"bad\.czi"):
        read(str(tmp_path / "bad.czi"))


@pytest.mark.parametrize(
    "key",
    [
        1, (1, 0, 2, 3), (slice(1, 2), slice(0, 1)), (..., slice(None, None, -2)),
        ([0, 1], [0, 0], [4, 2], [1, 3]), [1, 0], (0, 0, [-1, 2]),
    ],
)  # fmt: skip
def test_lazy_data_indexes_as_numpy_does(key):
    values = noise((2, 4, 5))
    data = LazyData(vm.lazy(values, axes="tyx"), "tzxy", {})
    assert np.array_equal(data[key], values.swapaxes(1, 2)[:, None][key])


def test_a_moved_layer_gives_its_new_origin_to_what_is_saved(viewer, tmp_path):
    vm.lazy(np.ones((8, 9), np.uint8), spacing=0.5).save(tmp_path / "a.ome.zarr")
    (layer,) = viewer.open(tmp_path / "a.ome.zarr", plugin="voxelmill")
    assert source_of([layer], "yx").image is layer.data.image
    layer.translate = (20, 30)
    assert source_of([layer], "yx").image.origin == {"y": 20, "x": 30}
