"""Movies for eSRRF, NanoPyx's CPU path, and the centred variant straight from its definition."""

import itertools
from unittest import mock

import numpy as np

from support.nanopyx import nanopyx_member

MOVIES = ["real_tubulin_storm_400x70x70.tif", "simulated_microtubules_361x64x64.tif"]


def spot(shape, centre, sigma=1.2):
    """A Gaussian of height 1. Pixel n is centred on n."""
    offsets = (np.indices(shape).T - np.asarray(centre)) / sigma
    return np.exp(-0.5 * (offsets**2).sum(-1)).T


def blinking(shape, seed=0):
    """Emitters that switch on and off, on an offset, with shot noise. The first axis is time."""
    random = np.random.default_rng(seed)
    spots = [spot(shape[1:], random.random(len(shape) - 1) * shape[1:]) for _ in range(8)]
    return random.poisson(
        100 + np.tensordot(900 * (random.random((shape[0], 8)) < 0.4), spots, 1)
    ).astype(np.uint16)


def assert_near(actual, expected, tolerance):
    """Equal within a share of the largest value."""
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    largest = np.abs(expected).max()
    assert 0 < largest < np.inf
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def _run_nanopyx(module, name, movie, run_type, options):
    function = nanopyx_member(module, name)
    # Its inner steps ignore a forced run type, and may pick a GPU, whose border is uninitialised.
    with mock.patch("liquid_engine.Agent.get_run_type", return_value="threaded"):
        return function(
            np.ascontiguousarray(movie, np.float32), _force_run_type=run_type, **options
        )


def nanopyx_2d(movie, **options):
    return _run_nanopyx("methods", "eSRRF", movie, "threaded", options)


def nanopyx_3d(movie, run_type, **options):
    module = "methods.esrrf_3d.eSRRF3D_workflow"
    return _run_nanopyx(module, "eSRRF3D", movie, run_type, options)


def over_time(maps, temporal):
    if temporal != "tac2":
        return {"avg": np.mean, "var": np.var, "std": np.std}[temporal](maps, 0)
    offsets = maps - maps.mean(0)
    return (offsets[:-1] * offsets[1:]).sum(0) / max(len(maps) - 1, 1)


def _cubic(t):
    near, far = np.polyval([1.5, -2.5, 0, 1], abs(t)), np.polyval([-0.5, 2.5, -4, 2], abs(t))
    return np.where(abs(t) < 1, near, np.where(abs(t) < 2, far, 0))


def _linear(t):
    return np.maximum(1 - abs(t), 0)


def _at(array, axis, positions, kernel=_cubic):
    """Interpolate along an axis, whose ends repeat."""
    taps = np.floor(positions)[:, None] + np.arange(-1, 3)
    nearest = taps.clip(0, array.shape[axis] - 1).astype(int)
    values = np.moveaxis(array, axis, -1)[..., nearest]
    return np.moveaxis((values * kernel(positions[:, None] - taps)).sum(-1), -1, axis)


def _score(gradient, inward):
    """1 less the sine of the angle between them, where it is acute."""
    with np.errstate(invalid="ignore"):
        cosine = sum(g * n for g, n in zip(gradient, inward, strict=True)) / np.sqrt(
            sum(g**2 for g in gradient) * sum(n**2 for n in inward)
        )
        return np.where(cosine > 0, 1 - np.sqrt(np.maximum(1 - cosine**2, 0)), 0)


def centred_maps(movie, magnification, radius, sensitivity=1, weighting=True):
    """Each frame's map, in float64."""
    movie = movie.astype(np.float64)
    ys, xs = ((np.arange(n * magnification) + 0.5) / magnification for n in movie.shape[1:])
    down, across = movie[:, 1:] - movie[:, :-1], movie[..., 1:] - movie[..., :-1]
    at_corners = down[..., 1:] + down[..., :-1], across[:, 1:] + across[:, :-1]
    total = weights = 0
    steps = range(-int(2 * radius) - 2, int(2 * radius) + 3)
    for j, i in itertools.product(steps, steps):
        y, x = (np.floor(2 * ys) + j) / 2, (np.floor(2 * xs) + i) / 2
        inward = (ys - y)[:, None], (xs - x)[None]
        distance = np.hypot(*inward)
        weight = distance**4 * np.exp(-2 * (distance * 2.355 / radius) ** 2)
        weight *= distance <= max(radius, 1) + 1e-9
        if weight.any():
            gradient = [_at(_at(part, 1, y - 1), 2, x - 1) for part in at_corners]
            total, weights = total + weight * _score(gradient, inward), weights + weight
    intensity = _at(_at(movie, 1, ys - 0.5), 2, xs - 0.5) if weighting else 1
    return (total / weights) ** sensitivity * intensity


def centred_volumes(movie, magnifications, radius, radius_z):
    """Each frame's 3D map, in float64."""
    movie = movie.astype(np.float64)
    lengths = movie.shape[1:]
    centres = [
        (np.arange(n * m) + 0.5) / m - 0.5 for n, m in zip(lengths, magnifications, strict=True)
    ]

    def sampled(offset, derivative=None):
        array = movie
        for axis, kernel in enumerate([_linear, _cubic, _cubic]):
            at = (centres[axis] + offset[axis]).clip(0, lengths[axis] - 1)
            if axis != derivative:
                array = _at(array, axis + 1, at, kernel)
            elif axis == 0:
                array = _at(np.diff(array, axis=1), 1, at - 0.5, kernel) * (radius_z / radius) ** 2
            else:
                slopes = np.diff(array, axis=axis + 1)
                array = (_at(slopes, axis + 1, at - 1) + _at(slopes, axis + 1, at)) / 2
        return array

    total = weights = 0
    radii = np.array([radius_z, radius, radius])
    for offset in itertools.product(*(range(-int(r) - 1, int(r) + 2) for r in radii)):
        weight = np.linalg.norm(offset) ** 4 * np.exp(-2 * np.sum((2.355 / radii * offset) ** 2))
        if weight > 1e-12:
            gradient = [sampled(offset, axis) for axis in range(3)]
            total, weights = total + weight * _score(gradient, -np.array(offset)), weights + weight
    return total / weights * sampled((0, 0, 0))
