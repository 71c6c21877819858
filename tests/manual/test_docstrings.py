"""The examples in the docstrings."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import voxelmill as vm

MODULES = [f"voxelmill.{module.name}" for module in pkgutil.iter_modules(vm.__path__)]
EXAMPLES = [
    example
    for name in ["voxelmill", *MODULES]
    for example in doctest.DocTestFinder().find(
        importlib.import_module(name), globs={"np": np, "vm": vm}
    )
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(cpu, example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


def test_the_examples_were_found():
    assert "voxelmill._operations.median" in [example.name for example in EXAMPLES]
