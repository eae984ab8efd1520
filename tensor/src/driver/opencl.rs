//! The OpenCL driver. It needs version 1.2, and loads the system's library when it is first used.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cl3::error_codes::{self, ClError};
use cl3::types::{CL_TRUE, cl_device_id, cl_event};
use cl3::{command_queue as queue, context, device, event, kernel, memory, platform, program};

use super::capture::{Command, Executable};
use super::{Capabilities, Dialect, Driver, Handle, THREADS, pool};
use crate::base::{Device, Error};

/// The queue is drained after this many launches, as some platforms would let it grow without end.
const QUEUE_DEPTH: usize = 1024;

pub(super) struct OpenCl {
    name: Device,
    device: cl_device_id,
    context: *mut c_void,
    queue: *mut c_void,
    capacity: usize,
    largest_allocation: usize,
    capabilities: Capabilities,
    rounds_correctly: bool,
    /// The launches since the queue was drained. A kernel's arguments are set under this lock, and it keeps other
    /// threads' work out of a list of commands.
    queued: Mutex<usize>,
}

// SAFETY: OpenCL's calls are thread-safe, except for setting arguments, which `queued` guards.
unsafe impl Send for OpenCl {}
// SAFETY: Setting a kernel's arguments is the one call that threads cannot share, and `queued` guards it.
unsafe impl Sync for OpenCl {}

/// The queues that a thread has launched on. It waits for them as it ends: a platform that computes in this process,
/// as PoCL does, can crash if the process exits under a kernel.
struct Launched(Vec<*mut c_void>);

thread_local! {
    static LAUNCHED: RefCell<Launched> = const { RefCell::new(Launched(Vec::new())) };
}

impl Drop for Launched {
    fn drop(&mut self) {
        // A queue is never released, and no one is left to hear of an error.
        self.0.iter().for_each(|&own| _ = queue::finish(own));
    }
}

/// The devices of each platform. Some platforms cannot list theirs on two threads at once.
fn platforms() -> &'static [Vec<usize>] {
    static FOUND: std::sync::OnceLock<Vec<Vec<usize>>> = std::sync::OnceLock::new();
    FOUND.get_or_init(|| {
        let of = |platform| device::get_device_ids(platform, device::CL_DEVICE_TYPE_ALL).unwrap_or_default();
        let platforms = platform::get_platform_ids().unwrap_or_default().into_iter();
        platforms.map(|platform| of(platform).into_iter().map(|id| id.expose_provenance()).collect()).collect()
    })
}

fn pointer(handle: Handle) -> *mut c_void {
    ptr::with_exposed_provenance_mut(handle as usize)
}

fn number(id: cl_device_id, property: u32) -> u64 {
    device::get_device_info(id, property).map_or(0, u64::from)
}

/// Each device, with whether it is other than a CPU.
pub(super) fn devices() -> impl Iterator<Item = (Device, bool)> {
    platforms().iter().enumerate().flat_map(|(platform, ids)| {
        ids.iter().enumerate().map(move |(device, &id)| {
            let kind = number(pointer(id as Handle), device::CL_DEVICE_TYPE);
            (Device::OpenCl { platform, device }, kind & device::CL_DEVICE_TYPE_CPU == 0)
        })
    })
}

fn failure(name: Device, doing: &str, code: i32) -> Error {
    let advice = match code {
        error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE => ": out of memory; drop some tensors, or make them smaller",
        _ => "",
    };
    Error::device(format_args!("{name}: {doing} failed with {}{advice}", ClError(code)))
}

