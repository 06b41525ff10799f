//! Computes one program's derivatives in several ways, and compares each with the `f64` reference interpreter.

use manygrad::ndarray::{Array2, Axis, s};
use manygrad::{Array, Device, Kernel, Mode, Of, Options, Precision, Results, Status};

use super::direct;
use crate::common::{MODES, numbers};

pub const POINTS: usize = 6;
const DATA: [f32; 5] = [0.61, -1.37, 0.29, 1.83, -0.47];
/// The direction of finite differences and of Hessian-vector products, in `x` and `y`.
const ALONG: [f64; 5] = [0.83, -0.57, 0.71, -0.97, 0.43];
const STEP: f64 = 1e-6;

/// A row of `x`, `y` and `n` for each point.
type Points = Array2<f64>;

/// For each point, the numbers of one kind.
type Table = Vec<Vec<f64>>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum What {
    Value,
    Grad,
    /// The gradient times [`ALONG`].
    Slope,
    /// The Hessian times [`ALONG`].
    Hvp,
    /// That times [`ALONG`] again.
    Curvature,
}

/// How far a method may be off, and how far its inputs might as well have been moved.
#[derive(Clone, Copy)]
struct Accuracy {
    tolerance: f64,
    reach: f64,
}

const DOUBLE: Accuracy = Accuracy { tolerance: 1e-10, reach: 1e-13 };
const DIFFERENCED: Accuracy = Accuracy { tolerance: 1e-7, reach: 2.0 * STEP };
const SINGLE: Accuracy = Accuracy { tolerance: 3e-4, reach: 1e-5 };
/// WGSL allows a driver's own `sin` to be off by 5e-4.
const DRIVER: Accuracy = Accuracy { tolerance: 2e-3, reach: 1e-3 };

fn inputs(points: &Points) -> Vec<(&'static str, Array<'_>)> {
    let [x, y] = [points.slice(s![.., ..3]).into(), points.slice(s![.., 3..5]).into()];
    vec![("x", x), ("y", y), ("n", points.column(5).into()), ("data", DATA.into())]
}

fn along() -> [(&'static str, Array<'static>); 2] {
    [("x", ALONG[..3].into()), ("y", ALONG[3..].into())]
}

fn rows(results: &Results, name: &str) -> Table {
    let all = numbers(results, name);
    all.chunks(all.len() / results.status.len()).map(<[_]>::to_vec).collect()
}

/// The rows of `by_x` and `by_y`, merged so that each run of five numbers is by `x` and `y`.
fn merge(by_x: Table, by_y: Table) -> Table {
    let row = |(x, y): (Vec<f64>, Vec<f64>)| x.chunks(3).zip(y.chunks(2)).flat_map(|(x, y)| [x, y].concat()).collect();
    by_x.into_iter().zip(by_y).map(row).collect()
}

fn merged(results: &Results, kind: &str) -> Table {
    merge(rows(results, &format!("{kind}.x")), rows(results, &format!("{kind}.y")))
}

fn times_along(table: &Table) -> Table {
    table.iter().map(|row| row.chunks(5).map(|it| it.iter().zip(ALONG).map(|(a, b)| a * b).sum()).collect()).collect()
}

/// The product with [`ALONG`] of the Hessian whose blocks have names that start with `kind`.
fn hessian_along(results: &Results, kind: &str) -> Table {
    let [by_x, by_y] = ["x", "y"].map(|name| times_along(&merged(results, &format!("{kind}.{name}"))));
    merge(by_x, by_y)
}

fn reference(mode: Mode) -> Options {
    Options { mode, ..Options::on(Device::Reference).precision(Precision::F64) }
}

/// What the interpreter gives by forward over reverse mode, in the order of [`What`].
fn answers(kernel: &Kernel, points: &Points) -> Result<[Table; 5], String> {
    let results = all_ok(kernel.hvp(&inputs(points), &along(), &reference(Mode::Reverse)))?;
    let (grad, hvp) = (merged(&results, "grad"), merged(&results, "hvp"));
    let (slope, curvature) = (times_along(&grad), times_along(&hvp));
    Ok([rows(&results, "value"), grad, slope, hvp, curvature])
}

fn all_ok(results: manygrad::Result<Results>) -> Result<Results, String> {
    let results = results.map_err(|error| format!("error: {error}"))?;
    match results.status.iter().all(|&status| status == Status::Ok) && results.finished_on_cpu == 0 {
        true => Ok(results),
        false => Err(format!("status: {} {:?}", results.status, results.messages)),
    }
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| if (a - b).is_nan() { f64::INFINITY } else { (a - b).abs() }).fold(0.0, f64::max)
}

struct Judge {
    kernel: Kernel,
    points: Points,
    expected: [Table; 5],
    skipped: [bool; POINTS],
}

