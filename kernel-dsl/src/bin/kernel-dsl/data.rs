//! `--data`: the contents of integer tensors, from NumPy files.

use crate::Result;
use kernel_dsl::Problem;
use npyz::{DType, NpyFile, Order, TypeChar};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct DataArguments {
    /// An integer tensor's contents, from a NumPy file; may be repeated
    #[arg(long, value_name = "TENSOR=FILE.npy", value_parser = named_file)]
    data: Vec<(String, PathBuf)>,
}

fn named_file(text: &str) -> std::result::Result<(String, PathBuf), &'static str> {
    let (name, file) =
        text.split_once('=').ok_or("expected a tensor and a file, as in table=t.npy")?;
    Ok((name.trim().into(), file.trim().into()))
}

impl DataArguments {
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// The problem, with the contents of each file.
    pub fn fill(&self, problem: &Problem) -> Result<Problem> {
        self.data.iter().try_fold(problem.clone(), |problem, (name, path)| {
            let (shape, values) =
                read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
            Ok(problem.with_data(name, &shape, values)?)
        })
    }
}

/// A file's shape, and its values in row-major order.
fn read(path: &Path) -> Result<(Vec<usize>, Vec<i64>)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > 8 * Problem::MAX_ELEMENTS as u64 + 4096 {
        return Err(format!("not a file of up to {} elements", Problem::MAX_ELEMENTS).into());
    }
    let bytes = fs::read(path)?;
    let file = NpyFile::new(&bytes[..]).map_err(|cause| format!("not a NumPy file: {cause}"))?;
    let shape: Vec<usize> = file.shape().iter().map(|&extent| extent as usize).collect();
    let (order, dtype) = (file.order(), file.dtype());
    let kind = match &dtype {
        DType::Plain(plain) => Some((plain.type_char(), plain.size_field())),
        _ => None,
    };
    let values = match kind {
        Some((TypeChar::Int, 1)) => widened::<i8>(file)?,
        Some((TypeChar::Int, 2)) => widened::<i16>(file)?,
        Some((TypeChar::Int, 4)) => widened::<i32>(file)?,
        Some((TypeChar::Int, 8)) => widened::<i64>(file)?,
        Some((TypeChar::Uint, 1)) => widened::<u8>(file)?,
        Some((TypeChar::Uint, 2)) => widened::<u16>(file)?,
        Some((TypeChar::Uint, 4)) => widened::<u32>(file)?,
        Some((TypeChar::Uint, 8)) => widened::<u64>(file)?,
        Some((TypeChar::Bool, _)) => widened::<bool>(file)?,
        _ => return Err(format!("its elements are {}, not integers", dtype.descr()).into()),
    };
    if order == Order::C {
        return Ok((shape, values));
    }
    // The first axis is the fastest in the file, and the last is the fastest in `index`.
    let in_file = |index: usize| {
        let step = |(rest, at), &extent| (rest / extent, at * extent + rest % extent);
        shape.iter().rev().fold((index, 0), step).1
    };
    let values = (0..values.len()).map(|index| values[in_file(index)]).collect();
    Ok((shape, values))
}

fn widened<T: npyz::Deserialize + TryInto<i64>>(file: NpyFile<&[u8]>) -> Result<Vec<i64>> {
    let widen = |value: std::io::Result<T>| {
        let value = value.map_err(|cause| format!("its data is cut short: {cause}"))?;
        Ok(value.try_into().map_err(|_| "a value does not fit an i64")?)
    };
    file.data::<T>()?.map(widen).collect()
}
