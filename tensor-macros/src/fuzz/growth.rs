//! Inputs that nest or repeat one construct, up to the limits and far past them.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use super::{STACK, expand, first_error};

/// Far more than any of these takes, and far less than exponential time would.
const PATIENCE: Duration = Duration::from_secs(120);

/// A macro, its input around `@`, one level of nesting around `@`, and the innermost part.
/// In a level, `$0` is its number, and `$1` that of the level around it.
type Family = (&'static str, &'static str, &'static str, &'static str);

const NEW: &str = "[i0] = x[i0] + @";

#[rustfmt::skip]
const NESTED: &[Family] = &[
    ("tensor", "@", "[@]", "1"),
    ("tensor", "@", "[@; 1]", "1"),
    ("tensor", "@", "(@)", "1"),
    ("tensor", "@", "-@", "1"),
    ("tensor", "@", "@ + 1", "1"),
    ("s", "@", "(@)", "1"),
    ("s", "@", "@, ..", "1"),
    ("s", "@", "..@", "1"),
    ("Params", "struct S { a: @ }", "(@,)", "T"),
    ("Params", "struct S { a: @ }", "Pair<T, @>", "T"),
    ("ufunc", "fn f(x: @) {}", "fn() -> @", "T"),
    ("ufunc", "fn f(x: @) {}", "impl A<T, @>", "T"),
    ("ufunc", "#[grad] fn f(x: f32) -> f32 { let mut v = x; @ v }", "for k in 0..2 { v *= x; @ }", ""),
    ("fuse", "@", "(@)", "x"),
    ("fuse", "@", "-@", "x"),
    ("fuse", "@", "-#[a] @", "x"),
    ("fuse", "@", "|a, b| @", "x"),
    ("fuse", "@", "yield @", "x"),
    ("fuse", "@", "@ * x", "x"),
    ("fuse", "@", "@.a", "x"),
    ("fuse", "@", "@.abs()", "x"),
    ("fuse", "@", "@ as f32", "x"),
    ("fuse", "@", "(@) + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x + x", "x"),
    ("fuse", "@", "if x > y { x } else @", "{ y }"),
    ("fuse", "@", "match x { 0 => @, _ => y }", "y"),
    ("fuse", "@", "f(@).max(x)", "x"),
    ("fuse", "let @ = x; x", "(@, _)", "t"),
    ("comprehend", "#[on(@)] 1", "(@)", "d"),
    ("comprehend", NEW, "x[@]", "i0"),
    ("comprehend", NEW, "x[pad(@, x[i0]), i0]", "i0"),
    ("comprehend", NEW, "x[pad(i0, @)]", "1.0"),
    ("comprehend", NEW, "x[i0] * @", "c"),
    ("comprehend", NEW, "(@).exp() * y[i0]", "c"),
    ("comprehend", NEW, "if (@) > x[i0] { sum(x[k] for k) } else { y[z[i0]] }", "c"),
    ("comprehend", NEW, "if sum(x[k, i0] for k) > c { @ } else { c }", "c"),
    ("comprehend", NEW, "{ let v$0 = v$1 + v$1; x[v$0] * @ }", "c"),
    ("comprehend", "[i0] = x[@] for i0 in 0..n", "s * (@ + i0) - t", "i0"),
    ("comprehend", "[i0] = x[@] for i0 in 0..n", "(@) << 1", "i0"),
    ("comprehend", "[i0] = x[i0] + (@) as f32", "((@) < i0) as i64", "i0"),
    ("comprehend", NEW, "sum(x[i$1, i$0] * @ for i$0)", "c"),
    ("comprehend", NEW, "max(x[i$1, i$0] + @ for i$0)", "c"),
    ("comprehend", NEW, "prod(x[i$1, i$0] + @ for i$0)", "c"),
    ("comprehend", NEW, "logsumexp(x[i$0] + @ for i$0 in 0..row[i$1])", "c"),
    ("comprehend", NEW, "mean(x[i$0] for i$0 in 0..row[i$1] if @ > c)", "c"),
    ("comprehend", NEW, "logsumexp(x[i$0] for i$0 in 0..(@) as i64 + i0)", "c"),
    ("comprehend", NEW, "f(x[i$1, i$0] + @ for i$0)", "c"),
    ("comprehend", "[i0] = x[i0] + sum(c for k in 0..2 @)", ", i$0 in i$1 + i$1..i$1 + n @", ""),
    ("comprehend", "sum(c @ for i0 in 0..2)", "* x$0[i0] @", ""),
    ("ufunc", "fn f(x: @) {}", "&@", "T"),
    ("fuse", "x as @", "*const @", "T"),
    ("fuse", "@::f(x)", "<@ as A>::B", "T"),
    ("Params", "enum E { V(@) }", "Pair<T, @>", "T"),
    ("fuse", "let @ = x; x", "&@", "t"),
    ("fuse", "@", "return @", "x"),
    ("fuse", "{ let mut t = x; @; t }", "t = @", "x"),
    ("fuse", "@", "@ && x < y", "b"),
    ("comprehend", NEW, "@ + x$0[i0] * c", "c"),
    ("comprehend", NEW, "var(x[i$1, i$0] + @ for i$0)", "c"),
    ("comprehend", "let y[t] = x[t] + @ scan t; y", "y[pad(t - $0)] * (@)", "c"),
    ("comprehend", "let y[t] = x[t] + @ scan t; y", "y[wrap(@ as i64)]", "t"),
    ("comprehend", "let y[t] = x[t] + @ scan t; y", "if t < $0 { c } else { y[t - $0] + @ }", "c"),
    ("comprehend", "y[i0] = y[pad(i0 - 1)] scan i0 @;", ", i$0 in i$1..n @", ""),
    ("comprehend", "[...] = x[...] + @", "sum(x[...] * @ for ...)", "c"),
    ("ufunc", "fn f(x: [f32; N]) -> [f32; @] { [i] = x[i] }", "(@) * N", "N"),
];

