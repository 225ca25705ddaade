//! The chips, as data.

use crate::named::named_enum;

named_enum! {
    /// A GPU architecture.
    Target {
        /// Instinct MI200.
        Gfx90a = "gfx90a",
        /// Instinct MI300.
        Gfx942 = "gfx942",
        /// Instinct MI350.
        Gfx950 = "gfx950",
        /// Radeon RX 7900.
        Gfx1100 = "gfx1100",
        /// Radeon RX 9070.
        Gfx1201 = "gfx1201",
        /// The first chip with a Tensor Data Mover.
        Gfx1250 = "gfx1250",
    }
}
