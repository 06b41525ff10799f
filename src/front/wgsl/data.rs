//! How WGSL's composite values lie in a scalar IR.
//!
//! A type splits into *fields*: one for each path through its structs down to a scalar, vector or matrix, with the
//! arrays on the way as leading axes. So an array of structs is a struct of arrays. A value or pointer has one
//! [`Part`] for each field.

use naga::{ArraySize, Handle, Module, Scalar, ScalarKind, Type, TypeInner};

use crate::ir::{Builder, Op, Place, Port, Storage, Ty, Value};

/// The most scalars in one value, and the most fields.
const MAX_SCALARS: usize = 1 << 24;
const MAX_FIELDS: usize = 4096;

/// The most scalars that a field holds in SSA values.
const FEW: usize = 16;

/// The scalars of one field, in row-major order.
#[derive(Clone, Debug)]
pub enum Part {
    Values(Vec<Value>),
    /// That many scalars in memory. In a value, as opposed to a pointer, nothing changes them while it is in scope.
    Memory(Place, usize),
}

pub type Data = Vec<Part>;

pub fn scalar_type(scalar: Scalar) -> Result<Ty, String> {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => Ok(Ty::Bool),
        (ScalarKind::Sint, 4) => Ok(Ty::I32),
        (ScalarKind::Uint, 4) => Ok(Ty::U32),
        (ScalarKind::Float, 4 | 8) => Ok(Ty::Float),
        (_, width) => Err(format!("{}-bit numbers are not supported; use f32, i32 or u32", width * 8)),
    }
}

/// The fields of a type, or of what a pointer type points to, as ports named `name.member`.
pub fn fields(module: &Module, ty: &TypeInner, name: &str) -> Result<Vec<Port>, String> {
    let of = |ty: Handle<Type>, name: &str| fields(module, &module.types[ty].inner, name);
    let leaf = |scalar, shape: &[usize]| Ok(vec![Port::new(name, scalar_type(scalar)?, shape)]);
    match *ty {
        TypeInner::Scalar(scalar) | TypeInner::ValuePointer { size: None, scalar, .. } => leaf(scalar, &[]),
        TypeInner::Vector { size, scalar } | TypeInner::ValuePointer { size: Some(size), scalar, .. } => {
            leaf(scalar, &[size as usize])
        }
        TypeInner::Matrix { columns, rows, scalar } => leaf(scalar, &[columns as usize, rows as usize]),
        TypeInner::Pointer { base, .. } => of(base, name),
        TypeInner::Array { base, size, .. } => {
            let mut ports = of(base, name)?;
            for port in &mut ports {
                match size {
                    ArraySize::Constant(len) => port.shape.insert(0, len.get() as usize),
                    ArraySize::Dynamic => port.open = true,
                    ArraySize::Pending(_) => return Err("an array's size must be a const, not an override".into()),
                }
                if port.width() > MAX_SCALARS {
                    return Err(format!("an array has over {MAX_SCALARS} scalars; pass it as `var<storage>`, unsized"));
                }
            }
            Ok(ports)
        }
        TypeInner::Struct { ref members, .. } => {
            let mut ports = Vec::new();
            for member in members {
                ports.extend(of(member.ty, &format!("{name}.{}", member.name.as_deref().unwrap_or_default()))?);
                if ports.len() > MAX_FIELDS {
                    return Err(format!("a struct has over {MAX_FIELDS} members, nested ones included; use arrays"));
                }
            }
            Ok(ports)
        }
        TypeInner::Atomic(_) => Err("atomics are not supported: a kernel is a pure function".into()),
        _ => Err("textures, samplers and other handles are not supported; pass data as `var<storage>`".into()),
    }
}

pub fn field_count(module: &Module, ty: Handle<Type>) -> usize {
    match module.types[ty].inner {
        TypeInner::Array { base, .. } => field_count(module, base),
        TypeInner::Struct { ref members, .. } => members.iter().map(|member| field_count(module, member.ty)).sum(),
        _ => 1,
    }
}

impl Part {
    pub fn len(&self) -> usize {
        match self {
            Part::Values(values) => values.len(),
            Part::Memory(_, len) => *len,
        }
    }

    /// Fresh memory for a field, lasting to the end of the block at `depth`.
    pub fn alloc(b: &mut Builder, depth: usize, ty: Ty, len: usize) -> Self {
        let count = b.uint(len);
        let array = b.alloc_at(depth, ty, count, Storage::Local);
        Part::Memory(b.start(array), len)
    }

    pub fn ty(&self, b: &Builder) -> Ty {
        match self {
            Part::Values(values) => b[values[0]].ty,
            Part::Memory(place, _) => b[place.array].ty,
        }
    }

