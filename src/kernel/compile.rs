//! The order of the passes, from a kernel's source to a program that a back end can run.

use std::sync::Arc;

use super::effort::operations;
use super::error::{Error, Result, Text, refuse, suggest};
use super::options::Of;
use crate::ad::{self, Mode, Request};
use crate::front::wgsl::{Keep, Wgsl};
use crate::front::{self, Fallback, Lowered, SourceError};
use crate::ir::{Builder, Custom, Inst, Op, Place, Port, Precision, Program, Storage, Ty};
use crate::opt::{self, Expansion, Literal};

/// The name in `wrt` for every float literal.
const LITERALS: &str = "literals";
const MAX_ORDER: usize = 64;
/// The most named arrays that a derivative may add.
const MAX_ARRAYS: usize = 65_536;

/// Runs a compiler stage on a stack that is deep enough for any source within the limits.
pub fn deep<T>(stage: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 20, 512 << 20, stage)
}

pub enum Source {
    Wgsl(Box<Wgsl>),
    /// A formula or a traced kernel, in `f64` and with its literals and notes.
    Recorded(Lowered),
    Derivative(super::Kernel, Derivative),
}

/// What to take of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Derivative {
    pub of: Of,
    pub wrt: Vec<String>,
    pub mode: Mode,
}

/// Which variant of a program to build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub precision: Precision,
    /// The *careful* form has the zero-times-infinity guards and every path of the math functions, and gives exact
    /// statuses. The *quick* form has none of that, and marks the evaluations that need it. Most need none.
    pub careful: bool,
    pub max_steps: u32,
}

/// How an executable program computes math functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Functions {
    /// All by `shaders/`.
    Library,
    /// The same, for the lane interpreter, which has an instruction for a guarded product.
    Lanes,
    /// By the GPU's built-ins where it has them.
    Builtins,
    /// All by the reference interpreter.
    Reference,
    /// By functions that are written beside the program, as are guarded products.
    Called,
}

fn within_limit(program: Program) -> Result<Program> {
    if program.values().len() > Program::MAX_VALUES {
        let limit = Program::MAX_VALUES;
        refuse!(
            "the compiled kernel would have over {limit} operations; use loops, fewer inputs in wrt, or a lower order"
        );
    }
    Ok(program)
}

/// Runs a pass on a program, and on its custom functions and rules.
fn throughout(mut program: Program, pass: fn(Program) -> Program) -> Program {
    let custom =
        |it: &Custom| Custom { function: pass(it.function.clone()), rule: pass(it.rule.clone()), ..it.clone() };
    program.customs = program.customs.iter().map(custom).collect();
    pass(program)
}

/// A source, and the text to show in messages about it.
pub struct Definition {
    pub source: Source,
    pub text: Text,
}

impl Definition {
    /// The kernel as its front end gives it, with each literal replaced by what `wrap` builds, if that is given.
    pub fn lower(&self, precision: Precision, notes: bool, wrap: Option<opt::Wrap>) -> Result<Lowered> {
        let lowered = match &self.source {
            Source::Wgsl(wgsl) => {
                let keep = Keep { literals: wrap.is_some(), notes };
                let lowered = wgsl.lower(precision, keep, true).map_err(|error| self.text.error(error))?;
                if wrap.is_none() {
                    return Ok(lowered);
                }
                &{ lowered }
            }
            Source::Recorded(lowered) => lowered,
            Source::Derivative(..) => refuse!("a kernel's derivative has no source of its own; use the kernel itself"),
        };
        let mut constant = |b: &mut Builder, literal: Literal| b.float(literal.value);
        let program = opt::wrap_literals(
            &lowered.program,
            precision,
            notes,
            match wrap {
                Some(wrap) => wrap,
                None => &mut constant,
            },
        );
        Ok(Lowered { program, fallbacks: lowered.fallbacks.clone() })
    }

    /// Each literal plus an input `literal.LINE:COLUMN` that is 0. A host language may give several literals one place;
    /// the later ones then end in `.2`, `.3` and so on.
    fn lower_with_literal_inputs(&self, precision: Precision) -> Result<Lowered> {
        let (mut seen, mut names) = (rustc_hash::FxHashMap::default(), Vec::new());
        let mut wrap = |b: &mut Builder, Literal { value, line, column }: Literal| {
            let count = *seen.entry((line, column)).and_modify(|count| *count += 1).or_insert(1);
            let name = format!("literal.{line}:{column}{}", if count > 1 { format!(".{count}") } else { "".into() });
            let input = b.input(Port { shared: true, ..Port::new(&name, Ty::Float, &[]) });
            names.push(name);
            let (value, change) = (b.float(value), b.load_at(input, 0));
            b.add(value, change)
        };
        let mut lowered = self.lower(precision, false, Some(&mut wrap))?;
        lowered.fallbacks.extend(names.into_iter().map(|name| (name, Fallback::Value(0.0))));
        Ok(lowered)
    }

