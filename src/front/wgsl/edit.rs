//! The text that naga reads, made from the user's tokens.
//!
//! **Predefined functions.** WGSL has no overloading, so `erf(x)` is spelt as a built-in that takes any float vector
//! and that naga cannot fold, and its place is remembered.
//!
//! **Lifted literals.** naga rounds float literals to `f32` and folds constant expressions as it parses. For `f64`, and
//! to differentiate by literals, each float token becomes a call that the translator turns back into a constant. A
//! `const` cannot hold a call, so each one that involves floats gets a twin: a `let` in every function that uses it.
//! The original stays for the places that need a constant expression, such as array sizes. Floats that are folded from
//! integers alone, as in `sqrt(2)`, are multiplied by a call that gives 1.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::tokens::{Declaration, Kind, Tokens, float_value, in_word, is_shape};
use crate::front::MAX_NESTING;
use crate::ir::Op;

pub const LITERAL: &str = "manygrad_literal";
pub const ONE: &str = "manygrad_one";
/// With an override's name: the function that gives its default.
pub const DEFAULT: &str = "manygrad_default_";
/// With a private variable's name: the function that initializes it.
pub const INIT: &str = "manygrad_init_";

pub const PREDEFINED: [Op; 8] = [Op::Erf, Op::Erfc, Op::Lgamma, Op::Log1p, Op::Expm1, Op::Hypot, Op::Log10, Op::Detach];

/// The built-ins whose first argument is a float however it is spelt, and whose result may be inexact.
const FLOAT_FUNCTIONS: &str = "acos acosh asin asinh atan atan2 atanh cos cosh degrees distance exp exp2 inverseSqrt \
    length log log2 mix normalize pow radians sin sinh smoothstep sqrt tan tanh";

#[derive(Default)]
pub struct Edited {
    pub text: String,
    /// Pairs of (offset in `text`, offset in the source), in order.
    origins: Vec<(usize, usize)>,
    /// The value and source offset of each lifted literal.
    pub literals: Vec<(f64, usize)>,
    /// The predefined function that the call at an offset of `text` stands for.
    pub predefined: FxHashMap<usize, Op>,
    /// The value of the name at an offset of `text`, where it is that of a const whose initializer is a whole number.
    wholes: FxHashMap<usize, f64>,
}

impl Edited {
    pub fn new(tokens: &Tokens, lift: bool) -> Self {
        let mut editor = Editor {
            tokens,
            lift,
            declared: FxHashSet::default(),
            aliases: FxHashMap::default(),
            consts: FxHashMap::default(),
            twinned: FxHashMap::default(),
            locals: FxHashMap::default(),
            scope: Vec::new(),
            out: Edited::default(),
        };
        editor.module();
        editor.out
    }

    /// The exact value of a piece of `text` that is a whole number or the name of one, with any signs and brackets.
    pub fn whole_number(&self, range: Range<usize>) -> Option<f64> {
        let piece = self.text.get(range.clone())?;
        let rest = piece.trim_start_matches([' ', '(', '-']);
        let (start, word) = (range.end - rest.len(), rest.trim_end_matches([' ', ')']));
        let named = self.wholes.get(&start).copied().filter(|_| word.chars().all(in_word));
        let sign = if piece.matches('-').count() % 2 == 0 { 1.0 } else { -1.0 };
        Some(sign * named.or_else(|| float_value(word))?)
    }

    /// The source offset of the token at an offset of the edited text.
    pub fn origin(&self, offset: usize) -> usize {
        let after = self.origins.partition_point(|&(new, _)| new <= offset);
        after.checked_sub(1).map_or(0, |at| self.origins[at].1)
    }
}

struct Editor<'a> {
    tokens: &'a Tokens<'a>,
    lift: bool,
    /// The names declared at module scope.
    declared: FxHashSet<&'a str>,
    /// The position of the type that each alias stands for.
    aliases: FxHashMap<&'a str, usize>,
    /// The keyword's position for each module-scope const.
    consts: FxHashMap<&'a str, usize>,
    /// Whether the const with its keyword at a position has a twin.
    twinned: FxHashMap<usize, bool>,
    /// For each local name, its declarations that are in scope: the keyword's position for a const, else nothing.
    locals: FxHashMap<&'a str, Vec<Option<usize>>>,
    /// The local names in scope, in order of declaration.
    scope: Vec<&'a str>,
    out: Edited,
}

