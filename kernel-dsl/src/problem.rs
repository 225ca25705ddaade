//! Sizes and scalars by name, for work that makes its own buffers or needs none.

use crate::abi::Source;
use crate::error::invalid;
use crate::ir::{self, Param, ParamKind};
use crate::kernel::listed;
use crate::launch::{Call, Shaped};
use crate::number::scatter;
use crate::strides::Layout;
use crate::{Error, Kernel, Result, Target};
use kernel_dsl_sim::timing::{self, Chip, Reading, Timing};
use kernel_dsl_sim::{Capture, Launch, Program};
use std::fmt;
use std::sync::Arc;

/// The extent of every dimension of a kernel, the values of any of its scalars, and the contents of
/// any of its integer tensors. A tensor that is given a number holds it throughout.
///
/// ```
/// use kernel_dsl::Problem;
///
/// let problem = Problem::from([("M", 64), ("N", 64), ("K", 512)]).with("beta", 0.0);
/// assert_eq!(problem, "M=64, N=64, K=512, beta=0".parse()?);
/// # Ok::<(), kernel_dsl::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Problem {
    values: Vec<(String, f64)>,
    data: Vec<Data>,
}

/// The contents of one integer tensor.
#[derive(Clone, Debug, PartialEq)]
struct Data {
    name: String,
    shape: Vec<usize>,
    values: Arc<[i64]>,
}

impl Problem {
    /// The most elements that a tensor can have if its contents are given.
    pub const MAX_ELEMENTS: usize = 1 << 26;

    /// The same, with an integer tensor's contents in row-major order.
    pub fn with_data(mut self, name: &str, shape: &[usize], values: Vec<i64>) -> Result<Self> {
        if shape.iter().try_fold(1, |all: usize, &n| all.checked_mul(n)) != Some(values.len()) {
            return invalid(format!("{} values do not fill `{name}`'s {shape:?}", values.len()));
        }
        if self.get(name).is_some() || self.data.iter().any(|data| data.name == name) {
            return invalid(format!("`{name}` is given twice"));
        }
        self.data.push(Data { name: name.into(), shape: shape.into(), values: values.into() });
        Ok(self)
    }

    /// What an integer tensor of this shape holds, in row-major order, if the problem says.
    pub(crate) fn contents(&self, tensor: &Param, shape: &[usize]) -> Result<Option<Vec<f64>>> {
        let Param { name, element, .. } = tensor;
        let count = shape.iter().fold(1usize, |all, &n| all.saturating_mul(n));
        let values = match (self.get(name), self.data.iter().find(|data| data.name == *name)) {
            (None, None) => return Ok(None),
            _ if count > Self::MAX_ELEMENTS => {
                let most = Self::MAX_ELEMENTS;
                return invalid(format!("`{name}` has {count} elements; only {most} can be given"));
            }
            (_, Some(data)) if data.shape != shape => {
                let given = &data.shape;
                return invalid(format!(
                    "`{name}` has shape {shape:?}, but its data has {given:?}"
                ));
            }
            (_, Some(data)) => data.values.iter().map(|&value| value as f64).collect(),
            (Some(value), None) => vec![value; count],
        };
        match values.iter().find(|&&value| element.round(value) != value) {
            Some(value) => {
                invalid(format!("`{name}` is of `{element}`, which cannot hold {value}"))
            }
            None => Ok(Some(values)),
        }
    }

    /// The same, with one extent or scalar set, or one integer tensor filled.
    pub fn with(mut self, name: &str, value: f64) -> Self {
        match self.values.iter_mut().find(|(known, _)| known == name) {
            Some(entry) => entry.1 = value,
            None => self.values.push((name.into(), value)),
        }
        self
    }

    fn get(&self, name: &str) -> Option<f64> {
        self.values.iter().find(|(known, _)| known == name).map(|&(_, value)| value)
    }

    /// The extent of each of the kernel's dimensions.
    pub(crate) fn extents(&self, kernel: &ir::Kernel) -> Result<Vec<usize>> {
        let dims = || kernel.dims.iter().filter(|dim| dim.per.is_none()).map(|dim| &dim.name);
        let is_table = |param: &&Param| {
            matches!(param.kind, ParamKind::Input | ParamKind::Output) && param.element.is_integer()
        };
        let is_named = |param: &&Param| param.kind == ParamKind::Scalar || is_table(param);
        let params = kernel.params.iter().filter(is_named);
        let names: Vec<&String> = dims().chain(params.map(|param| &param.name)).collect();
        if let Some((name, _)) = self.values.iter().find(|(name, _)| !names.contains(&name)) {
            let (kernel, names) = (&kernel.name, listed(names));
            return invalid(format!(
                "`{kernel}` has no dimension, scalar or integer tensor `{name}`; it has {names}"
            ));
        }
        for Data { name, .. } in &self.data {
            if !kernel.params.iter().filter(is_table).any(|param| param.name == *name) {
                return invalid(format!("`{}` has no integer tensor `{name}`", kernel.name));
            }
        }
        let extent = |name: &String| match self.get(name) {
            Some(n) if n >= 0.0 && n.fract() == 0.0 => Ok(n as usize),
            Some(n) => invalid(format!("the extent of `{name}` must be a whole number, not {n}")),
            None => invalid(format!(
                "the extent of `{name}` is missing; give all of {}",
                listed(dims())
            )),
        };
        let of_any = |dim: &ir::Dim| match dim.per {
            Some(per) => Ok(extent(&kernel[per.of].name)?.div_ceil(per.block as usize)),
            None => extent(&dim.name),
        };
        kernel.dims.iter().map(of_any).collect()
    }

