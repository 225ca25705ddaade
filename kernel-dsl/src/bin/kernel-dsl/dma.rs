//! `kernel-dsl dma`: fits an access pattern to a DMA engine.

use kernel_dsl::dma::tdm::{Descriptor, Padding};
use kernel_dsl::dma::{Engine, Pattern, legalise, legalise_with_loops};
use serde_json::json;
use std::io::{Write, stdout};
use std::process::ExitCode;

/// Fit a strided transfer to a DMA engine, or say which dimension breaks which limit
///
/// Lists are in elements, outermost dimension first.
#[derive(clap::Args)]
pub struct Arguments {
    /// tdm, aie-shim, aie-memory or aie-core
    #[arg(long, value_parser = engine)]
    engine: Engine,
    /// Bytes in an element
    #[arg(long, default_value_t = 4)]
    bytes: u32,
    /// The size of each dimension
    #[arg(long, required = true, value_delimiter = ',', value_parser = number)]
    sizes: Vec<u64>,
    /// The stride of each dimension
    #[arg(long, required = true, value_delimiter = ',', value_parser = number)]
    strides: Vec<u64>,
    /// The first index of each dimension [default: zeros]
    #[arg(long, value_delimiter = ',', value_parser = number)]
    offsets: Option<Vec<u64>>,
    /// Dimensions, counted from 0, that the engine must clip at a tensor's edge
    #[arg(long, value_delimiter = ',', value_name = "DIMS", value_parser = number)]
    clip: Vec<u64>,
    /// Loop over outer dimensions that do not fit, with one descriptor for each step
    #[arg(long)]
    loops: bool,
    /// For tdm, leave AMOUNT bytes free in LDS after every INTERVAL bytes
    #[arg(long, num_args = 2, value_names = ["AMOUNT", "INTERVAL"])]
    pad: Option<Vec<u32>>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn number(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.trim().parse()
}

fn engine(name: &str) -> Result<Engine, String> {
    let found =
        Engine::ALL.into_iter().find(|engine| engine.name.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("the engines are {}", Engine::ALL.map(|each| each.name).join(", ")))
}

pub fn run(arguments: Arguments) -> crate::Result<ExitCode> {
    let Arguments { engine, bytes, sizes, strides, offsets, clip, loops, pad, json } = arguments;
    if let Some(dim) = clip.iter().find(|&&dim| dim >= sizes.len() as u64) {
        return Err(format!("--clip names dimension {dim}, but there are {}", sizes.len()).into());
    }
    let is_tdm = engine == Engine::TDM;
    if pad.is_some() && !is_tdm {
        return Err(format!("--pad is for tdm, not {}", engine.name).into());
    }
    let offsets = offsets.unwrap_or_else(|| vec![0; sizes.len()]);
    let pattern = Pattern::with_offsets(&offsets, &sizes, &strides)?
        .clipped(|dim| clip.contains(&(dim as u64)));
    let transfer = if loops { legalise_with_loops } else { legalise }(&pattern, bytes, &engine)?;
    let pad = pad.map(|pair| Padding { amount: pair[0], interval: pair[1] });
    let descriptor = is_tdm.then(|| Descriptor::new(&transfer, bytes, pad)).transpose()?;
    let groups = descriptor.as_ref().map(Descriptor::groups);
    if json {
        let [pattern, loops] = [&transfer.pattern, &transfer.loops]
            .map(|each| json!({ "sizes": each.sizes(), "strides": each.strides() }));
        writeln!(
            stdout(),
            "{:#}",
            json!({ "base": transfer.base, "pattern": pattern, "loops": loops, "descriptor": groups })
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(stdout(), "{transfer}")?;
    for (index, words) in groups.unwrap_or_default().iter().enumerate() {
        let words: Vec<_> = words.iter().map(|word| format!("{word:08x}")).collect();
        writeln!(stdout(), "group {index}: {}", words.join(" "))?;
    }
    Ok(ExitCode::SUCCESS)
}
