//! The largest tiles of a product of real or complex floats, in x86 assembly. They give the same bits as those in [`micro_kernel`](super::micro_kernel).
//!
//! A core can barely issue a step's loads and multiplications in the time that its arithmetic takes. So the loop has
//! to be unrolled to hide its own instructions, and the compiler cannot do that without spilling totals.

use std::arch::asm;
use std::mem::offset_of;

use super::micro_kernel::{LISTED_LEAD, Tile};
use crate::base::DType;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::plan::target::Level;

/// The steps in a turn of the loop.
const TURN: usize = 4;

/// The sign bit of each real part in a vector of complex numbers.
static SINGLE_SIGNS: [[f32; 2]; 4] = [[-0.0, 0.0]; 4];
static DOUBLE_SIGNS: [[f64; 2]; 2] = [[-0.0, 0.0]; 2];

/// Runs a product's tile if it suits these loops, and says whether it did. It is `listed` if it is a [`Slider`](super::micro_kernel::Slider)'s.
///
/// # Safety
/// As for [`Tiles::run`](super::micro_kernel::Tiles::run), with elements of this type.
#[inline(always)]
pub(crate) unsafe fn try_run(level: Level, dtype: DType, listed: bool, tile: &Tile) -> bool {
    // SAFETY: The tile is valid, and has the loop's type and shape. A level with such vectors has its instructions.
    unsafe {
        let run = match (dtype, level.registers().0, tile.rows, tile.lanes) {
            (DType::F32, 32, 6, 16) if listed => listed_single_avx2,
            (DType::F64, 32, 6, 8) if listed => listed_double_avx2,
            _ if listed => return false,
            (DType::F32, 64, 6, 64) => single_avx512,
            (DType::F64, 64, 6, 32) => double_avx512,
            (DType::F32, 32, 6, 16) => single_avx2,
            (DType::F64, 32, 6, 8) => double_avx2,
            (DType::Complex32, 32, 6, 8) => complex_single_avx2,
            (DType::Complex64, 32, 6, 4) => complex_double_avx2,
            (DType::Complex32, 32, 4, 8) => short_complex_single_avx2,
            (DType::Complex64, 32, 4, 4) => short_complex_double_avx2,
            _ => return false,
        };
        let suits = (*tile.arguments).row == dtype.size() as isize;
        let Some(mut ahead) = (*tile.ahead).in_leaps(TURN).filter(|_| suits) else { return false };
        run(tile, &mut ahead);
        (*tile.ahead).catch_up(&ahead);
        true
    }
}

