//! What a fit does with hard starts, scales, gaps, losses and layouts.

use manygrad::ndarray::{Array1, Array2, Array3, Axis, s};
use manygrad::{Array, Device, Error, Fit, Kernel, Loss, Options, Parameter, Precision, Results, Status};

use crate::common::{assert_close, numbers};

const INFINITY: f64 = f64::INFINITY;

fn on_cpu(model: &str, fit: &Fit) -> Results {
    Kernel::formula(model).unwrap().fit(fit, &Options::on(Device::Cpu)).unwrap()
}

/// The results on each device.
fn on_both(model: &str, fit: &Fit) -> [Results; 2] {
    [on_cpu(model, fit), Kernel::formula(model).unwrap().fit(fit, &Options::on(Device::Gpu)).unwrap()]
}

fn number(results: &Results, name: &str) -> f64 {
    numbers(results, name)[0]
}

fn status(results: &Results) -> Status {
    *results.status.first().unwrap()
}

fn starts(values: &[(&str, f64)]) -> Vec<Parameter<'static>> {
    values.iter().map(|&(name, start)| Parameter::new(name, start)).collect()
}

/// Noise of variance 1.
fn noise(seed: u64, count: usize) -> Array1<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array1::from_shape_fn(count, |_| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0)
}

/// The slope and intercept of a weighted straight line, their unscaled standard errors, and the cost.
fn line(x: &Array1<f64>, y: &Array1<f64>, w: &Array1<f64>) -> [f64; 5] {
    let (mean_x, mean_y) = ((w * x).sum() / w.sum(), (w * y).sum() / w.sum());
    let (dx, dy) = (x - mean_x, y - mean_y);
    let spread = (w * &dx * &dx).sum();
    let slope = (w * &dx * &dy).sum() / spread;
    let cost = (w * (&dy - &dx * slope).pow2()).sum();
    [slope, mean_y - slope * mean_x, spread.powf(-0.5), (1.0 / w.sum() + mean_x * mean_x / spread).sqrt(), cost]
}

#[track_caller]
fn assert_line(results: &Results, x: &Array1<f64>, y: &Array1<f64>, w: &Array1<f64>) {
    let [a, b, unit_a, unit_b, cost] = line(x, y, w);
    let dof = w.iter().filter(|&&it| it > 0.0).count() as f64 - 2.0;
    assert_eq!((status(results), number(results, "dof")), (Status::Converged, dof));
    for (name, value, unit) in [("a", a, unit_a), ("b", b, unit_b)] {
        let (found, stderr) = (number(results, &format!("params.{name}")), unit * (cost / dof).sqrt());
        assert!((found - value).abs() < 0.01 * stderr, "{name} is {found} for {value} ± {stderr}");
        assert_close(&numbers(results, &format!("stderr.{name}")), &[stderr], 1e-3);
    }
    assert_close(&numbers(results, "cost"), &[cost], 1e-4);
}

/// Decays with a height of about 10 and lifetimes from 1 to 3.
fn decays(curves: usize, points: usize) -> (Array1<f64>, Array2<f64>) {
    let t = Array1::linspace(0.0, 8.0, points);
    let clean = Array2::from_shape_fn((curves, points), |(i, k)| 10.0 * (-t[k] / (1.0 + (i % 21) as f64 / 10.0)).exp());
    (t, clean + 1.0 + noise(7, curves * points).into_shape_with_order((curves, points)).unwrap() * 0.1)
}

const DECAY: &str = "a*exp(-t/tau) + c";

fn decay_starts() -> Vec<Parameter<'static>> {
    starts(&[("a", 5.0), ("tau", 1.0), ("c", 0.0)])
}

#[test]
fn lines_of_any_scale_and_offset_from_zero() {
    let kernel = Kernel::formula("a*x + b").unwrap();
    // The step and offset of x, and the scale and offset of y.
    let cases = [(1.0, 0.0, 1.0, 0.0), (1.0, 0.0, 1e-30, 0.0), (1.0, 0.0, 1e30, 0.0), (1.0, 1.7e9, 1.0, 0.0)];
    let more = [(1.0, 0.0, 1.0, 1.7e9), (1e-12, 0.0, 1e9, 0.0), (1e3, 1.7e12, 1e-9, 0.0), (1e20, 0.0, 1e-20, 0.0)];
    for (step, x0, scale, y0) in cases.into_iter().chain(more) {
        let k = Array1::range(0.0, 50.0, 1.0);
        let (x, y) = (&k * step + x0, (&k * 0.5 + 3.0 + noise(1, 50)) * scale + y0);
        let fit = Fit::new(&y, starts(&[("a", 0.0), ("b", 0.0)]), vec![("x", (&x).into())]);
        for device in [Device::Cpu, Device::Gpu] {
            assert_line(&kernel.fit(&fit, &Options::on(device)).unwrap(), &x, &y, &Array1::ones(50));
        }
    }
}

