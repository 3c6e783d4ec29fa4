//! Parses Python pickles without executing code. Only the calls that rebuild NumPy arrays are interpreted.

use std::collections::HashMap;

use bytes::{Buf, Bytes};
use evofa_core::{Error, Result, limits};

const PANDAS_ADVICE: &str =
    "; if you trust the file, convert it with pandas.read_pickle(PATH).to_csv(\"table.csv\", index=False)";

/// A pickled object. Values refer to each other by index in `Pickle::values`, so sharing and cycles need no copies.
pub(super) enum Value {
    None,
    Number(f64),
    Text(Bytes),
    Sequence(Vec<usize>),
    /// Alternating keys and values.
    Dict(Vec<usize>),
    Callable(Callable),
    /// A NumPy type string, such as "<f8".
    Dtype(String),
    /// A NumPy array, or a scalar if `shape` is `None`.
    Array {
        shape: Option<usize>,
        dtype: usize,
        is_fortran: bool,
        /// The permutation to apply to the stored axes.
        axes: Option<usize>,
        data: usize,
    },
}

/// The Python callables that are interpreted. Any other is an error.
#[derive(Clone, Copy)]
pub(super) enum Callable {
    Reconstruct,
    FromBuffer,
    Dtype,
    Scalar,
    Latin1,
    Dict,
    EmptyBytes,
}

/// The state of the pickle stack machine, which holds the parsed values.
pub struct Pickle {
    rest: Bytes,
    pub(super) values: Vec<Value>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<u64, usize>,
    /// The number of bytes that calls may still copy. Without a limit, calls on one string could exhaust memory.
    copy_budget: usize,
}

pub(super) fn malformed_error() -> Error {
    Error::Truncated("its pickle stream is malformed".into())
}

/// Returns whether `bytes` starts a pickle. Protocols 0 and 1 have no signature, so their first opcodes are matched.
pub fn is_pickle(bytes: &[u8]) -> bool {
    let legacy_prefixes: [&[u8]; 5] = [b"(dp0\n", b"(dp1\n", b"(lp0\n", b"(lp1\n", b"cnumpy."];
    matches!(bytes, [0x80, 2..=5, ..] | [b'}' | b']', b'q', 0 | 1, ..])
        || legacy_prefixes.iter().any(|prefix| bytes.starts_with(prefix))
}

impl Pickle {
    /// Interprets opcodes up to the STOP opcode.
    pub fn parse(rest: Bytes) -> Result<Self> {
        let copy_budget = rest.len();
        let mut pickle =
            Self { rest, values: Vec::new(), stack: Vec::new(), marks: Vec::new(), memo: HashMap::new(), copy_budget };
        loop {
            limits::PICKLED_OBJECTS.check((pickle.values.len() + pickle.marks.len()).max(pickle.stack.len()) as u64)?;
            match pickle.rest.try_get_u8().map_err(|_| malformed_error())? {
                b'.' => return Ok(pickle),
                opcode => pickle.apply_opcode(opcode)?,
            }
        }
    }

