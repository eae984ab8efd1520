//! Follows one run of a step on this thread, and judges whether that can stand for every later run.
//!
//! The step really runs. What it allocates is *born* in that run, and is reused only within it. What is still alive at
//! the end has *survived*. That may be a result, which each replay writes again; or state that only a first run makes,
//! such as an optimiser's; or the successor of a tensor that the step read and dropped. The next run tells them apart.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::recording::{Action, Command, Recording};
use super::validity::Validity;
use crate::base::{DType, Error, HAS_DRIVERS, needs_drivers};
use crate::driver::faults::FaultLog;
use crate::driver::{Handle, Memory, Runtime};

/// The run that made something, and its number there.
#[derive(Clone, Copy)]
pub(crate) struct Birth {
    run: u64,
    number: usize,
}

/// The type of a tensor and its bytes, once a kernel has used it.
type Contents = Option<(DType, usize)>;
/// Gives the first scalars of a launch, each as two words.
type Scalars = Rc<dyn Fn() -> Vec<[u64; 2]>>;

/// What a run has left behind, by its numbers.
pub(super) struct Survivors {
    run: u64,
    tensors: BTreeMap<usize, (Handle, Contents)>,
}

/// Bytes from the host that a replay needs on the device, and the commands that copy from those.
#[derive(Default)]
struct Inputs {
    bytes: Vec<u8>,
    copies: Vec<usize>,
}

struct Recorder {
    runtime: &'static Runtime,
    validity: Arc<Validity>,
    births: usize,
    alive: Survivors,
    /// How many tracked values were born in it and are alive.
    tracked: usize,
    /// The memory that was born in it and has been dropped, by size.
    idle: HashMap<usize, Vec<Memory>>,
    /// The survivors of the run before, if that was not accepted; those that this one has used; and those of the latter
    /// that it has dropped.
    previous: Option<Survivors>,
    inherited: BTreeSet<usize>,
    replaced: Vec<(usize, Memory)>,
    commands: Vec<Command>,
    actions: Vec<Action>,
    constants: Inputs,
    variables: Inputs,
    scalars: Option<Scalars>,
    log: Option<Arc<FaultLog>>,
    /// The first thing that it did which no replay could.
    objection: Option<String>,
}

pub(super) enum Verdict {
    Accepted(Recording),
    /// Another run has to show more.
    Unsettled(Survivors),
}

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// Calls `user` if this thread is recording. It must not drop memory or a tracked value.
#[inline]
fn with<V>(user: impl FnOnce(&mut Recorder) -> V) -> Option<V> {
    if !HAS_DRIVERS {
        return None;
    }
    RECORDER.try_with(|recorder| recorder.borrow_mut().as_mut().map(user)).ok().flatten()
}

/// The recording that this thread is making.
pub(super) fn current() -> Option<Arc<Validity>> {
    with(|own| own.validity.clone())
}

/// Runs `step`, while this thread is making no other recording.
pub(super) fn record(
    runtime: &'static Runtime,
    previous: Option<Survivors>,
    step: impl FnOnce(),
) -> Result<Verdict, Error> {
    /// Unless the run is accepted, nothing relies on it. After a panic, it also stops the recorder.
    struct Abandon(Option<Arc<Validity>>);

    impl Drop for Abandon {
        fn drop(&mut self) {
            self.0.iter().for_each(|validity| *validity.lock() = false);
            drop(RECORDER.take());
        }
    }

    static RUNS: AtomicU64 = AtomicU64::new(0);
    let (validity, alive) = (Validity::new(), Survivors { run: RUNS.fetch_add(1, Relaxed), tensors: BTreeMap::new() });
    let (births, tracked, idle, inherited, replaced, commands) = Default::default();
    let (actions, constants, variables, scalars, log, objection) = Default::default();
    let mut abandon = Abandon(Some(validity.clone()));
    RECORDER.set(Some(Recorder {
        runtime,
        validity,
        births,
        alive,
        tracked,
        idle,
        previous,
        inherited,
        replaced,
        commands,
        actions,
        constants,
        variables,
        scalars,
        log,
        objection,
    }));
    step();
    let verdict = RECORDER.take().expect("it was set").finish()?;
    abandon.0.take_if(|_| matches!(verdict, Verdict::Accepted(_)));
    Ok(verdict)
}

impl Recorder {
    fn birth(&mut self) -> Birth {
        self.births += 1;
        Birth { run: self.alive.run, number: self.births }
    }

