//! When NCCL is used, and the tensors' memory as NCCL takes it.

use std::cell::OnceCell;

use super::Host;
use crate::driver::cuda::nccl::{self, Nccl, Region};
use crate::{Device, Element, Error, R1, TensorRef};

/// NCCL, which starts at the first collective whose tensors are on a card on every rank. It is tried once.
#[derive(Default)]
pub(in crate::distributed) struct Cards(OnceCell<Option<Link>>);

impl Cards {
    /// The card that this rank can use NCCL on, for tensors on these devices.
    pub fn eligible(&self, devices: &[Device]) -> Option<Device> {
        let &[card @ Device::Cuda(_)] = devices else { return None };
        let serves = |link: &Option<Link>| link.as_ref().is_some_and(|link| link.device() == card);
        self.0.get().map_or_else(nccl::is_present, serves).then_some(card)
    }

    /// Every rank calls it, with its eligible card. Either all get a link, or none does.
    pub(super) fn link(&self, host: &Host, card: Device) -> Option<&Link> {
        let connect = || {
            let id = (host.rank == 0).then(nccl::unique_id).flatten().map(Vec::from);
            let id = host.broadcast_value(&id, 0)?.try_into().ok()?;
            let nccl = Nccl::connect(card, id, host.rank, host.size);
            if host.bitwise_or(&[nccl.is_none().into()]) == [0] {
                return nccl.map(|nccl| Link { nccl, size: host.size });
            }
            nccl.into_iter().for_each(Nccl::abort);
            None
        };
        self.0.get_or_init(connect).as_ref()
    }
}

/// The methods of [`Transport`](super::Transport), for tensors on this rank's card.
pub(super) struct Link {
    nccl: Nccl,
    size: usize,
}

impl Link {
    pub fn device(&self) -> Device {
        self.nccl.device()
    }

    /// Brings the elements to the card. If they are `written`, the host's copy is stale from now on.
    ///
    /// # Safety
    /// If they are `written`, the caller has borrowed `x` exclusively.
    unsafe fn region<T: Element>(&self, x: &TensorRef<T, R1>, written: bool) -> Result<Region, Error> {
        let mirror = x.mirror().filter(|_| x.is_contiguous() && x.device() == self.device());
        let mirror = mirror.expect("the tensor has been staged");
        // SAFETY: `x` is borrowed, so nothing writes the host's elements, and nothing refers to any that are written.
        unsafe { mirror.use_on_device(written) }?;
        let offset = x.erased().first.addr() - mirror.start().addr();
        Ok(Region { address: mirror.memory.handle + offset as u64, bytes: x.len() * size_of::<T>() })
    }

    fn regions<T: Element>(
        &self,
        source: &TensorRef<T, R1>,
        target: &mut TensorRef<T, R1>,
    ) -> Result<[Region; 2], Error> {
        // SAFETY: `target`, which alone is written, is borrowed exclusively.
        unsafe { Ok([self.region(source, false)?, self.region(target, true)?]) }
    }

    pub fn broadcast<T: Element>(&self, x: &mut TensorRef<T, R1>, root: usize) -> Result<(), Error> {
        // SAFETY: `x` is borrowed exclusively, and `region` checks that it is on the card.
        unsafe { self.nccl.broadcast(self.region(x, true)?, root) }
    }

    pub fn all_to_all<T: Element>(
        &self,
        source: &TensorRef<T, R1>,
        target: &mut TensorRef<T, R1>,
    ) -> Result<(), Error> {
        let [sends, receives] = self.regions(source, target)?.map(|whole| {
            let bytes = whole.bytes / self.size;
            (0..self.size).map(move |peer| (peer, Region { address: whole.address + (peer * bytes) as u64, bytes }))
        });
        // SAFETY: Each part lies in its tensor, which is on the card. Those of `target` are disjoint and exclusive.
        unsafe { self.nccl.exchange(sends, receives) }
    }

    pub fn all_gather<T: Element>(
        &self,
        source: &TensorRef<T, R1>,
        target: &mut TensorRef<T, R1>,
    ) -> Result<(), Error> {
        assert_eq!(source.len() * self.size, target.len());
        let [source, target] = self.regions(source, target)?;
        // SAFETY: Both are on the card. `target` is exclusive, and has room for a `source` of each rank.
        unsafe { self.nccl.all_gather(source, target) }
    }

    pub fn swap<T: Element>(
        &self,
        source: &TensorRef<T, R1>,
        target: &mut TensorRef<T, R1>,
        peer: usize,
    ) -> Result<(), Error> {
        let [source, target] = self.regions(source, target)?;
        // SAFETY: Both are on the card, and `target` is exclusive.
        unsafe { self.nccl.exchange([(peer, source)], [(peer, target)]) }
    }
}
