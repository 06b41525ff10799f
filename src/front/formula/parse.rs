//! A formula's text as a list of steps in postfix order, so that a long sum needs no deep recursion.

use crate::front::{Lines, MAX_NESTING, Result, SourceError};
use crate::ir::Span;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// A number that counts as a literal of the source.
    Literal(f64),
    Constant(f64),
    Name(String),
    /// A function or operator, and how many of the values before it it takes.
    Call(String, usize),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub term: Term,
    pub span: Span,
    /// The position of the first step of its operands, or its own if it has none.
    pub first: usize,
}

/// Binary operators: spelling, function and precedence. Longer spellings come first.
const BINARY: [(&str, &str, u8); 19] = [
    ("**", "^", POWER),
    ("^", "^", POWER),
    ("*", "*", 6),
    ("/", "/", 6),
    ("%", "mod", 6),
    ("+", "+", 5),
    ("-", "-", 5),
    ("<=", "<=", COMPARISON),
    (">=", ">=", COMPARISON),
    ("==", "==", COMPARISON),
    ("!=", "!=", COMPARISON),
    ("<", "<", COMPARISON),
    (">", ">", COMPARISON),
    ("&&", "and", 2),
    ("&", "and", 2),
    ("and", "and", 2),
    ("||", "or", 1),
    ("|", "or", 1),
    ("or", "or", 1),
];
const COMPARISON: u8 = 4;
const UNARY: u8 = 7;
const POWER: u8 = 8;

pub fn parse(text: &str) -> Result<Vec<Step>> {
    let mut parser = Parser { text, lines: Lines::new(text)?, at: 0, depth: 0, steps: Vec::new() };
    parser.expression(0)?;
    match parser.rest().chars().next() {
        None => Ok(parser.steps),
        Some(c) if in_name(c) || c == '(' => Err(parser.error("an operator is missing here; write products with `*`")),
        Some(c) => Err(parser.error(format!("`{c}` is not expected here"))),
    }
}

struct Parser<'a> {
    text: &'a str,
    lines: Lines,
    at: usize,
    depth: usize,
    steps: Vec<Step>,
}

fn in_name(c: char) -> bool {
    c == '_' || c == '.' || (c.is_alphanumeric() && !matches!(c, '²' | '³'))
}

impl<'a> Parser<'a> {
    /// The text from the next token on.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn span(&mut self) -> Span {
        self.rest();
        self.lines.span(self.at)
    }

    fn error(&mut self, message: impl Into<String>) -> SourceError {
        SourceError::new(self.span(), message)
    }

    fn sees(&mut self, token: &str) -> bool {
        self.rest().strip_prefix(token).is_some_and(|after| !(token.ends_with(in_name) && after.starts_with(in_name)))
    }

    fn eat(&mut self, token: &str) -> bool {
        let seen = self.sees(token);
        self.at += if seen { token.len() } else { 0 };
        seen
    }

    /// Parses operators of at least the given precedence.
    fn expression(&mut self, least: u8) -> Result<()> {
        self.depth += 1;
        if self.depth > 4 * MAX_NESTING {
            return Err(self.error(format!("the formula nests over {MAX_NESTING} deep")));
        }
        let (first, mut compared) = (self.steps.len(), false);
        self.operand()?;
        while let Some(&(token, name, level)) = BINARY.iter().find(|it| self.sees(it.0)).filter(|it| it.2 >= least) {
            if level == COMPARISON && std::mem::replace(&mut compared, true) {
                return Err(self.error("comparisons do not chain; write `(a < b) & (b < c)`"));
            }
            let span = self.span();
            self.eat(token);
            let right = self.steps.len();
            self.expression(if level == POWER { UNARY } else { level + 1 })?;
            // The 2 of `x^2` is part of the formula's shape, and stays foldable.
            if let (POWER, [Step { term, .. }]) = (level, &mut self.steps[right..])
                && let Term::Literal(exponent) = *term
                && exponent.fract() == 0.0
            {
                *term = Term::Constant(exponent);
            }
            self.steps.push(Step { term: Term::Call(name.into(), 2), span, first });
        }
        self.depth -= 1;
        Ok(())
    }

    fn operand(&mut self) -> Result<()> {
        let (first, span, rest) = (self.steps.len(), self.span(), self.rest());
        let term = if self.eat("+") {
            return self.expression(UNARY);
        } else if self.eat("(") {
            self.expression(0)?;
            return self.close();
        } else if self.eat("-") {
            self.expression(UNARY)?;
            Term::Call("negative".into(), 1)
        } else if let Some(token) = ["~", "!", "not"].into_iter().find(|token| self.eat(token)) {
            self.expression(if token == "not" { COMPARISON } else { UNARY })?;
            Term::Call("not".into(), 1)
        } else if rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.number(rest)?
        } else if rest.starts_with(in_name) {
            self.named(&rest[..rest.find(|c| !in_name(c)).unwrap_or(rest.len())])?
        } else {
            let found = rest.chars().next().map_or("the formula ends".into(), |c| format!("there is `{c}`"));
            return Err(self.error(format!("{found} where a number, a name or `(` should be")));
        };
        self.steps.push(Step { term, span, first });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if self.eat(")") { Ok(()) } else { Err(self.error("a `)` or an operator is missing here")) }
    }

    fn number(&mut self, rest: &str) -> Result<Term> {
        let digits =
            |from: usize| rest[from..].find(|c: char| !c.is_ascii_digit() && c != '.').map_or(rest.len(), |n| from + n);
        let mut len = digits(0);
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = rest.as_bytes()[len..] {
            len = digits(len + 2);
        }
        let number = rest[..len].parse().map_err(|_| self.error(format!("`{}` is not a number", &rest[..len])))?;
        self.at += len;
        Ok(Term::Literal(number))
    }

    fn named(&mut self, name: &str) -> Result<Term> {
        self.at += name.len();
        let modules = ["np.", "numpy.", "math.", "scipy.special.", "special."];
        let bare = modules.iter().find_map(|module| name.strip_prefix(module));
        if self.eat("(") {
            let mut count = 0;
            while !self.sees(")") && (count == 0 || self.eat(",")) {
                self.expression(0)?;
                count += 1;
            }
            return self.close().map(|()| Term::Call(bare.unwrap_or(name).into(), count));
        }
        Ok(match (name, bare) {
            ("pi" | "π", _) | (_, Some("pi")) => Term::Constant(std::f64::consts::PI),
            (_, Some("e")) => Term::Constant(std::f64::consts::E),
            ("inf", _) | (_, Some("inf")) => Term::Constant(f64::INFINITY),
            ("nan", _) | (_, Some("nan")) => Term::Constant(f64::NAN),
            _ => Term::Name(name.into()),
        })
    }
}
