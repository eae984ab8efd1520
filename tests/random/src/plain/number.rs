//! Conversions between the element types.

use std::fmt::{self, Debug};

use tensor::{Complex, bf16, f16};

use super::{Outcome, note};

/// A value of any element type, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wide {
    /// An integer or a `bool`.
    Whole(i128),
    /// A float or a complex number.
    Parts(Complex<f64>),
}

use Wide::{Parts, Whole};

impl Wide {
    pub(crate) fn parts(self) -> Complex<f64> {
        match self {
            Whole(value) => Complex::from(value as f64),
            Parts(value) => value,
        }
    }
}

impl fmt::Display for Wide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Whole(value) => write!(f, "{value}"),
            Parts(value) if value.im == 0.0 => write!(f, "{:?}", value.re),
            Parts(value) => write!(f, "{value}"),
        }
    }
}

/// The precision and the range of a float type.
#[derive(Clone, Copy)]
pub struct Format {
    pub(crate) epsilon: f64,
    /// The least normal number.
    pub(crate) tiny: f64,
    pub(crate) max: f64,
}

/// An element type.
pub trait Number: Copy + Default + PartialEq + Debug + Send + Sync + 'static {
    /// What a kernel loads it as.
    type Computed: Number;
    /// The least value and the greatest.
    const ENDS: [Wide; 2] = [Parts(Complex::new(f64::NEG_INFINITY, 0.0)), Parts(Complex::new(f64::INFINITY, 0.0))];
    /// Every whole number up to this magnitude is one of its values, with bits to spare in a float.
    const EXACT: f64;
    /// Its format, if it is a real float.
    const FORMAT: Option<Format> = None;

    /// The same value.
    fn wide(self) -> Wide;
    /// The value, as `as` converts it.
    fn of(value: Wide) -> Self;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Number for $ty {
            type Computed = Self;
            const ENDS: [Wide; 2] = [Whole(Self::MIN as i128), Whole(Self::MAX as i128)];
            const EXACT: f64 = Self::MAX as f64;

            fn wide(self) -> Wide {
                Whole(self as i128)
            }

            fn of(value: Wide) -> Self {
                match value {
                    Whole(value) => value as Self,
                    Parts(value) => value.re as Self,
                }
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u32, u64, usize);

impl Number for bool {
    type Computed = Self;
    const ENDS: [Wide; 2] = [Whole(0), Whole(1)];
    const EXACT: f64 = 1.0;

    fn wide(self) -> Wide {
        Whole(self.into())
    }

    fn of(value: Wide) -> Self {
        value.parts() != Complex::ZERO
    }
}

macro_rules! floats {
    ($($ty:ident $half:ident),*) => {$(
        impl Number for $ty {
            type Computed = Self;
            const EXACT: f64 = (1u64 << (Self::MANTISSA_DIGITS - 2)) as f64;
            const FORMAT: Option<Format> =
                Some(Format { epsilon: Self::EPSILON as f64, tiny: Self::MIN_POSITIVE as f64, max: Self::MAX as f64 });

            fn wide(self) -> Wide {
                Parts(f64::from(self).into())
            }

            fn of(value: Wide) -> Self {
                match value {
                    Whole(value) => value as Self,
                    Parts(value) => value.re as Self,
                }
            }
        }

        impl Number for Complex<$ty> {
            type Computed = Self;
            const EXACT: f64 = $ty::EXACT;

            fn wide(self) -> Wide {
                Parts(Complex::new(self.re.into(), self.im.into()))
            }

            fn of(value: Wide) -> Self {
                // Which parts of a product an infinity or a NaN reaches depends on how it is multiplied.
                if !value.parts().is_finite() {
                    note(Outcome::Unspecified);
                }
                Self::new($ty::of(value), value.parts().im as $ty)
            }
        }

        impl Number for $half {
            type Computed = f32;
            const EXACT: f64 = f32::EXACT;
            const FORMAT: Option<Format> = Some(Format {
                epsilon: Self::EPSILON.to_f64_const(),
                tiny: Self::MIN_POSITIVE.to_f64_const(),
                max: Self::MAX.to_f64_const(),
            });

            fn wide(self) -> Wide {
                self.to_f32().wide()
            }

            fn of(value: Wide) -> Self {
                // By way of `f32`, a larger number would be rounded twice.
                if value.parts().re.is_finite() && value.parts().re.abs() > f32::EXACT {
                    note(Outcome::Unspecified);
                }
                Self::from_f32(f32::of(value))
            }
        }
    )*};
}

floats!(f32 f16, f64 bf16);
