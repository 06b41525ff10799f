//! Matching named arrays to a program's inputs, and broadcasting their batches.

use super::error::{Result, refuse, suggest};
use super::rows::{Feed, Strided};
use crate::array::typed;
use crate::front::Fallback;
use crate::ir::{Port, Scalar, Source, Ty, Word};
use crate::{Array, Element};

/// Named inputs.
pub type Inputs<'a> = [(&'a str, Array<'a>)];

/// The inputs of a program, ready to be read row by row.
pub struct Bound<'a> {
    pub batch: Vec<usize>,
    /// For each port: its rows, and whether every evaluation has the same one.
    pub ports: Vec<(Strided<'a>, bool)>,
}

/// A shape as NumPy prints it.
pub fn show(shape: &[usize]) -> String {
    let axes: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", axes.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// The shape that two broadcast to.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let axis = |shape: &[usize], at: usize| (at + shape.len()).checked_sub(rank).map_or(1, |at| shape[at]);
    let merged = (0..rank).map(|at| match (axis(a, at), axis(b, at)) {
        (1, len) | (len, 1) => Some(len),
        (a, b) => (a == b).then_some(a),
    });
    merged.collect()
}

/// The shape that named batches broadcast to.
pub fn broadcast_all<'s>(batches: impl IntoIterator<Item = (&'s str, &'s [usize])>) -> Result<Vec<usize>> {
    let (mut whole, mut seen) = (Vec::new(), Vec::<(&str, &[usize])>::new());
    for (name, batch) in batches {
        let Some(wider) = broadcast(&whole, batch) else {
            let clash = seen.into_iter().find(|(_, other)| broadcast(other, batch).is_none());
            let (other, theirs) = clash.unwrap_or((name, batch));
            refuse!("the batches of `{other}`, {}, and `{name}`, {}, do not broadcast", show(theirs), show(batch));
        };
        seen.push((name, batch));
        whole = wider;
    }
    if whole.iter().try_fold(1_usize, |rows, &len| rows.checked_mul(len.max(1))).is_none_or(|rows| rows > 1 << 40) {
        refuse!("the inputs broadcast to a batch of {}, which is too large", show(&whole));
    }
    Ok(whole)
}

/// Refuses a name that no port has, or that is given twice.
pub fn check_names<'n>(ports: &[Port], names: impl IntoIterator<Item = &'n str>) -> Result<()> {
    let (known, mut seen): (rustc_hash::FxHashSet<&str>, rustc_hash::FxHashSet<&str>) =
        (ports.iter().map(|port| &port.name[..]).collect(), Default::default());
    for name in names {
        if !known.contains(name) {
            let names = ports.iter().map(|port| &port.name[..]).filter(|name| !name.contains(' '));
            refuse!("the kernel has no input `{name}`; {}", suggest(name, "inputs", names));
        } else if !seen.insert(name) {
            refuse!("the input `{name}` is given twice");
        }
    }
    Ok(())
}

/// The array for a port: the caller's, or else one that its fallback makes.
pub fn supply<'a>(port: &Port, fallbacks: &[(String, Fallback)], inputs: &'a Inputs) -> Result<Array<'a>> {
    let given = |name: &str| inputs.iter().find(|input| input.0 == name).map(|input| input.1.view());
    let Some(array) = given(&port.name) else {
        return match fallbacks.iter().find(|it| it.0 == port.name).map(|it| &it.1) {
            Some(Fallback::Value(number)) => Ok(ndarray::ArrayD::from_elem(&port.shape[..], *number).into()),
            Some(Fallback::Given(name)) => Ok(given(name).is_some().into()),
            None => refuse!("the input `{}` is missing; it takes {}", port.name, describe(port)),
        };
    };
    let fits = |number: f64| port.ty == Ty::Float || Scalar::of(port.ty, number).to_f64() == number;
    if port.ty != Ty::Float
        && let Some(stray) =
            typed!(&array, array => array.iter().map(|item| item.to_f64()).find(|&number| !fits(number)))
    {
        refuse!("the input `{}` takes {}, and {stray} is not one", port.name, describe(port));
    }
    Ok(array)
}

