"""Light-sheet experiments on disk, as microscopes save them."""

import struct
import zipfile

import numpy as np
import tifffile

SHAPE = (24, 10, 30)
WAVELENGTHS = (488, 560)
GEOMETRY = {"angle": 31.5, "step": 0.3, "pixel_size": 6.5 / 62.5, "skew": "x"}


def settings_text(motion="Sample piezo", mover="S PZT", step=0.3, planes=SHAPE[0], angle=31.5):
    scans = [
        f"{name} Offset, Interval (um), # of Pixels for Excitation ({channel}) :"
        f"\t50\t{step if name == mover else 0}\t{planes}"
        for name in dict.fromkeys(["Z Galvo", "Z PZT", "S PZT", mover])
        for channel in (0, 1)
    ]
    lines = [
        "***** ***** ***** Waveform ***** ***** *****",
        *scans,
        f"Z motion :\t{motion}",
        "***** ***** *****   Camera  ***** ***** *****",
        "Model :\tC11440-22C",
        "Binning :\tX=1 Y=1",
        "***** ***** *****   .ini File  ***** ***** *****",
        "[Detection optics]",
        "Magnification at Tiling Slit = 1.5",
        "Magnification = 62.5",
        "[Sample stage]",
        f"Angle between stage and bessel beam (deg) = {angle}",
    ]
    return "\n".join(lines) + "\n"


def stack_name(timepoint, channel, series="cell"):
    times = f"{timepoint * 900:07}msec_{timepoint * 900 + 77:010}msecAbs"
    return f"{series}_ch{channel}_stack{timepoint:04}_{WAVELENGTHS[channel]}nm_{times}.tif"


def stack(timepoint, channel):
    random = np.random.default_rng(10 * timepoint + channel)
    return (random.poisson(100, SHAPE) + 900 * (random.random(SHAPE) < 0.02)).astype(np.uint16)


def write_stack(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, photometric="minisblack", metadata=None)
    return path


def write_series(folder, timepoints=2, channels=2, series="cell"):
    folder.mkdir(parents=True, exist_ok=True)
    for timepoint, channel in np.ndindex(timepoints, channels):
        write_stack(folder / stack_name(timepoint, channel, series), stack(timepoint, channel))
    (folder / f"{series}_Settings.txt").write_text(settings_text())
    return folder


def write_bead(folder, channel, series="bead"):
    """An objective scan with its settings. The channels' beads differ in width."""
    z, y, x = np.ogrid[-9:12, -10:11, -8:13]
    ball = np.exp(-((z / 2) ** 2 + y**2 + x**2) / (2 + 2 * channel))
    path = write_stack(folder / stack_name(0, channel, series), np.uint16(100 + 5000 * ball))
    (folder / f"{series}_Settings.txt").write_text(settings_text("Z galvo & piezo", "Z PZT", 0.1))
    return path


def write_rois(path, boxes, kind=1):
    """`boxes` gives (top, left, bottom, right) by name."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, box in boxes.items():
            header = struct.pack(">4shBx4h", b"Iout", 228, kind, *box)
            archive.writestr(f"{name}.roi", header.ljust(64, b"\0"))
    return path


def read_output(out, product, timepoint=0, channel=0, view=""):
    name = stack_name(timepoint, channel).removesuffix(".tif")
    return tifffile.imread(out / product / f"{name}{view}_{product}.ome.tif")
