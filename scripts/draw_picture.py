"""Draw the README's picture, by running the Python of the four guides."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import voxelmill as vm

DOCS = Path(__file__).resolve().parents[1] / "docs"
SIDE, GAP, HEADING = 216, 6, 30


def follow(guide: str) -> dict[str, Any]:
    """Run a guide, and give the names that it made."""
    text = (DOCS / "guides" / f"{guide}.md").read_text(encoding="utf-8")
    names: dict[str, Any] = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def grey(plane: Any, black: float, white: float) -> NDArray[np.uint8]:
    """Map a range of values to grey levels."""
    return np.asarray(np.interp(plane, (black, white), (0, 255)), np.uint8)


def bright(plane: Any, black: float = 0) -> NDArray[np.uint8]:
    """As `grey`, up to nearly the brightest pixel."""
    return grey(plane, black, float(np.percentile(np.asarray(plane), 99.7)))


def pairs() -> dict[str, list[NDArray[np.uint8]]]:
    """Give each job's input and result."""
    noise, sheet, movie, slide = map(follow, ["filtering", "light-sheet", "esrrf", "nuclei"])
    colours = np.random.default_rng(0).integers(70, 256, (401, 3), dtype=np.uint8)
    colours[0] = 0
    return {
        "3D median": [
            grey(noise[name][16, :108, 84:], 92.0, 122.0) for name in ("stack", "smooth")
        ],
        "Deconvolve and deskew": [
            bright(sheet["raw"][:, :, 64].compute().T, 100.0),
            bright(sheet["flat"][:, 84:172, 64]),
        ],
        "eSRRF": [bright(vm.project(movie["movie"], "t", "mean")), bright(movie["sharp"])],
        "Count nuclei": [
            bright(slide["pixels"][0, :SIDE, :SIDE], 90.0),
            colours[slide["labels"][:SIDE, :SIDE].compute()],
        ],
    }


def main() -> None:
    """Write docs/jobs.jpg, with the inputs above the results."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        columns = pairs()
        os.chdir(DOCS)
    picture = Image.new("RGB", (4 * SIDE + 5 * GAP, HEADING + 2 * (SIDE + GAP)), "#24292f")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    for column, (title, planes) in enumerate(columns.items()):
        left = GAP + column * (SIDE + GAP)
        pen.text((left + SIDE / 2, HEADING / 2), title, "white", font, anchor="mm")
        for row, plane in enumerate(planes):
            scale = SIDE / max(plane.shape[:2])
            height, width = (round(scale * length) for length in plane.shape[:2])
            panel = Image.new("RGB", (SIDE, SIDE))
            scaled = Image.fromarray(plane).resize((width, height), Image.Resampling.NEAREST)
            panel.paste(scaled, ((SIDE - width) // 2, (SIDE - height) // 2))
            picture.paste(panel, (left, HEADING + row * (SIDE + GAP)))
    picture.save(DOCS / "jobs.jpg", quality=60, optimize=True)


if __name__ == "__main__":
    main()
