//! Leaves out the bounds of a walk that exclude no position, so that later passes see a whole walk.

use crate::ir::{Kernel, Op, Statement, visit_mut};

pub(crate) fn drop_idle_bounds(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    visit_mut(&mut body, &mut |statement| {
        if let Statement::Loop(inner) = statement
            && let Some(dim) = inner.dim()
        {
            inner.from.take_if(|from| kernel.constant(*from).is_some_and(|start| start <= 0.0));
            inner.until.take_if(|until| kernel[*until].op == Op::Extent(dim));
        }
    });
    kernel.body = body;
}

#[cfg(test)]
mod tests {
    use crate::rewrite::simplify;
    use crate::testing::{body_of, gemm_function, parse};

    fn after(bounds: &str) -> String {
        let function = gemm_function("acc += dot::<K>(a, b);");
        let (kernel, _) = parse("", &function.replace("tiles()", &format!("tiles(){bounds}")));
        let mut kernel = simplify(&kernel);
        super::drop_idle_bounds(&mut kernel);
        body_of(&simplify(&kernel))
    }

    #[test]
    fn only_bounds_that_exclude_nothing_go() {
        assert_eq!(after(".from(0).until(K::extent())"), after(""));
        assert_ne!(after(".from(1)"), after(""));
        assert_ne!(after(".until(M::extent())"), after(""));
    }
}
