//! The verifier. In a valid program:
//!
//! - every value and local array is defined once, before its uses, in the block that uses it or one around it;
//! - operands have the types that their operation takes, indices and counts are `u32`, and conditions are bools;
//! - a region yields one value of the right type for each of its outs;
//! - nothing stores to read-only memory or loads from an output;
//! - a counted loop is always entered.

use super::*;

struct Verifier<'a> {
    program: &'a Program,
    values: Vec<Life>,
    arrays: Vec<Life>,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unborn,
    Alive,
    Dead,
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Program {
    /// The first invariant that the program breaks.
    pub fn verify(&self) -> Result<(), String> {
        let life = |everywhere| if everywhere { Life::Alive } else { Life::Unborn };
        let values = self.values.iter().map(|info| life(matches!(info.def, Def::Const(_) | Def::Len(_)))).collect();
        let arrays = self.arrays.iter().map(|info| life(!info.is_local())).collect();
        Verifier { program: self, values, arrays }.block(&self.body, &self.params, &[])
    }
}

impl Verifier<'_> {
    fn uses(&self, values: &[Value]) -> Result<(), String> {
        let stray = values.iter().find(|value| self.values[value.index()] != Life::Alive);
        stray.map_or(Ok(()), |value| Err(format!("v{} is used out of scope", value.index())))
    }

    fn typed(&self, value: Value, ty: Ty) -> Result<(), String> {
        self.uses(&[value])?;
        require(self.program[value].ty == ty, || format!("v{} is not a {ty}", value.index()))
    }

    fn alike(&self, a: &[Value], b: &[Value]) -> Result<(), String> {
        let types = |values: &[Value]| values.iter().map(|&value| self.program[value].ty).collect::<Vec<_>>();
        require(types(a) == types(b), || format!("{a:?} and {b:?} differ in type"))
    }

    fn element(&self, array: Array, index: Value, value: Value) -> Result<(), String> {
        self.typed(index, Ty::U32)?;
        require(self.arrays[array.index()] == Life::Alive, || format!("a{} is used out of scope", array.index()))?;
        require(self.program[array].ty == self.program[value].ty, || format!("a{} has another type", array.index()))
    }

    fn define(&mut self, values: &[Value], made: &mut Vec<Value>) -> Result<(), String> {
        for value in values {
            let life = std::mem::replace(&mut self.values[value.index()], Life::Alive);
            require(life == Life::Unborn, || format!("v{} is defined twice", value.index()))?;
        }
        made.extend(values);
        Ok(())
    }

    fn block(&mut self, block: &Block, params: &[Value], also_yields: &[Value]) -> Result<(), String> {
        let mut made = Vec::new();
        self.define(params, &mut made)?;
        for inst in &block.insts {
            self.inst(inst)?;
            self.define(inst.outs(), &mut made)?;
            if let Inst::Loop(it) = inst
                && !self.program.is_counted(it)
            {
                self.define(&[it.trips], &mut made)?;
            }
        }
        self.uses(&block.results)?;
        self.uses(also_yields)?;
        made.iter().for_each(|value| self.values[value.index()] = Life::Dead);
        for inst in &block.insts {
            if let Inst::Alloc(array) = inst {
                self.arrays[array.index()] = Life::Dead;
            }
        }
        Ok(())
    }

    fn inst(&mut self, inst: &Inst) -> Result<(), String> {
        let program = self.program;
        match inst {
            Inst::Def(value) => match &program[*value].def {
                Def::Op(op, args) => {
                    self.uses(args)?;
                    let types: Vec<Ty> = args.iter().map(|&arg| program[arg].ty).collect();
                    require(op.result(&types) == Some(program[*value].ty), || format!("{op:?} of {types:?}"))
                }
                Def::Load(array, index) => {
                    require(!matches!(program[*array].storage, Storage::Output(_)), || "an output is read".into())?;
                    self.element(*array, *index, *value)
                }
                def => Err(format!("{def:?} has an instruction")),
            },
            Inst::Alloc(array) => {
                let life = std::mem::replace(&mut self.arrays[array.index()], Life::Alive);
                require(life == Life::Unborn, || format!("a{} is allocated twice", array.index()))?;
                self.typed(program[*array].len, Ty::U32)
            }
            Inst::Store { array, index, value } => {
                require(!program[*array].is_read_only(), || format!("a{} is read-only", array.index()))?;
                self.uses(&[*value])?;
                self.element(*array, *index, *value)
            }
            Inst::If(it) => {
                self.typed(it.cond, Ty::Bool)?;
                it.arms.iter().try_for_each(|arm| self.block(arm, &[], &[]).and(self.alike(&arm.results, &it.outs)))
            }
            Inst::Loop(it) => {
                self.typed(it.count, Ty::U32)?;
                self.typed(it.enter, Ty::Bool)?;
                self.uses(&it.inits)?;
                require(!program.is_counted(it) || it.enter == it.again, || "a counted loop has a condition".into())?;
                self.alike(&[it.enter], &[it.again])?;
                [&it.params, &it.body.results, &it.outs].iter().try_for_each(|values| self.alike(&it.inits, values))?;
                self.block(&it.body, &[&[it.index], &it.params[..]].concat(), &[it.again])
            }
            Inst::Call(call) => self.uses(&call.args),
            Inst::Fault { when, .. } => self.typed(*when, Ty::Bool),
            Inst::Note(note) => note.values.iter().try_for_each(|values| self.uses(values)),
        }
    }
}
