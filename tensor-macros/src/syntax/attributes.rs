//! The attributes that change how a kernel is built.

use syn::{Attribute, Error, Expr, Ident, Meta, Result};

/// Where a kernel may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Portability {
    #[default]
    Portable,
    Host,
    HostParallel,
}

#[derive(Clone, Default)]
pub struct Attributes {
    pub portability: Portability,
    /// Of `#[reduce(identity = ...)]`.
    pub identity: Option<Expr>,
    /// Of `#[on(device)]`.
    pub device: Option<Expr>,
    /// `#[grad]` itself.
    pub grad: Option<Attribute>,
    /// Those that are Rust's.
    pub others: Vec<Attribute>,
}

impl Attributes {
    pub fn sort(attributes: Vec<Attribute>) -> Result<Self> {
        let mut sorted = Self::default();
        for attribute in attributes {
            let wrong = |usage: &str| Error::new_spanned(&attribute, format!("expected {usage}"));
            match attribute.path().get_ident().map(Ident::to_string).as_deref() {
                Some("host") if matches!(attribute.meta, Meta::Path(_)) => sorted.portability = Portability::Host,
                Some("host") if attribute.parse_args::<Ident>().is_ok_and(|word| word == "parallel") => {
                    sorted.portability = Portability::HostParallel
                }
                Some("host") => return Err(wrong("`#[host]` or `#[host(parallel)]`")),
                Some("reduce") => match attribute.parse_args::<syn::MetaNameValue>() {
                    Ok(pair) if pair.path.is_ident("identity") => sorted.identity = Some(pair.value),
                    _ => return Err(wrong("`#[reduce(identity = value)]`")),
                },
                Some("on") => sorted.device = Some(attribute.parse_args().map_err(|_| wrong("`#[on(device)]`"))?),
                Some("grad") if matches!(attribute.meta, Meta::Path(_)) => sorted.grad = Some(attribute),
                Some("grad") => return Err(wrong("`#[grad]`")),
                _ => sorted.others.push(attribute),
            }
        }
        sorted.check_grad().map(|()| sorted)
    }

    pub fn check_grad(&self) -> Result<()> {
        let message = "`#[grad]` cannot differentiate `#[host]` code: write the body in the language of kernels";
        let wrong = self.grad.as_ref().filter(|_| self.portability != Portability::Portable);
        wrong.map_or(Ok(()), |grad| Err(Error::new_spanned(grad, message)))
    }

    /// Those of a macro that is an expression, where Rust's own have no place.
    pub fn of_call(attributes: Vec<Attribute>) -> Result<Self> {
        let sorted = Self::sort(attributes)?;
        let message = "unknown attribute: a kernel takes `#[grad]`, `#[host]`, `#[host(parallel)]` and `#[on(device)]`";
        match (sorted.others.first(), &sorted.identity) {
            (Some(other), _) => Err(Error::new_spanned(other, message)),
            (_, Some(identity)) => Err(Error::new_spanned(identity, "`#[reduce]` belongs on a function in `ufunc!`")),
            _ => Ok(sorted),
        }
    }
}
