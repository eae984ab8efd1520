//! Brings one call's operands to a device, and queues its kernels.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, PoisonError, RwLock};

use smallvec::SmallVec;

use super::draft::Draft;
use super::recipe::{Recipe, Scheme};
use super::render::{program, render};
use crate::base::{DType, Device, Error};
use crate::driver::faults::{self, Hazard, Suspect};
use crate::driver::{Dialect, Gemm, Handle, MAX_ARGUMENT_WORDS, Memory, Runtime};
use crate::storage::{Mirror, RawBuffer, Residence};

/// The one device that operands are on, or `None` for the CPU. Slices and scalars go to any.
#[inline]
pub(crate) fn venue(
    operation: &'static str,
    residences: impl Iterator<Item = Residence> + Clone,
    on: Option<Device>,
) -> Result<Option<&'static Runtime>, Error> {
    if on.is_none_or(|device| device == Device::Cpu) && !residences.clone().any(Residence::is_mirrored) {
        return Ok(None);
    }
    let mut devices =
        on.into_iter().chain(residences.clone().filter(|&own| own != Residence::TRAVELLING).map(Residence::device));
    let device = devices.next().expect("one of the two is not the CPU");
    if let Some(other) = devices.find(|&other| other != device) {
        let first = if on.is_some() { "the kernel is `#[on]`" } else { "one operand is on" };
        let detail = format_args!("{operation}: {first} {device} and a tensor is on {other}; move it with `to`");
        return Err(Error::device(detail));
    }
    residences
        .filter_map(|own| own.mirror().map(Mirror::runtime))
        .next()
        .map_or_else(|| device.runtime(), |own| Ok(Some(own)))
}

/// The device's copy of some host addresses.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: usize,
    pub bytes: usize,
    pub memory: Handle,
}

