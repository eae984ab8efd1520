//! The methods that a kernel body may call.

use std::sync::LazyLock;

use syn::BinOp;

/// How the type of a parameter or a result follows from the receiver's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typed {
    Same,
    Other,
    /// A tuple, whose members have the receiver's type if their flag is set.
    Pair(bool, bool),
}

pub struct Method {
    pub name: &'static str,
    /// The trait in the library's `methods` module that has it.
    pub home: &'static str,
    pub parameters: &'static [Typed],
    pub result: Typed,
    /// A rough count of its vector instructions.
    pub cost: usize,
}

use Typed::{Other, Pair, Same};

#[rustfmt::skip]
const GROUPS: &[(&str, &[Typed], Typed, usize, &str)] = &[
    ("Arithmetic", &[], Same, 1, "wrapping_neg conj re im abs norm_sqr"),
    ("Arithmetic", &[], Same, 8, "norm"),
    ("Arithmetic", &[Same], Same, 1, "wrapping_add wrapping_sub wrapping_mul"),
    ("Arithmetic", &[Same], Same, 8, "wrapping_div wrapping_rem"),
    ("Arithmetic", &[Same], Same, 60, "__power"),
    ("Arithmetic", &[Same, Same], Same, 1, "mul_add"),
    ("Arithmetic", &[], Other, 1, "is_nan is_finite is_infinite"),
    ("Compare", &[Same], Same, 2, "min max minimum maximum"),
    ("Compare", &[Same, Same], Same, 2, "clamp"),
    ("Real", &[], Same, 2, "signum"),
    ("Real", &[Same], Same, 2, "midpoint"),
    ("Real", &[Same], Same, 16, "div_euclid rem_euclid"),
    ("Analytic", &[], Same, 8, "sqrt recip"),
    ("Analytic", &[], Same, 16, "exp exp2 ln log2 log10 tanh"),
    ("Analytic", &[], Same, 32, "cbrt sin cos tan asin acos atan sinh cosh asinh acosh atanh arg"),
    ("Analytic", &[Same], Same, 60, "powf"),
    ("Analytic", &[Other], Same, 2, "powi"),
    ("Floating", &[], Same, 1, "floor ceil round round_ties_even trunc fract to_degrees to_radians next_up next_down"),
    ("Floating", &[], Other, 1, "is_normal is_subnormal is_sign_positive is_sign_negative to_bits"),
    ("Floating", &[Same], Same, 1, "copysign"),
    ("Floating", &[], Same, 24, "exp_m1 ln_1p erf erfc"),
    ("Floating", &[], Same, 120, "gamma ln_gamma"),
    ("Floating", &[Same], Same, 32, "atan2 hypot log"),
    ("Floating", &[], Pair(true, true), 40, "sin_cos"),
    // For `#[grad]`: the first of these give a tie's gradient to the receiver, and a pair is an extended-range number.
    ("Compare", &[Same], Same, 2, "__minimum __maximum"),
    ("Floating", &[], Same, 0, "__detached"),
    ("Floating", &[Same, Same], Same, 0, "__with_slope"),
    ("Floating", &[Same], Same, 2, "__below"),
    ("Floating", &[Same], Same, 1, "__lesser_size __greater_size __times_sign"),
    ("Floating", &[Same], Same, 16, "__weight"),
    ("Floating", &[], Pair(true, true), 4, "__extended"),
    ("Extended", &[Same], Pair(false, false), 4, "__times __over __plus"),
    ("Extended", &[], Pair(false, false), 4, "__normalized"),
    ("Extended", &[], Other, 4, "__narrowed"),
    ("Polar", &[], Same, 16, "inv"),
    ("Polar", &[Same], Same, 120, "powc"),
    ("Polar", &[Other], Same, 4, "powu scale unscale"),
    ("Polar", &[], Other, 2, "l1_norm"),
    ("Polar", &[], Pair(false, false), 60, "to_polar"),
    ("Integer", &[], Same, 2, "swap_bytes reverse_bits wrapping_abs saturating_neg saturating_abs next_power_of_two"),
    ("Integer", &[], Same, 32, "isqrt"),
    ("Integer", &[Same], Same, 2, "saturating_add saturating_sub saturating_mul"),
    ("Integer", &[Same], Same, 32, "saturating_div div_ceil next_multiple_of"),
    ("Integer", &[], Other, 2, "count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones ilog2 \
        ilog10"),
    ("Integer", &[], Other, 1, "unsigned_abs cast_unsigned cast_signed is_positive is_negative is_power_of_two"),
    ("Power", &[Other], Same, 4, "pow"),
    ("Integer", &[Other], Same, 4, "wrapping_pow saturating_pow"),
    ("Integer", &[Other], Same, 1, "rotate_left rotate_right wrapping_shl wrapping_shr unbounded_shl unbounded_shr"),
    ("Integer", &[Same], Pair(true, false), 2, "overflowing_add overflowing_sub overflowing_mul"),
    ("Integer", &[Same], Other, 4, "abs_diff ilog is_multiple_of"),
];

