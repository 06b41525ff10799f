//! Limits that are checked on the tokens, because naga would run out of stack or memory before it could refuse.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::tokens::{Kind, Tokens};
use crate::front::{Lines, Result, SourceError};

/// naga recurses once for each operator of a statement.
const MAX_OPERATORS: usize = 40_000;
const MAX_BRACKETS: usize = 256;
/// naga copies a constant's elements to each place that names it.
const MAX_COPIED: usize = 4_000_000;

pub fn check_limits(tokens: &Tokens, lines: &Lines) -> Result<()> {
    let (mut operators, mut depth, mut copied) = (0, 0_usize, 0);
    let mut constants = Constants::new(tokens);
    for (at, token) in tokens.all.iter().enumerate() {
        match token.text {
            ";" => operators = 0,
            "{" => (operators, depth) = (0, depth + 1),
            "(" | "[" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            "," => {}
            _ => operators += usize::from(token.kind == Kind::Mark && tokens.before(at) != ","),
        }
        copied += constants.size(token.text) - 1;
        let fault = match () {
            _ if copied > MAX_COPIED => {
                format!("constant arrays come to over {MAX_COPIED} elements where they are used; pass them as inputs")
            }
            _ if operators > MAX_OPERATORS => format!("a statement has over {MAX_OPERATORS} operators; split it"),
            _ if depth > MAX_BRACKETS => format!("brackets nest over {MAX_BRACKETS} deep; name the parts with `let`"),
            _ => continue,
        };
        return Err(SourceError::new(lines.span(token.offset), fault));
    }
    Ok(())
}

/// Upper bounds on the sizes of consts, by name alone.
struct Constants<'a> {
    tokens: &'a Tokens<'a>,
    /// The initializers of the consts that have not been sized yet.
    inits: FxHashMap<&'a str, Vec<Range<usize>>>,
    sizes: FxHashMap<&'a str, usize>,
    /// The names that may construct an array or a struct.
    constructors: FxHashSet<&'a str>,
}

impl<'a> Constants<'a> {
    fn new(tokens: &'a Tokens<'a>) -> Self {
        let (inits, sizes) = Default::default();
        let mut it = Self { tokens, inits, sizes, constructors: FxHashSet::from_iter(["array"]) };
        let mut at = 0;
        while at < tokens.all.len() {
            let name = tokens.text(at + 1);
            match tokens.text(at) {
                "struct" | "alias" => _ = it.constructors.insert(name),
                "const" => {
                    let init = tokens.declaration(at, tokens.all.len()).init;
                    at = init.end;
                    it.inits.entry(name).or_default().push(init);
                }
                _ => {}
            }
            at += 1;
        }
        it
    }

    /// At least 1, and 1 for anything but a const that holds an array or a struct.
    fn size(&mut self, name: &'a str) -> usize {
        for init in self.inits.remove(name).unwrap_or_default() {
            let tokens = &self.tokens.all[init];
            let constructs = tokens.iter().any(|token| self.constructors.contains(token.text));
            let parts = tokens.iter().filter(|token| token.kind != Kind::Mark).map(|token| self.size(token.text));
            let size = if constructs { parts.sum() } else { parts.max().unwrap_or(1) };
            let known = self.sizes.entry(name).or_insert(1);
            *known = size.clamp(*known, MAX_COPIED + 2);
        }
        self.sizes.get(name).copied().unwrap_or(1)
    }
}
