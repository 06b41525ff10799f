//! From source text to a validated naga module, with errors placed in the source.

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Function, Handle, Module};
use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Edited, PREDEFINED};
use super::limits::check_limits;
use super::returns::always_returns;
use super::tokens::Tokens;
use crate::front::{Lines, Result, SourceError};
use crate::ir::Span;

pub struct Parsed {
    pub module: Module,
    pub info: ModuleInfo,
    pub edited: Edited,
    /// Whether float literals were lifted.
    pub lifted: bool,
    /// Each function that has a `@derivative`, and its rule.
    pub rules: Vec<(Handle<Function>, Handle<Function>)>,
    functions: FxHashMap<String, Handle<Function>>,
    lines: Lines,
}

impl Parsed {
    pub fn new(source: &str, lift: bool) -> Result<Self> {
        let lines = Lines::new(source)?;
        let tokens = Tokens::new(source);
        check_limits(&tokens, &lines)?;
        let edited = Edited::new(&tokens, lift);
        let place = |span: Option<naga::Span>| {
            span.and_then(|span| span.to_range())
                .map_or(Span::default(), |range| lines.span(edited.origin(range.start)))
        };

        let mut module = naga::front::wgsl::parse_str(&edited.text).map_err(|error| {
            let labels = error.labels().map(|(_, label)| label);
            let details =
                labels.chain(error.notes()).filter(|&text| text != "see msg" && !error.message().contains(text));
            let unknown = |op: &crate::ir::Op| error.message().ends_with(&format!("identifier: `{}`", op.name()));
            let hint = PREDEFINED.iter().any(unknown).then_some("it cannot be called in a constant, so use `let`");
            let message = std::iter::once(error.message()).chain(details).chain(hint).collect::<Vec<_>>().join("; ");
            SourceError::new(place(error.labels().next().map(|(span, _)| span)), message)
        })?;
        module.entry_points.iter_mut().for_each(|entry| _ = always_returns(&mut entry.function));
        let faulty = module.functions.iter_mut().find_map(|(handle, it)| (!always_returns(it)).then_some(handle));
        if let Some(function) = faulty {
            let span = place(Some(module.functions.get_span(function)));
            return Err(SourceError::new(span, "this function can end without returning a value"));
        }
        let flags = ValidationFlags::all() - ValidationFlags::BINDINGS - ValidationFlags::CONTROL_FLOW_UNIFORMITY;
        let info = Validator::new(flags, Capabilities::all()).validate(&module).map_err(|error| {
            let first: &dyn std::error::Error = error.as_inner();
            let causes: Vec<String> =
                std::iter::successors(Some(first), |e| e.source()).map(|e| e.to_string()).collect();
            // The outer causes only say which function and which expression, by naga's numbers.
            let message = causes[causes.len().saturating_sub(1)..].concat();
            SourceError::new(place(error.spans().last().map(|(span, _)| *span)), format!("invalid WGSL: {message}"))
        })?;

        let functions = module.functions.iter().filter_map(|(handle, it)| Some((it.name.clone()?, handle))).collect();
        let mut parsed = Self { module, info, edited, lifted: lift, rules: Vec::new(), functions, lines };
        parsed.rules = parsed.find_rules(&tokens)?;
        Ok(parsed)
    }

    pub fn span(&self, span: naga::Span) -> Span {
        span.to_range().map_or(Span::default(), |range| self.source_span(self.edited.origin(range.start)))
    }

    pub fn source_span(&self, offset: usize) -> Span {
        self.lines.span(offset)
    }

    pub fn name(&self, function: Handle<Function>) -> &str {
        self.module.functions[function].name.as_deref().unwrap_or_default()
    }

    pub fn function(&self, name: &str) -> Option<Handle<Function>> {
        self.functions.get(name).copied()
    }

    fn find_rules(&self, tokens: &Tokens) -> Result<Vec<(Handle<Function>, Handle<Function>)>> {
        let mut rules = Vec::new();
        for &(doc, next) in &tokens.docs {
            let Some(rest) = doc.trim_start_matches('/').trim_start().strip_prefix("@derivative") else { continue };
            let span = tokens.all.get(next).map_or(Span::default(), |token| self.source_span(token.offset));
            let name = rest.trim_start().strip_prefix('(').and_then(|rest| rest.split(')').next()).unwrap_or("").trim();
            let keyword = tokens.find(next..tokens.all.len(), &["fn", ";", "{", "}"]);
            let rule = self.function(tokens.text(keyword + 1)).filter(|_| tokens.text(keyword) == "fn");
            let fault = match (self.function(name), rule) {
                (None, _) => format!("`@derivative({name})` names no function of this file"),
                (_, None) => format!("`@derivative({name})` must stand just before a function"),
                (Some(function), _) if rules.iter().any(|&(other, _)| other == function) => {
                    format!("`{name}` has two derivative rules")
                }
                (Some(function), Some(rule)) => {
                    rules.push((function, rule));
                    continue;
                }
            };
            return Err(SourceError::new(span, fault));
        }
        Ok(rules)
    }

    /// The function to compile: the `wanted` one, else the one named like the file, else the only one not called.
    pub fn choose(&self, wanted: Option<&str>, file_stem: &str) -> Result<Handle<Function>> {
        let functions = &self.module.functions;
        let own = functions.iter().map(|(handle, _)| handle).filter(|&it| !self.name(it).starts_with("manygrad_"));
        let own: Vec<_> = own.collect();
        let list = |of: &[Handle<Function>]| of.iter().map(|&it| self.name(it)).collect::<Vec<_>>().join(", ");
        let refuse = |message: String| Err(SourceError::new(Span::default(), message));
        if let Some(found) = self.function(wanted.unwrap_or(file_stem)) {
            return Ok(found);
        } else if own.is_empty() {
            return refuse("there is no plain function to compile; a kernel is a `fn` with no stage attribute".into());
        } else if let Some(wanted) = wanted {
            return refuse(format!("there is no function `{wanted}`; the functions are {}", list(&own)));
        }
        let mut called: FxHashSet<_> = self.rules.iter().map(|&(_, rule)| rule).collect();
        // A rule may call the function that it belongs to.
        let callers: Vec<_> = own.iter().filter(|it| !called.contains(it)).collect();
        for &caller in callers {
            callees(&functions[caller].body, &mut |callee| _ = called.insert(callee));
        }
        for &(function, rule) in &self.rules {
            callees(&functions[rule].body, &mut |callee| called.extend((callee != function).then_some(callee)));
        }
        match own.into_iter().filter(|it| !called.contains(it)).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            ref roots => refuse(format!("any of {} could be the kernel; choose one with --fn", list(roots))),
        }
    }
}

/// Visits the function of each call in the block.
pub fn callees(block: &naga::Block, visit: &mut impl FnMut(Handle<Function>)) {
    use naga::Statement::*;
    for statement in block {
        match statement {
            Call { function, .. } => visit(*function),
            Block(inner) => callees(inner, visit),
            If { accept: a, reject: b, .. } | Loop { body: a, continuing: b, .. } => {
                callees(a, visit);
                callees(b, visit);
            }
            Switch { cases, .. } => cases.iter().for_each(|case| callees(&case.body, visit)),
            _ => {}
        }
    }
}
