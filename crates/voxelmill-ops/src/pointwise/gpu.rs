//! A program as one kernel: each step becomes a call of its function in `pointwise.cl`. Constants
//! are arguments, so another threshold needs no compiling.

use std::fmt::Write;

use voxelmill_core::{DType, Result};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::contract::GpuWork;

use super::broadcast::strides;
use super::fused::Fused;
use super::program::{BINARY, Instruction, Op, UNARY};
use super::types::Class;
use crate::common::PER_THREAD;
use crate::common::element::{NUMBERS_CL, kernel_type};

const FILES: &[&str] =
    &[NUMBERS_CL, include_str!("wide.cl"), include_str!("floats.cl"), include_str!("pointwise.cl")];

/// A longer program is not bound by memory, and is slow to compile if it is repeated.
const MAX_LIGHT_STEPS: usize = 24;

fn type_name(class: Class) -> &'static str {
    match class {
        Class::I32 => "i32",
        Class::I64 => "i64",
        Class::I128 => "i128",
        Class::F32 => "f32",
        Class::F64 => "f64",
    }
}

/// The step's value, in terms of `v0`, `v1`, ...
fn formula(fused: &Fused, place: usize) -> String {
    let Instruction { op, class, args } = &fused.steps[place];
    let class = type_name(*class);
    let values = args.iter().map(|arg| format!("v{arg}"));
    let values = values.collect::<Vec<_>>().join(", ");
    match *op {
        Op::Load(input) => {
            let (dtype, shape) = fused.inputs[input];
            let index =
                if shape == fused.shape { "index".into() } else { format!("REPEATED({input})") };
            format!("load_{}(from{input}[{index}])", kernel_type(dtype))
        }
        Op::Constant(_) => format!("constant_{class}(bits{place})"),
        Op::Convert => format!("{}_to_{class}({values})", type_name(fused.steps[args[0]].class)),
        Op::Saturate(dtype) => format!("saturate_{}({values}, &clipped)", kernel_type(dtype)),
        Op::Unary(index) => format!("{}({values})", UNARY[index].1),
        Op::Binary(index) => format!("{}({values})", BINARY[index].1),
        Op::FloorDivide => format!("floor_divide_{class}({values})"),
        Op::LessEqual => format!("less_equal_{class}({values})"),
        _ => format!("{}_{class}({values})", format!("{op:?}").to_lowercase()),
    }
}

pub fn run(fused: &Fused, work: GpuWork<'_>) -> Result<()> {
    let GpuWork { part, inputs, output, warning_flag, stream, .. } = work;
    let count = part.region.voxels();
    let mut parameters = String::new();
    let mut steps = String::new();
    let mut args = vec![Arg::Buffer(output), Arg::Size(count)];
    args.extend(part.region.shape[1..].iter().copied().map(Arg::Size));
    for (index, (input, (dtype, shape))) in inputs.iter().zip(&fused.inputs).enumerate() {
        let _ = write!(parameters, ", INPUT({}) from{index}", kernel_type(*dtype));
        args.push(Arg::Buffer(input.data));
        if *shape != fused.shape {
            let _ = write!(parameters, ", STRIDES({index})");
            args.extend(strides(&input.cover.shape()).map(Arg::Size));
        }
    }
    for (place, step) in fused.steps.iter().enumerate() {
        if let Op::Constant(bits) = step.op {
            let _ = write!(parameters, ", u64 bits{place}");
            args.push(Arg::U64(bits));
        }
        let _ =
            write!(steps, "const {} v{place} = {}; ", type_name(step.class), formula(fused, place));
    }
    if let Some(warning_flag) = warning_flag {
        parameters.push_str(", OUTPUT(u32) warning_flag");
        args.push(Arg::Buffer(warning_flag));
    }
    let low_half = if fused.output == DType::U64 { ".low" } else { "" };
    let uses = |class| u8::from(fused.steps.iter().any(|step| step.class == class));
    let is_light =
        fused.steps.len() <= MAX_LIGHT_STEPS && uses(Class::I128) + uses(Class::F64) == 0;
    let per_thread = if is_light { PER_THREAD } else { 1 };
    let kernel = Kernel::new("pointwise", FILES, stream.limits().group_size)
        .define("PARAMETERS", parameters)
        .define("STEPS", steps)
        .define("PER_THREAD", per_thread)
        .define("TO", kernel_type(fused.output))
        .define("RESULT", format_args!("v{}{low_half}", fused.result))
        .define("USES_I128", uses(Class::I128))
        .define("USES_F64", uses(Class::F64))
        .define("CAN_CLIP", u8::from(warning_flag.is_some()));
    stream.launch(&kernel, kernel.groups_for(count.div_ceil(per_thread)), 1, &args)
}