impl<'a> Editor<'a> {
    fn module(&mut self) {
        let (tokens, end) = (self.tokens, self.tokens.all.len());
        for at in tokens.top_level() {
            let name = match tokens.text(at) {
                "fn" | "struct" | "alias" | "const" | "override" => tokens.text(at + 1),
                "var" => tokens.text(self.declaration(at).name),
                _ => continue,
            };
            self.declared.insert(name);
            match tokens.text(at) {
                "const" => self.consts.insert(name, at),
                "alias" => self.aliases.insert(name, at + 3),
                _ => None,
            };
        }
        let mut copied = 0;
        for at in tokens.top_level().filter(|&at| tokens.text(at) == "fn") {
            let open = tokens.find(at..end, &["{"]);
            if let Some(close) = tokens.all.get(open).and_then(|token| token.close).filter(|_| at >= copied) {
                self.verbatim(copied..open + 1);
                let params = (at..open).filter(|&at| tokens.text(at + 1) == ":");
                params.for_each(|at| self.declare(at, None));
                self.function_body(open + 1..close);
                copied = close;
            }
        }
        self.verbatim(copied..end);
        self.insert(&format!("\nfn {LITERAL}(index: u32) -> f32 {{ return 0; }} fn {ONE}() -> f32 {{ return 1; }}"));
        if self.lift {
            tokens.top_level().for_each(|at| self.initializer(at));
        }
    }

    /// Adds a function that computes the initial value of an override or private variable in full precision.
    fn initializer(&mut self, at: usize) {
        let keyword = self.tokens.text(at);
        if !matches!(keyword, "override" | "var") || !self.has_floats(self.declaration(at).init) {
            return;
        }
        let Declaration { name, init, .. } = self.declaration(at);
        let name = self.tokens.text(name);
        let (header, statement) = match keyword {
            "override" => (format!("fn {DEFAULT}{name}() -> f32 {{"), "return f32".to_string()),
            _ => (format!("fn {INIT}{name}() {{"), format!("{name} = ")),
        };
        self.insert(&header);
        self.twins(init.clone(), &mut FxHashSet::default());
        self.wrapped(&format!("{statement}("), init, ");}");
    }

    fn declaration(&self, at: usize) -> Declaration {
        self.tokens.declaration(at, self.tokens.all.len())
    }

    fn insert(&mut self, text: &str) {
        self.out.text.push_str(text);
    }

    /// Writes `text` in the place of a token.
    fn replace(&mut self, at: usize, text: &str) {
        let token = self.tokens.all[at];
        let previous = at.checked_sub(1).map(|at| self.tokens.all[at]);
        if previous.is_some_and(|previous| previous.offset + previous.text.len() < token.offset) {
            self.insert(" ");
        }
        self.out.origins.push((self.out.text.len(), token.offset));
        self.insert(text);
    }

    fn verbatim(&mut self, range: Range<usize>) {
        range.for_each(|at| self.replace(at, self.tokens.text(at)));
    }

    fn wrapped(&mut self, before: &str, range: Range<usize>, after: &str) {
        self.insert(before);
        self.code(range);
        self.insert(after);
    }

    fn declare(&mut self, name: usize, constant: Option<usize>) {
        let name = self.tokens.text(name);
        self.locals.entry(name).or_default().push(constant);
        self.scope.push(name);
    }

    /// Forgets the locals declared since `scope` had this length.
    fn leave(&mut self, len: usize) {
        for name in self.scope.drain(len..) {
            self.locals.entry(name).or_default().pop();
        }
    }

    fn local(&self, name: &str) -> Option<Option<usize>> {
        self.locals.get(name).and_then(|stack| stack.last().copied())
    }

