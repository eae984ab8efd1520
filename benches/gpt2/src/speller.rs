//! Turns new tokens into text. It lets the tokenizer be freed, whose tables are large beside a small model.

use anyhow::{Error, Result};
use tokenizers::{Decoder, DecoderWrapper, Tokenizer};

pub struct Speller {
    /// Every token's name but the special ones', and where each starts.
    names: String,
    starts: Vec<usize>,
    decoder: Option<DecoderWrapper>,
    /// The last tokens that were spelt, which decide whether the next starts with a space, and those that wait.
    spelt: Vec<u32>,
    waiting: Vec<u32>,
}

impl Speller {
    /// For the tokens that follow a prompt.
    pub fn new(tokenizer: Tokenizer, prompt: &[u32]) -> Self {
        let (mut names, mut starts, added) = (String::new(), vec![0], tokenizer.get_added_vocabulary());
        for token in 0..tokenizer.get_vocab_size(false) + added.len() {
            names.extend(tokenizer.id_to_token(token as u32).filter(|name| !added.is_special_token(name)));
            starts.push(names.len());
        }
        Self { names, starts, decoder: tokenizer.get_decoder().cloned(), spelt: prompt.to_vec(), waiting: Vec::new() }
    }

    fn text(&self, tokens: &[u32]) -> Result<String> {
        let places = tokens.iter().filter_map(|&token| self.starts.get(token as usize..token as usize + 2));
        let names = Vec::from_iter(places.filter(|at| at[0] < at[1]).map(|at| self.names[at[0]..at[1]].to_owned()));
        match &self.decoder {
            Some(decoder) => decoder.decode(names).map_err(Error::from_boxed),
            None => Ok(names.join(" ")),
        }
    }

    /// What a token adds to the text. One that ends inside a character waits for the rest of that.
    pub fn step(&mut self, token: u32) -> Result<String> {
        self.waiting.push(token);
        let (before, after) = (self.text(&self.spelt)?, self.text(&[&self.spelt[..], &self.waiting].concat())?);
        if after.len() <= before.len() || after.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.spelt = std::mem::take(&mut self.waiting);
        after.strip_prefix(&before).map_or_else(|| self.text(&self.spelt), |new| Ok(new.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spaces_are_kept_and_characters_are_whole() {
        let steps = json!([
            { "type": "Replace", "pattern": { "String": "▁" }, "content": " " },
            { "type": "ByteFallback" },
            { "type": "Fuse" },
            { "type": "Strip", "content": " ", "start": 1, "stop": 0 },
        ]);
        let model = json!({ "type": "BPE", "vocab": { "▁a": 0, "<0xC3>": 1, "<0xA9>": 2 }, "merges": [] });
        let tokenizer = json!({ "model": model, "decoder": { "type": "Sequence", "decoders": steps } });
        let mut speller = Speller::new(tokenizer.to_string().parse().unwrap(), &[0]);
        assert_eq!([0, 1, 2, 1, 2, 9, 0].map(|token| speller.step(token).unwrap()), [" a", "", "é", "", "é", "", " a"]);
    }
}
