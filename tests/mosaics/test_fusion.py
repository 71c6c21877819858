"""Fusing, and mosaics in files and on the command line."""

import csv
import json
import pickle

import numpy as np
import pytest

import voxelmill as vm
from support import mosaics
from support.arrays import Duck
from support.checks import assert_same
from support.inputs import noise, random_slice
from support.processes import command


def crops(whole, random):
    """Boxes that overlap at random and cover the last three axes."""
    spans = []
    for length in whole.shape[-3:]:
        cut = int(random.integers(2, length - 2))
        spans.append([(0, cut + int(random.integers(3))), (cut - int(random.integers(3)), length)])
    boxes = [[spans[axis][n] for axis, n in enumerate(at)] for at in np.ndindex(2, 2, 2)]
    tiles = [whole[(..., *(slice(*span) for span in box))] for box in boxes]
    return tiles, [[span[0] for span in box] for box in boxes]


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64"])
def test_exact_crops_fuse_to_the_original_in_any_tiling(device, dtype, is_computed):
    random, whole = np.random.default_rng(0), noise((2, 2, 9, 30, 40), dtype)
    for blend in (None, "nearest", "max"):
        tiles, positions = crops(whole, random)
        tiles = [vm.lazy(tile, axes="tczyx") for tile in tiles]
        tiles = [tile[..., ::-1][..., ::-1] for tile in tiles] if is_computed else tiles
        fused = vm.fuse(vm.Mosaic(tiles, np.add(positions, -7.25)), blend=blend)
        with vm.using(device=device):
            assert_same(pickle.loads(pickle.dumps(fused)).compute(), whole)
            key = tuple(random_slice(random, length) for length in whole.shape)
            assert_same(fused[key].compute(), whole[key])


def test_fractions_are_interpolated_alike_in_every_tiling(cpu):
    tiles, _, true = mosaics.grid((2, 2), (20, 60, 70), is_clean=True)
    fused = vm.fuse(vm.Mosaic(tiles, true), shading=False)
    whole = fused.compute()
    with vm.using(memory="200KB"):
        assert_same(fused.compute(), whole)
        assert vm.last_run().tiles > 4
    assert_same(vm.fuse(vm.Mosaic([vm.lazy(tile) + 0 for tile in tiles], true)).compute(), whole)
    scene = mosaics.spots(np.random.default_rng(0), (60, 120), 1e-2)
    at = np.array([(0, 0), (0.4, 45.7)])
    pair = [mosaics.render(scene, place, np.array([60, 70]), 2.5) for place in at]
    found = vm.fuse(vm.Mosaic(pair, at)).compute()
    expected = mosaics.render(scene, at[0], np.array(found.shape), 2.5)
    assert np.abs(found - expected)[2:-2, :-2].max() < 0.01 * expected.max()


def test_exact_crops_stitch_to_the_original(cpu):
    whole = noise((300, 310))
    true = np.array([(0, 0), (0, 140), (130, 0), (130, 140)])
    tiles = [whole[y : y + 170, x : x + 170] for y, x in true]
    stage = true + np.array([(0, 0), (2.3, -3), (4, 1.5), (-1, 2)])
    assert_same(vm.stitch(vm.Mosaic(tiles, stage)).compute(), whole)


def test_constant_tiles_zeros_and_wedges_leave_no_line(cpu):
    fused = vm.fuse(vm.Mosaic([np.full((9, 9), 7.0)] * 2, [(0, 0), (0.3, 8.6)])).compute()
    np.testing.assert_allclose(fused, 7)
    pair = [np.zeros((1, 4), "uint8"), np.full((1, 4), 100, "uint8")]
    assert vm.fuse(vm.Mosaic(pair, [(0, 0), (0, 2)])).compute().tolist() == [
        [0, 0, 25, 75, 100, 100]
    ]
    raw = vm.with_geometry(
        np.full((40, 3, 20), 500, "uint16"), angle=30, step=0.2, pixel_size=0.1, skew="x"
    )
    view = vm.deskew(raw)
    fused = vm.fuse(vm.Mosaic([view, view], [(0, 0), (0, 50.5)])).compute()
    assert set(np.unique(fused)) == {0, 500}
    assert fused[1:-1, :, 25:110].min() == 500
    with pytest.raises(vm.InputError, match="Deskew the tiles first"):
        vm.Mosaic([raw], [(0, 0)])


def test_labels_keep_their_values(cpu):
    labels = vm.label(vm.lazy(np.eye(6, dtype=bool)))
    mosaic = vm.Mosaic([labels, labels], [(0, 0), (0.4, 3.4)])
    assert vm.fuse(mosaic).is_labels
    assert set(np.unique(vm.fuse(mosaic))) <= set(np.unique(labels))
    with pytest.raises(vm.InputError, match="nearest or max"):
        vm.fuse(mosaic, blend="smooth")


def test_a_block_of_a_huge_mosaic_reads_only_its_own_tiles(cpu):
    ducks = [Duck(np.broadcast_to(np.uint16(n), (500, 2048, 2048))) for n in range(2500)]
    fused = vm.fuse(vm.Mosaic(ducks, np.array(list(np.ndindex(50, 50))) * 2000))
    assert np.prod(fused.shape) * 2 > 1e13
    assert vm.plan(fused).tiles > 1000
    assert fused[7, 2500, 3990:4100].compute()[[0, -1]].tolist() == [51, 52]
    assert [n for n, duck in enumerate(ducks) if duck.reads] == [51, 52]


