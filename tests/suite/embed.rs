//! Kernels recorded on a device of the caller's.

use manygrad::{Kernel, Mode, Of, Options, Outcome, Status};

use crate::own_device::OwnDevice;

fn outcomes(words: Vec<u32>) -> Vec<Outcome> {
    words.into_iter().map(Outcome::of).collect()
}

#[test]
fn slices_defaults_and_statuses() {
    let source = "override gain = 2.0; var<storage> table: array<f32>;
        fn f(x: f32, at: u32) -> f32 { return gain * x * table[at]; }";
    let gpu = OwnDevice::open();
    let mut embedded = Kernel::wgsl(source).unwrap().embed(&gpu.device, Of::Grad, &Options::default()).unwrap();
    let (x, at, table) = (gpu.buffer(&[1f32, 2.0, 3.0]), gpu.buffer(&[1u32, 0, 2]), gpu.buffer(&[10f32, 20.0, 30.0]));
    let (results, status, three) = (gpu.blank(128), gpu.blank(3), gpu.buffer(&[3f32]));
    let inputs = [("table", table.slice(..8)), ("x", x.slice(..)), ("at", at.slice(..)), ("gain", three.slice(..))];
    let outputs = [("grad.x", results.slice(256..)), ("value", results.slice(..12))];
    for (inputs, gain) in [(&inputs[..3], 2.0), (&inputs[..], 3.0)] {
        gpu.submit(|encoder| embedded.record(encoder, 3, inputs, &outputs, status.slice(..))).unwrap();
        let floats: Vec<f32> = gpu.read(&results);
        assert_eq!([floats[0], floats[1], floats[64], floats[65]], [20.0, 20.0, 20.0, 10.0].map(|it| gain * it));
        assert!(floats[2].is_nan() && floats[3].to_bits() == u32::MAX);
        assert_eq!(
            outcomes(gpu.read(&status)),
            [Status::Ok, Status::Ok, Status::IndexOutOfRange].map(Outcome::Finished)
        );
    }
}

#[test]
fn more_rows_than_one_dispatch_takes() {
    let (gpu, rows) = (OwnDevice::open(), 65_535 * 64 + 100);
    let mut embedded = Kernel::formula("x + 1").unwrap().embed(&gpu.device, Of::Eval, &Options::default()).unwrap();
    let (x, value, status) =
        (gpu.buffer(&Vec::from_iter((0..rows).map(|row| row as f32))), gpu.blank(rows), gpu.blank(rows));
    let (inputs, outputs) = ([("x", x.slice(..))], [("value", value.slice(..))]);
    gpu.submit(|encoder| embedded.record(encoder, rows as u32, &inputs, &outputs, status.slice(..))).unwrap();
    assert!(gpu.read::<f32>(&value).into_iter().eq((1..=rows).map(|it| it as f32)));
}

#[test]
fn a_long_tape_asks_for_scratch() {
    let source = "fn f(x: f32, n: u32) -> f32 {
        var v = vec4f(x);
        var w = v;
        for (var i = 0u; i < n; i++) { v = abs(v.yzwx); w = abs(w.wxyz); }
        return v.x * w.x;
    }";
    let (gpu, kernel) = (OwnDevice::open(), Kernel::wgsl(source).unwrap());
    let options = Options { mode: Mode::Reverse, ..Options::default() };
    let mut embedded = kernel.embed(&gpu.device, Of::Grad, &options).unwrap();
    let (x, n, [value, slope, status]) =
        (gpu.buffer(&[1f32; 2]), gpu.buffer(&[1u32, 8000]), [2; 3].map(|it| gpu.blank(it)));
    let (inputs, outputs) =
        ([("x", x.slice(..)), ("n", n.slice(..))], [("value", value.slice(..)), ("grad.x", slope.slice(..))]);
    let mut tries = 0;
    loop {
        gpu.submit(|encoder| embedded.record(encoder, 2, &inputs, &outputs, status.slice(..))).unwrap();
        tries += 1;
        match outcomes(gpu.read(&status))[..] {
            [Outcome::Finished(Status::Ok), Outcome::NeedsScratch(words)] => embedded.reserve(words),
            ref last => break assert_eq!(last, [Outcome::Finished(Status::Ok); 2]),
        }
    }
    assert!(tries > 1);
    assert_eq!(gpu.read::<f32>(&slope), [2.0, 2.0]);
}

#[test]
fn wrong_buffers_are_refused_and_leave_the_encoder_whole() {
    let gpu = OwnDevice::open();
    let mut embedded = Kernel::formula("2 * x").unwrap().embed(&gpu.device, Of::Eval, &Options::default()).unwrap();
    let [x, value, status] = [128; 3].map(|words| gpu.blank(words));
    let usage = manygrad::wgpu::BufferUsages::COPY_SRC;
    let plain = gpu.device.create_buffer(&manygrad::wgpu::BufferDescriptor {
        label: None,
        size: 512,
        usage,
        mapped_at_creation: false,
    });
    let (input, output) = (("x", x.slice(..)), ("value", value.slice(..)));
    let cases = [
        (vec![], output, "`x` has no buffer"),
        (vec![input, input], output, "two buffers"),
        (vec![input], ("valeu", value.slice(..)), "did you mean `value`"),
        (vec![("x", x.slice(..12))], output, "has 12 bytes, and needs 16"),
        (vec![input], ("value", value.slice(..12)), "has 12 bytes, and needs 16"),
        (vec![("x", x.slice(4..))], output, "multiple of 256"),
        (vec![("x", plain.slice(..))], output, "STORAGE"),
        (vec![input], ("value", x.slice(256..)), "also holds the input `x`"),
        (vec![input], ("value", status.slice(256..)), "overlaps"),
    ];
    gpu.submit(|encoder| {
        for (inputs, output, expected) in cases {
            let error = embedded.record(encoder, 4, &inputs, &[output], status.slice(..)).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    });
}

#[test]
fn too_many_ports_name_the_limit_to_raise() {
    let kernel = Kernel::formula("a * b * c * d").unwrap();
    let error = kernel.embed(&OwnDevice::open().device, Of::Grad, &Options::default()).err().unwrap().to_string();
    assert!(error.contains("10 storage buffers") && error.contains("max_storage_buffers_per_shader_stage"), "{error}");
}
