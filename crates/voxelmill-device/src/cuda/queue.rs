//! CUDA commands and their events.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult, CUstream, CUstream_flags};
use voxelmill_core::host::lock;
use voxelmill_core::{Error, Result};

use super::context::{Buffer, Owned, Primary, Program};
use super::{check, open_handle};
use crate::driver::{Event, Handle, Queue, RawArg};

/// Finished events for reuse, untimed and timed. Creating an event costs as much as a launch.
type Spares = Arc<[Mutex<Vec<Owned<CUevent>>>; 2]>;

pub struct CommandQueue {
    stream: Owned<CUstream>,
    spares: Spares,
}

impl CommandQueue {
    pub fn new(primary: &Arc<Primary>) -> Result<Self> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the calls are a pair.
        let stream = unsafe {
            Owned::new(
                primary,
                "make a queue",
                |stream| sys::cuStreamCreate(stream, flags),
                sys::cuStreamDestroy_v2,
            )
        }?;
        Ok(Self { stream, spares: Spares::default() })
    }

    fn event(&self, is_timed: bool) -> Result<Owned<CUevent>> {
        let flags = if is_timed {
            CUevent_flags::CU_EVENT_DEFAULT
        } else {
            CUevent_flags::CU_EVENT_DISABLE_TIMING
        };
        let spare = lock(&self.spares[usize::from(is_timed)]).pop();
        // SAFETY: the calls are a pair.
        let make = || unsafe {
            let create = |event| sys::cuEventCreate(event, flags as u32);
            Owned::new(&self.stream.primary, "make an event", create, sys::cuEventDestroy_v2)
        };
        match spare {
            Some(event) => Ok(event),
            None => make(),
        }
    }

    /// Queues the command that `enqueue` issues, with an event after it, and one before it if it is
    /// timed.
    fn command(
        &self,
        action: &'static str,
        is_timed: bool,
        enqueue: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<Box<dyn Event>> {
        let events = (0..=usize::from(is_timed))
            .map(|_| self.event(is_timed))
            .collect::<Result<Vec<_>>>()?;
        let stream = self.stream.raw();
        // SAFETY: the event and the stream are live.
        let record =
            |event: &Owned<CUevent>| unsafe { sys::cuEventRecord(event.raw(), stream) }.result();
        let status = self.stream.primary.within(|| {
            (events[1..].iter().try_for_each(record))
                .and_then(|()| enqueue(stream).result())
                .and_then(|()| record(&events[0]))
                .map_or_else(|error| error.0, |()| CUresult::CUDA_SUCCESS)
        });
        check(status, action)?;
        Ok(Box::new(Command { events, spares: self.spares.clone(), action }))
    }
}

impl Queue for CommandQueue {
    /// Does nothing: the driver starts commands by itself, at the latest when their event is
    /// queried.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    unsafe fn upload(&mut self, from: &[u8], to: &Handle, offset: usize) -> Result<Box<dyn Event>> {
        let address = open_handle::<Buffer>(to)?.address(offset, from.len())?;
        // SAFETY: the caller keeps `from` alive, and the range was checked.
        self.command("upload", false, |stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(address, from.as_ptr().cast(), from.len(), stream)
        })
    }

    unsafe fn download(
        &mut self,
        from: &Handle,
        offset: usize,
        to: &mut [u8],
    ) -> Result<Box<dyn Event>> {
        let address = open_handle::<Buffer>(from)?.address(offset, to.len())?;
        // SAFETY: the caller keeps `to` alive and unused, and the range was checked.
        self.command("download", false, |stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), address, to.len(), stream)
        })
    }

    fn launch(
        &mut self,
        program: &Handle,
        entry: &'static str,
        args: &[RawArg<'_>],
        groups: usize,
        group_size: usize,
        is_timed: bool,
    ) -> Result<Box<dyn Event>> {
        let function = open_handle::<Program>(program)?.function(entry)?;
        let groups = i32::try_from(groups).map_err(Error::internal)? as u32;
        // CUDA's hosts are little-endian, so a 32-bit argument can be read from the start of a
        // `u64`.
        let value = |arg: &RawArg<'_>| match *arg {
            RawArg::Buffer(buffer) => open_handle::<Buffer>(buffer)?.address(0, 0),
            RawArg::Word(word) => Ok(word.into()),
            RawArg::Long(long) => Ok(long),
        };
        let mut values = args.iter().map(value).collect::<Result<Vec<u64>>>()?;
        let mut places: Vec<*mut c_void> =
            values.iter_mut().map(|value| ptr::from_mut(value).cast()).collect();
        // SAFETY: operations pass what their kernels declare, and the driver copies the values.
        self.command("run a kernel", is_timed, |stream| unsafe {
            let threads = group_size as u32;
            sys::cuLaunchKernel(
                function,
                groups,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                places.as_mut_ptr(),
                ptr::null_mut(),
            )
        })
    }
}

struct Command {
    /// The end event, followed by the start event if the command is timed.
    events: Vec<Owned<CUevent>>,
    spares: Spares,
    action: &'static str,
}

impl Event for Command {
    fn is_done(&self) -> Result<bool> {
        let end = &self.events[0];
        // SAFETY: the event is live.
        match end.primary.within(|| unsafe { sys::cuEventQuery(end.raw()) }) {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check(status, self.action).map(|()| true),
        }
    }

    fn duration(&self) -> Result<Duration> {
        let [end, start] = &self.events[..] else { return Ok(Duration::ZERO) };
        // SAFETY: the driver writes the time between two live events.
        let milliseconds = unsafe {
            end.primary
                .make("time a kernel", |time| sys::cuEventElapsedTime(time, start.raw(), end.raw()))
        }?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        lock(&self.spares[self.events.len() - 1]).append(&mut self.events);
    }
}