#[test]
fn decays_of_any_size_give_one_lifetime() {
    let (t, y) = decays(1, 40);
    let fitted = |size: f64, options: &Options| {
        let fit = Fit::new(&y * size, starts(&[("a", 5.0 * size), ("tau", 3.0), ("c", 0.0)]), vec![("t", (&t).into())]);
        let results = Kernel::formula(DECAY).unwrap().fit(&fit, options).unwrap();
        assert_eq!(status(&results), Status::Converged, "{size}");
        number(&results, "params.tau")
    };
    let usual = fitted(1.0, &Options::default());
    assert!((usual - 1.0).abs() < 0.05);
    for options in [Options::default(), Options::default().precision(Precision::F32)] {
        assert_close(&[1e-30, 1e-18, 1e18, 1e30].map(|size| fitted(size, &options)), &[usual; 4], 1e-4);
    }
}

#[test]
fn integer_inputs_do_not_overflow() {
    let x: Vec<i32> = (1..=20).map(|k| k * 50_000).collect();
    let y: Vec<i64> = x.iter().map(|&x| 3 * i64::from(x).pow(2)).collect();
    let results = on_cpu("a*x**2", &Fit::new(y, starts(&[("a", 1.0)]), vec![("x", x.into())]));
    assert_eq!(status(&results), Status::Converged);
    assert_close(&numbers(&results, "params.a"), &[3.0], 1e-12);
}

#[test]
fn a_start_on_or_beyond_a_bound_moves() {
    let (t, y) = decays(1, 40);
    let free = on_cpu(DECAY, &Fit::new(&y, decay_starts(), vec![("t", (&t).into())]));
    let bounded = vec![
        Parameter::new("a", 0.0).within(0.0, INFINITY),
        Parameter::new("tau", 99.0).within(0.1, 5.0),
        Parameter::new("c", -1.0).within(0.0, 3.0),
    ];
    for results in on_both(DECAY, &Fit::new(&y, bounded, vec![("t", (&t).into())])) {
        assert_eq!(status(&results), Status::Converged);
        assert_close(&numbers(&results, "params.tau"), &numbers(&free, "params.tau"), 1e-4);
    }
}

#[test]
fn a_start_at_a_saddle_has_not_converged() {
    let (t, y) = decays(1, 40);
    let results = on_cpu("a*b*exp(-t)", &Fit::new(&y, starts(&[("a", 0.0), ("b", 0.0)]), vec![("t", (&t).into())]));
    assert_eq!(status(&results), Status::Stalled);
}

#[test]
fn a_parameter_on_its_bound_has_no_error() {
    let x = Array1::range(0.0, 30.0, 1.0);
    let y = &x * 2.0 - 5.0 + noise(2, 30);
    let parameters = vec![Parameter::new("a", 1.0), Parameter::new("b", 1.0).within(0.1, INFINITY)];
    let results = on_cpu("a*x + b", &Fit::new(&y, parameters, vec![("x", (&x).into())]));
    assert_eq!((status(&results), number(&results, "params.b")), (Status::Converged, 0.1));
    assert_eq!([number(&results, "at_bound.a"), number(&results, "at_bound.b")], [0.0, 1.0]);
    assert!(number(&results, "stderr.b").is_nan() && number(&results, "stderr.a") > 0.0);
    assert_close(&numbers(&results, "params.a"), &[(&x * (&y - 0.1)).sum() / x.pow2().sum()], 1e-5);
}

#[test]
fn redundant_parameters_are_undetermined() {
    let x = Array1::range(0.0, 30.0, 1.0);
    let y = &x * 2.0 + 1.0 + noise(3, 30);
    let [slope, .., cost] = line(&x, &y, &Array1::ones(30));
    for model in ["a*x + b + c", "a*x + b*c", "a*x + exp(b + 3*c)"] {
        let results =
            on_cpu(model, &Fit::new(&y, starts(&[("a", 1.0), ("b", 0.3), ("c", 0.2)]), vec![("x", (&x).into())]));
        assert_eq!(status(&results), Status::Undetermined, "{model}");
        assert_eq!([number(&results, "stderr.b"), number(&results, "stderr.c")], [INFINITY; 2], "{model}");
        assert!(number(&results, "stderr.a") < 0.1);
        assert_close(&[number(&results, "params.a"), number(&results, "cost")], &[slope, cost], 1e-5);
    }
}