/// Defines the loop for one or two parts of a float type, given the numbers of the registers that hold a step's vectors. Each row has the
/// address of its narrow value, a register for that, and each total's register with that of the vector that it adds.
macro_rules! tile_loop {
    ($name:ident: [$float:ty; $parts:literal], $suffix:literal, $signs:ident, $listed:literal,
        $features:literal, $r:literal, $bytes:literal, [$($wide:literal)*]
        $($address:literal $value:literal [$($total:literal $factor:literal)*])*) => {
        /// # Safety
        /// The tile is valid and has this shape, and its narrow factor is dense along the steps.
        #[target_feature(enable = $features)]
        unsafe fn $name(tile: &Tile, ahead: &mut Prefetcher) {
            const VECTORS: usize = [$($wide),*].len();
            // SAFETY: The tile is valid and has this shape. Only its elements are read, and only its totals written.
            unsafe {
                let (narrow, wide) = (*tile.arguments, *tile.arguments.add(1));
                asm!(
                    // Adds the vectors to each row, times its float that is `at` bytes on.
                    ".macro tensor_rows at",
                    $(
                        concat!("vbroadcasts", $suffix, " ", $r, $value, ", [", $address, " + \\at]"),
                        $(concat!("vfmadd231p", $suffix, " ", $r, $total, ", ", $r, $factor, ", ", $r, $value),)*
                    )*
                    ".endm",

                    // A step. It prefetches a later step's vectors, which would otherwise arrive late from the
                    // second-level cache. Complex vectors are then multiplied by i, for the imaginary parts.
                    ".macro tensor_step at",
                    ".if {listed}",
                    "mov r10, [r8]",
                    $(concat!("vmovups ", $r, $wide, ", [r10 + r9 + (", $wide, " % {vectors}) * {bytes}]"),)*
                    "mov r10, [r8 + 8 * {listed_lead}]",
                    "prefetcht0 [r10 + r9]",
                    "prefetcht0 [r10 + r9 + {vectors} * {bytes} - 1]",
                    "add r8, 8",
                    ".else",
                    $(concat!("vmovups ", $r, $wide, ", [r8 + (", $wide, " % {vectors}) * {bytes}]"),)*
                    ".irp line, 0, 64, 128, 192",
                    ".if \\line < {vectors} * {bytes}",
                    "prefetcht0 [r8 + {lead} * r9 + \\line]",
                    ".endif",
                    ".endr",
                    "add r8, r9",
                    ".endif",
                    "tensor_rows \\at",
                    ".if {parts} == 2",
                    $(
                        concat!("vpermilp", $suffix, " ", $r, $wide, ", ", $r, $wide, ", {swap}"),
                        concat!("vxorps ", $r, $wide, ", ", $r, $wide, ", [r10]"),
                    )*
                    "tensor_rows \\at+{part}",
                    ".endif",
                    ".endm",

                    // The totals start at zero, and their place is prefetched.
                    "mov rax, [r12 + {totals}]",
                    $(
                        $(concat!("vxorps xmm", $total, ", xmm", $total, ", xmm", $total),)*
                        $(concat!("prefetcht1 [rax + (", $total, " % {vectors}) * {bytes}]"),)*
                        "add rax, [r12 + {totals_pitch}]",
                    )*

                    // Whole turns, each of which moves the prefetcher on.
                    "mov rax, [r11 + {next}]",
                    "sub rcx, {turn}",
                    "jb 4f",
                    ".p2align 6",
                    "2:",
                    "prefetcht1 [rax]",
                    "add rax, [r11 + {pace}]",
                    "cmp rax, [r11 + {end}]",
                    "jae 9f",
                    "3:",
                    ".irp step, 0, 1, 2, 3",
                    "tensor_step \\step*{size}",
                    ".endr",
                    "add rsi, {turn} * {size}",
                    "add rdi, {turn} * {size}",
                    "sub rcx, {turn}",
                    "jae 2b",

                    // The steps that are left.
                    "4:",
                    "mov [r11 + {next}], rax",
                    "add rcx, {turn}",
                    "jz 6f",
                    "5:",
                    "tensor_step 0",
                    "add rsi, {size}",
                    "add rdi, {size}",
                    "dec rcx",
                    "jnz 5b",
                    "jmp 6f",

                    // The prefetcher's next run.
                    "9:",
                    "mov rax, [r11 + {pitch}]",
                    "add rax, [r11 + {end}]",
                    "mov [r11 + {end}], rax",
                    "sub rax, [r11 + {run}]",
                    "jmp 3b",

                    // The totals gain the old ones, unless they are fresh, and are stored.
                    "6:",
                    "cmp byte ptr [r12 + {fresh}], 0",
                    "jne 7f",
                    "mov rax, [r12 + {totals}]",
                    $(
                        $(concat!("vaddp", $suffix, " ", $r, $total, ", ", $r, $total,
                            ", [rax + (", $total, " % {vectors}) * {bytes}]"),)*
                        "add rax, [r12 + {totals_pitch}]",
                    )*
                    "7:",
                    "mov rax, [r12 + {totals}]",
                    $(
                        $(concat!("vmovups [rax + (", $total, " % {vectors}) * {bytes}], ", $r, $total),)*
                        "add rax, [r12 + {totals_pitch}]",
                    )*
                    "vzeroupper",
                    ".purgem tensor_step",
                    ".purgem tensor_rows",

                    parts = const $parts,
                    part = const size_of::<$float>(),
                    size = const size_of::<[$float; $parts]>(),
                    swap = const if size_of::<$float>() == 4 { 0b10_11_00_01 } else { 0b0101 },
                    bytes = const $bytes,
                    vectors = const VECTORS,
                    lead = const 16 / VECTORS,
                    listed = const $listed as u8,
                    listed_lead = const LISTED_LEAD,
                    turn = const TURN,
                    totals = const offset_of!(Tile, totals.first),
                    totals_pitch = const offset_of!(Tile, totals.row),
                    fresh = const offset_of!(Tile, fresh),
                    next = const offset_of!(Prefetcher, next),
                    end = const offset_of!(Prefetcher, end),
                    run = const offset_of!(Prefetcher, run),
                    pitch = const offset_of!(Prefetcher, pitch),
                    pace = const offset_of!(Prefetcher, pace),
                    in("rsi") narrow.first,
                    in("rdi") narrow.at(3, 0),
                    in("rdx") narrow.col,
                    in("r8") wide.first,
                    in("r9") if $listed { wide.col } else { wide.row },
                    in("rcx") tile.steps,
                    in("r10") $signs.as_ptr(),
                    in("r11") ahead,
                    in("r12") tile,
                    clobber_abi("sysv64"),
                    options(nostack),
                );
            }
        }
    };
}

