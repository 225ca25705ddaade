//! The weights, read from safetensors files one tensor at a time.

use super::{Checkpoint, read_json};
use anyhow::{Context, Result, bail, ensure};
use kernel_dsl::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// The tensors that have not been taken yet.
pub struct Tensors(BTreeMap<String, Stored>);

struct Stored {
    file: PathBuf,
    /// Where the file's header ends.
    data_start: u64,
    info: TensorInfo,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

impl Tensors {
    pub fn open(checkpoint: &Checkpoint) -> Result<Self> {
        let files = if let Some(only) = checkpoint.find("model.safetensors")? {
            vec![only]
        } else if let Some(index) = checkpoint.find("model.safetensors.index.json")? {
            let shards: BTreeSet<_> =
                read_json::<Index>(&index)?.weight_map.into_values().collect();
            shards.iter().map(|shard| checkpoint.require(shard)).collect::<Result<_>>()?
        } else {
            bail!("{checkpoint} has no model.safetensors, and no index of its shards");
        };
        let mut tensors = BTreeMap::new();
        for file in files {
            let (data_start, header) =
                read_header(&file).with_context(|| format!("cannot load {}", file.display()))?;
            for (name, info) in header.tensors() {
                tensors.insert(name, Stored { file: file.clone(), data_start, info: info.clone() });
            }
        }
        Ok(Self(tensors))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// A tensor's elements as the little-endian bytes of `bf16`.
    pub fn take_bf16(&mut self, name: &str, shape: &[usize]) -> Result<Vec<u8>> {
        let (dtype, bytes) = self.take(name, shape)?;
        if dtype == Dtype::BF16 {
            return Ok(bytes);
        }
        let narrowed = widen(dtype, &bytes).into_iter().map(bf16::from_f32);
        Ok(narrowed.flat_map(|x| x.to_bits().to_le_bytes()).collect())
    }

    pub fn take_f32(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.take(name, shape).map(|(dtype, bytes)| widen(dtype, &bytes))
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<(Dtype, Vec<u8>)> {
        let Some(Stored { file, data_start, info }) = self.0.remove(name) else {
            bail!("the checkpoint has no tensor {name}");
        };
        let TensorInfo { dtype, shape: stored, data_offsets: (start, end) } = info;
        ensure!(stored == shape, "{name} has shape {stored:?}, but config.json makes it {shape:?}");
        ensure!(
            [Dtype::BF16, Dtype::F16, Dtype::F32].contains(&dtype),
            "{name} is of {dtype}; the supported types are BF16, F16 and F32"
        );
        let mut bytes = vec![0; end - start];
        let read = File::open(&file).and_then(|mut file| {
            file.seek(SeekFrom::Start(data_start + start as u64))?;
            file.read_exact(&mut bytes)
        });
        read.with_context(|| format!("cannot read {}", file.display()))?;
        Ok((dtype, bytes))
    }

    /// Refuses a checkpoint with weights that were not taken, as the model would be wrong without them.
    pub fn finish(self) -> Result<()> {
        let is_spare = |name: &&String| name.ends_with(".inv_freq") || *name == "lm_head.weight";
        match self.0.keys().find(|name| !is_spare(name)) {
            Some(name) => bail!("the checkpoint has {name}, for which this model has no place"),
            None => Ok(()),
        }
    }
}

/// A file is the length of its header, that header, and the data.
fn read_header(path: &Path) -> Result<(u64, Metadata)> {
    let (mut file, mut length) = (File::open(path)?, [0; 8]);
    let size = file.metadata()?.len();
    file.read_exact(&mut length).context("it is too short for a safetensors file")?;
    let length = u64::from_le_bytes(length);
    ensure!(
        length <= size - 8,
        "it is cut short, or is no safetensors file; a clone without Git LFS leaves such files"
    );
    let header: Metadata = serde_json::from_reader(std::io::BufReader::new(file.take(length)))
        .context("its header is damaged")?;
    let needed = (8 + length).saturating_add(header.data_len() as u64);
    ensure!(size == needed, "it has {size} bytes, but its header describes {needed}");
    Ok((8 + length, header))
}

fn widen(dtype: Dtype, bytes: &[u8]) -> Vec<f32> {
    let halves = bytes.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
    match dtype {
        Dtype::BF16 => halves.map(|bits| bf16::from_bits(bits).to_f32()).collect(),
        Dtype::F16 => halves.map(|bits| f16::from_bits(bits).to_f32()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
    }
}
