"""Images that are computed once, and read by later runs."""

import copy
import pickle

import numpy as np

import voxelmill as vm
from support.checks import assert_same_bits
from support.inputs import noise


def test_the_input_is_read_once_and_may_then_change(device):
    array, reads = noise((5, 40, 50), "uint16"), []

    def noted(tile):
        reads.append(tile.shape)
        return tile

    expected = vm.median(array, 1)
    kept = vm.median(vm.map_tiles(noted, vm.lazy(array, spacing=0.5), halo=0), 1).persist()
    assert reads
    reads.clear()
    array[:] = 0
    assert_same_bits((kept + 1).compute(), (vm.lazy(expected) + 1).compute())
    assert_same_bits(copy.deepcopy(kept).compute(), expected)
    assert (reads, kept.spacing) == ([], dict.fromkeys("zyx", 0.5))


def test_it_outlasts_a_release_and_a_tight_budget(device):
    array = noise((8, 64, 64), "float32")
    kept = vm.gaussian(vm.lazy(array), 1).persist()
    expected = vm.maximum(vm.gaussian(array, 1), 1)
    with vm.using(memory="60KB"):
        assert_same_bits(vm.maximum(kept, 1).compute(), expected)
    vm.release()
    assert_same_bits(vm.maximum(kept, 1).compute(), expected)


def test_labels_stay_labels_and_outlast_a_pickle(device):
    kept = vm.label(vm.lazy(np.eye(6, dtype=bool)[::2])).persist()
    again = pickle.loads(pickle.dumps(kept))
    assert kept.is_labels
    assert again.is_labels
    assert_same_bits(again.compute(), kept.compute())
    assert kept.compute().max() == 3
