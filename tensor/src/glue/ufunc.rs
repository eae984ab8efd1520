//! The typed side of an elementwise call. Lists are nested pairs: `(A, (B, ()))`.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::elementwise::{Elementwise, MAX_PORTS, Made, OneRow, Site};
use super::operand::{Concat, Form, Forms, Operand, SpareBuffer, Target, Tensorial};
use crate::base::{Element, Error, OrPanic, Seal};
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::row::Body;
use crate::exec::cpu::body::row::Rows;
use crate::exec::cpu::body::stream::Output;
use crate::exec::cpu::body::stream::{Each, Input, Inputs, Outputs, Put, Same, Types, Update};
use crate::ir::formula::Formula;
use crate::ir::view::{Shape, Usage, View};
use crate::layout::{MAX_RANK, Rank};
use crate::math::Isa;
use crate::plan::display::Plan;
use crate::plan::target::Level;
use crate::storage::RawBuffer;
use crate::tensor::{Tensor, TensorView};

/// What is told of each operand of a call in turn.
pub trait Survey<'a> {
    /// Takes the next.
    fn add(&mut self, operand: View<'a>);
}

impl<'a> Survey<'a> for List<'a> {
    #[inline]
    fn add(&mut self, operand: View<'a>) {
        self.0.push(operand);
    }
}

impl<'a> Survey<'a> for OneRow<'a> {
    #[inline(always)]
    fn add(&mut self, operand: View<'a>) {
        OneRow::add(self, operand);
    }
}

/// The operands of one call.
struct List<'a>(SmallVec<[View<'a>; MAX_PORTS]>);

impl<'a> List<'a> {
    #[inline(always)]
    fn fill(&mut self, arguments: &'a impl Arguments, sinks: &'a mut impl Sinks) {
        arguments.describe(self);
        sinks.describe(self);
    }
}

/// An argument, for the length of a call.
pub trait Held: Sized {
    #[doc(hidden)]
    const SEAL: Seal;
    /// What the body gets.
    type Value;
    /// How it gets it.
    type Stream: Input<Value = Self::Value>;

    /// Its memory.
    fn erase(&self) -> View<'_>;

    /// Gives up its buffer, if its memory said that it was spare.
    fn into_buffer(self) -> SpareBuffer {
        unreachable!("a scalar has no buffer")
    }
}

/// A scalar.
pub struct Lone<C>(pub C);

impl<C: Element> Held for Lone<C> {
    const SEAL: Seal = Seal;
    type Value = C;
    type Stream = Same<C>;

    #[inline]
    fn erase(&self) -> View<'_> {
        View::single(&self.0, Usage::Scalar).typed::<C>()
    }
}

/// A tensor `O` with elements `S`, whose compute type is `C`.
pub struct Whole<O, S, C>(pub(crate) O, PhantomData<fn() -> (S, C)>);

impl<O: Operand<Element = S>, S, C> Whole<O, S, C> {
    #[inline]
    pub(crate) fn new(tensor: O) -> Self {
        Self(tensor, PhantomData)
    }
}

impl<O: Tensorial<Element = S>, S: Element, C: Element> Held for Whole<O, S, C> {
    const SEAL: Seal = Seal;
    type Value = C;
    type Stream = Each<S, C>;

    #[inline]
    fn erase(&self) -> View<'_> {
        View { usage: if O::OWNED { Usage::Spare } else { Usage::Read }, ..self.0.erase() }.typed::<S>()
    }

    #[inline]
    fn into_buffer(self) -> SpareBuffer {
        self.0.into_buffer()
    }
}

/// A list of [`Held`] arguments.
#[allow(missing_docs)]
pub trait Arguments {
    #[doc(hidden)]
    const SEAL: Seal;
    type Streams: Inputs;
    fn describe<'a>(&'a self, survey: &mut impl Survey<'a>);
    fn into_buffer(self, n: usize) -> SpareBuffer;
}

impl Arguments for () {
    const SEAL: Seal = Seal;
    type Streams = ();

    #[inline(always)]
    fn describe<'a>(&'a self, _: &mut impl Survey<'a>) {}

    fn into_buffer(self, _: usize) -> SpareBuffer {
        unreachable!("the list has that many arguments")
    }
}

impl<A: Held, Rest: Arguments> Arguments for (A, Rest) {
    const SEAL: Seal = Seal;
    type Streams = (A::Stream, Rest::Streams);

    #[inline(always)]
    fn describe<'a>(&'a self, survey: &mut impl Survey<'a>) {
        survey.add(self.0.erase());
        self.1.describe(survey);
    }

    #[inline]
    fn into_buffer(self, n: usize) -> SpareBuffer {
        if n == 0 { self.0.into_buffer() } else { self.1.into_buffer(n - 1) }
    }
}

