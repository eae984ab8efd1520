//! Splits an arranged nest into what decides its source, and the words and buffers of one launch.

use smallvec::SmallVec;

use super::recipe::{Edge, Element, Port, SETTINGS, Scheme, Step};
use super::{Launcher, Typing, Work};
use crate::base::formula::Value;
use crate::base::{Error, Mode};
use crate::driver::Handle;
use crate::kernel::bind::Buffer;
use crate::kernel::nest::{self, Axis, Flow};
use crate::kernel::ranges::Span;

/// Up to this, 32 bits have room for an offset and for what a kernel adds to one.
const SHORT: usize = 1 << 30;

#[derive(Clone)]
pub(super) struct Draft {
    pub step: Step,
    pub words: SmallVec<[u64; 64]>,
    /// Each with whether it is written.
    pub buffers: SmallVec<[(Handle, bool); 8]>,
    pub long: bool,
}

/// Axes that a kernel walks as one, innermost first.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    axes: &'a [Axis],
    room: usize,
}

impl<'a> Side<'a> {
    pub fn one(axis: &'a Axis) -> Self {
        Self { axes: std::slice::from_ref(axis), room: 1 }
    }

    /// Spare room lets most shapes and layouts share a kernel.
    pub fn of(axes: &'a [Axis]) -> Self {
        Self { axes, room: axes.len().next_power_of_two().max(2) }
    }

    /// For an inner loop. Spare room would put a branch before each of its loads, so one axis gets none.
    pub fn tight(axes: &'a [Axis]) -> Self {
        Self { axes, room: axes.len().next_power_of_two() }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().fold(1, |len, axis| len.saturating_mul(axis.len))
    }
}

/// A form of the nest, as the kernel has it: in elements of `size` bytes, from the start of its buffer.
struct Form {
    number: usize,
    size: isize,
    shift: isize,
}

#[derive(Default)]
struct Ports {
    ports: SmallVec<[Port; 6]>,
    forms: SmallVec<[Form; 16]>,
    words: SmallVec<[u64; 32]>,
    buffers: SmallVec<[(Handle, bool); 8]>,
    long: bool,
}

impl Ports {
    /// Adds the buffer that `address` is in, and gives the address's offset there.
    fn buffer(
        &mut self,
        launcher: &mut Launcher,
        address: *const u8,
        size: usize,
        written: bool,
    ) -> Result<isize, Error> {
        let region = launcher.region(address)?;
        self.buffers.push((region.memory, written));
        self.long |= region.bytes / size > SHORT;
        Ok((address.addr() - region.start) as isize)
    }

    fn axis(&mut self, start: i64, len: usize, stride: isize, size: usize) {
        self.words.extend([start as u64, len as u64, if len > 1 { (stride / size as isize) as u64 } else { 0 }]);
        self.long |= len > SHORT;
    }

