//! The text form of a program, for people.

use std::fmt::{Display, Formatter, Result};

use super::*;

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> Result {
        writeln!(f, "program {:?} ({})", self.precision, self.names(&self.params))?;
        for array in self.arrays() {
            let (role, port) = match &self[array].storage {
                Storage::Input(at) => (if self.inputs[*at].shared { "shared" } else { "input" }, &self.inputs[*at]),
                Storage::Output(at) => ("output", &self.outputs[*at]),
                Storage::Table(items) => {
                    let items: Vec<String> = items.iter().map(Scalar::to_string).collect();
                    writeln!(f, "a{} = table [{}]", array.index(), items.join(", "))?;
                    continue;
                }
                Storage::Local | Storage::Tape => continue,
            };
            let open = if port.open { "[?]" } else { "" };
            writeln!(f, "a{} = {role} {:?}: {}{open}{:?}", array.index(), port.name, port.ty, port.shape)?;
        }
        self.print_block(f, &self.body, 0)
    }
}

impl Program {
    fn name(&self, value: Value) -> String {
        match self[value].def {
            Def::Const(scalar) => scalar.to_string(),
            Def::Len(array) => format!("len(a{})", array.index()),
            _ => format!("v{}", value.index()),
        }
    }

    fn names(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn print_block(&self, f: &mut Formatter, block: &Block, depth: usize) -> Result {
        let indent = "  ".repeat(depth);
        for inst in &block.insts {
            f.write_str(&indent)?;
            if !inst.outs().is_empty() {
                write!(f, "{} = ", self.names(inst.outs()))?;
            }
            self.print_inst(f, inst, depth)?;
            f.write_str("\n")?;
        }
        if block.results.is_empty() { Ok(()) } else { writeln!(f, "{indent}yield {}", self.names(&block.results)) }
    }

    fn print_inst(&self, f: &mut Formatter, inst: &Inst, depth: usize) -> Result {
        let indent = "  ".repeat(depth);
        match inst {
            Inst::Def(value) => match &self[*value].def {
                Def::Op(op, args) => write!(f, "{} {}", op.name(), self.names(args)),
                Def::Load(array, index) => write!(f, "a{}[{}]", array.index(), self.name(*index)),
                def => write!(f, "{def:?}"),
            },
            Inst::Alloc(array) => {
                let info = &self[*array];
                let kind = if info.storage == Storage::Tape { "tape" } else { "local" };
                write!(f, "a{} = {kind} {}[{}]", array.index(), info.ty, self.name(info.len))
            }
            Inst::Store { array, index, value } => {
                write!(f, "a{}[{}] = {}", array.index(), self.name(*index), self.name(*value))
            }
            Inst::If(it) => {
                writeln!(f, "if {} {{", self.name(it.cond))?;
                self.print_block(f, &it.arms[0], depth + 1)?;
                writeln!(f, "{indent}}} else {{")?;
                self.print_block(f, &it.arms[1], depth + 1)?;
                write!(f, "{indent}}}")
            }
            Inst::Loop(it) => {
                write!(f, "for {} < {}", self.name(it.index), self.name(it.count))?;
                if !self.is_counted(it) {
                    write!(f, " if {}", self.name(it.enter))?;
                }
                writeln!(f, " with ({}) = ({}) {{", self.names(&it.params), self.names(&it.inits))?;
                self.print_block(f, &it.body, depth + 1)?;
                write!(f, "{indent}}}")?;
                if self.is_counted(it) {
                    return Ok(());
                }
                write!(f, " while {}, taking {} trips", self.name(it.again), self.name(it.trips))
            }
            Inst::Call(call) => write!(f, "call #{}({})", call.custom, self.names(&call.args)),
            Inst::Fault { when, fault, span } => write!(f, "{fault:?} at line {} if {}", span.line, self.name(*when)),
            Inst::Note(note) => write!(f, "note {:?} {}", note.name, self.names(&note.values.concat())),
        }
    }
}
