"""Networks over images of any size, from ONNX files."""

import pickle

import numpy as np
import pytest
import scipy.special
import tifffile

import voxelmill as vm
from support.checks import assert_same
from support.learned import f1, in_tiles
from support.networks import Graph, at_once
from support.packages import package
from support.processes import command

RAW = {"normalization": "none"}


@pytest.fixture(autouse=True)
def _runtime():
    package("onnxruntime")


@pytest.fixture
def unet(tmp_path):
    graph = Graph()
    return graph.save(tmp_path / "unet.onnx", graph.unet("image", 1, 2, [[2, 2]] * 2))


def noise(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_windows_and_tiles_leave_no_seams(device, unet):
    image = noise(300, 420)
    output = vm.predict(unet, vm.lazy(image), window=96, **RAW)
    assert (output.axes, output.dtype) == ("cyx", np.float32)
    assert_close(in_tiles(output, 700_000), at_once(unet, image[None]))
    assert_same(pickle.loads(pickle.dumps(output))[1, 90:].compute(), output.compute()[1, 90:])


@pytest.mark.parametrize("shape", [(32, 40), (30, 41), (1, 3), (21, 1103)])
def test_an_image_is_mirrored_up_to_a_length_that_the_network_takes(cpu, unet, shape):
    image = noise(*shape)
    multiple = 4 if shape[1] > 512 else 8
    padded = np.pad(image, [(0, -n % multiple) for n in shape], "symmetric")
    expected = at_once(unet, padded[None])[:, : shape[0], : shape[1]]
    assert_close(vm.predict(unet, image, **RAW), expected)


def test_a_volume_with_a_stride_for_each_axis(device, tmp_path):
    graph = Graph(3)
    path = graph.save(tmp_path / "3d.onnx", graph.unet("image", 1, 1, [[1, 2, 2]]))
    image = noise(45, 50, 62)
    assert_close(vm.predict(path, image, window=(20, 32, 32), **RAW), at_once(path, image[None])[0])


def test_planes_timepoints_and_channels(device, tmp_path):
    graph = Graph()
    path = graph.save(tmp_path / "two.onnx", graph.unet("image", 2, 3, []), shape=[1, 2, "y", "x"])
    image = noise(2, 3, 2, 40, 50)
    found = vm.predict(path, image, window=32, axes="tzcyx", **RAW)
    assert_close(found, np.array([[at_once(path, plane) for plane in stack] for stack in image]))


def test_several_outputs_on_a_grid_with_channels_last(device, tmp_path):
    graph = Graph()
    pooled = graph.pool(graph.add("Transpose", "image", perm=[0, 3, 1, 2]), [2, 2])
    heads = [
        graph.add("Transpose", graph.convolve(pooled, 1, n), perm=[0, 2, 3, 1]) for n in (1, 4)
    ]
    path = graph.save(tmp_path / "rays.onnx", *heads, shape=["n", "y", "x", 1])
    image = noise(100, 120)
    session = package("onnxruntime").InferenceSession(str(path))
    expected = np.concatenate(session.run(None, {"image": image[None, ..., None]}), -1)[0]
    output = vm.predict(path, vm.lazy(image, spacing=(0.5, 0.5)), window=48, **RAW)
    assert output.spacing == {"y": 1, "x": 1}
    assert_close(output.compute(), np.moveaxis(expected, -1, 0))


def test_a_network_that_sees_its_whole_window_is_blended(device, tmp_path):
    graph = Graph()
    centred = graph.add("Sub", "image", graph.add("GlobalAveragePool", "image"))
    path = graph.save(tmp_path / "global.onnx", centred)
    ramp = np.float32(np.indices((200, 400))[1])
    offsets = ramp - in_tiles(vm.predict(path, vm.lazy(ramp), window=64, **RAW), 250_000)
    # The windows' means are 48 apart, and each fades into the next.
    np.testing.assert_allclose(offsets[:, [24, 80, 128]], [[31.5, 79.5, 127.5]] * 200, atol=0.01)
    assert -0.01 < np.diff(offsets).min() < np.diff(offsets).max() < 16
    wider = ramp - vm.predict(path, ramp, window=64, overlap=32, **RAW)
    assert np.diff(wider).max() < np.diff(offsets).max() / 2
    assert_close(vm.predict(path, ramp[:33, :47], **RAW), ramp[:33, :47] - 23)


def test_normalisation_is_by_the_whole_image(cpu, tmp_path):
    graph = Graph()
    path = graph.save(tmp_path / "same.onnx", graph.add("Identity", "image"))
    image = np.uint16(noise(90, 200) * np.arange(200) * 50)
    assert_close(vm.predict(path, image, window=32), vm.normalize(image))
    assert_close(
        vm.predict(path, image, window=32, percentiles=(5, 50)), vm.normalize(image, 5, 50)
    )
    standard = vm.predict(path, image, window=32, normalization="standard", sigmoid=True)
    assert_close(standard, scipy.special.expit((image - image.mean()) / image.std()))


def test_the_real_unet_gives_the_same_tiled_as_whole(cpu, sample, tmp_path):
    path, onnx = sample("models/unet2d_nuclei_broad.onnx"), package("onnx")
    name = "cells/nuclei2d_fluo_150b0ffa"
    image, truth = (tifffile.imread(sample(f"{name}{end}.tif")) for end in ("", "_labels"))
    image, truth = (np.pad(x, [(0, -n % 8) for n in x.shape], "symmetric") for x in (image, truth))
    assert min(image.shape) > 512
    # The file takes only 512 by 512, so a copy with free lengths gives the whole.
    model = onnx.load(path)
    for value in (model.graph.input[0], model.graph.output[0]):
        for axis, dimension in zip("yx", value.type.tensor_type.shape.dim[2:], strict=True):
            dimension.dim_param = axis
    onnx.save(model, tmp_path / "free.onnx")
    whole = at_once(tmp_path / "free.onnx", (image[None] - image.mean()) / image.std())[0]
    tiled = vm.predict(path, image, normalization="standard", sigmoid=True)
    assert np.abs(tiled - scipy.special.expit(whole)).max() < 1e-4
    assert f1(np.uint8(tiled > 0.5), np.uint8(truth > 0)) == 1


def test_the_command(cpu, unet, tmp_path):
    image = vm.lazy(noise(100, 120))
    image.save(tmp_path / "in.ome.tif")
    paths = [tmp_path / "in.ome.tif", tmp_path / "out.ome.tif"]
    refusal = command("predict", *paths, "--model", paths[0], status=2).stderr
    assert "not an ONNX model" in refusal
    command("predict", *paths, "--model", unet, "--window", "96", "--device", "cpu")
    assert_same(vm.open(paths[1]).compute(), vm.predict(unet, image, window=96).compute())


BROKEN = {
    "has the inputs image.*other": lambda g: (
        g.add("Add", "image", "other"),
        {"inputs": ["image", "other"]},
    ),
    r"has the inputs image tensor\(float\) \[1, 9\]": lambda g: (
        g.add("Relu", "image"),
        {"shape": [1, 9]},
    ),
    "takes 3 along the axis c": lambda g: (g.add("Relu", "image"), {"shape": [1, 3, "y", "x"]}),
    "takes volumes": lambda g: (g.add("Relu", "image"), {"shape": [1, 1, *"zyx"]}),
    "returned the shape": lambda g: (g.convolve("image", 1, 1, pad=0), {}),
    "must return a batch of one image": lambda g: (g.add("Flatten", "image"), {}),
    "NaN or infinity for a trial": lambda g: (g.add("Log", g.add("Neg", "image")), {}),
    "NaN or infinity for a part": lambda g: (g.add("Sqrt", "image"), {}),
    "not an ONNX model": lambda g: (g.add("PyOp", "image", domain="custom"), {}),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_model_is_named_and_the_next_call_works(device, unet, tmp_path, cause):
    graph = Graph()
    output, options = BROKEN[cause](graph)
    path = graph.save(tmp_path / "broken.onnx", output, **options)
    image = noise(48, 64) - 0.5
    with pytest.raises(vm.InputError, match=f"broken.onnx .*{cause}"):
        vm.predict(path, image, **RAW)
    assert_close(vm.predict(unet, image, **RAW), at_once(unet, image[None]))


def test_a_model_that_exhausts_its_memory(cpu, unet, tmp_path):
    graph = Graph()
    huge = graph.add("Expand", "image", np.int64([1, 2**36, 1, 1]))
    path = graph.save(tmp_path / "greedy.onnx", graph.add("ReduceMax", huge, axes=[1]))
    with pytest.raises(vm.BudgetError, match=r"greedy.onnx ran out of memory.*smaller window"):
        vm.predict(path, noise(64, 64))
    assert vm.predict(unet, noise(64, 64)).shape == (2, 64, 64)


def test_a_pickle_is_never_loaded(tmp_path):
    class Folder:
        def __reduce__(self):
            return type(tmp_path).mkdir, (tmp_path / "made",)

    (tmp_path / "model.onnx").write_bytes(pickle.dumps(Folder()))
    with pytest.raises(vm.InputError, match="not an ONNX model"):
        vm.predict(tmp_path / "model.onnx", noise(8, 8))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"percentiles": (9, 1)}, "the lower first"),
        ({"percentiles": (1, 9), **RAW}, "left out with this normalization"),
        ({"window": 32, "overlap": 32}, "less than the window"),
        ({"window": 10**6}, "window must be at most"),
        ({"window": 30}, "unet.onnx failed on an input of shape"),
    ],
)
def test_bad_options(unet, options, cause):
    with pytest.raises(vm.InputError, match=cause):
        vm.predict(unet, noise(64, 64), **options)


def test_what_is_no_model(tmp_path):
    with pytest.raises(FileNotFoundError):
        vm.predict(tmp_path / "none.onnx", noise(8, 8))
    with pytest.raises(vm.InputError, match="takes the model first"):
        vm.predict(noise(8, 8), "unet.onnx")
