"""Simulated spots, and how well they can be found."""

import functools

import numpy as np
from scipy import optimize, spatial, special


def profile(length, position, sigma):
    """A Gaussian of unit sum, integrated over each pixel."""
    return np.diff(special.ndtr((np.arange(length + 1) - 0.5 - position) / sigma))


def drawn(shape, positions, sigma, photons):
    """The mean image of spots, without background."""
    image = np.zeros(shape)
    sigmas = np.broadcast_to(sigma, len(shape))
    for position, total in zip(positions, np.broadcast_to(photons, len(positions)), strict=True):
        starts = np.maximum(position - 6 * sigmas, 0).astype(int)
        box = image[tuple(map(slice, starts, (position + 6 * sigmas + 2).astype(int)))]
        profiles = map(profile, box.shape, position - starts, sigmas)
        box += total * functools.reduce(np.multiply.outer, profiles)
    return image


def lattice(random, shape, step):
    """A point within a pixel of the middle of each cell of a grid."""
    cells = np.argwhere(np.ones(np.floor_divide(shape, step)))
    return (cells + 0.5) * step + random.uniform(-1, 1, cells.shape)


def bound(sigmas, photons, background):
    """The Cramér–Rao bound of each coordinate, under shot noise."""
    shape = (41,) * len(sigmas)
    centre = np.full(len(sigmas), 20.25)
    mean = drawn(shape, [centre], sigmas, photons) + background
    bounds = []
    for step in 1e-3 * np.eye(len(sigmas)):
        ahead, behind = (
            drawn(shape, [at], sigmas, photons) for at in (centre + step, centre - step)
        )
        bounds.append((((ahead - behind) / 2e-3) ** 2 / mean).sum() ** -0.5)
    return np.array(bounds)


def positions(table):
    return np.column_stack([table[axis] for axis in "zyx" if axis in table])


def matched(found, true, radius):
    """The rows of both that pair up one to one within `radius`."""
    gaps = spatial.distance.cdist(found, true)
    rows, columns = optimize.linear_sum_assignment(np.where(gaps > radius, 1e6, gaps))
    is_close = gaps[rows, columns] <= radius
    return rows[is_close], columns[is_close]


def f1(found, true, radius):
    return 2 * len(matched(found, true, radius)[0]) / (len(found) + len(true))
