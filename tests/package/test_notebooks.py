"""What notebooks show of images, plans, runs and devices."""

import base64
import dataclasses
import io
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
import tifffile

import voxelmill as vm
from support.arrays import Duck, virtual
from support.inputs import noise
from support.packages import package
from support.processes import TIMEOUT, environment, python

pytestmark = pytest.mark.usefixtures("cpu")

MARKUP = "<b>&amp;\"'$x$"


def rows_of(thing):
    """The text of each cell. Parsing as XML fails on anything that was left unescaped."""
    tree = ElementTree.fromstring(re.sub("<img .*?>", "", thing._repr_html_()))
    return [["".join(cell.itertext()) for cell in row] for row in tree.iter("tr")]


def picture_of(image):
    found = re.search('base64,(.*?)"', image._repr_html_())
    return found and np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(found[1]))))


def test_an_image_shows_its_axes_and_steps():
    raw = vm.lazy(noise((3, 8, 20, 30)), axes="tzyx", spacing={"t": 2, "y": 0.5, "x": 0.5})
    rows = rows_of(vm.median(raw[:, :, 4:], 2) - raw[:, :, 4:])
    assert rows[0] == ["voxelmill.Image", "3 × 8 × 16 × 30 int32, 46.1 kB once computed"]
    for row in (
        ["t", "3", "2 s", "0 s"],
        ["z", "8", "", ""],
        ["y", "16", "0.5 µm", "2 µm"],
        ["1", "numpy array, 3 × 8 × 20 × 30 uint16"],
        ["2", "slice(y=4:)"],
        ["3", "median(radius=2)"],
        ["4", "slice(step 1, y=4:)"],
    ):
        assert row in rows


def test_a_long_chain_is_shortened():
    image = vm.lazy(noise((4, 4)))
    for _ in range(40):
        image = vm.flip(image, "x")
    steps = [row[0] for row in rows_of(image)[5:]]
    assert steps == ["1", "2", "…", *map(str, range(33, 42))]


def test_names_stay_text(tmp_path):
    path, names = tmp_path / "a&b.ome.tif", [MARKUP, "</table>"]
    tifffile.imwrite(
        path, noise((2, 5, 6)), metadata={"axes": "CYX", "Channel": {"Name": ["A", "B"]}}
    )
    escaped = [
        name.replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;") for name in names
    ]
    text = tifffile.tiffcomment(path)
    for old, new in zip("AB", escaped, strict=True):
        text = text.replace(f'Name="{old}"', f'Name="{new}"')
    tifffile.tiffcomment(path, text)
    rows = rows_of(vm.open(path))
    assert ["channels", ", ".join(names)] in rows
    assert rows[-1][1].endswith("a&b.ome.tif')")
    device = dataclasses.replace(vm.devices()[-1], name=MARKUP, driver=MARKUP)
    assert rows_of(device)[1].count(MARKUP) == 2


def test_the_thumbnail_is_the_middle_plane():
    volume = np.zeros((5, 20, 30), np.uint16)
    volume[2, 5:10, 20:] = 900
    picture = picture_of(vm.maximum(vm.lazy(volume), (0, 0, 1)))
    assert picture.shape == (171, 256, 3)
    # The centre of each of the plane's pixels.
    rows, columns = (((np.arange(n) + 0.5) * 256 / 30).astype(int) for n in (20, 30))
    expected = np.zeros((20, 30, 3))
    expected[5:10, 19:] = 255
    assert np.array_equal(picture[np.ix_(rows, columns)], expected)


def test_channels_are_blended_and_proportions_kept():
    channels = np.eye(2, dtype=np.uint8).reshape(2, 1, 2)
    picture = picture_of(vm.lazy(channels, axes="czx", spacing={"z": 4, "x": 1}))
    assert picture.shape == (256, 128, 3)
    assert picture[0, [0, -1]].tolist() == [[0, 255, 0], [255, 0, 255]]


def test_the_thumbnail_is_what_render_draws():
    image = vm.lazy(noise((2, 2, 3, 300, 400)), axes="tczyx", spacing=0.5)
    drawn = vm.render(image.isel(t=0, z=1), size=256).compute()
    assert np.array_equal(picture_of(image), np.moveaxis(drawn, 0, -1))


