//! Commands as a CUDA graph.
//!
//! They are captured from a stream that nothing else uses, so other threads can go on queueing work meanwhile.

use std::sync::PoisonError;

use super::Cuda;
use super::api::{CAPTURE_INVALIDATED, CAPTURE_THREAD_LOCAL, Failure, Object, check, output};
use super::blas::NOT_SUPPORTED;
use crate::base::Error;
use crate::driver::capture::{Command, Executable};

/// Any thread that waits for the whole card spoils a capture, as other libraries may. A capture runs nothing, so it can
/// be made again, this many times in all.
const MOST_CAPTURES: usize = 16;
const SPOILT: Failure = Failure::Driver(CAPTURE_INVALIDATED);

pub(super) struct CudaGraph {
    card: &'static Cuda,
    executable: Object,
}

impl CudaGraph {
    /// # Safety
    /// As for `Driver::instantiate`.
    pub unsafe fn new(card: &'static Cuda, commands: &[Command]) -> Result<Self, Error> {
        // This lock is also that of the stream.
        let (mut blas, api, stream) = (card.blas.lock().unwrap_or_else(PoisonError::into_inner), card.api, card.side);
        // SAFETY: The commands are this card's, and the stream only records them. The context is current.
        let mut record = |command: &Command| unsafe {
            match *command {
                Command::Launch { kernel, groups, ref buffers, ref words } => {
                    card.launch_on(stream, kernel, groups, buffers, words)
                }
                Command::Gemm(ref gemm) => blas.gemm(stream, gemm)?.then_some(()).ok_or(Failure::Blas(NOT_SUPPORTED)),
                Command::Copy { target, source, offset, bytes } => {
                    check((api.cuMemcpyDtoDAsync_v2)(target, source + offset as u64, bytes, stream))
                }
            }
        };
        // SAFETY: The context is current. The capture is ended even after a failure, and the executable graph needs
        // nothing of the one that it was made from.
        let mut capture = || unsafe {
            check((api.cuStreamBeginCapture_v2)(stream, CAPTURE_THREAD_LOCAL))?;
            let recorded = commands.iter().try_for_each(&mut record);
            let graph = output(|graph| (api.cuStreamEndCapture)(stream, graph));
            // Once it is spoilt, each later command fails in its own way.
            let recorded = if graph == Err(SPOILT) { Err(SPOILT) } else { recorded };
            let executable =
                recorded.and(graph).and_then(|graph| output(|own| (api.cuGraphInstantiateWithFlags)(own, graph, 0)));
            _ = graph.map(|graph| (api.cuGraphDestroy)(graph));
            executable
        };
        let executable = card.with_room("making a graph", || {
            (0..MOST_CAPTURES).map(|_| capture()).find(|&own| own != Err(SPOILT)).unwrap_or(Err(SPOILT))
        })?;
        Ok(Self { card, executable })
    }
}

impl Executable for CudaGraph {
    unsafe fn launch(&self) -> Result<(), Error> {
        let Self { card, executable } = *self;
        // SAFETY: The graph is this card's, and its memory is still allocated.
        card.with_room("a replay", || check(unsafe { (card.api.cuGraphLaunch)(executable, card.stream) }))
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        // SAFETY: It is not used again. The driver keeps one that is queued until it has run.
        _ = self
            .card
            .within("freeing a graph", || check(unsafe { (self.card.api.cuGraphExecDestroy)(self.executable) }));
    }
}
