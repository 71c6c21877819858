"""The drivers and limits of other machines, simulated: Macs, old or reset cards, and Slurm jobs."""

import json
import os

import pytest

from support.drivers import cuda_cards, nvrtc, opencl_driver, system_files
from support.processes import command, linux_only, python

pytestmark = linux_only

MEDIAN = """
    import ctypes, warnings
    contexts = ctypes.c_int.in_dll(ctypes.CDLL(os.environ["OPENCL_DYLIB_PATH"]), "contexts")
    array = noise((16, 128, 128))

    def attempt():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                is_right = np.array_equal(vm.median(array, 1), median_of_seven(array))
            except vm.DeviceError as error:
                return [str(error), contexts.value]
        return [is_right, contexts.value]

    report(first=attempt(), second=attempt())
"""


def test_a_card_goes_on_after_three_resets(pocl, tmp_path):
    facts = python(MEDIAN, VOXELMILL_DEVICE=pocl, **opencl_driver(tmp_path, RESETS=3))
    assert facts == {"first": [True, 4], "second": [True, 4]}


def test_a_card_that_is_reset_again_and_again_is_left_alone(pocl, tmp_path):
    facts = python(MEDIAN, VOXELMILL_DEVICE=pocl, **opencl_driver(tmp_path, RESETS=1000))
    for error, contexts in facts.values():
        assert "may be resetting it" in error
        assert contexts == 4
    assert "CL_OUT_OF_RESOURCES" in facts["first"][0]


@pytest.mark.parametrize(("limit", "max_contexts"), [("ALLOCATION_BYTES", 1), ("LAUNCH_BYTES", 4)])
def test_lack_of_memory_with_the_code_of_a_reset_is_recovered_from(
    pocl, tmp_path, limit, max_contexts
):
    code = """
        import ctypes, pytest
        array = noise((16, 128, 128))
        with pytest.warns(vm.RecoveryWarning, match="CL_OUT_OF_RESOURCES"):
            assert np.array_equal(vm.median(array, 1), median_of_seven(array))
        driver = ctypes.CDLL(os.environ["OPENCL_DYLIB_PATH"])
        report(contexts=ctypes.c_int.in_dll(driver, "contexts").value)
    """
    facts = python(code, VOXELMILL_DEVICE=pocl, **opencl_driver(tmp_path, **{limit: 50_000}))
    assert facts["contexts"] <= max_contexts


@pytest.mark.parametrize("family", ["median", "deconvolve", "esrrf"])
def test_kernels_that_are_sized_by_local_memory_fit_apples(pocl, tmp_path, family):
    stress = ["doctor", "--stress", "--small", "--json", "--device", pocl, "--only", family]
    trials = json.loads(command(*stress, **opencl_driver(tmp_path, APPLE=1)).stdout)["stress"]
    assert {trial["passed"] for trial in trials} == {True}


def test_the_simulated_apple_refuses_a_kernel_beyond_its_local_memory(pocl, tmp_path):
    stress = ["doctor", "--stress", "--small", "--device", pocl, "--only", "deconvolve"]
    done = command(*stress, status=1, **opencl_driver(tmp_path, APPLE=1, LOCAL_BYTES=16))
    assert "CL_INVALID_WORK_GROUP_SIZE" in done.stdout


def test_each_card_gets_a_compiler_that_knows_it(tmp_path):
    pascal, hopper, tesla = 61, 90, 13
    driver = cuda_cards(tmp_path, pascal, hopper, tesla)
    newest = nvrtc(tmp_path, 13, 75, hopper)
    nvrtc(tmp_path, 12, 50, pascal)

    def cards(**variables):
        # `python -m` looks for packages in the current folder first.
        done = command("devices", "--json", cwd=tmp_path, **driver, **variables)
        return sorted(each["id"] for each in json.loads(done.stdout) if each["name"] == "Mock")

    assert cards() == ["cuda:0", "cuda:1"]
    assert cards(VOXELMILL_NVRTC=newest) == ["cuda:1"]
    refusal = """
        try:
            with vm.using(device="cuda"):
                check_median()
        except vm.DeviceError as error:
            report(why=str(error))
    """
    facts = python(refusal, VOXELMILL_NVRTC=newest, **cuda_cards(tmp_path, pascal))
    assert "too old for NVRTC 13.0. Install voxelmill's extra [cuda]" in facts["why"]


