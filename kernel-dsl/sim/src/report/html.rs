//! The report as one HTML file. Rust supplies data; the page's script draws it, always as text.

use super::Report;
use crate::timing::{Slot, Timeline};
use serde_json::json;
use std::collections::BTreeMap;

impl Report {
    /// The page, which needs no other file and no network.
    ///
    /// `read_source` gives the text of a Rust file that the assembly's comments name. The lines
    /// that they point at are then shown beside the assembly.
    pub fn html(&self, read_source: impl Fn(&str) -> Option<String>) -> String {
        let mut files = BTreeMap::new();
        let mut sources = BTreeMap::new();
        for (file, line) in self.rows.iter().filter_map(|row| row.source.as_ref()) {
            let text = files.entry(file).or_insert_with(|| read_source(file)).as_deref();
            sources.entry(format!("{file}:{line}")).or_insert_with(|| {
                Some(text?.lines().nth(line.checked_sub(1)? as usize)?.trim().to_owned())
            });
        }
        let slot = |slot: &Slot| {
            let Slot { pc, issued, released, completed, stall, conflicts, .. } = *slot;
            json!([pc, issued, released - issued, completed - issued, stall, conflicts])
        };
        let wave = |wave: &Timeline| {
            let slots: Vec<_> = wave.slots.iter().map(slot).collect();
            json!({ "group": wave.group, "simd": wave.simd, "slots": slots })
        };
        let causes = crate::timing::Cause::ALL.map(|cause| (cause, cause.to_string()));
        let data = json!({
            "symbol": self.symbol,
            "caption": self.caption,
            "timing": self.timing,
            "causes": BTreeMap::from(causes),
            "registers": self.registers,
            "trip": self.trip,
            "rows": self.rows,
            "sources": sources,
            "waves": self.waves.iter().map(wave).collect::<Vec<_>>(),
        });
        format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            script = include_str!("page.js"),
            // With no `<` in it, nothing in the data can end its element.
            data = data.to_string().replace('<', "\\u003c"),
        )
    }
}
