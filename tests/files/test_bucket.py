"""OME-Zarr to and from a real S3 server on this machine, with explicit keys and endpoint."""

import itertools
import os
import subprocess
import threading

import pytest

import voxelmill as vm
from support.bucket import Proxy, seaweed
from support.checks import assert_same
from support.inputs import noise
from support.processes import COMMAND, command, environment, linux_only, python
from support.server import KEYS

pytestmark = [linux_only, pytest.mark.usefixtures("cpu")]


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("seaweed")) as found:
        yield found


@pytest.fixture
def proxy(port, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with Proxy(port) as running:
        for name, value in {**KEYS, "AWS_ENDPOINT_URL": running.url}.items():
            monkeypatch.setenv(name, value)
        yield running


def assert_equal_stores(url, path):
    assert vm.levels(url) == vm.levels(path)
    for level in range(vm.levels(path)):
        far, near = vm.open(url, level=level), vm.open(path, level=level)
        assert (far.axes, far.spacing, far.channels) == (near.axes, near.spacing, near.channels)
        assert_same(far.compute(), near.compute())


@pytest.mark.parametrize("version", ["0.5", "0.4"])
def test_kills_resumes_and_throttling_leave_what_a_disk_gets(proxy, tmp_path, version):
    vm.lazy(noise((6, 4, 300, 400)), axes="tzyx", spacing=0.5).save(tmp_path / "in.ome.tif")
    url, stored, requests = f"s3://bucket/é +{version}.ome.zarr", [], itertools.count(1)
    flags = [
        "--sigma",
        "1",
        "--memory",
        "8MB",
        "--device",
        "cpu",
        "--ome-zarr-version",
        version,
        "--resume",
    ]
    command("gaussian", tmp_path / "in.ome.tif", tmp_path / "disk.ome.zarr", *flags)
    enough = threading.Event()

    def throttle(method, path):
        if next(requests) % 4 == 0:
            return 503
        if method == "PUT" and ".zarr/0/" in path:
            if len(stored) >= limit:
                enough.set()
                return 503
            stored.append(path)
        return None

    proxy.fault = throttle
    line = list(map(str, [*COMMAND, "gaussian", tmp_path / "in.ome.tif", url, *flags]))
    for limit in (2, 5):  # noqa: B007 - the proxy reads it
        enough.clear()
        with subprocess.Popen(line, env=environment()) as process:
            while not enough.wait(0.05):
                assert process.poll() is None
            process.kill()
        with pytest.raises(vm.FileError, match="no Zarr image"):
            vm.open(url)
    limit = 10**6
    assert (
        "unfinished"
        in command("gaussian", tmp_path / "in.ome.tif", url, *flags[:-1], status=2).stderr
    )
    command("gaussian", tmp_path / "in.ome.tif", url, *flags)
    # Only a shard whose upload a kill cut off is sent again.
    assert len(stored) - len(set(stored)) <= 4 < len(stored)
    assert_equal_stores(url, tmp_path / "disk.ome.zarr")
    stored.clear()
    command("gaussian", tmp_path / "in.ome.tif", url, *flags)
    assert stored == []


def test_nothing_is_replaced_unasked_nor_an_input_ever(proxy, tmp_path):
    first, second = noise((2, 600, 500)), noise((20, 30))
    vm.save({"s3://bucket/a/b.zarr": first})
    with pytest.raises(vm.Error, match="overwrite"):
        vm.save({"s3://bucket/a/b.zarr": second})
    with pytest.raises(vm.InputError, match="still being read"):
        (vm.open("s3://bucket/a/b.zarr/1") + 1).save("s3://bucket/a/b.zarr", overwrite=True)
    vm.save({"s3://bucket/a/b.zarr/notes.zarr": second})
    with pytest.raises(vm.Error, match=r"more than the one image.*notes"):
        vm.save({"s3://bucket/a/b.zarr": second}, overwrite=True)
    assert_same(vm.open("s3://bucket/a/b.zarr").compute(), first)
    vm.save({"s3://bucket/c.zarr": first})
    vm.save({"s3://bucket/c.zarr": second}, overwrite=True)
    vm.save({tmp_path / "c.zarr": second})
    assert_equal_stores("s3://bucket/c.zarr", tmp_path / "c.zarr")
    with pytest.raises(vm.FileError, match="no Zarr image"):
        vm.open("s3://bucket/c.zarr/1")


def test_a_forked_child_reads_and_writes(proxy):
    found = python("""
        vm.configure(device="cpu")
        array = noise((3, 300, 300))
        vm.save({"s3://bucket/parent.zarr": array})
        image = vm.open("s3://bucket/parent.zarr")
        if not (child := os.fork()):
            image.save("s3://bucket/child.zarr")
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        report(status=status, same=np.array_equal(vm.open("s3://bucket/child.zarr"), array))
    """)
    assert found == {"status": 0, "same": True}


def test_a_profile_signs_and_no_secret_reaches_a_message(proxy, tmp_path, monkeypatch):
    lines = [f"{name.lower()} = {value}" for name, value in KEYS.items()]
    (tmp_path / "credentials").write_text(
        "\n".join(["[other]", "aws_access_key_id=x", "[lab]", *lines])
    )
    for name in KEYS:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    vm.save({"s3://bucket/signed.zarr": noise((5, 6))})
    secrets = {
        "AWS_ACCESS_KEY_ID": "hush1",
        "AWS_SECRET_ACCESS_KEY": "hush2",
        "AWS_SESSION_TOKEN": "hush3",
    }
    vm.save({tmp_path / "a.tif": noise((5, 6))})
    for arguments in (
        ["info", "s3://bucket/signed.zarr"],
        ["convert", tmp_path / "a.tif", "s3://bucket/d.zarr"],
    ):
        done = command(*arguments, status=2 if "info" in arguments else 1, **secrets)
        assert "the server answered 40" in done.stderr
        assert "hush" not in done.stdout + done.stderr
