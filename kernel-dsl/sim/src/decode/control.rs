//! Branches, waits, barriers and the hardware registers.

use super::Decoder;
use crate::Arch;
use crate::isa::{AluWait, Control, Field, Input, Op, Type};
use crate::program::{Class, Counter, Registers, Waits};
use crate::syntax::{Modifier, Parsed, Problem, Statement};

impl<'a> Decoder<'a> {
    /// Instructions whose operands are labels, or do not matter.
    pub(super) fn without_operands(
        &mut self,
        statement: &Statement,
        target: Option<u32>,
    ) -> Parsed<Option<(Class, Op)>> {
        let class = match self.mnemonic {
            "s_endpgm" => Class::End,
            "s_trap" | "s_code_end" | "s_sethalt" => {
                return Ok(Some((Class::End, Op::Control(Control::Trap))));
            }
            "s_clause"
            | "s_delay_alu"
            | "s_sendmsg"
            | "s_set_inst_prefetch_distance"
            | "s_inst_prefetch"
            | "s_version"
            | "s_icache_inv"
            | "s_dcache_inv"
            | "s_dcache_wb"
            | "s_wakeup"
            | "s_ttracedata"
            | "s_prefetch_inst"
            | "s_prefetch_inst_pc_rel"
            | "s_prefetch_data"
            | "s_wait_expcnt"
            | "s_wait_samplecnt"
            | "s_wait_bvhcnt"
            | "s_waitcnt_expcnt"
            | "s_setprio_inc_wg" => Class::Hint,
            "buffer_wbl2" | "global_wb" | "global_wbinv" | "buffer_inv" | "global_inv" => {
                self.counter = Some(if self.mnemonic.contains("wb") {
                    self.store_counter()
                } else {
                    Counter::Vector
                });
                Class::Cache
            }
            "buffer_invl2" | "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_gl0_inv"
            | "buffer_gl1_inv" | "global_prefetch_b8" | "flat_prefetch_b8" => Class::Cache,
            "v_nop" => Class::Valu,
            name if name == "s_branch" || name.starts_with("s_cbranch_") => {
                let condition = match name.strip_prefix("s_cbranch_") {
                    None => None,
                    Some(test @ ("scc0" | "scc1")) => Some((Registers::SCC, test == "scc0")),
                    Some(test @ ("vccz" | "vccnz")) => {
                        Some((self.lane_mask(Registers::VCC), test == "vccz"))
                    }
                    Some(test @ ("execz" | "execnz")) => {
                        Some((self.lane_mask(Registers::EXEC), test == "execz"))
                    }
                    Some(_) => return Err(self.unknown()),
                };
                if target.is_none() {
                    return Err(match statement.arguments {
                        Ok(_) if statement.address.is_none() => {
                            Problem::NeedsAssembler("a branch by a distance".into())
                        }
                        _ => format!("the kernel has no label `{}`", statement.tail).into(),
                    });
                }
                self.reads.extend(condition.map(|(registers, _)| registers));
                let op = condition.map_or(Op::None, |(registers, if_zero)| {
                    Op::Control(Control::BranchIf { registers, if_zero })
                });
                return Ok(Some((Class::Branch { target, conditional: condition.is_some() }, op)));
            }
            _ => return Ok(None),
        };
        Ok(Some((class, Op::None)))
    }

    pub(super) fn control(
        &mut self,
        name: &str,
        statement: &Statement,
    ) -> Parsed<Option<(Class, Op)>> {
        let class = match name {
            // The hardware reads only the low bits of the count.
            "nop" => Class::Nop(
                (self.integer()? as u32 & if self.arch.is_cdna() { 15 } else { 127 }) + 1,
            ),
            "sleep" => Class::Sleep(self.integer()? as u32 & 127),
            "setprio" => Class::SetPriority(self.integer()? as u32 & 3),
            "set_vgpr_msb" => self
                .require(self.arch == Arch::Gfx1250)
                .and_then(|()| self.integer())
                .map(|_| Class::Hint)?,
            "barrier" => self.require(!self.arch.is_gfx12()).map(|()| Class::Barrier)?,
            "barrier_signal" | "barrier_wait" => {
                self.require(self.arch.is_gfx12())?;
                if self.integer()? as i16 != -1 {
                    return Err("only the workgroup's barrier, -1, is simulated".into());
                }
                if name == "barrier_wait" { Class::BarrierWait } else { Class::BarrierSignal }
            }
            "waitcnt_depctr" | "wait_alu" => {
                return Ok(Some((Class::Hint, Op::Control(self.wait_alu()?))));
            }
            _ if name.starts_with("wait") => Class::Wait(self.waits(name)?),
            _ => return self.hardware_state(name, statement),
        };
        Ok(Some((class, Op::None)))
    }