/// Where one of a body's results goes.
#[allow(missing_docs)]
pub trait Sink {
    #[doc(hidden)]
    const SEAL: Seal;
    type Stream: Output;
    /// What the caller gets.
    type Done;

    fn erase(&mut self) -> View<'_>;

    /// If it is new, gives it room for `len` elements, and `port` their address.
    #[inline(always)]
    fn allocate(&mut self, _len: usize, _port: &mut MaybeUninit<*mut u8>) -> Result<(), Error> {
        Ok(())
    }

    /// # Safety
    /// The call has filled it, and had this shape. If it is a new tensor that was not allocated, `made` gives its buffer.
    unsafe fn finish(self, shape: &[usize], made: &mut impl FnMut() -> RawBuffer) -> Self::Done;
}

/// Existing elements, which the stream `O` writes.
pub struct Existing<'a, O>(View<'a>, PhantomData<O>);

impl<'a, S: Element, C> Existing<'a, Update<S, C>> {
    /// Elements that the body reads too.
    #[inline]
    pub fn update<O: Target<S> + ?Sized>(target: &'a mut O, _: Types<S, C>) -> Self {
        Self(target.erase_mut().typed::<S>(), PhantomData)
    }
}

impl<'a, S: Element, C> Existing<'a, Put<S, C>> {
    /// Elements that the body does not read.
    #[inline]
    pub fn put<O: Target<S> + ?Sized>(target: &'a mut O, _: Types<S, C>) -> Self {
        Self(View { usage: Usage::Write, ..target.erase_mut() }.typed::<S>(), PhantomData)
    }
}

impl<O: Output> Sink for Existing<'_, O> {
    const SEAL: Seal = Seal;
    type Stream = O;
    type Done = ();

    #[inline]
    fn erase(&mut self) -> View<'_> {
        self.0
    }

    #[inline]
    unsafe fn finish(self, _: &[usize], _: &mut impl FnMut() -> RawBuffer) {}
}

/// A new result of form `F`.
pub struct Fresh<S, C, F>(MaybeUninit<S>, Option<RawBuffer>, PhantomData<(C, F)>);

impl<S, C, F> Fresh<S, C, F> {
    /// The result for arguments with the list of forms `L`.
    #[inline]
    pub fn new<L: Forms<Form = F>>(_: PhantomData<L>, _: Types<S, C>) -> Self {
        Self(MaybeUninit::uninit(), None, PhantomData)
    }
}

impl<S: Element, C: Element, F: Form> Sink for Fresh<S, C, F> {
    const SEAL: Seal = Seal;
    type Stream = Put<S, C>;
    type Done = F::Of<S>;

    #[inline]
    fn erase(&mut self) -> View<'_> {
        // As a written scalar, it cannot be broadcast, whatever forms were claimed.
        if F::SCALAR { View::single(self.0.as_mut_ptr(), Usage::Write).typed::<S>() } else { View::fresh(S::DTYPE) }
    }

    #[inline(always)]
    fn allocate(&mut self, len: usize, port: &mut MaybeUninit<*mut u8>) -> Result<(), Error> {
        let Self(value, buffer, _) = self;
        port.write(match F::SCALAR {
            true => value.as_mut_ptr().cast(),
            false => buffer.insert(RawBuffer::new(len, Layout::new::<S>())?).as_ptr(),
        });
        Ok(())
    }

    #[inline(always)]
    unsafe fn finish(self, shape: &[usize], made: &mut impl FnMut() -> RawBuffer) -> F::Of<S> {
        let Self(value, buffer, _) = self;
        // SAFETY: The call has filled the value if it is a scalar, and otherwise the buffer, which has this shape.
        unsafe {
            F::make(
                || value.assume_init(),
                #[inline(always)]
                || Tensor::from_raw_buffer(buffer.unwrap_or_else(made), shape),
            )
        }
    }
}

/// A list of [`Sink`]s.
#[allow(missing_docs)]
pub trait Sinks {
    #[doc(hidden)]
    const SEAL: Seal;
    type Streams: Outputs;
    type Done;
    fn describe<'a>(&'a mut self, survey: &mut impl Survey<'a>);
    fn allocate(&mut self, len: usize, ports: &mut [MaybeUninit<*mut u8>]) -> Result<(), Error>;
    /// # Safety
    /// As for [`Sink::finish`], for each sink. `made` gives their buffers in order.
    unsafe fn finish(self, shape: &[usize], made: &mut impl FnMut() -> RawBuffer) -> Self::Done;
}

impl Sinks for () {
    const SEAL: Seal = Seal;
    type Streams = ();
    type Done = ();

