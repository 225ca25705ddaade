//! Sizes and scalars by name, for work that makes its own buffers or needs none.

use crate::error::invalid;
use crate::ir::{self, Param, ParamKind};
use crate::kernel::listed;
use crate::launch::{Call, Shaped};
use crate::strides::Layout;
use crate::{Error, Kernel, Result, Target};
use kernel_dsl_sim::Capture;
use kernel_dsl_sim::timing::{self, Chip, Timing};
use std::fmt;

/// The extent of every dimension of a kernel, and the values of any of its scalars.
///
/// ```
/// use kernel_dsl::Problem;
///
/// let problem = Problem::from([("M", 64), ("N", 64), ("K", 512)]).with("beta", 0.0);
/// assert_eq!(problem, "M=64, N=64, K=512, beta=0".parse()?);
/// # Ok::<(), kernel_dsl::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Problem(Vec<(String, f64)>);

impl Problem {
    /// The same, with one extent or scalar set.
    pub fn with(mut self, name: &str, value: f64) -> Self {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some(entry) => entry.1 = value,
            None => self.0.push((name.into(), value)),
        }
        self
    }

    fn get(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|(known, _)| known == name).map(|&(_, value)| value)
    }

    /// The extent of each of the kernel's dimensions.
    pub(crate) fn extents(&self, kernel: &ir::Kernel) -> Result<Vec<usize>> {
        let dims = || kernel.dims.iter().map(|dim| &dim.name);
        let scalars = kernel.params.iter().filter(|param| param.kind == ParamKind::Scalar);
        let names: Vec<&String> = dims().chain(scalars.map(|param| &param.name)).collect();
        if let Some((name, _)) = self.0.iter().find(|(name, _)| !names.contains(&name)) {
            let (kernel, names) = (&kernel.name, listed(names));
            return invalid(format!(
                "`{kernel}` has no dimension or scalar `{name}`; it has {names}"
            ));
        }
        let extent = |name: &String| match self.get(name) {
            Some(n) if n >= 0.0 && n.fract() == 0.0 => Ok(n as usize),
            Some(n) => invalid(format!("the extent of `{name}` must be a whole number, not {n}")),
            None => invalid(format!(
                "the extent of `{name}` is missing; give all of {}",
                listed(dims())
            )),
        };
        dims().map(extent).collect()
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
            Ok(Shaped::Tensor { layout: Layout::padded(&shape, padding)?, address: 0 })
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
        let entries: Vec<String> = self.0.iter().map(|(name, n)| format!("{name}={n}")).collect();
        f.pad(&entries.join(","))
    }
}

impl Kernel {
    /// The modelled time of a launch on dense buffers, on the target's usual chip. It needs no data,
    /// and takes milliseconds at any size. Only CDNA targets have a model.
    pub fn model(&self, target: Target, problem: &Problem) -> Result<Timing> {
        let (chip, (capture, sizes)) = (self.chip(target)?, self.outline(target, problem)?);
        let (program, buffers) = (
            self.dense_call(target, problem)?.build.code.program()?,
            timing::Buffer::of(&capture, &sizes),
        );
        Ok(timing::model(program, &capture.launch, &buffers, &chip)?)
    }

    /// The chip that [`Kernel::model`] assumes for a target.
    pub fn chip(&self, target: Target) -> Result<Chip> {
        Ok(Chip::of(self.build(target)?.code.arch()?)?)
    }

    /// A launch on dense buffers, as a capture whose buffers have no data, and their sizes in bytes.
    ///
    /// A float scalar that the problem leaves out is 1, and an integer is its largest extent.
    pub fn outline(&self, target: Target, problem: &Problem) -> Result<(Capture, Vec<u64>)> {
        self.dense_call(target, problem)?.outline().map(|(capture, sizes, _)| (capture, sizes))
    }

    pub(crate) fn dense_call(&self, target: Target, problem: &Problem) -> Result<Call<'_>> {
        let ir = &self.source().kernel;
        let arguments = problem.with_default_scalars(ir)?.arguments(ir, 0, |_| 0.0)?;
        Call::new(ir, self.family(target)?, arguments)
    }
}
