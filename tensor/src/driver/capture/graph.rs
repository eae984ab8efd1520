//! A step, with its state and its recording.

use std::fmt::{self, Debug};
use std::ops::{Deref, DerefMut};

use super::recorder::{self, Survivors, Verdict};
use super::recording::Recording;
use crate::base::{Device, Error};

/// A step that has not settled after this many runs in a row never will.
const MOST_RUNS: usize = 5;

/// A step whose launches are recorded, and then queued again as one: a CUDA graph, or a list of launches on OpenCL.
///
/// It owns the step's state, and dereferences to it. On the CPU, each replay calls the step.
///
/// ```
/// use tensor::Graph;
/// use tensor::prelude::*;
///
/// let device = Device::best();
/// let state = (tensor![0.0f32, 1.0].to(device)?, tensor![1.0f32].to(device)?);
/// let mut graph = Graph::new(device, state, |(total, addend)| *total += &*addend);
/// for n in 1..=4 {
///     graph.1.fill(n as f32);
///     graph.replay()?;
/// }
/// assert_eq!(graph.0.to_vec(), [10.0, 11.0]);
/// # Ok::<(), tensor::Error>(())
/// ```
///
/// A replay does what the step did on this thread, to the same tensors, with what they hold now. Random streams and
/// optimisers go on as in a call. Nothing else on the host is repeated, so the step's branches, shapes and scalars stay
/// as they were: keep what varies in tensors, and change those in place.
pub struct Graph<'a, S = ()> {
    device: Device,
    /// Declared before the state, which is then dropped with nothing relying on it.
    progress: Progress,
    state: S,
    step: Box<dyn FnMut(&mut S) + 'a>,
}

enum Progress {
    /// The number of runs in a row that have not been accepted, and what the last left.
    Unsettled(usize, Option<Survivors>),
    Recorded(Recording),
}

impl<'a, S> Graph<'a, S> {
    /// A graph of a step on some state. Nothing runs until the first [`replay`](Self::replay).
    pub fn new(device: Device, state: S, step: impl FnMut(&mut S) + 'a) -> Self {
        Self { device, progress: Progress::Unsettled(0, None), state, step: Box::new(step) }
    }

    /// Takes one step. It queues the recording if there is one, and otherwise calls the step and records that.
    ///
    /// A step that leaves new tensors behind is called two or three times before it has a recording. The recording ends if
    /// a tensor that it uses is dropped or is changed on the host, or if one that it writes is read there by reference,
    /// as by indexing or printing. `item`, `to_vec`, `fill`, `assign` and kernels leave it as it is.
    ///
    /// # Errors
    /// If the step reads a device's tensor on the host, waits for a device, runs a kernel on another, or never settles.
    /// It has then been taken all the same, and the device stays usable. A kernel's fault surfaces as it does outside
    /// a graph.
    pub fn replay(&mut self) -> Result<(), Error> {
        // Inside another graph's step, that one records this.
        let Some(runtime) = self.device.runtime()?.filter(|_| recorder::current().is_none()) else {
            (self.step)(&mut self.state);
            return Ok(());
        };
        if let Progress::Recorded(recording) = &mut self.progress
            && recording.replay()?
        {
            return Ok(());
        }
        let (runs, previous) = match std::mem::replace(&mut self.progress, Progress::Unsettled(0, None)) {
            Progress::Unsettled(runs, previous) => (runs + 1, previous),
            ended @ Progress::Recorded(_) => {
                // The step can use its memory.
                drop(ended);
                (1, None)
            }
        };
        self.progress = match recorder::record(runtime, previous, || (self.step)(&mut self.state))? {
            Verdict::Accepted(recording) => Progress::Recorded(recording),
            Verdict::Unsettled(survivors) if runs < MOST_RUNS => Progress::Unsettled(runs, Some(survivors)),
            Verdict::Unsettled(_) => {
                return Err(Error::device(format_args!(
                    "{}: a captured step has left different tensors behind in each of {MOST_RUNS} runs, so none can \
                    stand for the next; keep their shapes, change them in place, and keep no `Var` of a loss in its state",
                    self.device
                )));
            }
        };
        Ok(())
    }

    /// Its state.
    pub fn into_state(self) -> S {
        self.state
    }
}

impl Device {
    /// Runs `step` once, and gives a [`Graph`] that repeats it.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let device = Device::best();
    /// let mut x = tensor![1, 2].to(device)?;
    /// let mut graph = device.capture(|| x *= 10)?;
    /// graph.replay()?;
    /// drop(graph);
    /// assert_eq!(x, tensor![100, 200]);
    /// # Ok::<(), tensor::Error>(())
    /// ```
    ///
    /// The graph keeps what `step` borrows. To reach tensors between replays, make them the state of [`Graph::new`].
    pub fn capture<'a>(self, mut step: impl FnMut() + 'a) -> Result<Graph<'a>, Error> {
        let mut graph = Graph::new(self, (), move |()| step());
        graph.replay().map(|()| graph)
    }
}

impl<S> Deref for Graph<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

impl<S> DerefMut for Graph<'_, S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state
    }
}

impl<S> Debug for Graph<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("device", &self.device).finish_non_exhaustive()
    }
}
