//! A Python literal, such as the dictionary in the header of a `.npy` file.

/// Nothing that can be read has brackets inside more than this many others.
const MOST_NESTED: usize = 4;

#[derive(Debug, PartialEq)]
pub(super) enum Literal<'a> {
    /// A number, or a name such as `True`.
    Word(&'a str),
    Text(String),
    /// A tuple, a list or a set.
    Sequence(Vec<Self>),
    Dictionary(Vec<(Self, Self)>),
}

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    TooDeep,
    /// At this byte.
    Syntax(usize),
}

pub(super) fn parse(text: &str) -> Result<Literal<'_>, Refusal> {
    let mut parser = Parser { rest: text, len: text.len() };
    let literal = parser.literal(0)?;
    parser.skip_blanks();
    if parser.rest.is_empty() { Ok(literal) } else { Err(parser.refusal()) }
}

struct Parser<'a> {
    rest: &'a str,
    len: usize,
}

impl<'a> Parser<'a> {
    fn refusal(&self) -> Refusal {
        Refusal::Syntax(self.len - self.rest.len())
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    /// Takes this mark, if it comes next.
    fn eat(&mut self, mark: char) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(mark).inspect(|rest| self.rest = rest).is_some()
    }

    /// Takes up to `most` characters of a kind, which are ASCII.
    fn take(&mut self, most: usize, is_of_kind: impl Fn(u8) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.bytes().take(most).take_while(|&own| is_of_kind(own)).count());
        taken
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn literal(&mut self, depth: usize) -> Result<Literal<'a>, Refusal> {
        if let Some((_, closing)) = [('(', ')'), ('[', ']'), ('{', '}')].into_iter().find(|own| self.eat(own.0)) {
            return if depth > MOST_NESTED { Err(Refusal::TooDeep) } else { self.members(closing, depth + 1) };
        }
        let word = self.take(usize::MAX, |own| own.is_ascii_alphanumeric() || b"_+-.".contains(&own));
        // Python 2 wrote some strings as `u'descr'`.
        if self.rest.starts_with(['\'', '"']) && matches!(word, "" | "u" | "U" | "b" | "B") {
            return self.text().map(Literal::Text).ok_or_else(|| self.refusal());
        }
        if word.is_empty() { Err(self.refusal()) } else { Ok(Literal::Word(word)) }
    }

    fn members(&mut self, closing: char, depth: usize) -> Result<Literal<'a>, Refusal> {
        let (mut members, mut pairs, mut is_parted) = (Vec::new(), Vec::new(), true);
        while !self.eat(closing) {
            if !is_parted {
                return Err(self.refusal());
            }
            let member = self.literal(depth)?;
            match closing == '}' && self.eat(':') {
                true => pairs.push((member, self.literal(depth)?)),
                false => members.push(member),
            }
            is_parted = self.eat(',');
        }
        match (closing == '}' && members.is_empty(), pairs.is_empty()) {
            (true, _) => Ok(Literal::Dictionary(pairs)),
            (false, true) => Ok(Literal::Sequence(members)),
            (false, false) => Err(self.refusal()),
        }
    }

    /// A string, from its opening quote on. Escapes that are not numbers stay as they are written.
    fn text(&mut self) -> Option<String> {
        let (quote, mut text) = (self.next()?, String::new());
        loop {
            match self.next()? {
                next if next == quote => return Some(text),
                '\\' => {
                    let (most, radix) = match self.take(1, |own| b"xuU".contains(&own)) {
                        "x" => (2, 16),
                        "u" => (4, 16),
                        "U" => (8, 16),
                        _ => (3, 8),
                    };
                    match u32::from_str_radix(self.take(most, |own| char::from(own).is_digit(radix)), radix) {
                        Ok(code) => text.push(char::from_u32(code)?),
                        Err(_) => text.extend(['\\', self.next()?]),
                    }
                }
                next => text.push(next),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Literal::{Dictionary, Sequence, Text, Word};
    use super::{Refusal, parse};

    #[test]
    fn literals_are_read_as_python_reads_them() {
        let pairs =
            vec![(Text("<f'".into()), Sequence(vec![Word("2L"), Word("-1.5")])), (Word("None"), Sequence(vec![]))];
        assert_eq!(parse(" {u\"\\x3c\\146'\" :[2L,\r\n-1.5,],None:( )}\n"), Ok(Dictionary(pairs)));
        for (text, at) in [("", 0), ("(1 2)", 3), ("(,)", 1), ("{1: 2, 3}", 9), ("'é", 3), ("() é", 3), ("(1]", 2)] {
            assert_eq!(parse(text), Err(Refusal::Syntax(at)), "{text}");
        }
        assert_eq!(parse(&"(".repeat(100_000)), Err(Refusal::TooDeep));
    }
}