    /// The keyword's position for the const that the token names.
    fn constant(&self, at: usize) -> Option<usize> {
        let name = self.tokens.text(at);
        self.local(name).unwrap_or_else(|| self.consts.get(name).copied()).filter(|_| self.tokens.before(at) != ".")
    }

    /// The same, for a const that has a twin.
    fn twin(&mut self, at: usize) -> Option<usize> {
        self.constant(at).filter(|&keyword| self.lift && self.is_twinned(keyword))
    }

    /// Whether the token starts the name of `f32`, or of a vector or matrix of it.
    fn is_float_type(&self, at: usize) -> bool {
        let meant = |&at: &usize| self.aliases.get(self.tokens.text(at)).copied();
        let resolved = |at| std::iter::successors(Some(at), meant).take(MAX_NESTING).last().unwrap_or(at);
        let at = resolved(at);
        let word = self.tokens.text(at);
        let shape = word.strip_suffix('f').filter(|_| !self.declared.contains(word));
        let listed = self.tokens.text(at + 1) == "<" && self.tokens.text(resolved(at + 2)) == "f32";
        word == "f32" || shape.is_some_and(is_shape) || (is_shape(word) && listed)
    }

    fn is_twinned(&mut self, keyword: usize) -> bool {
        if let Some(&known) = self.twinned.get(&keyword) {
            return known;
        }
        // A const that names itself is an error for naga to find.
        self.twinned.insert(keyword, false);
        let Declaration { annotation, init, .. } = self.declaration(keyword);
        let is_integer = |at| matches!(self.tokens.text(at), "i32" | "u32");
        let cast = is_integer(init.start) && self.tokens.skip(init.start + 1) == init.end;
        let integer = cast || (!annotation.is_empty() && is_integer(annotation.start + 1));
        let twinned = !integer && self.has_floats(annotation.start..init.end);
        self.twinned.insert(keyword, twinned);
        twinned
    }

    fn has_floats(&mut self, mut range: Range<usize>) -> bool {
        range.any(|at| {
            let token = self.tokens.all[at];
            token.kind == Kind::Float || self.is_float_type(at) || self.is_float_call(at) || self.twin(at).is_some()
        })
    }

    /// Whether the token is a name that the user has not declared, before a `(`.
    fn is_builtin_call(&self, at: usize) -> bool {
        self.tokens.text(at + 1) == "(" && self.is_free(self.tokens.text(at))
    }

    fn is_free(&self, name: &str) -> bool {
        !self.declared.contains(name) && self.local(name).is_none()
    }

    fn is_float_call(&self, at: usize) -> bool {
        self.is_builtin_call(at) && FLOAT_FUNCTIONS.split_whitespace().any(|name| name == self.tokens.text(at))
    }

    fn function_body(&mut self, body: Range<usize>) {
        // Twins are written in module scope, where the function's parameters hide nothing.
        let locals = std::mem::take(&mut self.locals);
        self.twins(body.clone(), &mut FxHashSet::default());
        self.locals = locals;
        self.code(body);
        self.leave(0);
    }

    /// Declares the twins of the module-scope consts that `range` may use, each after those that it uses.
    fn twins(&mut self, range: Range<usize>, done: &mut FxHashSet<usize>) {
        for at in range {
            if let Some(keyword) = self.twin(at).filter(|&keyword| done.insert(keyword)) {
                self.twins(self.declaration(keyword).init, done);
                self.declare_twin(keyword);
            }
        }
    }

    fn declare_twin(&mut self, keyword: usize) {
        self.insert(&format!("let manygrad_twin_{keyword}"));
        self.initialized(&self.declaration(keyword));
        self.insert(";");
    }

    /// Writes what follows a declaration's name, up to its `;`.
    fn initialized(&mut self, it: &Declaration) {
        self.verbatim(it.annotation.start..it.init.start);
        if self.lift && !it.init.is_empty() && self.tokens.before(it.annotation.end) == "f32" {
            self.wrapped(&format!(" {ONE}()*("), it.init.clone(), ")");
        } else {
            self.code(it.init.clone());
        }
    }

