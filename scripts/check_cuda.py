"""Compile for CUDA the kernels that the tests have built. It needs NVRTC, and no GPU.

The folder is what VOXELMILL_KERNEL_SOURCES named while they ran.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from voxelmill import Error, _native

CRATES = Path(__file__).parents[1] / "crates"
# CUDA's own sine and cosine reduce huge angles with one product by a float64 constant, and
# numbers.cl marks its instructions as meant.
FLOAT64 = re.compile(
    r"^\s*(?:add|sub|mul|div|fma|sqrt|setp)\S*\.f64(?!.*(?:0d3BF921FB54442D19|// meant))",
    re.MULTILINE,
)


def compiled(file: Path) -> tuple[list[str], str | None]:
    """Give the kernels in a source, and why it is not fit for CUDA, if it is not."""
    try:
        ptx = _native.compile_to_ptx(file.read_text())
    except Error as error:
        return [], f"{file.name}: {error}"
    fault = f"{file.name} computes in float64. End literals in f." if FLOAT64.search(ptx) else None
    return re.findall(r"\.entry (\w+)", ptx), fault


def main(folder: Path) -> int:
    """Check every source. The exit status is 1 if any fails, or if a kernel is in none."""
    texts = [file.read_text() for file in CRATES.glob("*/src/**/*.cl")]
    kernels = {name for text in texts for name in re.findall(r"^KERNEL (\w+)", text, re.MULTILINE)}
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(compiled, sorted(folder.glob("*.cl"))))
    built = {name for names, _ in results for name in names}
    faults = [fault for _, fault in results if fault]
    faults += [f"No test builds the kernel {name}." for name in sorted(kernels - built)]
    print(*faults, f"{len(built)} kernels were compiled, in {len(results)} sources.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
