//! The compiled kernel and its methods.

use manygrad::{Of, Target, TraceOptions, WgslOptions};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::arrays::{Held, Named, Outcome, outcome, size};
use crate::running::Pace;
use crate::{inspect, options, raised, solve, steps};

/// A callable that takes the counts of a run's progress.
pub type Watch<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

#[pyclass(frozen, module = "manygrad._native")]
pub struct Kernel {
    pub kernel: manygrad::Kernel,
    pub pace: Pace,
    /// Whether it is a Python function with a `while_loop`, whose test was written for `f64` and may never pass in `f32`.
    pub has_while: bool,
}

#[pyclass(frozen, module = "manygrad._native")]
pub struct Pullback {
    pullback: manygrad::Pullback,
}

impl Kernel {
    fn made(py: Python, make: impl FnOnce() -> manygrad::Result<manygrad::Kernel> + Send) -> PyResult<Self> {
        Ok(Self { kernel: py.detach(make).map_err(raised)?, pace: Pace::default(), has_while: false })
    }

    fn on<T: Send>(
        &self,
        inputs: &Named,
        options: &Bound<PyDict>,
        watch: Watch,
        job: impl Fn(&manygrad::Kernel, &manygrad::Inputs, &manygrad::Options) -> manygrad::Result<T> + Sync,
    ) -> PyResult<T> {
        let inputs = inputs.views();
        let size = size(inputs.iter().map(|it| &it.1));
        self.pace.run(options.py(), size, options::read(options)?, watch, |options| job(&self.kernel, &inputs, options))
    }
}

#[pymethods]
impl Kernel {
    #[staticmethod]
    fn wgsl(
        py: Python,
        file: &str,
        source: &str,
        function: Option<String>,
        defines: Vec<(String, String)>,
    ) -> PyResult<Self> {
        Self::made(py, || manygrad::Kernel::wgsl_with(file, source, &WgslOptions { function, defines }))
    }

    #[staticmethod]
    fn formula(py: Python, formula: &str) -> PyResult<Self> {
        Self::made(py, || manygrad::Kernel::formula(formula))
    }

    #[staticmethod]
    fn traced(
        py: Python,
        file: &str,
        inputs: Vec<steps::Input>,
        steps: Vec<steps::Step>,
        shape: Vec<usize>,
        value: Vec<u32>,
    ) -> PyResult<Self> {
        let has_while = steps.iter().any(|step| step.1 == "while");
        Ok(Self { has_while, ..Self::made(py, || steps::kernel(file, &inputs, &steps, &shape, &value))? })
    }

    fn derivative(&self, py: Python, of: &str, options: &Bound<PyDict>) -> PyResult<Self> {
        let (of, options) = (options::of(of)?, options::read(options)?);
        Ok(Self { has_while: self.has_while, ..Self::made(py, || self.kernel.derivative(of, &options))? })
    }

    #[getter]
    fn name(&self) -> &str {
        self.kernel.name()
    }

    /// The name, type and shape of each, and whether a list of any length comes before that shape.
    #[getter]
    fn inputs(&self) -> Vec<(&str, String, &[usize], bool)> {
        self.kernel.inputs().map(|port| (&port.name[..], port.ty.to_string(), &port.shape[..], port.open)).collect()
    }