impl OpenCl {
    pub fn open(platform: usize, device: usize) -> Result<Self, Error> {
        let name = Device::OpenCl { platform, device };
        let Some(&id) = platforms().get(platform).and_then(|ids| ids.get(device)) else {
            let present: Vec<_> = devices().map(|(device, _)| device.to_string()).collect();
            return Err(Error::device(match present.is_empty() {
                true => {
                    format!("{name}: no OpenCL device was found; install an OpenCL loader and a driver for the device")
                }
                false => format!("{name}: there is no such device; choose one of {}", present.join(", ")),
            }));
        };
        let (id, failed) = (pointer(id as Handle), |code| failure(name, "opening it", code));
        let threads = usize::from(device::get_device_info(id, device::CL_DEVICE_MAX_WORK_GROUP_SIZE).map_err(failed)?);
        if threads < THREADS {
            let detail = format_args!("{name}: its work groups have {threads} items, and kernels need {THREADS}");
            return Err(Error::device(detail));
        }
        let context = context::create_context(&[id], ptr::null(), None, ptr::null_mut()).map_err(failed)?;
        #[allow(deprecated, reason = "its replacement needs OpenCL 2.0")]
        // SAFETY: The device is the context's.
        let queue = unsafe { queue::create_command_queue(context, id, 0) }.map_err(failed)?;
        let [capacity, largest_allocation] = [device::CL_DEVICE_GLOBAL_MEM_SIZE, device::CL_DEVICE_MAX_MEM_ALLOC_SIZE]
            .map(|property| usize::try_from(number(id, property)).unwrap_or(usize::MAX));
        let argument_bytes = device::get_device_info(id, device::CL_DEVICE_MAX_PARAMETER_SIZE).map_err(failed)?;
        let extensions = String::from(device::get_device_info(id, device::CL_DEVICE_EXTENSIONS).map_err(failed)?);
        let has_f64 = extensions.split_whitespace().any(|extension| extension == "cl_khr_fp64")
            && std::env::var_os("TENSOR_NO_F64").is_none_or(|value| value != "1");
        let argument_words = usize::from(argument_bytes) / size_of::<u64>();
        let capabilities = Capabilities { dialect: Dialect::OpenCl, has_blas: false, has_f64, argument_words };
        let rounds_correctly =
            number(id, device::CL_DEVICE_SINGLE_FP_CONFIG) & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        let queued = Mutex::new(0);
        Ok(Self {
            name,
            device: id,
            context,
            queue,
            capacity,
            largest_allocation,
            capabilities,
            rounds_correctly,
            queued,
        })
    }

    /// Queues a command. A platform may find room for a buffer only when it is first used, and the pool may hold that.
    fn with_room(&self, doing: &str, command: impl Fn() -> Result<cl_event, i32>) -> Result<(), Error> {
        match command() {
            Err(error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE) if pool::release(self.name) => {
                self.synchronize().and_then(|()| self.queued(doing, command()))
            }
            outcome => self.queued(doing, outcome),
        }
    }

    /// Checks that the device can run a whole group of a kernel, which may need more registers than others do.
    fn check_group(&self, code: *mut c_void) -> Result<(), Error> {
        let threads = kernel::get_kernel_work_group_info(code, self.device, kernel::CL_KERNEL_WORK_GROUP_SIZE);
        match usize::from(threads.map_err(|code| failure(self.name, "building a kernel", code))?) {
            THREADS.. => Ok(()),
            threads => Err(Error::device(format_args!(
                "{}: this kernel fits only work groups of {threads} items, and needs {THREADS}; split its formula",
                self.name
            ))),
        }
    }

    fn lock(&self) -> MutexGuard<'_, usize> {
        self.queued.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// As for [`Driver::launch`], with the lock held.
    unsafe fn enqueue(&self, code: Handle, groups: usize, buffers: &[Handle], words: &[u64]) -> Result<(), Error> {
        let code = pointer(code);
        // SAFETY: The kernel and the buffers are this driver's, and it stays inside them. Each argument is copied.
        let launch = || unsafe {
            for (n, &buffer) in (0..).zip(buffers) {
                kernel::set_kernel_arg(code, n, size_of::<usize>(), ptr::from_ref(&pointer(buffer)).cast())?;
            }
            if !words.is_empty() {
                kernel::set_kernel_arg(code, buffers.len() as u32, size_of_val(words), words.as_ptr().cast())?;
            }
            queue::enqueue_nd_range_kernel(
                self.queue,
                code,
                1,
                ptr::null(),
                &(groups * THREADS),
                &THREADS,
                0,
                ptr::null(),
            )
        };
        self.with_room("a launch", launch)
    }

    /// Has the device start on `count` more commands.
    fn submit(&self, queued: &mut usize, count: usize) -> Result<(), Error> {
        _ = LAUNCHED.try_with(|launched| {
            let Launched(queues) = &mut *launched.borrow_mut();
            queues.extend((!queues.contains(&self.queue)).then_some(self.queue));
        });
        *queued = if *queued + count < QUEUE_DEPTH { *queued + count } else { 0 };
        let submitted = if *queued == 0 { queue::finish(self.queue) } else { queue::flush(self.queue) };
        submitted.map_err(|code| failure(self.name, "a launch", code))
    }

    /// Lets go of the event of a command that has been queued.
    fn queued(&self, doing: &str, command: Result<cl_event, i32>) -> Result<(), Error> {
        // SAFETY: The event is new, and nothing else holds it.
        command.and_then(|own| unsafe { event::release_event(own) }).map_err(|code| failure(self.name, doing, code))
    }
}

impl Driver for OpenCl {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn largest_allocation(&self) -> usize {
        self.largest_allocation
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Handle>, Error> {
        use error_codes::{CL_INVALID_BUFFER_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY};
        // SAFETY: No host memory is involved.
        match unsafe { memory::create_buffer(self.context, memory::CL_MEM_READ_WRITE, bytes, ptr::null_mut()) } {
            Ok(buffer) => Ok(Some(buffer.expose_provenance() as Handle)),
            Err(CL_INVALID_BUFFER_SIZE | CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY) => Ok(None),
            Err(code) => Err(failure(self.name, "allocating memory", code)),
        }
    }

