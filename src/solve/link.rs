//! Building a solver's program from its WGSL and a kernel.

use crate::front::wgsl::{self, Library, Linker, Part};
use crate::ir::{Builder, Place, Program};
use crate::kernel::compile::{self, Definition, Derivative, Form, Functions};
use crate::kernel::job::Job;
use crate::kernel::{Math, Result};
use crate::opt;

const COMMON: &str = include_str!("../../shaders/solve/common.wgsl");
pub const TRUST: &str = include_str!("../../shaders/solve/trust.wgsl");

/// A solver's shaders after `common.wgsl`, with their consts set.
pub fn library(sources: &[&str], consts: &[(&str, usize)], form: Form) -> Library {
    let define = |source: String, &(name, value): &(&str, usize)| {
        wgsl::define(&source, name, &value.to_string()).expect("the solver has the const")
    };
    Library::generic(&consts.iter().fold([&[COMMON], sources].concat().concat(), define), form.precision)
}

/// A derivative of a kernel, ready to be inlined into a solver. Its math functions are expanded with the solver's.
pub fn model(definition: &Definition, derivative: &Derivative, form: Form) -> Result<Program> {
    compile::expanded(&definition.derived(derivative, form)?.program, form.careful, Functions::Reference, false)
}

/// The job that runs a function of a solver's shader. `linker` makes what replaces its placeholders, for each form.
pub fn job<L: Linker>(
    library: std::sync::Arc<Library>,
    function: &'static str,
    form: Form,
    math: Math,
    linker: impl Fn(Form) -> Result<L> + Send + Sync + 'static,
) -> Result<Job> {
    let build = move |form: Form| {
        let linked = library.kernel(function, form.careful, &mut linker(form)?)?.program;
        Ok(opt::optimize_if_clear(linked))
    };
    Ok(Job::new(build(form)?, form, math, Box::new(build)))
}

/// Fresh memory for each output of a model.
pub fn outputs_of(b: &mut Builder, model: &Program) -> Vec<Place> {
    model.outputs.iter().map(|port| Part::alloc(b, b.depth(), port.ty, port.width()).place()).collect()
}
