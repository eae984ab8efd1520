//! Parses a pickle into a graph of inert objects. A call is recorded, and never made.

use std::collections::HashMap;
use std::fmt::Display;
use std::io;

use super::globals::Global;
use crate::io::file::invalid;

/// A tensor takes about 30. Each makes one object at most, so this bounds the memory.
const MAX_OPCODES: usize = 1 << 23;

/// A position in [`Pickle::objects`]. Objects refer to each other so, and may form cycles.
pub(super) type Id = usize;

pub(super) enum Object<'a> {
    None,
    Int(i64),
    Str(&'a str),
    /// A plain value that no tensor is made of, by its description.
    Other(&'static str),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    /// Keys and values in turn. An `OrderedDict` is one too.
    Dict(Vec<Id>),
    Global(Global),
    /// A function and the tuple of its arguments.
    Call(Global, Id),
    /// A reference to something outside the pickle.
    Persistent(Id),
}

pub(super) struct Pickle<'a> {
    pub objects: Vec<Object<'a>>,
    pub root: Id,
}

/// The opcodes of protocols 2 to 5 that plain data needs, under the names of Python's `pickletools`.
mod opcode {
    pub const MARK: u8 = b'(';
    pub const EMPTY_TUPLE: u8 = b')';
    pub const STOP: u8 = b'.';
    pub const BINBYTES: u8 = b'B';
    pub const SHORT_BINBYTES: u8 = b'C';
    pub const BINFLOAT: u8 = b'G';
    pub const BININT: u8 = b'J';
    pub const BININT1: u8 = b'K';
    pub const BININT2: u8 = b'M';
    pub const NONE: u8 = b'N';
    pub const BINPERSID: u8 = b'Q';
    pub const REDUCE: u8 = b'R';
    pub const BINUNICODE: u8 = b'X';
    pub const EMPTY_LIST: u8 = b']';
    pub const APPEND: u8 = b'a';
    pub const BUILD: u8 = b'b';
    pub const GLOBAL: u8 = b'c';
    pub const APPENDS: u8 = b'e';
    pub const BINGET: u8 = b'h';
    pub const LONG_BINGET: u8 = b'j';
    pub const BINPUT: u8 = b'q';
    pub const LONG_BINPUT: u8 = b'r';
    pub const SETITEM: u8 = b's';
    pub const TUPLE: u8 = b't';
    pub const SETITEMS: u8 = b'u';
    pub const EMPTY_DICT: u8 = b'}';
    pub const PROTO: u8 = 0x80;
    pub const TUPLE1: u8 = 0x85;
    pub const TUPLE3: u8 = 0x87;
    pub const NEWTRUE: u8 = 0x88;
    pub const NEWFALSE: u8 = 0x89;
    pub const LONG1: u8 = 0x8a;
    pub const SHORT_BINUNICODE: u8 = 0x8c;
    pub const EMPTY_SET: u8 = 0x8f;
    pub const STACK_GLOBAL: u8 = 0x93;
    pub const MEMOIZE: u8 = 0x94;
    pub const FRAME: u8 = 0x95;
}

impl<'a> Pickle<'a> {
    pub fn parse(bytes: &'a [u8]) -> io::Result<Self> {
        let mut parser = Parser { rest: bytes, ..Parser::default() };
        for _ in 0..MAX_OPCODES {
            match parser.array()? {
                [opcode::STOP] => return Ok(Self { root: parser.pop()?, objects: parser.objects }),
                [code] => parser.step(code)?,
            }
        }
        Err(invalid(format_args!("has a pickle of more than {MAX_OPCODES} opcodes")))
    }
}