def test_work_goes_on_where_the_system_reports_no_free_memory(device, tmp_path):
    none_free = {"/proc/meminfo": "MemTotal: 8000000 kB\nMemFree: 0 kB\nMemAvailable: 0 kB"}
    code = """
        from support.arrays import virtual
        with vm.using(host_memory="20MB"):
            check_median()
            planned = vm.plan(vm.gaussian(vm.lazy(virtual((100, 2000, 2000))), 2)).host_bytes
        check_median()
        report(planned=planned, total=next(d.memory for d in vm.devices() if d.id == "cpu"))
    """
    facts = python(code, VOXELMILL_DEVICE=device, **system_files(tmp_path, none_free))
    assert facts["total"] == 8_000_000 * 1024
    assert 0 < facts["planned"] <= 20e6


def slurm_job(version):
    """The files of a task whose job has 300 MB, of which 60 MB are in use, and one core's time."""
    job = "/sys/fs/cgroup/job"
    if version == 2:
        return {
            "/proc/self/cgroup": "0::/job/task",
            "/proc/self/mountinfo": "9 1 0:9 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
            f"{job}/memory.max": 300_000_000,
            f"{job}/memory.stat": "anon 60000000\nfile 235000000",
            f"{job}/cpu.max": "100000 100000",
            f"{job}/task/cgroup.controllers": "cpu memory",
            f"{job}/task/memory.max": "max",
            f"{job}/task/cpu.max": "max 100000",
        }
    memory, cpu = (job.replace("job", f"{name}/job") for name in ("memory", "cpu"))
    return {
        "/proc/self/cgroup": "2:memory:/job/task\n1:cpu:/job/task",
        "/proc/self/mountinfo": "9 1 0:9 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
        f"{memory}/memory.limit_in_bytes": 300_000_000,
        f"{memory}/memory.stat": "total_rss 60000000\ntotal_cache 235000000",
        f"{memory}/task/memory.limit_in_bytes": 2**63 - 4096,
        f"{cpu}/cpu.cfs_quota_us": 100_000,
        f"{cpu}/cpu.cfs_period_us": 100_000,
        f"{cpu}/task/cpu.cfs_quota_us": -1,
        f"{cpu}/task/cpu.cfs_period_us": 100_000,
    }


CPU = 'cpu = next(device for device in vm.devices() if device.id == "cpu")'


@pytest.mark.parametrize("version", [1, 2])
def test_a_job_is_known_by_the_limits_above_its_task(tmp_path, version):
    code = CPU + "; report(memory=cpu.memory, free=cpu.free, driver=cpu.driver)"
    facts = python(code, **system_files(tmp_path, slurm_job(version)))
    assert facts == {"memory": 300e6, "free": 240e6, "driver": "native, 1 threads"}


def test_threads_follow_the_affinity():
    pin = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    assert python(f"{pin}; {CPU}; report(driver=cpu.driver)") == {"driver": "native, 1 threads"}


# The projection is kept in memory if there is room. In the second case the result needs it.
@pytest.mark.parametrize(
    ("frames", "planes", "result"),
    [(2, 70, "vm.project(vm.project(changes, 'z'), 't')"), (4, 14, "changes")],
)
def test_a_limit_of_300_mb_is_kept(tmp_path, frames, planes, result):
    code = f"""
        from support.arrays import virtual
        movie = vm.lazy(virtual(({frames}, {planes}, 1000, 1000), "float32"), axes="tzyx")
        changes = movie - vm.project(movie, "t")
        before = memory("RssAnon")
        {result}.compute()
        # How much of the library is mapped depends on the page cache, and a limit reclaims it.
        report(growth=memory("VmHWM") - memory("RssFile") - before)
    """
    limits = system_files(tmp_path, slurm_job(2))
    assert python(code, VOXELMILL_DEVICE="cpu")["growth"] > 240e6
    assert python(code, VOXELMILL_DEVICE="cpu", **limits)["growth"] < 240e6