    fn hardware_state(&mut self, name: &str, statement: &Statement) -> Parsed<Option<(Class, Op)>> {
        let control = match name {
            "getpc_b64" | "setpc_b64" | "swappc_b64" | "get_pc_i64" | "set_pc_i64"
            | "swap_pc_i64" => {
                if statement.address.is_none() {
                    return Err(Problem::NeedsAssembler(format!("`{}`", self.mnemonic)));
                }
                let saves =
                    if name.starts_with("set") { None } else { self.scalar_destination(2)? };
                let to = (!name.starts_with("get")).then(|| self.scalar_source(2)).transpose()?;
                let class = if to.is_some() {
                    Class::Branch { target: None, conditional: false }
                } else {
                    Class::Salu
                };
                return Ok(Some((class, Op::Control(Control::Call { saves, to }))));
            }
            "setreg_b32" | "setreg_imm32_b32" => {
                let (register, field) = self.hardware_register()?;
                let value = self.scalar_input(Type::B32)?;
                match register {
                    "MODE" => Control::SetMode { field, value },
                    "SCHED_MODE" => match value {
                        Input::Constant(mode) if field.shift == 0 => {
                            Control::ExpertScheduling(mode & 3 == 2)
                        }
                        _ => return Ok(Some((Class::Salu, Op::None))),
                    },
                    _ => {
                        return Err(format!(
                            "writing the hardware register {register} is not simulated"
                        )
                        .into());
                    }
                }
            }
            "getreg_b32" => {
                let to = self.required_scalar_destination(1)?;
                match self.hardware_register()? {
                    ("MODE", field) => Control::GetMode { to, field: Some(field) },
                    // There are no clusters, and one chiplet.
                    ("IB_STS2" | "XCC_ID", _) => Control::GetMode { to, field: None },
                    (register, _) => {
                        return Err(format!(
                            "reading the hardware register {register} is not simulated"
                        )
                        .into());
                    }
                }
            }
            "memtime" | "memrealtime" if self.arch.is_cdna() => {
                self.counter = Some(Counter::Scalar);
                let to = self.required_scalar_destination(2)?;
                return Ok(Some((Class::ScalarLoad, Op::Control(Control::Clock(to)))));
            }
            "round_mode" | "denorm_mode" => Control::SetMode {
                field: Field {
                    shift: if name == "round_mode" { 0 } else { 4 },
                    bits: 4,
                    signed: false,
                },
                value: Input::Constant(self.integer()? as u64),
            },
            "set_gpr_idx_off" if self.arch.is_cdna() => Control::Index(None),
            "set_gpr_idx_on" if self.arch.is_cdna() => {
                let index = self.scalar_input(Type::B32)?;
                let operands = match self.modifier("gpr_idx") {
                    Some(Modifier::Call(names)) => (0..)
                        .zip(["SRC0", "SRC1", "SRC2", "DST"])
                        .map(|(bit, name)| u8::from(names.contains(&name)) << bit)
                        .sum(),
                    _ => self.integer()? as u8 & 15,
                };
                self.writes.push(Registers::M0);
                Control::Index(Some((index, operands)))
            }
            "setvskip" => Control::SkipVectors {
                value: self.scalar_input(Type::B32)?,
                bit: self.scalar_input(Type::B32)?,
            },
            _ => return Ok(None),
        };
        Ok(Some((Class::Salu, Op::Control(control))))
    }

