//! Runs passes over one function, and does all that goes with each: the verifier, the dump and the debugger's step.

use crate::analysis::Analyses;
use crate::error::{Error, Result};
use crate::ir::{Edition, Function, verify};
use crate::limits;

/// Is shown the function after each pass, by the pass's name.
pub type Observer<'o> = &'o mut dyn FnMut(&'static str, &Function);

/// A pass's name, and a call of it.
pub struct Pass<F>(pub &'static str, pub F);

/// `pass!(lockstep(analyses, aliasing))` stands for `lockstep(function, analyses, aliasing)`, under that name.
macro_rules! pass {
    ($name:ident(analyses $(, $argument:expr)*)) => {
        Pass(stringify!($name), |function: &mut Function, analyses: &Analyses| $name(function, analyses $(, $argument)*))
    };
    ($name:ident($($argument:expr),*)) => {
        Pass(stringify!($name), |function: &mut Function, _: &Analyses| $name(function $(, $argument)*))
    };
}
pub(super) use pass;

#[cfg(test)]
type Damage = fn(&mut Function);

#[cfg(test)]
thread_local! {
    /// Makes a pass wrong, for the tests of verifying: the pass's name, and what it does wrong.
    pub static WRONG_PASS: std::cell::Cell<Option<(&'static str, Damage)>> = const { std::cell::Cell::new(None) };
}

pub struct Pipeline<'o> {
    pub function: Function,
    analyses: Analyses,
    /// The passes that have tidied the function since it last changed, and its edition then.
    tidied_by: Vec<&'static str>,
    tidied_edition: Edition,
    observer: Observer<'o>,
}

impl<'o> Pipeline<'o> {
    pub fn new(function: Function, observer: Observer<'o>) -> Self {
        let tidied_edition = function.edition();
        Self { function, analyses: Analyses::default(), tidied_by: Vec::new(), tidied_edition, observer }
    }

    pub fn run<T>(&mut self, Pass(name, pass): Pass<impl FnOnce(&mut Function, &Analyses) -> T>) -> Result<T> {
        let result = tracing::debug_span!("pass", name).in_scope(|| pass(&mut self.function, &self.analyses));
        #[cfg(test)]
        if let Some((_, damage)) = WRONG_PASS.get().filter(|wrong| wrong.0 == name) {
            damage(&mut self.function);
        }
        self.show(name)?;
        Ok(result)
    }

    /// Runs a pass that only improves the function, unless nothing has changed since it last did.
    pub fn tidy(&mut self, pass: Pass<impl FnOnce(&mut Function, &Analyses)>) -> Result<()> {
        let name = pass.0;
        if self.function.edition() == self.tidied_edition && self.tidied_by.contains(&name) {
            return Ok(());
        }
        self.run(pass)?;
        if self.function.edition() != self.tidied_edition {
            self.tidied_edition = self.function.edition();
            self.tidied_by.clear();
        }
        self.tidied_by.push(name);
        Ok(())
    }

    /// Checks the function, and shows it as the result of a phase.
    pub fn show(&mut self, phase: &'static str) -> Result<()> {
        limits::VALUES.check(self.function.value_count())?;
        (self.observer)(phase, &self.function);
        tracing::trace!("after {phase}:\n{:#}", self.function);
        if cfg!(debug_assertions) {
            verify::verify(&self.function).map_err(|detail| Error::Internal { phase, detail })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::parse::parse;
    use crate::passes::{dead_code, simplify};

    #[test]
    fn a_pass_is_skipped_until_the_function_changes() {
        let function = parse("%u = input.b32 [user_data] \n return").unwrap();
        let mut names = Vec::new();
        let mut observer = |name, _: &Function| names.push(name);
        let mut pipeline = Pipeline::new(function, &mut observer);
        for _ in 0..3 {
            pipeline.tidy(pass!(simplify(analyses))).unwrap();
            pipeline.tidy(pass!(dead_code())).unwrap();
        }
        // Only the first `dead_code` changes anything.
        assert_eq!(names, ["simplify", "dead_code", "simplify"]);
    }
}
