"""Stage positions, optics and colours, from files, through operations and into outputs."""

import pickle

import numpy as np
import pytest

import voxelmill as vm
from support.checks import assert_same
from support.inputs import noise
from support.packages import package
from support.processes import command

tifffile = package("tifffile")
pytestmark = pytest.mark.usefixtures("cpu")

OPTICS = vm.Optics(na=1.3, immersion_index=1.46, modality="confocal", pinhole=1.2)


def facts(image):
    return (
        image.spacing,
        image.origin,
        image.channels,
        image.wavelengths,
        image.colors,
        image.optics,
    )


@pytest.fixture
def described():
    return vm.with_metadata(
        noise((2, 4, 20, 30)),
        axes="czyx",
        spacing=(2, 0.5, 0.25),
        origin={"y": -1000.5, "x": 30_000},
        channels=["a", "b"],
        optics=OPTICS,
        emission={"b": 600, "a": 520},
        colors=["green", "#FF7E00"],
    )


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif", "a.ome.zarr"])
def test_facts_follow_operations_into_every_output(described, tmp_path, name):
    result = vm.gaussian(described[::-1, :, 4:], 1) + 1
    assert (result.optics, result.colors) == (OPTICS, ("#FF7E00", "#00FF00"))
    assert (result.origin["y"], result.wavelengths[0].emission) == (-998.5, 600)
    result.save(tmp_path / name)
    assert (
        facts(vm.open(tmp_path / name))
        == facts(pickle.loads(pickle.dumps(result)))
        == facts(result)
    )


def test_other_programs_see_them(described, tmp_path):
    vm.save({tmp_path / "a.ome.tif": described, tmp_path / "a.tif": described})
    ome = package("ome_types").from_tiff(tmp_path / "a.ome.tif", validate=True)
    assert ome.instruments[0].objectives[0].lens_na == 1.3
    assert ome.images[0].objective_settings.refractive_index == 1.46
    assert ome.images[0].pixels.channels[1].color.as_rgb_tuple() == (255, 126, 0)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert [table[:, -1].tolist() for table in tiff.imagej_metadata["LUTs"]] == [
            [0, 255, 0],
            [255, 126, 0],
        ]


def test_the_command_describes_and_shows(tmp_path):
    vm.save({tmp_path / "a.ome.tif": noise((5, 6))})
    command(
        "with-metadata",
        tmp_path / "a.ome.tif",
        tmp_path / "b.ome.tif",
        "--optics",
        "NA=1.4, modality=Widefield",
    )
    assert vm.open(tmp_path / "b.ome.tif").optics == vm.Optics(na=1.4, modality="widefield")
    assert "na=1.4" in command("info", tmp_path / "b.ome.tif").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optics": {"n": 1}}, "some of na"),
        ({"optics": {"na": 14}}, "na up to 2"),
        ({"origin": 3}, "have a spacing"),
        ({"colors": "mauve"}, "or #rrggbb"),
        ({"emission": 0.5}, "in nm"),
    ],
)
def test_bad_facts_say_why(options, cause):
    with pytest.raises(vm.InputError, match=cause):
        vm.with_metadata(np.zeros((3, 3)), **options)


def test_the_time_step_comes_from_the_times_of_planes(tmp_path):
    planes = {"DeltaT": [10 + 2.5 * t + 0.1 * c for t in range(4) for c in range(2)]}
    metadata = {"axes": "TCYX", "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise((4, 2, 5, 6)), metadata=metadata)
    assert vm.open(tmp_path / "a.ome.tif").spacing == {"t": 2.5}


@pytest.mark.parametrize(
    ("name", "optics", "x"),
    [
        (
            "czi/CellDivision_T3_Z6_CH1_X300_Y200_DCV_ZSTD.czi",
            vm.Optics(1.2, 1.33, None, "widefield"),
            16977.153,
        ),
        ("czi/LLS7_small.czi", vm.Optics(1, 1.333, None, "light_sheet", None, 0.7), 0),
        ("nd2/example-zstack.nd2", vm.Optics(0.75, 1, None, "widefield"), 49481.8),
        (
            "lif/wavelength-sweep.lif",
            vm.Optics(1.3, 1.46, None, "confocal", 0.907591464242409),
            35266.8276465,
        ),
    ],
)
def test_real_files_state_their_optics_and_stage(sample, name, optics, x):
    image = vm.open(sample(f"formats/{name}"), scene=0)
    assert (image.optics, image.origin["x"]) == (optics, pytest.approx(x))


@pytest.mark.parametrize("rotate", [True, False])
@pytest.mark.parametrize("how", [{}, {"reverse": True}, {"objective": True}])
def test_a_deskewed_crop_lies_where_it_does_in_the_whole(how, rotate, tmp_path):
    z, y, x = np.ogrid[:60, :3, :70]
    bead = np.exp(-((z - 33) ** 2 + (x - 41) ** 2 + 0 * y) / 18)
    raw = vm.with_geometry(vm.lazy(bead), angle=31.5, step=0.2, pixel_size=0.1, skew="x", **how)

    def place(image):
        view = vm.deskew(image, rotate=rotate)
        pixels = view.compute()
        centre = [(pixels * at).sum() / pixels.sum() for at in np.indices(pixels.shape)]
        return [
            view.origin[axis] + view.spacing[axis] * at
            for axis, at in zip("zyx", centre, strict=True)
        ]

    staged = vm.with_metadata(raw, origin=(-400, 20, 7000))
    expected = pytest.approx(np.add(place(raw), (-400, 20, 7000)), abs=0.005)
    assert place(staged) == expected
    assert place(staged[11:53, :, 17:63]) == expected
    for name in ("a.ome.tif", "a.ome.zarr"):
        staged[11:53, :, 17:63].save(tmp_path / name)
        assert place(vm.open(tmp_path / name)) == expected


def test_columns_carry_channel_names_beside_their_numbers(described):
    table = vm.measure(np.ones((4, 20, 30), "uint8"), described, properties=["intensity_max"])
    assert list(table) == ["label", *(f"intensity_max-{end}" for end in "01ab")]
    assert_same(table["intensity_max-b"], table["intensity_max-1"])
