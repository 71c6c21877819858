"""Figures and movies."""

import shutil
import subprocess

import numpy as np
import pytest

import voxelmill as vm
from support.checks import assert_same, assert_tiles_agree
from support.inputs import noise
from support.packages import package
from support.processes import command

Pillow = package("PIL.Image")
RAMP = np.float32(np.arange(120 * 200).reshape(120, 200) % 200)


def longest_white_run(picture):
    is_white = np.pad((np.asarray(picture) == 255).all(-1), ((0, 0), (1, 1))).ravel()
    return np.diff(np.flatnonzero(np.diff(is_white)))[::2].max()


def test_channels_add_up_in_their_colours(device):
    both = vm.lazy(np.stack([RAMP, RAMP[:, ::-1]]), axes="cyx")
    picture = vm.render(both, contrast=[(0, 100), (50, 150)], colors=["green", "#ff00ff"], size=200)
    green, magenta = 255 * (RAMP / 100).clip(0, 1), 255 * ((RAMP[:, ::-1] - 50) / 100).clip(0, 1)
    np.testing.assert_allclose(assert_tiles_agree(picture), [magenta, green, magenta], atol=0.51)


def test_the_default_contrast_passes_over_hot_pixels_and_nan(cpu):
    image = RAMP.copy()
    image[5, 5], image[6, 150] = 1e6, np.nan
    picture = vm.render(image, size=200)
    np.testing.assert_allclose(picture[:, 20:], [RAMP[20:] * 255 / 199] * 3, atol=0.51)
    assert picture[:, 6, 150].tolist() == [0, 0, 0]


def test_a_colour_picture_keeps_its_values(cpu):
    picture = noise((3, 30, 40), "uint8")
    assert_same(vm.render(picture, axes="cyx", size=40), picture)


