//! OpenCL commands and their events.

use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use cl3::types::{CL_NON_BLOCKING, cl_event};
use cl3::{command_queue, event, kernel};
use voxelmill_core::host::lock;
use voxelmill_core::{Error, Result};

use super::context::Program;
use super::{Object, command_failed_to, failed_to, open_handle};
use crate::driver::{Event, Handle, Queue, RawArg};

const LAUNCH: &str = "run a kernel";

pub struct CommandQueue(pub Object);

pub fn event_object(raw: cl_event) -> Object {
    Object { raw, release: event::release_event }
}

fn shared_event(queued: Result<cl_event, i32>, action: &'static str) -> Result<Arc<Object>> {
    queued.map(|raw| Arc::new(event_object(raw))).map_err(command_failed_to(action))
}

fn command(queued: Result<cl_event, i32>, action: &'static str) -> Result<Box<dyn Event>> {
    Ok(Box::new(Command { event: shared_event(queued, action)?, action }))
}

/// # Safety
/// `T` must be the type of the kernel's parameter `index`.
unsafe fn set_arg<T>(kernel: &Object, index: u32, value: &T) -> Result<()> {
    // SAFETY: the driver copies the value before it returns.
    unsafe {
        kernel::set_kernel_arg(kernel.raw, index, size_of::<T>(), ptr::from_ref(value).cast())
    }
    .map_err(failed_to("set a kernel's argument"))
}

impl CommandQueue {
    fn enqueue(
        &self,
        program: &Program,
        entry: &'static str,
        args: &[RawArg<'_>],
        groups: usize,
        group_size: usize,
    ) -> Result<Arc<Object>> {
        let mut kernels = lock(&program.kernels);
        let kernel = match kernels.entry(entry) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let name = CString::new(entry).map_err(Error::internal)?;
                let raw = kernel::create_kernel(program.built.raw, &name)
                    .map_err(failed_to("load a kernel"))?;
                unknown.insert(Object { raw, release: kernel::release_kernel })
            }
        };
        for (arg, index) in args.iter().zip(0..) {
            // SAFETY: operations pass what their kernels declare, and the driver checks each size.
            unsafe {
                match arg {
                    RawArg::Buffer(buffer) => {
                        set_arg(kernel, index, &open_handle::<Object>(buffer)?.raw)
                    }
                    RawArg::Word(word) => set_arg(kernel, index, word),
                    RawArg::Long(long) => set_arg(kernel, index, long),
                }
            }?;
        }
        let threads = groups * group_size;
        let none = ptr::null();
        // SAFETY: both sizes have the one dimension stated.
        let queued = unsafe {
            command_queue::enqueue_nd_range_kernel(
                self.0.raw,
                kernel.raw,
                1,
                none,
                &raw const threads,
                &raw const group_size,
                0,
                ptr::null(),
            )
        };
        shared_event(queued, LAUNCH)
    }
}

impl Queue for CommandQueue {
    fn flush(&mut self) -> Result<()> {
        command_queue::flush(self.0.raw).map_err(command_failed_to("start queued work"))
    }

    unsafe fn upload(&mut self, from: &[u8], to: &Handle, offset: usize) -> Result<Box<dyn Event>> {
        let buffer = open_handle::<Object>(to)?.raw;
        let host = from.as_ptr().cast();
        // SAFETY: the caller keeps `from` alive; the driver checks the range.
        let queued = unsafe {
            command_queue::enqueue_write_buffer(
                self.0.raw,
                buffer,
                CL_NON_BLOCKING,
                offset,
                from.len(),
                host,
                0,
                ptr::null(),
            )
        };
        command(queued, "upload")
    }

    unsafe fn download(
        &mut self,
        from: &Handle,
        offset: usize,
        to: &mut [u8],
    ) -> Result<Box<dyn Event>> {
        let buffer = open_handle::<Object>(from)?.raw;
        let host = to.as_mut_ptr().cast();
        // SAFETY: the caller keeps `to` alive and unused; the driver checks the range.
        let queued = unsafe {
            command_queue::enqueue_read_buffer(
                self.0.raw,
                buffer,
                CL_NON_BLOCKING,
                offset,
                to.len(),
                host,
                0,
                ptr::null(),
            )
        };
        command(queued, "download")
    }

    fn launch(
        &mut self,
        program: &Handle,
        entry: &'static str,
        args: &[RawArg<'_>],
        groups: usize,
        group_size: usize,
        _is_timed: bool,
    ) -> Result<Box<dyn Event>> {
        let program = open_handle::<Program>(program)?;
        let enqueue = || self.enqueue(program, entry, args, groups, group_size);
        let event = match &program.launch_lock {
            Some(launch_lock) => launch_lock.launch(&self.0, enqueue),
            None => enqueue(),
        }?;
        Ok(Box::new(Command { event, action: LAUNCH }))
    }
}

struct Command {
    event: Arc<Object>,
    action: &'static str,
}

impl Event for Command {
    fn is_done(&self) -> Result<bool> {
        let status =
            event::get_event_info(self.event.raw, event::CL_EVENT_COMMAND_EXECUTION_STATUS)
                .map(i32::from);
        match status {
            Ok(status) if status >= 0 => Ok(status == event::CL_COMPLETE),
            Ok(failure) | Err(failure) => Err(command_failed_to(self.action)(failure)),
        }
    }

    fn duration(&self) -> Result<Duration> {
        let clock = |moment| {
            event::get_event_profiling_info(self.event.raw, moment)
                .map(u64::from)
                .map_err(command_failed_to("time a kernel"))
        };
        let start = clock(event::CL_PROFILING_COMMAND_START)?;
        let end = clock(event::CL_PROFILING_COMMAND_END)?;
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }
}
