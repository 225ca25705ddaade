//! Reading kernels out of files.

use crate::case;
use kernel_dsl::Source;
use kernel_dsl_tests::root;

fn read(file: &str, kernel: Option<&str>) -> kernel_dsl::Result<Source> {
    Source::read(root().join(format!("tests/tests/cases/kernels/{file}.rs")), kernel)
}

#[test]
fn cfg_inside_a_kernel_is_refused_wherever_it_stands() {
    assert!(read("cfg", None).unwrap_err().to_string().contains("`cfg` applies only"));
    let text = "#[kernels] mod m {
        @ const C: f32 = 1.0;
        @ struct S { @ a: f32 }
        @ impl S { @ fn get(self, @ b: f32) -> f32 { @ let c = b; self.a + c } }
        #[gemm_kernel(target = gfx942)]
        fn k<@ N>(@ y: &mut Tensor<f32, (N,)>) {
            @ { y.store(0.0); }
            @ if C > 0.0 { y.store(dbg!(max(@ 1.0, S { @ a: C }.get(2.0)))); }
            @ for _ in 0..2 {}
        }
    }";
    assert!(Source::parse(&text.replace('@', "#[allow(unused)]")).is_ok());
    for (at, _) in text.match_indices('@') {
        for attribute in ["#[cfg(any())]", "#[cfg_attr(all(), cfg(any()))]"] {
            let marked = format!("{}{attribute}{}", &text[..at], &text[at..]).replace('@', "");
            let error = Source::parse(&marked).unwrap_err().to_string();
            assert!(error.contains("`cfg` applies only"), "{error}");
        }
    }
}

#[test]
fn nothing_else_in_a_file_gets_a_kernel_refused() {
    assert_eq!(case("many_ifs").kernel.name, "mm");
    assert!(read("neighbour", Some("good")).is_ok());
    assert!(read("neighbour", Some("bad")).unwrap_err().to_string().contains("`String`"));

    let kernel =
        "#[gemm_kernel(target = gfx942)] fn k<N>(y: &mut Tensor<f32, (N,)>) { y.store(1.0); }";
    let neighbours = [
        format!("fn long() -> i32 {{ 1 {} }}", "+ 1".repeat(5000)),
        format!("const DEEP: i32 = {}1{};", "(".repeat(5000), ")".repeat(5000)),
        format!("macro_rules! write {{ () => {{ {kernel} }} }}"),
        "fn unfinished() { let = ; }".into(),
    ];
    for neighbour in neighbours {
        assert!(
            Source::parse(&format!("{neighbour}\nmod inner {{ {kernel} }}\n{neighbour}")).is_ok()
        );
    }
}

#[test]
fn a_kernel_may_have_many_branches_in_a_row() {
    let branches = "if s == 1.0 && s != 4.0 { y.store(s); }".repeat(100);
    let text = format!(
        "#[gemm_kernel(target = gfx942)] fn k<N>(s: f32, y: &mut Tensor<f32, (N,)>) {{ {branches} }}"
    );
    assert_eq!(Source::parse(&text).unwrap().kernel.stores().len(), 100);
}
