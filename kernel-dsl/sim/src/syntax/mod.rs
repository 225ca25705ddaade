//! Assembly text to statements, with no knowledge of what an instruction does.

mod expression;
mod operand;
mod source;

pub(crate) use operand::{Arguments, Modifier, Operand, Value};
pub(crate) use source::{Source, Statement};

/// What is wrong with one statement. The caller adds the line.
#[derive(Clone, Debug)]
pub(crate) enum Problem {
    Invalid(String),
    NeedsAssembler(String),
}

impl<T: Into<String>> From<T> for Problem {
    fn from(message: T) -> Self {
        Self::Invalid(message.into())
    }
}

impl Problem {
    pub fn at(self, line: u32, text: &str) -> crate::Error {
        match self {
            Self::Invalid(message) => {
                crate::Error::Assembly { line, text: text.chars().take(200).collect(), message }
            }
            Self::NeedsAssembler(feature) => crate::Error::NeedsAssembler { line, feature },
        }
    }
}

pub(crate) type Parsed<T> = Result<T, Problem>;

/// Pairs of hexadecimal digits, with any spacing.
pub(crate) fn decode_hex(text: &str) -> Option<Vec<u8>> {
    let digits: Vec<u32> = text
        .chars()
        .filter(|c| !c.is_whitespace())
        .map(|c| c.to_digit(16))
        .collect::<Option<_>>()?;
    digits
        .len()
        .is_multiple_of(2)
        .then(|| digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect())
}