    /// Writes statements or an expression.
    fn code(&mut self, range: Range<usize>) {
        let mut at = range.start;
        while at < range.end {
            at = self.item(at, range.end).max(at + 1);
        }
    }

    /// Writes the token at `at` and whatever belongs with it, and gives the position after them.
    fn item(&mut self, at: usize, end: usize) -> usize {
        let tokens = self.tokens;
        let token = tokens.all[at];
        let copy_to = |this: &mut Self, stop: usize| {
            this.verbatim(at..stop.min(end));
            stop
        };
        match token.text {
            "<" => copy_to(self, tokens.skip(at)),
            "case" | "const_assert" => copy_to(self, tokens.find(at..end, &["{", ";"])),
            "{" | "for" => {
                let open = tokens.find(at..end, &["{"]);
                let (stop, scope) = (tokens.skip(open).min(end), self.scope.len());
                self.verbatim(at..at + 1);
                self.code(at + 1..stop);
                self.leave(scope);
                stop
            }
            "let" | "var" => {
                let it = tokens.declaration(at, end);
                copy_to(self, it.annotation.start);
                self.initialized(&it);
                self.declare(it.name, None);
                it.init.end
            }
            "const" => {
                let it = tokens.declaration(at, end);
                let stop = copy_to(self, it.init.end + 1);
                if self.lift && self.is_twinned(at) {
                    self.declare_twin(at);
                }
                self.declare(it.name, Some(at));
                stop
            }
            _ => self.expression(at, end).unwrap_or_else(|| copy_to(self, at + 1)),
        }
    }

    /// As [`Editor::item`], for the parts of expressions that change.
    fn expression(&mut self, at: usize, end: usize) -> Option<usize> {
        let tokens = self.tokens;
        let token = tokens.all[at];
        if self.lift && token.kind == Kind::Float {
            self.out.literals.push((float_value(token.text)?, token.offset));
            self.replace(at, &format!("{LITERAL}({})", self.out.literals.len() - 1));
            return Some(at + 1);
        }
        if let Some(keyword) = self.twin(at) {
            self.replace(at, &format!("manygrad_twin_{keyword}"));
            return Some(at + 1);
        }
        if let Some(keyword) = self.constant(at).filter(|_| self.lift) {
            let init = self.declaration(keyword).init;
            let number = float_value(tokens.text(init.start)).filter(|_| init.len() == 1)?;
            self.verbatim(at..at + 1);
            self.out.wholes.insert(self.out.text.len() - token.text.len(), number);
            return Some(at + 1);
        }

        let open = if tokens.text(at + 1) == "<" { tokens.skip(at + 1) } else { at + 1 };
        let close = tokens.all.get(open).filter(|open| open.text == "(")?.close.filter(|&close| close < end)?;
        let predefined = PREDEFINED.into_iter().find(|op| op.name() == token.text && self.is_builtin_call(at));
        if let Some(op) = predefined {
            let choices =
                if op == Op::Hypot { ["atan2", "pow", "step"] } else { ["fwidthFine", "dpdxFine", "dpdyFine"] };
            let stand_in = choices.into_iter().find(|name| self.is_free(name))?;
            self.replace(at, stand_in);
            self.out.predefined.insert(self.out.text.len() - stand_in.len(), op);
            self.unfolded(open, close);
        } else if self.lift && self.is_float_call(at) {
            self.verbatim(at..open);
            self.unfolded(open, close);
        } else if self.lift && self.is_float_type(at) {
            self.insert(" (");
            self.verbatim(at..open);
            self.wrapped("", open..close + 1, &format!("*{ONE}())"));
        } else {
            return None;
        }
        Some(close + 1)
    }

    /// Writes a call's arguments and their brackets, so that the first is a float and no constant.
    fn unfolded(&mut self, open: usize, close: usize) {
        let first = self.tokens.find(open + 1..close, &[","]);
        self.wrapped(&format!("({ONE}()*("), open + 1..first, ")");
        self.code(first..close + 1);
    }
}