    unsafe fn free(&self, buffers: &[Handle]) {
        // SAFETY: Each is this driver's and gets no later use. OpenCL keeps it until its commands have run.
        buffers.iter().for_each(|&buffer| _ = unsafe { memory::release_mem_object(pointer(buffer)) });
    }

    unsafe fn upload(&self, buffer: Handle, source: &[u8]) -> Result<(), Error> {
        let (first, bytes) = (source.as_ptr().cast(), source.len());
        // SAFETY: The buffer is this driver's and has room, and the call blocks until `source` has been read.
        self.with_room("an upload", || unsafe {
            queue::enqueue_write_buffer(self.queue, pointer(buffer), CL_TRUE, 0, bytes, first, 0, ptr::null())
        })
    }

    unsafe fn download(&self, buffer: Handle, offset: usize, target: *mut u8, bytes: usize) -> Result<(), Error> {
        let _queued = self.lock();
        // SAFETY: The buffer has `bytes` from `offset` on, `target` has room for them, and the call blocks.
        self.queued("a download", unsafe {
            queue::enqueue_read_buffer(
                self.queue,
                pointer(buffer),
                CL_TRUE,
                offset,
                bytes,
                target.cast(),
                0,
                ptr::null(),
            )
        })
    }

    fn build(&self, source: &str) -> Result<(Handle, bool), Error> {
        let failed = |code| failure(self.name, "building a kernel", code);
        let built = program::create_program_with_source(self.context, &[source]).map_err(failed)?;
        let options = if self.rounds_correctly { c"-w -cl-fp32-correctly-rounded-divide-sqrt" } else { c"-w" };
        let outcome = program::build_program(built, &[self.device], options, None, ptr::null_mut());
        let outcome = outcome.and_then(|()| kernel::create_kernel(built, c"run")).map_err(|code| {
            let log = program::get_program_build_info(built, self.device, program::CL_PROGRAM_BUILD_LOG);
            let log = log.map(String::from).unwrap_or_default();
            let cause = match !self.capabilities.has_f64 && log.contains("f64") {
                true => "the device has no `f64`, so write the formula in `f32`",
                false => "the device may lack 64-bit atomics or 128-bit integers",
            };
            Error::device(format_args!("{}; {cause}\n{log}", failed(code)))
        });
        // SAFETY: A kernel keeps its own hold on the program.
        _ = unsafe { program::release_program(built) };
        let code = outcome?;
        // SAFETY: Nothing else has the kernel.
        self.check_group(code).inspect_err(|_| _ = unsafe { kernel::release_kernel(code) })?;
        Ok((code.expose_provenance() as Handle, true))
    }

    unsafe fn launch(&self, code: Handle, groups: usize, buffers: &[Handle], words: &[u64]) -> Result<(), Error> {
        let mut queued = self.lock();
        // SAFETY: The kernel and the buffers are this driver's, it stays inside them, and the lock is held.
        unsafe { self.enqueue(code, groups, buffers, words) }?;
        self.submit(&mut queued, 1)
    }

    unsafe fn instantiate(&'static self, commands: Vec<Command>) -> Result<Box<dyn Executable>, Error> {
        Ok(Box::new(CommandList { driver: self, commands }))
    }

    fn synchronize(&self) -> Result<(), Error> {
        queue::finish(self.queue).map_err(|code| failure(self.name, "waiting for it", code))
    }
}

/// OpenCL 1.2 has no graphs, so each command is queued in turn.
struct CommandList {
    driver: &'static OpenCl,
    commands: Vec<Command>,
}

impl Executable for CommandList {
    unsafe fn launch(&self) -> Result<(), Error> {
        let (driver, mut queued) = (self.driver, self.driver.lock());
        // SAFETY: The commands are this driver's, their memory is still allocated, and the lock is held.
        self.commands.iter().try_for_each(|command| unsafe {
            match *command {
                Command::Launch { kernel, groups, ref buffers, ref words } => {
                    driver.enqueue(kernel, groups, buffers, words)
                }
                Command::Copy { target, source, offset, bytes } => driver.with_room("a copy", || {
                    let [source, target] = [source, target].map(pointer);
                    queue::enqueue_copy_buffer(driver.queue, source, target, offset, 0, bytes, 0, ptr::null())
                }),
                Command::Gemm(_) => unreachable!("this driver has no BLAS"),
            }
        })?;
        driver.submit(&mut queued, self.commands.len())
    }
}
