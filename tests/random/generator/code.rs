//! A formula in two spellings.

/// The same thing in the language of kernels, and as plain Rust.
#[derive(Clone, Default)]
pub struct Code {
    pub kernel: String,
    pub plain: String,
}

impl Code {
    /// Fills a template for each spelling, in which `$n` stands for the `n`th part.
    pub fn new(kernel: &str, plain: &str, parts: &[Code]) -> Self {
        let fill = |template: &str, spelling: fn(&Code) -> &str| {
            let parts = parts.iter().enumerate();
            parts.fold(template.to_owned(), |text, (n, part)| text.replace(&format!("${n}"), spelling(part)))
        };
        Self { kernel: fill(kernel, |part| &part.kernel), plain: fill(plain, |part| &part.plain) }
    }

    /// What both spell alike, but for its parts.
    pub fn same(template: &str, parts: &[Code]) -> Self {
        Self::new(template, template, parts)
    }

    pub fn word(text: impl AsRef<str>) -> Self {
        Self::same(text.as_ref(), &[])
    }

    pub fn join(parts: &[Code], separator: &str) -> Self {
        let all = |spelling: fn(&Code) -> &str| parts.iter().map(spelling).collect::<Vec<_>>().join(separator);
        Self { kernel: all(|part| &part.kernel), plain: all(|part| &part.plain) }
    }
}

pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}
