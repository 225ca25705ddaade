//! Checks a launch's arguments against the kernel, and packs them.

use crate::abi::{Formula, MAX_EXTENT, Source};
use crate::device::{Pointee, Pointer, Request};
use crate::family::{Build, Family};
use crate::ir::{self, DimId, Element, Param, ParamId, ParamKind};
use crate::kernel::listed;
use crate::number::encode;
use crate::strides::Layout;
use crate::{AnyBuffer, Buffer, Device, Error, Kernel, Number, Result};
use kernel_dsl_sim::Launch;

/// What fills a workspace that need not be zeroed. Four of them are an f32 NaN.
pub(crate) const GARBAGE: u8 = 0xff;

/// One argument of [`Kernel::launch`]. Numbers and references to buffers convert into it.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A scalar of this type, nearest to this value.
    Scalar(Element, f64),
    /// A `&Tensor` or a `&mut Tensor`.
    Tensor(&'a AnyBuffer),
}

impl<T: Number> From<T> for Argument<'_> {
    fn from(number: T) -> Self {
        Self::Scalar(T::ELEMENT, number.value())
    }
}

impl<'a, T> From<&'a Buffer<T>> for Argument<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::Tensor(buffer)
    }
}

impl<'a, T> From<&'a mut Buffer<T>> for Argument<'a> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        Self::Tensor(buffer)
    }
}

/// An argument without its data.
#[derive(Clone, Debug)]
pub(crate) enum Shaped {
    Scalar(f64),
    Tensor { layout: Layout, address: u64 },
}

/// A kernel, and arguments that it accepts.
pub(crate) struct Call<'a> {
    pub ir: &'a ir::Kernel,
    pub build: &'a Build,
    pub arguments: Vec<Shaped>,
    pub extents: Vec<u64>,
}

impl Kernel {
    /// Runs the kernel with one argument for each parameter, as `name::launch` does.
    ///
    /// Unfit arguments are refused by name before anything is written. On a GPU this returns once
    /// the launch is queued. With `KERNEL_DSL_CAPTURE=DIR` set, it is also saved under `DIR`.
    pub fn launch(&self, device: &Device, arguments: &[Argument]) -> Result<()> {
        let call = self.bind(device, arguments)?;
        let Some(request) = call.request()? else { return Ok(()) };
        if let Some(folder) = std::env::var_os("KERNEL_DSL_CAPTURE").filter(|dir| !dir.is_empty()) {
            crate::capture::save_numbered(&call, arguments, folder.as_ref())?;
        }
        device.launch(request)
    }

    pub(crate) fn bind(&self, device: &Device, arguments: &[Argument]) -> Result<Call<'_>> {
        let (ir, family) = (&self.source().kernel, self.family(device.target())?);
        if arguments.len() != ir.params.len() {
            let (names, given) = (listed(ir.params.iter().map(|p| &p.name)), arguments.len());
            return Err(over_limit(
                ir,
                format!("its parameters are ({names}), but {given} were given"),
            ));
        }
        let pairs = || ir.params.iter().zip(arguments.iter().copied());
        let shaped = pairs().map(|(param, argument)| {
            shape(param, argument, device).map_err(|reason| unfit(ir, param, reason))
        });
        let call = Call::new(ir, family, shaped.collect::<Result<_>>()?)?;
        let tensors = || {
            pairs().filter_map(|(param, argument)| match argument {
                Argument::Tensor(buffer) => Some((param, buffer.footprint())),
                Argument::Scalar(..) => None,
            })
        };
        for (output, written) in tensors().filter(|(param, _)| param.kind == ParamKind::Output) {
            if written.layout.may_overlap_itself() {
                let Layout { shape, strides } = written.layout;
                let reason =
                    format!("overlaps itself: it has shape {shape:?} and strides {strides:?}");
                return Err(unfit(ir, output, reason));
            }
            let mut others = tensors().filter(|(other, _)| other.name != output.name);
            if let Some((other, _)) = others.find(|&(_, other)| written.may_overlap(other)) {
                let reason = format!("is an output, but overlaps `{}` in memory", other.name);
                return Err(unfit(ir, output, reason));
            }
        }
        Ok(call)
    }
}

fn shape(param: &Param, argument: Argument, device: &Device) -> Result<Shaped, String> {
    let describe =
        |scalar, element| format!("a {} of `{element}`", if scalar { "scalar" } else { "tensor" });
    let wanted = (param.kind == ParamKind::Scalar, param.element);
    let given = match argument {
        Argument::Scalar(element, _) => (true, element),
        Argument::Tensor(buffer) => (false, buffer.element),
    };
    if given != wanted {
        let [given, wanted] = [given, wanted].map(|(scalar, element)| describe(scalar, element));
        return Err(format!("is {given}, but must be {wanted}"));
    }
    match argument {
        Argument::Scalar(element, value) => Ok(Shaped::Scalar(element.round(value))),
        Argument::Tensor(buffer) if buffer.allocation.device.shares_memory_with(device) => {
            Ok(Shaped::Tensor { layout: buffer.layout.clone(), address: buffer.address })
        }
        Argument::Tensor(buffer) => {
            Err(format!("is in the memory of another device, a {:?}", buffer.allocation.device))
        }
    }
}

