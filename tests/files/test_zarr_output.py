"""OME-Zarr outputs as other programs see them, and finishing them after a kill."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

import voxelmill as vm
from support.checks import assert_same
from support.inputs import noise
from support.packages import package
from support.processes import command

zarr = package("zarr")

# Several shards. The budget keeps lanes few and blocks small, so that they finish one by one.
MOVIE = (12, 8, 256, 256)
FILTER = ["--radius", "z=1,y=4,x=4", "--device", "cpu", "--memory", "2MB"]


@pytest.mark.parametrize("version", ["0.5", "0.4"])
def test_zarr_reads_a_filtered_output(device, tmp_path, version):
    array, path = noise((2, 5, 70, 90), "uint16"), tmp_path / "résultat 1.ome.zarr"
    spacing = {"z": 2.0, "y": 0.25, "x": 0.25}
    image = vm.median(vm.lazy(array, axes="czyx", spacing=spacing), (0, 1, 1))
    with vm.using(memory="60KB"):
        image.save(path, ome_zarr_version=version)
    assert vm.last_run().tiles > 1
    group = zarr.open_group(path, mode="r")
    assert group.metadata.zarr_format == {"0.5": 3, "0.4": 2}[version]
    assert_same(group["0"][:], image.compute())
    again = vm.open(path)
    assert (again.axes, again.spacing) == ("czyx", spacing)
    assert_same(again.compute(), image.compute())


def test_convert_keeps_pixels_and_calibration(sample, tmp_path):
    source = sample("formats/czi/CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi")
    command("convert", source, tmp_path / "a.ome.zarr")
    command("convert", tmp_path / "a.ome.zarr", tmp_path / "b.ome.tif")
    first, last = vm.open(source), vm.open(tmp_path / "b.ome.tif")
    assert (last.axes, last.spacing) == (first.axes, pytest.approx(first.spacing))
    assert_same(last.compute(), first.compute())


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def shards_in(folder):
    # os.walk, since the folder may be renamed meanwhile.
    walked = os.walk(folder / "0")
    return [Path(root, name) for root, _, names in walked for name in names if name.isdigit()]


@pytest.fixture
def movie(tmp_path):
    vm.lazy(noise(MOVIE, "uint16"), axes="tzyx").save(tmp_path / "in.ome.tif")
    return tmp_path / "in.ome.tif"


def kill_after(shards, movie, output):
    arguments = ["median", movie, output, *FILTER, "--resume", "--quiet"]
    with subprocess.Popen([sys.executable, "-m", "voxelmill", *map(str, arguments)]) as process:
        partial = output.with_name(output.name + ".partial")
        while process.poll() is None and len(shards_in(partial)) < shards:
            time.sleep(0.001)
        process.kill()
    return partial


def test_resuming_after_kills_gives_the_uninterrupted_result(movie, tmp_path):
    whole = tmp_path / "whole.ome.zarr"
    command("median", movie, whole, *FILTER)
    skipped = 0
    for attempt in range(20):
        output = tmp_path / f"out{attempt}.ome.zarr"
        partial = kill_after(np.random.default_rng(attempt).integers(MOVIE[0] + 1), movie, output)
        finished = {p.relative_to(partial): p.stat().st_mtime_ns for p in shards_in(partial)}
        command("median", movie, output, *FILTER, "--resume")
        assert files_in(output) == files_in(whole)
        assert {name: (output / name).stat().st_mtime_ns for name in finished} == finished
        assert not partial.exists()
        skipped += len(finished)
    assert skipped > 0


def test_resume_skips_work_and_refuses_another_job(movie, tmp_path):
    output = tmp_path / "out.ome.zarr"
    partial = kill_after(MOVIE[0] // 2, movie, output)
    if not partial.exists():
        pytest.skip("the run ended before it could be killed")
    with pytest.raises(vm.FileError):
        vm.open(partial)
    assert "--resume" in command("median", movie, output, *FILTER, status=2).stderr
    other = command("median", movie, output, "--radius", "2", "--resume", status=2)
    assert "--overwrite" in other.stderr
    stamp = movie.stat()
    os.utime(movie, (0, 0))
    command("median", movie, output, *FILTER, "--resume", status=2)
    os.utime(movie, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))

    arguments = ["median", movie, output, *FILTER, "--resume", "--json"]
    planned = json.loads(command(*arguments, "--plan").stdout)
    assert json.loads(command(*arguments).stdout)["tiles"] < planned["tiles"]


def test_resume_notices_rewritten_chunks_of_its_input(cpu, tmp_path):
    source = zarr.create_array(tmp_path / "in.zarr", shape=(8, 8), chunks=(4, 4), dtype="uint8")
    source[:] = 1
    vm.open(tmp_path / "in.zarr").save(tmp_path / "out.zarr")
    vm.open(tmp_path / "in.zarr").save(tmp_path / "out.zarr", resume=True)
    assert vm.last_run().tiles == 0
    source[4:, 4:] = 2
    os.utime(tmp_path / "in.zarr/c/1/1", (0, 0))
    with pytest.raises(vm.Error, match="overwrite"):
        vm.open(tmp_path / "in.zarr").save(tmp_path / "out.zarr", resume=True)
    vm.open(tmp_path / "in.zarr").save(tmp_path / "out.zarr", resume=True, overwrite=True)
    assert_same(vm.open(tmp_path / "out.zarr").compute(), source[:])


def test_no_store_is_replaced_under_an_input_or_another_output(cpu, tmp_path):
    store = tmp_path / "cells.zarr"
    raw = zarr.open_group(store, mode="w").create_array("raw", shape=(8, 8), dtype="uint8")
    raw[:] = 7
    before, ones = files_in(store), np.ones((8, 8), "uint8")
    for outputs in (
        {store: vm.lazy(raw)[:2]},
        {store: da.from_zarr(raw) + 1},
        {store / "top.tif": ones, store: ones},
        {store / "raw" / "top.tif": vm.open(store / "raw")},
    ):
        with pytest.raises(vm.InputError, match=r"an input|lies inside"):
            vm.save(outputs, overwrite=True)
        assert files_in(store) == before


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16", "float32", "int64"])
def test_the_default_codec_is_blosc_with_a_checksum(tmp_path, dtype):
    array, path = noise((3, 301, 275), dtype), tmp_path / "a.ome.zarr"
    vm.lazy(array).save(path)
    stored = zarr.open_array(path / "0", mode="r")
    assert [codec.to_dict()["name"] for codec in stored.compressors] == ["blosc", "crc32c"]
    assert_same(stored[:], array)
    shard = shards_in(path)[0]
    damaged = bytearray(shard.read_bytes())
    damaged[40] ^= 1
    shard.write_bytes(damaged)
    with pytest.raises(vm.FileError, match="checksum"):
        vm.open(path).compute()


def test_a_run_that_began_with_zstd_resumes_with_it(movie, tmp_path):
    path = tmp_path / "a.ome.zarr"
    vm.open(movie).save(path, compression="zstd")
    whole = files_in(path)
    shards_in(path)[0].unlink()
    vm.open(movie).save(path, resume=True)
    assert files_in(path) == whole


def test_the_pyramid_is_the_same_with_and_without_room_for_its_halves(tmp_path):
    image = vm.lazy(noise((70, 600, 700), "uint16"), spacing=1)
    image.save(tmp_path / "roomy.zarr")
    with vm.using(device="cpu", host_memory="40MB"):
        image.save(tmp_path / "tight.zarr")
    assert files_in(tmp_path / "tight.zarr") == files_in(tmp_path / "roomy.zarr")
