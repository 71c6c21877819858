"""The ``voxelmill`` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Run the command in ``sys.argv`` and return its exit status."""
    # A scheduler's SIGTERM then removes unfinished files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _native.main(sys.argv)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
