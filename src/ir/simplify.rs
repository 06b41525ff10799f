//! The identities that the builder applies to each new operation.
//!
//! All are exact, with two exceptions: the sign of a zero may change, and a small constant power becomes products or a
//! root, which round differently from `pow` but no worse. The root of minus infinity is NaN.

use super::{Builder, Def, Op, Scalar, Ty, Value, range};

impl Builder {
    /// A cheaper form of the operation. A commutative one has any constant second.
    pub(super) fn simplify(&mut self, op: Op, args: &[Value], ty: Ty) -> Option<Value> {
        let (x, y) = (args[0], args[args.len().min(2) - 1]);
        match op {
            Op::Select => self.simplify_select(x, y, args[2]),
            Op::Neg => self.operand_of(op, x),
            Op::Not => match self[x].def.clone() {
                Def::Op(order @ (Op::Lt | Op::Le), args) if self[args[0]].ty != Ty::Float => {
                    Some(self.op(if order == Op::Lt { Op::Le } else { Op::Lt }, &[args[1], args[0]]))
                }
                _ => self.operand_of(op, x),
            },
            Op::Abs => self.operand_of(Op::Neg, x).map(|inner| self.op(Op::Abs, &[inner])),
            Op::ToFloat | Op::ToI32 | Op::ToU32 if self[x].ty == ty => Some(x),
            Op::ToI32 => self.operand_of(Op::ToU32, x).filter(|&inner| self[inner].ty == ty),
            Op::ToU32 => self.operand_of(Op::ToI32, x).filter(|&inner| self[inner].ty == ty),
            Op::ToBits if self.precision == super::Precision::F32 => self.operand_of(Op::FromBits, x),
            Op::Pow => self.simplify_power(x, self.constant(y)?.to_f64()),
            Op::Eq | Op::Ne | Op::Lt | Op::Le if self[x].ty != Ty::Float => {
                let known = match op {
                    _ if x == y => Some(matches!(op, Op::Eq | Op::Le)),
                    Op::Lt if self.is_index_below(x, y) => Some(true),
                    Op::Le if self.is_index_below(y, x) => Some(false),
                    _ => range::decide(op, self.range(x), self.range(y)),
                };
                known.map(|truth| self.bool(truth))
            }
            Op::And | Op::Or | Op::Min | Op::Max if x == y => Some(x),
            Op::And | Op::Or if ty == Ty::Bool => {
                let has =
                    |whole: Value, part| matches!(&self[whole].def, Def::Op(it, of) if *it == op && of.contains(&part));
                match self.constant(y) {
                    Some(truth) => Some(if (truth == Scalar::Bool(true)) == (op == Op::And) { x } else { y }),
                    None => has(y, x).then_some(y),
                }
            }
            Op::Min | Op::Max if ty != Ty::Float => {
                let less = |a, b| range::decide(Op::Le, self.range(a), self.range(b)) == Some(true);
                let (low, high) = [(x, y), (y, x)].into_iter().find(|&(a, b)| less(a, b))?;
                Some(if op == Op::Min { low } else { high })
            }
            Op::Rem if ty == Ty::U32 => {
                let divisor = self.number(y).filter(|divisor| divisor.is_power_of_two())?;
                Some(self.with(Op::And, x, f64::from(divisor - 1)))
            }
            Op::Sub if x == y && ty != Ty::Float => Some(self.zero(ty)),
            Op::Add | Op::Sub | Op::Mul | Op::Scale | Op::Div | Op::Or | Op::Xor | Op::Shl | Op::Shr => {
                self.simplify_by_constant(op, x, y, ty).or_else(|| self.simplify_signs(op, x, y, ty))
            }
            _ => None,
        }
    }

    /// The operand of `value`, if it is the result of the one-operand `op`.
    fn operand_of(&self, op: Op, value: Value) -> Option<Value> {
        match &self[value].def {
            Def::Op(found, args) if *found == op => Some(args[0]),
            _ => None,
        }
    }

