//! One evaluation as the tree of the calls and operations that ran.

use super::bind::{Bound, Inputs, show};
use super::compile::{self, Functions, deep};
use super::error::{Result, refuse};
use super::run::fault_messages;
use super::{Kernel, Options, Status};
use crate::cpu::reference::{Event, observe};
use crate::ir::{Scalar, Word};
use crate::opt;

/// How much of a trace to keep. The way to the first NaN is always kept.
#[derive(Clone, Copy, Debug)]
pub struct TraceOptions {
    /// The levels below the kernel's own call.
    pub depth: usize,
    /// The trips of each loop.
    pub trips: usize,
}

impl Default for TraceOptions {
    fn default() -> Self {
        Self { depth: 8, trips: 3 }
    }
}

/// A call, an operation, a `loop`, or a `trip` of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// The function's name or the operator's sign.
    pub call: String,
    /// Its line in the source.
    pub line: u32,
    /// The scalars of each argument, with bools as 0 and 1; none for a long array. A trip has its number, from 0.
    pub args: Vec<Vec<f64>>,
    /// The scalars of its result. A loop has its number of trips.
    pub value: Vec<f64>,
    /// What it ran, in order.
    pub children: Vec<Call>,
    /// How many more children it had, which the options left out.
    pub omitted: usize,
    /// Whether the first NaN was made in it. Follow this down the tree to the operation that made it.
    pub first_nan: bool,
}

/// One evaluation, from [`Kernel::trace`].
#[derive(Clone, Debug)]
pub struct Trace {
    /// The kernel's own call.
    pub root: Call,
    /// How it ended.
    pub status: Status,
    /// The source line of a fault.
    pub messages: Vec<String>,
}

/// The most calls that a trace keeps.
const MOST_CALLS: usize = 100_000;

struct Recorder {
    /// The calls in progress, outermost first, and whether each is to be kept.
    open: Vec<(Call, bool)>,
    options: TraceOptions,
    kept: usize,
    seen_nan: bool,
    /// How many of the innermost loops in progress have run nothing of the source's yet.
    silent: usize,
}

impl Recorder {
    fn begin(&mut self, call: &str, line: u32, args: Vec<Vec<f64>>, wanted: bool) {
        let keep = wanted
            && self.open.len() <= self.options.depth
            && self.kept < MOST_CALLS
            && self.open.last().is_none_or(|it| it.1);
        self.kept += usize::from(keep);
        self.open.push((Call { call: call.into(), line, args, ..Call::default() }, keep));
    }

    fn innermost(&mut self) -> &mut Call {
        &mut self.open.last_mut().expect("the root stays open").0
    }

    fn end(&mut self) {
        let (mut call, keep) = self.open.pop().expect("every end has a beginning");
        if call.value.iter().any(|it| it.is_nan()) && !std::mem::replace(&mut self.seen_nan, true) {
            call.first_nan = true;
        }
        let parent = self.innermost();
        parent.first_nan |= call.first_nan;
        if keep || call.first_nan { parent.children.push(call) } else { parent.omitted += 1 }
    }

    fn end_trip(&mut self) {
        if self.innermost().call == "trip" {
            self.end();
        }
    }

    fn event(&mut self, event: Event) {
        let numbers = |rows: Vec<Vec<Scalar>>| {
            rows.into_iter().map(|row| row.into_iter().map(Scalar::to_f64).collect()).collect::<Vec<Vec<_>>>()
        };
        match event {
            Event::Note(note, values) => match &note.name {
                Some(name) => {
                    self.silent = 0;
                    self.begin(name, note.span.line, numbers(values), true);
                }
                None => {
                    self.innermost().value = numbers(values).concat();
                    self.end();
                }
            },
            Event::LoopStart(span) => {
                self.silent += 1;
                self.begin("loop", span.line, Vec::new(), true);
                self.innermost().value = vec![0.0];
            }
            Event::Trip => {
                self.end_trip();
                let it = self.innermost();
                let (number, line) = (it.value[0], it.line);
                it.value[0] += 1.0;
                self.begin("trip", line, vec![vec![number]], number < self.options.trips as f64);
            }
            Event::LoopEnd => {
                self.end_trip();
                // A loop that only copies an array is the compiler's own.
                let copies = self.silent > 0 && self.innermost().value[0] > 0.0;
                self.silent = self.silent.saturating_sub(1);
                if copies {
                    self.open.pop();
                } else {
                    self.end();
                }
            }
        }
    }
}

impl Kernel {
    /// Runs one evaluation on the reference interpreter, and gives its result with the tree of calls that ran.
    pub fn trace(&self, inputs: &Inputs, keep: TraceOptions, options: &Options) -> Result<Trace> {
        let precision = options.precision.unwrap_or_default();
        let lowered = deep(|| self.definition().lower(precision, true, None))?;
        let ports = &lowered.program.inputs;
        let bound = Bound::new(ports, &lowered.fallbacks, inputs)?;
        if bound.rows() != 1 {
            refuse!("a trace is of one evaluation, and the batch is {}; pick one, as in x.npy[0]", show(&bound.batch));
        }
        let row = bound.feed::<f64>().row(0);
        let scalars = |(words, port): (&Vec<f64>, &crate::Port)| {
            words.iter().map(|it| it.decode(port.ty).rounded(precision)).collect()
        };
        let scalars: Vec<Vec<Scalar>> = row.iter().zip(ports).map(scalars).collect();
        let program = deep(|| {
            let limited = opt::limit_steps(opt::tidy(lowered.program.clone()), options.max_steps);
            let expanded = compile::expanded(&opt::watch_outputs(&limited, true), true, Functions::Reference, false)?;
            Ok::<_, super::Error>(opt::lower_faults(&expanded, true))
        })?;

        // A WGSL kernel's own call is among the events. Others get one.
        let own_call = matches!(self.definition().source, compile::Source::Wgsl(_));
        let options_kept = TraceOptions { depth: keep.depth.saturating_add(own_call.into()), ..keep };
        let mut recorder = Recorder { open: Vec::new(), options: options_kept, kept: 0, seen_nan: false, silent: 0 };
        recorder.begin(self.name(), 1, row, true);
        let (outputs, word) = observe(&program, &scalars, &mut |event| recorder.event(event));
        let mut root = std::mem::take(recorder.innermost());
        if own_call {
            root = root.children.pop().unwrap_or(root);
        }
        root.value = outputs.concat().into_iter().map(Scalar::to_f64).collect();
        let messages = fault_messages(&self.definition().text, options.max_steps, [(0, word)].into_iter());
        Ok(Trace { root, status: Status::of_word(word), messages })
    }
}