#[test]
fn few_points_give_no_confidence() {
    let y = manygrad::ndarray::array![[1.0, 3.0, f64::NAN], [1.0, f64::NAN, f64::NAN], [1.0, 3.0, 5.0]];
    let results =
        on_cpu("a*x + b", &Fit::new(y, starts(&[("a", 0.0), ("b", 0.0)]), vec![("x", [0.0, 1.0, 2.0].into())]));
    assert_eq!(results.status.as_slice().unwrap(), [Status::Converged, Status::TooFewPoints, Status::Converged]);
    let (slopes, errors) = (numbers(&results, "params.a"), numbers(&results, "stderr.a"));
    assert_close(&[slopes[0], slopes[2]], &[2.0, 2.0], 1e-12);
    assert!(slopes[1].is_nan() && errors[0].is_nan() && errors[1].is_nan() && errors[2] < 1e-12);
}

#[test]
fn weights_are_inverse_variances_and_gaps_are_left_out() {
    let x = Array1::range(0.0, 30.0, 1.0);
    let sigma = &x * 0.2 + 0.5;
    let y = &x * 2.0 + 1.0 + noise(4, 30) * &sigma;
    let mut weights = sigma.powi(-2);
    let plain = Fit::new(&y, starts(&[("a", 0.0), ("b", 0.0)]), vec![("x", (&x).into())]);
    let by_sigma = Fit { sigma: Some((&sigma).into()), ..plain.clone() };
    assert_line(&on_cpu("a*x + b", &by_sigma), &x, &y, &weights);
    let absolute = on_cpu("a*x + b", &Fit { absolute_sigma: true, covariance: true, ..by_sigma });
    let [_, _, unit_a, unit_b, _] = line(&x, &y, &weights);
    let across = -unit_a * unit_a * (&weights * &x).sum() / weights.sum();
    assert_close(&numbers(&absolute, "covariance"), &[unit_a * unit_a, across, across, unit_b * unit_b], 1e-9);

    let (mut holed_x, mut holed_y) = (x.clone(), y.clone());
    (holed_x[3], holed_y[9], holed_y[20], weights[20]) = (f64::NAN, f64::NAN, INFINITY, 0.0);
    let holed = Fit::new(holed_y, plain.parameters.clone(), vec![("x", holed_x.into())]);
    let holed = Fit { weights: Some(weights.clone().into()), ..holed };
    (weights[3], weights[9]) = (0.0, 0.0);
    on_both("a*x + b", &holed).iter().for_each(|results| assert_line(results, &x, &y, &weights));
}

#[test]
fn a_curve_does_not_depend_on_its_neighbours() {
    let (t, mut y) = decays(700, 30);
    (y[[5, 4]], y[[6, 0]]) = (f64::NAN, INFINITY);
    y.row_mut(7).assign(&(noise(5, 30) * 1e6));
    y.row_mut(8).fill(f64::NAN);
    let kernel = Kernel::formula(DECAY).unwrap();
    for device in [Device::Cpu, Device::Gpu] {
        let options = Options::on(device);
        let run = |y: Array| kernel.fit(&Fit::new(y, decay_starts(), vec![("t", (&t).into())]), &options).unwrap();
        let bits = |results: &Results| numbers(results, "params.tau").iter().map(|it| it.to_bits()).collect::<Vec<_>>();
        let all = run((&y).into());
        assert_eq!(
            [all.status[5], all.status[6], all.status[8]],
            [Status::Converged, Status::NotFinite, Status::TooFewPoints]
        );
        assert!(all.status.iter().skip(9).all(|&it| it == Status::Converged));
        assert_eq!(numbers(&all, "dof")[4..6], [27.0, 26.0]);
        assert!(bits(&run(y.slice(s![..;-1, ..]).into())).iter().rev().eq(&bits(&all)));
        assert_eq!(bits(&run(y.slice(s![20..23, ..]).into())), bits(&all)[20..23]);
        assert_eq!(bits(&run(y.row(4).into())), bits(&all)[4..5]);
    }
}

