"""A stand-in for NVIDIA's driver."""

from support.processes import run


def cuda_driver(folder, first_call):
    """Build a driver whose `cuInit` is this C code, and give the variables that load it."""
    (folder / "driver.c").write_text(
        "#include <stdio.h>\n#include <unistd.h>\n"
        f"int cuInit(unsigned flags) {{ {first_call} }}"
        'int cuGetErrorName(int status, const char **name) { *name = "MOCK"; return 0; }'
    )
    run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so", folder / "driver.c"])
    return {"LD_LIBRARY_PATH": folder}