/// These only grow longer, so no limit applies to them.
#[rustfmt::skip]
const FLAT: &[Family] = &[
    ("tensor", "@", "@, 1", "1"),
    ("ufunc", "@", "@ fn f$0(x: f32) -> f32 { f$1(x) + f$1(x) }", ""),
    ("ufunc", "#[grad] fn f(x: f32) -> f32 { let v0 = x; @ }", "let v$0 = v$1 * v$1; @", "x"),
    ("comprehend", "let t0[i] = x[i]; @ sum(t0[i] for i)", "let t$0[i] = t$1[i] * t$1[i]; @", ""),
    ("comprehend", "scan t { let h0[t] = x[t]; @ } h0", "let h$0[t] = h$1[t] * h$0[pad(t - 1)]; @", ""),
];

fn input((_, whole, level, core): Family, levels: usize) -> String {
    let side = |side: &str, n: usize| side.replace("$0", &(n + 1).to_string()).replace("$1", &n.to_string());
    let (open, close) = level.split_once('@').unwrap();
    let opening: String = (0..levels).map(|n| side(open, n)).collect();
    let closing: String = (0..levels).rev().map(|n| side(close, n)).collect();
    whole.replace('@', &format!("{opening}{core}{closing}"))
}

/// The first error, if there is one. It runs on a stack like the compiler's.
fn outcome(name: &'static str, input: String) -> Option<String> {
    let ((sender, receiver), start) = (channel(), format!("{name}! {{ {input:.200}"));
    // The thread's name is all that a stack overflow reports.
    let thread = thread::Builder::new().name(start.clone()).stack_size(STACK);
    thread.spawn(move || sender.send(first_error(expand(name, input.parse().unwrap())))).unwrap();
    receiver.recv_timeout(PATIENCE).unwrap_or_else(|error| match error {
        RecvTimeoutError::Timeout => panic!("it hangs: {start}"),
        RecvTimeoutError::Disconnected => panic!("it panicked: {start}"),
    })
}

/// The first error of each of a family's forms.
fn outcomes(family: Family, levels: usize) -> Vec<Option<String>> {
    let attributes = if ["fuse", "comprehend"].contains(&family.0) { &["", "#[host]", "#[grad]"][..] } else { &[""] };
    attributes.iter().map(|attribute| outcome(family.0, format!("{attribute} {}", input(family, levels)))).collect()
}

#[track_caller]
fn assert_refused(name: &'static str, input: String, cause: &str) {
    let error = outcome(name, input.clone()).unwrap_or_default();
    assert!(error.contains(cause), "{name}! {{ {input:.200} gives {error:?}");
}

#[test]
fn past_the_limits_the_error_names_one() {
    for &family in NESTED {
        assert_refused(family.0, input(family, 1000), "at most");
    }
    // No bracket holds more operators than the limit, and neither do the operators before it.
    assert_refused("fuse", input(("", "@", &*format!("(@){}", " + x".repeat(400)).leak(), "x"), 90), "512 operators");
    assert_refused("tensor", input(("", "@", "[@]", "1"), 64), "65 axes");
    assert_refused("comprehend", input(("", "sum(c for i0 in 0..2 @)", ", i$0 in 0..2 @", ""), 1000), "60 indices");
}

#[test]
fn exponential_growth_is_an_error() {
    let family = ("", NEW, "logsumexp(x[i$0] + @ for i$0 in 0..row[i$1])", "c");
    assert_eq!(outcome("comprehend", input(family, 3)), None);
    assert_refused("comprehend", input(family, 40), "expansion is too large");
}

#[test]
fn long_lists_are_not_deep() {
    for element in ["1 << 2", "a::B << n", "a < b", "x as u8", "&*p", "f::<u8>(|a, b| a || b)", "-1.5"] {
        assert_eq!(outcome("tensor", vec![element; 600].join(", ")), None, "{element}");
    }
    let chain = |link: &str| format!("fn f(x: f32, y: &mut f32) -> bool {{ {} true }}", link.repeat(100));
    assert_eq!(
        [chain("x < *y && "), chain("if x < 0.0 { *y = x }")].map(|input| outcome("ufunc", input)),
        [None, None]
    );
    FLAT.iter().for_each(|&family| assert_eq!(outcome(family.0, input(family, 100)), None));
}

#[test]
#[ignore = "it takes minutes"]
fn nothing_within_the_limits_hangs_or_overflows() {
    for (&family, levels) in NESTED.iter().chain(FLAT).flat_map(|family| [20, 45, 90, 250, 500].map(|n| (family, n))) {
        // `outcome` fails on a panic or a hang, and an overflow ends the process.
        let outcomes = outcomes(family, levels);
        println!("{levels} of `{}`: {outcomes:?}", family.2);
    }
}
