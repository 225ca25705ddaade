//! Other compilers' kernels: clang's, from the C sources in `foreign/`, and Triton's.

use kernel_dsl::sim::capture::{Buffer, Expect};
use kernel_dsl::sim::formats::{Dtype, Fp8};
use kernel_dsl::sim::{Arch, Capture, Launch, Program, llvm};
use kernel_dsl::{bf16, f16};

use std::process::Command;

/// Runs clang on a file in `foreign/`, and returns what it prints.
pub fn clang(file: &str, arguments: &[String]) -> String {
    let source = crate::root().join("tests/foreign").join(file);
    let mut command = Command::new(llvm::tool("clang").unwrap());
    let options =
        ["-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv"];
    crate::output_of(command.args(options).arg(source).args(arguments))
}

/// One launch of the function `kernel` in a C file. Its arguments are an address for each of
/// `inputs`, one for an output that starts as zeros and must end as `expected`, and `scalars`.
pub struct CKernel<'a> {
    /// The file in `foreign/`.
    pub file: &'a str,
    /// Macros, as in `SIZE=16`.
    pub defines: &'a [String],
    /// Workgroups on x and y.
    pub grid: [u32; 2],
    /// Work-items in each.
    pub block: u32,
    /// The buffers that it reads.
    pub inputs: &'a [&'a [u8]],
    /// The type and the bytes of what it must write.
    pub expected: (Dtype, &'a [u8]),
    /// Its last arguments.
    pub scalars: &'a [u32],
}

impl CKernel<'_> {
    /// Compiles it.
    pub fn capture(&self, target: Arch) -> Capture {
        let mut options = format!(
            "--target=amdgcn-amd-amdhsa -mcpu={target} -nogpulib -fvisibility=hidden -S -o -"
        );
        if target == Arch::Gfx1250 && self.file == "matrix.c" {
            // LLVM 22 overlooks dual instructions in a WMMA's shadow (llvm-project #183573), and the checks do not.
            options += " -mllvm -amdgpu-enable-vopd=0";
        }
        let defines = self.defines.iter().map(|define| format!("-D{define}"));
        let asm = clang(
            self.file,
            &options.split(' ').map(String::from).chain(defines).collect::<Vec<_>>(),
        );
        let buffer = |index: usize, data: &[u8]| Buffer {
            name: format!("buffer{index}"),
            dtype: Dtype::U8,
            data: data.to_vec(),
            kernarg_offset: 8 * index,
            expect: None,
        };
        let mut buffers: Vec<_> =
            self.inputs.iter().enumerate().map(|(index, data)| buffer(index, data)).collect();
        let (dtype, expected) = self.expected;
        let expect =
            Some(Expect { data: expected.to_vec(), rtol: 0.0, atol: 0.0, tolerances: None });
        buffers.push(Buffer { dtype, expect, ..buffer(buffers.len(), &vec![0; expected.len()]) });
        let mut kernarg = [vec![0; 8 * buffers.len()], bytes(self.scalars)].concat();
        let program = Program::parse(&asm, "kernel")
            .unwrap_or_else(|error| panic!("{} for {target}: {error}", self.file));
        kernarg.resize(program.descriptor.kernarg_bytes as usize, 0);
        let launch = Launch {
            grid: [self.grid[0], self.grid[1], 1],
            block: [self.block, 1, 1],
            dynamic_lds: 0,
            kernarg,
        };
        Capture { target, asm, symbol: "kernel".into(), launch, buffers }
    }
}

/// Words as little-endian bytes.
pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A matrix instruction as clang offers it.
pub struct Builtin {
    /// A chip that has it.
    pub target: Arch,
    /// Its name after `__builtin_amdgcn_`, with its arguments in terms of `x`, `y` and `c`.
    pub call: &'static str,
    /// The C type of `x` and `y`.
    pub fragment: &'static str,
    /// The element types of A and B.
    pub inputs: [Dtype; 2],
}