    fn simplify_select(&mut self, cond: Value, yes: Value, no: Value) -> Option<Value> {
        if let Some(truth) = self.constant(cond) {
            return Some(if truth == Scalar::Bool(true) { yes } else { no });
        }
        if let Some(opposite) = self.operand_of(Op::Not, cond) {
            return Some(self.select(opposite, no, yes));
        }
        let (op, negate, other) = match (self.constant(yes), self.constant(no)) {
            _ if yes == no => return Some(yes),
            (Some(Scalar::Bool(true)), _) => (Op::Or, false, no),
            (Some(Scalar::Bool(false)), _) => (Op::And, true, no),
            (_, Some(Scalar::Bool(true))) => (Op::Or, true, yes),
            (_, Some(Scalar::Bool(false))) => (Op::And, false, yes),
            _ => return None,
        };
        let cond = if negate { self.not(cond) } else { cond };
        Some(self.op(op, &[cond, other]))
    }

    fn simplify_by_constant(&mut self, op: Op, x: Value, y: Value, ty: Ty) -> Option<Value> {
        if op == Op::Sub && ty == Ty::Float && self.is_zero(x) {
            return Some(self.neg(y));
        }
        let c = self.constant(y)?.to_f64();
        match op {
            Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr if c == 0.0 => Some(x),
            Op::Scale if c == 0.0 => Some(y),
            Op::Scale if c.is_finite() => Some(self.mul(x, y)),
            Op::Mul | Op::Div if c == 1.0 => Some(x),
            Op::Mul if c == -1.0 => Some(self.neg(x)),
            Op::Mul if c == 0.0 && ty != Ty::Float => Some(y),
            Op::Div if ty == Ty::Float && libm::frexp(c.abs()).0 == 0.5 && (1e-30..1e30).contains(&c.abs()) => {
                let inverse = self.float(1.0 / c);
                Some(self.mul(x, inverse))
            }
            Op::Add if ty != Ty::Float => match &self[x].def {
                Def::Op(Op::Add, inner) if self.constant(inner[1]).is_some() => {
                    let (base, offset) = (inner[0], inner[1]);
                    let offset = self.add(offset, y);
                    Some(self.add(base, offset))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Moves a negation outward until a sum, a difference or a constant absorbs it.
    fn simplify_signs(&mut self, op: Op, x: Value, y: Value, ty: Ty) -> Option<Value> {
        if ty != Ty::Float {
            return None;
        }
        let (minus_x, minus_y) = (self.operand_of(Op::Neg, x), self.operand_of(Op::Neg, y));
        let positive = match (op, minus_x, minus_y) {
            (_, None, None) => return None,
            (Op::Add, _, Some(y)) => return Some(self.sub(x, y)),
            (Op::Add, Some(x), None) => return Some(self.sub(y, x)),
            (Op::Sub, _, Some(y)) => return Some(self.add(x, y)),
            (Op::Sub, Some(x), None) => self.add(x, y),
            (_, Some(x), Some(y)) => return Some(self.op(op, &[x, y])),
            (_, Some(x), None) if self.constant(y).is_some() => {
                let y = self.neg(y);
                return Some(self.op(op, &[x, y]));
            }
            _ => self.op(op, &[minus_x.unwrap_or(x), minus_y.unwrap_or(y)]),
        };
        Some(self.neg(positive))
    }

    fn simplify_power(&mut self, base: Value, exponent: f64) -> Option<Value> {
        if exponent == 0.5 {
            return Some(self.op(Op::Sqrt, &[base]));
        }
        if exponent.fract() != 0.0 || !(-2.0..=4.0).contains(&exponent) {
            return None;
        }
        let one = self.float(1.0);
        let factor = if exponent < 0.0 { self.div(one, base) } else { base };
        Some((0..exponent.abs() as u32).fold(one, |product, _| self.mul(product, factor)))
    }
}
