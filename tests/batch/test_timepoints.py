"""A batch divides a series only for operations that treat each timepoint by itself."""

import json

import numpy as np
import pytest
from scipy import ndimage

import voxelmill as vm
from support.checks import assert_same
from support.inputs import noise
from voxelmill import _native

DECLARED = {
    schema["name"]: schema
    for schema in json.loads(_native.schema())
    if schema["properties"]["by_timepoint"] or schema["properties"]["shift_invariant"]
}
# It needs a model, and tests/learned tries it on timepoints.
del DECLARED["predict"]


def maps(image, channels):
    """As the output of a network."""
    return vm.stack([vm.normalize(image) * 6 - 2] * channels, "c")


# The calls that need more than sizes.
CALLS = {
    "astype": lambda image: vm.astype(image, "int32"),
    "calculate": lambda image: vm.calculate("a * 2", a=image),
    "clip": lambda image: vm.clip(image, 10, 200),
    "colocalize": lambda image: vm.colocalize(image, image * image),
    "convolve": lambda image: vm.convolve(image, np.ones((3, 3)), method="direct"),
    "correct_flat_field": lambda image: vm.correct_flat_field(image, image),
    "filter_labels": lambda labels: vm.filter_labels(labels, at_least=9),
    "flows_to_labels": lambda image: vm.flows_to_labels(maps(image, 3), max_flow_error=0),
    "hessian_eigenvalues": lambda image: vm.hessian_eigenvalues(image, 2, index=0),
    "masked_voronoi": lambda labels: vm.masked_voronoi(labels, labels < 3),
    "rays_to_labels": lambda image: vm.rays_to_labels(maps(image, 9)),
    "relate": lambda labels: vm.relate(labels, labels // 2),
    "reconstruction": lambda image: vm.reconstruction(image / 2, image),
    "grow_cells": lambda labels: vm.grow_cells(labels, vm.gaussian(labels > 0, 3), "cytoplasm"),
    "threshold_local": lambda image: vm.threshold_local(image, 5),
    "separate_stains": lambda image: vm.separate_stains(maps(image, 3)),
    "slice": lambda image: image[:, 3:, ::2],
    "stack": lambda image: vm.stack([image, image], "y"),
    "warp": lambda image: vm.warp(image, vm.register(*[vm.gaussian(noise((40, 50)), 1)] * 2)),
}


@pytest.mark.parametrize("name", DECLARED)
def test_a_timepoint_alone_gives_its_part_of_the_whole(cpu, name):
    schema = DECLARED[name]
    blobs = ndimage.gaussian_filter(noise((3, 40, 50)).astype(np.float32), (0, 2, 2))
    blobs -= blobs.min()
    series = vm.lazy(blobs * np.float32([1, 0.1, 7])[:, None, None], axes="tyx")
    if schema["properties"]["takes_labels"]:
        series = vm.lazy(vm.label(blobs > blobs.mean(), axes="tyx"), axes="tyx")
    needed = {
        param["name"]: 2 for param in schema["params"] if param["need"] in ("required", "usual")
    }
    call = CALLS.get(name, lambda image: getattr(vm, name)(image, **needed))
    whole = call(series)
    parts = [call(series[t : t + 1]) for t in range(3)]
    if schema["tables"]:
        for column in whole.keys() - {"t"}:
            assert_same(np.concatenate([part[column] for part in parts]), whole[column])
    else:
        assert_same(np.concatenate([part.compute() for part in parts]), whole.compute())
