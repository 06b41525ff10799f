//! The translator's state, a kernel's interface, and calls.

use naga::{AddressSpace, Expression, Function, GlobalVariable, Handle, Override, Type, TypeInner, valid::GlobalUse};
use rustc_hash::{FxHashMap, FxHashSet};

use super::data::{self, Data, Part};
use super::edit::{DEFAULT, INIT, LITERAL, ONE};
use super::parse::{Parsed, callees};
use super::statement::Frame;
use super::{Keep, Linker};
use crate::front::{Fallback, Lowered, MAX_NESTING, Result, SourceError};
use crate::ir::{Build, Builder, Custom, Fault, Op, Port, Precision, Program, Ty, Value};

/// The most statements and expressions that a kernel may have once its calls are inlined.
const MAX_WORK: usize = 1_000_000;
/// A call to a function with a rule has a value for each scalar.
const MAX_RULE_SCALARS: usize = 65_536;

pub struct Translator<'a, 'l> {
    pub parsed: &'a Parsed,
    pub b: Builder,
    pub keep: Keep,
    /// Present for the library's own shaders.
    linker: Option<&'l mut dyn Linker>,
    pub careful: bool,
    pub frames: Vec<Frame<'a>>,
    pub globals: FxHashMap<Handle<GlobalVariable>, Data>,
    overrides: FxHashMap<Handle<Override>, Value>,
    /// The functions that the kernel can reach.
    reached: Vec<Handle<Function>>,
    fallbacks: Vec<(String, Fallback)>,
    work: usize,
}

impl Build for Translator<'_, '_> {
    fn b(&mut self) -> &mut Builder {
        &mut self.b
    }
}

