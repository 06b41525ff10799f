//! The math library of `shaders/`, as IR functions.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::math_source::{MATH_F32, MATH_F64};
use super::wgsl::Library;
use crate::ir::{Op, Precision, Program};

/// The body of a library operation. The quick form raises [`crate::ir::Fault::Redo`] on the rare operands that only the
/// `careful` one covers. `prepare` runs once on each function, which is then kept for the life of the process.
pub fn function(op: Op, precision: Precision, careful: bool, prepare: fn(Program) -> Program) -> Arc<Program> {
    type Cache = FxHashMap<(Op, Precision, bool), Arc<Program>>;
    static FUNCTIONS: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    static LIBRARIES: [OnceLock<Library>; 2] = [const { OnceLock::new() }; 2];

    let library = LIBRARIES[precision as usize].get_or_init(|| match precision {
        Precision::F32 => Library::native(MATH_F32, precision),
        Precision::F64 => Library::native(MATH_F64, precision),
    });
    let mut functions = FUNCTIONS.lock().expect("translating the math library does not panic");
    let translate = || Arc::new(prepare(library.function(&format!("mg_{}", op.name()), careful)));
    functions.entry((op, precision, careful)).or_insert_with(translate).clone()
}
