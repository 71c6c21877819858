"""Progress, cancelling, errors and files."""

import threading
import time

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLabel, QMessageBox

import voxelmill as vm
from support.arrays import Duck, virtual
from support.inputs import noise
from support.window import added_by, fill, open_panel, press, preview, settle, wait_until


def slow_run(viewer):
    """Start a run whose reads become so slow, once it has made progress, that it takes minutes."""
    duck = Duck(noise((1000, 100, 100)), lambda count: time.sleep(0.1 * (count > 100)))
    viewer.add_image(vm.lazy(duck), contrast_limits=(0, 65535))
    vm.configure(memory="50KB")
    panel = open_panel(viewer, "Filters", radius=(0, 1))
    press(panel.run)
    wait_until(lambda: panel.progress.value() > 0)
    return panel


def is_working():
    return any(thread.name == "voxelmill-napari" for thread in threading.enumerate())


def test_a_run_shows_progress_and_can_be_cancelled(viewer):
    panel = slow_run(viewer)
    assert not panel.run.isEnabled()
    press(panel.cancel)
    settle(panel)
    assert (len(viewer.layers), panel.outcome.text()) == (1, "Cancelled.")
    assert panel.run.isEnabled()
    assert not panel.progress.isVisible()


def test_closing_the_panel_ends_its_run(viewer):
    panel = slow_run(viewer)
    viewer.window.remove_dock_widget(panel)
    settle(panel)
    assert (len(viewer.layers), panel.outcome.text()) == (1, "Cancelled.")


def test_errors_and_warnings_are_shown_as_text(viewer):
    panel = open_panel(viewer, "Light sheet")
    assert panel.advice.text() == "Open an image to begin."
    viewer.add_image(noise((12, 16, 18)), name="<h1>raw")
    settle(panel)
    assert panel.advice.text().endswith("Give “Angle (°)”, “Step (µm)”, “Pixel (µm)”, “Skew axis”.")
    fill(panel, angle="<i>30", step="0,3", pixel_size=0.15, skew="x", dtype="uint8")
    assert panel.advice.text() == "Angle (°) must be a number, but is <i>30."
    assert not panel.run.isEnabled()
    showing = [label for label in panel.findChildren(QLabel) if "<" in label.text()]
    assert {label.textFormat() for label in showing} == {Qt.TextFormat.PlainText}
    fill(panel, angle=30)
    [layer] = added_by(viewer, panel, panel.run)
    assert layer.name == "<h1>raw → Deskew"
    assert "uint8" in panel.outcome.text()


def test_a_failure_while_reading_is_shown(viewer):
    def fail(count):
        if is_working():
            raise OSError("the disk is gone")

    viewer.add_image(vm.lazy(Duck(noise((8, 9)), fail)), contrast_limits=(0, 1))
    panel = open_panel(viewer, "Filters")
    assert added_by(viewer, panel, panel.run) == []
    assert "the disk is gone" in panel.outcome.text()


def test_a_result_beyond_memory_can_be_previewed_browsed_or_saved(viewer):
    viewer.add_image(virtual((10**8, 100, 100)), contrast_limits=(0, 2))
    panel = open_panel(viewer, "Filters", "Maximum")
    assert "too large for memory" in panel.advice.text()
    assert (panel.run.isEnabled(), panel.save.isEnabled()) == (False, True)
    assert np.all(preview(panel).data[viewer.dims.current_step[0]])
    assert added_by(viewer, panel, panel.browse)[0].data.shape == (10**8, 100, 100)


@pytest.mark.parametrize("name", ["smooth", "smooth.ome.tif"])
def test_a_saved_result_opens_from_its_file(viewer, tmp_path, monkeypatch, name):
    values, answer = noise((3, 40, 300)), QMessageBox.StandardButton.No
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(tmp_path / name), ""))
    monkeypatch.setattr(QMessageBox, "exec", lambda _: answer)
    viewer.add_image(values, scale=(2, 0.5, 0.5), translate=(0, 4, 8), units=["um"] * 3)
    panel = open_panel(viewer, "Filters")
    [layer] = added_by(viewer, panel, panel.save)
    [path] = tmp_path.iterdir()
    assert np.array_equal(layer.data[0] if layer.multiscale else layer.data, vm.median(values, 2))
    assert layer.scale.tolist() == list(vm.open(path).spacing.values()) == [2, 0.5, 0.5]
    assert layer.translate.tolist() == list(vm.open(path).origin.values()) == [0, 4, 8]

    fill(panel, radius=(1, 1))
    assert added_by(viewer, panel, panel.save) == []
    assert f"reads {path.name}" in panel.outcome.text()
    viewer.layers.remove(layer)
    assert added_by(viewer, panel, panel.save) == []
    assert np.array_equal(vm.open(path), vm.median(values, 2))
    answer = QMessageBox.StandardButton.Yes
    added_by(viewer, panel, panel.save)
    assert np.array_equal(vm.open(path), vm.median(values, 1))
