"""Print crates/voxelmill-ops/src/measure/details/cubes.txt, by measuring scikit-image's surfaces.

There is a line for each way to fill the corners of a cube, with the triangles that marching cubes
puts there. A triangle is its areas as seen along z, y and x, in eighths of a face.
"""

import numpy as np
from skimage.measure import marching_cubes


def triangles(filling: int) -> list[str]:
    """Describe the surface in a cube whose corner (z, y, x) is bit ``4 z + 2 y + x``."""
    if filling in (0, 255):
        return ["0,0,0"]
    corners = (filling >> np.arange(8) & 1).reshape(2, 2, 2)
    vertices, faces, _, _ = marching_cubes(corners, 0.5)
    a, b, c = vertices.astype(float)[faces.T]
    areas = 4 * abs(np.cross(b - a, c - a))
    return sorted(",".join(f"{area:.7g}" for area in each) for each in areas)


if __name__ == "__main__":
    for filling in range(256):
        print(*triangles(filling))