    /// Its number, if it was born in this run.
    fn own(&self, memory: &Memory) -> Option<usize> {
        memory.birth.filter(|birth| birth.run == self.alive.run).map(|birth| birth.number)
    }

    /// Its number, if it has survived the run before.
    fn survivor(&self, memory: &Memory) -> Option<usize> {
        memory.birth.zip(self.previous.as_ref()).filter(|(birth, own)| birth.run == own.run).map(|own| own.0.number)
    }

    /// Records a copy of some of the host's bytes, and gives their offset among the inputs.
    fn input(&mut self, target: Handle, bytes: &[u8], varies: bool) -> usize {
        let inputs = if varies { &mut self.variables } else { &mut self.constants };
        let offset = inputs.bytes.len().next_multiple_of(16);
        inputs.bytes.resize(offset, 0);
        inputs.bytes.extend(bytes);
        inputs.copies.push(self.commands.len());
        self.commands.push(Command::Copy { target, source: 0, offset, bytes: bytes.len() });
        offset
    }

    /// If every later run would do the same, the copies that start each: from a successor to what it replaced.
    fn successions(&self) -> Option<Vec<Command>> {
        if !*self.validity.lock() || self.tracked > 0 {
            return None;
        }
        if self.alive.tensors.is_empty() && self.replaced.is_empty() {
            return Some(Vec::new());
        }
        let (before, after) = (&self.previous.as_ref()?.tensors, &self.alive.tensors);
        let is_alike = before.values().map(|own| own.1).eq(after.values().map(|own| own.1));
        if !is_alike || self.inherited.len() != self.replaced.len() {
            return None;
        }
        let successors = BTreeMap::from_iter(before.keys().zip(after.values()));
        let copy = |(number, memory): &(usize, Memory)| {
            let &&(source, contents) = successors.get(number)?;
            Some(Command::Copy { target: memory.handle, source, offset: 0, bytes: contents?.1 })
        };
        self.replaced.iter().map(copy).collect()
    }

    fn finish(mut self) -> Result<Verdict, Error> {
        needs_drivers!();
        let runtime = self.runtime;
        if let Some(objection) = self.objection.take() {
            return Err(Error::device(format_args!("{}: a captured step {objection}", runtime.device)));
        }
        let Some(mut commands) = self.successions() else { return Ok(Verdict::Unsettled(self.alive)) };
        let mut place = |inputs: &Inputs| {
            let memory = runtime.allocate(inputs.bytes.len())?;
            for &n in &inputs.copies {
                let Command::Copy { source, .. } = &mut self.commands[n] else { unreachable!("an input is copied") };
                *source = memory.handle;
            }
            Ok::<_, Error>(memory)
        };
        let (constants, variables) = (place(&self.constants)?, place(&self.variables)?);
        constants.upload(&self.constants.bytes)?;
        commands.extend(self.commands);
        commands.retain(|command| !matches!(command, Command::Copy { bytes: 0, .. }));
        let memory = self.idle.into_values().flatten().chain(self.replaced.into_iter().map(|own| own.1));
        Ok(Verdict::Accepted(Recording {
            runtime,
            validity: self.validity,
            // SAFETY: The driver has run each launch and product, and each copy is between buffers that have its bytes.
            executable: unsafe { runtime.driver.instantiate(commands) }?,
            actions: self.actions,
            variables: (self.variables.bytes, variables),
            log: self.log,
            _memory: memory.chain([constants]).collect(),
        }))
    }
}

/// Says that the step does something which no replay could, and what to do instead. That still happens, so the step
/// runs to its end.
#[track_caller]
pub(crate) fn object(deed: impl Display, advice: &str) {
    object_at(Location::caller(), deed, advice);
}

/// The same, for a call at some place.
pub(crate) fn object_at(place: &Location<'_>, deed: impl Display, advice: &str) {
    with(|own| _ = own.objection.get_or_insert_with(|| format!("{deed}, at {place}; {advice}")));
}

/// Memory of this size that the run has finished with.
pub(in crate::driver) fn reuse(runtime: &Runtime, bytes: usize) -> Option<Memory> {
    with(|own| own.idle.get_mut(&bytes).filter(|_| own.runtime.device == runtime.device)?.pop()).flatten()
}

/// Notes memory that has just been allocated.
pub(in crate::driver) fn adopt(memory: &mut Memory) {
    with(|own| {
        if own.runtime.device == memory.runtime.device {
            let birth = own.birth();
            own.alive.tensors.insert(birth.number, (memory.handle, None));
            // It may have held a temporary, which a replay writes.
            memory.dependents.add(&own.validity, true);
            memory.birth = Some(birth);
        }
    });
}