/// The single-block matrix instructions of every chip.
pub fn builtins() -> Vec<Builtin> {
    use Arch::{Gfx90a, Gfx942, Gfx950, Gfx1100, Gfx1201, Gfx1250};
    use Dtype::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, F32, F64, I8};
    let cdna = &[Gfx90a, Gfx942, Gfx950][..];
    #[rustfmt::skip]
    let table = [
        (cdna, "mfma_f64_16x16x4f64(x,y,c,0,0,0)", "f64", [F64; 2]),
        (cdna, "mfma_f32_16x16x4f32(x,y,c,0,0,0)", "f32", [F32; 2]),
        (cdna, "mfma_f32_32x32x2f32(x,y,c,0,0,0)", "f32", [F32; 2]),
        (cdna, "mfma_f32_16x16x16f16(x,y,c,0,0,0)", "VECTOR(f16,4)", [F16; 2]),
        (cdna, "mfma_f32_32x32x8bf16_1k(x,y,c,0,0,0)", "VECTOR(i16,4)", [Bf16; 2]),
        (&[Gfx90a], "mfma_f32_16x16x8bf16(x,y,c,0,0,0)", "VECTOR(i16,2)", [Bf16; 2]),
        (&[Gfx90a], "mfma_i32_32x32x8i8(x,y,c,0,0,0)", "i32", [I8; 2]),
        (&[Gfx942], "mfma_f32_32x32x4_xf32(x,y,c,0,0,0)", "VECTOR(f32,2)", [F32; 2]),
        (&[Gfx942], "mfma_i32_32x32x16_i8(x,y,c,0,0,0)", "i64", [I8; 2]),
        (&[Gfx942], "mfma_f32_16x16x32_fp8_bf8(x,y,c,0,0,0)", "i64", [F8E4M3Fnuz, F8E5M2Fnuz]),
        (&[Gfx950], "mfma_f32_32x32x16_bf8_fp8(x,y,c,0,0,0)", "i64", [F8E5M2, F8E4M3]),
        (&[Gfx950], "mfma_f32_16x16x32_f16(x,y,c,0,0,0)", "VECTOR(f16,8)", [F16; 2]),
        (&[Gfx950], "mfma_i32_16x16x64_i8(x,y,c,0,0,0)", "VECTOR(i32,4)", [I8; 2]),
        (&[Gfx950], "mfma_scale_f32_16x16x128_f8f6f4(x,y,c,0,1,0,0,0,0)", "VECTOR(i32,8)", [F8E4M3, F8E5M2]),
        (&[Gfx950], "mfma_scale_f32_32x32x64_f8f6f4(x,y,c,1,0,0,130,0,124)", "VECTOR(i32,8)", [F8E5M2, F8E4M3]),
        (&[Gfx1100], "wmma_f32_16x16x16_bf16_w32(x,y,c)", "VECTOR(i16,16)", [Bf16; 2]),
        (&[Gfx1100], "wmma_i32_16x16x16_iu8_w32(1,x,1,y,c,0)", "VECTOR(i32,4)", [I8; 2]),
        (&[Gfx1201], "wmma_f32_16x16x16_f16_w32_gfx12(x,y,c)", "VECTOR(f16,8)", [F16; 2]),
        (&[Gfx1201], "wmma_i32_16x16x16_iu8_w32_gfx12(1,x,1,y,c,0)", "VECTOR(i32,2)", [I8; 2]),
        (&[Gfx1201], "wmma_f32_16x16x16_fp8_bf8_w32_gfx12(x,y,c)", "VECTOR(i32,2)", [F8E4M3, F8E5M2]),
        (&[Gfx1250], "wmma_f32_16x16x4_f32(0,x,0,y,0,c,0,0)", "VECTOR(f32,2)", [F32; 2]),
        (&[Gfx1250], "wmma_f32_16x16x32_f16(0,x,0,y,0,c,0,0)", "VECTOR(f16,16)", [F16; 2]),
        (&[Gfx1250], "wmma_i32_16x16x64_iu8(1,x,1,y,c,0,0)", "VECTOR(i32,8)", [I8; 2]),
        (&[Gfx1250], "wmma_f32_16x16x64_bf8_fp8(x,y,0,c,0,0)", "VECTOR(i32,8)", [F8E5M2, F8E4M3]),
        (&[Gfx1250], "wmma_f32_16x16x128_fp8_fp8(x,y,0,c,0,0)", "VECTOR(i32,16)", [F8E4M3; 2]),
        (&[Gfx1250], "wmma_f32_16x16x128_f8f6f4(0,x,1,y,0,c)", "VECTOR(i32,16)", [F8E4M3, F8E5M2]),
    ];
    let rows = table.into_iter();
    rows.flat_map(|(targets, call, fragment, inputs)| {
        targets.iter().map(move |&target| Builtin { target, call, fragment, inputs })
    })
    .collect()
}

