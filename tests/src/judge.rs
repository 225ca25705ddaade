//! LLVM's own wait and hazard passes, as a second judge of finished assembly.

use crate::{output_of, root};
use std::process::Command;

/// What LLVM adds to these kernels, a line for each addition. Each kernel comes with its name.
pub fn additions(kernels: &[(String, String)]) -> String {
    if kernels.is_empty() {
        return String::new();
    }
    output_of(Command::new(root().join(".ci/setup")).arg("judge"));
    let folder = tempfile::tempdir().unwrap();
    for (name, assembly) in kernels {
        std::fs::write(folder.path().join(name), assembly).unwrap();
    }
    let mut judge = Command::new(root().join("tools/llvm_judge/judge.py"));
    let output = judge.current_dir(&folder).args(kernels.iter().map(|kernel| &kernel.0)).output();
    let output = output.expect("python3 runs; see .ci/setup");
    let found = String::from_utf8(output.stdout).unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.success(), found.is_empty(), "{errors}");
    found
}
