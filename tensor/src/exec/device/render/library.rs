//! The methods of kernel bodies in C, each written once for a class of types and included on demand.
//!
//! A template is a paragraph of a file in `c/`. `$name` is a function of the same type, `$$name` one of the
//! real part's, and `$[a b:x]` defines several, in which `@` is `a` or `x`. `T` is the type, `P` its part,
//! `U` and `S` the integers of its size, and `W` an unsigned one that C does not promote. `L(1.5)` is a literal.
//! `C` is the complex type whose part is `T`, and `2^-RANGE` is the least normal `P`.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::source::Source;
use super::types::{Class, class, complex, extremes, integer, name, part};
use crate::base::DType;

type Templates = HashMap<&'static str, String>;

fn parse(files: &[&'static str]) -> Templates {
    let mut templates = Templates::new();
    for file in files {
        let mut lines = file.lines().peekable();
        while let Some(first) = lines.find(|line| !line.is_empty()) {
            let start = first.as_ptr().addr() - file.as_ptr().addr();
            let last = lines.by_ref().take_while(|line| !line.is_empty()).last().unwrap_or(first);
            let paragraph = &file[start..last.as_ptr().addr() - file.as_ptr().addr() + last.len()];
            let (result, rest) = paragraph.split_once('$').expect("a template has a name");
            let (names, rest) = rest.split_once('(').expect("a template has parameters");
            for entry in names.trim_matches(['[', ']']).split_whitespace() {
                let (own, alias) = entry.split_once(':').unwrap_or((entry, entry));
                templates.insert(own, format!("{result}${own}({}", rest.replace('@', alias)));
            }
        }
    }
    templates
}

fn templates(dtype: DType) -> &'static Templates {
    const ORDERED: &str = include_str!("c/ordered.c");
    static ALL: LazyLock<[Templates; 4]> = LazyLock::new(|| {
        [
            parse(&[ORDERED, include_str!("c/bool.c")]),
            parse(&[ORDERED, include_str!("c/integer.c")]),
            parse(&[ORDERED, include_str!("c/float.c"), include_str!("c/summation.c")]),
            parse(&[include_str!("c/complex.c")]),
        ]
    });
    &ALL[match class(dtype) {
        Class::Bool => 0,
        Class::Signed | Class::Unsigned => 1,
        Class::Half | Class::Float => 2,
        Class::Complex => 3,
    }]
}

/// The type that a word of a template stands for.
fn type_named(word: &str, dtype: DType) -> Option<DType> {
    Some(match word {
        "T" => dtype,
        "P" => part(dtype),
        "C" => complex(dtype),
        "U" | "S" => integer(word == "S", dtype.size()),
        "W" => integer(false, dtype.size().max(4)),
        "b8" => DType::Bool,
        "i64" => DType::I64,
        "u32" => DType::U32,
        "u64" => DType::U64,
        "f32" => DType::F32,
        _ => return None,
    })
}

impl Source {
    /// Includes a method of `dtype`. Gives its name in C, and the type of its result.
    pub(super) fn function(&mut self, method: &str, dtype: DType) -> (String, DType) {
        let template =
            templates(dtype).get(method).unwrap_or_else(|| unreachable!("rustc has found `{method}` of {dtype}"));
        let result =
            template.split(' ').next().and_then(|word| type_named(word, dtype)).expect("it starts with a type");
        let own = format!("{method}_{}", name(dtype));
        if self.included.insert(own.clone()) {
            let in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_' || letter == '$';
            let mut text = String::from("FUNCTION ");
            for piece in template.split_inclusive(|letter| !in_word(letter)) {
                let word = piece.trim_end_matches(|letter| !in_word(letter));
                text += &self.instantiate(word, dtype);
                text += &piece[word.len()..];
            }
            self.functions += &text;
            self.functions += "\n";
        }
        (own, result)
    }

    fn instantiate(&mut self, word: &str, dtype: DType) -> String {
        if let Some(method) = word.strip_prefix('$') {
            return method
                .strip_prefix('$')
                .map(|method| self.function(method, part(dtype)))
                .unwrap_or_else(|| self.function(method, dtype))
                .0;
        }
        match word {
            "BITS" => (8 * dtype.size()).to_string(),
            "SIGNED" => u8::from(class(dtype) == Class::Signed).to_string(),
            "LEAST" | "GREATEST" => self.constant(extremes(dtype)[usize::from(word == "GREATEST")]).code,
            "FROM_BITS" => format!("{dtype}_from_bits"),
            "SWAP" => format!("SWAP{}", 8 * dtype.size()),
            "RANGE" => (if part(dtype) == DType::F32 { "126" } else { "1022" }).to_owned(),
            "TO_BITS" => format!("{dtype}_to_bits"),
            "L" => (if part(dtype) == DType::F32 { "SINGLE" } else { "DOUBLE" }).to_owned(),
            _ => type_named(word, dtype).map_or(word, |dtype| name(dtype)).to_owned(),
        }
    }
}
