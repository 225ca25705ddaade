//! Turns the solutions in a library-logic file of hipBLASLt or rocBLAS into `#[gemm_kernel]` functions.
//!
//! ```
//! use kernel_dsl::import::Library;
//!
//! let library = Library::parse(
//!     "
//! - {MinimumRequiredVersion: 4.33.0}
//! - aquavanjaram
//! - gfx942
//! - [Device 0049]
//! - {DataType: 7, DestDataType: 7, TransposeA: 1, TransposeB: 0}
//! - - {MacroTile0: 128, MacroTile1: 64, DepthU: 64, MIWaveGroup: [2, 2], StaggerU: 8}
//! ",
//! )?;
//! let imported = library.import(0)?;
//! assert!(imported.to_string().contains("tile(M = 128, N = 64, K = 64)"));
//! assert_eq!(imported.left_out[0].parameter, "StaggerU");
//! # Ok::<(), kernel_dsl::Error>(())
//! ```

mod function;
mod options;

use crate::error::invalid;
use crate::{Error, Kernel, Result, Source, Target};
use serde_norway::{Mapping, Value};
use std::fmt;
use std::path::Path;

/// The largest file that is read. hipBLASLt's are at most a few tens of megabytes.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// One library-logic file: a kind of problem, and the solutions that were tuned for it.
#[derive(Debug)]
pub struct Library {
    target: Target,
    problem: Parameters,
    solutions: Vec<Parameters>,
    /// Extents, and the solution that serves them.
    sizes: Vec<([u64; 3], u64)>,
}

/// A solution as a kernel. It displays as Rust source, with what was left out in a comment.
#[derive(Debug)]
pub struct Imported {
    /// The kernel, compiled.
    pub kernel: Kernel,
    /// Each parameter that was set, but has no effect on the kernel.
    pub left_out: Vec<LeftOut>,
    function: String,
}

/// A parameter that could not be carried over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeftOut {
    /// TensileLite's name for it.
    pub parameter: String,
    /// Its value in the file.
    pub value: String,
    /// Why the compiler refused it, if it has a counterpart here.
    pub refusal: Option<String>,
}

/// A problem type or a solution.
#[derive(Debug)]
struct Parameters(Mapping);

/// TensileLite's code for tf32.
const XFLOAT32: i64 = 10;

impl Parameters {
    /// Whether this problem type is from rocBLAS, whose generator is classic Tensile.
    fn is_classic(&self) -> bool {
        let is = |name: &str, code: i64| self.0.get(name).is_some_and(|value| *value == code);
        // TensileLite names tf32 only in `F32XdlMathOp`, so these two codes are not its own.
        let telling = self.0.contains_key("Fp16AltImpl")
            || is("DataType", XFLOAT32)
            || is("F32XdlMathOp", XFLOAT32 - 1);
        telling && !self.0.contains_key("UseBias")
    }

    /// A type's code, in TensileLite's numbering. Classic Tensile lacks its 9, which is `i64`.
    fn type_code(&self, name: &str) -> Result<Option<i64>> {
        let shifted = |code: i64| code.saturating_add((code >= 9 && self.is_classic()).into());
        Ok(self.number(name)?.map(shifted))
    }

    /// A number or a truth value, which the files use for each other.
    fn number(&self, name: &str) -> Result<Option<i64>> {
        match self.0.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(&Value::Bool(truth)) => Ok(Some(truth.into())),
            Some(Value::Number(number)) if number.is_i64() => Ok(number.as_i64()),
            Some(other) => {
                invalid(format!("`{name}` must be a whole number, not {}", shown(other)))
            }
        }
    }

    /// Whether it has a value other than those that mean "off" or "automatic".
    fn is_set(&self, name: &str) -> bool {
        match self.0.get(name) {
            None | Some(Value::Null | Value::Bool(false)) => false,
            Some(Value::Number(number)) => !matches!(number.as_f64(), Some(0.0 | -1.0)),
            Some(Value::String(text)) => !["", "none", "default"].contains(&text.as_str()),
            Some(_) => true,
        }
    }

    fn left_out(&self, name: &str, refusal: Option<String>) -> LeftOut {
        let value = self.0.get(name).map(shown).unwrap_or_default();
        LeftOut { parameter: name.escape_default().to_string(), value, refusal }
    }
}