@pytest.mark.parametrize(
    ("options", "pixels"), [([], 200), (["--scale-bar", "7", "--size", "300"], 42)]
)
def test_a_figure_of_a_float_stack_has_a_true_scale_bar(cpu, tmp_path, options, pixels):
    stack = np.zeros((2, 3, 60, 200), "float32")
    stack[0, 1, :20], stack[1, 2, 20:40] = 0.5, 3
    vm.lazy(stack, axes="czyx", spacing=(2, 0.5, 0.25)).save(tmp_path / "a.ome.tif")
    command("render", tmp_path / "a.ome.tif", tmp_path / "a.png", "--device", "cpu", *options)
    picture = Pillow.open(tmp_path / "a.png")
    assert picture.height / picture.width == 30 / 50
    assert longest_white_run(picture) == pixels
    assert picture.getpixel((5, 5)) == (0, 255, 0)
    assert picture.getpixel((5, picture.height // 2)) == (255, 0, 255)


def test_outlines_are_drawn_over_the_middle_plane(device):
    labels = np.zeros((3, 40, 40), "uint32")
    labels[1, 10:20, 10:20] = 70_001
    picture = vm.render(np.zeros((3, 40, 40)), labels=labels, size=80)
    drawn = np.zeros((80, 80), bool)
    drawn[20:40, 20:40] = True
    assert_same(vm.render(vm.label(vm.lazy(labels)), size=80).compute().any(0), drawn)
    drawn[21:39, 21:39] = False
    assert_same(picture.any(0), drawn)


def series():
    names = ["DAPI", "GFP", "Cy5, far red", "BF"]
    return vm.with_metadata(noise((3, 4, 5, 20, 30)), axes="tczyx", channels=names)


@pytest.mark.parametrize("channels", [["BF", "GFP"], (3, 1), "BF, 1", [-1, "GFP"]])
def test_channels_a_timepoint_and_a_plane_are_chosen(cpu, channels):
    options = {"colors": ["red", "blue"], "contrast": [(0, 65535), (0, 30000)], "size": 30}
    picture = vm.render(series(), channels=channels, timepoint=2, plane=1, **options)
    expected = vm.render(series().compute()[2, [3, 1], 1], axes="cyx", **options)
    assert_same(picture.compute(), expected)


def test_a_name_with_a_comma_is_one_channel_and_an_unknown_one_lists_the_names(cpu):
    picture = vm.render(series(), channels="Cy5, far red", size=30)
    assert_same(picture.compute(), vm.render(series().isel(c=2), size=30).compute())
    with pytest.raises(vm.InputError, match=r'below 4, or some of the names \["DAPI"'):
        vm.render(series(), channels="RFP")


def test_labels_follow_the_chosen_timepoint_and_plane(cpu):
    labels = vm.lazy(noise((3, 5, 20, 30)) // 60_000, axes="tzyx")
    expected = vm.render(series().isel(t=1, z=4), labels=labels.isel(t=1, z=4), size=60).compute()
    lazy = [labels, labels.isel(t=1), labels.isel(t=1, z=4)]
    for given in lazy + [each.compute() for each in lazy]:
        picture = vm.render(series(), labels=given, timepoint=1, plane=4, size=60)
        assert_same(picture.compute(), expected)


def test_a_black_channel_is_hidden(cpu):
    picture = vm.render(np.stack([RAMP, RAMP[:, ::-1]]), axes="cyx", colors="gray,black", size=200)
    assert_same(picture, vm.render(RAMP, size=200))


def test_the_advice_for_a_time_lapse_as_png_works_in_the_command(cpu, tmp_path):
    series().save(tmp_path / "a.ome.tif")
    line = ["render", tmp_path / "a.ome.tif", tmp_path / "a.png", "--device", "cpu", "--size", 30]
    refusal = command(*line, status=2).stderr
    assert ".gif or .mp4" in refusal
    assert "--timepoint" in refusal
    command(*line, "--timepoint", 1, "--channels", "GFP,0", "--plane", 3)
    expected = vm.render(series().isel(t=1, c=slice(1, None, -1), z=3), size=30).compute()
    assert_same(np.asarray(Pillow.open(tmp_path / "a.png")), np.moveaxis(expected, 0, -1))


@pytest.mark.parametrize("scales", [(1, 1, 0.5), (0.5, 1, 0)])
def test_a_gif_with_every_grey_reads_back(cpu, tmp_path, scales):
    greys = np.uint8(np.arange(256).reshape(16, 16) * np.reshape(scales, (3, 1, 1)))
    greys[2] += 7
    vm.render(vm.lazy(greys, axes="tyx"), contrast=(0, 255), size=16).save(tmp_path / "a.gif")
    with Pillow.open(tmp_path / "a.gif") as gif:
        for index, expected in enumerate(greys):
            gif.seek(index)
            assert_same(np.asarray(gif.convert("RGB")), np.dstack([expected] * 3))


@pytest.mark.parametrize("rate", [0.5, 30])
def test_a_gif_plays_at_its_frame_rate(cpu, tmp_path, rate):
    frames = vm.lazy(noise((30, 8, 8)), axes="tyx")
    vm.render(frames, frame_rate=rate, size=8).save(tmp_path / "a.gif")
    milliseconds = 0
    with Pillow.open(tmp_path / "a.gif") as gif:
        for index in range(30):
            gif.seek(index)
            milliseconds += gif.info["duration"]
    assert milliseconds == 30_000 / rate


def movie():
    fading = RAMP * np.float32(np.linspace(1, 0.5, 20))[:, None, None]
    return vm.render(vm.lazy(fading, axes="tyx", spacing={"t": 45}), size=201)


def test_a_gif_has_every_frame_with_one_contrast_and_its_own_time(cpu, tmp_path):
    frames = np.moveaxis(movie().compute(), 1, -1)
    assert (frames[0, -1, -1, 0], frames[-1, -1, -1, 0]) == (255, 128)
    stamps = {(frame[:30, :100] > 200).tobytes() for frame in frames}
    assert len(stamps) == 20
    movie().save(tmp_path / "a.gif")
    with Pillow.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 20
        gif.seek(19)
        assert_same(np.asarray(gif.convert("RGB")), frames[19])


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_an_mp4_plays_back(cpu, tmp_path):
    movie().save(tmp_path / "-a b;c.mp4")
    line = ["ffmpeg", "-i", tmp_path / "-a b;c.mp4", "-f", "rawvideo", "-pix_fmt", "gray", "-"]
    played = np.frombuffer(subprocess.run(line, capture_output=True, check=True).stdout, "u1")
    played = played.reshape(20, 122, 202)[:, :121, :201]
    assert np.abs(played - np.int16(movie().compute()[:, 0])).mean() < 3


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"colors": ["red", "blue"]}, "colors must be"),
        ({"colors": "reddish"}, "red, green, blue, .*black or #rrggbb"),
        ({"channels": [0, 1]}, "channels must be indices below 1"),
        ({"channels": []}, "channels must be"),
        ({"timepoint": 1}, "timepoint must be below 1"),
        ({"plane": -2}, "plane must be below 1"),
        ({"frame_rate": 5}, "left out for a single timepoint"),
        ({"contrast": (5, 5)}, "a low and a higher"),
        ({"scale_bar": 10}, "spacing, which is unknown"),
        ({"labels": np.ones((3, 3), int)}, r"shape \[3, 3\], and the image .* \[120, 200\]"),
        ({"labels": RAMP}, r"labels must be integers with one channel\.$"),
    ],
)
def test_wrong_options_are_refused(options, complaint):
    with pytest.raises(vm.InputError, match=complaint):
        vm.render(RAMP, **options)


def test_only_a_picture_becomes_a_movie(cpu, tmp_path, monkeypatch):
    with pytest.raises(vm.InputError, match="Make those with render"):
        vm.lazy(RAMP).save(tmp_path / "a.gif")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(vm.InputError, match="needs the program ffmpeg"):
        movie().save(tmp_path / "a.mp4")


@pytest.mark.parametrize("channels", [[0, 1], [2, 1, 0]])
def test_the_channels_of_a_colour_picture_keep_their_colours(cpu, channels):
    red = np.zeros((3, 20, 20), np.uint8)
    red[0] = 255
    picture = vm.render(red, channels=channels, contrast=(0, 255), axes="cyx")
    assert picture[:, 5, 5].tolist() == [255, 0, 0]
