//! `voxelmill doctor`: what was found, what was rejected and why, and whether each device computes right.

mod cases;
mod compare;
mod job;
mod network;
mod self_test;
mod specimens;
mod stress;

use std::fmt::Write;

use clap::{ArgMatches, Command};
use serde_json::json;
use sysinfo::System;
use voxelmill_core::{Error, Result};
use voxelmill_device::{cache_folder, inventory};

use self::stress::Stress;
use super::console::Console;
use super::{devices, flags};
use voxelmill::DeviceKind;

const DRIVER_ADVICE: &str = if cfg!(target_os = "macos") {
    "  macOS includes OpenCL. A virtual machine usually has no GPU."
} else if cfg!(windows) {
    "  Install the graphics driver from NVIDIA, AMD or Intel; it includes OpenCL.
  The OpenCL Compatibility Pack is only a slow layer over Direct3D."
} else {
    "  Loader     apt install ocl-icd-libopencl1 (or: dnf install ocl-icd)
  NVIDIA     its driver includes OpenCL (Debian: nvidia-opencl-icd)
  AMD        ROCm's OpenCL runtime, or mesa-opencl-icd with RUSTICL_ENABLE=radeonsi
  Intel      apt install intel-opencl-icd
  Container  pass the GPU in (docker run --gpus all); for NVIDIA, install the extra [cuda],
             or write the line libnvidia-opencl.so.1 to /etc/OpenCL/vendors/nvidia.icd
  WSL2       NVIDIA offers only CUDA there: install voxelmill's extra [cuda]"
};

pub fn command() -> Command {
    Command::new("doctor")
        .about("Check the drivers, and test each device")
        .arg(flags::json())
        .args(stress::flags())
}

fn system() -> String {
    let name = System::long_os_version().unwrap_or_else(|| std::env::consts::OS.into());
    let kernel = System::kernel_version().unwrap_or_else(|| "unknown".into());
    format!("{name}, kernel {kernel}, {}", std::env::consts::ARCH)
}

pub fn run(matches: &ArgMatches, console: &mut Console<'_>) -> Result<()> {
    let stress = Stress::asked_for(matches)?;
    let found = voxelmill::devices();
    let rejected = &inventory().rejected;
    let version = env!("CARGO_PKG_VERSION");
    let system = system();
    let mut text = format!("voxelmill {version} on {system}\n\n");
    text += &devices::listing(&found);
    if !rejected.is_empty() {
        text += "\nRejected\n";
    }
    for rejected in rejected {
        let _ = writeln!(text, "  {}: {}", rejected.name, rejected.reason);
    }

    text += "\nSelf-test\n";
    let mut tests = Vec::new();
    for device in inventory().all().map(|device| device.info()) {
        console.check_interrupt()?;
        let failure = self_test::run(&device.id).err().map(|error| error.to_string());
        let _ = writeln!(
            text,
            "  {device}: {}",
            failure.as_ref().map_or("passed".into(), |why| format!("FAILED. {why}"))
        );
        tests.push(json!({ "device": device.id, "passed": failure.is_none(), "error": failure }));
    }

    let best = &found[0];
    let _ = writeln!(text, "\n\"auto\" uses {best}.");
    let has_no_gpu = best.kind == DeviceKind::Cpu;
    if has_no_gpu {
        text += "No usable GPU was found, so work runs on the CPU.\n";
    }
    if inventory().has_heard_drivers && (has_no_gpu || rejected.iter().any(|each| each.loses_gpu)) {
        let _ = writeln!(text, "To get a missing driver:\n{DRIVER_ADVICE}");
    }
    let cache = cache_folder().map(|folder| folder.display().to_string());
    let _ = writeln!(
        text,
        "Compiled kernels are kept in {}.",
        cache.as_deref().unwrap_or("memory only; set VOXELMILL_CACHE_DIR")
    );
    let mut report = json!({
        "version": version,
        "system": system,
        "devices": found,
        "rejected": rejected,
        "tests": tests,
        "kernel_cache": cache,
    });
    let mut failures = 0;
    if let Some(stress) = stress {
        let trials = stress.run(console)?;
        failures = trials.iter().filter(|trial| !trial.passed).count();
        text += &stress.describe(&trials);
        report["stress"] = json!(trials);
    }
    console.result(&report, &text)?;
    let fault = if tests[0]["passed"] != true {
        format!("{best} failed its test. Update its driver, or choose another device.")
    } else if failures > 0 {
        format!(
            "The stress test failed in {failures} case(s). Update the driver, or choose another device, and put this output in a bug report."
        )
    } else {
        return Ok(());
    };
    Err(Error::device(fault))
}
