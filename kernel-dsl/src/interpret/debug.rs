//! What `dbg!` prints.

use super::Machine;
use crate::ir::{DimId, Element, Line, Over, ValueId};
use crate::kernel::listed;

/// A larger tile is shown by its corners.
const MOST_ELEMENTS: usize = 1024;
const CORNER: usize = 4;

impl Machine<'_> {
    /// A heading with the position, and then the elements in rows.
    pub(super) fn describe(&self, value: ValueId, text: &str, line: Line) -> String {
        let (kernel, dims, element) =
            (self.kernel, &self.kernel[value].dims, self.kernel[value].element);
        let is_placed = |&dim: &DimId| {
            kernel[dim].role.is_in_grid()
                || dims.contains(&dim)
                || self.loops.iter().any(|inner| inner.dim() == Some(dim))
        };
        let position = kernel.dim_ids().filter(is_placed).map(|dim| {
            match (&kernel[dim], &self.spans[dim.0]) {
                (own, span) if own.role.is_tiled() => format!("{} = {span:?}", own.name),
                (own, span) => format!("{} = {}", own.name, span.start),
            }
        });
        let counts = self.loops.iter().filter_map(|inner| match inner.over {
            Over::Range(counter) => Some(format!("count {}", self.values[counter.0].data[0].value)),
            Over::Tiles(_) | Over::Each(_) => None,
        });
        let (file, own, position) = (&kernel.file, line.own, listed(position.chain(counts)));
        let call = if line.call > 0 { format!(", from line {}", line.call) } else { String::new() };
        let heading = format!("[{file}:{own}{call}] at {position}: {text}");

        let data = self.arranged(value, dims);
        let number = |at: usize| match element {
            Element::Bool => (data[at].value != 0.0).to_string(),
            Element::F64 => format!("{:?}", data[at].value),
            _ if element.is_integer() => data[at].integer(element).to_string(),
            _ => format!("{:?}", data[at].value as f32),
        };
        let Some(&last) = dims.last() else { return format!("{heading} = {}", number(0)) };
        let shown = |count: usize, each: &dyn Fn(usize) -> String| -> Vec<String> {
            if data.len() <= MOST_ELEMENTS || count <= 2 * CORNER {
                return (0..count).map(each).collect();
            }
            (0..CORNER)
                .map(each)
                .chain(["..".into()])
                .chain((count - CORNER..count).map(each))
                .collect()
        };
        let columns = self.size(last);
        let row = |row: usize| {
            format!("[{}]", shown(columns, &|column| number(row * columns + column)).join(", "))
        };
        let rows = shown(self.volume(&dims[..dims.len() - 1]), &row);
        format!("{heading} = {} of {element}\n    {}", kernel.shape(dims), rows.join("\n    "))
    }
}