    fn apply_opcode(&mut self, opcode: u8) -> Result<()> {
        let value = match opcode {
            0x80 => return self.read_bytes(1).map(drop),
            0x95 => return self.read_bytes(8).map(drop),
            0x98 => return Ok(()),
            b'(' => {
                self.marks.push(self.stack.len());
                return Ok(());
            }
            b'p' | b'q' | b'r' | 0x94 => {
                let key = self.read_memo_key(opcode)?;
                self.memo.insert(key, self.peek()?);
                return Ok(());
            }
            b'g' | b'h' | b'j' => {
                let key = self.read_memo_key(opcode)?;
                self.stack.push(*self.memo.get(&key).ok_or_else(malformed_error)?);
                return Ok(());
            }
            b'a' | b's' | b'e' | b'u' => return self.add_items(opcode),
            b'b' => return self.apply_build(),
            b'N' => Value::None,
            b'G' => Value::Number(self.read_bytes(8)?.get_f64()),
            b'I' | b'L' | b'F' => Value::Number(self.read_decimal()?),
            0x88 | 0x89 => Value::Number((opcode == 0x88).into()),
            b'K' => Value::Number(self.read_uint(1)? as f64),
            b'M' => Value::Number(self.read_uint(2)? as f64),
            b'J' => Value::Number(self.read_bytes(4)?.get_i32_le().into()),
            0x8a => match self.read_prefixed(1)? {
                digits if digits.len() > 8 => Value::None,
                digits if digits.is_empty() => Value::Number(0.0),
                digits => Value::Number(digits.clone().get_int_le(digits.len()) as f64),
            },
            b'C' | b'U' | 0x8c => Value::Text(self.read_prefixed(1)?),
            b'B' | b'T' | b'X' => Value::Text(self.read_prefixed(4)?),
            0x8d | 0x8e | 0x96 => Value::Text(self.read_prefixed(8)?),
            b'S' | b'V' => {
                Value::Text(unescape_string(&self.read_line()?, opcode == b'S').ok_or_else(malformed_error)?.into())
            }
            b')' | b']' => Value::Sequence(Vec::new()),
            b'}' => Value::Dict(Vec::new()),
            b'd' => Value::Dict(self.pop_to_mark()?),
            0x85..=0x87 => Value::Sequence(self.pop(usize::from(opcode - 0x84))?),
            b't' | b'l' => Value::Sequence(self.pop_to_mark()?),
            b'c' => resolve_global(&self.read_line()?, &self.read_line()?)?,
            0x93 => {
                self.pop(2).and_then(|names| resolve_global(self.get_bytes(names[0])?, self.get_bytes(names[1])?))?
            }
            b'R' => self.pop(2).and_then(|call| self.apply_call(call[0], call[1]))?,
            _ => {
                return Err(Error::Invalid(format!(
                    "its pickle has the opcode {opcode:#04x}, which is not plain data"
                )));
            }
        };
        self.stack.push(self.values.len());
        self.values.push(value);
        Ok(())
    }

    fn read_memo_key(&mut self, opcode: u8) -> Result<u64> {
        match opcode {
            b'p' | b'g' => Ok(self.read_decimal()? as u64),
            b'q' | b'h' => self.read_uint(1),
            b'r' | b'j' => self.read_uint(4),
            _ => Ok(self.memo.len() as u64),
        }
    }

    fn apply_call(&mut self, callable: usize, arguments: usize) -> Result<Value> {
        let Value::Callable(callable) = self.values[callable] else { return Err(malformed_error()) };
        Ok(match (callable, self.get_sequence(arguments)?) {
            (Callable::Reconstruct, _) => Value::None,
            (Callable::Dict, []) => Value::Dict(Vec::new()),
            (Callable::EmptyBytes, []) => Value::Text(Bytes::new()),
            (Callable::FromBuffer, &[data, dtype, shape, order, ref axes @ ..]) => {
                let axes = axes.first().copied().filter(|&axes| self.get_sequence(axes).is_ok());
                Value::Array { shape: Some(shape), dtype, is_fortran: self.get_bytes(order)? == "F", axes, data }
            }
            (Callable::Dtype, &[code, ..]) => {
                let code = self.get_bytes(code)?.iter().take(8).filter(|c| c.is_ascii_alphanumeric());
                Value::Dtype(code.map(|&c| char::from(c)).collect())
            }
            (Callable::Scalar, &[dtype, data]) => {
                Value::Array { shape: None, dtype, is_fortran: false, axes: None, data }
            }
            (Callable::Latin1, &[text, _]) => {
                let bytes: Bytes = String::from_utf8_lossy(self.get_bytes(text)?).chars().map(|c| c as u8).collect();
                self.copy_budget = self.copy_budget.checked_sub(bytes.len()).ok_or_else(malformed_error)?;
                Value::Text(bytes)
            }
            _ => return Err(malformed_error()),
        })
    }

    /// Applies the BUILD opcode, which sets a dtype's byte order or an array's content.
    fn apply_build(&mut self) -> Result<()> {
        let (state, target) = (self.pop(1)?[0], self.peek()?);
        self.values[target] = match (&self.values[target], self.get_sequence(state)?) {
            (Value::Dtype(code), &[_, order, ..]) if code.len() <= 8 => {
                let order = self.get_bytes(order)?.first().filter(|order| b"<>|".contains(order));
                Value::Dtype(format!("{}{code}", char::from(*order.ok_or_else(malformed_error)?)))
            }
            (Value::None, &[_, shape, dtype, fortran, data]) => {
                let is_fortran = self.get_number(fortran)? != 0.0;
                Value::Array { shape: Some(shape), dtype, is_fortran, axes: None, data }
            }
            _ => return Err(malformed_error()),
        };
        Ok(())
    }