pub(super) fn damaged(detail: impl Display) -> io::Error {
    invalid(format_args!("has a damaged pickle: {detail}"))
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Parser<'a> {
    fn step(&mut self, code: u8) -> io::Result<()> {
        use opcode::*;
        match code {
            PROTO => _ = self.take(1)?,
            FRAME => _ = self.take(8)?,
            MARK => self.marks.push(self.stack.len()),
            BINPUT | LONG_BINPUT | MEMOIZE => {
                let key = if code == MEMOIZE { self.memo.len() } else { self.unsigned(code == BINPUT)? };
                self.memo.insert(key, self.top()?);
            }
            BINGET | LONG_BINGET => {
                let key = self.unsigned(code == BINGET)?;
                self.stack
                    .push(*self.memo.get(&key).ok_or_else(|| damaged(format_args!("no object is number {key}")))?);
            }
            APPEND | APPENDS | SETITEM | SETITEMS => {
                let new = match code {
                    APPEND => self.pop_many(1)?,
                    SETITEM => self.pop_many(2)?,
                    _ => self.pop_to_mark()?,
                };
                let target = self.top()?;
                match (&mut self.objects[target], code) {
                    (Object::List(items), APPEND | APPENDS) => items.extend(new),
                    (Object::Dict(items), SETITEM | SETITEMS) if new.len().is_multiple_of(2) => items.extend(new),
                    _ => return Err(damaged("it adds items to something that cannot take them")),
                }
            }
            // The attributes of a `state_dict` are the versions of its modules, which nothing here needs.
            BUILD => {
                self.pop()?;
                if !matches!(self.objects[self.top()?], Object::Dict(_)) {
                    return Err(damaged("it sets the state of something that is not a dict"));
                }
            }
            _ => {
                let object = self.object(code)?;
                self.stack.push(self.objects.len());
                self.objects.push(object);
            }
        }
        Ok(())
    }

    /// Follows an opcode that makes an object.
    fn object(&mut self, code: u8) -> io::Result<Object<'a>> {
        use opcode::*;
        Ok(match code {
            NONE => Object::None,
            NEWTRUE | NEWFALSE => Object::Other("a bool"),
            BININT1 => Object::Int(u8::from_le_bytes(self.array()?).into()),
            BININT2 => Object::Int(u16::from_le_bytes(self.array()?).into()),
            BININT => Object::Int(i32::from_le_bytes(self.array()?).into()),
            LONG1 => match self.counted(true)? {
                [] => Object::Int(0),
                [low @ .., high] if low.len() < size_of::<i64>() => {
                    Object::Int(low.iter().rfold(high.cast_signed().into(), |sum, &byte| sum << 8 | i64::from(byte)))
                }
                _ => Object::Other("an int"),
            },
            BINFLOAT => self.take(8).map(|_| Object::Other("a float"))?,
            SHORT_BINBYTES | BINBYTES => self.counted(code == SHORT_BINBYTES).map(|_| Object::Other("bytes"))?,
            SHORT_BINUNICODE | BINUNICODE => Object::Str(text(self.counted(code == SHORT_BINUNICODE)?)?),
            EMPTY_TUPLE => Object::Tuple(Vec::new()),
            TUPLE1..=TUPLE3 => Object::Tuple(self.pop_many(usize::from(code - TUPLE1) + 1)?),
            TUPLE => Object::Tuple(self.pop_to_mark()?),
            EMPTY_LIST => Object::List(Vec::new()),
            EMPTY_DICT => Object::Dict(Vec::new()),
            EMPTY_SET => return Err(invalid("holds a set, not only tensors")),
            BINPERSID => Object::Persistent(self.pop()?),
            GLOBAL => Object::Global(Global::find(self.line()?, self.line()?)?),
            STACK_GLOBAL => match [self.pop()?, self.pop()?].map(|id| &self.objects[id]) {
                [Object::Str(name), Object::Str(module)] => Object::Global(Global::find(module, name)?),
                _ => return Err(damaged("a global's name is not text")),
            },
            REDUCE => {
                let (arguments, function) = (self.pop()?, self.pop()?);
                match (&self.objects[function], &self.objects[arguments]) {
                    (Object::Global(Global::OrderedDict), Object::Tuple(all)) if all.is_empty() => {
                        Object::Dict(Vec::new())
                    }
                    (&Object::Global(function), Object::Tuple(_)) => Object::Call(function, arguments),
                    _ => return Err(damaged("a call lacks its function or its arguments")),
                }
            }
            _ => return Err(invalid(format_args!("has pickle opcode {code:#04x}, which is no part of a tensor"))),
        })
    }

    fn take(&mut self, len: usize) -> io::Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| invalid("has a truncated pickle"))
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.take(N).map(|bytes| bytes.try_into().expect("it has that length"))
    }

    /// A number of one byte if `is_short`, and otherwise of four.
    fn unsigned(&mut self, is_short: bool) -> io::Result<usize> {
        Ok(if is_short { self.take(1)?[0].into() } else { u32::from_le_bytes(self.array()?) as usize })
    }

    /// A length, and that many bytes.
    fn counted(&mut self, is_short: bool) -> io::Result<&'a [u8]> {
        let len = self.unsigned(is_short)?;
        self.take(len)
    }

    fn line(&mut self) -> io::Result<&'a str> {
        let len = self.rest.iter().take_while(|&&byte| byte != b'\n').count();
        text(&self.take(len + 1)?[..len])
    }

    /// Where the top `count` objects start. Those below the last mark are out of reach.
    fn start_of(&self, count: usize) -> io::Result<usize> {
        let start = self.stack.len().checked_sub(count).filter(|start| self.marks.last() <= Some(start));
        start.ok_or_else(|| damaged("an opcode lacks its operands"))
    }

    fn top(&self) -> io::Result<Id> {
        Ok(self.stack[self.start_of(1)?])
    }

    fn pop(&mut self) -> io::Result<Id> {
        self.top().inspect(|_| _ = self.stack.pop())
    }

    fn pop_many(&mut self, count: usize) -> io::Result<Vec<Id>> {
        Ok(self.stack.drain(self.start_of(count)?..).collect())
    }

    fn pop_to_mark(&mut self) -> io::Result<Vec<Id>> {
        let mark = self.marks.pop().ok_or_else(|| damaged("an opcode lacks its mark"))?;
        Ok(self.stack.drain(mark..).collect())
    }
}

fn text(bytes: &[u8]) -> io::Result<&str> {
    str::from_utf8(bytes).map_err(|_| damaged("a string is not UTF-8"))
}
