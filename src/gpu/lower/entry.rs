//! The compute shader around a program: one evaluation for each thread, with the ports in storage buffers.
//!
//! The uniform block is all `u32`s: `rows`, `capacity` (words of scratch for each thread), `zero`, the row length of
//! each open input, and in a shader that runs in waves `first` and `threads`, the rows of this dispatch.

use naga::{AddressSpace, BinaryOperator as Bin, Statement, StorageAccess};
use rustc_hash::FxHashMap;

use super::body::{self, Frame, Home, Path};
use super::code::{Code, Expr};
use super::locals::{Budget, Locals, computed_accesses};
use super::narrow::per_cell;
use super::tile::Tile;
use crate::gpu::legalize::{Quirks, legalize};
use crate::ir::*;

/// Threads in a workgroup: whole warps and wavefronts everywhere, and within every device's limit.
pub const WORKGROUP: u32 = 64;

/// Marks the status word of a thread that stopped for want of scratch. The other bits are the words that it needs.
pub const NEEDS_SCRATCH: u32 = 1 << 31;

/// WebGPU guarantees 8 KiB of variables, scalars included. They are zeroed for each evaluation, and scratch is not.
/// A long one does not fit registers, and can take a driver many seconds to compile.
const VARIABLES: Budget = Budget { each: 512, tape: 2 << 10, total: 6 << 10 };

/// With more than this, a driver that compiles slowly is given no arrays in variables.
const MOST_COMPUTED_ACCESSES: usize = 100;

/// How a shader meets its buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Ports of a kind lie in one buffer as [`Word`]s, a row-major block after another, and tables lie before the
    /// shared ports. Status words are stored XOR [`UNFINISHED`], which a cleared buffer thus holds. It runs in waves.
    Runtime,
    /// Ports lie as in [`Form::Runtime`], but it needs no runtime: one dispatch does all the rows.
    Packed,
    /// Each port has a buffer of its own type, with `u32` for bools. It runs in waves.
    Separate,
}

/// What a binding of group 0 holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    Params,
    Status,
    Scratch,
    /// All the inputs that have a row for each evaluation.
    Inputs,
    /// Those of them that are [`Narrow`], each block starting on a new `u32`.
    Narrow,
    Shared,
    Outputs,
    Input(usize),
    Output(usize),
}

impl Binding {
    pub fn is_written(self) -> bool {
        matches!(self, Self::Status | Self::Scratch | Self::Outputs | Self::Output(_))
    }
}

/// A compute shader, whose entry point is `main`.
pub struct Lowered {
    pub module: naga::Module,
    /// The bindings that it uses, with their numbers.
    pub bindings: Vec<(u32, Binding)>,
    /// What must lie at the start of [`Binding::Shared`].
    pub tables: Vec<Scalar>,
    /// The words of scratch that every thread needs.
    pub scratch: u32,
    /// Whether the data may make a thread need more.
    pub grows: bool,
    pub has_loops: bool,
}

/// The shader for an executable program. A program with a parameter gets its row number there.
pub fn lower(program: &Program, form: Form, quirks: Quirks) -> Lowered {
    let program = &legalize(program, quirks, &[]);
    let longest = VARIABLES.tape as u32 / program.precision.bytes() as u32;
    let in_scratch = quirks.compiles_slowly && computed_accesses(program, longest) > MOST_COMPUTED_ACCESSES;
    let locals = Locals::plan(program, if in_scratch { Budget { total: 0, ..VARIABLES } } else { VARIABLES });
    let has_loops = program.has(|inst| matches!(inst, Inst::Loop(_)));
    let mut module = naga::Module::default();

    let mut code = Code::new(&mut module, "evaluate", program.precision);
    let uint = code.scalar_type(Ty::U32);
    let (row, thread) = (code.argument("row", uint, None), code.argument("thread", uint, None));
    let (tables, table_offsets) = tables(program, form);
    let (bindings, params) = Default::default();
    let tiles = Tile::plan(program, quirks.tile_bytes);
    let mut frame = Buffers { program, form, quirks, tiles, tables, table_offsets, bindings, params, row, thread };
    let status = body::build(&mut code, &mut frame, program, &locals, &[row]);
    let evaluate = code.give(status, uint);

    frame.params.clear();
    let function = frame.main(Code::new(&mut module, "main", program.precision), evaluate, has_loops);
    module.entry_points.push(naga::EntryPoint {
        name: "main".into(),
        stage: naga::ShaderStage::Compute,
        early_depth_test: None,
        workgroup_size: [WORKGROUP, 1, 1],
        workgroup_size_overrides: None,
        function,
        mesh_info: None,
        task_payload: None,
        incoming_ray_payload: None,
    });
    let Buffers { mut bindings, tables, .. } = frame;
    bindings.sort_by_key(|&(number, _)| number);
    Lowered { module, bindings, tables, scratch: locals.fixed, grows: locals.grows, has_loops }
}

