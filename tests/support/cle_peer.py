"""Evaluating expressions with voxelmill.cle and, in another process, with pyclesperanto."""

import pickle
import warnings
from pathlib import Path

import numpy as np
from scipy import ndimage

from support.processes import run, script

# pyclesperanto compiles a kernel for each shape and type, so there are few of those.
KINDS = {
    "plane": ((15, 21), np.uint8),
    "stack": ((7, 9, 15), np.float32),
    "signed": ((15, 21), np.int16),
    "deep": ((7, 9, 15), np.uint16),
}
# Unoptimised kernels compile three times as fast, and the images are tiny.
QUICK_BUILDS = {
    "POCL_WORK_GROUP_SPECIALIZATION": 0,
    "POCL_WORK_GROUP_METHOD": "loops",
    "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable -cl-std=CL1.2 -w",
}


def inputs(kind):
    shape, dtype = KINDS[kind]
    random = np.random.default_rng(list(KINDS).index(kind))
    low, high = {"plane": (0, 256), "stack": (-40, 60), "signed": (-300, 300), "deep": (0, 4000)}[
        kind
    ]
    a, b = random.uniform(low, high, (2, *shape)).astype(dtype)
    field = ndimage.gaussian_filter(random.normal(size=shape), 1.2)
    blobs = ((field - field.min()) / np.ptp(field) * 200 + random.uniform(0, 20, shape)).astype(
        dtype
    )
    # Cells around a few seeds: some touch, some reach the edge, and the first does neither.
    seeds = np.zeros(shape, np.uint32)
    seeds.flat[random.choice(seeds.size, 11, replace=False)] = random.permutation(11) + 2
    seeds[tuple(n // 2 for n in shape)] = 1
    distance, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    labels = np.where(
        distance < np.where(seeds[tuple(nearest)] == 1, 2.5, 3.7), seeds[tuple(nearest)], 0
    )
    odd = a.astype(np.float32)
    odd.flat[:7] = [np.nan, np.inf, -np.inf, 0.5, -2.5, 0.49999997, 1e12]
    points = np.array([random.permutation(n)[:5] for n in shape[::-1]], np.float32)
    return {
        "a": a,
        "b": b,
        "odd": odd,
        "blobs": blobs,
        "small": random.integers(0, 4, shape).astype(dtype),
        "unit": random.uniform(0.8, 1.25, shape).astype(np.float32) - (dtype == np.float32) * 0.3,
        "binary": (field > 0).astype(np.uint8),
        "spots": (seeds > 0).astype(np.uint8),
        "seeds": seeds,
        "labels": labels,
        "gappy": np.where(np.isin(labels, (3, 7)), 0, labels).astype(np.uint32),
        "vector": random.uniform(0, 10, 13).astype(np.float32),
        "flags": (random.random(13) < 0.4).astype(np.uint32) * (np.arange(13) > 0),
        "kernel": random.integers(1, 5, (3,) * (len(shape) - 1) + (5,)).astype(np.float32),
        "cells": (random.random((3,) * len(shape)) < 0.6).astype(np.uint8),
        "points": points,
    }


def after(array, change):
    """The array, once `change` has been applied to it."""
    change(array)
    return array


def plain(result):
    if isinstance(result, dict):
        return {name: plain(value) for name, value in result.items()}
    if isinstance(result, list | tuple):
        return [plain(item) for item in result]
    return np.asarray(result) if hasattr(result, "mtype") else result


def evaluate(module, expression, kind):
    names = {"np": np, "ndimage": ndimage, "after": after}
    return plain(eval(expression, {**vars(module), **names, **inputs(kind)}))


def serve(folder):
    import pyclesperanto

    warnings.showwarning = lambda *_, **__: None
    for place, question in enumerate(pickle.loads(Path(folder, "questions").read_bytes())):
        # If pyclesperanto crashes, the last line tells at what.
        print(question, flush=True)
        try:
            answer = evaluate(pyclesperanto, *question)
        except Exception as error:
            answer = RuntimeError(repr(error))
        Path(folder, f"{place}.answer").write_bytes(pickle.dumps((question, answer)))


def ask_peer(questions, folder):
    """pyclesperanto's result for each expression and kind of input. Its caches go into `folder`."""
    Path(folder, "questions").write_bytes(pickle.dumps(list(dict.fromkeys(questions))))
    code = f"from support.cle_peer import serve; serve({str(folder)!r})"
    run(script(code), HOME=folder, XDG_CACHE_HOME=folder, POCL_CACHE_DIR=folder, **QUICK_BUILDS)
    return dict(pickle.loads(file.read_bytes()) for file in Path(folder).glob("*.answer"))
