//! Integer expressions, with the precedences of LLVM's assembler.

use super::{Parsed, Problem};
use std::collections::HashMap;

pub(super) type Symbols<'a> = HashMap<&'a str, i64>;

const MAX_DEPTH: u32 = 64;

/// Longer spellings come first. As in the GNU assembler, `&` binds tighter than `+`.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("==", 3),
    ("!=", 3),
    ("<=", 3),
    (">=", 3),
    ("<<", 6),
    (">>", 6),
    ("<", 3),
    (">", 3),
    ("+", 4),
    ("-", 4),
    ("|", 5),
    ("^", 5),
    ("&", 5),
    ("*", 6),
    ("/", 6),
    ("%", 6),
];

/// A position in one statement.
pub(super) struct Cursor<'a, 's> {
    pub rest: &'a str,
    symbols: &'s Symbols<'s>,
    depth: u32,
}

impl<'a, 's> Cursor<'a, 's> {
    pub fn new(text: &'a str, symbols: &'s Symbols<'s>) -> Self {
        Self { rest: text, symbols, depth: 0 }
    }

    /// The next byte that is not a space, or 0 at the end.
    pub fn peek(&mut self) -> u8 {
        self.rest = self.rest.trim_ascii_start();
        if let [first, ..] = self.rest.as_bytes() { *first } else { 0 }
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    pub fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) { Ok(()) } else { Err(format!("expected `{}`", byte as char).into()) }
    }

    /// Takes a name or a number, which may be empty.
    pub fn word(&mut self) -> &'a str {
        self.peek();
        let (word, rest) = split_word(self.rest);
        self.rest = rest;
        word
    }

    pub fn expression(&mut self) -> Parsed<i64> {
        self.binary(1)
    }

    fn binary(&mut self, lowest: u8) -> Parsed<i64> {
        let mut left = self.primary()?;
        while !matches!(self.peek(), 0 | b',' | b']' | b':' | b')' | b'a'..=b'z')
            && let Some(&(operator, precedence)) =
                OPERATORS.iter().find(|(operator, _)| self.rest.starts_with(operator))
            && precedence >= lowest
        {
            self.rest = &self.rest[operator.len()..];
            let right = self.binary(precedence + 1)?;
            left = match operator {
                "||" => i64::from(left != 0 || right != 0),
                "&&" => i64::from(left != 0 && right != 0),
                "==" => -i64::from(left == right),
                "!=" => -i64::from(left != right),
                "<=" => -i64::from(left <= right),
                ">=" => -i64::from(left >= right),
                "<" => -i64::from(left < right),
                ">" => -i64::from(left > right),
                "<<" => left.wrapping_shl(right as u32),
                ">>" => (left as u64).wrapping_shr(right as u32) as i64,
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "|" => left | right,
                "^" => left ^ right,
                "&" => left & right,
                "*" => left.wrapping_mul(right),
                "/" => left.checked_div(right).ok_or("division by zero")?,
                _ => left.checked_rem(right).ok_or("division by zero")?,
            };
        }
        Ok(left)
    }

    pub fn primary(&mut self) -> Parsed<i64> {
        self.nested(|cursor| {
            let first = cursor.peek();
            if matches!(first, b'-' | b'+' | b'~' | b'!' | b'(') {
                cursor.eat(first);
            }
            match first {
                b'-' => Ok(cursor.primary()?.wrapping_neg()),
                b'+' => cursor.primary(),
                b'~' => Ok(!cursor.primary()?),
                b'!' => Ok(i64::from(cursor.primary()? == 0)),
                b'(' => cursor.expression().and_then(|value| cursor.expect(b')').map(|()| value)),
                b'0'..=b'9' => integer(cursor.word()),
                _ => match cursor.word() {
                    "" => Err("expected an operand".into()),
                    name => (cursor.symbols.get(name).copied())
                        .ok_or_else(|| Problem::NeedsAssembler(format!("the symbol `{name}`"))),
                },
            }
        })
    }

    /// Bounds recursion, so that no input can overflow the stack.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err("the expression is nested too deeply".into());
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }
}

pub(super) fn split_word(text: &str) -> (&str, &str) {
    let (bytes, mut end) = (text.as_bytes(), 0);
    while end < bytes.len()
        && matches!(bytes[end], b'a'..=b'z' | b'0'..=b'9' | b'_' | b'A'..=b'Z' | b'.' | b'$')
    {
        end += 1;
    }
    text.split_at(end)
}

fn integer(word: &str) -> Parsed<i64> {
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', ..] => (&word[2..], 2),
        [b'0', _, ..] => (&word[1..], 8),
        _ => (word, 10),
    };
    u64::from_str_radix(digits, radix)
        .map(|value| value as i64)
        .map_err(|_| format!("`{word}` is not an integer").into())
}

/// The value of a text that is one whole expression.
pub(super) fn evaluate(text: &str, symbols: &Symbols) -> Parsed<i64> {
    let mut cursor = Cursor::new(text, symbols);
    let value = cursor.expression()?;
    if cursor.peek() == 0 { Ok(value) } else { Err(format!("unexpected `{}`", cursor.rest).into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precedence_is_the_assemblers() {
        let symbols = Symbols::from([("base", 8)]);
        let value = |text| evaluate(text, &symbols).ok();
        assert_eq!(value("base + 2*3 - 0x10"), Some(-2));
        assert_eq!(value("1 + 2 & 2"), Some(3));
        assert_eq!(value("1 + 1 << 4"), Some(17));
        assert_eq!(value("-(010 | 0b11)"), Some(-11));
        assert_eq!([value("1/0"), value("other"), value("(1"), value("1 2")], [None; 4]);
        assert!(evaluate(&"(".repeat(100_000), &symbols).is_err());
    }
}
