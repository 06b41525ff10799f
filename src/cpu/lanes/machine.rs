//! The inner loop, which runs instructions over a block until it meets one that it leaves to its driver.
//!
//! It calls nothing, so the accumulator stays in SIMD registers from one instruction to the next.

use super::code::{Code, Instruction, Start, form};
use super::transpose::{self, Layout, Transposer};
use super::vector::{Derived, Portable, Slot, Vector};
use crate::ir::Precision;

/// The vectors in the widest accumulator: enough to hide the latency of two FMA units, and half of AVX2's registers.
pub const WIDE: usize = 8;

/// Whether every processor of the target has fused multiply-adds.
pub const PORTABLE_FMA: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

/// The loop trips between two looks at whether the run is cancelled.
const TRIPS_PER_PAUSE: u32 = 1024;

/// The machine for one width of block, on one instruction set.
#[derive(Clone, Copy)]
pub struct Engine {
    pub lanes: usize,
    /// Roughly the time of an instruction, where that of a single lane is 1.
    pub time: f64,
    /// [`execute`], with its contract.
    pub execute: unsafe fn(&Frame, usize) -> Exit,
    transpose: Transposer,
}

impl Engine {
    /// The processor must have any features that the two functions need.
    pub(super) fn new<V: Vector, const N: usize>(
        execute: unsafe fn(&Frame, usize) -> Exit,
        transpose: Transposer,
    ) -> Self {
        let (lanes, time) = (N * size_of::<V>() / size_of::<V::Word>(), 1.0 + (N - 1) as f64 / 7.0);
        Self { lanes, time, execute, transpose }
    }

    /// The best engines for this processor, widest first. The last has one lane.
    pub fn best(precision: Precision) -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        if let engines = super::x86::engines(precision)
            && !engines.is_empty()
        {
            return engines;
        }
        Self::portable(precision).into()
    }

    pub fn portable(precision: Precision) -> [Self; 3] {
        fn engine<V: Vector, const N: usize>() -> Engine {
            Engine::new::<V, N>(execute::<V, N, PORTABLE_FMA>, transpose::portable::<V::Word>)
        }
        match precision {
            Precision::F32 => [engine::<Portable<f32>, WIDE>(), engine::<Portable<f32>, 1>(), engine::<f32, 1>()],
            Precision::F64 => [engine::<Portable<f64>, WIDE>(), engine::<Portable<f64>, 1>(), engine::<f64, 1>()],
        }
    }

    pub fn transpose<W: Slot>(&self, from: &[W], to: &mut [W], layout: Layout) {
        // SAFETY: an engine exists only where its features do, and the function checks its bounds.
        unsafe { (self.transpose)(bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to), layout) }
    }
}

/// Where an array lies. Indices are clamped to `last`, since lanes that are masked off compute any index.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Its first row in the block's memory.
    pub start: usize,
    pub last: u32,
    /// Its first word, if the whole batch shares it.
    pub shared: *const u8,
}

/// All that the machine reads and writes.
pub struct Frame {
    pub instructions: *const Instruction,
    /// Rows of one word for each lane, aligned for any vector.
    pub rows: *mut u8,
    pub uniforms: *mut u8,
    pub extents: *const Extent,
}

/// Why the machine returned, and at which instruction.
pub enum Exit {
    /// The instruction is the driver's to run.
    Stopped(usize),
    /// It has run for a while, and goes on from there.
    Paused(usize),
}

/// Lets a `match` name a key.
struct Key<const CODE: u16, const FORM: u16>;

impl<const CODE: u16, const FORM: u16> Key<CODE, FORM> {
    const IS: u16 = Code::Copy.key(FORM) + CODE * (form::UNIFORM + 1);
}

macro_rules! key {
    ($code:ident, $form:ident) => {
        Key::<{ Code::$code as u16 }, { form::$form }>::IS
    };
}

