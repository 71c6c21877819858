"""Tiles of a continuous scene, with known positions."""

import numpy as np


def flat_field(shape):
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[-2:]), indexing="ij")
    flat = np.exp(-0.2 * (y - 0.2) ** 2 - 0.25 * (x + 0.3) ** 2)
    return flat / flat.mean()


def spots(random, extent, per_voxel):
    count = int(np.prod(extent) * per_voxel)
    return random.random((count, len(extent))) * extent, random.uniform(200, 1500, count)


def render(scene, position, shape, sigma=1.6):
    """The scene as a tile at `position` sees it, without noise."""
    places, heights = scene
    inside = ((places > position - 8) & (places < position + shape + 8)).all(1)
    profiles = [
        np.exp(-((np.arange(n) + at - places[inside, axis, None]) ** 2) / (2 * sigma**2))
        for axis, (n, at) in enumerate(zip(shape, position, strict=True))
    ]
    letters = "zyx"[-len(shape) :]
    formula = f"n,{','.join('n' + axis for axis in letters)}->{letters}"
    return np.einsum(formula, heights[inside], *profiles, optimize=True)


def grid(counts, shape, *, seed=0, jitter=3, turn=0, overlap=0.15, empty=(), is_clean=False):
    """Gives the tiles, the stage's positions and the true ones. The camera's offset is 100.

    No spot lies in the `empty` tiles.
    """
    random, shape = np.random.default_rng(seed), np.array(shape)
    places = np.array([(0,) * (len(shape) - 2) + at for at in np.ndindex(*counts)])
    stage = places * np.round(shape * (1 - overlap))
    true = stage + random.uniform(-jitter, jitter, stage.shape)
    true[:, -2:] += np.radians(turn) * stage[:, :-3:-1] * (1, -1)
    places, heights = spots(random, stage.max(0) + shape, 4e-3 if len(shape) == 2 else 6e-4)
    for tile in empty:
        is_outside = ((places < true[tile] - 6) | (places > true[tile] + shape + 6)).any(1)
        places, heights = places[is_outside], heights[is_outside]
    hot = 5000 * (random.random(shape[-2:]) < 1e-3)
    tiles = [50 + render((places, heights), at, shape) for at in true]
    if not is_clean:
        tiles = [np.uint16(100 + hot + random.poisson(tile * flat_field(shape))) for tile in tiles]
    return tiles, stage, true


def error(found, true):
    """The root mean square along one axis, about their mean difference."""
    difference = np.asarray(found) - true
    return np.sqrt(np.mean((difference - difference.mean(0)) ** 2))