#[test]
fn a_lone_curve_of_any_length_has_the_bits_of_one_in_a_batch() {
    let kernel = Kernel::formula(DECAY).unwrap();
    let lengths = [128, 129, 700, 1024, 1025].map(|points| (points, Loss::Squares));
    for (points, loss) in lengths.into_iter().chain([(30, Loss::Huber(0.05)), (200, Loss::Cauchy(0.05))]) {
        let (t, y) = decays(20, points);
        for options in [Options::default(), Options::default().precision(Precision::F64)] {
            let run =
                |y: Array| kernel.fit(&Fit { loss, ..Fit::new(y, decay_starts(), vec![("t", (&t).into())]) }, &options);
            let all = run((&y).into()).unwrap();
            for (row, alone) in y.outer_iter().map(|curve| run(curve.into()).unwrap()).enumerate() {
                for name in ["params.tau", "stderr.a", "cost", "iterations"] {
                    assert_eq!(number(&alone, name), numbers(&all, name)[row], "{name} of {points} points, {loss:?}");
                }
            }
        }
    }
}

#[test]
fn a_minimum_on_a_kink_converges() {
    let x = Array1::linspace(0.0, 10.0, 40);
    let y = noise(3, 200 * 40).into_shape_with_order((200, 40)).unwrap() * 0.3 + x.mapv(|x: f64| (x - 5.0).max(0.0));
    let fit = Fit::new(&y, starts(&[("a", 1.0), ("knee", 4.5), ("b", 0.4)]), vec![("x", (&x).into())]);
    for results in on_both("a*max(x - knee, 0) + b", &fit) {
        assert_eq!(results.status_counts(), [(Status::Converged, 200)]);
        let (knees, costs) = (numbers(&results, "params.knee"), numbers(&results, "cost"));
        assert!(knees.iter().filter(|knee| x.iter().any(|x| (x - *knee).abs() < 1e-4)).count() > 5);
        // With the knee held, the model is a straight line.
        for ((y, knee), cost) in y.outer_iter().zip(knees).zip(costs) {
            let least = |knee: f64| line(&x.mapv(|x| (x - knee).max(0.0)), &y.to_owned(), &Array1::ones(40))[4];
            assert!([knee - 1e-3, knee, knee + 1e-3].into_iter().all(|it| cost < least(it) * (1.0 + 1e-5)));
        }
    }
}

#[test]
fn a_start_formula_names_the_models_input_before_the_fits_own() {
    let (t, y) = decays(1, 10);
    let inputs = vec![("t", (&t).into()), ("sigma", Array1::from_elem(10, 2.0).into())];
    let fit = Fit::new(&y, vec![Parameter::from_formula("a", "mean(sigma)")], inputs);
    let results = on_cpu("a*exp(-t/sigma)", &Fit { sigma: Some(0.01.into()), max_iterations: 0, ..fit });
    assert_eq!(number(&results, "params.a"), 2.0);
}

#[test]
fn poisson_loss_takes_zero_counts_and_negative_starts() {
    let counts = manygrad::ndarray::array![
        [0.0, 3.0, 0.0, 1.0, 0.0, 2.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 3.0, 0.0, 1.0, 0.0, -2.0]
    ];
    for start in [5.0, 0.0, -3.0] {
        let fit = Fit { loss: Loss::Poisson, ..Fit::new(&counts, starts(&[("rate", start)]), vec![]) };
        let results = on_cpu("rate", &fit);
        assert_eq!([results.status[0], results.status[2]], [Status::Converged, Status::NotFinite], "{start}");
        // The mean, its error, and the deviance.
        let expected = [1.0, 6.0_f64.powf(-0.5), 2.0 * (3.0 * 3.0_f64.ln() + 2.0 * 2.0_f64.ln())];
        assert_close(&["params.rate", "stderr.rate", "cost"].map(|name| number(&results, name)), &expected, 1e-3);
        assert!(numbers(&results, "params.rate")[1].abs() < 1e-6, "{start}");
    }
}

