//! Kernels as values: from the macro's expansion, or compiled at run time.

use crate::error::invalid;
use crate::family::{Build, Family};
use crate::ir::Role;
use crate::{Compiled, Definition, Error, Options, Problem, Result, Target};
use kernel_dsl_compiler as compiler;
use std::io::{self, Read};
use std::path::Path;

/// A kernel, compiled for each of its targets.
///
/// `name::kernel()` gives the one that the macro made. Others are compiled at run time:
///
/// ```
/// use kernel_dsl::{Kernel, Source, prelude::*};
///
/// let source = Source::parse(
///     "#[gemm_kernel(target = gfx942)]
///      fn scale<M, N>(by: f32, x: &mut Tensor<f32, (M, N)>) { x.store(x.load() * by); }",
/// )?;
/// let kernel: Kernel = source.with("target = gfx950, tile(M = 16, N = 64)")?.compile()?;
///
/// let gpu = Device::simulator(Target::Gfx950);
/// let mut x = gpu.upload(&[1.0_f32, 2.0], [1, 2])?;
/// kernel.launch(&gpu, &[3.0_f32.into(), (&mut x).into()])?;
/// assert_eq!(x.to_vec()?, [3.0, 6.0]);
/// # Ok::<(), kernel_dsl::Error>(())
/// ```
#[derive(Debug)]
pub struct Kernel {
    source: Source,
    families: Vec<Family>,
}

/// A checked kernel function with its options and targets, which is not compiled yet.
///
/// It dereferences to a [`Definition`], whose `targets` and `instance` can be read. It changes only
/// through methods that check the result:
///
/// ```compile_fail
/// # fn edit(mut source: kernel_dsl::Source) {
/// source.targets.clear();
/// # }
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Source(pub(crate) Definition);

pub(crate) fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A file's text, unless it is longer than `limit` bytes.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let file = std::fs::File::open(path).map_err(Error::file(path))?;
    let text = io::read_to_string(file.take(limit + 1)).map_err(Error::file(path))?;
    if text.len() as u64 > limit {
        return invalid(format!("{} is larger than {} MiB", path.display(), limit >> 20));
    }
    Ok(text)
}

impl Source {
    /// The same kernel with some options replaced, written as in the attribute. The entries of
    /// `tile`, `waves`, `load` and `store` are replaced one by one.
    pub fn with(&self, options: &str) -> Result<Self> {
        let (new, targets) = kernel_dsl_syntax::parse_options(options, &self.kernel)?;
        let mut source = self.0.clone();
        source.options = self.options.overlaid(&new);
        // A tile above 1 makes a batch dimension spread, as it would in the attribute.
        source.kernel = compiler::resolve(&self.kernel, &source.options)?;
        if !targets.is_empty() {
            source.targets = targets;
        }
        Ok(Self(source))
    }

    /// The same kernel for just this target.
    pub fn on(&self, target: Target) -> Self {
        Self(Definition { targets: vec![target], ..self.0.clone() })
    }

    /// The same kernel without the options that only affect its speed. `precision`, `sizes` and
    /// `invariant` stay. So do the tiles that bound an extent, such as a head size, and those that
    /// the result depends on.
    pub fn unpinned(&self) -> Self {
        let Options { mut tile, precision, sizes, invariant, .. } = self.options.clone();
        let significant = self.significant_tiles();
        tile.retain(|dim, _| self.kernel[*dim].role == Role::Whole || significant.contains(dim));
        let options = Options { tile, precision, sizes, invariant, ..Options::default() };
        // A kernel may need a batch dimension to be spread, which only its tile asks for.
        match compiler::resolve(&self.kernel, &options) {
            Ok(kernel) => Self(Definition { kernel, options, ..self.0.clone() }),
            Err(_) => self.with_options(Options { tile: self.options.tile.clone(), ..options }),
        }
    }

    /// The options must leave each dimension's role as it is.
    pub(crate) fn with_options(&self, options: Options) -> Self {
        Self(Definition { options, ..self.0.clone() })
    }

    /// Compiles it for each of its targets.
    pub fn compile(&self) -> Result<Kernel> {
        Ok(Kernel::new(self.clone(), self.0.compile()?))
    }