    /// `more` is the direction or the cotangents.
    fn run<'py>(
        &self,
        of: &str,
        inputs: Named,
        more: Named,
        order: usize,
        options: &Bound<'py, PyDict>,
        watch: Watch,
    ) -> PyResult<Outcome<'py>> {
        let (of, more) = (if of == "taylor" { Of::Taylor(order) } else { options::of(of)? }, more.views());
        let results = self.on(&inputs, options, watch, |kernel, inputs, options| match of {
            Of::Taylor(order) => kernel.taylor(inputs, &more, order, options),
            Of::Jvp => kernel.jvp(inputs, &more, options),
            Of::Vjp => kernel.vjp(inputs, &more, options),
            Of::Hvp => kernel.hvp(inputs, &more, options),
            _ => kernel.run(of, inputs, options),
        })?;
        outcome(options.py(), results)
    }

    fn pullback<'py>(
        &self,
        inputs: Named,
        options: &Bound<'py, PyDict>,
        watch: Watch,
    ) -> PyResult<(Pullback, Outcome<'py>)> {
        // A pullback keeps its options, and so any deadline in them.
        let unhurried = Self { kernel: self.kernel.clone(), pace: Pace::default(), ..*self };
        let pullback = unhurried.on(&inputs, options, watch, manygrad::Kernel::pullback)?;
        let forward = outcome(options.py(), pullback.forward.clone())?;
        Ok((Pullback { pullback }, forward))
    }

    fn fit<'py>(
        &self,
        data: Held,
        parameters: Vec<solve::Parameter>,
        inputs: Named,
        options: &Bound<'py, PyDict>,
        watch: Watch,
    ) -> PyResult<Outcome<'py>> {
        outcome(options.py(), solve::fit(self, &data, &parameters, &inputs, options, watch)?)
    }

    fn minimize<'py>(
        &self,
        inputs: Named,
        sample: Vec<solve::Interval>,
        bounds: Vec<solve::Interval>,
        options: &Bound<'py, PyDict>,
        watch: Watch,
    ) -> PyResult<Outcome<'py>> {
        outcome(options.py(), solve::minimize(self, &inputs, &sample, &bounds, options, watch)?)
    }

    fn check<'py>(&self, inputs: Named, options: &Bound<'py, PyDict>, watch: Watch) -> PyResult<inspect::Check<'py>> {
        inspect::check(options.py(), self.on(&inputs, options, watch, manygrad::Kernel::check)?)
    }

    fn trace(&self, inputs: Named, depth: usize, trips: usize, options: &Bound<PyDict>) -> PyResult<inspect::Trace> {
        let keep = TraceOptions { depth, trips };
        let trace = self.on(&inputs, options, None, |kernel, inputs, options| kernel.trace(inputs, keep, options))?;
        Ok((trace.root.into(), trace.status.name(), trace.messages))
    }

    fn tape(&self, py: Python, options: &Bound<PyDict>) -> PyResult<inspect::Tape> {
        let options = options::read(options)?;
        let tape = py.detach(|| self.kernel.tape(&options)).map_err(raised)?;
        Ok((tape.bytes_per_evaluation, tape.lines.into_iter().map(|it| (it.line, it.source, it.bytes)).collect()))
    }

    fn bench(
        &self,
        of: &str,
        inputs: Named,
        batch: usize,
        options: &Bound<PyDict>,
    ) -> PyResult<(f64, f64, f64, String)> {
        let of = options::of(of)?;
        let bench =
            self.on(&inputs, options, None, |kernel, inputs, options| kernel.bench(of, inputs, batch, options))?;
        Ok((bench.resident_per_s, bench.host_per_s, bench.compile_s, bench.device))
    }

    fn emit<'py>(&self, of: &str, to: &str, options: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyBytes>> {
        let targets = [
            ("wgsl", Target::Wgsl),
            ("spirv", Target::Spirv),
            ("msl", Target::Msl),
            ("hlsl", Target::Hlsl),
            ("ir", Target::Ir),
        ];
        let (py, of, target) = (options.py(), options::of(of)?, options::choice("to", to, &targets)?);
        let options = options::read(options)?;
        Ok(PyBytes::new(py, &py.detach(|| self.kernel.emit(of, target, &options)).map_err(raised)?))
    }

    fn emit_functions(&self, py: Python, of: &str, options: &Bound<PyDict>) -> PyResult<String> {
        let (of, options) = (options::of(of)?, options::read(options)?);
        py.detach(|| self.kernel.emit_functions(of, &options)).map_err(raised)
    }
}

#[pymethods]
impl Pullback {
    fn apply<'py>(&self, py: Python<'py>, cotangents: Named) -> PyResult<Outcome<'py>> {
        let (cotangents, options) = (cotangents.views(), manygrad::Options::default());
        outcome(py, Pace::default().run(py, 0, options, None, |_| self.pullback.apply(&cotangents))?)
    }
}