#[test]
fn robust_losses_reach_their_own_minimum() {
    let x = Array1::range(0.0, 40.0, 1.0);
    let mut y = &x * 2.0 + 1.0 + noise(6, 40) * 0.3;
    (y[5], y[30]) = (500.0, -200.0);
    let huber = |r: f64| if r.abs() <= 0.5 { r * r } else { r.abs() - 0.25 };
    let cauchy = |r: f64| 0.25 * (4.0 * r * r).ln_1p();
    for (loss, rho) in [("huber:0.5", &huber as &dyn Fn(f64) -> f64), ("cauchy:0.5", &cauchy)] {
        let fit = Fit::new(&y, starts(&[("a", 1.0), ("b", 0.0)]), vec![("x", (&x).into())]);
        let results = on_cpu("a*x + b", &Fit { loss: loss.parse().unwrap(), ..fit });
        let (a, b) = (number(&results, "params.a"), number(&results, "params.b"));
        let cost = |a: f64, b: f64| (&y - &x * a - b).mapv(rho).sum();
        assert!(status(&results) == Status::Converged && (a - 2.0).abs() < 0.02, "{loss}: {a}");
        assert_close(&numbers(&results, "cost"), &[cost(a, b)], 1e-12);
        for (da, db) in [(1e-4, 0.0), (-1e-4, 0.0), (0.0, 2e-3), (0.0, -2e-3), (1e-4, -2e-3), (-1e-4, 2e-3)] {
            assert!(cost(a + da, b + db) > cost(a, b), "{loss}");
        }
    }
}

#[test]
fn patches_with_masks_constants_and_starts_from_formulas() {
    let grid = Array1::range(0.0, 7.0, 1.0);
    let centres = [2.5, 3.0, 3.7];
    let spot = |(i, row, column): (usize, usize, usize)| {
        let (dx, dy) = (column as f64 - centres[i], row as f64 - 2.8);
        90.0 * (-(dx * dx + dy * dy) / 3.0).exp() + i as f64
    };
    let parameters = vec![
        Parameter::from_formula("a", "max(data) - floor"),
        Parameter::from_formula("x0", "sum(x*data)/sum(data)"),
        Parameter::from_formula("y0", "mean(where(data > 0, y, 0))"),
        Parameter::new("w", [1.0, 2.0, 5.0]).within(0.1, [9.0, 9.0, 2.5]),
    ];
    let floor = Array3::from_shape_fn((3, 1, 1), |(i, ..)| i as f64);
    let inputs = vec![("x", (&grid).into()), ("y", grid.view().insert_axis(Axis(1)).into()), ("floor", floor.into())];
    let fit = Fit::new(Array3::from_shape_fn((3, 7, 7), spot), parameters, inputs);
    let fit = Fit { point_axes: 2, mask: Some([true, false, true].into()), residuals: true, ..fit };
    let results = on_cpu("a*exp(-((x - x0)^2 + (y - y0)^2)/w) + floor", &fit);
    assert_eq!(results.status.as_slice().unwrap(), [Status::Converged, Status::Masked, Status::Converged]);
    assert_close(
        &["a", "x0", "y0", "w"].map(|it| number(&results, &format!("params.{it}"))),
        &[90.0, 2.5, 2.8, 3.0],
        1e-12,
    );
    assert_eq!(numbers(&results, "at_bound.w"), [0.0, 0.0, 1.0]);
    let squares = results["residuals"].to_f64().pow2().sum_axis(Axis(2)).sum_axis(Axis(1));
    assert!(squares[0] < 1e-20 && squares[1].is_nan() && numbers(&results, "params.a")[1].is_nan());
    assert_close(&[squares[2]], &numbers(&results, "cost")[2..], 1e-12);
}

#[test]
fn curves_of_different_and_great_lengths() {
    let lengths = [3, 70, 0, 20_000, 1500, 9];
    let x: Array1<f64> = lengths.iter().flat_map(|&len| (0..len).map(|k| k as f64 / 7.0)).collect();
    let y = &x * 2.0 + 1.0 + noise(8, x.len());
    let fit = Fit::new(
        &y,
        vec![Parameter::from_formula("a", "max(data)/max(x)"), Parameter::new("b", 0.0)],
        vec![("x", (&x).into())],
    );
    for results in on_both("a*x + b", &Fit { lengths: Some(lengths.to_vec()), residuals: true, ..fit }) {
        assert_eq!(results.status[2], Status::TooFewPoints);
        for (curve, &len) in lengths.iter().enumerate().filter(|it| *it.1 > 0) {
            let first: usize = lengths[..curve].iter().sum();
            let [x, y] = [&x, &y].map(|all| all.slice(s![first..first + len]).to_owned());
            let [a, _, unit, _, cost] = line(&x, &y, &Array1::ones(len));
            assert!((numbers(&results, "params.a")[curve] - a).abs() < 0.01 * unit * (cost / len as f64).sqrt());
            let residuals = &numbers(&results, "residuals")[first..first + len];
            assert_close(
                &[numbers(&results, "cost")[curve], residuals.iter().map(|it| it * it).sum()],
                &[cost; 2],
                1e-4,
            );
        }
    }
}

