//! Writing a kernel out as a shader.

use std::collections::BTreeMap;

use super::compile::{Functions, deep, expanded};
use super::error::{Error, Result, refuse};
use super::{Compiled, Kernel, Math, Of, Options, Status};
use crate::front::Fallback;
use crate::gpu::export::{self, ExportError, Language};
use crate::ir::{Array, Builder, Copier, Def, Inst, Op, Place, Port, Precision, Program, Rewrite, Scalar, Storage, Ty};
use crate::{gpu, opt};

/// What [`Kernel::emit`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A compute shader in WGSL.
    Wgsl,
    /// A compute shader in SPIR-V 1.0, as little-endian words.
    Spirv,
    /// A compute shader in the Metal Shading Language 2.0.
    Msl,
    /// A compute shader in HLSL, shader model 5.1.
    Hlsl,
    /// The program that those are made from, for people to read.
    Ir,
}

/// A program that needs no second run and no CPU behind it.
pub(super) struct Standalone {
    pub program: Program,
    /// The overrides that have a constant default.
    pub defaults: Vec<(String, f64)>,
}

impl Kernel {
    /// A compute shader that computes `of`, one evaluation for each thread. Text starts with a comment that gives its
    /// bindings, their layout and the status words; SPIR-V has the same as WGSL.
    ///
    /// ```
    /// use manygrad::{Kernel, Of, Options, Target};
    ///
    /// let shader = Kernel::formula("a * sin(x)")?.emit(Of::Grad, Target::Wgsl, &Options::default())?;
    /// assert!(String::from_utf8(shader).unwrap().contains("@compute"));
    /// # Ok::<(), manygrad::Error>(())
    /// ```
    pub fn emit(&self, of: Of, target: Target, options: &Options) -> Result<Vec<u8>> {
        let standalone = self.standalone(of, options, None)?;
        let language = match target {
            Target::Wgsl => Language::Wgsl,
            Target::Spirv => Language::Spirv,
            Target::Msl => Language::Msl,
            Target::Hlsl => Language::Hlsl,
            Target::Ir => return Ok(deep(|| standalone.program.to_string()).into_bytes()),
        };
        Ok(export::shader(&standalone.program, language, &standalone.notes())?)
    }

    /// A WGSL function that computes `of`, to paste into another shader. The gradient of `f` is `f_grad`. It takes the
    /// kernel's inputs and returns an `f_grad_result`, which has the results and a `status`.
    pub fn emit_functions(&self, of: Of, options: &Options) -> Result<String> {
        let mut standalone = self.standalone(of, options, Some(Functions::Called))?;
        let program = &standalone.program;
        let is_spare = |at: usize| program.inputs[at].shared && !reads(program, at);
        standalone.program = fixed(program, |at| is_spare(at).then(|| Scalar::of(program.inputs[at].ty, 0.0)));
        let kind = match of {
            Of::Eval => "eval",
            Of::Grad => "grad",
            Of::Hessian => "hessian",
            Of::Taylor(_) => "taylor",
            Of::Jvp => "jvp",
            Of::Vjp => "vjp",
            Of::Hvp => "hvp",
        };
        let helpers = deep(|| helpers(&standalone.program, options.math))?;
        Ok(export::functions(&standalone.program, &format!("{}_{kind}", self.name()), &helpers, &standalone.notes())?)
    }

    /// Math functions are computed as on any GPU, unless `functions` says otherwise.
    pub(super) fn standalone(&self, of: Of, options: &Options, functions: Option<Functions>) -> Result<Standalone> {
        if options.sum {
            refuse!("a shader gives a row for each evaluation and cannot sum them; leave out sum");
        }
        let Compiled { job, fallbacks } = &*self.compiled(of, options)?;
        let program = job.lowered(true, functions.unwrap_or(job.gpu_functions()), None)?;
        let fallback = |port: &Port| fallbacks.iter().find(|it| it.0 == port.name).map(|it| &it.1);

        // An override whose default is computed from others is told whether it was given. Here it always is.
        let is_flag = |at: usize| matches!(fallback(&program.inputs[at]), Some(Fallback::Given(_)));
        let is_flagged = |port: &Port| fallbacks.iter().any(|it| it.1 == Fallback::Given(port.name.clone()));
        let default = |port: &Port| match fallback(port) {
            Some(&Fallback::Value(number)) if !is_flagged(port) => Some((port.name.clone(), number)),
            _ => None,
        };
        let scalars = program.inputs.iter().filter(|port| port.shared && !port.open && port.shape.is_empty());
        let defaults = scalars.filter_map(default).collect();
        Ok(Standalone { program: fixed(&program, |at| is_flag(at).then_some(Scalar::Bool(true))), defaults })
    }
}