    fn add_items(&mut self, opcode: u8) -> Result<()> {
        let added = if matches!(opcode, b'a' | b's') {
            self.pop(1 + usize::from(opcode == b's'))?
        } else {
            self.pop_to_mark()?
        };
        let target = self.peek()?;
        let (Value::Sequence(items) | Value::Dict(items)) = &mut self.values[target] else {
            return Err(malformed_error());
        };
        items.extend(added);
        Ok(())
    }

    fn read_bytes(&mut self, length: u64) -> Result<Bytes> {
        (length <= self.rest.len() as u64).then(|| self.rest.split_to(length as usize)).ok_or_else(malformed_error)
    }

    fn read_uint(&mut self, length: usize) -> Result<u64> {
        self.rest.try_get_uint_le(length).map_err(|_| malformed_error())
    }

    fn read_prefixed(&mut self, prefix_length: usize) -> Result<Bytes> {
        self.read_uint(prefix_length).and_then(|length| self.read_bytes(length))
    }

    fn read_line(&mut self) -> Result<Bytes> {
        let length = self.rest.iter().position(|&byte| byte == b'\n').ok_or_else(malformed_error)?;
        Ok(self.read_bytes(length as u64 + 1)?.slice(..length))
    }

    fn read_decimal(&mut self) -> Result<f64> {
        String::from_utf8_lossy(&self.read_line()?).trim_end_matches('L').parse().map_err(|_| malformed_error())
    }

    pub(super) fn peek(&self) -> Result<usize> {
        self.stack.last().copied().ok_or_else(malformed_error)
    }

    fn pop(&mut self, count: usize) -> Result<Vec<usize>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(malformed_error)?))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<usize>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark)).ok_or_else(malformed_error)?;
        self.pop(count)
    }

    pub(super) fn get_number(&self, index: usize) -> Result<f64> {
        if let Value::Number(number) = self.values[index] { Ok(number) } else { Err(malformed_error()) }
    }

    pub(super) fn get_bytes(&self, index: usize) -> Result<&Bytes> {
        if let Value::Text(bytes) = &self.values[index] { Ok(bytes) } else { Err(malformed_error()) }
    }

    pub(super) fn get_sequence(&self, index: usize) -> Result<&[usize]> {
        if let Value::Sequence(items) = &self.values[index] { Ok(items) } else { Err(malformed_error()) }
    }
}

fn resolve_global(module: &[u8], name: &[u8]) -> Result<Value> {
    let name = format!("{}.{}", String::from_utf8_lossy(module), String::from_utf8_lossy(name));
    Ok(Value::Callable(match name.replace("numpy._core", "numpy.core").as_str() {
        "numpy.core.multiarray._reconstruct" => Callable::Reconstruct,
        "numpy.core.multiarray.scalar" => Callable::Scalar,
        "numpy.core.numeric._frombuffer" => Callable::FromBuffer,
        "numpy.dtype" => Callable::Dtype,
        "_codecs.encode" => Callable::Latin1,
        "collections.OrderedDict" => Callable::Dict,
        "__builtin__.bytes" => Callable::EmptyBytes,
        "numpy.ndarray" => return Ok(Value::None),
        _ => {
            let advice = if name.starts_with("pandas") { PANDAS_ADVICE } else { "" };
            let supported = "of Python objects only NumPy arrays, lists and dicts are read";
            return Err(Error::Invalid(format!("its pickle would run {name}; {supported}{advice}")));
        }
    }))
}

/// Decodes a protocol 0 string: quoted bytes as Python 2 prints them, or Latin-1 with `\u` escapes.
fn unescape_string(line: &[u8], is_quoted: bool) -> Option<Vec<u8>> {
    let (mut rest, mut text) = (if is_quoted { line.get(1..line.len().checked_sub(1)?)? } else { line }, Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        let escape = if byte == b'\\' { Some(*rest.split_off_first()?) } else { None };
        let mut read_hex = |count| u32::from_str_radix(str::from_utf8(rest.split_off(..count)?).ok()?, 16).ok();
        let code = match escape {
            Some(b'x') => read_hex(2)?,
            Some(b'u') => read_hex(4)?,
            Some(b'U') => read_hex(8)?,
            Some(b'n') => 10,
            Some(b'r') => 13,
            Some(b't') => 9,
            other => other.unwrap_or(byte).into(),
        };
        if is_quoted {
            text.push(code as u8)
        } else {
            text.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes())
        }
    }
    Some(text)
}
