//! Stream capture, and graphs. A graph is a list of work.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use crate::context::{self, Context};
use crate::settings::SETTINGS;
use crate::stream::{self, Work};
use crate::table::{Handle, Table};
use crate::{SUCCESS, Status};

const MODE_THREAD_LOCAL: c_uint = 1;
const CAPTURE_INVALIDATED: Status = 901;

/// For each stream that is being captured, the thread that began that, and the work so far.
static CAPTURES: Mutex<BTreeMap<Handle, (ThreadId, Vec<Work>)>> = Mutex::new(BTreeMap::new());
static GRAPHS: Table<Arc<[Work]>> = Table::new("graph");
static EXECUTABLES: Table<(Context, Arc<[Work]>)> = Table::new("executable graph");

/// Panics if this thread is capturing, since such a call would spoil that.
pub fn expect_no_capture(call: &str) {
    let captures = CAPTURES.lock().unwrap();
    assert!(captures.values().all(|own| own.0 != thread::current().id()), "{call} during a capture");
}

/// Records the work if the stream is being captured, and otherwise gives it back.
pub fn unless_captured(stream: Handle, work: Work) -> Option<Work> {
    let mut captures = CAPTURES.lock().unwrap();
    let Some((owner, recorded)) = captures.get_mut(&stream) else { return Some(work) };
    assert_eq!(*owner, thread::current().id(), "another thread's work would be captured");
    recorded.push(work);
    None
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: c_uint) -> Status {
    assert_eq!(mode, MODE_THREAD_LOCAL, "the stand-in has no other mode");
    let earlier = CAPTURES.lock().unwrap().insert(stream, (thread::current().id(), Vec::new()));
    assert!(earlier.is_none(), "the stream is being captured already");
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: Handle, graph: &mut Handle) -> Status {
    let (owner, recorded) = CAPTURES.lock().unwrap().remove(&stream).expect("the stream is not being captured");
    assert_eq!(owner, thread::current().id(), "another thread began the capture");
    static ENDED: AtomicUsize = AtomicUsize::new(0);
    if ENDED.fetch_add(1, Relaxed) < SETTINGS.spoilt_captures {
        return CAPTURE_INVALIDATED;
    }
    *graph = GRAPHS.add(recorded.into());
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, _flags: u64) -> Status {
    *executable = EXECUTABLES.add((context::current(), GRAPHS.with(graph, |own| own.clone())));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Status {
    let (context, recorded) = EXECUTABLES.with(executable, |own| own.clone());
    context::expect_current(context, "graph");
    stream::enqueue(stream, Some("replay"), move || recorded.iter().for_each(|work| work()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Handle) -> Status {
    GRAPHS.remove(graph);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Handle) -> Status {
    EXECUTABLES.remove(executable);
    SUCCESS
}