    pub fn read(&self, b: &mut Builder) -> Vec<Value> {
        match self {
            Part::Values(values) => values.clone(),
            Part::Memory(place, len) => (0..*len)
                .map(|at| {
                    let index = b.with(Op::Add, place.offset, at as f64);
                    b.load(place.array, index)
                })
                .collect(),
        }
    }

    /// Its scalars if there are few, and otherwise none.
    pub fn glimpse(&self, b: &mut Builder) -> Vec<Value> {
        if self.len() <= FEW { self.read(b) } else { Vec::new() }
    }

    pub fn write(&self, b: &mut Builder, to: Place) {
        match self {
            Part::Values(values) => values.iter().enumerate().for_each(|(at, &value)| {
                let index = b.with(Op::Add, to.offset, at as f64);
                b.store(to.array, index, value);
            }),
            Part::Memory(from, len) => {
                let len = b.uint(*len);
                b.copy(to, *from, len);
            }
        }
    }

    /// The place of a part of a pointer.
    pub fn place(&self) -> Place {
        match self {
            Part::Memory(place, _) => *place,
            Part::Values(_) => unreachable!("pointers point to memory"),
        }
    }

    /// The value that a part of a pointer points to now. Copies last to the end of the block at `depth`.
    pub fn load(&self, b: &mut Builder, depth: usize) -> Self {
        if b[self.place().array].is_read_only() && self.len() > 1 {
            self.clone()
        } else if self.len() <= FEW {
            Part::Values(self.read(b))
        } else {
            Self::concat(b, depth, &[self])
        }
    }

    /// The value made of `parts` one after another. Copies last to the end of the block at `depth`.
    pub fn concat(b: &mut Builder, depth: usize, parts: &[&Part]) -> Self {
        let len = parts.iter().map(|part| part.len()).sum();
        if len <= FEW || parts.iter().all(|part| matches!(part, Part::Values(_))) {
            return Part::Values(parts.iter().flat_map(|part| part.read(b)).collect());
        }
        let whole = Self::alloc(b, depth, parts[0].ty(b), len);
        let mut to = whole.place();
        for part in parts {
            part.write(b, to);
            to.offset = b.with(Op::Add, to.offset, part.len() as f64);
        }
        whole
    }

    /// Element `index`, which is in range, among elements of `width` scalars.
    pub fn element(&self, b: &mut Builder, depth: usize, index: Value, width: usize) -> Self {
        let place = match (self, b.number(index)) {
            (Part::Memory(place, _), _) => *place,
            (Part::Values(values), Some(at)) => return Part::Values(values[at as usize * width..][..width].to_vec()),
            (Part::Values(values), None) if values.len() <= 4 * width => {
                let mut chosen = values[..width].to_vec();
                for (at, element) in values.chunks(width).enumerate().skip(1) {
                    let here = b.with(Op::Eq, index, at as f64);
                    chosen.iter_mut().zip(element).for_each(|(old, &new)| *old = b.select(here, new, *old));
                }
                return Part::Values(chosen);
            }
            (Part::Values(_), None) => self.in_memory(b, depth).place(),
        };
        let skipped = b.with(Op::Mul, index, width as f64);
        Part::Memory(Place { offset: b.add(place.offset, skipped), ..place }, width)
    }

    /// The same value, where a computed index can reach it.
    pub fn in_memory(&self, b: &mut Builder, depth: usize) -> Self {
        let Part::Values(values) = self else { return self.clone() };
        if let Some(items) = values.iter().map(|&value| b.constant(value)).collect::<Option<Vec<_>>>() {
            let table = b.table(&items);
            return Part::Memory(b.start(table), items.len());
        }
        let copy = Self::alloc(b, depth, self.ty(b), values.len());
        self.write(b, copy.place());
        copy
    }

    /// The IR values that it is made of.
    pub fn values_mut(&mut self) -> &mut [Value] {
        match self {
            Part::Values(values) => values,
            Part::Memory(place, _) => std::slice::from_mut(&mut place.offset),
        }
    }
}

/// All the scalars of a value.
pub fn scalars(b: &mut Builder, data: &Data) -> Vec<Value> {
    data.iter().flat_map(|part| part.read(b)).collect()
}

/// The value of a type whose fields are `ports`, from all its scalars.
pub fn from_scalars(ports: &[Port], scalars: Vec<Value>) -> Data {
    let mut scalars = scalars.into_iter();
    ports.iter().map(|port| Part::Values(scalars.by_ref().take(port.width()).collect())).collect()
}