def test_a_huge_plane_shows_its_centre():
    image = vm.lazy(virtual((100_000, 100_000)))
    assert picture_of(image).shape == (256, 256, 3)
    assert "y 47952:52048" in image._repr_html_()


def test_what_could_be_slow_is_not_computed():
    duck = Duck(noise((4, 8, 8)))
    whole_pass, long_read = vm.label(vm.lazy(noise((8, 8)))), vm.lazy(virtual((10**6, 300, 300)))
    own = vm.map_tiles(duck.reads.append, vm.lazy(noise((8, 8))), dtype="uint8")
    for image in (vm.lazy(duck), whole_pass, vm.project(long_read, "z"), own):
        assert picture_of(image) is None
    assert duck.reads == []


def test_slow_arithmetic_is_given_up():
    # Little memory, so the plan passes, but hours of work.
    slow = vm.deconvolve(vm.lazy(noise((200, 200))), np.ones((3, 3)), 100_000, halo=0)
    assert picture_of(slow) is None


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((0, 4)),
        np.arange(5),
        np.full((3, 3), np.nan),
        np.eye(3, dtype=bool),
        np.eye(3) * 1e308,
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_images_show(array):
    image = vm.lazy(array)
    assert rows_of(image)[0][0] == "voxelmill.Image"
    if array.size:
        assert rows_of(image[(0,) * array.ndim])[0][0] == "voxelmill.Image"


def test_a_file_that_was_damaged_since_opening_leaves_the_picture_out(tmp_path):
    vm.lazy(noise((64, 64))).save(tmp_path / "a.tif")
    image = vm.open(tmp_path / "a.tif")
    assert picture_of(image) is not None
    (tmp_path / "a.tif").write_bytes(b"")
    assert picture_of(image) is None


def test_showing_an_image_leaves_no_trace():
    found = python("""
        import warnings
        warnings.simplefilter("error")
        clipped = vm.lazy(noise((9, 9))).astype("uint8")
        has_picture = "<img" in vm.gaussian(clipped, 1)._repr_html_()
        maps = open("/proc/self/maps").read() if sys.platform == "linux" else ""
        report(has_picture=has_picture, run=vm.last_run(), has_driver="libOpenCL" in maps)
    """)
    assert found == {"has_picture": True, "run": None, "has_driver": False}


def test_plans_and_runs_are_tables():
    image = vm.gaussian(vm.lazy(noise((40, 50))), 1)
    plan = vm.plan(image)
    assert ["result", "40 x 50 float32 (yx)"] in rows_of(plan)
    assert [len(row) for row in rows_of(plan)] == [2] * len(str(plan).splitlines())
    image.compute()
    assert ["tiles", str(vm.last_run().tiles)] in rows_of(vm.last_run())


def test_devices_are_a_list_and_a_table():
    devices = vm.devices()
    assert isinstance(devices, list)
    assert repr(devices) == repr(list(devices))
    assert type(pickle.loads(pickle.dumps(devices))) is list
    assert [row[1] for row in rows_of(devices)] == ["name", *(each.name for each in devices)]


def test_a_real_kernel_shows_progress_and_then_the_image():
    manager = package("jupyter_client.manager")
    package("ipykernel")
    code = """if True:
        import time, numpy as np, voxelmill as vm
        from support.arrays import Duck
        end = time.monotonic() + 2
        slow = Duck(np.ones((64, 100, 100)), lambda _: time.sleep(0.2 * (time.monotonic() < end)))
        with vm.using(device="cpu", memory="400KB"):
            smooth = vm.median(slow, (0, 1, 1))
    """
    shown = []

    def keep(message):
        if "data" in message["content"]:
            shown.append((message["msg_type"], message["content"]["data"]["text/html"]))

    with manager.run_kernel(env=environment(), startup_timeout=TIMEOUT) as client:
        for cell in (code, "vm.lazy(smooth)"):
            reply = client.execute_interactive(cell, output_hook=keep, timeout=TIMEOUT)
            assert reply["content"]["status"] == "ok", reply["content"]
    assert shown[0][0] == "display_data"
    assert shown[0][1].startswith("<progress")
    assert shown[-2] == ("update_display_data", "")
    assert "<img" in shown[-1][1]