/// A value on one line, safe to put in a comment.
fn shown(value: &Value) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    json.chars().take(80).map(|c| if c.is_ascii_graphic() { c } else { ' ' }).collect()
}

impl Library {
    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = crate::kernel::read_text(path, MAX_FILE_BYTES)?;
        Self::parse(&text).map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))
    }

    /// Reads the text of a file.
    pub fn parse(text: &str) -> Result<Self> {
        let parsed = serde_norway::from_str(text.trim_start_matches('\u{feff}'));
        let items = match parsed.or_else(|cause| invalid(format!("not valid YAML: {cause}")))? {
            Value::Sequence(items) => items,
            _ => return invalid("not a library-logic file, which is a list at the top level"),
        };
        let mut items = items.into_iter().skip(2);
        let architecture = items.next().unwrap_or_default();
        let name = architecture.get("Architecture").unwrap_or(&architecture);
        let Some(target) = name.as_str().and_then(|name| Target::from_name(&name.to_lowercase()))
        else {
            let (name, known) = (shown(name), crate::kernel::listed(Target::ALL));
            return invalid(format!(
                "item 3, the architecture, is {name}; the targets are {known}"
            ));
        };
        let Some(Value::Mapping(problem)) = items.nth(1) else {
            return invalid("item 5 must be the problem type, a mapping");
        };
        let Some(Value::Sequence(solutions)) = items.next() else {
            return invalid("item 6 must be the list of solutions");
        };
        let solution = |(index, solution)| match solution {
            Value::Mapping(parameters) => Ok(Parameters(parameters)),
            _ => invalid(format!("solution {index} must be a mapping")),
        };
        let size = |entry: &Value| {
            let extents = [entry[0][0].as_u64()?, entry[0][1].as_u64()?, entry[0][3].as_u64()?];
            Some((extents, entry[1][0].as_u64()?))
        };
        let table = items.nth(1).unwrap_or_default();
        Ok(Self {
            target,
            problem: Parameters(problem),
            solutions: solutions.into_iter().enumerate().map(solution).collect::<Result<_>>()?,
            sizes: table.as_sequence().into_iter().flatten().filter_map(size).collect(),
        })
    }

    /// The number of solutions.
    pub fn len(&self) -> usize {
        self.solutions.len()
    }

    /// Whether there are no solutions.
    pub fn is_empty(&self) -> bool {
        self.solutions.is_empty()
    }

    /// The solution that the file gives for the size nearest to this M, N and K, by ratio.
    pub fn nearest(&self, size: [u64; 3]) -> Result<usize> {
        let distance = |entry: &([u64; 3], u64)| -> f64 {
            let ratio = |(&x, y): (&u64, u64)| (x.max(1) as f64 / y.max(1) as f64).ln().abs();
            entry.0.iter().zip(size).map(ratio).sum()
        };
        let Some(&(_, index)) =
            self.sizes.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))
        else {
            return invalid("the file has no table of sizes; choose a solution by its number");
        };
        let numbered = |solution: &Parameters| {
            solution.0.get("SolutionIndex").and_then(Value::as_u64) == Some(index)
        };
        Ok(self.solutions.iter().position(numbered).unwrap_or(index as usize))
    }

    /// The solution at this position, with as many of its parameters as the compiler accepts.
    pub fn import(&self, index: usize) -> Result<Imported> {
        let Some(solution) = self.solutions.get(index) else {
            return invalid(format!(
                "there is no solution {index}; the file has {}, from 0",
                self.len()
            ));
        };
        let (function, mut left_out) = function::write(&self.problem, self.target, index)?;
        let source =
            Source::parse(&format!("#[gemm_kernel(target = {})] {function}", self.target))?;
        let kernel = options::carry(&source, &self.problem, solution, &mut left_out)?;
        Ok(Imported { kernel, left_out, function })
    }
}

impl fmt::Display for Imported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.left_out.is_empty() {
            writeln!(f, "// Not carried over:")?;
        }
        for LeftOut { parameter, value, refusal } in &self.left_out {
            let reason = refusal.as_ref().map(|refusal| format!(" ({refusal})"));
            writeln!(f, "//   {parameter}: {value}{}", reason.unwrap_or_default())?;
        }
        write!(f, "{}\n{}", self.kernel.source().attribute(), self.function)
    }
}
