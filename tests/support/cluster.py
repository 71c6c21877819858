"""A cluster without dask that does its worst, and ways to disturb a real one."""

import os
import pickle
import random
import signal
from pathlib import Path

import voxelmill as vm
from support.checks import assert_same_bits
from voxelmill import _cluster, _native, _settings
from voxelmill._watch import Watcher


class Repeating:
    """Does tasks in any order and twice: the second time as a worker that has only just joined."""

    def __init__(self, workers=3, before=lambda job, task: None):
        self.count, self.before, self.tasks = workers, before, []

    def workers(self):
        return self.count

    def start(self, job, attachments, has_one_task):
        return _Tasks(self, job, pickle.dumps([vm.Image(graph) for graph in attachments]))

    def install(self, monkeypatch):
        """Makes itself usable as a `client`."""

        def settings(client):
            self.settings = _settings.current() if client else getattr(self, "settings", None)
            return _cluster._OnCluster(**vars(_settings.current()), cluster=client)

        monkeypatch.setattr(_cluster, "settings", settings)
        return self


class _Tasks:
    def __init__(self, cluster, job, attachments):
        self.cluster, self.job, self.attachments = cluster, job, attachments
        self.waiting, self.submitted, self.veteran = [], 0, None
        self.random = random.Random(0)

    def submit(self, tasks):
        self.waiting += enumerate(tasks, self.submitted)
        self.submitted += len(tasks)
        self.random.shuffle(self.waiting)

    def submit_to_each(self, task):
        self.submit([task])
        return 1

    def next(self):
        number, task = self.waiting.pop()
        self.cluster.before(self.job, task)
        self.cluster.tasks.append(task)
        self.veteran = self.veteran or self.join()
        outcomes = [each.perform(task, _Silent(False)) for each in (self.veteran, self.join())]
        return number, self.random.choice(outcomes)

    def join(self):
        graphs = [image._graph for image in pickle.loads(self.attachments)]
        return _native.Assignment(self.job, graphs, self.cluster.settings)

    def close(self):
        self.waiting.clear()


class _Silent(Watcher):
    def notice(self, notices):
        pass


def files_in(store):
    return sorted(path.relative_to(store) for path in Path(store).rglob("*"))


def assert_same_store(found, expected):
    """Every level, and nothing left over."""
    assert files_in(found) == files_in(expected)
    for level in range(vm.levels(expected)):
        ours, theirs = (vm.open(store, level=level) for store in (found, expected))
        assert (ours.axes, ours.spacing) == (theirs.axes, theirs.spacing)
        assert_same_bits(ours.compute(), theirs.compute())


def die_once(marker, number, dask_worker):
    """Has the worker that finishes the task with this number killed before it can say so.

    None stands for a light-sheet stack, whose job is no plugin.
    """
    import distributed

    class Assassin(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **details):
            job, _, own = str(key).rpartition("-")
            is_meant = own == str(number) if job in dask_worker.plugins else number is None
            if start == "executing" and is_meant and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)

    dask_worker.plugins["assassin"] = Assassin()
