"""voxelmill.cle against the installed pyclesperanto, on the cases in cases/."""

import ast
import inspect
import os
import re
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from support.cle_peer import ask_peer, evaluate
from support.cle_record import recall_or_ask
from support.packages import package
from support.processes import run
from voxelmill import cle

FILES = sorted((Path(__file__).parent / "cases").glob("*.txt"))
# These give no numbers that could be compared. test_cle_arrays.py calls them.
NOT_NUMERICAL = {
    *("available_device_names", "cl_info", "get_backend_name", "get_device", "imshow", "info"),
    *("list_available_backends", "list_available_devices", "select_backend", "select_device"),
    *("set_wait_for_kernel_finish", "wait_for_kernel_to_finish", "imread"),
}


class Case(NamedTuple):
    ours: str
    theirs: str
    kind: str
    slack: int


def chosen(kinds, expression):
    """Compiling pyclesperanto's kernels takes nearly all the time, so some cases get one input."""
    listed = [kind.strip("()") for kind in kinds if kind != "or"]
    if os.getenv("VOXELMILL_TEST_EVERY_INPUT"):
        return listed
    if "or" not in kinds:
        return [kind for kind in listed if kind in kinds]
    # Cases that begin with the same function share its kernels.
    return [listed[zlib.crc32(re.search(r"\w+", expression)[0].encode()) % len(listed)]]


def cases(file):
    kinds = []
    for line in file.read_text("utf-8").splitlines():
        if line.startswith("@"):
            kinds = line.split()[1:]
        elif not line.startswith("#"):
            text, _, slack = line.partition(" ±")
            ours, _, theirs = text.partition(" => ")
            theirs = theirs or ours
            for kind in chosen(kinds, theirs):
                yield Case(ours, theirs, kind, int(slack or 0))


def differences(ours, theirs, slack=0):
    if isinstance(theirs, Exception):
        yield f"pyclesperanto raised {theirs}"
    elif isinstance(theirs, dict):
        if ours.keys() != theirs.keys():
            yield f"the columns differ in {ours.keys() ^ theirs.keys()}"
        for name in ours.keys() & theirs.keys():
            yield from (f"{name}: {each}" for each in differences(ours[name], theirs[name]))
    elif isinstance(theirs, list) and not all(map(np.isscalar, theirs)):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from (f"[{place}] {each}" for each in differences(*pair, slack))
    elif isinstance(theirs, np.ndarray) and (ours.shape, ours.dtype) != (
        theirs.shape,
        theirs.dtype,
    ):
        yield f"{ours.shape} {ours.dtype} should be {theirs.shape} {theirs.dtype}"
    elif np.shape(ours) != np.shape(theirs):
        yield f"{ours} should be {theirs}"
    else:
        is_whole = np.asarray(theirs).dtype.kind != "f"
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        # Rounding in a sum is relative to its terms, for which a typical magnitude stands.
        magnitudes = np.abs(theirs[np.isfinite(theirs) & (theirs != 0)])
        typical = np.median(magnitudes) if magnitudes.size and theirs.ndim else 0
        tolerances = (0, slack) if is_whole else (1e-4, 1e-4 * typical)
        wrong = ~np.isclose(ours, theirs, *tolerances, equal_nan=True)
        if wrong.any():
            yield f"{wrong.sum()} of {wrong.size}: {ours[wrong][:4]} should be {theirs[wrong][:4]}"


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_results_are_pyclesperantos(file, cpu, pocl, tmp_path):
    package("pyclesperanto")
    listed = list(cases(file))
    ask = recall_or_ask if os.getenv("VOXELMILL_TEST_RECORDED_PEER") else ask_peer
    answers = ask([(case.theirs, case.kind) for case in listed], tmp_path)
    faults = [
        f"{case.ours} on {case.kind}: {difference}"
        for case in listed
        for difference in differences(
            evaluate(cle, case.ours, case.kind), answers[case.theirs, case.kind], case.slack
        )
    ]
    assert not faults, "\n".join(faults)


def test_every_function_has_a_case():
    called = {
        ast.unparse(node)
        for file in FILES
        for case in cases(file)
        for node in ast.walk(ast.parse(case.ours))
        if isinstance(node, ast.Name | ast.Attribute)
    }
    offered = {name for name, _ in inspect.getmembers(cle, inspect.isfunction) if name[0] != "_"}
    offered |= {f"fft.{name}" for name in cle.fft.__all__}
    # Where pyclesperanto has no answer or a wrong one, another file tests against the definition.
    defined = Path(__file__).with_name("test_cle_neighbors.py").read_text("utf-8")
    patterns = [
        re.sub(r"{\w+}", r"\\w+", name) for name in re.findall(r'cle(?:\.|, f")([\w{}]+)', defined)
    ]
    called |= {name for name in offered if re.fullmatch("|".join(patterns), name)}
    assert offered - called == NOT_NUMERICAL


def test_signatures_are_pyclesperantos():
    peer = package("pyclesperanto")

    def positional(function):
        listed = inspect.signature(function).parameters.values()
        return [(p.name, str(p.default)) for p in listed if p.kind == p.POSITIONAL_OR_KEYWORD]

    differing = {
        name
        for ours, theirs in ((cle, peer), (cle.fft, peer.fft))
        for name, function in inspect.getmembers(ours, inspect.isfunction)
        if name[0] != "_" and hasattr(theirs, name)
        if (wanted := positional(getattr(theirs, name))) != positional(function)[: len(wanted)]
    }
    # The first takes its deprecated options only by keyword. The others cannot do without an image.
    assert differing == {"affine_transform", "product_of_all_pixels", "sum_of_all_pixels"}


def test_the_table_of_coverage_is_current():
    package("pyclesperanto")
    root = Path(__file__).parents[2]
    table = run([sys.executable, root / "scripts" / "cle_coverage.py"]).stdout
    assert table == (root / "docs" / "pyclesperanto-coverage.md").read_text("utf-8")
    offered, total = map(int, re.search(r"\| All \| (\d+) \| (\d+) ", table).groups())
    assert offered >= 0.9 * total


def test_differences_are_noticed():
    image = np.arange(1, 7, dtype=np.float32)
    assert not list(differences([image, {"area": [1.0]}], [image, {"area": [1.0]}]))
    for wrong in (image * 1.001, image[None], image.astype(np.uint8), image * np.nan):
        assert list(differences(wrong, image))
