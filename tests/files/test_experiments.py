"""Folders whose names lay out time, channel, depth, wells and fields."""

import csv
import pickle

import numpy as np
import pytest

import voxelmill as vm
from support import lattice
from support.checks import assert_same
from support.inputs import noise
from support.packages import package
from support.processes import command

tifffile = package("tifffile")
pytestmark = pytest.mark.usefixtures("cpu")

MOVIE = noise((3, 2, 4, 6, 7))


def write(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, array, photometric="minisblack", **({"metadata": None} | options))


def write_planes(folder, name, movie=MOVIE):
    for t, c, z in np.ndindex(movie.shape[:3]):
        write(folder / name(t, c, z), movie[t, c, z])


@pytest.mark.parametrize(
    "name",
    [
        lambda t, c, z: f"cell_t{t:03}_Ch{c + 1}_z{z}.tif",
        lambda t, c, z: f"my cell 7 - Z={z} C={c} T={t + 9}.TIF",
        lambda t, c, z: f"img_channel{c:03}_position000_time{t:09}_z{z:03}.tif",
        lambda t, c, z: f"x_T{t + 1:04}F001L01A0{c + 1}Z{z + 1:02}C0{c + 1}.tif",
        lambda t, c, z: f"a_z_{z / 2 - 1}_{488 + 73 * c}nm_time_{t}.ome.tif",
        lambda t, c, z: f"r02c03f01p{z + 1:02}-ch{c + 1}sk{t + 1}fk1fl1.tiff",
        lambda t, c, z: f"TimePoint_{t + 1}/ZStep_{z + 1}/p_B02_w{c + 1}.tif",
    ],
)
def test_names_as_instruments_and_people_write_them(tmp_path, name):
    write_planes(tmp_path, name)
    image = vm.open(tmp_path)
    assert image.axes == "tczyx"
    assert_same(pickle.loads(pickle.dumps(image)).compute(), MOVIE)


def test_stains_and_minutes_in_names_become_channels_and_a_time_step(tmp_path):
    write_planes(tmp_path, lambda t, c, z: f"a_{['Cy5', 'DAPI'][c]}_{5 * t}min_z{z}.tif")
    image = vm.open(tmp_path)
    assert (image.channels, image.spacing) == (("Cy5", "DAPI"), {"t": 300})
    assert_same(image.compute(), MOVIE)


def test_a_template_says_what_bare_numbers_count(tmp_path):
    write_planes(tmp_path, lambda t, c, z: f"{t}/img_{z}_{['a', 'b'][c]}.tif")
    image = vm.open(tmp_path / "{t}" / "img_{z}_{c}.tif")
    assert image.channels == ("a", "b")
    assert_same(image.compute(), MOVIE)
    command("convert", tmp_path / "{t}" / "*_{z}_{c}.tif", tmp_path / "a.ome.tif")
    assert_same(vm.open(tmp_path / "a.ome.tif").compute(), MOVIE)
    with pytest.raises(vm.FileError, match="same place"):
        vm.open(tmp_path / "{t}" / "img_{z}_*.tif")
    with pytest.raises(vm.FileError, match="no file matches"):
        vm.open(tmp_path / "other_{t}.tif")


