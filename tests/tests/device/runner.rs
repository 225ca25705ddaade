//! A kernel on one device, with the options left to the compiler.

use kernel_dsl::{Argument, Device, Instances, Kernel, Source};
use kernel_dsl_tests::root;

pub struct Runner {
    pub device: Device,
    kernel: Kernel,
}

impl Runner {
    pub fn from_text(device: &Device, function: &str) -> Self {
        Self { device: device.clone(), kernel: crate::from_text(device, function) }
    }

    /// The first instance that the device has, of a kernel in one of the examples' files.
    pub fn example(device: &Device, file: &str, kernel: &str) -> Self {
        Self::example_with(device, file, kernel, "")
    }

    pub fn example_with(device: &Device, file: &str, kernel: &str, options: &str) -> Self {
        let instances =
            Instances::read(root().join(format!("examples/src/{file}.rs")), Some(kernel));
        let source: Source = instances.unwrap().first_for(device.target()).unwrap();
        Self { device: device.clone(), kernel: crate::compile(device, &source, options) }
    }

    /// Launches it, and compares it with the interpreter.
    #[track_caller]
    pub fn run(&self, arguments: &[Argument]) {
        let verdict = self.kernel.verify(&self.device, arguments);
        assert!(verdict.is_ok(), "{:?}, {}: {verdict:?}", self.device, self.kernel.name());
    }

    /// Only launches it, on buffers that are too large to interpret.
    #[track_caller]
    pub fn launch(&self, arguments: &[Argument]) {
        let verdict = self.kernel.launch(&self.device, arguments);
        assert!(verdict.is_ok(), "{:?}, {}: {verdict:?}", self.device, self.kernel.name());
    }

    pub fn refusal(&self, arguments: &[Argument]) -> String {
        self.kernel.launch(&self.device, arguments).unwrap_err().to_string()
    }
}