impl Standalone {
    /// Comments on the source's defaults and the status words, to which the writer may add more words.
    fn notes(&self) -> String {
        let defaults = self.defaults.iter().filter(|it| self.program.inputs.iter().any(|port| port.name == it.0));
        let defaults: String =
            defaults.map(|(name, number)| format!("The source sets {name:?} to {number}\n")).collect();
        let line = |status: &Status| match *status as u8 {
            code if status.is_fault() => format!("\n  {code} + 16 * source line: {status}, with NaN results"),
            code => format!("\n  {code}: {status}"),
        };
        let statuses: String = Status::ALL[..=Status::StepLimit as usize].iter().map(line).collect();
        format!("{defaults}Status words:{statuses}")
    }
}

impl From<ExportError> for Error {
    fn from(error: ExportError) -> Self {
        Self::Input(error.to_string())
    }
}

/// A body for each operation of the program that would take a reader several lines of WGSL to recognize.
fn helpers(program: &Program, math: Math) -> Result<Vec<(Op, Program)>> {
    let has_builtins = math == Math::Fast && program.precision == Precision::F32;
    let is_long = |op: Op| match op {
        Op::Scale | Op::IsFinite | Op::Min | Op::Max | Op::Ldexp => true,
        _ => op.is_library() && !(has_builtins && gpu::has_builtin(op)),
    };
    let mut used: Vec<(Op, Vec<Ty>)> = Vec::new();
    program.body.walk(&mut |inst| {
        if let Inst::Def(value) = inst
            && let Def::Op(op, args) = &program[*value].def
            && is_long(*op)
            && program[args[0]].ty == Ty::Float
            && used.iter().all(|it| it.0 != *op)
        {
            used.push((*op, args.iter().map(|&arg| program[arg].ty).collect()));
        }
    });
    let body = |(op, types): (Op, Vec<Ty>)| {
        let mut b = Builder::new(program.precision);
        let params: Vec<_> = types.into_iter().map(|ty| b.param(ty)).collect();
        let result = b.op(op, &params);
        Ok((op, opt::optimize(expanded(&b.finish(vec![result]), true, Functions::Library, false)?)))
    };
    used.into_iter().map(body).collect()
}

/// Whether the program uses the numbered input's elements or length.
fn reads(program: &Program, port: usize) -> bool {
    let is_it = |array: Array| program[array].storage == Storage::Input(port);
    program.has(|inst| {
        let mut found = program.loaded(inst).is_some_and(is_it);
        program.operands(inst, |value| found |= matches!(program[value].def, Def::Len(array) if is_it(array)));
        found
    })
}

/// The program without the inputs for whose numbers `constant` gives a value, and with the shared ones last.
fn fixed(program: &Program, constant: impl Fn(usize) -> Option<Scalar>) -> Program {
    let mut b = Builder::new(program.precision);
    let mut order: Vec<usize> = (0..program.inputs.len()).collect();
    order.sort_by_key(|&at| program.inputs[at].shared);
    let place = |at: usize| {
        let array = match constant(at) {
            Some(scalar) => b.table(&[scalar]),
            None => b.input(program.inputs[at].clone()),
        };
        (at, b.start(array))
    };
    let inputs: BTreeMap<usize, Place> = order.into_iter().map(place).collect();
    let inputs: Vec<Place> = inputs.into_values().collect();
    let outputs = b.outputs_like(&program.outputs);
    let status = deep(|| Copier::new(program, &mut b, &inputs, &outputs).block(&program.body));
    b.finish(status)
}
