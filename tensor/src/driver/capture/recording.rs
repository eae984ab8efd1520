//! What a step queued, ready to be queued again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::validity::Validity;
use crate::base::Error;
use crate::driver::faults::FaultLog;
use crate::driver::{Gemm, Handle, Memory, Runtime};

/// One piece of a device's work.
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only drivers read it"))]
pub(crate) enum Command {
    /// As for [`Driver::launch`](crate::driver::Driver::launch).
    Launch { kernel: Handle, groups: usize, buffers: Vec<Handle>, words: Vec<u64> },
    /// One that the device's BLAS has taken before.
    Gemm(Gemm),
    /// From `offset` on in `source`, to the start of `target`.
    Copy { target: Handle, source: Handle, offset: usize, bytes: usize },
}

/// Some commands as a driver keeps them.
pub(crate) trait Executable {
    /// Queues them all, with no other thread's work among them.
    ///
    /// # Safety
    /// Their memory is still allocated, and nothing else is using what they write.
    unsafe fn launch(&self) -> Result<(), Error>;
}

/// Repeats something that the step did on the host. It may write the words that are uploaded for the replay.
pub(super) type Action = Box<dyn Fn(&mut [u8])>;

pub(super) struct Recording {
    pub runtime: &'static Runtime,
    pub validity: Arc<Validity>,
    pub executable: Box<dyn Executable>,
    pub actions: Vec<Action>,
    /// The words of the launches whose scalars vary, and their place on the device.
    pub variables: (Vec<u8>, Memory),
    /// That of its kernels, if they can fault.
    pub log: Option<Arc<FaultLog>>,
    /// All that its commands use and no tensor owns.
    pub _memory: Vec<Memory>,
}

impl Recording {
    /// Queues it, or gives `false` if it has ended.
    pub fn replay(&mut self) -> Result<bool, Error> {
        let (is_valid, (words, memory)) = (self.validity.lock(), &mut self.variables);
        if !*is_valid {
            return Ok(false);
        }
        self.actions.iter().for_each(|action| action(words));
        if !words.is_empty() {
            // SAFETY: The memory is that driver's, and was allocated for these words.
            unsafe { self.runtime.driver.upload(memory.handle, words) }?;
        }
        // SAFETY: The recording owns some of the memory. Freeing the rest would have ended it, and so would a
        // reference to the elements that it writes. Either has to wait for the lock.
        let launch = || unsafe { self.executable.launch() };
        self.log.as_ref().map_or_else(launch, |log| log.watch_again(launch))?;
        self.runtime.replays.fetch_add(1, Relaxed);
        Ok(true)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        *self.validity.lock() = false;
    }
}