macro_rules! avx512_loop {
    ($($head:tt)*) => {
        tile_loop!($($head)*, "avx512f,avx512dq,avx512vl", "zmm", 64, [24 25 26 27]
            "rsi"           28 [ 0 24   1 25   2 26   3 27]
            "rsi + rdx"     29 [ 4 24   5 25   6 26   7 27]
            "rsi + 2 * rdx" 28 [ 8 24   9 25  10 26  11 27]
            "rdi"           29 [12 24  13 25  14 26  15 27]
            "rdi + rdx"     28 [16 24  17 25  18 26  19 27]
            "rdi + 2 * rdx" 29 [20 24  21 25  22 26  23 27]);
    };
}

/// A loop of four rows, and any more that are given.
macro_rules! short_avx2_loop {
    ([$($head:tt)*] $($more:tt)*) => {
        tile_loop!($($head)*, "avx2,fma", "ymm", 32, [12 13]
            "rsi"           14 [0 12  1 13]
            "rsi + rdx"     15 [2 12  3 13]
            "rsi + 2 * rdx" 14 [4 12  5 13]
            "rdi"           15 [6 12  7 13]
            $($more)*);
    };
}

macro_rules! avx2_loop {
    ($($head:tt)*) => {
        short_avx2_loop!([$($head)*]
            "rdi + rdx"     14 [ 8 12   9 13]
            "rdi + 2 * rdx" 15 [10 12  11 13]);
    };
}

avx512_loop!(single_avx512: [f32; 1], "s", SINGLE_SIGNS, false);
avx512_loop!(double_avx512: [f64; 1], "d", DOUBLE_SIGNS, false);
avx2_loop!(single_avx2: [f32; 1], "s", SINGLE_SIGNS, false);
avx2_loop!(double_avx2: [f64; 1], "d", DOUBLE_SIGNS, false);
avx2_loop!(listed_single_avx2: [f32; 1], "s", SINGLE_SIGNS, true);
avx2_loop!(listed_double_avx2: [f64; 1], "d", DOUBLE_SIGNS, true);
// With AVX-512, multiplying by i would take a port that Intel's cores need for arithmetic.
avx2_loop!(complex_single_avx2: [f32; 2], "s", SINGLE_SIGNS, false);
avx2_loop!(complex_double_avx2: [f64; 2], "d", DOUBLE_SIGNS, false);
// A complex tile of four rows, as the compiler makes it, takes longer than these of six.
short_avx2_loop!([short_complex_single_avx2: [f32; 2], "s", SINGLE_SIGNS, false]);
short_avx2_loop!([short_complex_double_avx2: [f64; 2], "d", DOUBLE_SIGNS, false]);

#[cfg(test)]
mod tests {
    use std::fmt::Debug;
    use std::marker::PhantomData;

    use num_complex::Complex;

    use super::super::micro_kernel::{Multiplier, Slider, Tiles};
    use super::*;
    use crate::exec::cpu::body::context::Report;
    use crate::exec::cpu::memory::grid::Grid;
    use crate::math::methods::Arithmetic;