def test_a_missing_file_is_never_skipped(tmp_path):
    write_planes(tmp_path, lambda t, c, z: f"a_t{t}_c{c}_z{z}.tif")
    (tmp_path / "a_t2_c1_z3.tif").unlink()
    with pytest.raises(vm.FileError, match=r"7 of its 8.*incomplete"):
        vm.open(tmp_path)
    with pytest.warns(vm.AdjustmentWarning, match="2 of its 3"):
        image = vm.open(tmp_path, incomplete=True)
    assert_same(pickle.loads(pickle.dumps(image)).compute(), MOVIE[:2])
    for path in tmp_path.glob("*_z1.tif"):
        path.unlink()
    with pytest.raises(vm.FileError, match="along z: 0 is followed by 2"):
        vm.open(tmp_path, incomplete=True)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_file_that_was_cut_short_gives_its_whole_timepoints(tmp_path, kind):
    movie, path = noise((5, 2, 40, 50)), tmp_path / "a.tif"
    if kind == "imagej":
        write(path, movie, imagej=True, metadata={"axes": "TCYX"})
    else:
        with tifffile.TiffWriter(path, ome=False) as tiff:
            xml = tifffile.OmeXml()
            xml.addimage(movie.dtype, movie.shape, (10, 1, 1, 40, 50, 1), axes="TCYX")
            for number, plane in enumerate(movie.reshape(-1, 40, 50)):
                tiff.write(plane, description=None if number else xml.tostring(), metadata=None)
    path.write_bytes(path.read_bytes()[:31_000])
    with pytest.raises(vm.FileError, match="truncated"):
        vm.open(path)
    with pytest.warns(vm.AdjustmentWarning, match="3 of its 5"):
        assert_same(vm.open(path, incomplete=True).compute(), movie[:3])
    command("convert", path, tmp_path / "b.ome.tif", "--incomplete")
    assert_same(vm.open(tmp_path / "b.ome.tif").compute(), movie[:3])


def test_a_real_czi_that_was_cut_short(sample, tmp_path):
    source = sample("formats/czi/CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi")
    data = source.read_bytes()
    (tmp_path / "a.czi").write_bytes(data[: data.rindex(b"ZISRAWSUBBLOCK") + 500])
    with pytest.raises(vm.FileError, match="incomplete=True"):
        vm.open(tmp_path / "a.czi")
    with pytest.warns(vm.AdjustmentWarning, match="2 of its 3"):
        assert_same(
            vm.open(tmp_path / "a.czi", incomplete=True).compute(), vm.open(source)[:2].compute()
        )


def test_wells_are_told_from_channels(tmp_path):
    for number, names in enumerate([("plate_C01", "plate_C02"), ("a_C01", "a_D01")]):
        for name in names:
            write(tmp_path / str(number) / f"{name}.tif", MOVIE[0, 0, 0])
        assert vm.scenes(tmp_path / str(number)) == [name[-3:] for name in names]
        assert vm.open(tmp_path / f"{number}/*.tif", axes="tyx").shape == (2, 6, 7)
    for name in ("a_C01", "a_C02"):
        write(tmp_path / "2" / f"{name}.tif", MOVIE[0, 0, 0])
    assert vm.open(tmp_path / "2").axes == "cyx"


@pytest.fixture
def plate(tmp_path):
    """Each field has as many objects as its number."""
    for well in ("B07", "C10", "C02"):
        for field in (1, 2):
            plane = np.zeros((20, 30), "uint16")
            plane[5, 4 : 4 + 6 * field : 6] = 500
            for c, stain in enumerate(["DAPI", "Cy5"]):
                write(tmp_path / f"in/x_{well}_s{field}_w{c + 1}{stain}.tif", plane + c)
    write(tmp_path / "in/x_B07_s1_w1_thumb.tif", plane[:5])
    return tmp_path / "in"


def test_a_plate_gives_one_table_that_names_wells_fields_and_channels(plate, tmp_path):
    (tmp_path / "p.toml").write_text("""version = 1
        [steps.dapi]
        operation = "slice"
        c = 0
        [steps.objects]
        operation = "label"
        [steps.table]
        operation = "measure"
        intensity = "input"
        properties = ["intensity_mean"]
        output = "all.csv"
    """)
    command("run", tmp_path / "p.toml", plate, "--out", tmp_path / "out")
    with (tmp_path / "out/all.csv").open() as file:
        rows = list(csv.DictReader(file))
    places = [(well, field) for well in ("B07", "C02", "C10") for field in "122"]
    assert [(row["well"], row["field"]) for row in rows] == places
    assert {(row["intensity_mean-1"], float(row["intensity_mean-Cy5"])) for row in rows} == {
        ("501.0", 501)
    }