/// Runs from the instruction `from`, with `N` vectors in the accumulator. [`Code::Fma`] rounds once if `FUSED`.
///
/// # Safety
///
/// The instructions must be an [`Executable`](super::code::Executable)'s, of the precision of `V`. The frame must have
/// its rows, uniforms and an extent for each of its arrays, and every extent must lie in memory that can be used.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "the accumulator stays in registers only if indexed by constants")]
pub unsafe fn execute<V: Vector, const N: usize, const FUSED: bool>(frame: &Frame, from: usize) -> Exit {
    let Frame { instructions, rows, uniforms, extents } = *frame;
    let (rows, uniforms) = (rows.cast::<[V; N]>(), uniforms.cast::<V::Word>());
    let mut next = instructions.wrapping_add(from);
    let mut acc = [V::float(0.0); N];
    let mut trips = 0;
    // SAFETY: every operand and jump target was made by the allocator to lie within the executable's counts, every
    // index is clamped to its extent, and the last instruction stops.
    unsafe {
        loop {
            let it = &*next;
            next = next.wrapping_add(1);

            macro_rules! row {
                ($operand:ident) => {
                    rows.wrapping_add(it.$operand as usize).cast::<V>()
                };
            }
            macro_rules! uniform {
                ($operand:ident) => {
                    *uniforms.wrapping_add(it.$operand as usize)
                };
            }
            // The extent of the instruction's array, and the index into it.
            macro_rules! element {
                ($index:ident) => {{
                    let extent = &*extents.wrapping_add(it.array as usize);
                    (extent, uniform!($index).uint().wrapping_add(it.offset).min(extent.last) as usize)
                }};
            }
            macro_rules! element_row {
                ($index:ident) => {{
                    let (extent, index) = element!($index);
                    rows.wrapping_add(extent.start).wrapping_add(index).cast::<V>()
                }};
            }
            macro_rules! any {
                () => {{
                    let mut all = acc[0];
                    for k in 1..N {
                        all = V::or(all, acc[k]);
                    }
                    V::any(all)
                }};
            }
            macro_rules! next {
                ($holds:expr) => {{
                    let index = uniform!(b).uint().wrapping_add(1);
                    uniform!(b) = Slot::of_uint(index);
                    if index < uniform!(c).uint() && $holds {
                        next = instructions.wrapping_add(it.offset as usize);
                        trips += 1;
                        if trips == TRIPS_PER_PAUSE {
                            return Exit::Paused(it.offset as usize);
                        }
                    }
                }};
            }
            // Sets each vector of the accumulator, `$a`, to `$value`, with operands from rows or uniforms.
            macro_rules! each {
                ($a:ident; $($row:ident $from_row:ident)*; $($uniform:ident $from_uniform:ident)*; $value:expr) => {{
                    $(let $row = row!($from_row);)*
                    $(let $uniform = V::splat(uniform!($from_uniform));)*
                    for k in 0..N {
                        let $a = acc[k];
                        $(let $row = *$row.wrapping_add(k);)*
                        let value = $value;
                        acc[k] = value;
                    }
                }};
            }
            // The whole `match`: an arm for each form of each operation, then the `$other` arms.
            macro_rules! dispatch {
                (
                    |$a:ident| { $($one:ident => $of_one:expr,)* }
                    |_, $b:ident| { $($two:ident => $of_two:expr,)* }
                    |_, _, $c:ident| { $($three:ident => $of_three:expr,)* }
                    $($other:tt)*
                ) => {
                    match it.key {
                        $(key!($one, VARYING) => each!($a;;; $of_one),
                        key!($one, UNIFORM) => {
                            let $a = uniform!(a);
                            uniform!(to) = $of_one;
                        })*
                        $(key!($two, VARYING) => each!($a; $b b;; $of_two),
                        key!($two, B) => each!($a;; $b b; $of_two),
                        key!($two, UNIFORM) => {
                            let ($a, $b) = (uniform!(a), uniform!(b));
                            uniform!(to) = $of_two;
                        })*
                        $(key!($three, VARYING) => each!($a; $b b $c c;; $of_three),
                        key!($three, B) => each!($a; $c c; $b b; $of_three),
                        key!($three, C) => each!($a; $b b; $c c; $of_three),
                        key!($three, BC) => each!($a;; $b b $c c; $of_three),
                        key!($three, UNIFORM) => {
                            let ($a, $b, $c) = (uniform!(a), uniform!(b), uniform!(c));
                            uniform!(to) = $of_three;
                        })*
                        $($other)*
                    }
                };
            }

            if it.start != Start::Accumulator {
                let a = if it.start == Start::Row { row!(a) } else { element_row!(a) };
                for k in 0..N {
                    acc[k] = *a.wrapping_add(k);
                }
            }
            dispatch! {
                |a| {
                    Copy => a,
                    Neg => Vector::xor(a, Derived::float(-0.0)),
                    Abs => Derived::abs(a),
                    Square => mul(a, a),
                    Sqrt => Vector::sqrt(a),
                    InverseSqrt => Vector::div(Derived::float(1.0), Vector::sqrt(a)),
                    Floor => Vector::floor(a),
                    Ceil => Vector::ceil(a),
                    Round => Vector::round(a),
                    Trunc => Vector::trunc(a),
                    Mantissa => Derived::mantissa(a),
                    Exponent => Derived::exponent(a),
                    IsFinite => Vector::lt(Derived::abs(a), Derived::float(f64::INFINITY)),
                    Not => not(a),
                    INeg => Vector::isub(Derived::integer(0), a),
                    IAbs => Vector::imax(a, Vector::isub(Derived::integer(0), a)),
                    FromI32 => Vector::from_i32(a),
                    FromU32 => Derived::from_u32(a),
                    ToI32 => Vector::to_i32(a),
                    ToU32 => Derived::to_u32(a),
                }
                |_, b| {
                    Add => add(a, b),
                    Sub => sub(a, b),
                    SubFrom => sub(b, a),
                    Mul => mul(a, b),
                    Scale => Derived::guarded_product(a, b),
                    Div => Vector::div(a, b),
                    DivInto => Vector::div(b, a),
                    Min => Derived::unless_nan(a, b, Vector::lesser(a, b)),
                    Max => Derived::unless_nan(a, b, Vector::greater(a, b)),
                    Lesser => Vector::lesser(a, b),
                    Greater => Vector::greater(a, b),
                    AbsAdd => add(Derived::abs(a), b),
                    AddAbs => add(a, Derived::abs(b)),
                    Ldexp => Derived::ldexp(a, b),
                    Eq => Vector::eq(a, b),
                    Ne => not(Vector::eq(a, b)),
                    Lt => Vector::lt(a, b),
                    Le => Vector::le(a, b),
                    Gt => Vector::lt(b, a),
                    Ge => Vector::le(b, a),
                    And => Vector::and(a, b),
                    AndNot => Vector::and(a, not(b)),
                    NotAnd => Vector::and(not(a), b),
                    Or => Vector::or(a, b),
                    Xor => Vector::xor(a, b),
                    IAdd => Vector::iadd(a, b),
                    ISub => Vector::isub(a, b),
                    ISubFrom => Vector::isub(b, a),
                    IMul => Vector::imul(a, b),
                    IMin => Vector::imin(a, b),
                    IMax => Vector::imax(a, b),
                    UMin => Vector::umin(a, b),
                    UMax => Vector::umax(a, b),
                    IEq => Vector::ieq(a, b),
                    INe => not(Vector::ieq(a, b)),
                    ILt => Vector::ilt(a, b),
                    ILe => not(Vector::ilt(b, a)),
                    IGt => Vector::ilt(b, a),
                    IGe => not(Vector::ilt(a, b)),
                    ULt => not(Derived::ule(b, a)),
                    ULe => Derived::ule(a, b),
                    UGt => not(Derived::ule(a, b)),
                    UGe => Derived::ule(b, a),
                    Shl => Vector::shl(a, Derived::shift_count(b)),
                    IShr => Vector::ishr(a, Derived::shift_count(b)),
                    UShr => Vector::ushr(a, Derived::shift_count(b)),
                }
                |_, _, c| {
                    Fma => fma::<_, FUSED>(a, b, c),
                    FmaOnto => fma::<_, FUSED>(b, c, a),
                    Select => Vector::select(a, b, c),
                    KeepIf => Vector::select(b, a, c),
                    ReplaceIf => Vector::select(b, c, a),
                    MulAdd => add(mul(a, b), c),
                    MulSub => sub(mul(a, b), c),
                    MulSubFrom => sub(c, mul(a, b)),
                    AddProduct => add(a, mul(b, c)),
                    SubProduct => sub(a, mul(b, c)),
                    SubFromProduct => sub(mul(b, c), a),
                    MulMul => mul(mul(a, b), c),
                    MulProduct => mul(a, mul(b, c)),
                    AddMul => mul(add(a, b), c),
                    SubMul => mul(sub(a, b), c),
                    SubFromMul => mul(sub(b, a), c),
                    MulSum => mul(a, add(b, c)),
                    MulDifference => mul(a, sub(b, c)),
                }
                key!(FmaTwice, C) => each!(a; b b; c c d offset; fma::<_, FUSED>(fma::<_, FUSED>(a, b, c), b, d)),
                key!(AddProducts, VARYING) => each!(a; b b c c d array e offset;; add(add(a, mul(b, c)), mul(d, e))),
                key!(AddProducts, C) => each!(a; b b d array; c c e offset; add(add(a, mul(b, c)), mul(d, e))),
                key!(Splat, B) => acc = [V::splat(uniform!(b)); N],
                key!(Load, B) => {
                    let row = element_row!(b);
                    for k in 0..N {
                        acc[k] = *row.wrapping_add(k);
                    }
                }
                key!(Load, UNIFORM) => {
                    let (extent, index) = element!(b);
                    uniform!(to) = *extent.shared.cast::<V::Word>().wrapping_add(index);
                }
                key!(Store, B) => {
                    let row = element_row!(b);
                    for k in 0..N {
                        *row.wrapping_add(k) = acc[k];
                    }
                }
                key!(StoreMasked, B) => {
                    let (row, mask) = (element_row!(b), row!(c));
                    for k in 0..N {
                        *row.wrapping_add(k) = V::select(*mask.wrapping_add(k), acc[k], *row.wrapping_add(k));
                    }
                }
                key!(Jump, UNIFORM) => next = instructions.wrapping_add(it.offset as usize),
                key!(Skip, VARYING) => {
                    if !any!() {
                        next = instructions.wrapping_add(it.offset as usize);
                    }
                }
                key!(Skip, UNIFORM) => {
                    if !uniform!(a).holds() {
                        next = instructions.wrapping_add(it.offset as usize);
                    }
                }
                key!(Next, BC) => next!(any!()),
                key!(Next, UNIFORM) => next!(uniform!(a).holds()),
                _ => return Exit::Stopped(next.offset_from_unsigned(instructions) - 1),
            }
            if it.store {
                let to = row!(to);
                for k in 0..N {
                    *to.wrapping_add(k) = acc[k];
                }
            }
        }
    }
}

#[inline(always)]
fn add<V: Vector>(a: V, b: V) -> V {
    V::add(a, b)
}

#[inline(always)]
fn sub<V: Vector>(a: V, b: V) -> V {
    V::sub(a, b)
}

#[inline(always)]
fn mul<V: Vector>(a: V, b: V) -> V {
    V::mul(a, b)
}

#[inline(always)]
fn not<V: Vector>(a: V) -> V {
    V::not(a)
}

#[inline(always)]
fn fma<V: Vector, const FUSED: bool>(a: V, b: V, c: V) -> V {
    if FUSED { V::fma(a, b, c) } else { add(mul(a, b), c) }
}
