//! Just enough of WGSL's lexical structure to edit a source before naga reads it. Any text has tokens; judging them is
//! left to naga.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Integer,
    Float,
    /// One character of punctuation.
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub offset: usize,
    /// For an opening bracket, or the `<` of a template list, the position of the token that closes it.
    pub close: Option<usize>,
}

pub struct Tokens<'a> {
    pub all: Vec<Token<'a>>,
    /// Each `///` comment, and the position of the token after it.
    pub docs: Vec<(&'a str, usize)>,
}

/// A `const`, `override`, `var` or `let`, by token positions.
pub struct Declaration {
    pub name: usize,
    /// Between the name and the `=`.
    pub annotation: Range<usize>,
    /// Ends at the `;`. Empty if there is no initializer.
    pub init: Range<usize>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { all: Vec::new(), docs: Vec::new() };
        let mut offset = 0;
        while let Some(first) = text[offset..].chars().next() {
            let rest = &text[offset..];
            let until = |stop: fn(char) -> bool| rest.find(stop).unwrap_or(rest.len());
            let (kind, len) = match first {
                _ if first.is_whitespace() => (None, first.len_utf8()),
                '/' if rest.starts_with("//") => (None, until(is_line_break)),
                '/' if rest.starts_with("/*") => (None, block_comment(rest)),
                _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => number(rest),
                _ if in_word(first) => (Some(Kind::Word), until(|c| !in_word(c))),
                _ => (Some(Kind::Mark), first.len_utf8()),
            };
            match kind {
                Some(kind) => tokens.all.push(Token { kind, text: &rest[..len], offset, close: None }),
                None if rest.starts_with("///") => tokens.docs.push((&rest[..len], tokens.all.len())),
                None => {}
            }
            offset += len;
        }
        tokens.match_brackets();
        tokens
    }

    fn match_brackets(&mut self) {
        let mut open: Vec<usize> = Vec::new();
        for at in 0..self.all.len() {
            match self.all[at].text {
                "(" | "[" | "{" => open.push(at),
                "<" if takes_template(self.before(at)) => open.push(at),
                // As in WGSL, these end any template list that seemed to start: `ptr < 1.0 && x > 2.0`.
                "&" | "|" if self.before(at) == self.text(at) => self.abandon_templates(&mut open),
                ">" if open.last().is_some_and(|&last| self.text(last) == "<") => self.close_last(&mut open, at),
                ")" | "]" | "}" | ";" => {
                    self.abandon_templates(&mut open);
                    if self.text(at) != ";" {
                        self.close_last(&mut open, at);
                    }
                }
                _ => {}
            }
        }
    }

    fn abandon_templates(&self, open: &mut Vec<usize>) {
        while open.pop_if(|last| self.text(*last) == "<").is_some() {}
    }

    fn close_last(&mut self, open: &mut Vec<usize>, at: usize) {
        if let Some(last) = open.pop() {
            self.all[last].close = Some(at);
        }
    }

    /// The text of a token, or nothing past the end.
    pub fn text(&self, at: usize) -> &'a str {
        self.all.get(at).map_or("", |token| token.text)
    }

    pub fn before(&self, at: usize) -> &'a str {
        self.text(at.wrapping_sub(1))
    }

    /// The position after a token and, if it opens a bracket, after all that the bracket holds.
    pub fn skip(&self, at: usize) -> usize {
        self.all.get(at).and_then(|token| token.close).unwrap_or(at) + 1
    }

    /// The first of `marks` in `range` outside any bracket that opens in it, or else the range's end.
    pub fn find(&self, range: Range<usize>, marks: &[&str]) -> usize {
        let mut at = range.start;
        while at < range.end && !marks.contains(&self.text(at)) {
            at = self.skip(at);
        }
        at.min(range.end)
    }

    /// The positions of the tokens outside all brackets.
    pub fn top_level(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(0), |&at| Some(self.skip(at))).take_while(|&at| at < self.all.len())
    }

    /// The declaration whose keyword is at `at`, and which ends before `end`.
    pub fn declaration(&self, at: usize, end: usize) -> Declaration {
        let name = if self.text(at + 1) == "<" { self.skip(at + 1) } else { at + 1 };
        let stop = self.find(at..end, &[";"]);
        let equals = self.find(at..stop, &["="]);
        Declaration { name, annotation: (name + 1).min(equals)..equals, init: (equals + 1).min(stop)..stop }
    }
}

pub fn in_word(c: char) -> bool {
    c == '_' || c.is_ascii_alphanumeric() || !(c.is_ascii() || c.is_whitespace())
}

fn is_line_break(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether the word is `vec3`, `mat2x4` or the like.
pub fn is_shape(word: &str) -> bool {
    matches!(word.as_bytes(), [b'v', b'e', b'c', b'2'..=b'4'] | [b'm', b'a', b't', b'2'..=b'4', b'x', b'2'..=b'4'])
}

fn takes_template(word: &str) -> bool {
    is_shape(word) || matches!(word, "array" | "ptr" | "var" | "bitcast" | "atomic")
}

/// The length of the comment that `text` starts with. Block comments nest.
fn block_comment(text: &str) -> usize {
    let (mut depth, mut at) = (0, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        let change = i32::from(pair == b"/*") - i32::from(pair == b"*/");
        (depth, at) = (depth + change, at + 1 + usize::from(change != 0));
        if depth == 0 {
            return at;
        }
    }
    text.len()
}

fn number(text: &str) -> (Option<Kind>, usize) {
    let hex = text.starts_with("0x") || text.starts_with("0X");
    let exponent = if hex { ['p', 'P'] } else { ['e', 'E'] };
    let is_part = |&(at, c): &(usize, char)| {
        c.is_ascii_alphanumeric() || c == '.' || (matches!(c, '+' | '-') && text[..at].ends_with(exponent))
    };
    let len = text.char_indices().find(|item| !is_part(item)).map_or(text.len(), |(at, _)| at);
    let number = &text[..len];
    let float = number.contains('.') || number.contains(exponent) || (!hex && number.ends_with(['f', 'h']));
    (Some(if float { Kind::Float } else { Kind::Integer }), len)
}

/// The value of a float token, with all its digits.
pub fn float_value(token: &str) -> Option<f64> {
    let Some(hex) = token.strip_prefix("0x").or(token.strip_prefix("0X")) else {
        return token.trim_end_matches(['f', 'l']).parse().ok();
    };
    let (digits, exponent) = hex.split_once(['p', 'P']).unwrap_or((hex, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa =
        whole.chars().chain(fraction.chars()).try_fold(0.0, |m, c| Some(m * 16.0 + f64::from(c.to_digit(16)?)));
    let exponent: i32 = exponent.trim_end_matches(['f', 'l']).parse().ok()?;
    Some(libm::ldexp(mantissa?, exponent.saturating_sub(4 * fraction.len() as i32)))
}
