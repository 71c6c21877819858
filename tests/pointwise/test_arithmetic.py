"""Operators, ufuncs and expressions."""

import operator
import pickle
import warnings

import dask.array
import numpy as np
import pytest
import tifffile

import voxelmill as vm
from support.checks import assert_same, assert_same_bits, assert_tiles_agree
from support.inputs import INTEGERS, awkward, extremes, noise
from support.processes import command

WHOLE = ["bool", *INTEGERS]
EXACT = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: lambda a, b: a // b if b else 0,
    np.remainder: lambda a, b: a % b if b else 0,
    np.minimum: min,
    np.maximum: max,
    np.less: operator.lt,
    np.greater_equal: operator.ge,
    np.not_equal: operator.ne,
}
ROUNDED = [*EXACT, np.divide, np.sqrt, np.floor, np.rint, np.negative, np.absolute]
# These are made of the others, and have no kernel code of their own.
DERIVED = [np.fmin, np.fmax, np.ceil, np.trunc, np.sign, np.square, np.isnan, np.isinf]
DERIVED += [np.isfinite, np.logical_not, np.logical_xor]
LIBRARY = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan"]
LIBRARY += ["arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "rad2deg", "deg2rad"]


def pairs(first, second, count=300):
    """Every pair of extremes, and then awkward values."""
    a, b = np.meshgrid(extremes(first), extremes(second))
    return (
        np.concatenate([a.ravel(), awkward(count, first, 1), noise(count, first, 2)]),
        np.concatenate([b.ravel(), awkward(count, second, 3), noise(count, second, 4)]),
    )


def each_in_one_kernel(images):
    """Compiling is slow on PoCL, so a kernel computes all, and each row picks one."""
    row = vm.lazy(np.arange(len(images), dtype=np.uint8)[:, None])
    chosen = images[0]
    for number, image in enumerate(images[1:], 1):
        chosen = vm.where(row == number, image, chosen)
    return chosen.compute()


def exactly(ufunc, a, b):
    return [int(EXACT[ufunc](int(x), int(y))) for x, y in zip(a, b, strict=True)]


def saturated(values, dtype):
    if dtype.itemsize < 8:
        return values
    return [max(np.iinfo(dtype).min, min(value, np.iinfo(dtype).max)) for value in values]


@pytest.mark.parametrize("first", WHOLE)
def test_integers_are_exact_or_warn(cpu, first):
    for second in WHOLE:
        a, b = pairs(first, second, 40)
        for ufunc in EXACT:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                result = ufunc(vm.lazy(a), b).compute()
            right = exactly(ufunc, a, b)
            assert result.tolist() == saturated(right, result.dtype), (ufunc, second)
            assert len(caught) == (result.tolist() != right), (ufunc, second)


@pytest.mark.filterwarnings("ignore::voxelmill.ClippingWarning")
@pytest.mark.parametrize("types", [("int16", "uint8"), ("int32", "int32"), ("uint64", "int64")])
def test_integer_kernels_equal_the_cpu(opencl, types):
    a, b = map(vm.lazy, pairs(*types))
    images = [ufunc(a, b) for ufunc in EXACT] + [-a, abs(b), ~a, (b ^ 5) & (b | 9), a - 7]
    # The two signs of 64 bits share no type, so the lowest bits stand for each value.
    images = [image % 1_000_003 for image in images]
    result = each_in_one_kernel(images)
    with vm.using(device="cpu"):
        assert result.tolist() == [image.compute().tolist() for image in images]


def test_beyond_64_bits_is_clipped_with_a_warning(device):
    image = vm.lazy(np.array([2**62, -(2**62), 3]))
    with pytest.warns(vm.ClippingWarning, match="64-bit"):
        assert (image * 4).compute().tolist() == [2**63 - 1, -(2**63), 12]
    assert (image[2:] * 4).compute().tolist() == [12]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_equal_numpy(device, dtype):
    a, b = pairs(dtype, dtype, 2000)
    if dtype == "float32":
        # Where a residual underflows, a GPU's own quotient and root stand.
        tiny = [(np.abs(array) < 1e-25) & (array != 0) for array in (a, b)]
        huge = [(np.abs(array) > 1e10) & np.isfinite(array) for array in (a, b)]
        usual = ~np.any(tiny + huge, axis=0) | (device == "cpu")
        a, b = a[usual], b[usual]
    ufuncs = ROUNDED + (DERIVED if device == "cpu" else [])
    images = vm.lazy(a), vm.lazy(b)
    result = each_in_one_kernel([ufunc(*images[: ufunc.nin]) for ufunc in ufuncs])
    for ufunc, row in zip(ufuncs, result, strict=True):
        with np.errstate(all="ignore"):
            right = ufunc(*(a, b)[: ufunc.nin]).astype(dtype)
        np.testing.assert_array_equal(row, right, ufunc.__name__, strict=True)


def test_library_functions_are_close_to_numpy(device):
    a = np.linspace(0.01, 0.99, 200, dtype=np.float32)
    functions = [getattr(np, name) for name in LIBRARY]
    functions += [lambda a: a**1.7, lambda a: 2**a, lambda a: np.hypot(a, 3) * np.arctan2(a, -1)]
    result = each_in_one_kernel([function(vm.lazy(a)) for function in functions])
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, [f(a.astype(float)) for f in functions], rtol=2e-6)


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("byte + byte", "uint16"),
        ("byte + byte + byte + byte", "uint16"),
        ("byte - byte", "int16"),
        ("word * word", "uint32"),
        ("word - 100", "int32"),
        ("-byte", "int16"),
        ("word / 2", "float32"),
        ("word * 0.5", "float32"),
        ("word // 2", "uint16"),
        ("byte ** 3", "uint32"),
        ("word << 4", "uint32"),
        ("word * mask", "uint16"),
        ("mask + mask", "uint8"),
        ("mask * 1", "uint8"),
        ("mask & ~mask", "bool"),
        ("maximum(word, -1)", "uint16"),
        ("clip(word, 0, 100000)", "uint16"),
        ("where(mask, byte, -1)", "int16"),
        ("where(mask, 255, 0)", "uint8"),
        ("uint16(maximum(word - 100, 0))", "uint16"),
        ("half + half", "float32"),
        ("double / word", "float64"),
        ("log(double)", "float32"),
    ],
)
def test_result_types(cpu, expression, dtype):
    types = {"mask": "?", "byte": "u1", "word": "u2", "half": "f2", "double": "f8"}
    values = {name: np.ones(2, kind) for name, kind in types.items() if name in expression}
    assert vm.calculate(expression, **values).dtype == dtype


