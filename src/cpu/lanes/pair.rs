//! Merges neighbouring instructions where the first only hands its result on, which saves a dispatch.

use super::code::{Code, Instruction, Start, form};

/// One instruction that does the work of both.
fn merged(first: &Instruction, second: &Instruction) -> Option<Instruction> {
    if first.store || second.start != Start::Accumulator || first.is_uniform() || second.is_uniform() {
        return None;
    }
    if first.code == Code::Load {
        let Instruction { b: a, array, offset, .. } = *first;
        return second.code.is_arithmetic().then_some(Instruction {
            start: Start::Element,
            a,
            array,
            offset,
            ..*second
        });
    }
    let code = match (first.code, first.form()) {
        _ if first.key != second.key || first.start == Start::Element => return None,
        (Code::Fma, form::C) if first.b == second.b => Code::FmaTwice,
        (Code::AddProduct, form::VARYING | form::C) => Code::AddProducts,
        _ => return None,
    };
    let Instruction { store, to, b: array, c: offset, .. } = *second;
    Some(Instruction { code, key: code.key(first.form()), store, to, array, offset, ..*first })
}

/// Nothing merges into the instructions before a block's, which are uniform.
pub fn pair(instructions: Vec<Instruction>) -> Vec<Instruction> {
    let mut is_target = vec![false; instructions.len()];
    instructions.iter().filter(|it| it.code.jumps()).for_each(|it| is_target[it.offset as usize] = true);
    let (mut kept, mut places) = (Vec::<Instruction>::with_capacity(instructions.len()), Vec::new());
    for (it, is_target) in instructions.into_iter().zip(is_target) {
        places.push(kept.len() as u32);
        match kept.last_mut() {
            Some(last) if !is_target && let Some(both) = merged(last, &it) => *last = both,
            _ => kept.push(it),
        }
    }
    kept.iter_mut().filter(|it| it.code.jumps()).for_each(|it| it.offset = places[it.offset as usize]);
    kept
}
