"""Mosaics from makers' files, light-sheet tiles and BigStitcher, and what a stage and a lens do."""

import struct
import xml.etree.ElementTree as ET

import numpy as np
import pytest
import scipy.ndimage

import voxelmill as vm
from support import formats, lattice, mosaics
from support.checks import assert_same, assert_tiles_agree
from support.inputs import noise
from support.packages import package

STAGE = [(0, 0), (0, 30), (18, 0), (18, 30)]
TILES = noise((4, 2, 3, 22, 38))


def assert_tiles(mosaic, tmp_path):
    mosaic.save(tmp_path / "saved.txt")
    mosaic.save(tmp_path / "saved.xml")
    for each in (mosaic, *(vm.open_mosaic(tmp_path / f"saved.{end}") for end in ("txt", "xml"))):
        assert_same(np.stack([tile.compute() for tile in each.tiles]), TILES)
        np.testing.assert_allclose((each.positions - each.positions[0])[:, 1:], STAGE, atol=1e-6)


@pytest.mark.parametrize("compression", ["uncompressed:", "zstd1:"])
def test_the_tiles_of_a_czi_mosaic(cpu, tmp_path, compression):
    czi, path = package("pylibCZIrw.czi"), tmp_path / "a.czi"
    with czi.create_czi(str(path), compression_options=compression) as writer:
        for scene, c, z, tile in np.ndindex(2, 2, 3, 4):
            y, x = STAGE[tile]
            pixels = TILES[tile, c, z] * np.uint16(scene)
            writer.write(pixels, (x + 200 * scene - 7, y + 5), {"C": c, "Z": z}, scene=scene)
        writer.write_metadata(scale_x=1e-7, scale_y=1e-7, scale_z=5e-7)
    with pytest.raises(vm.InputError, match="Choose one with scene"):
        vm.open_mosaic(path)
    assert_tiles(vm.open_mosaic(path, scene=1), tmp_path)


def test_a_mosaic_has_the_scene_number_of_its_joined_image(cpu, sample):
    path = sample("formats/czi/S3_1Pos_2Mosaic_T1_Z1_CH1.czi")
    assert vm.fuse(vm.open_mosaic(path, scene=2)).shape == vm.open(path, scene=2).shape
    with pytest.raises(vm.InputError, match="Choose one with scene"):
        vm.open_mosaic(path, scene=1)


def test_a_real_czi_mosaic_has_the_pixels_of_the_joined_image(cpu, sample):
    path = sample("formats/czi/S3_1Pos_2Mosaic_T1_Z1_CH1.czi")
    fused = vm.fuse(vm.open_mosaic(path, scene=0), blend="nearest").compute()
    joined = vm.open(path, scene=0).compute()
    assert fused.shape == joined.shape
    assert (fused == joined).mean() > 0.85


def test_the_tiles_of_a_lif_mosaic(cpu, tmp_path):
    sides = [(1, 38, 2), (2, 22, 76), (3, 3, 2 * 1672), (10, 4, 6 * 1672)]
    dimensions = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{n}" Origin="0" '
        f'Length="{(n - 1) * 1e-6}" Unit="{"m" * (axis < 10)}" BytesInc="{step}"/>'
        for axis, n, step in sides
    )
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" BytesInc="{1672 * c}"/>'
        for c in range(2)
    )
    places = "".join(
        f'<Tile FieldX="{n % 2}" FieldY="{n // 2}" PosX="{0.01 + x * 1e-6}" '
        f'PosY="{0.02 + y * 1e-6}"/>'
        for n, (y, x) in enumerate(STAGE)
    )
    pixels = TILES.swapaxes(1, 2).tobytes()
    xml = f"""<LMSDataContainerHeader Version="2"><Element Name="p"><Data/><Children>
        <Element Name="scan"><Data><Image><ImageDescription><Channels>{channels}</Channels>
        <Dimensions>{dimensions}</Dimensions></ImageDescription>
        <Attachment Name="TileScanInfo" FlipX="0" FlipY="0" SwapXY="0">{places}</Attachment>
        </Image></Data><Memory Size="{len(pixels)}" MemoryBlockID="M1"/></Element>
        </Children></Element></LMSDataContainerHeader>"""
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 18, 0x2A, len(pixels), 0x2A, 2) + "M1".encode("utf-16-le")
    (tmp_path / "a.lif").write_bytes(header + block + pixels)
    assert_same(vm.open(tmp_path / "a.lif").compute()[..., -22:, -38:], TILES[3])
    assert_tiles(vm.open_mosaic(tmp_path / "a.lif"), tmp_path)