impl Builtin {
    /// A product of small integers on 2 x 2 workgroups, three instructions deep.
    pub fn gemm(&self) -> Capture {
        let shape = self.call.split('_').find(|part| part.contains('x')).unwrap();
        let extents: Vec<usize> = shape
            .split(|c: char| !c.is_ascii_digit())
            .take(3)
            .map(|extent| extent.parse().unwrap())
            .collect();
        let (size, depth) = (extents[0], extents[2]);
        let (n, k) = (4 * size, 3 * depth);
        let mut random = fastrand::Rng::with_seed(1);
        let [a, b] = [(); 2].map(|()| (0..n * k).map(|_| random.i32(-4..=4)).collect::<Vec<_>>());
        let d: Vec<i32> = (0..n * n)
            .map(|index| (0..k).map(|step| a[index / n * k + step] * b[index % n * k + step]).sum())
            .collect();
        let (sum, dtype) = match self.inputs[0] {
            Dtype::F64 => ("f64", Dtype::F64),
            Dtype::I8 => ("i32", Dtype::I32),
            _ => ("f32", Dtype::F32),
        };
        let element = format!("ELEMENT=u{}", 8 * self.inputs[0].size());
        let instruction = format!("MMA(x,y,c)=__builtin_amdgcn_{}", self.call);
        let defines = [
            format!("SIZE={size}"),
            format!("DEPTH={depth}"),
            format!("SUM={sum}"),
            format!("FRAGMENT={}", self.fragment),
            element,
            instruction,
        ];
        CKernel {
            file: "matrix.c",
            defines: &defines,
            grid: [2, 2],
            block: 4 * self.target.wave_size() as u32,
            inputs: &[&encode(&a, self.inputs[0]), &encode(&b, self.inputs[1])],
            expected: (dtype, &encode(&d, dtype)),
            scalars: &[n as u32, k as u32],
        }
        .capture(self.target)
    }
}

/// Small integers as the bytes of `dtype`.
pub fn encode(values: &[i32], dtype: Dtype) -> Vec<u8> {
    let bits = |value: i32| -> u64 {
        match dtype {
            Dtype::F64 => f64::from(value).to_bits(),
            Dtype::F32 => (value as f32).to_bits().into(),
            Dtype::F16 => f16::from_f32(value as f32).to_bits().into(),
            Dtype::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            Dtype::I32 | Dtype::I8 | Dtype::U8 => value as u64,
            Dtype::F8E4M3 => Fp8::E4M3.encode(value as f32).into(),
            Dtype::F8E5M2 => Fp8::E5M2.encode(value as f32).into(),
            Dtype::F8E4M3Fnuz => Fp8::E4M3Fnuz.encode(value as f32).into(),
            Dtype::F8E5M2Fnuz => Fp8::E5M2Fnuz.encode(value as f32).into(),
            _ => unimplemented!("no foreign kernel takes {dtype:?}"),
        }
    };
    values
        .iter()
        .flat_map(|&value| bits(value).to_le_bytes().into_iter().take(dtype.size()))
        .collect()
}

/// The captures that `tools/peers/triton_peers.py` writes, by name. They are compiled on first use.
pub fn triton_captures() -> Vec<(String, Capture)> {
    crate::output_of(Command::new(crate::root().join(".ci/setup")).arg("peers"));
    let entries = crate::root().join("target/tools/peers").read_dir().unwrap();
    let mut paths: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    paths.sort();
    paths
        .iter()
        .map(|path| {
            (path.file_name().unwrap().to_string_lossy().into_owned(), Capture::load(path).unwrap())
        })
        .collect()
}
