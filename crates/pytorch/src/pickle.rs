//! Python's pickles as plain data. A call is recorded, never made.
//!
//! Values live in one flat list and refer to each other by index, so sharing, cycles and deep
//! nesting cost nothing, and memory is proportional to the pickle's length.

use std::collections::HashMap;

use crate::ImportErrorKind;

/// A value's index in its [`Pickle`].
pub(crate) type Id = usize;

pub(crate) enum Value<'a> {
    Integer(i64),
    Text(&'a [u8]),
    /// A tuple or a list; of a dictionary, each key and then its value.
    Items(Vec<Id>),
    /// The name of a class or function.
    Global(Id),
    /// The result of a recorded call, with the items and state added to it later.
    Object {
        callee: Id,
        arguments: Id,
        items: Vec<Id>,
        state: Option<Id>,
    },
    /// Anything that no tensor depends on.
    Other,
}

#[derive(Default)]
pub(crate) struct Pickle<'a> {
    values: Vec<Value<'a>>,
}

impl<'a> Pickle<'a> {
    /// All values, and the outermost one.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<(Self, Id), ImportErrorKind> {
        let mut parser = Parser { rest: bytes, ..Parser::default() };
        loop {
            let offset = bytes.len() - parser.rest.len();
            let step = parser.parse_instruction();
            if let Some(root) = step.map_err(|expected| ImportErrorKind::Pickle { offset, expected })? {
                return Ok((parser.pickle, root));
            }
        }
    }

    pub(crate) fn get_text(&self, id: Id) -> Option<&'a str> {
        match self.values[id] {
            Value::Text(bytes) if bytes.len() <= MAX_NAME_BYTES => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub(crate) fn get_usize(&self, id: Id) -> Option<usize> {
        match self.values[id] {
            Value::Integer(integer) => integer.try_into().ok(),
            _ => None,
        }
    }

    pub(crate) fn get_global(&self, id: Id) -> Option<&'a str> {
        match self.values[id] {
            Value::Global(name) => self.get_text(name),
            _ => None,
        }
    }

    pub(crate) fn items(&self, id: Id) -> &[Id] {
        match &self.values[id] {
            Value::Items(items) | Value::Object { items, .. } => items,
            _ => &[],
        }
    }

    /// The arguments, if this is a call of something called `name`.
    pub(crate) fn get_call_arguments(&self, id: Id, name: &str) -> Option<&[Id]> {
        match self.values[id] {
            Value::Object { callee, arguments, .. } if self.get_global(callee) == Some(name) => {
                Some(self.items(arguments))
            }
            _ => None,
        }
    }

    /// The entries of a dictionary whose keys are text.
    pub(crate) fn entries(&self, id: Id) -> impl Iterator<Item = (&'a str, Id)> {
        let pairs = self.items(id).as_chunks().0.iter();
        pairs.filter_map(|&[key, value]| Some((self.get_text(key)?, value)))
    }

    /// An entry of a dictionary, or an attribute of an object.
    pub(crate) fn get(&self, id: Id, key: &str) -> Option<Id> {
        let state = match self.values[id] {
            Value::Object { state, .. } => state,
            _ => None,
        };
        let mut entries = state.into_iter().chain([id]).flat_map(|id| self.entries(id));
        entries.find_map(|(name, value)| (name == key).then_some(value))
    }
}

/// Longer strings are not relevant keys or names.
const MAX_NAME_BYTES: usize = 256;

/// On failure, what was expected.
type ParseResult<T> = Result<T, &'static str>;

const EXPECTED_MORE_BYTES: &str = "more bytes; the pickle is cut off";
const EXPECTED_OPERAND: &str = "a value for this instruction to work on";