impl Judge {
    /// Whether the interpreter's own answer moves by a fair part of `gap` when the inputs and literals move by `reach`.
    /// It does so near a change of branch, and where the program is ill-conditioned.
    fn is_unsteady(&self, what: What, point: usize, gap: f64, reach: f64) -> Result<bool, String> {
        let mut rng = fastrand::Rng::with_seed(0);
        for round in 0..12 {
            let mut jitter = |x: f64| x + reach * (2.0 * rng.f64() - 1.0);
            let kernel = match round {
                0 => self.kernel.clone(),
                _ => self.kernel.wrap_literals(|t, it| t.constant(it.value * jitter(1.0))).unwrap(),
            };
            let mut near = self.points.select(Axis(0), &[point; 8]);
            near.slice_mut(s![.., ..5]).mapv_inplace(jitter);
            let centre = &self.expected[what as usize][point];
            if answers(&kernel, &near)?[what as usize].iter().any(|row| distance(row, centre) > 0.5 * gap) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn compare(&mut self, method: &str, what: What, found: &Table, accuracy: Accuracy) -> Result<(), String> {
        for (point, found) in found.iter().enumerate() {
            let expected = &self.expected[what as usize][point];
            let (gap, size) =
                (distance(found, expected), expected.iter().fold(1.0, |most: f64, it| most.max(it.abs())));
            if gap <= accuracy.tolerance * size || self.skipped[point] {
                continue;
            }
            if !self.is_unsteady(what, point, gap, accuracy.reach)? {
                let at = self.points.row(point);
                return Err(format!("{method}: {what:?} at {at} is {found:?}, and should be {expected:?}"));
            }
            self.skipped[point] = true;
        }
        Ok(())
    }

    fn differences(&mut self) -> Result<(), String> {
        let run = |step: f64| {
            let mut points = self.points.clone();
            points.rows_mut().into_iter().for_each(|mut row| (0..5).for_each(|at| row[at] += step * ALONG[at]));
            all_ok(self.kernel.grad(&inputs(&points), &reference(Mode::Forward)))
        };
        let (centre, above, below) = (run(0.0)?, run(STEP)?, run(-STEP)?);
        let quotient = |pick: &dyn Fn(&Results) -> Table| -> Table {
            let row = |(a, b): (Vec<f64>, Vec<f64>)| a.iter().zip(b).map(|(a, b)| (a - b) / (2.0 * STEP)).collect();
            pick(&above).into_iter().zip(pick(&below)).map(row).collect()
        };
        self.compare("forward mode", What::Grad, &merged(&centre, "grad"), DOUBLE)?;
        for (what, of, found) in [
            (What::Slope, What::Value, quotient(&|it| rows(it, "value"))),
            (What::Hvp, What::Grad, quotient(&|it| merged(it, "grad"))),
        ] {
            // A jump within the step shows in the function itself, as a second difference that is far too large.
            let sides =
                [&above, &below].map(|it| if of == What::Value { rows(it, "value") } else { merged(it, "grad") });
            for (point, (above, below)) in sides[0].iter().zip(&sides[1]).enumerate() {
                let middle: Vec<f64> = above.iter().zip(below).map(|(a, b)| (a + b) / 2.0).collect();
                self.skipped[point] |= distance(&middle, &self.expected[of as usize][point]) > 1e-9;
            }
            self.compare("finite differences", what, &found, DIFFERENCED)?;
        }
        Ok(())
    }

    /// One of the other ways to take derivatives, on a device.
    fn variant(&mut self, device: Device, precision: Precision, rng: &mut fastrand::Rng) -> Result<(), String> {
        let options = Options { mode: MODES[rng.usize(..2)], ..Options::on(device).precision(precision) };
        let (kernel, points) = (self.kernel.clone(), self.points.clone());
        let (inputs, choice) = (&inputs(&points), rng.u8(..if options.device == Device::Gpu { 4 } else { 8 }));
        let found = match choice {
            0..3 => {
                let results = all_ok(kernel.grad(inputs, &options))?;
                vec![(What::Value, rows(&results, "value")), (What::Grad, merged(&results, "grad"))]
            }
            3 | 4 => {
                let series = rows(&all_ok(kernel.taylor(inputs, &along(), 2, &options))?, "derivatives");
                let order = |k| series.iter().map(|row| row.iter().copied().skip(k).step_by(3).collect()).collect();
                vec![(What::Slope, order(1)), (What::Curvature, order(2))]
            }
            5 | 6 => vec![(What::Hvp, hessian_along(&all_ok(kernel.hessian(inputs, &options))?, "hessian"))],
            _ => {
                let slopes = kernel.derivative(Of::Grad, &options).map_err(|error| error.to_string())?;
                let results = all_ok(slopes.grad(inputs, &Options { mode: Mode::Reverse, ..options.clone() }))?;
                vec![(What::Hvp, hessian_along(&results, "grad"))]
            }
        };
        let method = format!("{:?} {precision:?} {:?} #{choice}", options.device, options.mode);
        let accuracy = if precision == Precision::F32 { SINGLE } else { DOUBLE };
        found.iter().try_for_each(|(what, found)| self.compare(&method, *what, found, accuracy))
    }
}

/// Gives how many points were skipped, or the first disagreement, which starts with the method and a colon.
pub fn compare(source: &str, seed: u64, on_gpu: bool) -> Result<usize, String> {
    let kernel = Kernel::wgsl_with("f", source, &Default::default()).map_err(|error| format!("invalid: {error}"))?;
    let rng = &mut fastrand::Rng::with_seed(!seed);
    let number = |(_, at)| if at < 5 { f64::from(3.0 * rng.f32() - 1.5) } else { f64::from(rng.i8(-1..8)) };
    let points = Array2::from_shape_fn((POINTS, 6), number);
    let mut judge = Judge { expected: answers(&kernel, &points)?, kernel, points, skipped: [false; POINTS] };
    judge.differences()?;
    judge.variant(Device::Cpu, if rng.bool() { Precision::F32 } else { Precision::F64 }, rng)?;
    if on_gpu {
        let rows: Vec<[f32; 6]> =
            judge.points.outer_iter().map(|row| std::array::from_fn(|at| row[at] as f32)).collect();
        let width = judge.expected[What::Value as usize][0].len();
        let values = direct::run(source, &DATA, &rows).into_iter().map(|row| row.map(f64::from)[..width].to_vec());
        judge.compare("wgpu alone", What::Value, &values.collect(), DRIVER)?;
        judge.variant(Device::Gpu, Precision::F32, rng)?;
    }
    Ok(judge.skipped.iter().filter(|&&skipped| skipped).count())
}