fn unfit(ir: &ir::Kernel, param: &Param, reason: String) -> Error {
    Error::Argument { kernel: ir.name.clone(), argument: param.name.clone(), reason }
}

fn over_limit(ir: &ir::Kernel, reason: String) -> Error {
    Error::Limit { kernel: ir.name.clone(), reason }
}

impl<'a> Call<'a> {
    /// Takes the extents from the shapes, and checks them against each other, and picks a member.
    pub fn new(ir: &'a ir::Kernel, family: &'a Family, arguments: Vec<Shaped>) -> Result<Self> {
        let mut found: Vec<Option<(usize, &str)>> = vec![None; ir.dims.len()];
        for (param, argument) in ir.params.iter().zip(&arguments) {
            let Shaped::Tensor { layout: Layout { shape, .. }, .. } = argument else { continue };
            let refuse = |why: String| {
                let dims = listed(param.dims.iter().map(|&dim| &ir[dim].name));
                Err(unfit(ir, param, format!("has shape {shape:?} for ({dims}), {why}")))
            };
            if shape.len() != param.dims.len() {
                return refuse(format!("which has {} dimensions", param.dims.len()));
            }
            for (&dim, &extent) in param.dims.iter().zip(shape) {
                let (first, giver) = *found[dim.0].get_or_insert((extent, &param.name));
                if first != extent {
                    return refuse(format!("but `{giver}` makes {} = {first}", ir[dim].name));
                }
                if extent as u64 > MAX_EXTENT {
                    return refuse(format!("but no extent may be over {MAX_EXTENT}"));
                }
            }
        }
        let extents = found.iter().map(|found| found.map_or(0, |(n, _)| n as u64)).collect();
        let call = Self { ir, build: &family.members[0], arguments, extents };
        match family.choose(|formula| call.evaluate(formula)) {
            Ok(build) => Ok(Self { build, ..call }),
            Err(crate::abi::Limit { what, value, max, advice }) => {
                let value = call.evaluate(value);
                Err(over_limit(ir, format!("{what} is {value}, over {max}; {advice}")))
            }
        }
    }

    pub fn layout(&self, tensor: ParamId) -> Option<&Layout> {
        match &self.arguments[tensor.0] {
            Shaped::Tensor { layout, .. } => Some(layout),
            Shaped::Scalar(_) => None,
        }
    }

    pub fn evaluate(&self, formula: &Formula) -> u64 {
        let stride = |tensor: ParamId, dim: DimId| {
            let axis = self.ir[tensor].dims.iter().position(|&own| own == dim);
            self.layout(tensor).zip(axis).map_or(0, |(layout, axis)| layout.strides[axis] as u64)
        };
        formula.evaluate(&self.extents, &stride)
    }

    /// What to ask of a device, unless every output is empty.
    pub fn request(&self) -> Result<Option<Request<'a>>> {
        let abi = &self.build.compiled.abi;
        let mut outputs = self.ir.params.iter().filter(|param| param.kind == ParamKind::Output);
        let Some(output) = outputs.find(|out| out.dims.iter().all(|dim| self.extents[dim.0] > 0))
        else {
            return Ok(None);
        };
        let grid = abi.grid.each_ref().map(|formula| self.evaluate(formula));
        if grid.contains(&0) {
            let reason = "has elements, but an empty dimension of another output leaves no workgroup to write them";
            return Err(unfit(self.ir, output, reason.into()));
        }
        // A dispatch packet counts each axis in work-items, in 32 bits.
        if [grid[0].saturating_mul(abi.block.into()), grid[1], grid[2]].iter().any(|&n| n >> 32 > 0)
        {
            return Err(over_limit(
                self.ir,
                format!("{grid:?} workgroups are too many for one launch"),
            ));
        }
        let (mut kernarg, mut pointers) = (vec![0; abi.kernarg_bytes as usize], Vec::new());
        for field in &abi.arguments {
            let (name, offset, size) = (&*field.name, field.offset as usize, field.bytes as usize);
            let mut point = |to| {
                pointers.push(Pointer { name, offset, to });
                0
            };
            let bits = match &field.source {
                Source::Pointer(param) | Source::Scalar(param) => match self.arguments[param.0] {
                    Shaped::Scalar(value) => encode(self.ir[*param].element, value),
                    Shaped::Tensor { address, .. } => point(Pointee::Address(address)),
                },
                Source::Computed(formula) => self.evaluate(formula),
                Source::Workspace { bytes, zeroed } => {
                    point(Pointee::Workspace { bytes: self.evaluate(bytes), zeroed: *zeroed })
                }
            };
            kernarg[offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        let (grid, block) = (grid.map(|n| n as u32), [abi.block, 1, 1]);
        let launch = Launch { grid, block, dynamic_lds: 0, kernarg };
        Ok(Some(Request { code: &self.build.code, launch, pointers }))
    }
}