    #[inline(always)]
    fn describe<'a>(&'a mut self, _: &mut impl Survey<'a>) {}
    #[inline]
    fn allocate(&mut self, _: usize, _: &mut [MaybeUninit<*mut u8>]) -> Result<(), Error> {
        Ok(())
    }
    #[inline]
    unsafe fn finish(self, _: &[usize], _: &mut impl FnMut() -> RawBuffer) {}
}

impl<A: Sink, Rest: Sinks> Sinks for (A, Rest) {
    const SEAL: Seal = Seal;
    type Streams = (A::Stream, Rest::Streams);
    type Done = (A::Done, Rest::Done);

    #[inline(always)]
    fn describe<'a>(&'a mut self, survey: &mut impl Survey<'a>) {
        survey.add(self.0.erase());
        self.1.describe(survey);
    }

    #[inline(always)]
    fn allocate(&mut self, len: usize, ports: &mut [MaybeUninit<*mut u8>]) -> Result<(), Error> {
        self.0.allocate(len, &mut ports[0])?;
        self.1.allocate(len, &mut ports[1..])
    }

    #[inline(always)]
    unsafe fn finish(self, shape: &[usize], made: &mut impl FnMut() -> RawBuffer) -> Self::Done {
        // SAFETY: The call has filled every sink, and `made` gives their buffers in order.
        unsafe { (self.0.finish(shape, made), self.1.finish(shape, made)) }
    }
}

/// Runs `function`, an `#[inline(always)]` closure, at each position of the broadcast operands.
/// A device runs `formula` instead.
#[inline]
#[track_caller]
pub fn call<A: Arguments, S: Sinks, F>(
    site: Site,
    arguments: A,
    mut sinks: S,
    function: F,
    formula: &dyn Fn() -> Formula,
) -> Result<S::Done, Error>
where
    F: Fn(&Context, <A::Streams as Inputs>::Values, <S::Streams as Outputs>::Olds) -> <S::Streams as Outputs>::Values
        + Copy
        + Sync,
{
    let body = Body::<A::Streams, S::Streams, F>::new(PhantomData, function);
    let mut ports = [const { MaybeUninit::uninit() }; MAX_PORTS];
    let mut dense = OneRow::new(&mut ports);
    arguments.describe(&mut dense);
    sinks.describe(&mut dense);
    // SAFETY: Each operand describes the memory of its own stream, and a written one is borrowed mutably. The shape
    // is that of a tensor which `arguments` holds or the caller lends, so it outlives `sinks`.
    unsafe {
        let Some((shape, len)) = dense.extent(site) else {
            return call_launched(&Elementwise { site, rows: &body, planar: &body, formula }, arguments, sinks);
        };
        let shape = std::ptr::from_ref(shape);
        sinks.allocate(len, &mut ports[<A::Streams as Inputs>::COUNT..])?;
        let mut report = Report::default();
        body.row(Level::current(), ports.as_ptr().cast(), len, &mut report);
        report.check().map_err(|fault| fault.into_error(site.name))?;
        Ok(sinks.finish(&*shape, &mut || unreachable!("each new tensor has been allocated")))
    }
}

/// [`call`], for any operands.
///
/// # Safety
/// The body has their streams.
#[inline(never)]
#[track_caller]
unsafe fn call_launched<A: Arguments, S: Sinks>(
    body: &Elementwise<'_>,
    arguments: A,
    mut sinks: S,
) -> Result<S::Done, Error> {
    let (mut list, mut made) = (List(SmallVec::new()), Made::default());
    list.fill(&arguments, &mut sinks);
    // SAFETY: Each operand describes the memory of its own stream, and a written one is borrowed mutably.
    unsafe { body.run(&mut list.0, &mut made) }?;
    drop(list);
    let recycled = made.recycled.map(|n| arguments.into_buffer(n).0);
    let mut buffers = recycled.into_iter().chain(made.outcomes.iter_mut().filter_map(|own| own.buffer.take()));
    // SAFETY: The launch has filled every result, and these are the buffers of the new ones, in order.
    Ok(unsafe { sinks.finish(&made.shape, &mut || buffers.next().expect("each new tensor has a buffer")) })
}

/// The plan of a [`call`] with the same arguments.
pub fn explain<A: Arguments, S: Sinks, F>(
    site: Site,
    arguments: A,
    mut sinks: S,
    function: F,
    formula: &dyn Fn() -> Formula,
) -> Result<Plan, Error>
where
    F: Fn(&Context, <A::Streams as Inputs>::Values, <S::Streams as Outputs>::Olds) -> <S::Streams as Outputs>::Values
        + Copy
        + Sync,
{
    let (body, mut list) = (Body::<A::Streams, S::Streams, F>::new(PhantomData, function), List(SmallVec::new()));
    list.fill(&arguments, &mut sinks);
    Elementwise { site, rows: &body, planar: &body, formula }.explain(&mut list.0)
}

