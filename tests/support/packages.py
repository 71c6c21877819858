"""Importing the packages that not every test environment has."""

import importlib
import os

import pytest

# These are in no dependency group.
OPTIONAL = {"cellpose", "cupy", "torch"}


def package(name):
    """Import a module. The test fails if that fails, unless the package is allowed to be absent.

    An environment without the whole `dev` group sets VOXELMILL_TEST_PARTIAL_ENV=1, and then skips
    the tests of the packages that it lacks. A package that is installed but broken always fails.
    """
    __tracebackhide__ = True
    parts = name.split(".")
    # NVIDIA's packages share one namespace.
    root = ".".join(parts[: 2 if parts[0] == "nvidia" else 1])
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        may_be_absent = root in OPTIONAL or os.getenv("VOXELMILL_TEST_PARTIAL_ENV") == "1"
        if may_be_absent and error.name in (root, parts[0]):
            pytest.skip(f"{root} is not installed", allow_module_level=True)
        raise
