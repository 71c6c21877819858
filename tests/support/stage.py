"""The files and names that the reference pages' examples take for granted."""

import shutil
from pathlib import Path

import numpy as np
import tifffile

import voxelmill as vm
from support import lattice

SPACING = {"PhysicalSizeZ": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.25}


def set_stage():
    """Fill the working folder, and give the names."""
    random = np.random.default_rng(0)
    z, y, x = np.ogrid[:12, :48, :48]
    balls = 500 * np.exp(-((z - 6) ** 2 + (y % 24 - 12) ** 2 + (x % 24 - 12) ** 2) / 20)
    cells = random.poisson([100 + balls, 100 + balls / 2]).astype(np.uint16)
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **SPACING}
    tifffile.imwrite("cells.ome.tif", cells, metadata=metadata)
    image = vm.open("cells.ome.tif")
    vm.save({"cells.ome.zarr": image, "slide.ome.zarr": image[:, 6]})
    # A file is recognised by its content, so a TIFF can stand in for the microscope's.
    vm.with_geometry(image, angle=30, skew="y").save("skewed.ome.tif")
    shutil.copy("skewed.ome.tif", "cells.czi")

    z, y, x = np.ogrid[-7:8, -7:8, -7:8]
    spot = np.exp(-(z**2 / 2 + y**2 + x**2) / 4)
    vm.lazy(np.uint16(100 + 5000 * spot), spacing=(0.5, 0.25, 0.25)).save("bead.tif")
    lit = (random.random((40, 32, 32)) < 0.2) & (random.random((32, 32)) < 0.1)
    frames = random.poisson(10 + 3000 * vm.gaussian(lit, 1.3, axes="tyx")).astype(np.uint16)
    vm.lazy(frames, axes="tyx").save("movie.tif")
    lattice.write_series(Path("day1"))
    return {"np": np, "vm": vm, "array": cells[0], "psf": spot[4:-4, 4:-4, 4:-4]}
