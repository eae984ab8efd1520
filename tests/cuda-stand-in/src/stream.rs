//! Streams and events. A stream runs only as much as the host waits for.

use std::collections::VecDeque;
use std::ffi::c_uint;
use std::sync::Arc;

use crate::context::{self, Context};
use crate::counts::count;
use crate::table::{Handle, Table};
use crate::{SUCCESS, Status, graph};

pub type Work = Arc<dyn Fn() + Send + Sync>;

struct Stream {
    context: Context,
    waiting: VecDeque<Work>,
    /// How much work it has run.
    done: usize,
}

struct Event {
    context: Context,
    /// A stream, and how much work that had been given.
    mark: Option<(Handle, usize)>,
}

static STREAMS: Table<Stream> = Table::new("stream");
static EVENTS: Table<Event> = Table::new("event");

impl Stream {
    fn end(&self) -> usize {
        self.done + self.waiting.len()
    }

    fn run_until(&mut self, end: usize) {
        while self.done < end {
            self.waiting.pop_front().expect("that much was queued")();
            self.done += 1;
        }
    }
}

fn with_stream<V>(stream: Handle, user: impl FnOnce(&mut Stream) -> V) -> V {
    STREAMS.with(stream, |own| {
        context::expect_current(own.context, "stream");
        user(own)
    })
}

/// Queues some work, which counts as `event`; or records it, if the stream is being captured.
pub fn enqueue(stream: Handle, event: Option<&'static str>, work: impl Fn() + Send + Sync + 'static) -> Status {
    with_stream(stream, |own| {
        if let Some(work) = graph::unless_captured(stream, Arc::new(work)) {
            event.inspect(|event| count(event));
            own.waiting.push_back(work);
        }
    });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: &mut Handle, _flags: c_uint) -> Status {
    *stream = STREAMS.add(Stream { context: context::current(), waiting: VecDeque::new(), done: 0 });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    graph::expect_no_capture("a wait");
    count("wait");
    with_stream(stream, |own| own.run_until(own.end()));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: &mut Handle, _flags: c_uint) -> Status {
    *event = EVENTS.add(Event { context: context::current(), mark: None });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    let end = with_stream(stream, |own| own.end());
    EVENTS.with(event, |own| {
        context::expect_current(own.context, "event");
        own.mark = Some((stream, end));
    });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    graph::expect_no_capture("a wait");
    let Some((stream, end)) = EVENTS.with(event, |own| own.mark) else { return SUCCESS };
    STREAMS.with(stream, |own| {
        if own.done < end {
            count("wait");
            own.run_until(end);
        }
    });
    SUCCESS
}
