//! A model's files, from a folder or from the Hugging Face Hub.

mod config;
#[cfg(feature = "hub")]
mod hub;
mod tensors;

pub use config::Config;
pub use tensors::Tensors;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use std::path::{Component, Path, PathBuf};
use tokenizers::Tokenizer;

/// Where the files are.
pub enum Checkpoint {
    Folder(PathBuf),
    Hub { owner: String, name: String },
}

impl Checkpoint {
    /// A folder, or else a name on the Hub, which has the form `owner/model`.
    pub fn open(model: &str) -> Result<Self> {
        let is_word = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        if Path::new(model).exists() {
            bail!("{model} is a file; give the folder that holds config.json and the weights");
        }
        match model.split_once('/') {
            Some((owner, name)) if is_word(owner) && is_word(name) => {
                Ok(Self::Hub { owner: owner.into(), name: name.into() })
            }
            _ => {
                bail!("there is no folder {model}, and a name on the Hub has the form owner/model")
            }
        }
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.require("tokenizer.json")?;
        let tokenizer = tokenizers::from_str(&read_text(&path)?);
        tokenizer.map_err(|cause| anyhow!("{} is not a usable tokenizer: {cause}", path.display()))
    }

    /// A file's path once it is on this machine, if the checkpoint has it.
    fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        if !Path::new(file).components().all(|part| matches!(part, Component::Normal(_))) {
            bail!("{self} names {file}, which is outside it");
        }
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.exists())),
            #[cfg(feature = "hub")]
            Self::Hub { owner, name } => hub::download(owner, name, file),
            #[cfg(not(feature = "hub"))]
            Self::Hub { .. } => {
                bail!("cannot download {self}, as this build lacks the feature `hub`")
            }
        }
    }

    fn require(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("{self} has no {file}"))
    }
}

impl std::fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => write!(f, "the folder {}", folder.display()),
            Self::Hub { owner, name } => write!(f, "{owner}/{name} on the Hub"),
        }
    }
}

/// The text, without the byte order mark that some editors add.
fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?)
        .with_context(|| format!("{} is damaged", path.display()))
}
