"""Two views of one specimen of spots, with a known map between them."""

import numpy as np
from scipy.spatial.transform import Rotation

import voxelmill as vm


def view(places, heights, shape, spacing, random, sigma=1.6):
    """Spots at `places`, in voxels, with shot noise. They are round in µm, or a voxel wide."""
    inside = ((places > -6) & (places < np.add(shape, 6))).all(1)
    profiles = [
        np.exp(-0.5 * ((np.arange(n) - at[:, None]) / max(sigma / size, 0.9)) ** 2, dtype="f4")
        for n, size, at in zip(shape, spacing, places[inside].T, strict=True)
    ]
    rows = profiles[-2] * heights[inside, None].astype("f4")
    planes = profiles[0].T if len(shape) == 3 else np.ones((1, len(rows)))
    light = np.stack(
        [(rows[p > 1e-4] * p[p > 1e-4, None]).T @ profiles[-1][p > 1e-4] for p in planes]
    )
    pixels = np.uint16(100 + random.poisson(30 + light.reshape(shape)))
    return vm.with_metadata(pixels, spacing=tuple(spacing))


def pair(mapping, shape, spacing=None, seed=0, density=None):
    """The moving and the fixed image, where `mapping` takes voxels of the fixed to the moving."""
    random, spacing = np.random.default_rng(seed), spacing or (1,) * len(shape)
    density = density or (1e-2 if len(shape) == 2 else 1.5e-3)
    count = int(np.prod(np.multiply(shape, spacing) * 1.6) * density)
    places = (random.random((count, len(shape))) * 1.6 - 0.3) * shape
    heights = random.uniform(200, 1500, count)
    return [view(at, heights, shape, spacing, random) for at in (mapping(places), places)]


def turning(shape, spacing, degrees, shift, stretch=0.0, seed=0):
    """A turn about the middle in µm, after a random stretch and shear of up to `stretch`."""
    ndim, spacing = len(shape), np.array(spacing or (1,) * len(shape))
    turn = Rotation.from_rotvec(np.radians(np.pad(np.ravel(degrees), (0, 3 - np.size(degrees)))))
    matrix = turn.as_matrix()[-ndim:, -ndim:]
    matrix = matrix @ (
        np.eye(ndim) + np.random.default_rng(seed).uniform(-1, 1, matrix.shape) * stretch
    )
    middle = (np.array(shape) - 1) / 2
    return lambda at: ((at - middle) * spacing) @ matrix.T / spacing + middle + shift


def waving(shape, most, period):
    def mapping(at):
        phases = 2 * np.pi * at / period
        return at + most * np.sin(np.roll(phases, 1, -1) + np.arange(len(shape))) * np.cos(
            phases / 2
        )

    return mapping


def errors(transform, mapping, shape):
    """In voxels, at places all over the fixed image, with its faces, that the moving one shows."""
    lines = [np.linspace(0, n - 1, 13) for n in shape]
    places = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(shape))
    true = mapping(places)
    is_seen = ((true >= 0) & (true <= np.subtract(shape, 1))).all(1)
    return np.linalg.norm(transform.map_points(places) - true, axis=1)[is_seen]