@pytest.mark.parametrize(
    "expression",
    [
        "-a ** 2 + 3 * a % 7 - a // 3",
        "2 ** -1 * a + 1e-1 + .5E+1",
        "a & 6 | a ^ (a >> 1 << 2) & 12",
        "2 < a <= 5 != a",
        "not a > 3 or a == 7 and True",
        "a ** 0 + 2 ** 3 ** 2 - +~a",
    ],
)
def test_expressions_read_as_in_python(cpu, expression):
    result = vm.calculate(expression, a=np.arange(9, dtype=np.int8))
    np.testing.assert_allclose(result, [eval(expression) for a in range(9)], rtol=1e-6)


def test_comparisons_are_exact(device):
    large = np.array([2**24, 2**24 + 1, 2**32 - 1], np.uint32)
    assert_same((vm.lazy(large) > 2**24 + 0.5).compute(), large > 2**24 + 0.5)
    tenth = np.array([0.1], np.float32)
    assert (vm.lazy(tenth) == 0.1).compute()[0]
    assert (vm.lazy(tenth) > np.float64(0.1)).compute()[0]


def test_reflected_operators_and_numpy_functions_stay_lazy(cpu):
    array = noise((4, 5), "uint8") // 2 + 1
    image, wide = vm.lazy(array), array.astype(np.int64)
    for result, right in [
        (300 - image, 300 - wide),
        (np.uint8(200) + image, 200 + wide),
        (array * image, wide * wide),
        (1000 // image, 1000 // wide),
        (np.clip(image, 20, 90), np.clip(wide, 20, 90)),
        (vm.clip(array, image[0], None), np.maximum(wide, wide[0])),
        (vm.where(array > 50, 1, image), np.where(wide > 50, 1, wide)),
    ]:
        assert isinstance(result, vm.Image)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).compute(), right)


def test_broadcasting(device):
    stack = noise((3, 2, 4, 21, 33))
    flat, levels = noise((21, 33), "float32", 1), noise((3, 2, 1, 1, 1), seed=2)
    gains, rows = np.array([0.5, 2], np.float32), noise((4, 21, 1), "uint8", 3)
    image = vm.lazy(stack, axes="tczyx", spacing=0.5)
    result = vm.where(image > levels, vm.lazy(flat) * image, rows) * vm.lazy(gains, axes="c")
    assert result.spacing == image.spacing
    right = np.where(stack > levels, flat * stack, rows) * gains[:, None, None, None]
    assert_same(assert_tiles_agree(result), right)


def test_arrays_keep_their_order_and_kind(cpu):
    array = noise((5, 6, 3))
    gains = np.array([1, 2, 3], np.uint8)
    assert_same(vm.calculate("a * b", a=array, b=gains, axes="yxc"), array.astype("u4") * gains)
    result = vm.clip(dask.array.from_array(array, 2), 100, 40_000)
    assert_same(result.compute(), np.clip(array, 100, 40_000))
    assert vm.clip(np.zeros((0, 3)), 1).shape == (0, 3)


