"""Seeded images and options."""

import numpy as np

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")]
FLOATS = ["float16", "float32", "float64"]
TYPES = ["bool", *INTEGERS, *FLOATS]
MODES = ["nearest", "reflect", "mirror", "wrap", "constant"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def edge(mode, cval):
    """Only "constant" takes a value."""
    return {"mode": mode, "cval": cval if mode == "constant" else 0}


def noise(shape, dtype="uint16", seed=0):
    """Moderate values, which every sum and blur can hold."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        return rng.normal(20, 100, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -60_000), min(limits.max, 60_000), shape, dtype, True)


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, 1, limits.smallest_subnormal, limits.smallest_normal, limits.max, np.inf]
        positive = np.array([*sizes, np.nan], dtype)
        return np.concatenate([positive, -positive])
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)


def awkward(shape, dtype, seed=0):
    """Values from the whole range, with ties, near ties and the type's extremes."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    bits = np.dtype(f"u{dtype.itemsize}")
    anything = rng.integers(0, np.iinfo(bits).max, shape, bits, True)
    # Neighbours that differ only in their lowest bits fill the middle ranks.
    middle = np.array(100 if dtype.kind != "u" else np.iinfo(dtype).max // 2, dtype).view(bits)
    close = middle + rng.integers(0, 20, shape, bits)
    values = np.where(rng.random(shape) < 0.4, close, anything).view(dtype)
    if dtype.kind == "f":
        # NumPy warns of signalling NaNs.
        values[np.isnan(values)] = np.nan
    return np.where(rng.random(shape) < 0.15, rng.choice(extremes(dtype), shape), values)


def random_axes(rng):
    """One to five letters in any order, at least one of them spatial."""
    while True:
        axes = "".join(rng.permutation(list("tczyx"))[: rng.integers(1, 6)])
        if set(axes) & set("zyx"):
            return axes


def random_shape(rng, axes, voxels=3000):
    shape = [int(rng.integers(1, 4 if axis in "tc" else pick(rng, [4, 20, 90]))) for axis in axes]
    while np.prod(shape) > voxels:
        shape[np.argmax(shape)] //= 2
    return tuple(shape)


def relaid(rng, array):
    """The same values with other strides, byte order and alignment."""
    order = rng.permutation(array.ndim)
    steps = [pick(rng, [1, 1, -1, 2, -3]) for _ in order]
    shape = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    dtype, offset = array.dtype.newbyteorder(pick(rng, "=<>")), pick(rng, [0, 0, 0, 1])
    memory = np.zeros(offset + int(np.prod(shape)) * dtype.itemsize, np.uint8)
    view = memory[offset:].view(dtype).reshape(shape)
    view = view[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = array
    view.flags.writeable = False
    return view


def random_slice(rng, length):
    def bound():
        return pick(rng, [None, int(rng.integers(-length - 2, length + 3))])

    return slice(bound(), bound(), pick(rng, [None, 1, 2, 3, -1, -2, 7]))
