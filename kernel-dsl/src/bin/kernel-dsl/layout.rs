//! `kernel-dsl layout`: which lane and register hold each element of a matrix.

use kernel_dsl::Element;
use kernel_dsl::Target;
use kernel_dsl::layout::{FragmentLayout, Location, Matrix, Mma};
use serde_json::{Value, json};
use std::io::{BufWriter, Write, stdout};
use std::process::ExitCode;

/// The most fragments along one side. No wave has the registers for more.
const MAX_REPEAT: u32 = 32;

/// Show which lane and register hold each element of D[M, N] += A[M, K] · B[K, N]
///
/// Without an instruction, lists those of the target.
#[derive(clap::Args)]
pub struct Arguments {
    /// The chip
    #[arg(long)]
    target: Target,
    /// A mnemonic, or a shape and an input type such as 16x16x16_bf16
    instruction: Option<String>,
    /// a, b or d [default: all three]
    #[arg(long, value_parser = matrix, requires = "instruction")]
    matrix: Option<Matrix>,
    /// How many times a wave repeats the instruction along M, N and K
    #[arg(long, default_value = "1,1,1", value_name = "M,N,K", value_parser = repeats)]
    repeat: [u32; 3],
    /// Swap rows and columns inside each fragment of D, as passing B first does
    #[arg(long)]
    transposed: bool,
    /// Print JSON
    #[arg(long, requires = "instruction")]
    json: bool,
}

fn matrix(name: &str) -> Result<Matrix, &'static str> {
    Matrix::from_name(&name.trim().to_lowercase()).ok_or("the matrices are a, b and d")
}

fn repeats(text: &str) -> Result<[u32; 3], String> {
    let count = |part: &str| part.trim().parse().ok().filter(|n| (1..=MAX_REPEAT).contains(n));
    let counts: Option<Vec<u32>> = text.split(',').map(count).collect();
    counts
        .and_then(|counts| counts.try_into().ok())
        .ok_or(format!("expected three counts from 1 to {MAX_REPEAT}"))
}

/// The short name, then the mnemonics. The fp8 formats share one layout.
fn names(mma: &Mma) -> Vec<String> {
    let formats = [Element::F8E4M3, Element::F8E5M2];
    let mut names = vec![format!("{0}x{0}x{1}_{2}", mma.size, mma.k, mma.input)];
    names.extend(formats.iter().flat_map(|&a| formats.map(|b| mma.mnemonic([a, b]))));
    names.dedup();
    names
}

/// As in `v1{16}.[31:16]`: register, lane and, for a narrow element, bits.
fn spell(&Location { lane, register, bit }: &Location, bits: u32) -> String {
    match bits {
        64 => format!("v[{register}:{}]{{{lane}}}", register + 1),
        32 => format!("v{register}{{{lane}}}"),
        _ => format!("v{register}{{{lane}}}.[{}:{bit}]", bit + bits - 1),
    }
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let Arguments { target, instruction, matrix, repeat: [m, n, k], transposed, json } = arguments;
    let (all, mut out) = (target.matrix_instructions(), BufWriter::new(stdout()));
    let Some(name) = instruction.map(|name| name.trim().to_lowercase()) else {
        all.iter()
            .map(names)
            .try_for_each(|names| writeln!(out, "{:16} {}", names[0], names[1]))?;
        return Ok(out.flush().map(|()| ExitCode::SUCCESS)?);
    };
    let mma = all.iter().find(|mma| names(mma).contains(&name)).ok_or_else(|| {
        let known: Vec<_> = all.iter().map(|mma| names(mma).swap_remove(0)).collect();
        format!(
            "no layout is known for `{name}` on {target}; there is one for {}",
            known.join(", ")
        )
    })?;
    let mut entries = serde_json::Map::new();
    for (each, title, repetitions) in [
        (Matrix::A, "A[M, K]", [m, k]),
        (Matrix::B, "B[K, N]", [k, n]),
        (Matrix::D, "D[M, N]", [m, n]),
    ] {
        if matrix.is_some_and(|wanted| wanted != each) {
            continue;
        }
        let layout = FragmentLayout::new(target, mma, each, repetitions, transposed);
        let (locations, columns, bits) =
            (layout.locations(), layout.shape()[1] as usize, 8 * layout.element_bytes());
        if json {
            let place =
                |at: &Location| json!({ "lane": at.lane, "register": at.register, "bit": at.bit });
            let row = |row: &[Vec<Location>]| {
                Value::from_iter(row.iter().map(|all| Value::from_iter(all.iter().map(place))))
            };
            entries.insert(each.to_string(), locations.chunks(columns).map(row).collect());
            continue;
        }
        let cell =
            |all: &Vec<Location>| Vec::from_iter(all.iter().map(|at| spell(at, bits))).join("+");
        let cells: Vec<String> = locations.iter().map(cell).collect();
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        let heading = Vec::from_iter((0..columns).map(|column| column.to_string()));
        let labels = [title.to_owned()].into_iter().chain((0..).map(|row: u32| row.to_string()));
        for (label, row) in labels.zip([&heading[..]].into_iter().chain(cells.chunks(columns))) {
            let row = Vec::from_iter(row.iter().map(|cell| format!("{cell:width$}")));
            writeln!(out, "{label:>7}  {}", row.join(" ").trim_end())?;
        }
    }
    if json {
        writeln!(out, "{}", Value::from(entries))?;
    }
    Ok(out.flush().map(|()| ExitCode::SUCCESS)?)
}