    /// The same, with each scalar that it leaves out set so that no work is skipped.
    pub(crate) fn with_default_scalars(&self, kernel: &ir::Kernel) -> Result<Self> {
        let largest = self.extents(kernel)?.into_iter().max().unwrap_or(1) as f64;
        let unset =
            |param: &&Param| param.kind == ParamKind::Scalar && self.get(&param.name).is_none();
        Ok(kernel.params.iter().filter(unset).fold(self.clone(), |problem, param| {
            problem.with(&param.name, if param.element.is_integer() { largest } else { 1.0 })
        }))
    }

    /// The arguments, with `padding` elements after each row, and `scalar` for those not named.
    pub(crate) fn arguments(
        &self,
        kernel: &ir::Kernel,
        padding: usize,
        mut scalar: impl FnMut(&Param) -> f64,
    ) -> Result<Vec<Shaped>> {
        let extents = self.extents(kernel)?;
        let argument = |param: &Param| {
            if param.kind == ParamKind::Scalar {
                return Ok(Shaped::Scalar(self.get(&param.name).unwrap_or_else(|| scalar(param))));
            }
            let shape: Vec<usize> = param.dims.iter().map(|dim| extents[dim.0]).collect();
            if param.kind == ParamKind::Extent {
                return Ok(Shaped::Integer(shape[0].try_into().unwrap_or(i64::MAX)));
            }
            Ok(Shaped::Tensor {
                layout: Layout::of(param.element, &shape, padding)?.into(),
                address: 0,
            })
        };
        kernel.params.iter().map(argument).collect()
    }
}

impl<'a> FromIterator<(&'a str, usize)> for Problem {
    fn from_iter<I: IntoIterator<Item = (&'a str, usize)>>(extents: I) -> Self {
        extents.into_iter().fold(Self::default(), |all, (name, n)| all.with(name, n as f64))
    }
}

impl<const N: usize> From<[(&str, usize); N]> for Problem {
    fn from(extents: [(&str, usize); N]) -> Self {
        extents.into_iter().collect()
    }
}

impl std::str::FromStr for Problem {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut problem = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (name, value) = entry.split_once('=').unwrap_or_default();
            let (name, Ok(value)) = (name.trim(), value.trim().replace('_', "").parse()) else {
                return invalid(format!("`{entry}` is not a name and a number, as in `M=4096`"));
            };
            if problem.get(name).is_some() {
                return invalid(format!("`{name}` is given twice"));
            }
            problem = problem.with(name, value);
        }
        Ok(problem)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<String> =
            self.values.iter().map(|(name, n)| format!("{name}={n}")).collect();
        f.pad(&entries.join(","))
    }
}

impl Kernel {
    /// The modelled time of a launch on dense buffers, on the target's usual chip. It takes
    /// milliseconds at any size, and needs no data but the integers that decide a branch or an address.
    pub fn model(&self, target: Target, problem: &Problem) -> Result<Timing> {
        self.with_outline(target, problem, timing::model)
    }

    /// [`Kernel::model`] under each of [`Reading::ALL`], the usual one first.
    pub fn model_readings(
        &self,
        target: Target,
        problem: &Problem,
    ) -> Result<[Timing; Reading::ALL.len()]> {
        self.with_outline(target, problem, timing::model_readings)
    }

    fn with_outline<T>(
        &self,
        target: Target,
        problem: &Problem,
        model: fn(&Program, &Launch, &[timing::Buffer], &Chip) -> kernel_dsl_sim::Result<T>,
    ) -> Result<T> {
        let (call, capture, sizes) = self.outline_call(target, problem)?;
        let buffers = timing::Buffer::of_outline(&capture, &sizes);
        Ok(model(call.build.code.program()?, &capture.launch, &buffers, &self.chip(target)?)?)
    }

    /// The chip that [`Kernel::model`] assumes for a target.
    pub fn chip(&self, target: Target) -> Result<Chip> {
        Ok(Chip::of(self.build(target)?.code.arch()?)?)
    }

    /// A launch on dense buffers, as a capture whose buffers have only the data that the problem
    /// gives, and their sizes in bytes.
    ///
    /// A float scalar that the problem leaves out is 1, and an integer is its largest extent.
    pub fn outline(&self, target: Target, problem: &Problem) -> Result<(Capture, Vec<u64>)> {
        self.outline_call(target, problem).map(|(_, capture, sizes)| (capture, sizes))
    }

    pub(crate) fn dense_call(&self, target: Target, problem: &Problem) -> Result<Call<'_>> {
        let ir = &self.source().kernel;
        let arguments = problem.with_default_scalars(ir)?.arguments(ir, 0, |_| 0.0)?;
        Call::new(ir, self.family(target)?, arguments)
    }

    fn outline_call(
        &self,
        target: Target,
        problem: &Problem,
    ) -> Result<(Call<'_>, Capture, Vec<u64>)> {
        let ir = &self.source().kernel;
        let call = self.dense_call(target, problem)?;
        let (mut capture, sizes, sources) = call.outline()?;
        for ((buffer, &size), source) in capture.buffers.iter_mut().zip(&sizes).zip(sources) {
            let &Source::Pointer(tensor) = source else {
                // Where a workspace decides a branch, it starts as zeros.
                buffer.data = vec![0; size.min(1) as usize];
                continue;
            };
            if let Some(layout) = call.layout(tensor)
                && let Some(values) = problem.contents(&ir[tensor], &layout.shape)?
            {
                buffer.data = vec![0; size as usize];
                scatter(ir[tensor].element, &values, &layout.positions(), &mut buffer.data);
            }
        }
        Ok((call, capture, sizes))
    }
}
