//! The program that adds up a chunk's outputs on the device.

use crate::ir::*;

/// Its inputs are the packed outputs and the stored status words of a chunk. With `width` scalars in a row of all the
/// `ports`, thread `group * width + column` adds that column over the rows of that group whose status is 0. The rows
/// go in order, so the bits depend on nothing but the data. It yields 1, which marks the thread as finished.
pub fn program(ports: &[Port], precision: Precision) -> Program {
    let mut b = Builder::new(precision);
    let thread = b.param(Ty::U32);
    let is_narrow = precision == Precision::F32;
    let data = |name, ty| Port { open: true, shared: true, ..Port::new(name, ty, &[]) };
    let words = b.input(data("words", if is_narrow { Ty::U32 } else { Ty::Float }));
    let status = b.input(data("status", Ty::U32));
    let partial = b.output(Port::new("partial", Ty::Float, &[]));

    let width: usize = ports.iter().map(Port::width).sum();
    let (group, column) = (b.with(Op::Div, thread, width as f64), b.with(Op::Rem, thread, width as f64));
    // The columns before this one's port, the port's width, and its type.
    let mut own = [b.uint(0); 3];
    let mut before = 0;
    for port in ports {
        let facts = [b.uint(before), b.uint(port.width()), b.uint(port.ty as usize)];
        let reached = b.le(facts[0], column);
        own = [0, 1, 2].map(|at| b.select(reached, facts[at], own[at]));
        before += port.width();
    }
    let [before, stride, ty] = own;

    let (rows, first) = (b[status].len, b.with(Op::Mul, group, SUM_GROUP as f64));
    let left = b.sub(rows, first);
    let count = b.with(Op::Min, left, SUM_GROUP as f64);
    let (block, within) = (b.mul(rows, before), b.sub(column, before));
    let (base, zero) = (b.add(block, within), b.float(0.0));
    let sum = b.fold(count, vec![zero], |b, index, sum| {
        let row = b.add(first, index);
        let along = b.mul(row, stride);
        let at = b.add(base, along);
        let (word, stored) = (b.load(words, at), b.load(status, row));
        let term = if is_narrow { decode(b, word, ty, ports) } else { word };
        let (is_fine, more) = (b.with(Op::Eq, stored, UNFINISHED.into()), b.add(sum[0], term));
        vec![b.select(is_fine, more, sum[0])]
    });
    b.store_at(partial, 0, sum[0]);
    let finished = b.uint(1);
    b.finish(vec![finished])
}

/// The number in an `f32` word, which has the numbered type of one of the ports.
fn decode(b: &mut Builder, bits: Value, ty: Value, ports: &[Port]) -> Value {
    let float = b.op(Op::FromBits, &[bits]);
    ports.iter().filter(|port| port.ty != Ty::Float).fold(float, |other, port| {
        let (is_it, integer) = (b.with(Op::Eq, ty, (port.ty as u8).into()), b.convert(bits, port.ty));
        let number = b.convert(integer, Ty::Float);
        b.select(is_it, number, other)
    })
}