/// Methods that convert in Rust, where a kernel has `as`.
pub const CONVERSIONS: [&str; 4] = ["into", "to_f32", "to_f64", "cast"];

static METHODS: LazyLock<Vec<Method>> = LazyLock::new(|| {
    let methods = GROUPS.iter().flat_map(|&(home, parameters, result, cost, names)| {
        names.split(' ').map(move |name| Method { name, home, parameters, result, cost })
    });
    methods.collect()
});

/// The method that does what an operator or its assigning form does, as a device's library names it.
pub fn operator(op: &BinOp) -> &'static str {
    use BinOp::*;
    match op {
        Add(_) | AddAssign(_) => "wrapping_add",
        Sub(_) | SubAssign(_) => "wrapping_sub",
        Mul(_) | MulAssign(_) => "wrapping_mul",
        Div(_) | DivAssign(_) => "wrapping_div",
        Rem(_) | RemAssign(_) => "wrapping_rem",
        BitAnd(_) | BitAndAssign(_) => "and",
        BitOr(_) | BitOrAssign(_) => "or",
        BitXor(_) | BitXorAssign(_) => "xor",
        Shl(_) | ShlAssign(_) => "wrapping_shl",
        Shr(_) | ShrAssign(_) => "wrapping_shr",
        Eq(_) => "eq",
        Ne(_) => "ne",
        Lt(_) => "lt",
        Le(_) => "le",
        Gt(_) => "gt",
        Ge(_) => "ge",
        _ => unreachable!("`&&` and `||` are branches, and Rust has no other operator"),
    }
}

impl Method {
    pub fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.name == name || (method.name, name) == ("__detached", "detach"))
    }

    /// Whether a call with that many arguments is meant for a number, rightly or not.
    pub fn is_of_numbers(name: &str, arguments: usize) -> bool {
        let is_extreme = arguments == 0 && ["min", "max"].contains(&name);
        (Self::named(name).is_some() && !is_extreme) || Self::rust_name(name).is_some() || CONVERSIONS.contains(&name)
    }

    /// One that the macros themselves call.
    pub fn known(name: &str) -> &'static Self {
        Self::named(name).expect("the table has it")
    }

    /// Whether its argument is a divisor.
    pub fn divides(&self) -> bool {
        ["wrapping_div", "wrapping_rem", "div_euclid", "rem_euclid", "saturating_div", "div_ceil", "next_multiple_of"]
            .contains(&self.name)
    }

    /// What Rust calls a function that other libraries call `name`.
    pub fn rust_name(name: &str) -> Option<&'static str> {
        Some(match name {
            "expm1" => "exp_m1",
            "log1p" => "ln_1p",
            "lgamma" => "ln_gamma",
            "sign" => "signum",
            "clip" => "clamp",
            "arcsin" => "asin",
            "arccos" => "acos",
            "arctan" => "atan",
            "arctan2" => "atan2",
            "isnan" => "is_nan",
            _ => return None,
        })
    }
}