def test_the_outputs_of_a_plates_folder_are_named_by_well_and_field(plate, tmp_path):
    command("label", plate, tmp_path / "out/{name}.ome.tif")
    command("label", plate, tmp_path / "out/all.ome.tif")
    for stem in ("in", "all"):
        files = sorted(tmp_path.glob(f"out/{stem}_*"))
        assert [file.name for file in files] == [
            f"{stem}_{well}_f{field}.ome.tif" for well in ("B07", "C02", "C10") for field in (1, 2)
        ]
        assert [vm.open(file)[0].compute().max() for file in files] == [1, 2] * 3
    assert (tmp_path / "out/voxelmill-report.html").exists()


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_plate_is_written_as_an_ome_zarr_plate(plate, tmp_path, version):
    out = tmp_path / "plate.ome.zarr"
    command("convert", plate, out / "{well}", "--ome-zarr-version", version)
    assert vm.scenes(out) == [
        f"{well}/{field}" for well in ("B/7", "C/2", "C/10") for field in (1, 2)
    ]
    assert_same(
        vm.open(out, scene="C/10/2").compute(), vm.open(plate, scene="C10 field 2").compute()
    )
    vm.lazy(MOVIE[0, 0, 0]).save(out / "A/3/0")
    models = package(f"ome_zarr_models.v{version.replace('.', '')}.hcs")
    model = models.HCS.from_zarr(package("zarr").open_group(out, mode="r"))
    listed = (model.attributes if version == "0.4" else model.ome_attributes).plate
    assert [
        f"{listed.rows[w.rowIndex].name}/{listed.columns[w.columnIndex].name}" for w in listed.wells
    ] == ["A/3", "B/7", "C/2", "C/10"]


def test_a_janelia_folder_and_what_lattice_makes_of_it(tmp_path):
    folder = lattice.write_series(tmp_path / "cell", timepoints=3)
    image = vm.open(folder)
    assert (image.axes, image.geometry) == ("tczyx", vm.Geometry(31.5, 0.3, "x"))
    assert image.spacing == pytest.approx({"t": 0.9, "z": 0.3, "y": 0.104, "x": 0.104})
    assert [light.excitation for light in image.wavelengths] == [488, 560]
    assert_same(
        image.compute(), np.array([[lattice.stack(t, c) for c in (0, 1)] for t in range(3)])
    )
    (tmp_path / "p.toml").write_text(
        'version = 1\n[steps.a]\noperation = "deskew"\noutput = "{name}.ome.zarr"'
    )
    command("run", tmp_path / "p.toml", folder, "--out", tmp_path / "piped")
    piped = vm.open(tmp_path / "piped/cell.ome.zarr")
    vm.lattice(folder, tmp_path / "out", one_store=True, dtype=piped.dtype, quiet=True)
    for name in ("", "coverslip", "coverslip.ome.zarr"):
        again = vm.open(tmp_path / "out" / name)
        assert (again.axes, again.geometry) == ("tczyx", piped.geometry)
        assert again.spacing == pytest.approx(piped.spacing)
        assert_same(again.compute(), piped.compute())
    assert vm.open(tmp_path / "out/mip_z.ome.zarr").axes == "tcyx"


def touch(folder, names):
    """Each file's pixels are its place in `names`."""
    for number, name in enumerate(names.split()):
        write(folder / f"{name}.tif", np.full((6, 7), number, "uint8"))


def test_a_field_that_lacks_a_channel_is_refused_and_the_others_open(plate):
    (plate / "x_C02_s1_w1DAPI.tif").unlink()
    with pytest.raises(vm.FileError, match="C02 field 1 has 1 of the 2 channels"):
        vm.open(plate, scene="C02 field 1")
    assert vm.open(plate, scene="C02 field 2").axes == "cyx"


