//! Changes a few tokens of real inputs at random.
//!
//! Each round is a walk from one call in the corpus. `TENSOR_FUZZ_ROUNDS` sets their number, and
//! `TENSOR_FUZZ_SEED` the first one's seed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

use super::corpus::{Call, calls};
use super::{STACK, expand, first_error, named};
use crate::syntax::tokens::{names, regroup, stream, trees};

/// What the corpus has little of. Each `@` stands for the tokens that are replaced.
const PHRASES: &str = "0 ~ -1 ~ 1.5 ~ 1f32 ~ 1u8 ~ 1é ~ 9223372036854775807 ~ -9223372036854775808 ~ 1e999 ~ 0xffu128 \
    ~ 340282366920938463463374607431768211456 ~ true ~ b'a' ~ 'c' ~ \"{x} {0} {é:?} {\" ~ c\"x\" ~ r#type ~ r#for ~ _ ~ self \
    ~ Self ~ crate ~ 'a ~ 'a: ~ é ~ () ~ [] ~ {} ~ , ~ ; ~ = ~ += ~ min= ~ .. ~ ..= ~ ... ~ :: ~ ? ~ # ~ $ ~ & ~ &mut ~ * \
    ~ ! ~ | ~ -> ~ => ~ let ~ mut ~ for ~ in ~ if ~ else ~ as ~ return ~ break ~ continue ~ fn ~ const ~ where ~ @.0 \
    ~ @.re ~ @.0.1 ~ @.4294967296 ~ @.exp() ~ @.max(@) ~ @.powi(2) ~ @.sin_cos() ~ @.clamp(@, @) ~ @.min() ~ @.pow(i) ~ f(@) \
    ~ f(&mut @) ~ f::<T>(@) ~ <T as U>::f(@) ~ f32::max(@, @) ~ Complex::new(@, @) ~ (@ as T) ~ (@ as f16) ~ (@, @) ~ (@,) \
    ~ (@ * @) ~ (@ / @) ~ (@ << @) ~ (@ < i) ~ (@ && @) ~ -@ ~ *@ ~ x[@] ~ x[@, i] ~ x[] ~ pad(@) ~ pad(@, @) ~ wrap(@) \
    ~ reflect() ~ clamp(@) ~ sum(@ for q) ~ sum(@ * w[q] for q) ~ prod(@ for q in 0..3) ~ max(@ for q in 0..=i) \
    ~ mean(@ for q in @..@) ~ argmin(@ for q in 0..2 if @) ~ logsumexp(@ for q in i..9, r in q..9) ~ f(@ for q in 0..2) \
    ~ if @ { @ } else { @ } ~ if @ { return @; } ~ { let t = @; t } ~ { let t; t = @; t } ~ { let (t, _) = @; x[t] } \
    ~ { let mut t = @; for q in 0..3 { t *= @; } t } ~ { let mut t = @; while t < @ { t += x[t]; break; } t } \
    ~ loop { @ } ~ 'a: for q in (0..@).rev() { continue 'a; } ~ match @ { 0 | 1..=2 => @, t if @ => t, _ => @ } ~ match @ {} \
    ~ { const C: f32 = @; C } ~ { @; } ~ (return @) ~ (return) ~ |t| @ ~ m!(@) ~ __over!(@) ~ __subscripts!(@) \
    ~ let t[i] = @; ~ let t = @; ~ t[i] *= @ for i; ~ #[grad] ~ #[host] ~ #[on(@)] ~ #[reduce(identity = @)] ~ #[cfg(any())] \
    ~ scan ~ @ scan t ~ scan t, i in (0..@).rev() ~ scan t { @ } ~ scan t in 1.. { let h[t] = h[pad(t - 1)] + @; } ~ y[t - @] \
    ~ y[wrap(t + 1), ...] ~ x[..., @] ~ sum(@ for ...) ~ var(@ for q) ~ (@).step_by(@) ~ (@..).rev() ~ for i, j in i..=@ if @ \
    ~ @.detach() ~ @.len() ~ ws[@].w[i] ~ : f32 ~ [T; ..., @] ~ [f32;] ~ &mut [T; N - 1, _]";

/// The inputs in each round.
const STEPS: u64 = 20;

struct Mutator<'a> {
    rng: Rng,
    corpus: &'a [Call],
    phrases: &'a [TokenStream],
}

fn size(token: &TokenTree) -> usize {
    1 + if let TokenTree::Group(group) = token { group.stream().into_iter().map(|token| size(&token)).sum() } else { 0 }
}

fn fill(phrase: TokenStream, old: &[TokenTree]) -> Vec<TokenTree> {
    let filled = phrase.into_iter().flat_map(|token| match token {
        TokenTree::Punct(punct) if punct.as_char() == '@' => old.to_vec(),
        TokenTree::Group(group) => vec![regroup(&group, stream(&fill(group.stream(), old)))],
        token => vec![token],
    });
    filled.collect()
}

