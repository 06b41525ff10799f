//! Emitted shaders: they are valid in every language, and do what their comments say.

use manygrad::{Device, Kernel, Math, Mode, Of, Options, Outcome, Port, Precision, Target, Ty};

use crate::common::{Known, assert_close, exact, numbers};
use crate::own_device::OwnDevice;

/// Every known kernel, with the options for its gradient in reverse mode, where the tapes are.
pub fn known_gradients() -> impl Iterator<Item = (Known, Options)> {
    let with_options = |known: Known| {
        let options = Options { mode: Mode::Reverse, ..Options::on(Device::Cpu) }.wrt(&known.wrt);
        (known, options)
    };
    ["cases", "workloads"].into_iter().flat_map(Known::all).map(with_options)
}

pub fn text(kernel: &Kernel, target: Target, options: &Options) -> String {
    String::from_utf8(kernel.emit(Of::Grad, target, options).unwrap()).unwrap()
}

fn assert_valid_spirv(kernel: &Kernel, options: &Options) {
    crate::spirv::assert_valid(&kernel.emit(Of::Grad, Target::Spirv, options).unwrap());
}

#[test]
fn known_kernels_translate_to_every_language() {
    for (known, options) in known_gradients() {
        assert!(text(&known.kernel, Target::Msl, &options).contains("kernel void main_("), "{}", known.name);
        assert!(text(&known.kernel, Target::Hlsl, &options).contains("[numthreads(64, 1, 1)]"), "{}", known.name);
        assert_valid_spirv(&known.kernel, &options);
    }
}

/// Does as the comment at the top of the shader says. Gives the outputs and the outcomes.
fn run_emitted(gpu: &OwnDevice, wgsl: &str, known: &Known, rows: usize, words: usize) -> (Vec<f32>, Vec<Outcome>) {
    let inputs = known.inputs();
    let block = |port: &Port| {
        let default = || wgsl.split_once(&format!("sets {:?} to ", port.name))?.1.lines().next()?.parse().ok();
        let given = inputs.iter().find(|it| it.0 == port.name).map(|it| Vec::from_iter(it.1.to_f64()));
        let items = given.unwrap_or_else(|| vec![default().unwrap()]);
        let len = if port.shared { items.len() } else { rows * port.width() };
        let word = |&x: &f64| if port.ty == Ty::Float { (x as f32).to_bits() } else { x as i64 as u32 };
        items.iter().cycle().take(len).map(word).collect::<Vec<_>>()
    };
    let packed =
        |shared| known.kernel.inputs().filter(|it| it.shared == shared).flat_map(block).chain([0]).collect::<Vec<_>>();
    let lens = known.kernel.inputs().filter(|port| port.open).map(|port| block(port).len() as u32);
    let capacity = 20_000;
    let buffers = [
        gpu.buffer(&[rows as u32, capacity as u32, 0].into_iter().chain(lens).collect::<Vec<_>>()),
        gpu.blank(rows),
        gpu.blank(rows * capacity),
        gpu.buffer(&packed(false)),
        gpu.buffer(&packed(true)),
        gpu.blank(words),
    ];
    let listed: Vec<_> = (0..)
        .zip(&buffers)
        .filter(|(number, _)| wgsl.contains(&format!("\n//   {number}: read")) || *number == 0)
        .collect();
    gpu.run(wgsl, &listed, rows.div_ceil(64) as u32);
    (gpu.read(&buffers[5]), gpu.read(&buffers[1]).into_iter().map(Outcome::of).collect())
}

#[test]
fn known_kernels_run_as_wgsl_within_default_limits() {
    let (gpu, mut cut_short) = (OwnDevice::open(), Vec::new());
    for (known, options) in known_gradients() {
        let expected = known.kernel.grad(&known.inputs(), &options).unwrap();
        let arrays: Vec<Vec<f64>> = expected.arrays.iter().map(|(name, _)| numbers(&expected, name)).collect();
        let (wgsl, words) = (text(&known.kernel, Target::Wgsl, &options), arrays.iter().map(Vec::len).sum());
        let (outputs, outcomes) = run_emitted(&gpu, &wgsl, &known, expected.status.len(), words);
        if outcomes.contains(&Outcome::CutShort) {
            cut_short.push(known.name);
            continue;
        }
        assert_eq!(outcomes, Vec::from_iter(expected.status.iter().copied().map(Outcome::Finished)));
        let mut outputs = outputs.into_iter().map(f64::from);
        for array in arrays {
            assert_close(&Vec::from_iter(outputs.by_ref().take(array.len())), &array, 1e-3);
        }
    }
    assert!(cut_short.iter().all(|name| name.starts_with("long_loop")), "{cut_short:?}");
}