#[test]
fn up_to_thirty_two_parameters_in_an_array() {
    let source = "fn series(c: array<f32, N>, x: f32) -> f32 {
        var sum = 0.0;
        for (var k = 0; k < N; k++) { sum += c[k] * cos(f32(k) * x); }
        return sum;
    }";
    for count in [12, 32] {
        let (x, c) = (Array1::linspace(0.0, 3.1, 40), noise(9, count));
        let y = x.mapv(|x: f64| c.iter().zip(0..).map(|(c, k)| c * (f64::from(k) * x).cos()).sum::<f64>());
        let fit = Fit::new(y, starts(&[("c", 0.0)]), vec![("x", x.into())]);
        let kernel = Kernel::wgsl(&format!("const N = {count}; {source}")).unwrap();
        for device in [Device::Cpu, Device::Gpu] {
            let results = kernel.fit(&fit, &Options::on(device)).unwrap();
            assert_eq!(status(&results), Status::Converged);
            assert_close(&numbers(&results, "params.c"), c.as_slice().unwrap(), 1e-12);
        }
    }
}

#[test]
fn restarts_leave_a_local_minimum() {
    let t = Array1::linspace(0.0, 6.0, 60);
    let y = (&t * 2.0).sin() + noise(10, 60) * 0.05;
    let fit = Fit::new(&y, starts(&[("w", 3.3)]), vec![("t", (&t).into())]);
    assert!(number(&on_cpu("sin(w*t)", &fit), "params.w") > 3.0);
    assert_close(&numbers(&on_cpu("sin(w*t)", &Fit { restarts: 20, ..fit }), "params.w"), &[2.0], 0.01);
}

#[test]
fn limits_on_iterations_and_faults_have_their_statuses() {
    let (t, y) = decays(1, 40);
    let results = on_cpu(DECAY, &Fit { max_iterations: 1, ..Fit::new(&y, decay_starts(), vec![("t", (&t).into())]) });
    assert_eq!((status(&results), number(&results, "iterations")), (Status::MaxIterations, 1.0));

    let kernel = Kernel::wgsl("fn level(h: array<f32, 2>, k: i32) -> f32 {\n return h[k]; }").unwrap();
    let k = manygrad::ndarray::array![[0, 1, 1], [0, 1, 2]];
    let fit = Fit::new(
        manygrad::ndarray::array![[1.0, 2.0, 4.0], [1.0, 2.0, 4.0]],
        starts(&[("h", 0.0)]),
        vec![("k", k.into())],
    );
    let results = kernel.fit(&fit, &Options::default()).unwrap();
    assert_eq!(results.status.as_slice().unwrap(), [Status::Converged, Status::IndexOutOfRange]);
    assert_close(&numbers(&results, "params.h")[..2], &[1.0, 3.0], 1e-3);
    assert!(results.messages[0].contains("return h[k]") && numbers(&results, "params.h")[2].is_nan());
}

#[test]
fn bad_requests_name_their_cause() {
    let (t, y) = decays(3, 10);
    let good = Fit::new(&y, decay_starts(), vec![("t", (&t).into())]);
    let with = |parameter: Parameter<'static>| {
        let others = starts(&[("a", 5.0), ("c", 0.0)]).into_iter().chain([parameter]);
        Fit::new(y.clone(), others.collect(), vec![("t", t.clone().into())])
    };
    let refuses = |fit: Fit, cause: &str| match Kernel::formula(DECAY).unwrap().fit(&fit, &Options::default()) {
        Err(Error::Input(message)) => assert!(message.contains(cause), "{message}"),
        other => panic!("{other:?} for {cause}"),
    };
    refuses(with(Parameter::new("tau", 1.0).within(2.0, 1.0)), "lower bound of `tau`, 2, is above");
    refuses(with(Parameter::new("tua", 1.0)), "start for `tua`");
    refuses(with(Parameter::from_formula("tau", "max(time)")), "uses `time`");
    refuses(with(Parameter::new("tau", [1.0, 2.0])), "do not broadcast");
    refuses(Fit { inputs: vec![], ..good.clone() }, "`t` is missing");
    refuses(Fit { inputs: vec![("t", [1.0, 2.0, 3.0].into())], ..good.clone() }, "one for each curve (3, 1)");
    refuses(Fit { sigma: Some(0.0.into()), ..good.clone() }, "must be positive");
    refuses(Fit { sigma: Some(1.0.into()), weights: Some(1.0.into()), ..good }, "not both");
}