fn describe(port: &Port) -> String {
    match (&port.shape[..], port.open) {
        ([], false) => format!("{} {}", if port.ty == Ty::I32 { "an" } else { "a" }, port.ty),
        ([], true) => format!("a list of {}s", port.ty),
        (shape, false) => format!("{}s of shape {}", port.ty, show(shape)),
        (shape, true) => format!("a list of {}s of shape {}", port.ty, show(shape)),
    }
}

/// How many of an array's axes are batch axes.
pub fn batch_axes(port: &Port, shape: &[usize]) -> Result<usize> {
    let name = &port.name;
    match shape.len().checked_sub(port.shape.len() + usize::from(port.open)).filter(|_| shape.ends_with(&port.shape)) {
        None => refuse!("the input `{name}` takes {} in its last axes, and has shape {}", describe(port), show(shape)),
        Some(axes) if port.shared && shape[..axes].iter().any(|&len| len != 1) => {
            refuse!("`{name}` is shared by the whole batch, so it takes {}, not shape {}", describe(port), show(shape))
        }
        Some(axes) if shape[axes..].iter().product::<usize>() > i32::MAX as usize => {
            refuse!("the input `{name}` has over {} elements for one evaluation", i32::MAX)
        }
        Some(axes) => Ok(axes),
    }
}

/// An array whose first `axes` broadcast to `batch` and whose others to `row`, and whether all its rows are the same.
pub fn rows_of<'a>(array: Array<'a>, axes: usize, batch: &[usize], row: &[usize], ty: Ty) -> (Strided<'a>, bool) {
    let own = array.shape()[..axes].to_vec();
    let same = own.iter().all(|&len| len == 1);
    let batch = if same { &own } else { batch };
    (Strided::new(array, &[batch, row].concat(), batch.len(), ty).expect("the shapes were checked"), same)
}

impl<'a> Bound<'a> {
    pub fn new(ports: &[Port], fallbacks: &[(String, Fallback)], inputs: &'a Inputs) -> Result<Self> {
        check_names(ports, inputs.iter().map(|input| input.0))?;
        Self::beside(ports, fallbacks, inputs, &[])
    }

    /// Some of a program's ports, broadcast with the named batches of whatever stands in for the `others`.
    pub fn beside<'p>(
        ports: impl IntoIterator<Item = &'p Port>,
        fallbacks: &[(String, Fallback)],
        inputs: &'a Inputs,
        others: &[(&str, &[usize])],
    ) -> Result<Self> {
        let mut arrays: Vec<(&Port, Array, usize)> = Vec::new();
        for port in ports {
            let array = supply(port, fallbacks, inputs)?;
            let axes = batch_axes(port, array.shape())?;
            let parent = |port: &'_ Port| port.name.split_once('.').filter(|_| port.open).map(|it| it.0.to_string());
            let sibling = arrays.last().filter(|last| parent(port).is_some() && parent(last.0) == parent(port));
            if let Some((other, ..)) = sibling.filter(|(_, other, at)| other.shape()[*at] != array.shape()[axes]) {
                refuse!("`{}` and `{}` are members of one list, and differ in length", other.name, port.name);
            }
            arrays.push((port, array, axes));
        }
        let own = arrays.iter().filter(|it| !it.0.shared);
        let own = own.map(|(port, array, axes)| (&port.name[..], &array.shape()[..*axes]));
        let batch = broadcast_all(own.chain(others.iter().copied()))?;
        let single = batch.iter().product::<usize>() == 1 && others.is_empty();
        let rows = |(port, array, axes): (&Port, Array<'a>, usize)| {
            let row = array.shape()[axes..].to_vec();
            let (rows, same) = rows_of(array, axes, &batch, &row, port.ty);
            // A batch of one needs no program of its own.
            (rows, port.shared || (same && !single))
        };
        Ok(Self { ports: arrays.into_iter().map(rows).collect(), batch })
    }

    pub fn rows(&self) -> usize {
        self.batch.iter().product()
    }

    pub fn feed<W: Word>(&self) -> Feed<'_, W> {
        Feed::new(self.ports.iter().map(|(rows, shared)| (rows as &dyn Source<W>, *shared)))
    }
}