def test_a_bigstitcher_project_keeps_all_else_when_its_tiles_move(cpu, tmp_path):
    path = tmp_path / "a.xml"
    formats.write_bdv(path, [noise((2, 2, 4, 20, 110))] * 2, "n5")
    path.write_text(path.read_text().replace("</SpimData>", "<Own a='1'/></SpimData>"))
    mosaic = vm.open_mosaic(path)
    mosaic.positions[1] += (1.5, -2, 3.25)
    (tmp_path / "out").mkdir()
    mosaic.save(tmp_path / "out/b.xml")
    again = vm.open_mosaic(tmp_path / "out/b.xml")
    np.testing.assert_allclose(again.positions, mosaic.positions)
    assert_same(again.tiles[1].compute(), mosaic.tiles[1].compute())
    root = ET.parse(tmp_path / "out/b.xml").getroot()
    assert root.find("Own").get("a") == "1"
    assert {view[0].findtext("Name") for view in root.iter("ViewRegistration")} == {
        "Stitching Transform"
    }


def scanned(scene, position, shape=(90, 90, 50)):
    """The raw stack of spots, given in pixels from the coverslip, that a Janelia scan records."""
    (z, y, x), angle = (scene[0] - position).T, np.radians(31.5)
    along = (26 - z) / np.sin(angle)
    places = np.column_stack([(x - along * np.cos(angle)) / (0.3 / 0.104), y, along])
    return np.uint16(100 + mosaics.render((places, scene[1]), np.zeros(3), np.array(shape)))


@pytest.fixture
def janelia(tmp_path):
    scene = mosaics.spots(np.random.default_rng(0), np.array([30, 180, 560]), 1.2e-3)
    true = np.array([(0, 0, 0), (0.4, 1.3, 230.6), (-0.7, 79.2, 1.5), (0.2, 82.4, 235.1)])
    (tmp_path / "in").mkdir()
    for tile, at in enumerate(true):
        suffix = f"_{tile % 2:03}x_{tile // 2:03}y_000z_0000t.tif"
        name = lattice.stack_name(0, 0).replace(".tif", suffix)
        lattice.write_stack(tmp_path / "in" / name, scanned(scene, at))
    (tmp_path / "in/cell_Settings.txt").write_text(lattice.settings_text(planes=90))
    return tmp_path / "in", true[[0, 2, 1, 3]]


def test_janelia_tiles_are_placed_by_name_and_deskewed(cpu, janelia, tmp_path):
    folder, true = janelia
    aligned = vm.align_tiles(folder)
    assert mosaics.error(aligned.positions, true) < 0.05
    vm.lattice(folder, tmp_path / "out", stitch=True, quiet=True)
    ours, direct = vm.open(tmp_path / "out/coverslip.ome.zarr"), vm.stitch(folder)
    np.testing.assert_array_equal(ours.compute().squeeze(), direct.compute().squeeze())
    assert vm.open(tmp_path / "out").shape == ours.shape
    assert (tmp_path / "out/coverslip.seams.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out/coverslip.seams.csv").read_text().count(",measured,") >= 4
    with pytest.raises(vm.InputError, match="only one channel"):
        vm.lattice(folder, tmp_path / "no", align_channels=True, quiet=True)
    assert not (tmp_path / "no").exists()
    with pytest.warns(vm.QualityWarning, match="no overlap"):
        vm.lattice(folder, tmp_path / "apart", stitch=True, overlap=0, dtype="int32", quiet=True)
    apart = vm.open(tmp_path / "apart/coverslip.ome.zarr")
    assert apart.dtype == np.int32
    assert apart.shape[-1] > ours.shape[-1]


def test_deconvolved_tiles_are_stitched_in_one_interpolation(cpu, janelia, tmp_path):
    lattice.write_bead(janelia[0] / "PSF", 0)
    options = {"iterations": 1, "background": 100, "outputs": "mip_z", "one_store": True}
    with pytest.warns(vm.AdjustmentWarning, match="PSF was resampled"):
        vm.lattice(janelia[0], tmp_path / "out", stitch=True, quiet=True, **options)
    ours = vm.open(tmp_path / "out").compute()
    np.testing.assert_array_equal(ours, vm.stitch(tmp_path / "out/deconvolved").compute())
    assert not (tmp_path / "out/coverslip").exists()
    rois = lattice.write_rois(tmp_path / "rois.zip", {"cell": (0, 0, 9, 9)})
    with pytest.raises(vm.InputError, match="whole tiles"):
        vm.lattice(janelia[0], tmp_path / "no", stitch=True, rois=rois, quiet=True)
    with pytest.raises(vm.InputError, match="in place of skewed"):
        vm.lattice(janelia[0], tmp_path / "no", **options | {"outputs": "skewed"})


def test_a_deskewed_tile_is_interpolated_once(device):
    raw = np.broadcast_to(np.float32(noise((1, 40, 12))), (30, 40, 12))
    tile = vm.deskew(vm.lazy(raw), angle=30, step=0.3, pixel_size=0.15, skew="y")
    fused = assert_tiles_agree(vm.fuse(vm.Mosaic([tile] * 2, [(0, 0, 0), (0.25, 0.4, 12)])))
    twice = vm.fuse(vm.Mosaic([tile + 0] * 2, [(0, 0, 0), (0.25, 0.4, 12)])).compute()
    inner = np.s_[4:-4, 38:56, 12:]
    # A second, cubic interpolation overshoots.
    assert fused[inner].min() >= raw.min()
    assert fused[inner].max() <= raw.max()
    assert not np.allclose(fused[inner], twice[inner])
    assert_same(fused[..., :12], tile.compute())


