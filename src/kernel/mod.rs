//! The public face of the compiler: make a kernel, bind named arrays to it, run it, and look inside.

mod bench;
pub(crate) mod bind;
mod check;
pub(crate) mod compile;
#[cfg(test)]
mod device_faults;
pub(crate) mod effort;
mod embed;
mod emit;
pub(crate) mod error;
pub(crate) mod job;
pub(crate) mod memory;
mod options;
pub(crate) mod placement;
mod pullback;
mod results;
pub(crate) mod rows;
pub(crate) mod run;
mod tape;
mod trace;

use std::any::Any;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

pub use bench::Bench;
pub use bind::Inputs;
pub use check::{Check, Difference};
pub use embed::{Embedded, Outcome};
pub use emit::Target;
pub use error::{Error, Result};
pub use options::{Device, Math, Of, Options, WgslOptions};
pub use pullback::Pullback;
pub use results::{Results, Status};
pub use tape::{Tape, TapeLine};
pub use trace::{Call, Trace, TraceOptions};

use crate::front::formula::Formula;
use crate::front::trace::{Expr, Graph, Node, Traced, Tracer};
use crate::front::wgsl::{self, Wgsl};
use crate::front::{Fallback, Lowered};
use crate::ir::{Builder, Port, Precision, Program};
use crate::opt::{self, Literal};
use compile::{Definition, Derivative, Form, Source, deep};
use error::Text;
use job::{Cache, Job};

/// A function of one evaluation, which can be run and differentiated over a batch.
///
/// Clones share their compiled code, and any number of threads may run one at once.
#[derive(Clone)]
pub struct Kernel(Arc<Shared>);

struct Shared {
    name: String,
    definition: Arc<Definition>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    compiled: Cache<(Derivative, Form, Math), Compiled>,
    /// What solvers have linked to it, by a description of each.
    linked: Cache<String, Arc<dyn Any + Send + Sync>>,
}

pub(crate) struct Compiled {
    pub job: Job,
    pub fallbacks: Vec<(String, Fallback)>,
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Kernel {}({})", self.name(), self.inputs().map(|port| &port.name[..]).collect::<Vec<_>>().join(", "))
    }
}

impl Kernel {
    fn new(name: &str, source: Source, text: Text) -> Result<Self> {
        let definition = Definition { source, text };
        let Lowered { program, .. } = deep(|| match definition.source {
            Source::Derivative(..) => definition.prepared(Form::quick(&Options::default()), false),
            _ => definition.lower(Precision::F32, false, None),
        })?;
        let (definition, inputs, outputs) = (Arc::new(definition), program.inputs.clone(), program.outputs.clone());
        let (compiled, linked) = Default::default();
        Ok(Self(Arc::new(Shared { name: name.into(), definition, inputs, outputs, compiled, linked })))
    }

    fn recorded(name: &str, program: Program, text: Text) -> Result<Self> {
        Self::new(name, Source::Recorded(Lowered { program, fallbacks: Vec::new() }), text)
    }

    /// A kernel from WGSL in which one function is called by no other.
    pub fn wgsl(source: &str) -> Result<Self> {
        Self::wgsl_with("wgsl", source, &WgslOptions::default())
    }

    /// A kernel from WGSL. `file_name` appears in messages, and its stem is the default function.
    pub fn wgsl_with(file_name: &str, source: &str, options: &WgslOptions) -> Result<Self> {
        let text = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut text = Text { name: file_name.into(), text };
        for (name, value) in &options.defines {
            text.text = wgsl::define(&text.text, name, value).map_err(|error| text.error(error))?;
        }
        let stem = Path::new(file_name).file_stem().unwrap_or_default().to_string_lossy();
        let wgsl =
            deep(|| Wgsl::parse(&text.text, options.function.as_deref(), &stem)).map_err(|error| text.error(error))?;
        let name = wgsl.function().to_string();
        Self::new(&name, Source::Wgsl(Box::new(wgsl)), text)
    }

