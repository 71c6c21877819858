"""The engine's messages in a panel's words."""

import pytest

from voxelmill._napari.wording import reworded

LABELS = {
    "at_least": "At least",
    "axes": "Axes",
    "filter_labels": "Keep",
    "overwrite": "Replace",
    "psf": "PSF",
    "psf_skewed": "Skewed",
    "spacing": "Voxel",
    "step": "Step",
}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("filter_labels needs a limit. Give at_least.", "“Keep” needs a limit. Give “At least”."),
        ("step must be positive, as each step is.", "“Step” must be positive, as each step is."),
        ("Give psf_skewed (--psf-skewed): true or false.", "Give “Skewed”: yes or no."),
        ("Give spacing to open or lazy (--spacing).", "Give “Voxel”."),
        ("Give axes= or --axes to confirm.", "Give “Axes” to confirm."),
        ('If so, give axes="tyx" or --axes tyx.', "If so, give “Axes”: tyx."),
        ('Say so, as in axes="tyx".', "Say so, as in “Axes”: tyx."),
        (
            "filter_labels: psf has two. Or leave psf out.",
            "“Keep”: “PSF” has two. Or leave “PSF” out.",
        ),
        ("Do it with overwrite=True or --overwrite.", "Do it with “Replace”."),
        ("Give one with --psf 488=PATH.", "Give one with “PSF”."),
        ("Mend them, and run again with --resume.", "Mend them, and run again."),
        ("Raise memory (--memory).", "Raise memory."),
    ],
)
def test_options_get_their_labels(message, expected):
    assert reworded(message, LABELS) == expected


@pytest.mark.parametrize(
    "name", ["/data/at_least", "at_least.tif", "at_least/a", "my_at_least", '"at_least"', "a--psf"]
)
def test_names_of_files_stay(name):
    assert reworded(f"Cannot read {name}.", LABELS) == f"Cannot read {name}."