    /// Runs the widest tile, with its rows in either order, and gives the totals with the margins between their rows.
    /// Its narrow values are `gap` apart, and what it should not read is NaN.
    fn totals<C: Arithmetic>(
        make: fn(f32) -> C,
        listed: bool,
        level: Level,
        [rows, steps]: [usize; 2],
        fresh: bool,
        reversed: bool,
        gap: usize,
    ) -> Vec<C> {
        let kernel: &dyn Tiles = if listed { &Slider::<C>(PhantomData) } else { &Multiplier::<C>(PhantomData) };
        let size = size_of::<C>();
        let (rows, lanes) = kernel.shape(level, rows, 1 << 10);
        let matrix = |cols: usize, rows: usize, gap: usize| {
            let pitch = cols * gap + 3;
            let value = |col: usize, row: usize| ((col * 31 + row * 17 + cols) as f32).sin();
            let is_used = |at: usize| at.is_multiple_of(gap) && at < cols * gap;
            let element = |n: usize| if is_used(n % pitch) { value(n % pitch / gap, n / pitch) } else { f32::NAN };
            let mut data: Vec<C> = (0..pitch * rows).map(|n| make(element(n))).collect();
            let grid = Grid::rows(data.as_mut_ptr().cast(), gap * size, pitch * size);
            (data, if reversed { Grid { row: -grid.row, ..grid.from(0, rows.saturating_sub(1)) } } else { grid })
        };
        let (narrow, wide, result) = (matrix(steps, rows, gap), matrix(lanes, steps, 1), matrix(lanes, rows, 1));
        let mut list: Vec<_> = (0..steps).map(|step| wide.1.at(0, step).wrapping_sub(size)).collect();
        list.extend([std::ptr::null_mut(); LISTED_LEAD]);
        let vectors = if listed { Grid::rows(list.as_mut_ptr().cast(), size, 0) } else { wide.1 };
        let (arguments, mut report) = ([narrow.1.transposed(), vectors], Report::default());
        let fetching = Prefetcher::new(result.1, [lanes, rows], size, 1 << 7).filter(|_| reversed);
        let ahead = &mut fetching.unwrap_or(Prefetcher::IDLE);
        let tile = Tile {
            arguments: arguments.as_ptr(),
            steps,
            rows,
            lanes,
            totals: result.1,
            fresh,
            report: &mut report,
            ahead,
        };
        // SAFETY: The grids cover the tile, which has one of the kernel's shapes.
        unsafe {
            if gap == 1 {
                assert!(try_run(level, C::DTYPE, listed, &tile));
            } else {
                assert!(!try_run(level, C::DTYPE, listed, &tile));
                kernel.run(level, &tile);
            }
        }
        result.0
    }

    fn agrees<C: Arithmetic + Debug>(vector_bytes: &[usize], rows: usize, listed: bool, make: fn(f32) -> C) {
        for level in Level::available().filter(|level| vector_bytes.contains(&level.registers().0)) {
            for steps in (0..14).chain([127, 384]) {
                for (fresh, reversed) in [(true, false), (true, true), (false, false), (false, true)] {
                    // The text tells any two floats apart, unless both are NaN.
                    let text =
                        |gap: usize| format!("{:?}", totals(make, listed, level, [rows, steps], fresh, reversed, gap));
                    assert_eq!(text(1), text(2), "{level:?}, {steps} steps, fresh: {fresh}, reversed: {reversed}");
                }
            }
        }
    }

    #[test]
    fn it_gives_the_bits_of_the_compiled_tile() {
        agrees(&[32, 64], 6, false, |x| x);
        agrees(&[32, 64], 6, false, |x| f64::from(x).exp_m1());
        agrees(&[32], 6, true, |x| x);
        agrees(&[32], 6, true, |x| f64::from(x).exp_m1());
        for rows in [4, 6] {
            agrees(&[32], rows, false, |x| Complex::new(x, 0.3 - x * x));
            agrees(&[32], rows, false, |x| Complex::new(f64::from(x).exp_m1(), f64::from(x).cos()));
        }
    }
}
