"""Draw the pictures of the guides and of the README, by running the guides.

A guide shows the picture NAME that it makes as GUIDE-NAME. With names of guides as arguments, only
their pictures are drawn.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import voxelmill as vm

DOCS = Path(__file__).resolve().parents[1] / "docs"
SIDE, GAP, HEADING = 216, 6, 30
LARGEST = (900, 480)
COMMAND = 'voxelmill() { "$0" -m voxelmill "$@"; }\n'


def follow(guide: str, folder: Path) -> dict[str, Any]:
    """Run a guide in a new folder, keep its pictures, and give the names that it made."""
    text = (DOCS / "guides" / f"{guide}.md").read_text(encoding="utf-8")
    folder.mkdir()
    os.chdir(folder)
    names: dict[str, Any] = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            subprocess.run(["bash", "-ec", COMMAND + code, sys.executable], check=True)
    for name in re.findall(rf"!\[.*?\]\({guide}-(.*?)\)", text):
        kept = DOCS / "guides" / f"{guide}-{name}"
        if kept.suffix == ".png":
            picture = Image.open(name).convert("RGB")
            picture.thumbnail(LARGEST, Image.Resampling.LANCZOS)
            # A palette halves the file. This method keeps rare colours, such as those of outlines.
            picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(kept, optimize=True)
        else:
            shutil.copy(name, kept)
    return names


def grey(plane: Any, black: float, white: float) -> NDArray[np.uint8]:
    """Map a range of values to grey levels."""
    return np.asarray(np.interp(plane, (black, white), (0, 255)), np.uint8)


def bright(plane: Any, black: float = 0) -> NDArray[np.uint8]:
    """As `grey`, up to nearly the brightest pixel."""
    return grey(plane, black, float(np.percentile(np.asarray(plane), 99.7)))


def pairs(made: dict[str, dict[str, Any]]) -> dict[str, list[NDArray[np.uint8]]]:
    """Give each job's input and result."""
    noise, sheet, movie, slide = (
        made[name] for name in ("filtering", "light-sheet", "esrrf", "nuclei")
    )
    colours = np.random.default_rng(0).integers(70, 256, (401, 3), dtype=np.uint8)
    colours[0] = 0
    return {
        "3D median": [
            grey(noise[name][16, :108, 84:], 92.0, 122.0) for name in ("stack", "smooth")
        ],
        "Deconvolve and deskew": [
            bright(sheet["raw"][0, 0, :, :, 27].compute().T, 100.0),
            bright(sheet["flat"][0, 0, :, 44:140, 27]),
        ],
        "eSRRF": [bright(vm.project(movie["movie"], "t", "mean")), bright(movie["sharp"])],
        "Count nuclei": [
            bright(slide["field"][0, :SIDE, :SIDE], 90.0),
            colours[slide["labels"][:SIDE, :SIDE].compute()],
        ],
    }


def draw_jobs(columns: dict[str, list[NDArray[np.uint8]]]) -> None:
    """Write docs/jobs.jpg, with the inputs above the results."""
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


def main() -> None:
    """Run the guides, and draw."""
    chosen = sys.argv[1:]
    guides = chosen or sorted(page.stem for page in (DOCS / "guides").glob("*.md"))
    with tempfile.TemporaryDirectory() as folder:
        made = {guide: follow(guide, Path(folder, guide)) for guide in guides}
        if not chosen:
            draw_jobs(pairs(made))
        os.chdir(DOCS)


if __name__ == "__main__":
    main()