def test_a_distorting_lens_is_found_and_taken_out(cpu, tmp_path):
    random, side = np.random.default_rng(0), 320
    scene = 50 + mosaics.render(
        mosaics.spots(random, np.array([900, 900]), 8e-3), np.zeros(2), np.array([900, 900]), 2
    )
    scene = scipy.ndimage.spline_filter(scene)
    stage = np.array(list(np.ndindex(3, 3))) * 256 + 30
    true = stage + random.uniform(-2, 2, stage.shape)
    pixels = np.indices((side, side), float)
    middle = (pixels + 0.5) / side * 2 - 1
    seen = pixels + 1.5 * middle * ((middle**2).sum(0) - 1.14)
    for tile, at in enumerate(true):
        light = scipy.ndimage.map_coordinates(scene, seen + at[:, None, None], prefilter=False)
        vm.lazy(np.uint16(random.poisson(light.clip(0)))).save(tmp_path / f"{tile}.tif")
    aligned = vm.align_tiles(vm.open_mosaic(tmp_path, grid=(3, 3), overlap=0.2))
    assert mosaics.error(aligned.positions, true) < 0.25
    assert aligned.seams["correlation"].min() > 0.97
    aligned.save(tmp_path / "a.txt")
    assert_same(vm.fuse(tmp_path / "a.txt").compute(), vm.fuse(aligned).compute())


def test_an_empty_tile_shares_the_backlash_of_its_row(cpu):
    random, shape = np.random.default_rng(0), np.array([128, 128])
    stage = np.array(list(np.ndindex(4, 4))) * 100.0
    true = stage + np.outer(stage[:, 0] % 200 > 0, (0, 4))
    scene = mosaics.spots(random, np.array([440, 440]), 8e-3)
    tiles = [
        random.poisson(50 + mosaics.render(scene, at, shape) * (n != 7))
        for n, at in enumerate(true)
    ]
    with pytest.warns(vm.QualityWarning, match="tile 7"):
        found = vm.align_tiles(vm.Mosaic(tiles, stage)).positions
    assert np.abs(found - found[0] - true).max() < 0.2


@pytest.mark.parametrize("blend", ["smooth", "max"])
def test_blending_agrees_between_devices_and_tilings(device, blend):
    tiles, _, true = mosaics.grid((2, 3), (3, 96, 96), overlap=0.25)
    fused = vm.fuse(vm.Mosaic(tiles, true), blend=blend, shading=True)
    ours = assert_tiles_agree(fused, 0.5)
    with vm.using(device="cpu"):
        np.testing.assert_allclose(ours, fused.compute(), atol=1, rtol=2e-3)


def test_hundreds_of_computed_tiles_fuse(device):
    whole = noise((200, 200))
    places = np.array(list(np.ndindex(16, 16))) * 12
    tiles = [vm.maximum(vm.lazy(whole[y : y + 20, x : x + 20]), 0) ^ 1 for y, x in places]
    assert_same(vm.fuse(vm.Mosaic(tiles, places)).compute(), whole ^ 1)


def test_shading_is_estimated_from_planes_with_one_object_in_all(cpu):
    random, shape = np.random.default_rng(0), np.array([128, 160])
    flat, same = mosaics.flat_field(shape), (shape[None] / 2, np.array([400.0]))
    light = [
        random.uniform(100, 300)
        + mosaics.render(mosaics.spots(random, shape, 2e-3), np.zeros(2), shape)
        + mosaics.render(same, np.zeros(2), shape, 7)
        for _ in range(24)
    ]
    found = vm.estimate_shading(100 + random.poisson(light * flat), background=100).compute()
    np.testing.assert_allclose((found - 100) / 1000, flat, rtol=0.02)


def test_a_pipeline_stitches_its_input(cpu, tmp_path):
    tiles, stage, _ = mosaics.grid((2, 2), (128, 128), overlap=0.25)
    (tmp_path / "tiles").mkdir()
    for n, (tile, at) in enumerate(zip(tiles, stage, strict=True)):
        vm.with_metadata(tile, spacing=1, origin=tuple(at)).save(tmp_path / f"tiles/{n}.ome.tif")
    (tmp_path / "p.toml").write_text("""version = 1
        input = { stitch = true }
        steps.a = { operation = "median", radius = 1, output = "{name}.ome.tif" }
    """)
    vm.run(tmp_path / "p.toml", tmp_path / "tiles", tmp_path / "out")
    assert_same(
        vm.open(tmp_path / "out/tiles.ome.tif").compute(),
        vm.median(vm.stitch(tmp_path / "tiles"), 1).compute(),
    )
    again = vm.run(tmp_path / "p.toml", tmp_path / "tiles", tmp_path / "out", resume=True)
    assert [each.status for each in again.inputs] == ["skipped"]