def test_numbered_specimens_are_never_merged(tmp_path):
    touch(tmp_path / "a", "mouse1_DAPI mouse2_GFP")
    with pytest.raises(vm.FileError, match="not one"):
        vm.open(tmp_path / "a")
    touch(tmp_path / "b", "embryo1_t0_c0 embryo1_t0_c1 embryo7_t1_c0 embryo7_t1_c1")
    assert vm.scenes(tmp_path / "b") == ["embryo1", "embryo7"]


@pytest.mark.parametrize("names", ["img-001 img-002 img-003", "z_-2 z_-1 z_0", "z-1 z0 z1"])
def test_a_template_tells_a_dash_from_a_minus(tmp_path, names):
    touch(tmp_path, names)
    assert vm.open(tmp_path / "*{z}.tif")[:, 0, 0].compute().tolist() == [0, 1, 2]


def test_times_may_be_uneven_and_exposures_are_no_times(tmp_path):
    touch(tmp_path / "a", " ".join(f"a_{t}min_c{c}" for t in (0, 5, 30) for c in (0, 1)))
    image = vm.open(tmp_path / "a")
    assert (image[..., 0, 0].compute().tolist(), image.spacing) == ([[0, 1], [2, 3], [4, 5]], {})
    touch(tmp_path / "b", "a_DAPI_100ms a_GFP_200ms")
    assert vm.open(tmp_path / "b").channels == ("DAPI", "GFP")
    touch(tmp_path / "c", " ".join(f"a_t{t}_c{c}" for t in (0, 1, 5) for c in (0, 1)))
    with pytest.raises(vm.FileError, match="incomplete=True"):
        vm.open(tmp_path / "c")
    assert vm.open(tmp_path / "c", incomplete=True).shape == (3, 2, 6, 7)


def test_a_sequence_whose_last_file_is_empty(tmp_path):
    touch(tmp_path, "a_t0 a_t1 a_t2")
    (tmp_path / "a_t3.tif").touch()
    with pytest.warns(vm.AdjustmentWarning, match="3 of its 4"):
        assert vm.open(tmp_path, incomplete=True)[:, 0, 0].compute().tolist() == [0, 1, 2]


def test_the_positions_of_planes_give_the_step(tmp_path):
    for c, z in np.ndindex(2, 4):
        position = {"PositionZ": [7 + 0.3 * z], "PositionZUnit": ["µm"]}
        metadata = {"axes": "YX", "PhysicalSizeZ": 1, "Plane": position}
        write(tmp_path / f"a_c{c}_z{z}.ome.tif", MOVIE[0, c, z], metadata=metadata)
    assert vm.open(tmp_path).spacing == pytest.approx({"z": 0.3})


def test_one_store_replaces_nothing_unasked(tmp_path):
    folder, store = (
        lattice.write_series(tmp_path / "cell", timepoints=2),
        tmp_path / "out/mip_z.ome.zarr",
    )
    store.parent.mkdir()
    vm.save({store: MOVIE[0, 0, 0]})
    with pytest.raises(vm.Error, match="overwrite"):
        vm.lattice(folder, store.parent, one_store=True, resume=True, quiet=True)
    assert_same(vm.open(store).compute(), MOVIE[0, 0, 0])
    vm.lattice(folder, store.parent, one_store=True, resume=True, overwrite=True, quiet=True)
    assert vm.open(store).axes == "tcyx"


def test_a_folder_without_images_names_its_folders_that_have_some(tmp_path):
    write(tmp_path / "control/a.tif", MOVIE[0, 0, 0])
    write(tmp_path / "treated/Pos0/a.tif", MOVIE[0, 0, 0])
    (tmp_path / "notes").mkdir()
    with pytest.raises(vm.FileError, match=r"have some: control, treated\. Give one"):
        vm.open(tmp_path)
