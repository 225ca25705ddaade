//! LLVM's wait and hazard passes add nothing to our kernels. The random programs are judged too.

use kernel_dsl::{Instances, Source, Target};
use kernel_dsl_tests::judge::additions;
use kernel_dsl_tests::{ONE_MEMBER, example, root};

/// The assembly of the kernel for large problems, if the target has what it needs.
fn assembly(source: &Source, target: Target) -> Option<String> {
    let compiled = source.on(target).with(ONE_MEMBER).and_then(|source| source.compile());
    if let Err(error) = &compiled {
        assert!(!error.to_string().contains("internal error"), "{error}");
    }
    Some(compiled.ok()?.compiled(target).unwrap().asm.to_string())
}

/// Judges the kernels in a folder, each on every `step`th target, and returns how many there were.
fn judge_folder(folder: &str, step: usize) -> usize {
    let mut paths: Vec<_> = std::fs::read_dir(root().join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    let (mut kernels, mut turn) = (Vec::new(), 0);
    for path in paths {
        let text = std::fs::read_to_string(&path).unwrap();
        let declarations = text.split("#[gemm_kernel").skip(1);
        for name in
            declarations.filter_map(|rest| rest.split_once("fn ")?.1.split(['<', '(']).next())
        {
            let Ok(instances) = Instances::read(&path, Some(name)) else { continue };
            turn += 1;
            for &target in Target::ALL.iter().skip(turn % step).step_by(step) {
                let found = assembly(
                    &instances.first_for(target).unwrap_or_else(|_| instances.first()),
                    target,
                );
                kernels.extend(found.map(|assembly| (format!("{turn}-{name}-{target}"), assembly)));
            }
        }
    }
    assert_eq!(additions(&kernels), "");
    kernels.len()
}

#[test]
fn it_adds_nothing_to_the_examples() {
    assert!(judge_folder("examples/src", 1) > 40);
}

#[test]
fn it_adds_nothing_to_the_test_programs() {
    assert!(judge_folder("tests/programs", 3) > 50);
}

#[test]
fn it_misses_a_wait_or_a_no_op_that_is_taken_out() {
    let source = example("attention", "attention");
    let mut spoilt = Vec::new();
    for &target in Target::ALL {
        let assembly = assembly(&source, target).unwrap();
        for padding in ["s_wait", "s_nop", "v_nop"]
            .into_iter()
            .filter(|name| assembly.matches(name).count() > 1)
        {
            let without = assembly.replace(&format!("\t{padding}"), "\t; ");
            spoilt.push((format!("{target}-{padding}"), without));
        }
    }
    let found = additions(&spoilt);
    assert!(spoilt.len() >= 9 && !found.contains("cannot be judged"), "{found}");
    spoilt.iter().for_each(|(name, _)| assert!(found.contains(name), "{name}"));
}
