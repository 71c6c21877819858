"""Importing NanoPyx, which is the reference for eSRRF."""

import pytest


def nanopyx_member(module, name):
    found = getattr(pytest.importorskip(f"nanopyx.{module}"), name)
    # It rewrites a file of timings after each call, and fails if it reads another worker's midway.
    pytest.importorskip("liquid_engine").LiquidEngine._dump_run_times = lambda self: None
    return found
