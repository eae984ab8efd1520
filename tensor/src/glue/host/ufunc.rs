//! Runs `#[host]` ufuncs: any Rust, on any element type, in logical order.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::sync::Mutex;

use smallvec::SmallVec;

use crate::base::recording::{is_recording, recording};
use crate::base::{Device, Error, Seal};
use crate::exec::cpu::parallel::{Partitioned, share};
use crate::glue::capture::{Source, Variable};
use crate::glue::operand::borrowed_tensors;
use crate::glue::operand::{Form, Forms, Scalar, Shaped};
use crate::glue::ufunc::or_panic;
use crate::ir::nest;
use crate::ir::nest::{Nest, advance, seek};
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Shape, Usage, View, broadcast};
use crate::layout::{Axis, R0, Rank, checked_len, resolve_axis};
use crate::storage::{Filling, RawBuffer, reserve_vec};
use crate::tensor::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

/// An argument for a `#[host]` parameter of type `T` or `&T`: a tensor, a value or a reference.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(message = "expected a tensor or a value of `{T}`, and found `{Self}`")]
pub trait HostArgument<T: ?Sized> {
    #[doc(hidden)]
    type Form: Form;
    /// The type in memory.
    #[doc(hidden)]
    type Item;
    #[doc(hidden)]
    const SEAL: Seal;
    #[doc(hidden)]
    fn column(&self) -> Column<'_, Self::Item>;
    #[doc(hidden)]
    fn lend(item: &Self::Item) -> &T;
}

/// Elements of `T` that are shared.
pub struct Column<'a, T>(View<'a>, PhantomData<&'a T>);
/// Elements of `T` that are exclusive.
pub struct ColumnMut<'a, T>(View<'a>, PhantomData<&'a mut T>);

impl<'a, T> Column<'a, T> {
    /// The elements of a tensor.
    pub fn of<R: Rank>(tensor: &'a TensorRef<T, R>) -> Self {
        Self(tensor.erased(), PhantomData)
    }
}

impl<'a, T> ColumnMut<'a, T> {
    /// The elements of a tensor.
    pub fn of<R: Rank>(tensor: &'a mut TensorRef<T, R>) -> Self {
        Self(tensor.erased_mut(), PhantomData)
    }
}

/// Reads a variable of `fuse!` that is a tensor. Called on `&&Variable`.
pub trait TensorElements<'a, T, R: Rank> {
    /// Its elements and its form.
    fn elements(self) -> (TensorView<'a, T, R>, PhantomData<Shaped<R>>);
}

impl<'a, V: Source + ?Sized> TensorElements<'a, V::Element, V::Rank> for &&Variable<'a, V> {
    fn elements(self) -> (TensorView<'a, V::Element, V::Rank>, PhantomData<Shaped<V::Rank>>) {
        (self.0.source(), PhantomData)
    }
}

/// Reads any other variable, as one element.
pub trait ValueElements<'a, T> {
    /// That element and its form.
    fn elements(self) -> (TensorView<'a, T, R0>, PhantomData<Scalar>);
}

impl<'a, V> ValueElements<'a, V> for &Variable<'a, V> {
    fn elements(self) -> (TensorView<'a, V, R0>, PhantomData<Scalar>) {
        (TensorView::from_slice([], std::slice::from_ref(self.0)).expect("rank 0 has one element"), PhantomData)
    }
}

macro_rules! arguments {
    ([$($generics:tt)*] $lent:ty, $form:ty, $item:ty, |$this:ident| $strided:expr, |$value:ident| $lend:expr;
        $ty:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> HostArgument<$lent> for $ty {
            type Form = $form;
            type Item = $item;
            const SEAL: Seal = Seal;

            fn column(&self) -> Column<'_, $item> {
                let $this = self;
                Column($strided, PhantomData)
            }

            #[inline]
            fn lend($value: &$item) -> &$lent {
                $lend
            }
        }
    };
    ($($ty:ty),*) => {$(
        arguments!([T, R: Rank] T, Shaped<R>, T, |x| TensorRef::<T, R>::erased(x), |item| item; $ty);
        arguments!([T: AsRef<str>, R: Rank] str, Shaped<R>, T, |x| TensorRef::<T, R>::erased(x), |item| item.as_ref(); $ty);
    )*};
}

