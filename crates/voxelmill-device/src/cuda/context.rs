//! An open CUDA device: its buffers and programs.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUcontext, CUdevice, CUdeviceptr, CUfunction, CUmodule, CUresult};
use voxelmill_core::host::lock;
use voxelmill_core::{Error, Result};

use super::nvrtc::Nvrtc;
use super::queue::CommandQueue;
use super::{Raw, check, open_handle, written_by};
use crate::driver::{Driver, Handle, Pinned, Queue};

#[derive(Clone)]
pub struct Compiler {
    pub nvrtc: Arc<Nvrtc>,
    pub target: String,
    pub fingerprint: String,
}

/// The card's primary context, which PyTorch and CuPy use too, so that their arrays can be addressed.
pub struct Primary {
    card: CUdevice,
    context: Raw<CUcontext>,
}

impl Primary {
    /// Makes a call with this context current, and then restores the thread's previous context.
    pub fn within(&self, call: impl FnOnce() -> CUresult) -> CUresult {
        // SAFETY: the context is retained.
        let pushed = unsafe { sys::cuCtxPushCurrent_v2(self.context.0) };
        if pushed != CUresult::CUDA_SUCCESS {
            return pushed;
        }
        let status = call();
        let mut popped = std::ptr::null_mut();
        // SAFETY: it undoes the push.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&raw mut popped) };
        status
    }

    /// # Safety
    /// `call` must write a value wherever it succeeds.
    pub unsafe fn make<T>(&self, action: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
        // SAFETY: the caller's contract.
        unsafe { written_by(action, |value| self.within(|| call(value))) }
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `open` retained.
        let _ = unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.card) };
    }
}

/// A driver object that is freed when dropped. Errors are ignored, as a lost device may refuse.
pub struct Owned<T: Copy> {
    raw: Raw<T>,
    free: unsafe fn(T) -> CUresult,
    pub primary: Arc<Primary>,
}

impl<T: Copy> Owned<T> {
    /// # Safety
    /// `make` must write a value wherever it succeeds, and `free` must be what frees that.
    pub unsafe fn new(
        primary: &Arc<Primary>,
        action: &str,
        make: impl FnOnce(*mut T) -> CUresult,
        free: unsafe fn(T) -> CUresult,
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        let raw = Raw(unsafe { primary.make(action, make) }?);
        Ok(Self { raw, free, primary: primary.clone() })
    }

    pub fn raw(&self) -> T {
        self.raw.0
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the constructor's contract.
        let _ = self.primary.within(|| unsafe { (self.free)(self.raw.0) });
    }
}

pub struct Context {
    primary: Arc<Primary>,
    compiler: Compiler,
}

pub struct Buffer {
    start: CUdeviceptr,
    bytes: usize,
    /// None if the memory belongs to another library.
    _memory: Option<Owned<CUdeviceptr>>,
}

impl Buffer {
    /// The address of `length` bytes at `offset`. It checks the range, which CUDA does not.
    pub fn address(&self, offset: usize, length: usize) -> Result<CUdeviceptr> {
        (offset + length <= self.bytes)
            .then(|| self.start + offset as u64)
            .ok_or_else(|| Error::internal("a transfer lies outside its buffer"))
    }
}

pub struct Program {
    module: Owned<CUmodule>,
    binary: Vec<u8>,
    functions: Mutex<HashMap<&'static str, Raw<CUfunction>>>,
}

impl Program {
    pub fn function(&self, entry: &'static str) -> Result<CUfunction> {
        let mut functions = lock(&self.functions);
        if let Some(known) = functions.get(entry) {
            return Ok(known.0);
        }
        let name = CString::new(entry).map_err(Error::internal)?;
        let module = &self.module;
        // SAFETY: the driver writes the function, which lives as long as its module.
        let function = unsafe {
            module.primary.make("load a kernel", |function| {
                sys::cuModuleGetFunction(function, module.raw(), name.as_ptr())
            })
        }?;
        functions.insert(entry, Raw(function));
        Ok(function)
    }
}

impl Context {
    pub fn open(card: CUdevice, compiler: Compiler) -> Result<Self> {
        // SAFETY: the driver writes the context.
        let context = unsafe {
            written_by("open it", |context| sys::cuDevicePrimaryCtxRetain(context, card))
        }?;
        Ok(Self { primary: Arc::new(Primary { card, context: Raw(context) }), compiler })
    }
}

impl Driver for Context {
    fn fingerprint(&self) -> &str {
        &self.compiler.fingerprint
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        // SAFETY: the calls are a pair.
        let memory = unsafe {
            Owned::new(
                &self.primary,
                "allocate memory",
                |address| sys::cuMemAlloc_v2(address, bytes),
                sys::cuMemFree_v2,
            )
        }?;
        Ok(Box::new(Buffer { start: memory.raw(), bytes, _memory: Some(memory) }))
    }

    fn foreign(&self, address: u64, bytes: usize) -> Option<Handle> {
        Some(Box::new(Buffer { start: address, bytes, _memory: None }))
    }

    fn address(&self, buffer: &Handle, card: usize) -> Option<u64> {
        let buffer = open_handle::<Buffer>(buffer).ok()?;
        (usize::try_from(self.primary.card) == Ok(card)).then_some(buffer.start)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        // SAFETY: the calls are a pair. Without flags the memory is cached, as downloads need.
        let memory = unsafe {
            Owned::new(
                &self.primary,
                "pin host memory",
                |address| sys::cuMemHostAlloc(address, bytes, 0),
                sys::cuMemFreeHost,
            )
        }?;
        Ok(Box::new(PinnedMemory { memory, bytes }))
    }

    fn compile(&self, source: &str) -> Result<Handle> {
        self.load(&self.compiler.nvrtc.compile(source, &self.compiler.target)?)
    }

    fn compiles_concurrently(&self) -> bool {
        true
    }

    fn binary(&self, program: &Handle) -> Result<Vec<u8>> {
        Ok(open_handle::<Program>(program)?.binary.clone())
    }

    fn load(&self, binary: &[u8]) -> Result<Handle> {
        let binary = binary.to_vec();
        // SAFETY: the calls are a pair, and the bytes come from NVRTC or from a cache entry with a
        // valid checksum.
        let module = unsafe {
            let load = |module| sys::cuModuleLoadData(module, binary.as_ptr().cast());
            Owned::new(&self.primary, "load a program", load, sys::cuModuleUnload)
        }?;
        Ok(Box::new(Program { module, binary, functions: Mutex::default() }))
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CommandQueue::new(&self.primary)?))
    }

    fn await_foreign_work(&self) -> Result<()> {
        // SAFETY: the call takes nothing.
        check(self.primary.within(|| unsafe { sys::cuCtxSynchronize() }), "finish earlier work")
    }
}

struct PinnedMemory {
    memory: Owned<*mut c_void>,
    bytes: usize,
}

impl Pinned for PinnedMemory {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory lasts as long as `self`, and no kernel uses it.
        unsafe { std::slice::from_raw_parts_mut(self.memory.raw().cast(), self.bytes) }
    }
}