@pytest.mark.parametrize(
    ("second", "positions", "cause"),
    [
        (lambda a: vm.astype(a, "uint8"), (0, 8), "tile 1 is uint8, and tile 0 uint16"),
        (lambda a: a[:1], (0, 8), "has 1 channels"),
        (lambda a: vm.rename_channels(a, ["x", "y"]), (0, 8), "channels"),
        (lambda a: vm.with_metadata(a, spacing=2), (0, 8), "spacing"),
        (lambda a: a, (0, np.nan), "finite"),
        (lambda a: a, (0, 8e-6), "another unit"),
        (lambda a: a, (0, 8e3), "unit of their positions"),
        (lambda a: a, (0, 1, 2, 3), "a row of numbers"),
    ],
)
def test_bad_mosaics_are_refused_with_the_cause(second, positions, cause):
    first = vm.with_metadata(noise((2, 10, 10)), axes="cyx", spacing=1, channels=["DAPI", "GFP"])
    with pytest.raises(vm.InputError, match=cause):
        vm.stitch(vm.Mosaic([first, second(first)], [(0, 0), positions]))


@pytest.fixture
def folder(tmp_path):
    """Tiles that state their positions in µm."""
    tiles, stage, true = mosaics.grid((2, 3), (128, 128), overlap=0.25)
    (tmp_path / "in").mkdir()
    for number, (tile, at) in enumerate(zip(tiles, stage, strict=True)):
        image = vm.with_metadata(tile, spacing=0.5, origin=tuple(1000 + at / 2))
        image.save(tmp_path / f"in/é {number + 8}.ome.tif")
    return tmp_path / "in", stage, true


def test_positions_come_from_the_stage_a_grid_or_a_saved_list(cpu, folder, tmp_path):
    path, stage, true = folder
    assert_same(vm.open_mosaic(path).positions, stage + 2000.0)
    assert_same(vm.open_mosaic(path / "*.tif", grid=(2, 3), overlap=0.25).positions, stage)
    snake = vm.open_mosaic(path, grid=(2, 3), overlap=0.25, snake=True)
    assert_same(snake.positions, stage[[0, 1, 2, 5, 4, 3]])
    aligned = vm.align_tiles(path)
    assert mosaics.error(aligned.positions, true) < 0.1
    aligned.save(tmp_path / "a.txt")
    with pytest.raises(vm.Error, match="overwrite"):
        aligned.save(tmp_path / "a.txt")
    again = pickle.loads(pickle.dumps(vm.open_mosaic(tmp_path / "a.txt")))
    assert_same(again.positions, aligned.positions)
    assert vm.fuse(again).origin["x"] == pytest.approx(aligned.positions[:, 1].min() / 2)
    with pytest.raises(vm.InputError, match="input"):
        vm.fuse(again).save(path / "é 9.ome.tif", overwrite=True)
    (path / "é 9.ome.tif").unlink()
    with pytest.raises(vm.FileError, match="é 9"):
        vm.open_mosaic(tmp_path / "a.txt")
    with pytest.raises(vm.InputError, match="the 5 tiles that were found"):
        vm.open_mosaic(path, grid=(2, 3))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: (
            text.replace("; ", ";").replace(", ", " ,\t").replace("dim = ", "DIM=").encode()
        ),
        lambda text: (
            text.replace("dim = 2\n", "# a; b; c\n\n ;; \n").replace(")", ") # ok").encode()
        ),
    ],
)
def test_a_configuration_as_people_save_it(folder, saved):
    text = "dim = 2\né 8.ome.tif; ; (0, 0.5)\né 9.ome.tif; ; (9.6e1, -1)\n"
    path = folder[0] / "TileConfiguration.txt"
    path.write_bytes(saved(text))
    assert vm.open_mosaic(folder[0]).positions.tolist() == [[0.5, 0], [-1, 96]]
    path.write_text(text.replace("0.5", "0,5"), encoding="utf-8")
    with pytest.raises(vm.FileError, match=r"line 2.*decimal points"):
        vm.open_mosaic(path)


def test_the_command_writes_the_image_its_seams_and_its_positions(cpu, folder, tmp_path):
    out = tmp_path / "whole.ome.zarr"
    report = json.loads(command("stitch", folder[0], out, "--json").stdout)
    assert (report["tiles"], report["unmeasured"]) == (6, [])
    assert_same(vm.open(out).compute(), vm.stitch(folder[0]).compute())
    assert vm.open(out).spacing == {"y": 0.5, "x": 0.5}
    with (tmp_path / "whole.seams.csv").open(encoding="utf-8") as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["measured"] * 7
    assert (tmp_path / "whole.seams.png").read_bytes().startswith(b"\x89PNG")
    saved = vm.open_mosaic(tmp_path / "whole.positions.txt")
    assert_same(saved.positions, vm.align_tiles(folder[0]).positions)
    command("stitch", folder[0], folder[0] / "inside.ome.tif", "--keep-shading")
    assert len(vm.open_mosaic(folder[0]).tiles) == 6
    assert "exists" in command("stitch", folder[0], out, status=2).stderr
    shard = next(path for path in (out / "0/c").rglob("*") if path.is_file())
    shard.unlink()
    command("stitch", folder[0], out, "--resume", "--overwrite")
    assert_same(vm.open(out).compute(), vm.stitch(folder[0]).compute())