#[test]
fn a_pasted_function_has_natural_types() {
    let source = "
        struct Lens { focal: f32, flip: bool }
        const GAINS = array(1.0, 10.0, 100.0);
        override bias = 0.0;
        var<storage> unused: array<f32>;
        fn f(m: mat2x3f, points: array<vec3f, 5>, pick: u32, lens: Lens) -> f32 {
            return select(1.0, -1.0, lens.flip) * GAINS[pick] * lens.focal * dot(m[1], points[pick]) + bias;
        }";
    let functions = Kernel::wgsl(source).unwrap().emit_functions(Of::Grad, &Options::default()).unwrap();
    // The user's shader still has the function that this one was made from, and names that a compiler might choose.
    let shader = "
        @group(0) @binding(0) var<storage, read_write> result: array<f32>;
        const table = 1; fn evaluate() {} struct Params { v: f32 }
        @compute @workgroup_size(1) fn main() {
            var many: array<vec3f, 5>;
            many[2] = vec3f(1, 2, 3);
            let r = f_grad(mat2x3f(0, 0, 0, 4, 5, 6), many, 2u, 0.5, true, 7.0);
            result[0] = r.value; result[1] = r.grad_m[1].z; result[2] = r.grad_points[2].y;
            result[3] = r.grad_lens_focal; result[4] = f32(r.status);
        }";
    let gpu = OwnDevice::open();
    let result = gpu.blank(5);
    gpu.run(
        &format!("{functions}{source}{shader}").replace("var<storage> unused: array<f32>;", ""),
        &[(0, &result)],
        1,
    );
    assert_eq!(gpu.read::<f32>(&result), [-1593.0, -150.0, -250.0, -3200.0, 0.0]);
}

/// The sum of every math function.
pub fn all_math() -> Kernel {
    let names =
        "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh erf erfc lgamma";
    let calls: Vec<String> = names.split(' ').map(|name| format!("{name}(x)")).collect();
    let sum = calls.join(" + ")
        + " + acosh(y) + pow(x, y) + hypot(x, y) + atan2(x, y) + max(x, y) * min(x, y) + ldexp(x, i32(y))";
    Kernel::wgsl(&format!("fn f(x: f32, y: f32) -> f32 {{ return {sum}; }}")).unwrap()
}

#[test]
fn pasted_math_is_a_function_for_each_operation() {
    let kernel = all_math();
    let expected = kernel.grad(&[("x", 0.375.into()), ("y", 2.5.into())], &exact()).unwrap();
    let expected = ["value", "grad.x", "grad.y"].map(|name| numbers(&expected, name)[0]);
    let shader = "
        @group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(1) fn main() {
            let r = f_grad(data[0], data[1]);
            data[0] = r.value; data[1] = r.grad_x; data[2] = r.grad_y;
        }";
    let gpu = OwnDevice::open();
    for (math, tolerance) in [(Math::Accurate, 1e-6), (Math::Fast, 1e-3)] {
        let functions = kernel.emit_functions(Of::Grad, &Options { math, ..Options::default() }).unwrap();
        assert_eq!(functions.contains("= f_grad_tanh(x);"), math == Math::Accurate);
        let data = gpu.buffer(&[0.375_f32, 2.5, 0.0]);
        gpu.run(&(functions + shader), &[(0, &data)], 1);
        assert_close(&Vec::from_iter(gpu.read::<f32>(&data).into_iter().map(f64::from)), &expected, tolerance);
    }
    naga::front::wgsl::parse_str(&kernel.emit_functions(Of::Hessian, &exact()).unwrap()).unwrap();
}

#[test]
fn names_stay_names() {
    let names = [
        "loop",
        "select",
        "f32",
        "float4",
        "kernel",
        "main",
        "status",
        "params",
        "result",
        "bitcast",
        "traced_grad_sin",
        "1 */ x\n@compute \\",
        "τ\u{2028}",
    ];
    let kernel =
        Kernel::from_fn(|t| t.result(names.map(|name| t.input(name)).into_iter().reduce(|a, b| a * b.sin()).unwrap()))
            .unwrap();
    let options = Options::default();
    for wgsl in [text(&kernel, Target::Wgsl, &options), kernel.emit_functions(Of::Grad, &options).unwrap()] {
        let module =
            naga::front::wgsl::parse_str(&wgsl).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&wgsl)));
        naga::valid::Validator::new(Default::default(), Default::default()).validate(&module).unwrap();
    }
    for target in [Target::Msl, Target::Hlsl] {
        assert!(text(&kernel, target, &options).lines().all(|line| !line.ends_with('\\') && !line.starts_with('@')));
    }
}

#[test]
fn f64_goes_where_it_exists() {
    let (kernel, options) = (Kernel::formula("log(x) * exp(y)").unwrap(), Options::default().precision(Precision::F64));
    assert_valid_spirv(&kernel, &options);
    assert!(text(&kernel, Target::Hlsl, &options).contains("double"));
    assert!(text(&kernel, Target::Ir, &options).starts_with("program F64"));
    naga::front::wgsl::parse_str(&text(&kernel, Target::Wgsl, &options)).unwrap();
    assert!(kernel.emit(Of::Grad, Target::Msl, &options).unwrap_err().to_string().contains("Metal has no f64"));
}

#[test]
fn what_a_function_cannot_hold_is_refused() {
    let refusal = |name, mode| {
        let options = Options { mode, ..Options::default() };
        Known::load("workloads", name).kernel.emit_functions(Of::Grad, &options).err().map(|error| error.to_string())
    };
    assert!(refusal("mixture", Mode::Auto).unwrap().contains("`samples`"));
    assert!(refusal("kepler", Mode::Reverse).unwrap().contains("line 5"));
    assert_eq!(refusal("kepler", Mode::Forward), None);
    assert_eq!(refusal("steer", Mode::Reverse), None);
}