/// The tables that go in the shared buffer, where no thread has to copy them, and where each starts.
fn tables(program: &Program, form: Form) -> (Vec<Scalar>, FxHashMap<Array, u32>) {
    let (mut all, mut offsets) = (Vec::new(), FxHashMap::default());
    for array in program.arrays().filter(|_| form == Form::Runtime) {
        if let Storage::Table(items) = &program[array].storage {
            offsets.insert(array, all.len() as u32);
            all.extend(items.iter());
        }
    }
    (all, offsets)
}

/// A member of the uniform block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Param {
    Rows,
    Capacity,
    Zero,
    Len(usize),
    First,
    Threads,
}

struct Buffers<'a> {
    program: &'a Program,
    form: Form,
    quirks: Quirks,
    tiles: Vec<Tile>,
    tables: Vec<Scalar>,
    table_offsets: FxHashMap<Array, u32>,
    bindings: Vec<(u32, Binding)>,
    /// The members that the current function has read.
    params: FxHashMap<Param, Expr>,
    row: Expr,
    thread: Expr,
}

impl Buffers<'_> {
    fn main(&mut self, mut code: Code, evaluate: naga::Handle<naga::Function>, has_loops: bool) -> naga::Function {
        let ty = code.ty(naga::TypeInner::Vector { size: naga::VectorSize::Tri, scalar: naga::Scalar::U32 });
        let id = code.argument("id", ty, Some(naga::Binding::BuiltIn(naga::BuiltIn::GlobalInvocationId)));
        let (thread, threads) = (code.member(id, 0), self.param(&mut code, Param::Threads));
        self.thread = thread;
        let first = self.param(&mut code, Param::First);
        let row = code.index(Bin::Add, first, thread);
        self.copy_tiles(&mut code, thread, false);

        let (condition, reject) = (code.binary(Bin::Less, thread, threads), naga::Block::new());
        code.open();
        let mut status = code.call(evaluate, vec![row, thread]);
        if has_loops {
            let (intact, unfinished) = (self.sentinel(&mut code), code.uint(UNFINISHED));
            status = code.select(intact, status, unfinished);
        }
        if self.form == Form::Runtime {
            status = code.with(Bin::ExclusiveOr, status, UNFINISHED);
        }
        let statuses = self.buffer(&mut code, Binding::Status, "status", Ty::U32);
        let pointer = code.element(statuses, row);
        code.store(pointer, status);
        let accept = code.close();
        code.push(Statement::If { condition, accept, reject });

        self.copy_tiles(&mut code, thread, true);
        code.finish()
    }

    /// Fills the tiles of the inputs, or empties those of the outputs. Spare threads take part.
    fn copy_tiles(&mut self, code: &mut Code, thread: Expr, outputs: bool) {
        let tiles: Vec<Tile> = self.tiles.iter().copied().filter(|tile| tile.port.is_written() == outputs).collect();
        if tiles.is_empty() {
            return;
        }
        let (first, threads) = (self.param(code, Param::First), self.param(code, Param::Threads));
        let (lane, most) = (code.with(Bin::Modulo, thread, WORKGROUP), code.uint(WORKGROUP));
        let leader = code.binary(Bin::Subtract, thread, lane);
        let (row, left) = (code.index(Bin::Add, first, leader), code.binary(Bin::Subtract, threads, leader));
        let rows = code.math(naga::MathFunction::Min, &[left, most]);
        let barrier = Statement::ControlBarrier(naga::Barrier::WORK_GROUP);
        if outputs {
            code.push(barrier.clone());
        }
        for tile in tiles {
            let run = self.row_of(code, tile.port, row);
            tile.copy(code, run, lane, rows);
        }
        if !outputs {
            code.push(barrier);
        }
    }

    /// Whether a loop can still go round. Once a group of threads has spent lavapipe 22's allowance of trips, every
    /// later loop of each of them ends after one trip, and so does this one. It counts 0, 1, 2 by a recurrence that has
    /// no closed form, up to a bound that is known only at run time, so no compiler can remove it.
    fn sentinel(&mut self, code: &mut Code) -> Expr {
        let (zero, uint) = (self.bound(code, Param::Zero), code.scalar_type(Ty::U32));
        let (two, count) = (code.with(Bin::Add, zero, 2), code.variable("sentinel", uint));
        code.store(count, zero);
        code.open();
        let (so_far, one) = (code.load(count), code.uint(1));
        let is_short = code.binary(Bin::Less, so_far, two);
        code.break_unless(is_short);
        let next = code.mul_add(so_far, so_far, one);
        code.store(count, next);
        code.close_loop();
        let reached = code.load(count);
        code.binary(Bin::Equal, reached, two)
    }

    fn bind(&mut self, binding: Binding) -> Option<u32> {
        let number = match binding {
            Binding::Params => 0,
            Binding::Status => 1,
            Binding::Scratch => 2,
            Binding::Inputs => 3,
            Binding::Shared => 4,
            Binding::Outputs => 5,
            Binding::Narrow => 6,
            Binding::Input(port) => 3 + port as u32,
            Binding::Output(port) => 3 + (self.program.inputs.len() + port) as u32,
        };
        if !self.bindings.contains(&(number, binding)) {
            self.bindings.push((number, binding));
        }
        Some(number)
    }

    fn buffer(&mut self, code: &mut Code, binding: Binding, name: &str, cell: Ty) -> Expr {
        let access =
            if binding.is_written() { StorageAccess::LOAD | StorageAccess::STORE } else { StorageAccess::LOAD };
        let base = code.scalar_type(cell);
        let ty = code.array_type(base, None);
        code.global(name, AddressSpace::Storage { access }, self.bind(binding), ty, None)
    }

    fn param(&mut self, code: &mut Code, param: Param) -> Expr {
        let has_waves = self.form != Form::Packed;
        match param {
            Param::First if !has_waves => return code.uint(0),
            Param::Threads if !has_waves => return self.param(code, Param::Rows),
            _ => {}
        }
        if let Some(&expr) = self.params.get(&param) {
            return expr;
        }
        let named =
            |list: &[(Param, &str)]| list.iter().map(|&(param, name)| (param, name.to_owned())).collect::<Vec<_>>();
        let mut members = named(&[(Param::Rows, "rows"), (Param::Capacity, "capacity"), (Param::Zero, "zero")]);
        let open = self.program.inputs.iter().enumerate().filter(|(_, port)| port.open);
        members.extend(open.map(|(at, port)| (Param::Len(at), format!("{}_len", port.name))));
        if has_waves {
            members.extend(named(&[(Param::First, "first"), (Param::Threads, "threads")]));
        }
        let at = members.iter().position(|member| member.0 == param).expect("the block has every parameter");
        let name = members[at].1.clone();

        let uint = code.scalar_type(Ty::U32);
        let ty = code.struct_type("Params", members.into_iter().map(|(_, name)| (name, uint)).collect());
        let block = code.global("params", AddressSpace::Uniform, self.bind(Binding::Params), ty, None);
        let pointer = code.member(block, at as u32);
        let expr = code.load(pointer);
        self.params.insert(param, expr);
        code.name(expr, &name)
    }

    /// A parameter that may decide a loop or branch, or be stored. Where a driver would compile it in, it seems to vary
    /// by thread.
    fn bound(&mut self, code: &mut Code, param: Param) -> Expr {
        let bound = self.param(code, param);
        if !self.quirks.inlines_uniforms {
            return bound;
        }
        let zero = self.param(code, Param::Zero);
        let nothing = code.binary(Bin::And, self.thread, zero);
        // A driver sees through `zero | (thread & zero)`.
        if param == Param::Zero { nothing } else { code.binary(Bin::InclusiveOr, bound, nothing) }
    }

    /// The type of a cell that holds any of `types` as a [`Word`].
    fn cell(&self, mut types: impl Iterator<Item = Ty>) -> Ty {
        if self.program.precision == Precision::F64 || types.all(|ty| ty == Ty::Float) { Ty::Float } else { Ty::U32 }
    }

    /// The scalars in a row of the numbered ports together.
    fn width(&mut self, code: &mut Code, ports: &[(usize, &Port)]) -> Expr {
        let fixed: usize = ports.iter().filter(|(_, port)| !port.open).map(|(_, port)| port.width()).sum();
        let fixed = code.uint(u32::try_from(fixed).unwrap_or(u32::MAX));
        ports.iter().filter(|(_, port)| port.open).fold(fixed, |sum, &(at, _)| {
            let len = self.param(code, Param::Len(at));
            code.index(Bin::Add, sum, len)
        })
    }

    /// One of the three buffers of packed ports.
    fn packed(&mut self, code: &mut Code, binding: Binding) -> (Expr, Ty) {
        let (name, ports, tables) = match binding {
            Binding::Outputs => ("outputs", &self.program.outputs, &[][..]),
            Binding::Shared => ("shared_inputs", &self.program.inputs, &self.tables[..]),
            _ => ("inputs", &self.program.inputs, &[][..]),
        };
        let ports = ports.iter().filter(|port| port.shared == (binding == Binding::Shared));
        let cell = self.cell(ports.map(|port| port.ty).chain(tables.iter().map(|item| item.ty())));
        (self.buffer(code, binding, name, cell), cell)
    }

    /// The buffer that a port lies in, the type of its cells, and where a row starts there.
    fn row_of(&mut self, code: &mut Code, own: Binding, row: Expr) -> (Expr, Ty, Expr) {
        let (ports, at, packed) = match own {
            Binding::Input(at) => (&self.program.inputs, at, Binding::Inputs),
            Binding::Output(at) => (&self.program.outputs, at, Binding::Outputs),
            _ => unreachable!("{own:?} is not a port"),
        };
        let port = &ports[at];
        let ((root, cell), block) = if self.form == Form::Separate {
            let cell = if port.ty == Ty::Bool { Ty::U32 } else { port.ty };
            ((self.buffer(code, own, &port.name, cell), cell), code.uint(0))
        } else {
            let earlier: Vec<_> = ports[..at]
                .iter()
                .enumerate()
                .filter(|(_, it)| it.shared == port.shared && it.narrow.is_none())
                .collect();
            let before = self.width(code, &earlier);
            if port.shared {
                (self.packed(code, Binding::Shared), code.with(Bin::Add, before, self.tables.len() as u32))
            } else {
                let rows = self.param(code, Param::Rows);
                (self.packed(code, packed), code.index(Bin::Multiply, rows, before))
            }
        };
        let mut offset = block;
        if !port.shared {
            let width = self.width(code, &[(at, port)]);
            offset = code.mul_add(row, width, block);
        }
        (root, cell, code.name(offset, &format!("{}_at", port.name)))
    }

    fn narrow(&mut self, code: &mut Code, at: usize, kind: Narrow) -> Home {
        let (ports, rows, mut cells) = (&self.program.inputs, self.param(code, Param::Rows), code.uint(0));
        for (earlier, port) in ports[..at].iter().enumerate() {
            let Some(each) = port.narrow.map(per_cell) else { continue };
            let (width, spare) = (self.width(code, &[(earlier, port)]), code.uint(each - 1));
            let elements = code.mul_add(rows, width, spare);
            let block = code.with(Bin::Divide, elements, each);
            cells = code.index(Bin::Add, cells, block);
        }
        let (width, block) = (self.width(code, &[(at, &ports[at])]), code.with(Bin::Multiply, cells, per_cell(kind)));
        let (root, offset) =
            (self.buffer(code, Binding::Narrow, "narrow", Ty::U32), code.mul_add(self.row, width, block));
        Home { root, cell: Ty::U32, path: Path::Narrow { offset, kind } }
    }

    fn port(&mut self, code: &mut Code, port: Binding) -> Home {
        let (root, cell, offset) = self.row_of(code, port, self.row);
        match self.tiles.iter().find(|tile| tile.port == port) {
            Some(tile) => tile.home(code, cell, self.thread),
            None => Home { root, cell, path: Path::Flat { offset } },
        }
    }
}

