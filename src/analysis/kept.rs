//! The analyses that several passes need. Each is made when it is first asked for, and kept while it holds.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Convergence, Loops, Uniformity};
use crate::ir::{Dominators, Edition, Function};

/// Belongs to one function. A pass that is halfway through a change must not ask.
#[derive(Default)]
pub struct Analyses {
    dominators: Kept<u64, Dominators>,
    loops: Kept<u64, Loops>,
    uniformity: Kept<Edition, Uniformity>,
    convergence: Kept<Edition, Convergence>,
}

impl Analyses {
    pub fn dominators(&self, function: &Function) -> Rc<Dominators> {
        self.dominators.get(function.edition().graph, || Dominators::new(function))
    }

    pub fn loops(&self, function: &Function) -> Rc<Loops> {
        self.loops.get(function.edition().graph, || Loops::new(function))
    }

    pub fn uniformity(&self, function: &Function) -> Rc<Uniformity> {
        self.uniformity.get(function.edition(), || Uniformity::new(function))
    }

    pub fn convergence(&self, function: &Function) -> Rc<Convergence> {
        self.convergence.get(function.edition(), || Convergence::new(function, &self.loops(function)))
    }
}

/// An analysis, and the edition of the function that it describes.
struct Kept<E, T>(RefCell<Option<(E, Rc<T>)>>);

impl<E, T> Default for Kept<E, T> {
    fn default() -> Self {
        Self(RefCell::new(None))
    }
}

impl<E: PartialEq, T: PartialEq> Kept<E, T> {
    fn get(&self, edition: E, analyse: impl Fn() -> T) -> Rc<T> {
        let analysis = match self.0.take() {
            Some((described, analysis)) if described == edition => {
                debug_assert!(*analysis == analyse(), "the function has changed, and its edition has not");
                analysis
            }
            _ => Rc::new(analyse()),
        };
        self.0.replace(Some((edition, Rc::clone(&analysis))));
        analysis
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::parse::parse;
    use crate::ir::{Block, Op};

    #[test]
    fn an_analysis_is_kept_until_what_it_describes_changes() {
        let text =
            "%u = input.b32 [user_data] \n %c = eq.bool %u, 0 \n branch %c, a, b \n a: \n return \n b: \n return";
        let mut function = parse(text).unwrap();
        let analyses = Analyses::default();
        let dominators = analyses.dominators(&function);
        let uniformity = analyses.uniformity(&function);
        assert!(Rc::ptr_eq(&uniformity, &analyses.uniformity(&function)));

        let comparison = function.values().find(|&value| function.op(value) == Op::Eq).unwrap();
        function.args_mut(comparison).swap(0, 1);
        assert!(!Rc::ptr_eq(&uniformity, &analyses.uniformity(&function)));
        assert!(Rc::ptr_eq(&dominators, &analyses.dominators(&function)));

        function.make_jump(Block(0), Block(1));
        function.reorder_blocks();
        assert!(!Rc::ptr_eq(&dominators, &analyses.dominators(&function)));
    }
}