impl Mutator<'_> {
    /// A few neighbouring tokens from anywhere in `tokens`.
    fn excerpt(&mut self, tokens: TokenStream) -> Vec<TokenTree> {
        let tokens = trees(tokens);
        let start = self.rng.usize(..tokens.len().max(1));
        match tokens.get(start) {
            Some(TokenTree::Group(group)) if self.rng.bool() => self.excerpt(group.stream()),
            _ => tokens.into_iter().skip(start).take(self.rng.usize(1..6)).collect(),
        }
    }

    fn mutate(&mut self, tokens: TokenStream, whole: &TokenStream) -> TokenStream {
        let mut tokens = trees(tokens);
        // Every token is as likely as any other, however deep it lies.
        let weighted: Vec<usize> = tokens.iter().enumerate().flat_map(|(at, token)| vec![at; size(token)]).collect();
        let start = self.rng.choice(weighted).unwrap_or(0);
        if let Some(token @ TokenTree::Group(group)) = tokens.get(start)
            && self.rng.usize(..size(token)) > 0
        {
            tokens[start] = regroup(group, self.mutate(group.stream(), whole));
            return stream(&tokens);
        }
        // A name with the brackets after it is mostly a whole expression.
        let is_applied = matches!(&tokens[start..], [TokenTree::Ident(_), TokenTree::Group(_), ..]);
        let len = if self.rng.u8(..4) == 0 { self.rng.usize(..6) } else { 1 + usize::from(is_applied) };
        let old = tokens[start..tokens.len().min(start + len)].to_vec();
        let new = match self.rng.u8(..16) {
            0 => Vec::new(),
            1 => [&old[..], &old].concat(),
            2 => self.excerpt(whole.clone()),
            3 => {
                let other = self.rng.usize(..self.corpus.len());
                self.excerpt(self.corpus[other].1.clone())
            }
            4 | 5 => {
                let delimiters = [Delimiter::None, Delimiter::Parenthesis, Delimiter::Bracket, Delimiter::Brace];
                vec![Group::new(delimiters[self.rng.usize(..4)], stream(&old)).into()]
            }
            6 | 7 => {
                let name = self.rng.choice(names(whole.clone())).map(TokenTree::from);
                name.into_iter().chain(old.iter().skip(1).cloned()).collect()
            }
            _ => fill(self.phrases[self.rng.usize(..self.phrases.len())].clone(), &old),
        };
        tokens.splice(start..start + old.len(), new);
        stream(&tokens)
    }

    fn start(&mut self) -> Call {
        // Most of the corpus is literals, whose macro has the least to get wrong.
        let (name, mut input) = loop {
            let call = &self.corpus[self.rng.usize(..self.corpus.len())];
            if !["tensor", "s"].contains(&call.0.as_str()) || self.rng.u8(..10) == 0 {
                break call.clone();
            }
        };
        if !["tensor", "s", "Params"].contains(&name.as_str()) {
            let attribute = [quote!(), quote!(#[grad]), quote!(#[grad]), quote!(#[host]), quote!(#[host(parallel)])];
            let attribute = self.rng.choice(attribute).filter(|_| self.rng.u8(..4) > 0);
            input = quote!(#attribute #input);
        }
        (name, input)
    }
}

/// Whether the macro accepted the input, or how it misbehaved.
fn examine((name, input): &Call) -> Result<bool, String> {
    let start = Instant::now();
    let expansion = catch_unwind(AssertUnwindSafe(|| expand(name, input.clone()))).map_err(|_| "it panicked")?;
    if start.elapsed() > Duration::from_secs(30) {
        return Err(format!("it took {:?}", start.elapsed()));
    }
    let is_accepted = first_error(expansion.clone()).is_none();
    let parsed = match named(name).unwrap().gives_items() {
        true => syn::parse2::<syn::File>(expansion).map(drop),
        false => syn::parse2::<syn::Expr>(expansion).map(drop),
    };
    // The compiler itself parses `#[host]` code, and reports its mistakes where they are.
    // It also refuses a field called `_`, which syn accepts.
    let is_excused = names(input.clone()).iter().any(|word| word == "host" || (name == "Params" && word == "_"));
    match parsed {
        Err(error) if !is_excused => Err(format!("its expansion is not Rust: {error}")),
        _ => Ok(is_accepted),
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[test]
fn mutated_inputs_give_rust_or_errors() {
    let (first, rounds) = (setting("TENSOR_FUZZ_SEED", 0), setting("TENSOR_FUZZ_ROUNDS", 100));
    let walks = move || {
        let (corpus, mut accepted, mut failures) = (calls(), 0, Vec::new());
        assert!(corpus.len() > 500, "only {} calls were found", corpus.len());
        let phrases: Vec<TokenStream> = PHRASES.split('~').map(|phrase| phrase.parse().unwrap()).collect();
        for seed in first..first + rounds {
            let mut mutator = Mutator { rng: Rng::with_seed(seed), corpus: &corpus, phrases: &phrases };
            let (name, mut input) = mutator.start();
            for _ in 0..STEPS {
                let call = (name.clone(), mutator.mutate(input.clone(), &input));
                match examine(&call) {
                    // Only what is accepted reaches the later passes, so the walk mostly goes on from that.
                    Ok(true) => (input, accepted) = (call.1, accepted + 1),
                    Ok(false) if mutator.rng.u8(..16) == 0 => input = call.1,
                    Ok(false) => {}
                    Err(why) => {
                        println!("seed {seed}: {why}: {}! {{ {} }}", call.0, call.1);
                        failures.push(seed);
                    }
                }
            }
        }
        println!("{accepted} of {} inputs were accepted, from {} calls", rounds * STEPS, corpus.len());
        assert!(failures.is_empty(), "these seeds failed: {failures:?}");
        assert!(rounds < 100 || accepted > rounds, "too few inputs reach the later passes");
    };
    thread::Builder::new().stack_size(STACK).spawn(walks).unwrap().join().unwrap();
}

#[test]
fn inputs_that_mutation_found() {
    for (name, input, cause) in [
        ("fuse", "#[grad] ()", "has no value"),
        ("fuse", "#[grad] y = { () }", "has no value"),
        ("comprehend", "[i] = x[f(__over!(i))] for i in 0..2", "needs a `for`"),
    ] {
        let error = first_error(expand(name, input.parse().unwrap())).unwrap_or_default();
        assert!(error.contains(cause), "{name}!({input}) gives {error:?}");
    }
}
