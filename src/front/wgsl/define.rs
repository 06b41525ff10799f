//! `--define`: replacing the initializer of a `const`.

use rustc_hash::FxHashSet;

use super::tokens::{Kind, Token, Tokens};
use crate::front::{Result, SourceError};
use crate::ir::Span;

/// The source with the module-scope `const` of that name set to `value`. Lines keep their numbers.
pub fn define(source: &str, name: &str, value: &str) -> Result<String> {
    let refuse = |message: String| Err(SourceError::new(Span::default(), message));
    let tokens = Tokens::new(source);
    let declared = |keyword: &'static str| {
        let found = tokens.top_level().filter(|&at| tokens.text(at) == keyword);
        found.map(|at| tokens.declaration(at, tokens.all.len())).collect::<Vec<_>>()
    };
    let consts = declared("const");
    let Some(old) = consts.iter().find(|it| tokens.text(it.name) == name && !it.init.is_empty()) else {
        if declared("override").iter().any(|it| tokens.text(it.name) == name) {
            return refuse(format!("`{name}` is an override, not a const: pass it as the input {name}={value}"));
        }
        let names: Vec<&str> = consts.iter().map(|it| tokens.text(it.name)).collect();
        return refuse(format!("there is no `const {name}` to define; the kernel's consts are [{}]", names.join(", ")));
    };
    if value.trim().is_empty() || value.contains([';', '\n', '\r']) || value.contains("//") || value.contains("/*") {
        return refuse(format!("`{name}` must be defined as one WGSL expression, not as {value:?}"));
    }

    // A bare whole number takes the type of what it replaces, so that DT=1 does not turn 1/DT into an integer division.
    let init = &tokens.all[old.init.clone()];
    let (first, last) = (init[0], init[init.len() - 1]);
    let mut floats = FxHashSet::from_iter(["f32"]);
    let is_float = |token: &Token, floats: &FxHashSet<&str>| token.kind == Kind::Float || floats.contains(token.text);
    for it in consts.iter().filter(|it| !it.init.is_empty() && !matches!(tokens.text(it.init.start), "i32" | "u32")) {
        if tokens.all[it.annotation.start..it.init.end].iter().any(|token| is_float(token, &floats)) {
            floats.insert(tokens.text(it.name));
        }
    }
    let suffix = match first.text {
        _ if value.trim().parse::<i64>().is_err() || !old.annotation.is_empty() => "",
        text if text == "u32" || (first.kind == Kind::Integer && text.ends_with('u')) => "u",
        "i32" => "",
        _ if init.iter().any(|token| is_float(token, &floats)) => ".0",
        _ => "",
    };
    let replaced = first.offset..last.offset + last.text.len();
    let breaks = "\n".repeat(source[replaced.clone()].matches('\n').count());
    Ok(format!("{}{}{suffix}{breaks}{}", &source[..replaced.start], value.trim(), &source[replaced.end..]))
}