#[derive(Default)]
struct Parser<'a> {
    rest: &'a [u8],
    pickle: Pickle<'a>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Parser<'a> {
    /// Reads one instruction, of protocols 2 to 4. The last gives the outermost value.
    fn parse_instruction(&mut self) -> ParseResult<Option<Id>> {
        match self.take(1)?[0] {
            b'.' => return self.pop().map(Some),
            // PROTO and FRAME.
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            b'(' => self.marks.push(self.stack.len()),
            // BINPERSID: the tuple that names a storage stands for it.
            b'Q' => {}
            b'0' => drop(self.pop()?),
            b'1' => drop(self.pop_to_mark()?),
            b'q' => self.read_unsigned(1).and_then(|key| self.memo_put(key))?,
            b'r' => self.read_unsigned(4).and_then(|key| self.memo_put(key))?,
            0x94 => self.memo_put(self.memo.len())?,
            b'h' => self.read_unsigned(1).and_then(|key| self.memo_get(key))?,
            b'j' => self.read_unsigned(4).and_then(|key| self.memo_get(key))?,
            // APPEND, SETITEM, then APPENDS, SETITEMS and ADDITEMS.
            b'a' => self.pop_many(1).and_then(|items| self.extend(items))?,
            b's' => self.pop_many(2).and_then(|items| self.extend(items))?,
            b'e' | b'u' | 0x90 => self.pop_to_mark().and_then(|items| self.extend(items))?,
            // BUILD.
            b'b' => {
                let (new, object) = (self.pop()?, self.top()?);
                if let Value::Object { state, .. } = &mut self.pickle.values[object] {
                    *state = Some(new);
                }
            }
            opcode => {
                let value = self.read_value(opcode)?;
                let id = self.add(value);
                self.stack.push(id);
            }
        }
        Ok(None)
    }

    /// The value that an instruction makes.
    fn read_value(&mut self, opcode: u8) -> ParseResult<Value<'a>> {
        Ok(match opcode {
            // NONE, NEWTRUE and NEWFALSE, then BINFLOAT.
            b'N' | 0x88 | 0x89 => Value::Other,
            b'G' => self.take(8).map(|_| Value::Other)?,
            b'K' => Value::Integer(self.read_unsigned(1)? as i64),
            b'M' => Value::Integer(self.read_unsigned(2)? as i64),
            b'J' => parse_signed(self.take(4)?),
            0x8A => parse_signed(self.read_length_prefixed(1)?),
            // Strings and bytes, short and long.
            0x8C | b'C' | b'U' => Value::Text(self.read_length_prefixed(1)?),
            b'X' | b'B' | b'T' => Value::Text(self.read_length_prefixed(4)?),
            // An empty dictionary, list, tuple or set, then tuples and FROZENSET.
            b'}' | b']' | b')' | 0x8F => Value::Items(Vec::new()),
            0x85..=0x87 => Value::Items(self.pop_many(usize::from(opcode - 0x84))?),
            b't' | 0x91 => Value::Items(self.pop_to_mark()?),
            // GLOBAL and STACK_GLOBAL, without their modules.
            b'c' => {
                let (_, name) = (self.read_line()?, self.read_line()?);
                Value::Global(self.add(Value::Text(name)))
            }
            0x93 => Value::Global(self.pop_many(2)?[1]),
            // REDUCE and NEWOBJ.
            b'R' | 0x81 => {
                Value::Object { arguments: self.pop()?, callee: self.pop()?, items: Vec::new(), state: None }
            }
            _ => return Err("one of the instructions that torch.save writes"),
        })
    }

    fn add(&mut self, value: Value<'a>) -> Id {
        self.pickle.values.push(value);
        self.pickle.values.len() - 1
    }

    fn take(&mut self, len: usize) -> ParseResult<&'a [u8]> {
        self.rest.split_off(..len).ok_or(EXPECTED_MORE_BYTES)
    }

    fn read_unsigned(&mut self, len: usize) -> ParseResult<usize> {
        let bytes = self.take(len)?.iter();
        Ok(bytes.rfold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    /// Reads bytes that follow a length of `width` bytes.
    fn read_length_prefixed(&mut self, width: usize) -> ParseResult<&'a [u8]> {
        self.read_unsigned(width).and_then(|len| self.take(len))
    }

    fn read_line(&mut self) -> ParseResult<&'a [u8]> {
        let len = self.rest.iter().position(|&byte| byte == b'\n').ok_or(EXPECTED_MORE_BYTES)?;
        Ok(&self.take(len + 1)?[..len])
    }

    fn top(&self) -> ParseResult<Id> {
        self.stack.last().copied().ok_or(EXPECTED_OPERAND)
    }

    fn pop(&mut self) -> ParseResult<Id> {
        self.stack.pop().ok_or(EXPECTED_OPERAND)
    }

    fn pop_many(&mut self, count: usize) -> ParseResult<Vec<Id>> {
        let start = self.stack.len().checked_sub(count).ok_or(EXPECTED_OPERAND)?;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_to_mark(&mut self) -> ParseResult<Vec<Id>> {
        let mark = self.marks.pop().ok_or("a mark before this instruction")?;
        self.pop_many(self.stack.len().checked_sub(mark).ok_or(EXPECTED_OPERAND)?)
    }

    fn extend(&mut self, new: Vec<Id>) -> ParseResult<()> {
        let top = self.top()?;
        match &mut self.pickle.values[top] {
            Value::Items(items) | Value::Object { items, .. } => items.extend(new),
            _ => return Err("a list or dictionary to add to"),
        }
        Ok(())
    }

    fn memo_put(&mut self, key: usize) -> ParseResult<()> {
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn memo_get(&mut self, key: usize) -> ParseResult<()> {
        let id = self.memo.get(&key).ok_or("the number of an earlier value")?;
        self.stack.push(*id);
        Ok(())
    }
}

/// Little-endian two's complement.
fn parse_signed(bytes: &[u8]) -> Value<'static> {
    match bytes.split_last() {
        None => Value::Integer(0),
        Some((&high, low)) if low.len() < 8 => {
            Value::Integer(low.iter().rfold((high as i8).into(), |sum, &byte| sum << 8 | i64::from(byte)))
        }
        Some(_) => Value::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `{"a": (300, 2**33, -1), "b": print("hi"), "c": <itself>}`.
    const SAMPLE: &[u8] = b"\x80\x02}q\0(\x8c\x01aM\x2c\x01\x8a\x05\0\0\0\0\x02J\xff\xff\xff\xff\x87\
        \x8c\x01bcbuiltins\nprint\n\x8c\x02hi\x85R\x8c\x01ch\0u.";

    #[test]
    fn reads_numbers_calls_and_cycles() {
        let (pickle, root) = Pickle::parse(SAMPLE).unwrap();
        let get = |key| pickle.get(root, key).unwrap();
        let counts = pickle.items(get("a")).iter().map(|&id| pickle.get_usize(id));
        assert!(counts.eq([Some(300), Some(1 << 33), None]));
        let arguments = pickle.get_call_arguments(get("b"), "print").unwrap();
        assert_eq!(pickle.get_text(arguments[0]), Some("hi"));
        assert_eq!(get("c"), root);
    }

    #[test]
    fn corrupt_input_never_panics() {
        for index in 0..SAMPLE.len() {
            assert!(Pickle::parse(&SAMPLE[..index]).is_err());
            for byte in 0..=u8::MAX {
                let mut damaged = SAMPLE.to_vec();
                damaged[index] = byte;
                if let Err(ImportErrorKind::Pickle { offset, .. }) = Pickle::parse(&damaged) {
                    assert!((index.saturating_sub(16)..=SAMPLE.len()).contains(&offset));
                }
            }
        }
    }
}
