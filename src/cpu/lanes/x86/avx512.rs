//! The primitives in AVX-512. Masks are whole vectors here too, so that a block's rows are the same on every engine.

use std::arch::x86_64::*;

use super::super::machine::{self, Engine, Exit, Frame};
use super::super::vector::Vector;
use super::{NEAREST, TOWARD_ZERO, WIDEN, avx2, cast};
use crate::ir::Precision;

/// The processor must have AVX2, FMA, AVX-512F and AVX-512DQ.
pub fn engines(precision: Precision) -> [Engine; 3] {
    match precision {
        Precision::F32 => [engine::<Singles, { machine::WIDE }>(), engine::<Singles, 4>(), engine::<Singles, 2>()],
        Precision::F64 => [engine::<Doubles, { machine::WIDE }>(), engine::<Doubles, 4>(), engine::<Doubles, 2>()],
    }
}

fn engine<V: Vector, const N: usize>() -> Engine {
    #[target_feature(enable = "avx512f,avx512dq")]
    unsafe fn execute<V: Vector, const N: usize>(frame: &Frame, from: usize) -> Exit {
        // SAFETY: the caller keeps the same contract.
        unsafe { machine::execute::<V, N, true>(frame, from) }
    }
    Engine::new::<V, N>(execute::<V, N>, avx2::transposer::<V::Word>())
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Singles(__m512);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Doubles(__m512d);

const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
const UP: i32 = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC;
/// The truth table of "the second operand's bit where the first has a 1, and elsewhere the third's".
const CHOOSE: i32 = 0xca;

/// Integers take the low half of a 64-bit lane, so 32-bit instructions serve both widths.
macro_rules! either_width {
    () => {
        intrinsics! {
            and(a, b) = _mm512_and_si512(a, b);
            or(a, b) = _mm512_or_si512(a, b);
            xor(a, b) = _mm512_xor_si512(a, b);
            select(mask, yes, no) = _mm512_ternarylogic_epi32::<CHOOSE>(mask, yes, no);
            iadd(a, b) = _mm512_add_epi32(a, b);
            isub(a, b) = _mm512_sub_epi32(a, b);
            imul(a, b) = _mm512_mullo_epi32(a, b);
            imin(a, b) = _mm512_min_epi32(a, b);
            imax(a, b) = _mm512_max_epi32(a, b);
            umin(a, b) = _mm512_min_epu32(a, b);
            umax(a, b) = _mm512_max_epu32(a, b);
            shl(a, b) = _mm512_sllv_epi32(a, b);
            ishr(a, b) = _mm512_srav_epi32(a, b);
            ushr(a, b) = _mm512_srlv_epi32(a, b);
        }

        #[inline(always)]
        fn any(mask: Self) -> bool {
            // SAFETY: see the note of `x86`.
            unsafe { _mm512_movepi32_mask(cast(mask.0)) != 0 }
        }
    };
}

impl Vector for Singles {
    type Word = f32;

    #[inline(always)]
    fn splat(word: f32) -> Self {
        // SAFETY: see the note of `x86`.
        Self(unsafe { _mm512_set1_ps(word) })
    }

    either_width!();
    intrinsics! {
        add(a, b) = _mm512_add_ps(a, b);
        sub(a, b) = _mm512_sub_ps(a, b);
        mul(a, b) = _mm512_mul_ps(a, b);
        div(a, b) = _mm512_div_ps(a, b);
        fma(a, b, c) = _mm512_fmadd_ps(a, b, c);
        sqrt(a) = _mm512_sqrt_ps(a);
        floor(a) = _mm512_roundscale_ps::<DOWN>(a);
        ceil(a) = _mm512_roundscale_ps::<UP>(a);
        round(a) = _mm512_roundscale_ps::<NEAREST>(a);
        trunc(a) = _mm512_roundscale_ps::<TOWARD_ZERO>(a);
        lesser(a, b) = _mm512_min_ps(a, b);
        greater(a, b) = _mm512_max_ps(a, b);
        eq(a, b) = _mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b));
        lt(a, b) = _mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b));
        le(a, b) = _mm512_movm_epi32(_mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b));
        ieq(a, b) = _mm512_movm_epi32(_mm512_cmpeq_epi32_mask(a, b));
        ilt(a, b) = _mm512_movm_epi32(_mm512_cmplt_epi32_mask(a, b));
        from_i32(a) = _mm512_cvtepi32_ps(a);
        to_i32(a) = {
            // Whatever is out of range converts to the least integer.
            let whole = _mm512_maskz_cvttps_epi32(_mm512_cmp_ps_mask::<_CMP_ORD_Q>(a, a), a);
            let over = _mm512_cmp_ps_mask::<_CMP_GE_OQ>(a, _mm512_set1_ps(2147483648.0));
            _mm512_mask_mov_epi32(whole, over, _mm512_set1_epi32(i32::MAX))
        };
        raise(a) = _mm512_slli_epi32::<23>(a);
        lower(a) = _mm512_srli_epi32::<23>(a);
    }
}

impl Vector for Doubles {
    type Word = f64;

    #[inline(always)]
    fn splat(word: f64) -> Self {
        // SAFETY: see the note of `x86`.
        Self(unsafe { _mm512_set1_pd(word) })
    }

    either_width!();
    intrinsics! {
        add(a, b) = _mm512_add_pd(a, b);
        sub(a, b) = _mm512_sub_pd(a, b);
        mul(a, b) = _mm512_mul_pd(a, b);
        div(a, b) = _mm512_div_pd(a, b);
        fma(a, b, c) = _mm512_fmadd_pd(a, b, c);
        sqrt(a) = _mm512_sqrt_pd(a);
        floor(a) = _mm512_roundscale_pd::<DOWN>(a);
        ceil(a) = _mm512_roundscale_pd::<UP>(a);
        round(a) = _mm512_roundscale_pd::<NEAREST>(a);
        trunc(a) = _mm512_roundscale_pd::<TOWARD_ZERO>(a);
        lesser(a, b) = _mm512_min_pd(a, b);
        greater(a, b) = _mm512_max_pd(a, b);
        eq(a, b) = _mm512_movm_epi64(_mm512_cmp_pd_mask::<_CMP_EQ_OQ>(a, b));
        lt(a, b) = _mm512_movm_epi64(_mm512_cmp_pd_mask::<_CMP_LT_OQ>(a, b));
        le(a, b) = _mm512_movm_epi64(_mm512_cmp_pd_mask::<_CMP_LE_OQ>(a, b));
        ieq(a, b) = _mm512_shuffle_epi32::<WIDEN>(_mm512_movm_epi32(_mm512_cmpeq_epi32_mask(a, b)));
        ilt(a, b) = _mm512_shuffle_epi32::<WIDEN>(_mm512_movm_epi32(_mm512_cmplt_epi32_mask(a, b)));
        from_i32(a) = _mm512_cvtepi64_pd(_mm512_srai_epi64::<32>(_mm512_slli_epi64::<32>(a)));
        to_i32(a) = {
            let inside = _mm512_max_pd(_mm512_min_pd(a, _mm512_set1_pd(2147483647.0)), _mm512_set1_pd(-2147483648.0));
            _mm512_maskz_cvttpd_epi64(_mm512_cmp_pd_mask::<_CMP_ORD_Q>(a, a), inside)
        };
        raise(a) = _mm512_slli_epi64::<52>(a);
        lower(a) = _mm512_srli_epi64::<52>(a);
    }
}