impl<'a, 'l> Translator<'a, 'l> {
    pub fn new(parsed: &'a Parsed, precision: Precision, keep: Keep, linker: Option<&'l mut dyn Linker>) -> Self {
        Self {
            parsed,
            b: Builder::new(precision),
            keep,
            linker,
            careful: true,
            frames: Vec::new(),
            globals: FxHashMap::default(),
            overrides: FxHashMap::default(),
            reached: Vec::new(),
            fallbacks: Vec::new(),
            work: 0,
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.linker.is_some()
    }

    pub fn error(&self, message: impl Into<String>) -> SourceError {
        SourceError::new(self.b.span, message)
    }

    /// Moves on to the next statement or expression.
    pub fn at(&mut self, span: naga::Span) -> Result<()> {
        if span.is_defined() && !self.is_trusted() {
            self.b.span = self.parsed.span(span);
        }
        self.work += 1;
        if self.work > MAX_WORK || self.b.is_full() {
            return Err(
                self.error(format!("the kernel has over {MAX_WORK} operations once calls are inlined; use loops"))
            );
        }
        if self.b.depth() > MAX_NESTING || self.frames.len() > MAX_NESTING {
            return Err(self.error(format!("branches, loops or calls nest over {MAX_NESTING} deep")));
        }
        Ok(())
    }

    pub fn fields(&self, ty: &TypeInner, name: &str) -> Result<Vec<Port>> {
        data::fields(&self.parsed.module, ty, name).map_err(|message| self.error(message))
    }

    pub fn fields_of(&self, ty: Handle<Type>, name: &str) -> Result<Vec<Port>> {
        self.fields(&self.parsed.module.types[ty].inner, name)
    }

    fn result_fields(&self, function: Handle<Function>) -> Result<Vec<Port>> {
        let result = &self.parsed.module.functions[function].result;
        result.as_ref().map_or(Ok(Vec::new()), |result| self.fields_of(result.ty, "value"))
    }

    /// A variable that starts at zero, and lasts to the end of the block at `depth`.
    pub fn variable(&mut self, fields: &[Port], depth: usize) -> Data {
        let zeroed = |port: &Port| {
            let part = Part::alloc(&mut self.b, depth, port.ty, port.width());
            self.b.clear(part.place().array);
            part
        };
        fields.iter().map(zeroed).collect()
    }

    pub fn assign(&mut self, pointer: &Data, value: &Data) {
        pointer.iter().zip(value).for_each(|(to, from)| from.write(&mut self.b, to.place()));
    }

    /// The function as a program whose ports are its parameters, its result and the globals that it uses.
    pub fn kernel(mut self, handle: Handle<Function>) -> Result<Lowered> {
        let module = &self.parsed.module;
        if let Some(linker) = &mut self.linker {
            linker.begin(&mut self.b);
        }
        self.reach(handle);
        self.declare_globals()?;
        let customs =
            self.customs().collect::<Vec<_>>().into_iter().map(|(function, rule)| self.custom(function, rule));
        let customs = customs.collect::<Result<_>>()?;
        self.b.set_customs(customs);

        self.at(module.functions.get_span(handle))?;
        let mut args = Vec::new();
        for param in &module.functions[handle].arguments {
            let name = param.name.as_deref().unwrap_or_default();
            if matches!(module.types[param.ty].inner, TypeInner::Pointer { .. }) {
                return Err(self.error(format!("the kernel's parameter `{name}` is a pointer; pass it by value")));
            }
            let pointer = self.inputs(self.fields_of(param.ty, name)?)?;
            args.push(pointer.iter().map(|part| part.load(&mut self.b, 0)).collect());
        }
        let outputs = self.result_fields(handle)?;
        if outputs.is_empty() || (!self.is_trusted() && outputs.iter().any(|port| port.ty != Ty::Float)) {
            let name = self.parsed.name(handle);
            return Err(self.error(format!("`{name}` must return floats: a scalar, vector, matrix, array or struct")));
        }
        let outputs = self.b.outputs_like(&outputs);
        let result = self.call(handle, args)?;
        result.iter().zip(outputs).for_each(|(part, output)| part.write(&mut self.b, output));
        Ok(Lowered { program: self.b.finish(Vec::new()), fallbacks: self.fallbacks })
    }

    /// The function as a program with scalar parameters and results.
    pub fn function(mut self, handle: Handle<Function>) -> Result<Program> {
        if self.reached.is_empty() {
            self.reach(handle);
        }
        self.declare_globals()?;
        let mut args = Vec::new();
        for param in &self.parsed.module.functions[handle].arguments {
            let fields = self.fields_of(param.ty, "")?;
            let scalars = scalar_types(&fields).into_iter().map(|ty| self.b.param(ty)).collect();
            args.push(data::from_scalars(&fields, scalars));
        }
        let result = self.inline(handle, args)?;
        let results = data::scalars(&mut self.b, &result);
        Ok(self.b.finish(results))
    }

    fn reach(&mut self, root: Handle<Function>) {
        let (mut work, mut seen) = (vec![root], FxHashSet::default());
        while let Some(function) = work.pop() {
            if seen.insert(function) {
                self.reached.push(function);
                work.extend(self.parsed.rules.iter().filter(|rule| rule.0 == function).map(|rule| rule.1));
                callees(&self.parsed.module.functions[function].body, &mut |callee| work.push(callee));
            }
        }
    }

    /// The reached functions that have rules, with their rules, in the order of [`Program::customs`].
    fn customs(&self) -> impl Iterator<Item = (Handle<Function>, Handle<Function>)> {
        self.parsed.rules.iter().copied().filter(|(function, _)| self.reached.contains(function))
    }

    fn is_used(&self, global: Handle<GlobalVariable>, how: GlobalUse) -> bool {
        self.reached.iter().any(|&function| self.parsed.info[function][global].intersects(how))
    }

    fn custom(&mut self, function: Handle<Function>, rule: Handle<Function>) -> Result<Custom> {
        let (parsed, module) = (self.parsed, &self.parsed.module);
        let (name, rule_name) = (parsed.name(function), parsed.name(rule));
        self.at(module.functions.get_span(rule))?;
        let types = |of: Handle<Function>| module.functions[of].arguments.iter().map(|it| it.ty).collect::<Vec<_>>();
        if types(function) != types(rule) {
            return Err(self.error(format!("`{rule_name}` must have the same parameters as `{name}`")));
        }
        let pointer = types(function).iter().any(|&ty| matches!(module.types[ty].inner, TypeInner::Pointer { .. }));
        let mut mutable = module.global_variables.iter().filter(|&(global, _)| self.is_used(global, GlobalUse::WRITE));
        if pointer || mutable.any(|(global, _)| [function, rule].iter().any(|&it| !parsed.info[it][global].is_empty()))
        {
            return Err(self.error(format!("`{name}` has a rule, so it cannot use pointers or variables that change")));
        }
        let mut scalars = 0;
        let results = [function, rule].map(|it| module.functions[it].result.as_ref().map(|result| result.ty));
        for ty in types(function).into_iter().chain(results.into_iter().flatten()) {
            scalars += self.fields_of(ty, "")?.iter().map(Port::width).sum::<usize>();
        }
        if scalars > MAX_RULE_SCALARS {
            return Err(self.error(format!("`{name}` and its rule take and give over {MAX_RULE_SCALARS} scalars")));
        }
        let [function, rule] = [function, rule].map(|handle| {
            // It must declare the same ports as the kernel, and those depend on whether literals are kept.
            let mut translator = Translator::new(parsed, self.b.precision, Keep { notes: false, ..self.keep }, None);
            translator.reached = self.reached.clone();
            translator.function(handle)
        });
        let (function, rule) = (function?, rule?);
        let floats = |of: &Program, values: &[Value]| values.iter().filter(|&&it| of[it].ty == Ty::Float).count();
        let wanted = floats(&function, &function.params) * function.body.results.len();
        if rule.body.results.len() != wanted || floats(&rule, &rule.body.results) != wanted {
            let what = format!("the partial derivative of each result of `{name}` by each float that it takes");
            return Err(self.error(format!("`{rule_name}` must return {wanted} floats: {what}")));
        }
        Ok(Custom { name: name.to_string(), span: self.b.span, function, rule })
    }

    fn inputs(&mut self, ports: Vec<Port>) -> Result<Data> {
        if let Some(port) = ports.iter().find(|port| self.b.has_input(&port.name)) {
            return Err(self.error(format!("two inputs are named `{}`; rename one", port.name)));
        }
        let places = self.b.inputs_like(&ports);
        Ok(places.into_iter().zip(&ports).map(|(place, port)| Part::Memory(place, port.width())).collect())
    }

    fn shared(&mut self, ports: Vec<Port>) -> Result<Data> {
        self.inputs(ports.into_iter().map(|port| Port { shared: true, ..port }).collect())
    }

    fn declare_globals(&mut self) -> Result<()> {
        let module = &self.parsed.module;
        for (handle, _) in module.overrides.iter() {
            self.override_value(handle)?;
        }
        for (handle, global) in module.global_variables.iter() {
            let name = global.name.as_deref().unwrap_or_default();
            // The rest are refused where they are used.
            let Ok(fields) = self.fields_of(global.ty, name) else { continue };
            if !self.is_used(handle, GlobalUse::all()) {
                continue;
            }
            self.at(module.global_variables.get_span(handle))?;
            let pointer = match global.space {
                AddressSpace::Storage { .. } | AddressSpace::Uniform => self.shared(fields)?,
                AddressSpace::Private => self.variable(&fields, 0),
                _ => continue,
            };
            self.globals.insert(handle, pointer.clone());
            if let Some(init) = self.parsed.function(&format!("{INIT}{name}")) {
                self.inline(init, Vec::new())?;
            } else if let Some(init) = global.init {
                let value = self.global_expression(init)?;
                self.assign(&pointer, &value);
            }
        }
        Ok(())
    }

    pub fn override_value(&mut self, handle: Handle<Override>) -> Result<Value> {
        if let Some(&value) = self.overrides.get(&handle) {
            return Ok(value);
        }
        let module = &self.parsed.module;
        let (it, name) = (&module.overrides[handle], module.overrides[handle].name.clone().unwrap_or_default());
        self.at(module.overrides.get_span(handle))?;
        let port = self.fields_of(it.ty, &name)?;
        let lifted = self.parsed.function(&format!("{DEFAULT}{name}")).filter(|_| port[0].ty == Ty::Float);
        let default = match (lifted, it.init) {
            (Some(function), _) => Some(self.inline(function, Vec::new())?),
            (None, Some(init)) => Some(self.global_expression(init)?),
            (None, None) => None,
        };
        let default = default.map(|data| data[0].read(&mut self.b)[0]);
        let mut value = self.shared(port)?[0].read(&mut self.b)[0];

        match default.map(|default| (default, self.b.constant(default))) {
            Some((_, Some(constant))) => self.fallbacks.push((name, Fallback::Value(constant.to_f64()))),
            Some((computed, None)) => {
                // The input's 0 is added to a computed default, so that the override has a slope either way.
                let flag = format!("{name} is given");
                let given = self.shared(vec![Port::new(&flag, Ty::Bool, &[])])?[0].read(&mut self.b)[0];
                let default = if self.b[value].ty == Ty::Float { self.b.add(computed, value) } else { computed };
                value = self.b.select(given, value, default);
                self.fallbacks.extend([(flag, Fallback::Given(name.clone())), (name, Fallback::Value(0.0))]);
            }
            None => {
                let arenas = self.reached.iter().map(|&function| &module.functions[function].expressions);
                let mut all = arenas.chain([&module.global_expressions]).flat_map(|arena| arena.iter());
                if !all.any(|(_, expression)| *expression == Expression::Override(handle)) {
                    self.fallbacks.push((name, Fallback::Value(0.0)));
                }
            }
        }
        self.overrides.insert(handle, value);
        Ok(value)
    }

    /// Runs `compute`, between notes for the tracer if those are kept.
    pub fn noted(
        &mut self,
        name: &str,
        args: &[Data],
        compute: impl FnOnce(&mut Self) -> Result<Data>,
    ) -> Result<Data> {
        if !self.keep.notes {
            return compute(self);
        }
        let glimpse = |b: &mut Builder, data: &Data| data.iter().flat_map(|part| part.glimpse(b)).collect::<Vec<_>>();
        let shown = args.iter().map(|arg| glimpse(&mut self.b, arg)).collect();
        self.b.note(Some(name.into()), shown);
        let result = compute(self)?;
        let shown = glimpse(&mut self.b, &result);
        self.b.note(None, vec![shown]);
        Ok(result)
    }

    pub fn call(&mut self, handle: Handle<Function>, args: Vec<Data>) -> Result<Data> {
        let name = self.parsed.name(handle);
        let fields = self.result_fields(handle)?;
        if let Some(scalars) = self.intrinsic(name, &args) {
            return Ok(data::from_scalars(&fields, scalars));
        }
        let custom = self.customs().position(|(function, _)| function == handle);
        // A program that has only notes is for the tracer, which looks inside every function.
        let custom = custom.filter(|_| !self.keep.notes || self.keep.literals);
        self.noted(name, &args.clone(), |this| {
            let Some(custom) = custom else { return this.inline(handle, args) };
            let args = args.iter().flat_map(|arg| data::scalars(&mut this.b, arg)).collect();
            Ok(data::from_scalars(&fields, this.b.call(custom, args, &scalar_types(&fields))))
        })
    }

    fn inline(&mut self, handle: Handle<Function>, args: Vec<Data>) -> Result<Data> {
        let span = self.b.span;
        let fields = self.result_fields(handle)?;
        let result = self.run(handle, args, &fields);
        self.b.span = span;
        result
    }

    /// The scalars of a call to a function that only stands for something else.
    fn intrinsic(&mut self, name: &str, args: &[Data]) -> Option<Vec<Value>> {
        let b = &mut self.b;
        let first = |b: &mut Builder| args[0][0].read(b)[0];
        let value = match name {
            ONE => b.float(1.0),
            LITERAL => {
                let index = first(b);
                let (number, offset) = self.parsed.edited.literals[b.number(index)? as usize];
                let constant = b.float(number);
                if !self.keep.literals {
                    return Some(vec![constant]);
                }
                b.span = self.parsed.source_span(offset);
                b.op(Op::Literal, &[constant])
            }
            _ if self.linker.is_none() => return None,
            "opaque" | "is_finite" => {
                let x = first(b);
                b.op(if name == "opaque" { Op::Opaque } else { Op::IsFinite }, &[x])
            }
            "infinity" => b.float(f64::INFINITY),
            "nan" => b.float(f64::NAN),
            "epsilon" => b.float(if b.precision == Precision::F32 { f32::EPSILON.into() } else { f64::EPSILON }),
            "rare" if self.careful => first(b),
            "rare" => {
                let condition = first(b);
                b.fault(condition, Fault::Redo);
                b.bool(false)
            }
            _ => return self.linker.as_mut()?.call(b, name, args),
        };
        Some(vec![value])
    }
}

fn scalar_types(fields: &[Port]) -> Vec<Ty> {
    fields.iter().flat_map(|port| std::iter::repeat_n(port.ty, port.width())).collect()
}
