//! The primitives in AVX2 with FMA.

use std::arch::x86_64::*;

use super::super::machine::{self, Engine, Exit, Frame};
use super::super::transpose::{self, Layout, Transposer};
use super::super::vector::Vector;
use super::{NEAREST, TOWARD_ZERO, WIDEN, cast};
use crate::ir::Precision;

/// The processor must have AVX2 and FMA.
pub fn engines(precision: Precision) -> [Engine; 3] {
    match precision {
        Precision::F32 => [engine::<Singles, { machine::WIDE }>(), engine::<Singles, 1>(), engine::<f32, 1>()],
        Precision::F64 => [engine::<Doubles, { machine::WIDE }>(), engine::<Doubles, 1>(), engine::<f64, 1>()],
    }
}

fn engine<V: Vector, const N: usize>() -> Engine {
    #[target_feature(enable = "avx2,fma")]
    unsafe fn execute<V: Vector, const N: usize>(frame: &Frame, from: usize) -> Exit {
        // SAFETY: the caller keeps the same contract.
        unsafe { machine::execute::<V, N, true>(frame, from) }
    }
    Engine::new::<V, N>(execute::<V, N>, transposer::<V::Word>())
}

pub fn transposer<W>() -> Transposer {
    if size_of::<W>() == 4 { transpose_singles } else { transpose_doubles }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Singles(__m256);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Doubles(__m256d);

/// Integers take the low half of a 64-bit lane, so 32-bit instructions serve both widths.
macro_rules! either_width {
    () => {
        intrinsics! {
            and(a, b) = _mm256_and_ps(a, b);
            or(a, b) = _mm256_or_ps(a, b);
            xor(a, b) = _mm256_xor_ps(a, b);
            iadd(a, b) = _mm256_add_epi32(a, b);
            isub(a, b) = _mm256_sub_epi32(a, b);
            imul(a, b) = _mm256_mullo_epi32(a, b);
            imin(a, b) = _mm256_min_epi32(a, b);
            imax(a, b) = _mm256_max_epi32(a, b);
            umin(a, b) = _mm256_min_epu32(a, b);
            umax(a, b) = _mm256_max_epu32(a, b);
            shl(a, b) = _mm256_sllv_epi32(a, b);
            ishr(a, b) = _mm256_srav_epi32(a, b);
            ushr(a, b) = _mm256_srlv_epi32(a, b);
        }

        #[inline(always)]
        fn any(mask: Self) -> bool {
            // SAFETY: see the note of `x86`.
            unsafe { _mm256_movemask_ps(cast(mask.0)) != 0 }
        }
    };
}

impl Vector for Singles {
    type Word = f32;

    #[inline(always)]
    fn splat(word: f32) -> Self {
        // SAFETY: see the note of `x86`.
        Self(unsafe { _mm256_set1_ps(word) })
    }

    either_width!();
    intrinsics! {
        add(a, b) = _mm256_add_ps(a, b);
        sub(a, b) = _mm256_sub_ps(a, b);
        mul(a, b) = _mm256_mul_ps(a, b);
        div(a, b) = _mm256_div_ps(a, b);
        fma(a, b, c) = _mm256_fmadd_ps(a, b, c);
        sqrt(a) = _mm256_sqrt_ps(a);
        floor(a) = _mm256_floor_ps(a);
        ceil(a) = _mm256_ceil_ps(a);
        round(a) = _mm256_round_ps::<NEAREST>(a);
        trunc(a) = _mm256_round_ps::<TOWARD_ZERO>(a);
        lesser(a, b) = _mm256_min_ps(a, b);
        greater(a, b) = _mm256_max_ps(a, b);
        eq(a, b) = _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        lt(a, b) = _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        le(a, b) = _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        select(mask, yes, no) = _mm256_blendv_ps(no, yes, mask);
        ieq(a, b) = _mm256_cmpeq_epi32(a, b);
        ilt(a, b) = _mm256_cmpgt_epi32(b, a);
        from_i32(a) = _mm256_cvtepi32_ps(a);
        to_i32(a) = {
            // Whatever is out of range converts to the least integer, whose complement is the greatest.
            let over = _mm256_cmp_ps::<_CMP_GE_OQ>(a, _mm256_set1_ps(2147483648.0));
            _mm256_and_ps(_mm256_xor_ps(cast(_mm256_cvttps_epi32(a)), over), _mm256_cmp_ps::<_CMP_ORD_Q>(a, a))
        };
        raise(a) = _mm256_slli_epi32::<23>(a);
        lower(a) = _mm256_srli_epi32::<23>(a);
    }
}

impl Vector for Doubles {
    type Word = f64;

    #[inline(always)]
    fn splat(word: f64) -> Self {
        // SAFETY: see the note of `x86`.
        Self(unsafe { _mm256_set1_pd(word) })
    }

    either_width!();
    intrinsics! {
        add(a, b) = _mm256_add_pd(a, b);
        sub(a, b) = _mm256_sub_pd(a, b);
        mul(a, b) = _mm256_mul_pd(a, b);
        div(a, b) = _mm256_div_pd(a, b);
        fma(a, b, c) = _mm256_fmadd_pd(a, b, c);
        sqrt(a) = _mm256_sqrt_pd(a);
        floor(a) = _mm256_floor_pd(a);
        ceil(a) = _mm256_ceil_pd(a);
        round(a) = _mm256_round_pd::<NEAREST>(a);
        trunc(a) = _mm256_round_pd::<TOWARD_ZERO>(a);
        lesser(a, b) = _mm256_min_pd(a, b);
        greater(a, b) = _mm256_max_pd(a, b);
        eq(a, b) = _mm256_cmp_pd::<_CMP_EQ_OQ>(a, b);
        lt(a, b) = _mm256_cmp_pd::<_CMP_LT_OQ>(a, b);
        le(a, b) = _mm256_cmp_pd::<_CMP_LE_OQ>(a, b);
        select(mask, yes, no) = _mm256_blendv_pd(no, yes, mask);
        ieq(a, b) = _mm256_shuffle_epi32::<WIDEN>(_mm256_cmpeq_epi32(a, b));
        ilt(a, b) = _mm256_shuffle_epi32::<WIDEN>(_mm256_cmpgt_epi32(b, a));
        from_i32(a) = {
            // An integer in the fraction of 2⁵² is added to it, and needs no move across lanes.
            let unsigned = _mm256_xor_si256(a, _mm256_set1_epi32(i32::MIN));
            let sum = _mm256_blend_epi32::<0b1010_1010>(unsigned, cast(_mm256_set1_pd(4503599627370496.0)));
            _mm256_sub_pd(cast(sum), _mm256_set1_pd(4503599627370496.0 + 2147483648.0))
        };
        to_i32(a) = {
            let number = _mm256_and_pd(a, _mm256_cmp_pd::<_CMP_ORD_Q>(a, a));
            let inside = _mm256_max_pd(_mm256_min_pd(number, _mm256_set1_pd(2147483647.0)), _mm256_set1_pd(-2147483648.0));
            _mm256_add_pd(_mm256_round_pd::<TOWARD_ZERO>(inside), _mm256_set1_pd(6755399441055744.0))
        };
        raise(a) = _mm256_slli_epi64::<52>(a);
        lower(a) = _mm256_srli_epi64::<52>(a);
    }
}

/// Loading half-vectors does the work of the shuffles that would cross lanes.
#[target_feature(enable = "avx2")]
fn transpose_singles(from: &[u8], to: &mut [u8], layout: Layout) {
    // SAFETY: a tile has 8 rows of 8 words on both sides.
    transpose::by_tiles::<f32, 8>(from, to, layout, |tile| unsafe {
        for half in [0, 4] {
            let pair = |row| _mm256_loadu2_m128(tile.from(row + 4, half), tile.from(row, half));
            let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
            let store = |row, left, right| {
                _mm256_storeu_ps(tile.to(row), _mm256_shuffle_ps::<0b01_00_01_00>(left, right));
                _mm256_storeu_ps(tile.to(row + 1), _mm256_shuffle_ps::<0b11_10_11_10>(left, right));
            };
            store(half, _mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
            store(half + 2, _mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
        }
    });
}

#[target_feature(enable = "avx2")]
fn transpose_doubles(from: &[u8], to: &mut [u8], layout: Layout) {
    // SAFETY: a tile has 4 rows of 4 words on both sides.
    transpose::by_tiles::<f64, 4>(from, to, layout, |tile| unsafe {
        for half in [0, 2] {
            let pair = |row| _mm256_loadu2_m128d(tile.from(row + 2, half), tile.from(row, half));
            let (a, b) = (pair(0), pair(1));
            _mm256_storeu_pd(tile.to(half), _mm256_unpacklo_pd(a, b));
            _mm256_storeu_pd(tile.to(half + 1), _mm256_unpackhi_pd(a, b));
        }
    });
}
