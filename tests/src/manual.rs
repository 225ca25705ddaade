//! The manual's Rust runs as printed, as doc tests. That of `language.md` runs with `gemm_kernel`'s.

macro_rules! pages {
    ($($page:ident)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*

        #[test]
        fn no_page_with_rust_is_left_out() {
            for entry in std::fs::read_dir(crate::root().join("docs")).unwrap() {
                let path = entry.unwrap().path();
                let has_rust = std::fs::read_to_string(&path).is_ok_and(|text| text.contains("```rust\n"));
                let page = path.file_stem().unwrap().to_str().unwrap();
                assert!(!has_rust || ["language", $(stringify!($page)),*].contains(&page), "{page}");
            }
        }
    };
}

pages!(architecture dma families fast gallery gpu tutorial);

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