def test_a_chain_is_one_step_and_needs_no_more_memory(device):
    image = vm.lazy(noise((20, 60, 70), "float32"))
    chain = vm.clip(image * 2 - 100, 0, 50) / 3
    with vm.using(memory=1), pytest.raises(vm.BudgetError) as refusal:
        vm.plan(chain)
    assert str(refusal.value).count("arithmetic") == 1
    if device != "cpu":
        assert vm.plan(chain).device_bytes == vm.plan(image * 2).device_bytes


def test_a_blur_and_its_chain_are_one_pass_that_reads_each_pixel_once(device):
    array, read = noise((20, 60, 70), "float32"), []

    class Counted:
        shape, dtype = array.shape, array.dtype

        def __getitem__(self, key):
            read.append(array[key].size)
            return array[key]

    chain = vm.clip(vm.gaussian(vm.lazy(Counted()), 1) - 10, 0, 50) > 20
    assert_same(chain.compute(), np.clip(vm.gaussian(array, 1) - 10, 0, 50) > 20)
    read.clear()
    tiles = vm.plan(chain).tiles
    chain.compute()
    assert vm.last_run().tiles == tiles
    assert sum(read) <= array.size / (1 - vm.plan(chain).overhead) * 1.1
    assert_tiles_agree(chain)


def test_long_chains_are_cut_without_a_trace(cpu):
    arrays = [noise((7, 9), "float32", seed) for seed in range(150)]
    total, right = vm.lazy(arrays[0]), arrays[0]
    for number, array in enumerate(arrays[1:]):
        total, right = (total + array) * (number / 150), (right + array) * (number / 150)
    assert_same_bits(total.compute(), right)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image: image + np.ones((3, 3)), "cannot be combined"),
        (lambda image: image + vm.lazy(np.ones((2, 3, 4)), axes="tyx"), "all the axes"),
        (lambda image: image + np.ones((1, 2, 3, 4)), "needs axes="),
        (lambda image: image & 1, "brackets"),
        (lambda image: image * np.complex64(1j), "real numbers"),
        (lambda image: np.gcd(image, 2), "no function gcd"),
        (lambda image: vm.clip(image, 3, 2), "at least min"),
        (lambda image: vm.clip(image), "min, max or both"),
        (lambda image: vm.calculate("a +", a=image), "at its end"),
        (lambda image: vm.calculate("sqrt(a, a)", a=image), "1 argument"),
        (lambda image: vm.calculate("a + b", a=image), "names b"),
        (lambda image: vm.calculate("a", a=image, b=1), "does not use b"),
        (lambda image: vm.calculate("(" * 500 + "a" + ")" * 500, a=image), "nested"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(vm.InputError, match=message):
        call(vm.lazy(np.ones((2, 3, 4))))


def test_numpy_cannot_compute_an_image_unasked():
    image, array = vm.lazy(np.ones(3)), np.ones(3)
    with pytest.raises(TypeError, match="out="):
        array += image
    with pytest.raises(TypeError, match="reduce"):
        np.add.reduce(image)


def test_the_command(tmp_path):
    raw, dark = noise((30, 40)), noise((30, 40), seed=1)
    tifffile.imwrite(tmp_path / "raw.tif", raw)
    tifffile.imwrite(tmp_path / "dark.tif", dark)
    options = ["--expression", "image - dark", "--images", "dark=dark.tif", "--device", "cpu"]
    command("calculate", "raw.tif", "out.ome.tif", *options, cwd=tmp_path)
    assert_same(tifffile.imread(tmp_path / "out.ome.tif"), raw.astype(np.int32) - dark)


def test_the_command_gives_its_axes_to_an_image_that_states_none(tmp_path):
    raw, dark = noise((5, 30, 40)), noise((5, 30, 40), seed=1)
    tifffile.imwrite(tmp_path / "raw.tif", raw, metadata=None)
    tifffile.imwrite(tmp_path / "dark.tif", dark, metadata=None)
    options = ["--expression", "image - dark", "--images", "dark=dark.tif", "--axes", "tyx"]
    command("calculate", "raw.tif", "out.ome.tif", *options, "--device", "cpu", cwd=tmp_path)
    assert vm.open(tmp_path / "out.ome.tif").axes == "tyx"
    assert_same(tifffile.imread(tmp_path / "out.ome.tif"), raw.astype(np.int32) - dark)


def test_bits_in_brackets_may_be_compared_in_a_chain(cpu):
    a = np.arange(16, dtype=np.uint8)
    assert_same(vm.calculate("0 < (a & 3) < 3", a=a), (a & 3 > 0) & (a & 3 < 3))
