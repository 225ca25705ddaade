//! The best that can be said of an instruction that the simulator cannot execute.

use super::Decoder;
use crate::program::{Class, Counter};
use crate::syntax::Value;

impl Decoder<'_> {
    /// Guesses the class from the mnemonic, and takes the first operand for the destination.
    pub(super) fn guess(&mut self) -> Option<Class> {
        let name = self.mnemonic;
        let (class, counter) = match name.split('_').next()? {
            _ if name.starts_with('.') => return Some(Class::Hint),
            "s" => (Class::Salu, None),
            "v" => (Class::Valu, None),
            "ds" if name.contains("read") || name.contains("load") => {
                (Class::LdsRead, Some(Counter::Lds))
            }
            "ds" => (Class::LdsWrite, Some(Counter::Lds)),
            "buffer" | "tbuffer" | "global" | "flat" | "scratch" if name.contains("load") => {
                (Class::Load, Some(Counter::Vector))
            }
            "buffer" | "tbuffer" | "global" | "flat" | "scratch" => {
                (Class::Store, Some(self.store_counter()))
            }
            _ => return None,
        };
        self.counter = counter;
        for (index, operand) in self.arguments.operands.iter().enumerate() {
            if let Value::Registers(registers) = operand.value {
                let is_written = index == 0 && !matches!(class, Class::Store | Class::LdsWrite);
                if is_written { &mut self.writes } else { &mut self.reads }.push(registers);
            }
        }
        Some(class)
    }
}