type Kernel = (Handle, &'static [Hazard]);

pub(crate) struct Launcher {
    pub(super) runtime: &'static Runtime,
    pub(super) operation: &'static str,
    location: &'static Location<'static>,
    regions: SmallVec<[Region; 8]>,
    written: SmallVec<[Residence; 4]>,
    /// The copies of slices, each with where it goes back to if it is written.
    travellers: Vec<(Memory, Option<(*mut u8, usize)>)>,
    temporaries: Vec<RawBuffer>,
    spare: Vec<Memory>,
    /// If it only explains: the name and the source of each kernel that it would have launched.
    pub explained: Option<Vec<(&'static str, String)>>,
}

impl Launcher {
    #[track_caller]
    pub fn new(runtime: &'static Runtime, operation: &'static str) -> Self {
        let (regions, written, travellers, temporaries, spare, explained) = Default::default();
        Self {
            runtime,
            operation,
            location: Location::caller(),
            regions,
            written,
            travellers,
            temporaries,
            spare,
            explained,
        }
    }

    /// Brings an operand to the device. One that travels is the `bytes` from `first` on.
    ///
    /// # Safety
    /// It is on this device or travels, and is borrowed, exclusively if it is `written`, until the launcher ends.
    pub unsafe fn admit(
        &mut self,
        residence: Residence,
        first: *mut u8,
        bytes: usize,
        written: bool,
    ) -> Result<(), Error> {
        if let Some(mirror) = residence.mirror() {
            // SAFETY: The caller's promise. Views that share a buffer with a writer have no references into it.
            unsafe { mirror.use_on_device(written) }?;
            self.regions.push(Region {
                start: mirror.start().addr(),
                bytes: mirror.bytes,
                memory: mirror.memory.handle,
            });
            self.written.extend(written.then_some(residence));
            return Ok(());
        }
        let memory = self.runtime.allocate(bytes)?;
        // SAFETY: The caller's promise.
        memory.upload(unsafe { std::slice::from_raw_parts(first, bytes) })?;
        self.regions.push(Region { start: first.addr(), bytes, memory: memory.handle });
        self.travellers.push((memory, written.then_some((first, bytes))));
        Ok(())
    }

    /// A new buffer that the kernels will fill.
    ///
    /// # Safety
    /// It outlives the launcher's last kernel and [`finish`](Self::finish).
    pub unsafe fn result(&mut self, dtype: DType, bytes: usize) -> Result<RawBuffer, Error> {
        let buffer = RawBuffer::on(Some(self.runtime), dtype, bytes)?;
        // SAFETY: The caller's promise, and nothing else has it yet.
        unsafe { self.admit(buffer.residence(), buffer.as_ptr(), bytes, true) }.map(|()| buffer)
    }

    /// The address of working memory, which lasts as long as the launcher.
    pub fn temporary(&mut self, dtype: DType, bytes: usize) -> Result<*mut u8, Error> {
        if self.explained.is_some() {
            return Ok(std::ptr::dangling_mut());
        }
        // SAFETY: The launcher keeps it.
        let buffer = unsafe { self.result(dtype, bytes) }?;
        self.temporaries.push(buffer);
        Ok(self.temporaries[self.temporaries.len() - 1].as_ptr())
    }

    /// Working memory that no nest has an address in.
    pub(super) fn spare(&mut self, bytes: usize) -> Result<Handle, Error> {
        if self.explained.is_some() {
            return Ok(0);
        }
        self.spare.push(self.runtime.allocate(bytes)?);
        Ok(self.spare[self.spare.len() - 1].handle)
    }

    /// The region that an operand's address is in. An empty operand is in none, and is never read.
    pub(super) fn region(&mut self, address: *const u8) -> Result<Region, Error> {
        // Two slices may overlap, and the one that goes on further has all that follows the address.
        // A slice may also end where its tensor does, and a reversed view needs what comes before.
        let around = self.regions.iter().filter(|region| address.addr().wrapping_sub(region.start) < region.bytes);
        match around.max_by_key(|region| (region.start + region.bytes, region.bytes)) {
            Some(&region) => Ok(region),
            None => Ok(Region { start: address.addr(), bytes: 0, memory: self.spare(0)? }),
        }
    }

    fn source(&self, recipe: &Recipe) -> Result<(String, Vec<Hazard>), Error> {
        let Some(rendered) = render(recipe) else {
            let (operation, device) = (self.operation, self.runtime.device);
            return Err(Error::device(format_args!(
                "{operation}: a ufunc that calls itself cannot run on {device}; use a loop"
            )));
        };
        Ok((rendered.text, rendered.hazards))
    }

    fn kernel(&self, recipe: Recipe) -> Result<Kernel, Error> {
        static KERNELS: LazyLock<RwLock<HashMap<(Device, Recipe), Kernel>>> = LazyLock::new(RwLock::default);
        let key = (self.runtime.device, recipe);
        if let Some(&kernel) = KERNELS.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(kernel);
        }
        let (text, hazards) = self.source(&key.1)?;
        dump(&text);
        let kernel = (self.runtime.build(&program(self.runtime.driver.dialect(), &text))?, &*hazards.leak());
        KERNELS.write().unwrap_or_else(PoisonError::into_inner).insert(key, kernel);
        Ok(kernel)
    }

    /// Queues one kernel of these steps, which `explain!` calls `name`.
    ///
    /// # Safety
    /// Their nests are valid at every position, and `groups` is what their schemes need.
    pub(super) unsafe fn launch(&mut self, name: &'static str, drafts: &[Draft], groups: usize) -> Result<(), Error> {
        let (operation, driver) = (self.operation, &*self.runtime.driver);
        if i32::try_from(groups).is_err() {
            return Err(Error::shape(
                operation,
                format_args!("{groups} groups of threads are too many for one launch"),
            ));
        }
        let mut words: SmallVec<[u64; 128]> =
            [0].into_iter().chain(drafts.iter().flat_map(|own| own.words.iter().copied())).collect();
        let uses: SmallVec<[(Handle, bool); 16]> = drafts.iter().flat_map(|own| own.buffers.iter().copied()).collect();
        let is_shared = |&(memory, _): &(Handle, bool)| {
            let mut same = uses.iter().filter(|other| other.0 == memory);
            same.clone().count() > 1 && same.any(|other| other.1)
        };
        // These gain nothing from knowing otherwise, so they have one kernel for every case.
        let assumes_so = matches!(drafts[0].step.scheme, Scheme::Dense(_) | Scheme::Scan(_));
        // CUDA has room for four times as many.
        let room = if driver.dialect() == Dialect::Cuda { 4 * MAX_ARGUMENT_WORDS } else { MAX_ARGUMENT_WORDS };
        let recipe = Recipe {
            steps: drafts.iter().map(|own| own.step.clone()).collect(),
            long: drafts.iter().any(|own| own.long),
            aliased: uses.iter().map(|own| assumes_so || is_shared(own)).collect(),
            spilled: words.len() + uses.len() + 1 > room,
        };
        if self.explained.is_some() {
            let source = program(driver.dialect(), &self.source(&recipe)?.0);
            self.explained.iter_mut().for_each(|kernels| kernels.push((name, source.clone())));
            return Ok(());
        }
        let spill = recipe.spilled.then(|| self.spare(8 * words.len())).transpose()?;
        let (kernel, hazards) = self.kernel(recipe)?;
        let mut buffers: SmallVec<[Handle; 16]> = uses.iter().map(|own| own.0).chain(spill).collect();
        self.runtime.launches.fetch_add(1, Relaxed);
        let mut launch = |record: Option<Handle>, suspect: usize| {
            buffers.extend(record);
            words[0] = suspect as u64;
            // SAFETY: The caller's promise, and the kernel was rendered from the recipe that lays out its arguments.
            unsafe {
                let Some(spill) = spill else { return driver.launch(kernel, groups, &buffers, &words) };
                driver.upload(spill, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>())?;
                driver.launch(kernel, groups, &buffers, &[])
            }
        };
        if hazards.is_empty() {
            return launch(None, 0);
        }
        let suspect = Suspect { operation, location: self.location, hazards };
        faults::ledger(self.runtime)?.watch(suspect, |record, number| launch(Some(record), number))
    }

    /// Gives whether the library has taken the product.
    ///
    /// # Safety
    /// As for `Driver::gemm`.
    pub(super) unsafe fn gemm(&mut self, gemm: &Gemm) -> Result<bool, Error> {
        if let Some(kernels) = &mut self.explained {
            kernels.push(("gemm", "// cublasGemmStridedBatchedEx\n".to_owned()));
            return Ok(true);
        }
        // SAFETY: The caller's promise.
        let taken = unsafe { self.runtime.driver.gemm(gemm) }?;
        self.runtime.launches.fetch_add(taken.into(), Relaxed);
        Ok(taken)
    }

    /// Brings written slices back. If it `waits`, or has to for those, it reports a fault.
    pub fn finish(self, waits: bool) -> Result<(), Error> {
        let mut returning = self.travellers.iter().filter_map(|(memory, home)| Some((memory, (*home)?))).peekable();
        if let Some(ledger) = faults::existing(self.runtime) {
            self.written.iter().filter_map(Residence::mirror).for_each(|mirror| mirror.blame(&ledger));
            if waits || returning.peek().is_some() {
                ledger.check()?;
            }
        }
        // SAFETY: A written slice is borrowed exclusively, and kernels store only valid elements.
        returning.try_for_each(|(memory, (first, bytes))| unsafe { memory.download(0..bytes, first) })
    }
}

/// Writes a new kernel's CUDA source to the folder `TENSOR_DUMP_DIR`, whichever device it is for.
fn dump(text: &str) {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    if let Some(folder) = std::env::var_os("TENSOR_DUMP_DIR").map(std::path::PathBuf::from) {
        let name = format!("{:016x}.cu", BuildHasherDefault::<DefaultHasher>::default().hash_one(text));
        let written = std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(folder.join(name), program(Dialect::Cuda, text)));
        written.unwrap_or_else(|error| eprintln!("tensor: cannot write to {}: {error}", folder.display()));
    }
}