borrowed_tensors!(arguments);
arguments!(Tensor<T, R>);
arguments!([T] T, Scalar, T, |x| View::single(x, Usage::Read), |item| item; T);
arguments!([T: ?Sized] T, Scalar, Self, |x| View::single(x, Usage::Read), |item| item; &T);
arguments!([] str, Scalar, Self, |x| View::single(x, Usage::Read), |item| item; &String);

/// What a `#[host]` ufunc can write to: a tensor, a mutable view or a value.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "expected a tensor, a mutable view or a value of `{T}` to write to, and found `{Self}`"
)]
pub trait HostTarget<T> {
    #[doc(hidden)]
    type Form: Form;
    #[doc(hidden)]
    const SEAL: Seal;
    #[doc(hidden)]
    fn column(&mut self) -> ColumnMut<'_, T>;
}

#[diagnostic::do_not_recommend]
impl<T> HostTarget<T> for T {
    type Form = Scalar;
    const SEAL: Seal = Seal;

    fn column(&mut self) -> ColumnMut<'_, T> {
        ColumnMut(View::single(std::ptr::from_mut(self), Usage::Update), PhantomData)
    }
}

macro_rules! targets {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, R: Rank> HostTarget<T> for $ty {
            type Form = Shaped<R>;
            const SEAL: Seal = Seal;

            fn column(&mut self) -> ColumnMut<'_, T> {
                ColumnMut(TensorRef::<T, R>::erased_mut(self), PhantomData)
            }
        }
    )*};
}

