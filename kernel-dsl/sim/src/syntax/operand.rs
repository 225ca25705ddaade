//! What follows a mnemonic: operands, then modifiers.

use super::Parsed;
use super::expression::{Cursor, Symbols, evaluate, split_word};
use crate::program::{File, Registers};

/// Modifiers that are a bare word, and so could be taken for a symbol.
const FLAGS: [&str; 21] = [
    "offen",
    "idxen",
    "lds",
    "glc",
    "slc",
    "dlc",
    "sc0",
    "sc1",
    "nt",
    "nv",
    "gds",
    "tfe",
    "clamp",
    "row_mirror",
    "row_half_mirror",
    "scale_offset",
    "matrix_a_reuse",
    "matrix_b_reuse",
    "noglc",
    "noslc",
    "high",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Registers(Registers),
    Integer(i64),
    Float(f64),
    /// `off` or `null`.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub value: Value,
    pub neg: bool,
    pub abs: bool,
    pub sext: bool,
    /// Whether it is the upper half of its register, as in `v1.h`.
    pub high: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Modifier<'a> {
    /// `name:3`, `name(3)`, or a bare `name`, which counts as 1.
    Number(i64),
    /// `name:[0,1]`.
    List(Vec<i64>),
    /// `name:WORD`.
    Word(&'a str),
    /// `name(A, 1)`, or `name:function(A, 1)`: the arguments as written.
    Call(Vec<&'a str>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments<'a> {
    pub operands: Vec<Operand>,
    pub modifiers: Vec<(&'a str, Modifier<'a>)>,
}

impl<'a> Arguments<'a> {
    pub(super) fn parse(text: &'a str, symbols: &Symbols) -> Parsed<Self> {
        let mut arguments = Self::default();
        let mut cursor = Cursor::new(text, symbols);
        while cursor.peek() != 0 {
            let start = cursor.rest;
            let name = cursor.word();
            let named = start.as_bytes()[0].is_ascii_lowercase();
            let modifier = match cursor.peek() {
                b':' if named => Some(modifier_value(&mut cursor, symbols)?),
                b'(' if named && !matches!(name, "neg" | "abs" | "sext" | "lit" | "lit64") => {
                    Some(call(&mut cursor, symbols)?)
                }
                b',' | b'[' if name.len() < 2 || name.as_bytes()[1].is_ascii_digit() => None,
                _ => FLAGS.contains(&name).then_some(Modifier::Number(1)),
            };
            match modifier {
                Some(modifier) => {
                    arguments.modifiers.push((name, modifier));
                    let _ = cursor.eat(b'&') || cursor.eat(b'|');
                }
                None => {
                    cursor.rest = start;
                    arguments.operands.push(operand(&mut cursor, false)?);
                }
            }
            cursor.eat(b',');
        }
        Ok(arguments)
    }
}

fn call<'a>(cursor: &mut Cursor<'a, '_>, symbols: &Symbols) -> Parsed<Modifier<'a>> {
    let mut depth = 0;
    let closes = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    let end = cursor.rest.find(closes).ok_or("expected `)`")?;
    let inside = &cursor.rest[1..end];
    cursor.rest = &cursor.rest[end + 1..];
    Ok(evaluate(inside, symbols).map_or_else(
        |_| Modifier::Call(inside.split(',').map(str::trim).collect()),
        Modifier::Number,
    ))
}

fn modifier_value<'a>(cursor: &mut Cursor<'a, '_>, symbols: &Symbols) -> Parsed<Modifier<'a>> {
    cursor.expect(b':')?;
    if cursor.eat(b'[') {
        let mut list = vec![cursor.expression()?];
        while cursor.eat(b',') {
            list.push(cursor.expression()?);
        }
        return cursor.expect(b']').map(|()| Modifier::List(list));
    }
    let (word, rest) = split_word(cursor.rest);
    if word.starts_with(|c: char| c.is_ascii_alphabetic()) && !symbols.contains_key(word) {
        cursor.rest = rest;
        return if cursor.peek() == b'(' {
            call(cursor, symbols)
        } else {
            Ok(Modifier::Word(word))
        };
    }
    cursor.expression().map(Modifier::Number)
}

/// `in_bars` says that a `|` ends the operand and is no operator.
fn operand(cursor: &mut Cursor, in_bars: bool) -> Parsed<Operand> {
    let plain = |value, high| Operand { value, neg: false, abs: false, sext: false, high };
    let inner = |cursor: &mut Cursor, close: u8| {
        let inner = cursor.nested(|cursor| operand(cursor, close == b'|'))?;
        cursor.expect(close).map(|()| inner)
    };
    if cursor.eat(b'|') {
        return Ok(Operand { abs: true, ..inner(cursor, b'|')? });
    }
    let start = cursor.rest;
    if cursor.eat(b'-') {
        let after_sign = cursor.rest;
        if cursor.peek() == b'|' || cursor.rest.starts_with("abs(") || registers(cursor)?.is_some()
        {
            cursor.rest = after_sign;
            return Ok(Operand { neg: true, ..cursor.nested(|cursor| operand(cursor, in_bars))? });
        }
        cursor.rest = start;
    }
    if let Some((registers, high)) = registers(cursor)? {
        return Ok(plain(Value::Registers(registers), high));
    }
    cursor.rest = start;
    match cursor.word() {
        "off" | "null" => return Ok(plain(Value::Nothing, false)),
        "neg" if cursor.eat(b'(') => return Ok(Operand { neg: true, ..inner(cursor, b')')? }),
        "abs" if cursor.eat(b'(') => return Ok(Operand { abs: true, ..inner(cursor, b')')? }),
        "sext" if cursor.eat(b'(') => return Ok(Operand { sext: true, ..inner(cursor, b')')? }),
        "lit" | "lit64" if cursor.eat(b'(') => return inner(cursor, b')'),
        name if name.starts_with("src_")
            || name.starts_with("flat_scratch")
            || name.starts_with("xnack_mask") =>
        {
            return Err(format!("the register `{name}` is not simulated").into());
        }
        _ => cursor.rest = start,
    }
    if let Some(float) = float(cursor) {
        return Ok(plain(Value::Float(float), false));
    }
    Ok(plain(Value::Integer(if in_bars { cursor.primary()? } else { cursor.expression()? }), false))
}

fn float(cursor: &mut Cursor) -> Option<f64> {
    let end = cursor
        .rest
        .find(|c| !matches!(c, '0'..='9' | '.' | 'e' | 'E' | '+' | '-'))
        .unwrap_or(cursor.rest.len());
    let (number, rest) = cursor.rest.split_at(end);
    let value = number.contains(['.', 'e', 'E']).then(|| number.parse().ok())??;
    cursor.rest = rest;
    Some(value)
}

/// Registers and whether `.h` follows them, if the text names any. The cursor moves in either case.
fn registers(cursor: &mut Cursor) -> Parsed<Option<(Registers, bool)>> {
    let word = cursor.word();
    let (prefix, number) =
        word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
    let (file, base, size) = match prefix {
        // On gfx1250 a tuple may run past v255, into the next bank.
        "v" => (File::Vector, 0, 256 + 31),
        "a" | "acc" => (File::Accumulator, 0, 256),
        "s" => (File::Scalar, 0, Registers::VCC.first),
        "ttmp" => (File::Scalar, Registers::TTMP.first, Registers::TTMP.count),
        _ => return Ok(special(word).map(|registers| (registers, false))),
    };
    let (first, last, suffix) = if number.is_empty() {
        if !cursor.eat(b'[') {
            return Ok(None);
        }
        let first = cursor.expression()?;
        let last = if cursor.eat(b':') { cursor.expression()? } else { first };
        cursor.expect(b']')?;
        (first, last, if cursor.rest.starts_with('.') { cursor.word() } else { "" })
    } else {
        let (digits, suffix) = number.split_at(number.find('.').unwrap_or(number.len()));
        let Ok(index) = digits.parse() else { return Ok(None) };
        (index, index, suffix)
    };
    if !(0..256).contains(&first)
        || last < first
        || last >= i64::from(size)
        || !matches!(suffix, "" | ".l" | ".h")
    {
        return Err(format!("there are no registers {prefix}[{first}:{last}]{suffix}").into());
    }
    Ok(Some((
        Registers { file, first: base + first as u16, count: (last - first + 1) as u16 },
        suffix == ".h",
    )))
}

fn special(name: &str) -> Option<Registers> {
    Some(match name {
        "vcc" => Registers::VCC,
        "vcc_lo" => Registers::scalar(Registers::VCC.first, 1),
        "vcc_hi" => Registers::scalar(Registers::VCC.first + 1, 1),
        "exec" => Registers::EXEC,
        "exec_lo" => Registers::scalar(Registers::EXEC.first, 1),
        "exec_hi" => Registers::scalar(Registers::EXEC.first + 1, 1),
        "m0" => Registers::M0,
        "scc" | "src_scc" => Registers::SCC,
        _ => return None,
    })
}