    /// The kernel, optimized and with its loops bounded: ready to be differentiated or linked.
    pub fn prepared(&self, form: Form, literals: bool) -> Result<Lowered> {
        let lowered = match &self.source {
            Source::Derivative(kernel, derivative) if !literals => {
                let mut lowered = kernel.definition().derived(derivative, form)?;
                lowered.program = opt::optimize(as_result(&lowered.program, derivative.of));
                return Ok(lowered);
            }
            _ if literals => self.lower_with_literal_inputs(form.precision)?,
            Source::Wgsl(wgsl) => {
                wgsl.lower(form.precision, Keep::default(), form.careful).map_err(|error| self.text.error(error))?
            }
            _ => self.lower(form.precision, false, None)?,
        };
        let bounded = opt::limit_steps(throughout(lowered.program, opt::tidy_source), form.max_steps);
        Ok(Lowered { program: throughout(bounded, opt::optimize), ..lowered })
    }

    /// The kernel with the outputs, and any further inputs, of a derivative.
    pub fn derived(&self, derivative: &Derivative, form: Form) -> Result<Lowered> {
        let &Derivative { of, ref wrt, mode } = derivative;
        let Lowered { mut program, mut fallbacks } =
            self.prepared(form, of != Of::Eval && wrt.iter().any(|it| it == LITERALS))?;
        if of == Of::Eval {
            return Ok(Lowered { program, fallbacks });
        }
        let inputs = self.chosen(&program, wrt)?;
        let along = |input: &str| format!("along.{input}");
        let renamed = |from: &'static str, to: &'static str| move |name: &str| name.replacen(from, to, 1);
        let paired = |from, to| move |output: &str, input: &str| format!("{}.{input}", renamed(from, to)(output));

        let jacobians = match of {
            Of::Hessian => 2,
            Of::Grad | Of::Hvp => 1,
            _ => 0,
        };
        let arrays = inputs.len().saturating_pow(jacobians).saturating_mul(program.outputs.len());
        if arrays > MAX_ARRAYS {
            refuse!("there would be {arrays} named results, over {MAX_ARRAYS}; gather inputs into arrays, or use wrt");
        }

        // Each stage differentiates the outputs that the one before it added.
        let (mut first_output, order) = (0, if let Of::Taylor(order) = of { order } else { 1 });
        let mut stage = |transform: &dyn Fn(&Request) -> Program| {
            let outputs: Vec<usize> = (first_output..program.outputs.len()).collect();
            first_output = program.outputs.len();
            if form.careful && order > 0 {
                let request = Request { program: &program, inputs: &inputs, outputs: &outputs };
                program = opt::tidy(within_limit(ad::mark_singular(&request, order))?);
            }
            program = opt::optimize(within_limit(transform(&Request {
                program: &program,
                inputs: &inputs,
                outputs: &outputs,
            }))?);
            Ok::<(), Error>(())
        };
        if matches!(of, Of::Grad | Of::Hessian | Of::Hvp) {
            stage(&|it| match *ad::modes(it, mode) {
                [only] => ad::jacobian(it, only, paired("value", "grad")),
                ref both => {
                    let built = both.iter().map(|&mode| opt::optimize(ad::jacobian(it, mode, paired("value", "grad"))));
                    built.min_by_key(|it| operations(it) as u64).expect("there is a mode")
                }
            })?;
        }
        match of {
            Of::Eval | Of::Grad => {}
            Of::Hessian => stage(&|it| ad::jacobian(it, Mode::Forward, paired("grad", "hessian")))?,
            Of::Hvp => stage(&|it| ad::jvp(it, along, renamed("grad", "hvp")))?,
            Of::Jvp => stage(&|it| ad::jvp(it, along, renamed("value", "jvp")))?,
            Of::Vjp => stage(&|it| ad::vjp(it, renamed("value", "cotangent"), |input| format!("grad.{input}")))?,
            Of::Taylor(order) if order > MAX_ORDER => refuse!("the order is {order}, and can be at most {MAX_ORDER}"),
            Of::Taylor(order) => stage(&|it| ad::taylor(it, order, along, renamed("value", "derivatives")))?,
        }
        if matches!(of, Of::Hvp | Of::Jvp | Of::Taylor(_)) {
            fallbacks.extend(inputs.iter().map(|&input| (along(&program.inputs[input].name), Fallback::Value(0.0))));
        }
        let mut names = rustc_hash::FxHashSet::default();
        if let Some(port) = program.inputs.iter().find(|port| !names.insert(&port.name)) {
            refuse!("this derivative needs an input named `{}`, and the kernel has one already", port.name);
        }
        if let Some(port) = program.outputs.iter().find(|port| port.width() > 1 << 28) {
            refuse!(
                "`{}` would have {} elements for each evaluation; differentiate by fewer inputs",
                port.name,
                port.width()
            );
        }
        Ok(Lowered { program, fallbacks })
    }

