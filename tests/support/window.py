"""A pytest plugin with one napari window, and a user's hands for it."""

import gc
import os
import sys
import time
from pathlib import Path

import napari
import npe2
import pytest
from qtpy.QtCore import QCoreApplication, QEvent, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QCheckBox, QComboBox, QLineEdit

import voxelmill as vm
from support.processes import TIMEOUT


def open_window():
    plugins = npe2.PluginManager.instance()
    plugins.discover()
    if "voxelmill" not in plugins:
        # A source tree has no entry points.
        plugins.register(str(Path(vm.__file__).parent / "_napari" / "napari.yaml"))
    viewer = napari.Viewer()
    viewer.window.resize(1240, 760)
    return viewer


@pytest.fixture(scope="session")
def window():
    viewer = open_window()
    # napari collects garbage for each layer that is removed, and would walk the whole window.
    gc.freeze()
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window, monkeypatch):
    """The empty window. An exception in any of Qt's callbacks fails the test."""
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    vm.configure(device="cpu")
    yield window
    window.window.remove_dock_widget("all")
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    window.layers.clear()
    window.dims.ndisplay = 2
    QApplication.processEvents()
    if raised:
        raise raised[0]


def wait_until(condition):
    end = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < end
        QApplication.processEvents()
        time.sleep(0.005)


def settle(panel):
    QApplication.processEvents()
    wait_until(lambda: not panel.is_busy)


def open_panel(viewer, name, operation=None, **options):
    panel = viewer.window.add_plugin_dock_widget("voxelmill", name)[1]
    if operation:
        enter(panel.operation, operation)
    fill(panel, **options)
    return panel


def enter(field, value):
    if isinstance(field, QComboBox):
        assert field.findText(value) >= 0, [field.itemText(n) for n in range(field.count())]
        field.setCurrentText(value)
    elif isinstance(field, QCheckBox):
        field.setChecked(value)
    elif isinstance(field, QLineEdit):
        field.setText(str(value))
    elif isinstance(value, tuple):
        field.z.setValue(value[0])
        field.xy.setValue(value[1])
    else:
        field.setValue(value)


def fill(panel, **options):
    for name, value in options.items():
        enter(panel.form.fields[name], value)
    settle(panel)


def press(button):
    assert button.isVisible()
    assert button.isEnabled()
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def added_by(viewer, panel, button):
    """Press a button, and give the layers that appear."""
    settle(panel)
    before = list(viewer.layers)
    press(button)
    settle(panel)
    return [layer for layer in viewer.layers if layer not in before]


def preview(panel):
    enter(panel.preview, True)
    settle(panel)
    assert panel.preview.layers, panel.preview.note.text() + panel.advice.text()
    return panel.preview.layers[0]


def type_in(field, text):
    field = getattr(field, "line", field)
    field.selectAll()
    QTest.keyClicks(field, str(text))
    QTest.keyClick(field, Qt.Key.Key_Return)


def task(viewer, name, **fields):
    """Open a panel in place of all others, and type into its fields."""
    viewer.window.remove_dock_widget("all")
    panel = viewer.window.add_plugin_dock_widget("voxelmill", name)[1]
    for field, text in fields.items():
        type_in(getattr(panel, field), text)
    settle(panel)
    return panel


def look(viewer, name):
    """Leave a screenshot in the folder that VOXELMILL_SCREENSHOTS names."""
    if folder := os.environ.get("VOXELMILL_SCREENSHOTS"):
        QTest.qWait(300)
        viewer.screenshot(f"{folder}/{name}.png", canvas_only=False, flash=False)


def units_of(layer):
    return [f"{unit:~}".replace("μ", "µ") for unit in layer.units]