    /// As [`Source::compile`], but a refusal is quicker and suggests nothing.
    pub(crate) fn try_compile(&self) -> Result<Kernel> {
        Ok(Kernel::new(self.clone(), self.0.try_compile()?))
    }

    /// The IR after one of the compiler's passes, for the member for large problems. For people to
    /// read: neither the text nor the passes' names are stable.
    pub fn dump_after(&self, target: Target, pass: &str) -> Result<String> {
        Ok(compiler::dump_after(&self.kernel, &self.options.common(), target, pass)?)
    }

    /// Its options, in the form that [`Source::with`] takes.
    pub fn options(&self) -> String {
        self.options.spelled(&self.kernel).join(", ")
    }

    /// The attribute that gives these targets and options.
    pub fn attribute(&self) -> String {
        let target = match &self.targets[..] {
            [only] => format!("target = {only}"),
            several => format!("target = [{}]", listed(several)),
        };
        let mut arguments = [vec![target], self.options.spelled(&self.kernel)].concat();
        if let Some(variants) = arguments.last_mut().filter(|_| self.options.variants.len() > 1) {
            let arms = self
                .options
                .variants
                .iter()
                .map(|arm| format!("        {},\n", arm.spelled(&self.kernel)));
            *variants = format!("variants(\n{}    )", arms.collect::<String>());
        }
        format!("#[gemm_kernel(\n    {}\n)]", arguments.join(",\n    "))
    }
}

impl std::ops::Deref for Source {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.0
    }
}

impl Kernel {
    fn new(source: Source, families: Vec<compiler::Family>) -> Self {
        Self { source, families: families.into_iter().map(Family::new).collect() }
    }

    /// For the macro, whose version is pinned to this crate's.
    #[doc(hidden)]
    pub fn from_expansion(description: &str, assembly: &[&str]) -> Self {
        let (definition, mut families): (Definition, Vec<compiler::Family>) =
            serde_json::from_str(description).expect("the macro wrote this description");
        let members = families.iter_mut().flat_map(|family| &mut family.members);
        members.zip(assembly).for_each(|(member, &asm)| member.asm = asm.into());
        Self::new(Source(definition), families)
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.source.kernel.name
    }

    /// What it was compiled from, to read or to compile again with other options.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The member for large problems: its assembly and its report.
    pub fn compiled(&self, target: Target) -> Result<&Compiled> {
        self.build(target).map(|build| &build.compiled)
    }

    /// Every member of its family for one target, from the one for large problems on.
    pub fn members(&self, target: Target) -> Result<Vec<&Compiled>> {
        Ok(self.family(target)?.members.iter().map(|build| &build.compiled).collect())
    }

    /// The member that a launch of this size gets, on dense buffers.
    pub fn member(&self, target: Target, problem: &Problem) -> Result<&Compiled> {
        Ok(&self.dense_call(target, problem)?.build.compiled)
    }

    /// The source of the member for large problems, with every option set to what the compiler chose.
    pub fn chosen(&self, target: Target) -> Result<Source> {
        Ok(self.source_of(self.compiled(target)?))
    }

    /// The source that builds just this member, with every option set to what the compiler chose.
    pub fn source_of(&self, member: &Compiled) -> Source {
        let mut options = member.options.clone();
        if !options.splits_at_launch && !self.source.kernel.loops().is_empty() {
            options.split_k.get_or_insert(1);
        }
        self.source.on(member.target).with_options(options)
    }

    /// The code object of the member for large problems, assembled and linked by ROCm's comgr or by LLVM.
    pub fn code_object(&self, target: Target) -> Result<&[u8]> {
        Ok(self.build(target)?.code.object()?)
    }

    pub(crate) fn first_build(&self) -> &Compiled {
        &self.families[0].members[0].compiled
    }

    pub(crate) fn build(&self, target: Target) -> Result<&Build> {
        Ok(&self.family(target)?.members[0])
    }

    pub(crate) fn family(&self, target: Target) -> Result<&Family> {
        self.families.iter().find(|family| family.target() == target).ok_or_else(|| {
            let (kernel, compiled) = (self.name().into(), listed(&self.source.targets));
            Error::WrongTarget { kernel, compiled, device: target }
        })
    }
}