    fn hardware_register(&mut self) -> Parsed<(&'a str, Field)> {
        let malformed = "expected hwreg(NAME) or hwreg(NAME, offset, size)";
        let arguments = match self.modifier("hwreg") {
            Some(Modifier::Call(arguments)) => arguments,
            Some(Modifier::Number(1)) => vec!["MODE"],
            _ => return Err(malformed.into()),
        };
        let (name, shift, bits) = match arguments[..] {
            [name] => (name, Ok(0), Ok(32)),
            [name, shift, bits] => (name, shift.parse::<u8>(), bits.parse::<u8>()),
            _ => return Err(malformed.into()),
        };
        let (Ok(shift @ 0..32), Ok(bits @ 1..=32)) = (shift, bits) else {
            return Err(malformed.into());
        };
        let name = match name.trim_start_matches("HW_REG_").trim_start_matches("WAVE_") {
            "1" => "MODE",
            "26" if self.arch.is_gfx12() => "SCHED_MODE",
            name => name,
        };
        Ok((name, Field { shift: shift.into(), bits: bits.min(32 - shift).into(), signed: false }))
    }

    fn wait_alu(&mut self) -> Parsed<Control> {
        self.require(!self.arch.is_cdna())?;
        let encoded = if self.remaining() > 0 { self.integer()? } else { 0xffff };
        let mut field = |name: &str, shift: u32, most: i64| {
            Parsed::Ok(self.number(name, 0..=most)?.unwrap_or(encoded >> shift & most) as u8)
        };
        let wait = AluWait {
            vector_results: field("depctr_va_vdst", 12, 15)?,
            vector_to_sgprs: field("depctr_va_sdst", 9, 7)?,
            memory_sources: field("depctr_vm_vsrc", 2, 7)?,
            vector_to_vcc: field("depctr_va_vcc", 1, 1)?,
            scalar_results: field("depctr_sa_sdst", 0, 1)?,
        };
        self.arguments.modifiers.retain(|(name, _)| !name.starts_with("depctr_"));
        Ok(Control::WaitAlu(wait))
    }

    fn waits(&mut self, name: &str) -> Parsed<Waits> {
        use Counter::{AsyncLoad, AsyncStore, Lds, Scalar, Store, Tensor, Translation, Vector};
        let mut waits = Waits::default();
        let mut set = |counters: &[Counter], limit: i64| {
            counters.iter().for_each(|&counter| waits.0[counter as usize] = Some(limit as u8 & 63))
        };
        if name == "waitcnt" {
            self.require(!self.arch.is_gfx12())?;
            let encoded =
                if self.arguments.modifiers.is_empty() { self.integer()? } else { 0xffff };
            let (vector, shared, most) = match self.arch.is_cdna() {
                true => (encoded & 15 | encoded >> 10 & 48, encoded >> 8 & 15, 15),
                false => (encoded >> 10 & 63, encoded >> 4 & 63, 63),
            };
            self.number("expcnt", 0..=7)?;
            set(&[Vector], self.number("vmcnt", 0..=63)?.unwrap_or(vector));
            set(&[Lds, Scalar], self.number("lgkmcnt", 0..=most)?.unwrap_or(shared));
            return Ok(waits);
        }
        let (counters, with_lds): (&[Counter], bool) = match (name, self.arch) {
            ("waitcnt_vscnt", Arch::Gfx1100) => (&[Store], false),
            ("waitcnt_vmcnt", Arch::Gfx1100) => (&[Vector], false),
            ("waitcnt_lgkmcnt", Arch::Gfx1100) => (&[Lds, Scalar], false),
            _ if !self.arch.is_gfx12() => return Err(self.unknown()),
            ("wait_loadcnt", _) => (&[Vector], false),
            ("wait_storecnt", _) => (&[Store], false),
            ("wait_dscnt", _) => (&[Lds], false),
            ("wait_kmcnt", _) => (&[Scalar], false),
            ("wait_loadcnt_dscnt", _) => (&[Vector], true),
            ("wait_storecnt_dscnt", _) => (&[Store], true),
            ("wait_asynccnt", Arch::Gfx1250) => (&[AsyncLoad, AsyncStore], false),
            ("wait_tensorcnt", Arch::Gfx1250) => (&[Tensor], false),
            ("wait_xcnt", Arch::Gfx1250) => (&[Translation], false),
            _ => return Err(self.unknown()),
        };
        if self.arch == Arch::Gfx1100 && self.optional_scalar(1)?.is_some() {
            return self.expected("`null`");
        }
        match self.integer()? {
            both if with_lds => {
                set(counters, both >> 8);
                set(&[Lds], both);
            }
            limit @ 0..=63 => set(counters, limit),
            _ => return self.expected("from 0 to 63"),
        }
        Ok(waits)
    }
}
