"""Arrays that tests can watch, or make as large as they like."""

import io

import numpy as np


class Duck:
    """Has only a shape, a type and slicing. `on_read` is called before each read."""

    def __init__(self, array, on_read=None):
        self._array, self._on_read, self.reads = array, on_read, []
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, key):
        self.reads.append(key)
        if self._on_read:
            self._on_read(len(self.reads))
        return self._array[key]


def dataset(array, on_read):
    """An h5py dataset in memory, for which `on_read` is called as for a `Duck`."""
    import h5py

    class Watched(h5py.Dataset):
        def __getitem__(self, key):
            return duck[key]

    duck, file = Duck(array, on_read), h5py.File(io.BytesIO(), "w")
    return Watched(file.create_dataset("image", data=array).id)


def virtual(shape, dtype="uint16"):
    """An array of any size that takes no memory."""
    return np.broadcast_to(np.ones((), dtype), shape)
