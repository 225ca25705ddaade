//! Which lanes of an LDS access can conflict with each other.

/// The LDS banks of a chip, 4 bytes each.
#[derive(Debug)]
pub(crate) struct Banks {
    pub for_reads: u32,
    pub for_writes: u32,
    /// Lane-number bits whose combinations give the first phase of a 16-byte read.
    wide_read_phase: &'static [u32],
}

pub(super) static BANKS_32: Banks =
    Banks { for_reads: 32, for_writes: 32, wide_read_phase: &[1, 2, 20] };
pub(super) static BANKS_64: Banks =
    Banks { for_reads: 64, for_writes: 32, wide_read_phase: &[1, 2, 12, 20] };

impl Banks {
    /// The lanes that are served together with lane 0. Other phases are these, XORed with a constant.
    pub fn phase(&self, bytes: u32, write: bool, wave_size: u32) -> Vec<u32> {
        if bytes == 16 && !write && wave_size == 64 {
            let add = |lanes: Vec<u32>, bits: &u32| {
                lanes.iter().flat_map(|&lane| [lane, lane ^ bits]).collect()
            };
            return self.wide_read_phase.iter().fold(vec![0], add);
        }
        let banks = if write { self.for_writes } else { self.for_reads };
        (0..(banks * 4 / bytes.max(4)).min(wave_size)).collect()
    }
}

/// A read in which `lanes` lanes fetch a row-major matrix with `lanes` columns, and each receives
/// one column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TransposingRead {
    pub element_bytes: u32,
    pub bytes: u32,
    pub lanes: u32,
}