targets!(Tensor<T, R>, TensorRef<T, R>, TensorViewMut<'_, T, R>, &mut Tensor<T, R>, &mut TensorRef<T, R>,
    &mut TensorViewMut<'_, T, R>);

/// A list of columns.
#[allow(missing_docs)]
pub trait Columns<'a> {
    #[doc(hidden)]
    const SEAL: Seal;
    /// A reference into each.
    type Items;

    fn describe(&self, list: &mut SmallVec<[View<'a>; 8]>);

    /// # Safety
    /// There is an offset of an element for each column, and an exclusive one is asked for only once.
    unsafe fn items(&self, offsets: *const isize) -> Self::Items;
}

impl<'a> Columns<'a> for () {
    const SEAL: Seal = Seal;
    type Items = ();

    fn describe(&self, _: &mut SmallVec<[View<'a>; 8]>) {}
    #[inline]
    unsafe fn items(&self, _: *const isize) {}
}

macro_rules! columns {
    ($($column:ident: $item:ty, $($mutable:ident)?;)*) => {$(
        impl<'a, T, Rest: Columns<'a>> Columns<'a> for ($column<'a, T>, Rest) {
            const SEAL: Seal = Seal;
            type Items = ($item, Rest::Items);

            fn describe(&self, list: &mut SmallVec<[View<'a>; 8]>) {
                list.push(self.0.0);
                self.1.describe(list);
            }

            #[inline]
            unsafe fn items(&self, offsets: *const isize) -> Self::Items {
                // SAFETY: Each column has an offset of an element, and an exclusive one is asked for only once.
                unsafe { (&$($mutable)? *self.0.0.first.offset(*offsets).cast::<T>(), self.1.items(offsets.add(1))) }
            }
        }
    )*};
}

columns! {
    Column: &'a T, ;
    ColumnMut: &'a mut T, mut;
}

/// A list of a function's results.
#[allow(missing_docs)]
pub trait Values: Sized {
    /// A buffer for each, with the elements written so far.
    type Writers;
    type Done<F: Form>;

    fn allocate(name: &'static str, shape: &[usize], buffers: &mut Vec<RawBuffer>) -> Result<(), Error>;
    fn writers(buffers: &[RawBuffer], start: usize) -> Self::Writers;
    /// # Safety
    /// The buffers have room.
    unsafe fn push(self, writers: &mut Self::Writers);
    /// # Safety
    /// The buffers are full, and nothing else owns their elements.
    unsafe fn finish<F: Form>(buffers: &mut std::vec::IntoIter<RawBuffer>, shape: &[usize]) -> Self::Done<F>;
}

impl Values for () {
    type Writers = ();
    type Done<F: Form> = ();

    fn allocate(_: &'static str, _: &[usize], _: &mut Vec<RawBuffer>) -> Result<(), Error> {
        Ok(())
    }
    fn writers(_: &[RawBuffer], _: usize) {}
    #[inline]
    unsafe fn push(self, (): &mut ()) {}
    unsafe fn finish<F: Form>(_: &mut std::vec::IntoIter<RawBuffer>, _: &[usize]) {}
}

/// Elements that are dropped if their writer is.
pub struct Writer<T>(Filling<T>);

impl<T, Rest: Values> Values for (T, Rest) {
    type Writers = (Writer<T>, Rest::Writers);
    type Done<F: Form> = (F::Of<T>, Rest::Done<F>);

    fn allocate(name: &'static str, shape: &[usize], buffers: &mut Vec<RawBuffer>) -> Result<(), Error> {
        buffers.push(RawBuffer::new(checked_len(name, shape, size_of::<T>())?, Layout::new::<T>())?);
        Rest::allocate(name, shape, buffers)
    }

    fn writers(buffers: &[RawBuffer], start: usize) -> Self::Writers {
        (Writer(Filling::new(buffers[0].as_ptr().cast::<T>().wrapping_add(start))), Rest::writers(&buffers[1..], start))
    }

    #[inline]
    unsafe fn push(self, (Writer(first), rest): &mut Self::Writers) {
        // SAFETY: Each writer's buffer has room for one more element.
        unsafe {
            first.push(self.0);
            self.1.push(rest);
        }
    }

    unsafe fn finish<F: Form>(buffers: &mut std::vec::IntoIter<RawBuffer>, shape: &[usize]) -> Self::Done<F> {
        let buffer = buffers.next().expect("each result has a buffer");
        assert!(!F::SCALAR || shape.is_empty(), "a scalar has no axes");
        // SAFETY: The buffers are full, and nothing else owns their elements. A scalar is its buffer's one element.
        unsafe {
            let first = buffer.as_ptr().cast::<T>();
            let mut buffer = Some(buffer);
            let value =
                F::make(|| first.read(), || Tensor::from_raw_buffer(buffer.take().expect("it is taken once"), shape));
            (value, Rest::finish::<F>(buffers, shape))
        }
    }
}

/// Checks that a `#[host]` kernel has nothing on a device.
pub(crate) fn refuse_devices(name: &'static str, mut devices: impl Iterator<Item = Device>) -> Result<(), Error> {
    devices.find(|&device| device != Device::Cpu).map_or(Ok(()), |device| {
        Err(Error::device(format_args!(
            "{name}: a `#[host]` kernel is plain Rust, so it cannot run on {device}; move its operands with \
            `to(Device::Cpu)`, or write it without `#[host]`"
        )))
    })
}

/// The positions of a call, and the memory for its results.
struct Walk {
    shape: Shape,
    nest: Nest,
    buffers: Vec<RawBuffer>,
}

impl Walk {
    fn new<'a, V: Values>(name: &'static str, columns: &impl Columns<'a>) -> Result<Self, Error> {
        let (mut list, mut shape, mut buffers) = (SmallVec::new(), Shape::new(), Vec::new());
        columns.describe(&mut list);
        refuse_devices(name, list.iter().map(|column: &View<'_>| column.residence.device()))?;
        broadcast(name, &list, &mut shape)?;
        checked_len(name, &shape, 1)?;
        V::allocate(name, &shape, &mut buffers)?;
        let mut nest = Broadcasting { shape: &shape, ..Broadcasting::default() }.nest(&list);
        nest.merge_axes();
        nest.bring(nest.axes.first().map(|_| 0), 0, false);
        Ok(Self { shape, nest, buffers })
    }

    /// Runs some positions in order. The writers own what `function` has made, until they are forgotten.
    ///
    /// # Safety
    /// The walk is for these columns and results, and no position is run twice.
    unsafe fn run<'a, C: Columns<'a>, V: Values>(
        &self,
        columns: &C,
        range: std::ops::Range<usize>,
        mut function: impl FnMut(C::Items) -> V,
    ) -> V::Writers {
        let (mut writers, along, mut start) = (V::writers(&self.buffers, range.start), &self.nest.axes[0], range.start);
        while start < range.end {
            let (mut at, len) =
                (nest::Forms::from_slice(&self.nest.origin), (along.len - start % along.len).min(range.end - start));
            seek(&mut at, &self.nest.axes, start);
            for _ in 0..len {
                // SAFETY: Each position is run once, written columns are not broadcast, and the buffers have room.
                unsafe { function(columns.items(at.as_ptr())).push(&mut writers) };
                advance(&mut at, along, 1);
            }
            start += len;
        }
        writers
    }
}

/// Calls `function` at each position, on this thread.
pub fn call_host<'a, L: Forms, C: Columns<'a>, V: Values>(
    name: &'static str,
    _: PhantomData<L>,
    columns: C,
    function: impl FnMut(C::Items) -> V,
) -> Result<V::Done<L::Form>, Error> {
    let walk = Walk::new::<V>(name, &columns)?;
    // SAFETY: Every position is run once, which fills the results.
    unsafe {
        std::mem::forget(walk.run(&columns, 0..walk.nest.volume(), function));
        Ok(V::finish(&mut walk.buffers.into_iter(), &walk.shape))
    }
}

/// A body's cost is unknown, and may vary, so threads take small pieces.
pub(crate) const TASKS_PER_THREAD: usize = 64;

/// A finished task's writers, which drop its results if another task panics.
struct Sent<V: Values>(#[allow(dead_code)] V::Writers);

// SAFETY: Writers only own values of the list's types.
unsafe impl<V: Values + Send> Send for Sent<V> {}

/// The same on several threads.
pub fn call_parallel<'a, L: Forms, C: Columns<'a, Items: Send>, V: Values + Send>(
    name: &'static str,
    _: PhantomData<L>,
    mut columns: C,
    function: impl Fn(C::Items) -> V + Sync,
) -> Result<V::Done<L::Form>, Error> {
    let walk = Walk::new::<V>(name, &columns)?;
    let (len, threads, columns) = (walk.nest.volume(), rayon::current_num_threads(), Partitioned(&raw mut columns));
    let piece = len.div_ceil(TASKS_PER_THREAD * threads).max(1);
    let (made, records) = (Mutex::new(Vec::new()), is_recording());
    let outcome = share(threads, len.div_ceil(piece), &|tasks| {
        // SAFETY: Each task has its own positions, and the references and results that cross threads are `Send`.
        let run = |task: usize| unsafe {
            Sent::<V>(walk.run(&*columns.at(0), task * piece..len.min((task + 1) * piece), &function))
        };
        let keep = |writers| made.lock().expect("nothing panics under this lock").push(writers);
        // Every thread is inside the caller's `no_grad`, or none is.
        recording(records, || tasks.map(run).for_each(keep));
        Ok(())
    });
    outcome.map_err(|fault| fault.into_error(name))?;
    made.into_inner().expect("nothing panics under this lock").into_iter().for_each(std::mem::forget);
    // SAFETY: Every position was run once, which filled the results.
    Ok(unsafe { V::finish(&mut walk.buffers.into_iter(), &walk.shape) })
}

/// A `#[host]` ufunc's `reduce`.
#[track_caller]
pub fn reduce_host<T, R: Rank>(
    name: &'static str,
    x: &TensorRef<T, R>,
    axis: impl Axis,
    identity: impl Fn() -> T,
    function: impl Fn(&T, &T) -> T,
) -> Tensor<T, R::Smaller> {
    or_panic(refuse_devices(name, [x.device()].into_iter()));
    let axis = or_panic(resolve_axis(name, axis.position(), x.axes().0));
    let mut shape = Shape::from_slice(x.axes().0);
    shape.remove(axis);
    let len = or_panic(checked_len(name, &shape, size_of::<T>()));
    let mut totals: Vec<T> = or_panic(reserve_vec(len));
    totals.resize_with(len, identity);
    for slab in x.axis_iter(axis) {
        totals.iter_mut().zip(slab.iter()).for_each(|(total, value)| *total = function(total, value));
    }
    or_panic(or_panic(Tensor::from_vec(&shape[..], totals)).into_rank())
}

/// A `#[host]` ufunc's `scan`.
#[track_caller]
pub fn scan_host<T, R: Rank>(
    name: &'static str,
    x: &TensorRef<T, R>,
    axis: impl Axis,
    identity: impl Fn() -> T,
    function: impl Fn(&T, &T) -> T,
) -> Tensor<T, R> {
    or_panic(refuse_devices(name, [x.device()].into_iter()));
    let (shape, identity) = (x.axes().0, identity());
    let axis = or_panic(resolve_axis(name, axis.position(), shape));
    let (inner, mut totals) = (shape[axis + 1..].iter().product::<usize>(), or_panic(reserve_vec(x.len())));
    for (n, value) in x.iter().enumerate() {
        totals.push(function(
            if (n / inner).is_multiple_of(shape[axis]) { &identity } else { &totals[n - inner] },
            value,
        ));
    }
    or_panic(Tensor::from_vec(x.shape(), totals))
}