/// Gives a closure the signature of a body, in a place where it can be marked `#[inline(always)]`.
#[inline(always)]
pub fn closure<I, O, V, F: Fn(&Context, I, O) -> V>(function: F) -> F {
    function
}

/// The formula that a ufunc's body gives when it is asked for one.
#[inline]
pub fn describe(body: impl FnOnce(&Context, Option<&mut Formula>)) -> Formula {
    let mut formula = Formula::copy();
    body(&Context::new(Isa::BASELINE), Some(&mut formula));
    formula
}

/// The panicking form of a call.
#[inline]
#[track_caller]
pub fn or_panic<T>(result: Result<T, Error>) -> T {
    result.or_panic()
}

/// A macro's value. rustc quotes this line where that has the wrong type.
#[inline(always)]
pub fn value_of_kernel<V>(value: V /* For elements of a type parameter `T`, end the formula in `as T`. */) -> V {
    value
}

/// Nothing implements it.
#[diagnostic::on_unimplemented(
    message = "`reduce` and `scan` need a ufunc that is marked `#[reduce(identity = ...)]`",
    note = "it takes two values of one type and gives a third; for any other recurrence, use `scan` in `comprehend!`"
)]
pub trait Reducible {}

/// The rank of an outer product.
pub type OuterRank<A, B> = <RankOf<A> as Concat<RankOf<B>>>::Sum;
/// The rank of an operand.
pub type RankOf<A> = <<A as Operand>::Form as Form>::Rank;

/// Two operands as views of rank `R` that broadcast to every pair of their elements.
#[track_caller]
pub fn outer<'a, A: Operand, B: Operand, R: Rank>(
    name: &'static str,
    a: &'a A,
    b: &'a B,
) -> (TensorView<'a, A::Element, R>, TensorView<'a, B::Element, R>) {
    let (a, b) = (a.erase(), b.erase());
    let rank = a.shape.len() + b.shape.len();
    assert!(
        rank <= MAX_RANK,
        "{name}: the outer product of shapes {:?} and {:?} has more than {MAX_RANK} axes",
        a.shape,
        b.shape
    );
    fn spread<'a, T, R: Rank>(operand: View<'a>, start: usize, rank: usize) -> TensorView<'a, T, R> {
        let (mut shape, mut strides) = (Shape::from_elem(1, rank), SmallVec::<[isize; 8]>::from_elem(0, rank));
        shape[start..][..operand.shape.len()].copy_from_slice(operand.shape);
        strides[start..][..operand.shape.len()].copy_from_slice(operand.strides);
        // SAFETY: These are the operand's elements, with further axes of length 1.
        unsafe { TensorView::from_raw_parts(operand.first.cast(), operand.residence, &shape, &strides) }
    }
    (spread(a, 0, rank), spread(b, a.shape.len(), rank))
}

/// `T`, unless the constant fails to compile: rustc then says nothing more of the items that use the type.
pub type Checked<const PASSED: bool, T> = <Check<PASSED> as Passed>::Then<T>;

/// The outcome of such a check.
pub struct Check<const PASSED: bool>;

/// A check that has compiled.
pub trait Passed {
    /// `T`.
    type Then<T>;
}

impl Passed for Check<true> {
    type Then<T> = T;
}

/// Fails to compile for a type that kernels do not know.
pub const fn is_element<T: Element>() -> bool {
    true
}

/// What a called name stands for if it is not a ufunc, which also has a type of its name.
pub mod fallback {
    /// Shadowed by the ufunc's own type.
    pub enum __Callee {}

    /// Nothing implements it.
    #[diagnostic::on_unimplemented(
        message = "a kernel can call only ufuncs, and none of this name is in scope",
        label = "not imported, or else a plain function or a `#[host]` one",
        note = "the functions of numbers are methods: `x.exp()`, `a.max(b)`",
        note = "the library's ufuncs need an import: `use tensor::ufuncs::gelu;`",
        note = "define your own with `ufunc!`, or mark this kernel `#[host]` to call any Rust"
    )]
    pub trait __Portable {}

    /// Gives a ufunc with no `__apply` of its own this error.
    pub trait __NotPortable {
        /// Cannot be called.
        fn __apply<A, R, W>(_: &super::Context, _: A, _: W) -> R
        where
            Self: __Portable,
        {
            unreachable!("nothing is `Portable`")
        }
    }

    impl<T> __NotPortable for T {}
}
