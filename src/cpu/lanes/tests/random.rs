//! Random programs with nested branches, loops and arrays.

use fastrand::Rng;

use super::*;
use crate::ir::{Array, Head};

const TYPES: [Ty; 4] = [Ty::Float, Ty::Float, Ty::U32, Ty::Bool];

struct Maker {
    b: Builder,
    rng: Rng,
    values: Vec<Value>,
    arrays: Vec<Array>,
}

impl Build for Maker {
    fn b(&mut self) -> &mut Builder {
        &mut self.b
    }
}

impl Maker {
    /// A value in scope, most often a late one.
    fn pick(&mut self, ty: Ty) -> Value {
        let reach = if self.rng.bool() { 3 } else { usize::MAX };
        let fitting = self.values.iter().rev().filter(|&&value| self.b[value].ty == ty && self.b.in_scope(value));
        *self.rng.choice(fitting.take(reach).collect::<Vec<_>>()).expect("there are values of each type")
    }

    fn pick_all(&mut self, types: &[Ty]) -> Vec<Value> {
        types.iter().map(|&ty| self.pick(ty)).collect()
    }

    fn types(&mut self) -> Vec<Ty> {
        (0..self.rng.usize(..6)).map(|_| TYPES[self.rng.usize(..4)]).collect()
    }

    /// A count of at most 3.
    fn small(&mut self) -> Value {
        let any = self.pick(Ty::U32);
        self.b.with(Op::And, any, 3.0)
    }

    fn element(&mut self) -> (Array, Value) {
        let array = self.arrays[self.rng.usize(..self.arrays.len())];
        let (any, len) = (self.pick(Ty::U32), self.b[array].len);
        let index = match self.b.number(len) {
            Some(5..) if self.rng.bool() => {
                let small = self.small();
                self.b.with(Op::Add, small, 1.0)
            }
            _ => self.b.op(Op::Rem, &[any, len]),
        };
        (array, index)
    }

    fn operation(&mut self) -> Value {
        use Op::*;
        let ops =
            [Add, Add, Sub, Sub, Mul, Mul, Mul, Neg, Abs, Lt, Le, Ne, Select, Not, And, Or, ToFloat, ToU32, Opaque];
        let op = ops[self.rng.usize(..ops.len())];
        loop {
            let types: Vec<Ty> = (0..self.rng.usize(1..4)).map(|_| TYPES[self.rng.usize(..4)]).collect();
            if op.result(&types).is_some() {
                let args = self.pick_all(&types);
                return self.b.op(op, &args);
            }
        }
    }

    fn block(&mut self, results: &[Ty]) -> Vec<Value> {
        let (arrays, depth) = (self.arrays.len(), self.b.depth());
        for _ in 0..self.rng.usize(..[90, 20, 10, 5][depth]) {
            let made = match self.rng.usize(..if depth < 3 { 20 } else { 16 }) {
                0..11 => vec![self.operation()],
                11..15 => self.access(),
                15 => self.alloc(),
                16..18 => {
                    let (cond, types) = (self.pick(Ty::Bool), self.types());
                    self.branch(
                        cond,
                        |this, _| if this.rng.bool() { this.block(&types) } else { this.pick_all(&types) },
                    )
                }
                _ => self.a_loop(),
            };
            self.values.extend(made);
        }
        self.arrays.truncate(arrays);
        self.pick_all(results)
    }

    fn access(&mut self) -> Vec<Value> {
        let (array, index) = self.element();
        if !self.b[array].is_read_only() && self.rng.bool() {
            let value = self.pick(self.b[array].ty);
            self.b.store(array, index, value);
            return Vec::new();
        }
        vec![self.b.load(array, index)]
    }

    fn alloc(&mut self) -> Vec<Value> {
        let (ty, small) = (TYPES[self.rng.usize(..4)], self.small());
        let len = if self.rng.bool() { self.b.uint(6) } else { self.b.with(Op::Add, small, 1.0) };
        let (array, value) = (self.b.alloc(ty, len), self.pick(ty));
        let start = self.b.start(array);
        self.b.fill(start, len, |_, _| value);
        self.arrays.push(array);
        Vec::new()
    }

    fn a_loop(&mut self) -> Vec<Value> {
        let (types, yes) = (self.types(), self.b.bool(true));
        let count = if self.rng.bool() { self.small() } else { self.b.uint(3) };
        let enter = if self.rng.bool() { self.pick(Ty::Bool) } else { yes };
        let head = Head { count, enter, inits: self.pick_all(&types) };
        let (outs, trips) = self.repeat(head, |this, index, params| {
            this.values.extend([index].iter().chain(params));
            (this.block(&types), if this.rng.bool() { this.pick(Ty::Bool) } else { yes })
        });
        [outs, vec![trips]].concat()
    }
}

fn check<W: Word>(seed: u64) {
    const COUNT: usize = 75;
    let mut it = Maker { b: Builder::new(W::PRECISION), rng: Rng::with_seed(seed), values: vec![], arrays: vec![] };
    let mut inputs = Vec::new();
    for (ty, shared) in TYPES.into_iter().flat_map(|ty| [(ty, true), (ty, false)]) {
        let open = it.rng.bool();
        let array = it.b.input(Port { shared, open, ..Port::new("x", ty, if open { &[] } else { &[5] }) });
        let mut number = |_| match ty {
            Ty::Float => it.rng.f64() * 4.0 - 2.0,
            Ty::Bool => it.rng.bool().into(),
            _ => it.rng.u8(..).into(),
        };
        inputs.push(Table::<W>::new(5, (0..5 * COUNT).map(|at| Scalar::of(ty, number(at)))));
        it.values.extend([it.b.load_at(array, 0), it.b.scalar(Scalar::of(ty, 1.5))]);
        it.arrays.push(array);
    }
    it.arrays.push(it.b.table(&[0.25, -3.0, 1.0].map(Scalar::Float)));
    let status = it.block(&[Ty::U32]);
    for ty in [Ty::Float, Ty::U32, Ty::Bool] {
        let values = it.pick_all(&[ty; 8]);
        output(&mut it.b, &values);
    }
    // An output that some evaluations write again.
    let (again, cond, value, index) =
        (Port::new("y", Ty::Float, &[4]), it.pick(Ty::Bool), it.pick(Ty::Float), it.small());
    let again = it.b.output(again);
    it.b.clear(again);
    it.b.when(cond, |b| b.store(again, index, value));
    assert_agree(&it.b.finish(status), &inputs, COUNT);
}

#[test]
fn random_programs_match_the_reference() {
    for seed in 0..400 {
        check::<f32>(2 * seed);
        check::<f64>(2 * seed + 1);
    }
}
