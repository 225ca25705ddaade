//! The methods of a tensor.

use super::stores::Store;
use super::term::{Placed, Term, View};
use super::{Builder, builtin};
use crate::names::{self, text};
use crate::place::{Place, fail};
use kernel_dsl_compiler::ir::{Op, Param, ParamKind, Statement};
use syn::{GenericArgument, Result};

impl<'a> Builder<'a, '_> {
    pub(super) fn view_method(
        &mut self,
        view: View,
        call: &'a syn::ExprMethodCall,
        given: &[&'a GenericArgument],
        place: Place,
    ) -> Result<Term> {
        let method = text(&call.method);
        if builtin::is_elementwise(&method) {
            self.as_operand(&Term::View(view.clone()).at((&call.receiver).into()))?;
        }
        names::position("method", &call.method, &["load", "store"])?;
        if !given.is_empty() {
            return fail(&call.turbofish, "this takes no types");
        }
        let arguments = self.arguments(&call.args)?;
        let Param { name, element, dims, kind } = self.kernel[view.tensor].clone();
        if method == "load" {
            self.check_positions(&view, &arguments, place)?;
            return Ok(self.emit(Op::Load(view.tensor), element, dims, place).into());
        }
        if kind != ParamKind::Output {
            return fail(
                &call.receiver,
                format!("`{name}` is an input; declare it `&mut Tensor<..>`"),
            );
        }
        let Some((stored, _)) = arguments.split_last() else {
            return fail(&call.method, format!("`store` is called as in `{name}.store(x)`"));
        };
        if arguments.len() > 1 {
            return fail(&call.method, format!("`store` is called as in `{name}.store(x)`"));
        }
        let operand = self.as_operand(stored)?;
        let value = self.fitted(operand, element, &dims, &format!("`{name}`"))?;
        self.statements.push(Statement::Store { tensor: view.tensor, value, line: place.line() });
        self.stores.push(Store { tensor: view.tensor, value, place: operand.place });
        Ok(Term::nothing())
    }

    /// Checks that an access names each loop that walks one of the tensor's dimensions.
    fn check_positions(&mut self, view: &View, positions: &[Placed], place: Place) -> Result<()> {
        let Param { name, dims, .. } = self.kernel[view.tensor].clone();
        let mut given = Vec::new();
        for position in positions {
            let Term::Position(dim) = position.term else {
                return fail(
                    position.place,
                    "`load` takes the variables of `for k in K::tiles()` loops",
                );
            };
            let walked = &self.kernel[dim].name;
            if !dims.contains(&dim) {
                let shape = self.shape(&dims);
                return fail(
                    position.place,
                    format!("this walks `{walked}`, but `{name}` is `{shape}`"),
                );
            }
            if given.contains(&dim) {
                return fail(
                    position.place,
                    format!("the position along `{walked}` is given twice"),
                );
            }
            given.push(dim);
        }
        self.note_use(&dims, place);
        match dims.iter().find(|&&dim| self.is_in_loop_over(dim) && !given.contains(&dim)) {
            Some(&dim) => fail(
                place,
                format!(
                    "`{name}` has `{}`, so pass the variable of the loop over it",
                    self.kernel[dim].name
                ),
            ),
            None => Ok(()),
        }
    }
}
