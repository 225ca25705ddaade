//! Downloads from the Hugging Face Hub, into the cache that its other clients use.

use anyhow::{Result, bail};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use indicatif::ProgressBar;
use std::path::PathBuf;

/// A file's path once it is on this machine, if the model has it.
pub fn download(owner: &str, name: &str, file: &str) -> Result<Option<PathBuf>> {
    let model = HFClientSync::new()?.model(owner, name);
    let bar = crate::bar(format!("downloading {file}"), "{bytes} of {total_bytes}", 0);
    let outcome = model.download_file().filename(file).progress(Shown(bar.clone())).send();
    bar.finish_and_clear();
    match outcome {
        Ok(path) => Ok(Some(path)),
        Err(HFError::EntryNotFound { .. }) => Ok(None),
        Err(
            HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. },
        ) => {
            bail!(
                "there is no folder {owner}/{name}, and the Hub has no such model or keeps it \
                 closed; for a gated one, set HF_TOKEN"
            )
        }
        Err(error) => Err(anyhow::Error::new(error).context(format!("cannot download {file}"))),
    }
}

struct Shown(ProgressBar);

impl ProgressHandler for Shown {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => {}
        }
    }
}
