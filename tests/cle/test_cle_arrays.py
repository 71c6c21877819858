"""voxelmill.cle's array type, devices and errors."""

import copy
import doctest
import importlib
import inspect
import pickle
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import skimage.io
import tifffile
from scipy import ndimage

import voxelmill as vm
from support.packages import package
from support.processes import linux_only, python
from voxelmill import cle

pytestmark = pytest.mark.usefixtures("cpu")


class Counted:
    """An array that counts the pixels that are read from it."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.read = array, array.shape, array.dtype, 0

    def __getitem__(self, key):
        self.read += self.array[key].size
        return self.array[key]


@pytest.fixture
def image():
    return np.random.default_rng(0).integers(0, 200, (12, 17)).astype(np.uint8)


def test_voxelmill_does_not_import_it():
    assert python("report(found='voxelmill.cle' in sys.modules)") == {"found": False}


def test_the_examples_in_its_docstrings():
    modules = [f"voxelmill.cle.{module.name}" for module in pkgutil.iter_modules(cle.__path__)]
    results = [
        doctest.testmod(importlib.import_module(name), extraglobs={"np": np, "cle": cle})
        for name in ["voxelmill.cle", *modules]
    ]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("wrap", [cle.push, lambda array: array])
def test_changing_an_input_later_changes_no_result(image, wrap):
    expected = ndimage.maximum_filter(image, 3)
    result = cle.maximum_filter(wrap(image))
    image[:] = 0
    np.testing.assert_array_equal(result, expected)


CHANGES = {
    "item": lambda array: array.__setitem__((2, 3), 255),
    "mask": lambda array: array.__setitem__(array > 9, 1),
    "operator": lambda array: array.__iadd__(1),
    "ufunc": lambda array: np.multiply(array, 0, out=array),
    "fill": lambda array: array.fill(1),
    "output": lambda array: cle.median(array, array),
    "row": lambda array: cle.set_row(array, 1, 255),
    "paste": lambda array: cle.paste([[255, 255]], array),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changing_an_array_changes_nothing_made_from_it(image, change):
    array = cle.push(image)
    made = [array + 0, array[:], array.copy(), copy.copy(array), array.T.T, cle.pull(array)]
    made += [array.reshape(array.shape), array.to_image(), cle.median(array, None, 0, 0)]
    change(array)
    assert not np.array_equal(array, image)
    for each in made:
        np.testing.assert_array_equal(np.asarray(each), image)


def test_a_pulled_array_is_the_callers_own(image):
    array = cle.push(image)
    cle.pull(array)[:] = 0
    np.testing.assert_array_equal(array, image)


def test_an_output_is_filled_and_returned_in_its_type(image):
    output = cle.create(image.shape, np.int16)
    assert cle.subtract_images(image, image[::-1], output) is output
    np.testing.assert_array_equal(output, image.astype(int) - image[::-1])
    with pytest.raises(vm.InputError, match=r"\(12, 17\), but the output has \(3, 3\)"):
        cle.absolute(image, cle.create((3, 3)))


def test_indexing_is_numpys(image):
    array, mirror = cle.push(image), image.copy()
    for key in [(1, 2), np.s_[2:9:3, ::-2], np.s_[..., -1], ([1, 4], [2, 0]), image > 150, None]:
        for source in (array, cle.absolute(array)):
            np.testing.assert_array_equal(source[key], mirror[key], strict=True)
        array[key] = mirror[key] = mirror[key] // 2
    np.testing.assert_array_equal(array[array > 30], mirror[mirror > 30])
    array[0, :3] = [300.0, -4.0, 7.9]
    assert array[0, :3].tolist() == [255, 0, 7]
    with pytest.raises(IndexError):
        array[12]


def test_numpy_takes_it(image):
    array = cle.push(image)
    assert (np.max(array), np.sum(array), np.argmin(array)) == (199, image.sum(), image.argmin())
    assert np.std(array, ddof=1) == pytest.approx(image.std(ddof=1))
    np.testing.assert_allclose(np.round(array / 7, 1), np.round(image / 7, 1), 1e-6)
    np.testing.assert_array_equal(np.concatenate([array, array]), np.vstack([image, image]))
    np.testing.assert_array_equal(np.add.reduce(array), image.sum(0))
    np.testing.assert_array_equal(np.reshape(array, -1), image.ravel())
    np.testing.assert_array_equal(np.from_dlpack(array), image)
    total = np.zeros(image.shape)
    total += array
    np.testing.assert_array_equal(total, image)
    with pytest.raises(ValueError, match="any"):
        bool(array > 3)


def test_image_writers_take_it(image, tmp_path):
    array = cle.push(image)
    tifffile.imwrite(tmp_path / "a.tif", array)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), image, strict=True)
    for batch in (array[None, None], array.reshape(1, 1, 12, 17)):
        np.testing.assert_array_equal(batch, image[None, None], strict=True)
        batch[:] = 0
    np.testing.assert_array_equal(array, image)


def test_numpys_bitwise_functions_give_no_truths_for_bits(image):
    np.testing.assert_array_equal(np.bitwise_and(cle.push(image), 15), image & 15)
    with pytest.raises(TypeError, match="pull"):
        np.invert(cle.push(image))


@pytest.mark.parametrize("host_memory", [None, "1MB"])
def test_imread_reads_a_movie_as_a_stack_of_floats(host_memory, tmp_path):
    movie = np.random.default_rng(0).integers(0, 4000, (5, 200, 200)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", movie, imagej=True, metadata={"axes": "TYX"})
    with vm.using(host_memory=host_memory):
        array = cle.imread(tmp_path / "a.tif")
    if host_memory is None:
        (tmp_path / "a.tif").write_bytes(b"")
    np.testing.assert_array_equal(cle.pull(array), movie.astype(np.float32), strict=True)


def test_imread_reads_pictures_and_refuses_channels(image, tmp_path):
    skimage.io.imsave(tmp_path / "a.png", image)
    np.testing.assert_array_equal(cle.imread(str(tmp_path / "a.png")), image)
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([image] * 3), photometric="rgb")
    with pytest.raises(vm.InputError, match="isel"):
        cle.imread(tmp_path / "a.tif")


def test_sums_do_not_overflow_and_nan_spreads():
    assert cle.full((300, 300), 65535, np.uint16).sum() == 300 * 300 * 65535
    holed = cle.push([[1, np.nan], [3, 4]])
    assert np.isnan([holed.sum(), holed.max(), holed.std(), cle.mean_of_all_pixels(holed)]).all()
    assert holed.argmax() == 1


def test_values_beyond_32_bits_are_clipped_with_a_warning():
    with pytest.warns(vm.ClippingWarning):
        assert cle.push(np.array([2**40])).tolist() == [2**31 - 1]


def test_a_chain_reads_its_input_once_and_only_when_needed(image):
    source = Counted(image)
    doubled = cle.absolute(source) * 2
    assert source.read == 0
    mask = cle.gaussian_blur(cle.median(doubled), None, 1, 1) > 200
    for _ in range(3):
        cle.pull(mask), mask.sum(), mask[0, 0]
    assert source.read == image.size


def test_a_result_that_many_use_is_not_computed_for_each(image):
    source = Counted(image)
    smooth = cle.median(source)
    for cut in range(20):
        cle.pull(smooth > cut)
    assert source.read <= 2 * image.size


def test_waiting_computes_each_call_at_once(image):
    source = Counted(image)
    cle.set_wait_for_kernel_finish(wait_for_kernel_finish=True)
    try:
        cle.absolute(source)
    finally:
        cle.wait_for_kernel_to_finish(False)
    cle.absolute(source)
    assert source.read == image.size


def test_a_loop_may_be_longer_than_any_chain(image):
    total, flip, flop = cle.create(image.shape), cle.push(image), cle.create(image)
    for _ in range(1200):
        total += image
    for _ in range(340):
        cle.circular_shift(cle.maximum_filter(flip, flop, 0, 0), flip, 1)
    np.testing.assert_array_equal(total, image * 1200.0)
    np.testing.assert_array_equal(flip, image)


def test_a_sum_in_a_loop_does_not_keep_its_terms(image):
    total = cle.create(image.shape)
    for _ in range(100):
        total = total + cle.maximum_filter(image, None, 0, 0)
        assert total.to_image()._graph.source_count() < 10
    np.testing.assert_array_equal(total, image * 100.0)


def test_threads_share_an_array(image):
    source, stack = Counted(image), cle.create((16, *image.shape))
    smooth = cle.median(source)

    def work(index):
        with vm.using(device="cpu"):
            cle.copy_slice(cle.pull(smooth + index), stack, index)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))
    expected = ndimage.median_filter(image, 3, mode="nearest") + np.arange(16)[:, None, None]
    np.testing.assert_array_equal(stack, expected)
    assert source.read <= 2 * image.size


@pytest.mark.parametrize("add", [cle.Array.__iadd__, lambda a, b: cle.add_images(b, a, a)])
def test_threads_lose_no_update_of_an_array(add):
    total, one = cle.zeros((9, 9)), cle.ones((9, 9))

    def work(_):
        with vm.using(device="cpu"):
            add(total, one)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(300)))
    assert total.min() == 300


def test_arrays_and_functions_pickle(image):
    for array in (cle.median(image), cle.reduce_labels_to_centroids(image // 50), cle.eye(3)):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)), array)
    for name, function in inspect.getmembers(cle, inspect.isfunction):
        assert pickle.loads(pickle.dumps(function)) is function, name
        assert function.__doc__ or name[0] == "_"


def test_total_variation_in_a_stack_is_deys():
    data = np.random.default_rng(1).uniform(1, 9, (5, 6, 7)).astype(np.float32)
    spacing, divergence = (3, 1, 1), 0
    ahead = [np.diff(data, 1, n, append=data.take([-1], n)) / spacing[n] for n in range(3)]
    behind = [np.diff(data, 1, n, prepend=data.take([0], n)) / spacing[n] for n in range(3)]
    minmod = [(a * b > 0) * np.minimum(a**2, b**2) for a, b in zip(ahead, behind, strict=True)]
    for n in range(3):
        flux = ahead[n] / np.sqrt(ahead[n] ** 2 + minmod[n - 1] + minmod[n - 2] + 1e-30)
        divergence += np.diff(flux, 1, n, prepend=0) / spacing[n]
    # Without blur, the first iteration gives the data.
    result = cle.fft.deconvolve(data, [[[1.0]]], iteration=2, regularization=0.1)
    np.testing.assert_allclose(result, data / (1 - 0.1 * divergence), 1e-4)


def test_labels_beyond_float32s_whole_numbers_stay_apart():
    labels = np.array([[1, 2**24 + 2, 2**24 + 3, 4_000_000_000, 0]], np.uint32)
    kept = cle.remove_labels_on_edges(labels)
    assert kept.tolist() == [[0, 2**24 + 1, 2**24 + 2, 3_999_999_999, 0]]


def test_devices_are_listed_and_selected():
    with vm.using(device=None):
        names = cle.list_available_devices()
        assert names == cle.available_device_names() == [each.name for each in vm.devices()]
        assert set(cle.list_available_devices("cpu") + cle.list_available_devices("gpu")) == set(
            names
        )
        assert cle.info() == cle.cl_info()
        assert all(name in cle.info() for name in names)
    selected = python("""
        import warnings
        from voxelmill import cle
        ids = [cle.select_device(n).id for n in range(len(vm.devices()))]
        cle.select_backend(cle.list_available_backends()[0])
        first = cle.get_device().id
        with warnings.catch_warnings(record=True) as caught:
            cle.select_device(name="no such card")
        cle.select_device("cpu")
        report(ids=ids, first=first, backend=cle.get_backend_name(), warned=len(caught))
    """)
    ids = [each.id for each in vm.devices()]
    assert selected["ids"] == ids
    assert selected["first"].split(":")[0] == ids[0].split(":")[0]
    assert (selected["backend"], selected["warned"]) == ("cpu", 1)
    with pytest.raises(vm.DeviceError, match="no device 99"):
        cle.select_device(99)


def test_an_array_is_computed_on_the_device_that_it_was_pushed_to(image, opencl):
    host = next(each for each in vm.devices() if each.id == "cpu")
    for result in (cle.square(cle.push(image, device=host)) + 1, cle.square(image, device=host)):
        cle.pull(result)
        assert (vm.last_run().device, result.device) == ("cpu", host)
    cle.pull(cle.square(image))
    assert vm.last_run().device == opencl


def test_results_on_a_device_outlast_a_release_and_can_be_saved(image, opencl, tmp_path):
    with vm.using(device=opencl):
        results = [cle.push(image)]
        for _ in range(20):
            results.append(cle.maximum_filter(results[-1], None, 1, 0))
        results[3].to_image().save(tmp_path / "third.tif")
        pickled = pickle.dumps(results[2])
        vm.release()
    for steps, result in enumerate(results):
        np.testing.assert_array_equal(result, ndimage.maximum_filter(image, (1, 1 + 2 * steps)))
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "third.tif"), results[3])
    np.testing.assert_array_equal(pickle.loads(pickled), results[2])


@linux_only
def test_a_forked_child_reads_what_its_parent_keeps_on_a_device(opencl):
    found = python(f"""
        import os
        from voxelmill import cle
        vm.configure(device="{opencl}")
        wide = cle.maximum_filter(cle.push([[0, 0, 5, 0, 0]]), None, 1, 0)
        if os.fork() == 0:
            vm.configure(device="cpu")
            is_right = wide.tolist() == [[0, 5, 5, 5, 0]]
            del wide
            os._exit(0 if is_right else 1)
        report(child=os.wait()[1], parent=wide.tolist())
    """)
    assert found == {"child": 0, "parent": [[0, 5, 5, 5, 0]]}


def test_imshow_draws_a_stacks_maximum_and_labels(image):
    figure = package("matplotlib.figure").Figure()
    left, right = figure.subplots(1, 2)
    cle.imshow(
        np.stack([image, image[::-1]]), "cells", plot=left, max_display_intensity=90, colorbar=True
    )
    cle.imshow(cle.push([[0, 1, 2, 70_000]]), labels=True, plot=right, alpha=0.5)
    np.testing.assert_array_equal(left.images[0].get_array(), np.maximum(image, image[::-1]))
    assert (left.get_title(), left.images[0].get_clim()[1], len(figure.axes)) == ("cells", 90, 3)
    colours = right.images[0].to_rgba(right.images[0].get_array())[0, :, :3]
    assert len(np.unique(colours, axis=0)) == 4
    assert not colours[0].any()


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("touching_labels_to_networkx", "Use voxelmill.neighbors"),
        ("clahe", "not offered"),
        ("statistics_of_image", "Use labels_statistics"),
    ],
)
def test_what_is_missing_says_why(image, name, why):
    with pytest.raises(NotImplementedError, match=why):
        getattr(cle, name)(image)
    assert not hasattr(cle, "gausian_blur")


def test_the_transform_module(image):
    moved = cle.transform.AffineTransform().translate(1, 0, 0)
    assert cle.transform.affine_transform([[5, 6, 7]], None, moved).tolist() == [[0, 5, 6]]
    with pytest.raises(NotImplementedError, match="Use deskew_x"):
        cle.transform.affine_transform_deskew(image)
    with pytest.raises(NotImplementedError, match="resize=True"):
        cle.transform.compute_output_shape_from_transform(image.shape, moved)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda a: cle.median(a, connectivity="diamond"), '"box" or "sphere"'),
        (lambda a: cle.gaussian_blur(a, sigma_x=-1), "not negative"),
        (lambda a: cle.gaussian_blur(a, 2, 2), "Expected an image"),
        (lambda a: cle.push(a[None, None]), "at most three dimensions"),
        (lambda a: cle.push(vm.lazy(a, axes="cx")), "isel"),
        (lambda a: cle.add_images(a, a[:5]), "cannot be combined"),
        (lambda a: cle.mean_intensity_map(a, a[:5]), "one shape"),
        (lambda a: cle.replace_values(a, [1, 2]), "vector of 200 values"),
        (lambda a: cle.scale(a, factor_x=0), "no inverse"),
        (lambda a: cle.pad(a, None, 5, 5), "does not fit"),
        (lambda a: cle.set_row(a, 12), "outside axis y"),
        (lambda a: cle.parametric_map(a, {"label": [1]}, None, "area"), "no column 'area'"),
    ],
)
def test_bad_input_names_its_cause(image, call, cause):
    with pytest.raises(vm.InputError, match=cause):
        call(image)


def test_bad_keywords_are_refused(image):
    with pytest.raises(TypeError, match=r"median\(\).*radius"):
        cle.median(image, radius=3)
    with pytest.raises(TypeError, match="twice"):
        cle.deskew_y(image, angle=30, angle_in_degrees=31)