    /// A kernel from a WGSL file.
    pub fn open(path: impl AsRef<Path>, options: &WgslOptions) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let source =
            std::fs::read_to_string(path).map_err(|error| Error::Input(format!("cannot read {name}: {error}")))?;
        Self::wgsl_with(&name, &source, options)
    }

    /// A kernel from a formula such as `a*exp(-t/tau) + c`. Its free names are its inputs.
    pub fn formula(formula: &str) -> Result<Self> {
        let text = Text { name: "formula".into(), text: formula.into() };
        let program = deep(|| Formula::parse(formula)?.lower()).map_err(|error| text.error(error))?;
        Self::recorded("formula", program, text)
    }

    /// The free names of a formula, which may also be one that reduces over a curve's points, as a fit's starts do.
    pub fn formula_names(formula: &str) -> Result<Vec<String>> {
        let text = Text { name: "formula".into(), text: formula.into() };
        let parsed = deep(|| Formula::parse(formula)).map_err(|error| text.error(error))?;
        Ok(parsed.names().into_iter().map(String::from).collect())
    }

    /// A kernel from the operations that a closure does on traced values.
    ///
    /// ```
    /// use manygrad::{Kernel, Options};
    ///
    /// let kernel = Kernel::from_fn(|t| {
    ///     let v = t.mutable(t.input("x"));
    ///     t.for_loop(10, |_| v.set(v.get().sin()));
    ///     t.result(v.get())
    /// })?;
    /// let slope = kernel.grad(&[("x", 1.0.into())], &Options::default())?["grad.x"].to_f64().sum();
    /// assert!((slope - 0.0793).abs() < 1e-4);
    /// # Ok::<(), manygrad::Error>(())
    /// ```
    #[track_caller]
    pub fn from_fn(trace: impl FnOnce(&Tracer) -> Traced) -> Result<Self> {
        let (tracer, file) = (Tracer::new(Graph::default()), Location::caller().file());
        let Traced { shape, nodes } = trace(&tracer);
        match tracer.finish() {
            (_, Some(error)) => Err(Text { name: file.into(), text: String::new() }.error(error)),
            (graph, None) => Self::from_graph(file, graph, &shape, &nodes),
        }
    }

    /// A kernel from a graph, whose result has the given shape and the elements `value` in row-major order.
    /// `file_name` appears in messages, before the lines given to [`Graph::at`].
    pub fn from_graph(file_name: &str, graph: Graph, shape: &[usize], value: &[Node]) -> Result<Self> {
        let text = Text { name: file_name.into(), text: String::new() };
        Self::recorded("traced", graph.finish(shape, value).map_err(|error| text.error(error))?, text)
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its inputs: those of each evaluation, then those that the batch shares.
    pub fn inputs(&self) -> impl Iterator<Item = &Port> {
        let named = || self.0.inputs.iter().filter(|port| !port.name.contains(' '));
        named().filter(|port| !port.shared).chain(named().filter(|port| port.shared))
    }

    /// Its result: `value`, or `value.member` for each member of a struct.
    pub fn outputs(&self) -> &[Port] {
        &self.0.outputs
    }

    /// The kernel whose result is a derivative of this one's, by the options' `wrt` and `mode`. It can be run and
    /// differentiated like any other. A derivative that has several arrays is a struct: `value.x`, `value.y`.
    pub fn derivative(&self, of: Of, options: &Options) -> Result<Self> {
        let source = Source::Derivative(self.clone(), Derivative::new(of, options));
        Self::new(self.name(), source, self.definition().text.clone())
    }

    /// The kernel with each float literal of its source replaced by what `wrap` makes of it. `wrap` may declare inputs.
    ///
    /// ```
    /// use manygrad::{Kernel, Options};
    ///
    /// let doubled = Kernel::formula("x + 1.5")?.wrap_literals(|t, literal| t.constant(2.0 * literal.value))?;
    /// assert_eq!(doubled.eval(&[("x", 1.0.into())], &Options::default())?["value"].to_f64().sum(), 4.0);
    /// # Ok::<(), manygrad::Error>(())
    /// ```
    pub fn wrap_literals(&self, mut wrap: impl for<'t> FnMut(&'t Tracer, Literal) -> Expr<'t>) -> Result<Self> {
        let mut misuse = None;
        let mut traced = |b: &mut Builder, literal: Literal| {
            let tracer = Tracer::new(Graph::on(std::mem::replace(b, Builder::new(Precision::F64))));
            let node = wrap(&tracer, literal).to_float().node;
            let (graph, error) = tracer.finish();
            let value = node.map(|node| graph.value(node)).transpose();
            misuse = misuse.take().or(error).or(value.clone().err());
            *b = graph.into_builder();
            value.ok().flatten().unwrap_or_else(|| b.float(0.0))
        };
        let lowered = deep(|| self.definition().lower(Precision::F64, true, Some(&mut traced)))?;
        match misuse {
            Some(error) => Err(error.into()),
            None => Self::new(self.name(), Source::Recorded(lowered), self.definition().text.clone()),
        }
    }

    pub(crate) fn definition(&self) -> &Arc<Definition> {
        &self.0.definition
    }

    pub(crate) fn compiled(&self, of: Of, options: &Options) -> Result<Arc<Compiled>> {
        let (derivative, form) = (Derivative::new(of, options), Form::quick(options));
        self.0.compiled.get((derivative.clone(), form, options.math), || {
            let definition = self.definition().clone();
            let build = move |form: Form| {
                let lowered = definition.derived(&derivative, form)?;
                Ok::<_, Error>(Lowered { program: opt::watch_outputs(&lowered.program, form.careful), ..lowered })
            };
            let Lowered { program, fallbacks } = build(form)?;
            let recipe = Box::new(move |form| Ok(build(form)?.program));
            Ok(Compiled { job: Job::new(program, form, options.math, recipe), fallbacks })
        })
    }

    /// Something that a solver builds from this kernel, made once for each `key`.
    pub(crate) fn linked<T: Any + Send + Sync>(
        &self,
        key: impl std::fmt::Debug,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = format!("{} {key:?}", std::any::type_name::<T>());
        let made = self.0.linked.get(key, || Ok(Arc::new(make()?) as Arc<dyn Any + Send + Sync>))?;
        Ok(Arc::clone(&*made).downcast().expect("the key names the type"))
    }
}

impl Derivative {
    pub(crate) fn new(of: Of, options: &Options) -> Self {
        Self { of, wrt: options.wrt.clone(), mode: options.mode }
    }
}

impl Form {
    pub(crate) fn quick(options: &Options) -> Self {
        Self { precision: options.precision.unwrap_or_default(), careful: false, max_steps: options.max_steps }
    }
}