/// Keeps memory that is being dropped if a replay would use it, and says whether it has.
pub(in crate::driver) fn take_back(memory: &Memory) -> bool {
    let kept = with(|own| {
        if let Some(number) = own.own(memory) {
            own.alive.tensors.remove(&number);
            own.idle.entry(memory.bytes).or_default().push(memory.successor());
            return true;
        }
        let number = own.survivor(memory).filter(|number| own.inherited.contains(number));
        own.replaced.extend(number.map(|number| (number, memory.successor())));
        number.is_some()
    });
    kept == Some(true)
}

/// Notes that a kernel is to use a tensor of this type and size.
pub(crate) fn note_use(memory: &Memory, writes: bool, dtype: DType, bytes: usize) {
    with(|own| {
        memory.dependents.add(&own.validity, writes);
        own.inherited.extend(own.survivor(memory));
        if let Some(tensor) = own.own(memory).and_then(|number| own.alive.tensors.get_mut(&number)) {
            tensor.1 = Some((dtype, bytes));
        }
    });
}

/// Notes an upload. A replay repeats it only if the step has made the memory.
pub(in crate::driver) fn note_upload(memory: &Memory, bytes: &[u8]) {
    with(|own| own.own(memory).map(|_| own.input(memory.handle, bytes, false)));
}

/// Notes a command that a device has queued for a call at some place.
pub(crate) fn note_command(runtime: &Runtime, place: &Location<'_>, command: impl FnOnce() -> Command) {
    with(|own| match own.runtime.device == runtime.device {
        true => own.commands.push(command()),
        false => {
            let objection = || format!("runs a kernel on {}, at {place}; a graph has one device", runtime.device);
            own.objection.get_or_insert_with(objection);
        }
    });
}

/// Notes that a kernel reports its faults to this log.
pub(crate) fn note_log(log: &Arc<FaultLog>) {
    with(|own| _ = own.log.get_or_insert_with(|| log.clone()));
}

pub(super) fn note_action(action: impl Fn(&mut [u8]) + 'static) {
    let action = Box::new(action);
    with(|own| own.actions.push(action));
}

/// Notes a new tracked value.
pub(super) fn note_tracked() -> Option<Birth> {
    with(|own| {
        own.tracked += 1;
        own.birth()
    })
}

/// Notes that a tracked value is being dropped, and says whether this run made it.
pub(super) fn forget_tracked(birth: Birth) -> bool {
    with(|own| (own.alive.run == birth.run).then(|| own.tracked -= 1)).flatten().is_some()
}

/// Runs `launch`, which queues one kernel or none. In a replay, the first scalars of that are what the function from
/// `scalars` then gives: those that are operands come before a formula's own.
pub(crate) fn varying<V, F>(scalars: impl FnOnce() -> F, launch: impl FnOnce() -> V) -> V
where
    F: Fn() -> Vec<[u64; 2]> + 'static,
{
    /// A step may go on after a panic in the launch.
    struct Reset;

    impl Drop for Reset {
        fn drop(&mut self) {
            with(|own| own.scalars.take());
        }
    }

    let _reset = with(|_| ()).map(|()| {
        let scalars: Scalars = Rc::new(scalars());
        with(|own| own.scalars = Some(scalars));
        Reset
    });
    launch()
}

/// Whether the next launch has scalars that vary. It then has to take its words from memory.
pub(crate) fn is_varying() -> bool {
    with(|own| own.scalars.is_some()) == Some(true)
}

/// Notes the upload of a launch's words, whose scalars are at these places among them.
pub(crate) fn feed(memory: &Memory, words: &[u8], places: impl Iterator<Item = usize>) {
    let Some(scalars) = with(|own| own.scalars.clone()).flatten() else { return note_upload(memory, words) };
    let places = Vec::from_iter(places);
    let write = move |words: &mut [u8]| {
        for (&place, scalar) in places.iter().zip(scalars()) {
            words[8 * place..][..16].copy_from_slice(scalar.map(u64::to_le_bytes).as_flattened());
        }
    };
    let mut rewritten = words.to_vec();
    write(&mut rewritten);
    assert!(rewritten == words, "the scalars that vary are the first of their kernel");
    let offset = with(|own| own.input(memory.handle, words, true)).expect("it has scalars");
    note_action(move |all| write(&mut all[offset..]));
}
