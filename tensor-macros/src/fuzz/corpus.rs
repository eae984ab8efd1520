//! The inputs that mutation starts from: every call of a macro in the workspace's tests and operations.

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::syntax::tokens::{group, is_punct, is_word, names, stream, trees};

/// A macro's name and its input.
pub type Call = (String, TokenStream);

pub fn calls() -> Vec<Call> {
    let (workspace, mut calls) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), Vec::new());
    for folder in ["tests/tests", "ui-tests/tests", "tensor/src/ops", "tensor/examples"] {
        read(&workspace.join(folder), &mut calls);
    }
    calls
}

fn read(path: &Path, calls: &mut Vec<Call>) {
    if let Ok(entries) = fs::read_dir(path) {
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.iter().for_each(|path| read(path, calls));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        find(fs::read_to_string(path).unwrap().parse().unwrap(), calls);
    }
}

fn find(tokens: TokenStream, calls: &mut Vec<Call>) {
    let tokens = trees(tokens);
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(inside) = token else { continue };
        match &tokens[..at] {
            [.., TokenTree::Ident(name), bang] if is_punct(bang, '!') && super::named(&name.to_string()).is_some() => {
                calls.push((name.to_string(), inside.stream()));
            }
            // The tests of kernels pass a comprehension, in braces, to a macro of their own.
            [.., name, bang] if is_punct(bang, '!') && is_word(name, "check") => {
                let own = trees(inside.stream());
                let braces = own.iter().find_map(|token| group(token, Delimiter::Brace));
                calls.extend(braces.map(|braces| ("comprehend".to_owned(), braces.stream())));
            }
            [.., hash] if is_punct(hash, '#') && names(inside.stream()).iter().any(|name| name == "Params") => {
                let ends = |token: &&TokenTree| group(token, Delimiter::Brace).is_some() || is_punct(token, ';');
                let len = tokens[at..].iter().take_while(|token| !ends(token)).count();
                calls.push(("Params".to_owned(), stream(&tokens[at + 1..=at + len])));
            }
            _ => find(inside.stream(), calls),
        }
    }
}