    unsafe fn add(
        &mut self,
        launcher: &mut Launcher,
        work: &Work,
        port: &nest::Port,
        typing: Typing,
    ) -> Result<(), Error> {
        let own = match (typing, port.flow) {
            (Typing::Bounds, _) => {
                // SAFETY: The caller's promise.
                let span = unsafe { *port.base.cast::<Span>() };
                self.words.extend([span.start as u64, span.len as u64]);
                Port::Bounds
            }
            (Typing::Table, _) => {
                // SAFETY: The caller's promise.
                let Buffer { base, dtype, axes, .. } = unsafe { &*port.base.cast::<Buffer>() };
                let origin = self.buffer(launcher, *base, dtype.size(), false)?;
                self.words.push(origin as u64 / dtype.size() as u64);
                axes.iter().for_each(|axis| self.axis(axis.span.start, axis.span.len, axis.stride, dtype.size()));
                Port::Table { stored: *dtype, rank: axes.len() }
            }
            (Typing::Element(dtype), Flow::Fixed) => {
                // SAFETY: The caller's promise.
                self.words.extend(unsafe { Value::read(dtype, port.base) }.words());
                Port::Scalar(dtype)
            }
            (_, Flow::Index) => {
                self.forms.push(Form { number: port.form, size: 1, shift: 0 });
                Port::Index
            }
            (Typing::Element(stored), flow) => {
                let shift = self.buffer(launcher, port.base, stored.size(), flow.writes())?;
                self.forms.push(Form { number: port.form, size: stored.size() as isize, shift });
                let mut edges = Vec::new();
                for &nest::Edge { form, table, mode, len, stride, site } in work.nest.edges_of(port) {
                    let gathered = !table.is_null();
                    let (size, shift) = if gathered { (8, self.buffer(launcher, table, 8, false)?) } else { (1, 0) };
                    self.forms.push(Form { number: form, size, shift });
                    self.axis(site.position, len, stride, stored.size());
                    let may_miss = mode == Mode::Checked || (len == 0 && mode != Mode::Pad);
                    edges.push(Edge { mode, gathered, site: may_miss.then_some((site.text, site.axis)) });
                }
                if !edges.is_empty() {
                    let fill = if port.fill.is_null() {
                        Value::zero(stored)
                    } else {
                        // SAFETY: The caller's promise.
                        unsafe { Value::read(stored, port.fill) }
                    };
                    self.words.extend(fill.words());
                }
                let (value, guarded) = (port.widen.map_or(stored.compute(), |(_, to)| to), port.guard.is_some());
                Port::Element(Element {
                    stored,
                    value,
                    read: flow != Flow::Write,
                    written: flow.writes(),
                    guarded,
                    edges,
                })
            }
        };
        self.ports.push(own);
        Ok(())
    }
}

impl Launcher {
    /// Lays out the words as [`Step`] says. The caller adds the buffers of any partial results.
    ///
    /// # Safety
    /// The work's types are those of its ports, whose scalars, fill values, bounds and tables can be read.
    pub(super) unsafe fn draft(
        &mut self,
        work: &Work,
        scheme: Scheme,
        sides: &[Side<'_>],
        settings: &[usize],
    ) -> Result<Draft, Error> {
        let mut all = Ports::default();
        for (port, &typing) in work.nest.ports.iter().zip(&work.types) {
            // SAFETY: The caller's promise.
            unsafe { all.add(self, work, port, typing) }?;
        }
        let Ports { ports, forms, words: extras, buffers, mut long } = all;

        let mut words: SmallVec<[u64; 64]> =
            (0..SETTINGS).map(|n| settings.get(n).map_or(0, |&own| own as u64)).collect();
        let origin = |form: &Form| work.nest.origin[form.number].wrapping_add(form.shift) / form.size;
        let step = |form: &Form, axis: &Axis| if axis.len > 1 { axis.steps[form.number] / form.size } else { 0 };
        words.extend(forms.iter().map(|form| origin(form) as u64));
        for side in sides {
            words.push(side.len() as u64);
            for axis in side.axes {
                words.push(axis.len as u64);
                words.extend(forms.iter().map(|form| step(form, axis) as u64));
            }
            // A kernel divides by an axis's length, so a spare one has one position.
            for _ in side.axes.len()..side.room {
                words.push(1);
                words.extend(forms.iter().map(|_| 0));
            }
            long |= side.len() > SHORT;
        }
        long |= forms.iter().any(|form| {
            let ends = sides
                .iter()
                .flat_map(|side| side.axes)
                .map(|axis| step(form, axis).unsigned_abs().saturating_mul(axis.len));
            ends.fold(origin(form).unsigned_abs(), usize::saturating_add) > SHORT
        });
        words.extend(extras.into_iter().chain(work.formula.arguments.iter().flat_map(|argument| argument.words())));
        let step =
            Step { scheme, formula: work.formula.clone(), ports, sides: sides.iter().map(|side| side.room).collect() };
        debug_assert_eq!(words.len(), step.words());
        Ok(Draft { step, words, buffers, long })
    }
}
