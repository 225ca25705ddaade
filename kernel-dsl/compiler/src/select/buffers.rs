//! The LDS buffers of a pipelined loop, which take turns.

use super::Selector;
use super::lds::Site;
use crate::Mover;
use crate::machine::Operand::Imm;
use crate::machine::opcode::{S_ADD, S_EQ, S_MUL, S_SELECT, V_ADD};
use crate::machine::{Inst, Reg, Stream, Test};
use std::rc::Rc;

impl Selector<'_> {
    pub(super) fn add_stream(&mut self, site: &Rc<Site>, mover: Mover) {
        let stream =
            Stream { region: site.region, copied: mover.is_dma(), bytes: site.buffer_bytes() };
        self.steady().streams.push((site.clone(), stream));
    }

    /// Ends a trip: moves every LDS address to its next buffer.
    pub(super) fn rotate_buffers(&mut self) {
        let targets: Vec<_> =
            self.steady().cursors.iter().filter_map(|cursor| cursor.target).collect();
        for (site, _) in self.steady().streams.clone() {
            for write in [true, false].into_iter().filter(|_| site.buffers > 1) {
                let own = site
                    .addresses
                    .borrow()
                    .clone()
                    .into_iter()
                    .filter(|address| address.write == write);
                let targets = targets.iter().filter(|target| write && target.0 == site.region);
                let addresses: Vec<Reg> =
                    own.map(|address| address.reg).chain(targets.map(|target| target.1)).collect();
                self.rotate(&site, &addresses);
            }
        }
    }

    /// Moves addresses to a site's next buffer.
    fn rotate(&mut self, site: &Site, addresses: &[Reg]) {
        let (size, buffers) = (site.buffer_bytes(), site.buffers);
        let step = self.invariant(|this| this.b.duplicate(Imm(size)));
        for &address in addresses {
            let add = Inst::new(
                if address.scalar { S_ADD } else { V_ADD },
                &[address.into(), step.into(), address.into()],
            );
            self.b.push(add.noted("next LDS buffer"));
        }
        if buffers == 2 {
            return self.b.emit(S_MUL, &[step.into(), step.into(), Imm(u32::MAX)]);
        }
        // The buffer that the addresses now point at. From the last one the step goes back.
        let (buffer, back) = self.invariant(|this| {
            (this.b.duplicate(Imm(0)), this.b.duplicate(Imm(((buffers - 1) * size).wrapping_neg())))
        });
        self.b.emit(S_ADD, &[buffer.into(), buffer.into(), Imm(1)]);
        self.b.compare(Test(S_EQ, buffer.into(), Imm(buffers - 1)));
        self.b.emit(S_SELECT, &[step.into(), back.into(), Imm(size)]);
        self.b.emit(S_SELECT, &[buffer.into(), Imm(u32::MAX), buffer.into()]);
    }
}
