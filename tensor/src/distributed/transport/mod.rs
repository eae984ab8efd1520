//! Moves tensors between ranks: from card to card if all ranks can, and otherwise through the host.
//!
//! A transport only copies bits. The arithmetic is done by the library's own kernels.

#[cfg(feature = "cuda")]
mod cards;
mod host;

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::slice;

#[cfg(feature = "cuda")]
pub(super) use cards::Cards;
pub(super) use host::{Host, MESSAGE_BYTES};

use crate::{Device, Element, Error, R1, Rank, Tensor, TensorRef};

/// Without CUDA, no tensor is on a card.
#[cfg(not(feature = "cuda"))]
#[derive(Default)]
pub(super) struct Cards {}

#[cfg(not(feature = "cuda"))]
impl Cards {
    pub fn eligible(&self, _: &[Device]) -> Option<Device> {
        None
    }
}

/// The way that one collective's tensors go. Its methods take [staged](Self::stage) tensors.
pub(super) struct Transport<'a> {
    pub host: &'a Host,
    #[cfg(feature = "cuda")]
    link: Option<&'a cards::Link>,
}

/// Leaves a method with the result of the link's, if there is a link.
macro_rules! prefer_link {
    ($transport:ident.$($call:tt)*) => {
        #[cfg(feature = "cuda")]
        if let Some(link) = $transport.link {
            return link.$($call)*;
        }
    };
}

impl<'a> Transport<'a> {
    /// Either every rank has a `card`, or none has.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn new(host: &'a Host, cards: &'a Cards, card: Option<Device>) -> Self {
        Self {
            host,
            #[cfg(feature = "cuda")]
            link: card.and_then(|card| cards.link(host, card)),
        }
    }

    /// Runs the part of a collective in which the others wait for this rank's data. They cannot be told of a failure
    /// there, so it ends the job.
    pub fn run<V>(&self, operation: &str, transfer: impl FnOnce() -> Result<V, Error>) -> Result<V, Error> {
        if self.host.size == 1 {
            return transfer();
        }
        let why = match panic::catch_unwind(AssertUnwindSafe(transfer)) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it panicked".to_owned(),
        };
        // `eprintln!` would panic if the stream is closed.
        let message =
            format!("{operation}: rank {} failed during the transfer, which ends the job: {why}\n", self.host.rank);
        _ = io::stderr().write_all(message.as_bytes());
        self.host.abort()
    }

    /// Where staged tensors are.
    pub fn device(&self) -> Device {
        prefer_link!(self.device());
        Device::Cpu
    }

    /// A dense copy of the elements, in logical order, where the transport takes them.
    pub fn stage<T: Element, R: Rank>(&self, x: &TensorRef<T, R>) -> Result<Tensor<T, R1>, Error> {
        Ok(x.to(self.device())?.into_shape(x.len()))
    }

    /// A staged tensor to receive into.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Tensor<T, R1>, Error> {
        Tensor::zeros_on(len, self.device())
    }

    /// Gives `x` the root's elements.
    pub fn broadcast<T: Element>(&self, x: &mut TensorRef<T, R1>, root: usize) -> Result<(), Error> {
        if x.is_empty() {
            return Ok(());
        }
        prefer_link!(self.broadcast(x, root));
        // SAFETY: The ranks have agreed on `T`, so the root sends values of it.
        self.host.broadcast(unsafe { bytes_mut(x) }, root);
        Ok(())
    }

    /// Sends each rank its equal part of `source`, and fills `target` with the parts that arrive, in order.
    /// Neither is empty, or longer than a message.
    pub fn all_to_all<T: Element>(
        &self,
        source: &TensorRef<T, R1>,
        target: &mut TensorRef<T, R1>,
    ) -> Result<(), Error> {
        assert!(source.len().is_multiple_of(self.host.size));
        prefer_link!(self.all_to_all(source, target));
        // SAFETY: The ranks have agreed on `T`, and each part is whole values of it.
        self.host.all_to_all(bytes(source), unsafe { bytes_mut(target) });
        Ok(())
    }

    /// Fills `target` with every rank's `source`, in order. Neither is empty, or longer than a message.
    pub fn all_gather<T: Element>(
        &self,
        source: &TensorRef<T, R1>,
        target: &mut TensorRef<T, R1>,
    ) -> Result<(), Error> {
        prefer_link!(self.all_gather(source, target));
        // SAFETY: The ranks have agreed on `T`, so each sends values of it.
        self.host.all_gather(bytes(source), unsafe { bytes_mut(target) });
        Ok(())
    }

    /// Sends `source` to `peer`, and fills `target` with what that sends. Neither is empty.
    pub fn swap<T: Element>(
        &self,
        source: &TensorRef<T, R1>,
        target: &mut TensorRef<T, R1>,
        peer: usize,
    ) -> Result<(), Error> {
        prefer_link!(self.swap(source, target, peer));
        // SAFETY: The ranks have agreed on `T`, so the peer sends values of it.
        self.host.swap(bytes(source), unsafe { bytes_mut(target) }, peer);
        Ok(())
    }
}

/// Copies a staged tensor back to one of any layout, on any device.
pub(super) fn unstage<T: Element, R: Rank>(staged: &TensorRef<T, R1>, x: &mut TensorRef<T, R>) -> Result<(), Error> {
    let staged = staged.reshape(x.axes().0);
    if staged.device() == x.device() {
        x.assign(staged);
    } else {
        x.assign(staged.to(x.device())?);
    }
    Ok(())
}

fn bytes<T: Element>(x: &TensorRef<T, R1>) -> &[u8] {
    let elements = x.as_slice().expect("the tensor has been staged");
    // SAFETY: No element type has padding.
    unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

/// # Safety
/// The caller leaves values of `T` in the bytes.
pub(super) unsafe fn bytes_mut<T: Element>(x: &mut TensorRef<T, R1>) -> &mut [u8] {
    let elements = x.as_mut_slice().expect("the tensor has been staged");
    // SAFETY: No element type has padding, and the elements stay valid.
    unsafe { slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) }
}
