//! A dot that is no product of two matrices becomes a sum of products, so later passes have one kind.

use crate::ir::{Binary, Kernel, Op, Reduce, ValueId};

pub(crate) fn dots_to_sums(kernel: &mut Kernel) {
    for id in kernel.value_ids() {
        let Op::Dot(dim, x, y) = kernel[id].op else { continue };
        if [id, x, y].iter().any(|&tile| kernel[tile].dims.len() < 2) {
            let [x, y] = [x, y].map(|operand| widened(kernel, operand, id));
            let products = kernel.add(Op::Binary(Binary::Mul, x, y), kernel[id].element, id);
            kernel.values[id.0].op = Op::Reduce(Reduce::Sum, dim, products);
        }
    }
}

fn widened(kernel: &mut Kernel, operand: ValueId, dot: ValueId) -> ValueId {
    let Op::Scaled(x, scale) = kernel[operand].op else {
        return kernel.add(Op::Cast(operand), kernel[dot].element, dot);
    };
    let [x, scale] = [x, scale].map(|factor| widened(kernel, factor, dot));
    kernel.binary(Binary::Mul, x, scale)
}

#[cfg(test)]
mod tests {
    use crate::testing::{body_of, gemm_with};

    #[test]
    fn only_products_of_matrices_stay_dots() {
        let mut kernel = gemm_with("acc += dot::<K>(a, b) + dot::<K>(a, a);");
        super::dots_to_sums(&mut kernel);
        let text = body_of(&crate::rewrite::simplify(&kernel));
        assert_eq!([text.matches("dot<K>").count(), text.matches("sum_over<K>").count()], [1, 1]);
    }
}
