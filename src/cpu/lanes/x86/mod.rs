//! The engines for x86-64 processors, chosen at run time.
//!
//! # Safety
//!
//! The vector types are private, and are used only by the engines that [`engines`] gives once it has found their
//! features. That is what each `unsafe` block around an intrinsic relies on.

/// Defines primitives by intrinsics, whatever vector types those take and give.
macro_rules! intrinsics {
    ($($name:ident($($arg:ident),*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($arg: Self),*) -> Self {
            // SAFETY: see the note of `x86`.
            unsafe {
                $(let $arg = cast($arg.0);)*
                Self(cast($body))
            }
        }
    )*};
}

mod avx2;
mod avx512;

use std::arch::x86_64::{_MM_FROUND_NO_EXC, _MM_FROUND_TO_NEAREST_INT, _MM_FROUND_TO_ZERO};

use super::machine::Engine;
use crate::ir::Precision;

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
const TOWARD_ZERO: i32 = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;
/// The shuffle that copies the low half of each 64-bit lane over its high half.
const WIDEN: i32 = 0b10_10_00_00;

/// The same bytes as another vector type.
///
/// # Safety
///
/// Both must be vector types, in which any bytes are valid.
#[inline(always)]
unsafe fn cast<A: Copy, B>(vector: A) -> B {
    const { assert!(size_of::<A>() == size_of::<B>()) };
    // SAFETY: the sizes are the same.
    unsafe { std::mem::transmute_copy(&vector) }
}

/// The engines that this processor can run, widest first: none, or some of which the last has one lane.
pub fn engines(precision: Precision) -> Vec<Engine> {
    let mut engines = Vec::new();
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq") {
            engines.extend(avx512::engines(precision));
        }
        engines.extend(avx2::engines(precision));
    }
    engines.sort_by_key(|engine| std::cmp::Reverse(engine.lanes));
    engines
}
