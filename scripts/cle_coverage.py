"""Print docs/pyclesperanto-coverage.md, from voxelmill.cle and the installed pyclesperanto."""

import importlib
import inspect
import textwrap
from collections.abc import Iterable
from typing import Any

import pyclesperanto

from voxelmill import cle
from voxelmill.cle._missing import REASONS

# Each family's modules in voxelmill.cle, and its members that are missing or in another module.
FAMILIES = {
    "Arrays, devices and display": ("_creation _devices _display", ""),
    "Pointwise": ("_arithmetic _mathematics _logic _expressions", ""),
    "Filters": ("_filters _derivatives", "clahe kuwahara_filter"),
    "Morphology": ("_morphology", "skeletonize"),
    "Thresholds and detection": ("_thresholds", ""),
    "Projections": ("_projections", ""),
    "Reductions": ("_reductions", ""),
    "Geometry and editing": ("_arrange _editing _transforms", ""),
    "Deskewing": ("_deskew", ""),
    "Deconvolution": ("", "fft.convolve fft.deconvolve fft.smooth_shape fft.fft fft.ifft"),
    "Labels": ("_labelling _label_shapes _label_selection", "artificial_tissue block_enumerate"),
    "Measurement": ("_measurement _points", ""),
    "Neighbours": ("_neighbor_matrices _neighbor_maps _neighbor_statistics _meshes", ""),
}
NOT_IMAGE_PROCESSING = ["categories", "execute", "native_execute", "operation", "operations"]


def functions(top: Any) -> dict[str, Any]:
    """Give a package's public functions by name, with those of its `fft` module."""
    return {
        prefix + name: function
        for prefix, module in (("", top), ("fft.", top.fft))
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if name[0] != "_" and (not prefix or f"fft.{name}" in FAMILIES["Deconvolution"][1].split())
    }


def is_deprecated(function: Any) -> bool:
    """Tell whether pyclesperanto marks a function so."""
    return "@deprecated" in inspect.getsource(function).partition("def ")[0]


def members(family: str) -> set[str]:
    """Give the names that belong to a family."""
    modules, others = (text.split() for text in FAMILIES[family])
    lists = (importlib.import_module(f"voxelmill.cle.{module}").__all__ for module in modules)
    return set(others).union(*lists)


def listed(names: Iterable[str]) -> str:
    """Give names as a paragraph."""
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 110) + "\n"


def main() -> None:
    """Print the page."""
    theirs, ours = functions(pyclesperanto), set(functions(cle))
    current = {name for name, function in theirs.items() if not is_deprecated(function)}
    families = {family: members(family) & current for family in FAMILIES}
    counted = set().union(*families.values())
    if unplaced := theirs.keys() - ours - counted - set(NOT_IMAGE_PROCESSING):
        raise SystemExit(f"These belong to no family: {sorted(unplaced)}")
    version = ".".join(pyclesperanto.__version__.split(".")[:2])
    print(f"# Coverage of pyclesperanto {version}\n")
    print("Which functions [`voxelmill.cle`](pyclesperanto.md) offers.")
    print("Deprecated ones are not counted. `python scripts/cle_coverage.py` prints this page.\n")
    print("| Family | Offered | Of | Share |\n|---|---|---|---|")
    for family, names in {**families, "All": counted}.items():
        offered = len(names & ours)
        print(f"| {family} | {offered} | {len(names)} | {offered / len(names):.0%} |")
    print("\n## Not offered\n\nCalling one raises a `NotImplementedError` that says why.\n")
    print("| Function | Family | Why |\n|---|---|---|")
    for family, names in {**families, "None": set(NOT_IMAGE_PROCESSING)}.items():
        for name in sorted(names - ours):
            print(f"| `{name}` | {family} | {REASONS[name.removeprefix('fft.')]} |")
    print("\n## Offered\n")
    for family, names in families.items():
        print(f"### {family}\n\n{listed(names & ours)}")
    print(f"### Deprecated in pyclesperanto\n\n{listed(ours & theirs.keys() - current)}")
    print(f"### From pyclesperanto_prototype\n\n{listed(ours - theirs.keys())}", end="")


if __name__ == "__main__":
    main()