    /// The numbers of the input ports that `wrt` names.
    pub fn chosen(&self, program: &Program, wrt: &[String]) -> Result<Vec<usize>> {
        let ports = || program.inputs.iter().enumerate();
        let floats = || ports().filter(|(_, port)| port.ty == Ty::Float && !port.open);
        let mut chosen: Vec<usize> =
            floats().filter(|(_, port)| wrt.is_empty() && !port.shared).map(|it| it.0).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        for name in wrt {
            let prefix = format!("{}.", if name == LITERALS { "literal" } else { name });
            let named = |port: &Port| port.name == *name || port.name.starts_with(&prefix);
            let mut found: Vec<_> = floats().filter(|(_, port)| named(port)).collect();
            match ports().find(|(_, port)| named(port)) {
                _ if !found.is_empty() => {}
                None if name == LITERALS => refuse!("the kernel has no float literals to differentiate by"),
                None => refuse!(
                    "wrt names `{name}`, which is not an input; {}",
                    suggest(name, "float inputs", floats().map(|it| &it.1.name[..]))
                ),
                Some((_, port)) if port.open => {
                    refuse!("`{name}` needs a fixed length to be differentiated; give its array a size")
                }
                Some((_, port)) => refuse!("`{name}` is a {}, and only floats can be differentiated", port.ty),
            }
            if name == LITERALS {
                found.sort_by_cached_key(|(_, port)| {
                    port.name.split(['.', ':']).map(|it| it.parse::<u32>().ok()).collect::<Vec<_>>()
                });
            }
            chosen.extend(found.into_iter().map(|it| it.0).filter(|&at| seen.insert(at)));
        }
        if chosen.is_empty() {
            refuse!("the kernel has no float parameter to differentiate; name an override in wrt");
        }
        let bodies = program.customs.iter().flat_map(|it| [(it, &it.function), (it, &it.rule)]);
        for (Custom { name, span, .. }, function) in bodies {
            let port = |inst: &Inst| {
                function
                    .loaded(inst)
                    .and_then(|it| if let Storage::Input(port) = function[it].storage { Some(port) } else { None })
            };
            if let Some(&input) = chosen.iter().find(|&&input| function.has(|inst| port(inst) == Some(input))) {
                let input = &program.inputs[input].name;
                let message =
                    format!("the rule of `{name}` gives no slope by `{input}`; make that a parameter of `{name}`");
                return Err(self.text.error(SourceError::new(*span, message)));
            }
        }
        Ok(chosen)
    }
}

/// The program with only the outputs that its last derivative added, named as a kernel's result is.
fn as_result(program: &Program, of: Of) -> Program {
    let kind = match of {
        Of::Eval => "value",
        Of::Grad | Of::Vjp => "grad",
        Of::Hessian => "hessian",
        Of::Taylor(_) => "derivatives",
        Of::Jvp => "jvp",
        Of::Hvp => "hvp",
    };
    let single = program.outputs.iter().filter(|port| port.name.starts_with(kind)).count() == 1;
    let mut b = Builder::new(program.precision);
    b.set_customs(program.customs.clone());
    let inputs = b.inputs_like(&program.inputs);
    let place = |port: &Port| {
        let array = match port.name.strip_prefix(kind) {
            Some(rest) => b.output(Port { name: format!("value{}", if single { "" } else { rest }), ..port.clone() }),
            None => {
                let len = b.uint(port.width());
                b.alloc(port.ty, len)
            }
        };
        b.start(array)
    };
    let outputs: Vec<Place> = program.outputs.iter().map(place).collect();
    b.inline(program, &inputs, &outputs);
    b.finish(Vec::new())
}

/// Replaces calls, guarded products and math functions. What is left can be inlined into another program.
pub fn expanded(program: &Program, careful: bool, functions: Functions, reciprocals: bool) -> Result<Program> {
    let precision = program.precision;
    let library = |op: Op| -> Option<Arc<Program>> {
        let builtin = functions == Functions::Builtins && precision == Precision::F32 && crate::gpu::has_builtin(op);
        (!builtin && matches!(functions, Functions::Library | Functions::Lanes | Functions::Builtins))
            .then(|| front::math::function(op, precision, careful, opt::optimize))
    };
    let keeps_scale = functions == Functions::Called || (functions == Functions::Lanes && careful);
    within_limit(opt::expand(program, Expansion { guards: careful, keeps_scale, reciprocals, library: &library }))
}

/// A program for a back end. The careful form stands alone: it needs no second run, and blanks its outputs on a fault.
pub fn executable(program: &Program, careful: bool, functions: Functions, reciprocals: bool) -> Result<Program> {
    Ok(opt::lower_faults(&expanded(program, careful, functions, reciprocals && !careful)?, careful))
}
