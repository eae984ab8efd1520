//! Printing, laid out as NumPy does it.

use std::any::type_name;
use std::fmt::{self, Debug, Display, Formatter, LowerExp, Write};

use super::{Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use crate::layout::Rank;
use crate::{Complex, DType, Element, bf16, f16};

/// A tensor with more elements is elided.
const THRESHOLD: usize = 1000;
/// How many positions are shown at each end of an elided axis.
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;

/// The positions of an axis that are shown. `None` stands for those left out.
fn shown(len: usize, elide: bool) -> impl Iterator<Item = Option<usize>> {
    let (head, tail) = if elide && len > 2 * EDGE { (EDGE, len - EDGE) } else { (len, len) };
    (0..head).map(Some).chain((head < tail).then_some(None)).chain((tail..len).map(Some))
}

fn is_elided(shape: &[usize]) -> bool {
    shape.iter().fold(1usize, |len, &axis| len.saturating_mul(axis)) > THRESHOLD
}

/// Visits the positions that are shown and start with `position`, in order.
fn visit_shown(shape: &[usize], position: &mut Vec<usize>, visit: &mut dyn FnMut(&[usize])) {
    let Some(&len) = shape.get(position.len()) else { return visit(position) };
    for index in shown(len, is_elided(shape)).flatten() {
        position.push(index);
        visit_shown(shape, position, visit);
        position.pop();
    }
}

/// Prints floats with exponents where NumPy would: if those shown reach 10⁸, or, unless a precision asks for fixed
/// places, if they go below 10⁻⁴ or span more than a factor of 1,000.
fn write_floats<F: Element + LowerExp, R: Rank>(tensor: &TensorRef<F, R>, f: &mut Formatter<'_>) -> fmt::Result {
    let mut extremes = [(f64::INFINITY, 0.0f64); 2];
    if !tensor.is_empty() {
        visit_shown(tensor.axes().0, &mut Vec::new(), &mut |position| {
            let Complex::<f64> { re, im } = F::convert(tensor[position]);
            for ((least, greatest), size) in extremes.iter_mut().zip([re.abs(), im.abs()]) {
                if size > 0.0 && size.is_finite() {
                    (*least, *greatest) = (least.min(size), greatest.max(size));
                }
            }
        });
    }
    let smallest: f64 = F::convert(F::of_f64(1e-4));
    let is_wide = |(least, greatest): (f64, f64)| {
        greatest >= 1e8 || (f.precision().is_none() && (least < smallest || greatest / least > 1000.0))
    };
    write_elements(tensor, if extremes.into_iter().any(is_wide) { LowerExp::fmt } else { Display::fmt }, f)
}

fn display<T: Display, R: Rank>(tensor: &TensorRef<T, R>, f: &mut Formatter<'_>) -> fmt::Result {
    macro_rules! floats {
        ($($ty:ty),*) => {$(
            if DType::of::<T>() == Some(<$ty>::DTYPE) {
                // SAFETY: `T` is this type.
                return write_floats(unsafe { std::mem::transmute::<&TensorRef<T, R>, &TensorRef<$ty, R>>(tensor) }, f);
            }
        )*};
    }
    floats!(f16, bf16, f32, f64, Complex<f32>, Complex<f64>);
    write_elements(tensor, T::fmt, f)
}

struct Table<'a> {
    shape: &'a [usize],
    elide: bool,
    width: usize,
    cells: std::vec::IntoIter<String>,
}

impl Table<'_> {
    fn write(&mut self, axis: usize, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(&len) = self.shape.get(axis) else {
            let (cell, width) = (self.cells.next().unwrap_or_default(), self.width);
            return match f.align() {
                Some(fmt::Alignment::Left) => write!(f, "{cell:<width$}"),
                Some(fmt::Alignment::Center) => write!(f, "{cell:^width$}"),
                _ => write!(f, "{cell:>width$}"),
            };
        };
        let (indent, inner_axes) = (axis + 1, self.shape.len() - axis - 1);
        let per_line = if inner_axes == 0 { (LINE_WIDTH.saturating_sub(indent) / (self.width + 2)).max(1) } else { 1 };
        f.write_char('[')?;
        for (count, index) in shown(len, self.elide).enumerate() {
            match count {
                0 => {}
                _ if count % per_line != 0 => f.write_str(", ")?,
                _ => write!(f, ",{:\n<breaks$}{:indent$}", "", "", breaks = inner_axes.max(1))?,
            }
            if index.is_some() { self.write(axis + 1, f) } else { f.write_str("...") }?;
        }
        f.write_char(']')
    }
}

fn write_table(shape: &[usize], cell: &dyn Fn(&[usize]) -> String, f: &mut Formatter<'_>) -> fmt::Result {
    if shape.contains(&0) {
        return f.write_str("[]");
    }
    let (elide, mut cells) = (is_elided(shape), Vec::new());
    visit_shown(shape, &mut Vec::new(), &mut |position| cells.push(cell(position)));
    // A cell wider than a line has one to itself, so padding the others to match would align nothing.
    let widest = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0).min(LINE_WIDTH);
    Table { shape, elide, width: widest.max(f.width().unwrap_or(0)), cells: cells.into_iter() }.write(0, f)
}

/// A value, and what prints it.
struct Printed<'a, T>(&'a T, fn(&T, &mut Formatter<'_>) -> fmt::Result);

impl<T> fmt::Display for Printed<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.1(self.0, f)
    }
}

/// Prints each element with `print`, passing on the precision and the `+` flag.
fn write_elements<T, R: Rank>(
    tensor: &TensorRef<T, R>,
    print: fn(&T, &mut Formatter<'_>) -> fmt::Result,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let options = (f.precision(), f.sign_plus());
    let cell = |position: &[usize]| {
        let element = Printed(&tensor[position], print);
        match options {
            (None, false) => format!("{element}"),
            (None, true) => format!("{element:+}"),
            (Some(precision), false) => format!("{element:.precision$}"),
            (Some(precision), true) => format!("{element:+.precision$}"),
        }
    };
    write_table(tensor.axes().0, &cell, f)
}

/// A type's name without module paths: `Complex<f32>`.
fn short_name(name: &str) -> String {
    let paths = name.split_inclusive(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}

macro_rules! printing {
    ($($ty:ty),*) => {$(
        impl<T: Display, R: Rank> Display for $ty {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                display(self, f)
            }
        }

        impl<T: LowerExp, R: Rank> LowerExp for $ty {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                write_elements(self, T::fmt, f)
            }
        }

        impl<T: Debug, R: Rank> Debug for $ty {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                write_elements(self, T::fmt, f)?;
                let (shape, name) = (self.axes().0, short_name(type_name::<T>()));
                write!(f, ", shape={shape:?}, type={name}, device={}", self.device())
            }
        }
    )*};
}

printing!(TensorRef<T, R>, Tensor<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>);
