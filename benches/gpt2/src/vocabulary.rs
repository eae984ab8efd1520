//! The tokenizer that a GGUF file's metadata describes.

use anyhow::{Context, Error, Result, bail, ensure};
use serde_json::{Value, json};
use tensor::io::{Gguf, GgufArray, GgufValue};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

/// The types of token that stand for themselves in a text. The first is not printed.
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// How Llama 3 cuts a text before it merges bytes.
const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

fn bytes(has_pattern: bool) -> Value {
    json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": has_pattern })
}

/// GPT-2's kind, which merges bytes within words.
fn of_bytes(vocabulary: Vocab, merges: &[String], words: &str) -> Result<Tokenizer> {
    let steps = match words {
        "gpt-2" => json!([bytes(true)]),
        "smollm" => json!([{ "type": "Digits", "individual_digits": true }, bytes(true)]),
        "llama-bpe" | "llama3" | "llama-v3" => {
            json!([{ "type": "Split", "pattern": { "Regex": LLAMA3_WORDS }, "behavior": "Isolated", "invert": false }, bytes(false)])
        }
        _ => bail!("the pre-tokenizer `{words}` is not supported"),
    };
    let pair = |merge: &String| merge.split_once(' ').map(|(left, right)| (left.to_owned(), right.to_owned()));
    let merges = merges.iter().map(pair).collect::<Option<_>>().context("a merge is not two tokens")?;
    let model = BPE::builder().vocab_and_merges(vocabulary, merges).ignore_merges(words.starts_with("llama"));
    let mut tokenizer = Tokenizer::new(model.build().map_err(Error::from_boxed)?);
    let steps: PreTokenizerWrapper = serde_json::from_value(json!({ "type": "Sequence", "pretokenizers": steps }))?;
    tokenizer
        .with_pre_tokenizer(Some(steps))
        .with_decoder(Some(serde_json::from_value::<DecoderWrapper>(bytes(true))?));
    Ok(tokenizer)
}

/// SentencePiece's kind, which merges whichever two neighbours make the token with the best score.
fn of_pieces(vocabulary: Vocab, tokens: &[String], scores: &[f32], adds_space: bool) -> Result<Tokenizer> {
    ensure!(tokens.len() == scores.len(), "there are {} tokens, but {} scores", tokens.len(), scores.len());
    let mut order = Vec::from_iter(0..tokens.len());
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let halves =
        order.into_iter().flat_map(|n| tokens[n].char_indices().skip(1).map(move |(at, _)| tokens[n].split_at(at)));
    let known = halves.filter(|&(left, right)| vocabulary.contains_key(left) && vocabulary.contains_key(right));
    let merges = known.map(|(left, right)| (left.to_owned(), right.to_owned())).collect();
    let model = BPE::builder().vocab_and_merges(vocabulary, merges).byte_fallback(true);
    let mut tokenizer = Tokenizer::new(model.build().map_err(Error::from_boxed)?);

    let replace = |old: &str, new: &str| json!({ "type": "Replace", "pattern": { "String": old }, "content": new });
    let steps = [json!({ "type": "Prepend", "prepend": "▁" }), replace(" ", "▁")];
    let normalizer = json!({ "type": "Sequence", "normalizers": steps[usize::from(!adds_space)..] });
    let decoder =
        json!({ "type": "Sequence", "decoders": [replace("▁", " "), { "type": "ByteFallback" }, { "type": "Fuse" }] });
    tokenizer
        .with_normalizer(Some(serde_json::from_value::<NormalizerWrapper>(normalizer)?))
        .map_err(Error::from_boxed)?;
    tokenizer.with_decoder(Some(serde_json::from_value::<DecoderWrapper>(decoder)?));
    Ok(tokenizer)
}

pub(crate) fn tokenizer(file: &Gguf) -> Result<Tokenizer> {
    let get = |key: &str| file.metadata().get(&format!("tokenizer.ggml.{key}"));
    let strings =
        |key| get(key).and_then(GgufValue::as_strings).with_context(|| format!("there is no `tokenizer.ggml.{key}`"));
    let (tokens, kind) = (strings("tokens")?, get("model").and_then(GgufValue::as_str).unwrap_or_default());
    let (vocabulary, words) =
        (tokens.iter().cloned().zip(0..).collect(), get("pre").and_then(GgufValue::as_str).unwrap_or("gpt-2"));
    let mut tokenizer = match (kind, get("scores")) {
        ("gpt2", _) => of_bytes(vocabulary, strings("merges")?, words)?,
        ("llama", Some(GgufValue::Array(GgufArray::F32(scores)))) => {
            of_pieces(vocabulary, tokens, scores, get("add_space_prefix").and_then(GgufValue::as_bool).unwrap_or(true))?
        }
        _ => bail!("the tokenizer `{kind}` is not supported: only `gpt2` is, and `llama` with scores"),
    };
    if let Some(GgufValue::Array(GgufArray::I32(types))) = get("token_type") {
        let whole = tokens.iter().zip(types).filter(|(_, own)| [CONTROL, USER_DEFINED].contains(own));
        tokenizer
            .add_tokens(whole.map(|(token, &own)| AddedToken::from(token, own == CONTROL).normalized(false)))
            .map_err(Error::from_boxed)?;
    }
    let adds_start =
        get("add_bos_token").and_then(GgufValue::as_bool).unwrap_or(kind == "llama" || words.starts_with("llama"));
    if let Some(start) = get("bos_token_id").and_then(GgufValue::as_u64).filter(|_| adds_start) {
        let start = SpecialToken::from(("start", u32::try_from(start)?));
        let template = TemplateProcessing::builder()
            .try_single("start $A")
            .map_err(Error::msg)?
            .special_tokens(vec![start])
            .build()?;
        tokenizer.with_post_processor(Some(template));
    }
    Ok(tokenizer)
}
