//! The WGSL front end. naga parses and validates; the translator then runs the chosen function abstractly, inlining
//! calls and splitting composites into scalars.
//!
//! Every variable becomes memory, and `break`, `continue` and `return` become flags in memory. `opt` turns both into
//! SSA values and recovers counted loops.

mod bits;
mod builtin;
mod data;
mod define;
mod edit;
mod expression;
mod limits;
mod parse;
mod returns;
mod statement;
mod tokens;
mod translate;

use std::sync::OnceLock;

pub use data::Part;
pub use define::define;

use super::{Lowered, Result};
use crate::ir::{Builder, Precision, Program, Value};
use parse::Parsed;
use translate::Translator;

/// What a translation keeps besides the computation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Keep {
    /// Float literals, as [`crate::ir::Op::Literal`].
    pub literals: bool,
    /// Calls and operations, as [`crate::ir::Note`]s.
    pub notes: bool,
}

/// A user's kernel.
pub struct Wgsl {
    source: String,
    function: String,
    plain: Parsed,
    lifted: OnceLock<Result<Parsed>>,
}

impl Wgsl {
    /// Parses `source`, and picks the `wanted` function or the default one.
    pub fn parse(source: &str, wanted: Option<&str>, file_stem: &str) -> Result<Self> {
        // naga refuses some constants that have a meaning here, such as `1e300` in `f64` and `pow(-2.0, 3.0)`. With
        // its literals lifted, a source has none for naga to judge.
        let plain = Parsed::new(source, false).or_else(|error| Parsed::new(source, true).map_err(|_| error))?;
        let function = plain.name(plain.choose(wanted, file_stem)?).to_string();
        Ok(Self { source: source.to_string(), function, plain, lifted: OnceLock::new() })
    }

    pub fn function(&self) -> &str {
        &self.function
    }

    pub fn lower(&self, precision: Precision, keep: Keep, careful: bool) -> Result<Lowered> {
        let parsed = match precision == Precision::F64 || keep.literals {
            true => self.lifted.get_or_init(|| Parsed::new(&self.source, true)).as_ref().map_err(Clone::clone)?,
            false => &self.plain,
        };
        let mut translator = Translator::new(parsed, precision, keep, None);
        translator.careful = careful;
        translator.kernel(parsed.choose(Some(&self.function), "")?)
    }
}

/// Replaces the placeholder functions of a [`Library`] kernel.
pub trait Linker {
    /// Declares ports of its own. They come before the kernel's.
    fn begin(&mut self, _b: &mut Builder) {}

    /// Builds a call to `name` and gives the scalars of its result, or gives `None` to have the function's own body
    /// inlined. Each argument has a [`Part`] for each field of its type.
    fn call(&mut self, b: &mut Builder, name: &str, args: &[Vec<Part>]) -> Option<Vec<Value>>;
}

/// WGSL that ships in `shaders/`. It is trusted: indices are not checked, and instructions get no spans.
///
/// It may call `opaque(x)`, `is_finite(x)`, `infinity()`, `nan()`, `epsilon()` and `rare(condition)` without declaring
/// them. In the quick form of a program `rare` is false, and asks for the careful form where its argument is true.
pub struct Library {
    parsed: Parsed,
    precision: Precision,
}

const VALID: &str = "the shaders that ship in the library are valid";

impl Library {
    /// Source whose floats are `f32` or `f64` as `precision` is.
    pub fn native(source: &str, precision: Precision) -> Self {
        let (enable, float) = if precision == Precision::F64 { ("enable wgpu_f64;", "f64") } else { ("", "f32") };
        Self::new(&format!("{enable}{source}"), float, false, precision)
    }

    /// Source that is written with `f32` and serves both widths.
    pub fn generic(source: &str, precision: Precision) -> Self {
        Self::new(source, "f32", precision == Precision::F64, precision)
    }

    fn new(source: &str, float: &str, lift: bool, precision: Precision) -> Self {
        let intrinsics = include_str!("../../../shaders/intrinsics.wgsl").replace("f32", float);
        Self { parsed: Parsed::new(&format!("{source}\n{intrinsics}"), lift).expect(VALID), precision }
    }

    /// A function of scalars.
    pub fn function(&self, name: &str, careful: bool) -> Program {
        struct Unlinked;
        impl Linker for Unlinked {
            fn call(&mut self, _: &mut Builder, _: &str, _: &[Vec<Part>]) -> Option<Vec<Value>> {
                None
            }
        }
        let mut unlinked = Unlinked;
        let mut translator = Translator::new(&self.parsed, self.precision, Keep::default(), Some(&mut unlinked));
        translator.careful = careful;
        translator.function(self.parsed.function(name).expect(VALID)).expect(VALID)
    }

    /// A function as a kernel. This fails only if what is linked in makes it too large.
    pub fn kernel(&self, name: &str, careful: bool, linker: &mut dyn Linker) -> Result<Lowered> {
        let mut translator = Translator::new(&self.parsed, self.precision, Keep::default(), Some(linker));
        translator.careful = careful;
        translator.kernel(self.parsed.function(name).expect(VALID))
    }
}