impl Frame for Buffers<'_> {
    fn home(&mut self, code: &mut Code, array: Array) -> Home {
        let program = self.program;
        match &program[array].storage {
            &Storage::Input(at) if let Some(kind) = program.inputs[at].narrow => self.narrow(code, at, kind),
            &Storage::Input(at) => self.port(code, Binding::Input(at)),
            &Storage::Output(at) => self.port(code, Binding::Output(at)),
            Storage::Table(items) => {
                let ((root, cell), offset) = match self.table_offsets.get(&array) {
                    Some(&offset) => (self.packed(code, Binding::Shared), offset),
                    None => ((code.table("table", items), program[array].ty), 0),
                };
                Home { root, cell, path: Path::Flat { offset: code.uint(offset) } }
            }
            Storage::Local | Storage::Tape => unreachable!("local arrays have rooms"),
        }
    }

    fn scratch(&mut self, code: &mut Code, offset: Expr) -> Home {
        let arrays = self.program.arrays().map(|array| &self.program[array]);
        let cell = self.cell(arrays.filter(|info| info.is_local()).map(|info| info.ty));
        let (root, threads) = (self.buffer(code, Binding::Scratch, "scratch", cell), self.param(code, Param::Threads));
        Home { root, cell, path: Path::Interleaved { offset, threads, thread: self.thread } }
    }

    fn capacity(&mut self, code: &mut Code) -> Expr {
        self.bound(code, Param::Capacity)
    }

    fn len(&mut self, code: &mut Code, port: usize) -> Expr {
        self.bound(code, Param::Len(port))
    }

    fn count(&mut self, code: &mut Code, count: Expr) -> Expr {
        if !self.quirks.compiles_slowly {
            return count;
        }
        let nothing = self.bound(code, Param::Zero);
        code.binary(Bin::InclusiveOr, count, nothing)
    }

    fn zero(&mut self, code: &mut Code) -> Expr {
        self.bound(code, Param::Zero)
    }
}
