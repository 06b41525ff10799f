//! Emitted WGSL in headless Chromium, whose compiler is not naga.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use manygrad::{Kernel, Mode, Of, Options, Target, WgslOptions};

use crate::common::{exact, numbers, repository};
use crate::emit::{all_math, known_gradients, text};

type Files = HashMap<String, String>;

fn answer(stream: TcpStream, files: &Files, reports: &mpsc::Sender<String>) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    if let Some(length) = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()) {
        let _ = reports.send(std::io::read_to_string(reader.take(length))?);
    }
    let (status, body) = files.get(path).map_or(("404 Not Found", ""), |body| ("200 OK", body));
    write!(&stream, "HTTP/1.0 {status}\r\nContent-Type: text/html; charset=utf-8\r\n\r\n{body}")
}

/// Serves the files on localhost, runs the body of an async function in a page beside them, and gives what it returns.
fn in_chromium(mut files: Files, script: &str) -> String {
    let report = "(body) => fetch('/report', { method: 'POST', body })";
    files.insert(
        "/".into(),
        format!("<body><script>(async () => {{ {script} }})().catch(String).then({report})</script>"),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (files, (sender, reports)) = (Arc::new(files), mpsc::channel());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (files, sender) = (files.clone(), sender.clone());
            std::thread::spawn(move || answer(stream, &files, &sender));
        }
    });

    let profile = tempfile::tempdir().unwrap();
    let mut command = Command::new("chromium");
    command.args(["--headless", "--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--no-first-run"]);
    command.args(["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    // Chromium's sandbox does not start as root. A new directory belongs to whoever runs this.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0 {
        command.arg("--no-sandbox");
    }
    command.arg(format!("--user-data-dir={}", profile.path().display())).arg(url).stderr(Stdio::null());
    let mut browser = command.spawn().expect("chromium must be on the PATH");
    let report = reports.recv_timeout(Duration::from_secs(300));
    browser.kill().and_then(|()| browser.wait()).unwrap();
    report.expect("the page reported nothing")
}

#[test]
fn the_example_page_shows_the_gradient() {
    let kernel = Kernel::open(repository("examples/web/orbit.wgsl"), &WgslOptions::default()).unwrap();
    let shader = text(&kernel, Target::Wgsl, &Options { mode: Mode::Forward, ..Options::default() });
    let page = std::fs::read_to_string(repository("examples/web/index.html")).unwrap();
    let script = "
        const frame = document.body.appendChild(Object.assign(document.createElement('iframe'), { src: 'index.html' }));
        const shown = () => frame.contentDocument.querySelector('output')?.value;
        while (!shown()) await new Promise((resume) => setTimeout(resume, 50));
        return shown();";
    let shown = in_chromium([("/index.html".into(), page), ("/gradient.wgsl".into(), shader)].into(), script);

    let inputs = [("mean_anomaly", std::f64::consts::FRAC_PI_2.into()), ("eccentricity", 0.45.into())];
    let expected = kernel.grad(&inputs, &exact()).unwrap();
    let [radius, a, b] = ["value", "grad.mean_anomaly", "grad.eccentricity"].map(|name| numbers(&expected, name)[0]);
    let sample = format!("At (π/2, 0.45) the radius is {radius:.4} and its gradient is ({a:.4}, {b:.4}).");
    assert_eq!(shown, format!("131072 of 131072 evaluations are ok. {sample}"));
}

#[test]
fn chromium_compiles_every_known_kernel() {
    let mut shaders = vec![("a planted mistake".to_owned(), "const x = 1.0 / 0.0;".to_owned())];
    let known = known_gradients().map(|(known, options)| (known.name, known.kernel, options));
    for (name, kernel, options) in known.chain([("all math".into(), all_math(), Options::default())]) {
        shaders.push((name.clone(), text(&kernel, Target::Wgsl, &options)));
        let function = kernel.emit_functions(Of::Grad, &Options { mode: Mode::Auto, ..options });
        shaders.extend(function.map(|wgsl| (format!("{name} as a function"), wgsl)));
    }
    let script = "
        const device = await (await navigator.gpu.requestAdapter()).requestDevice();
        const errors = [];
        for (const [name, code] of await (await fetch('shaders')).json()) {
            const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
            errors.push(...messages.map((it) => `${name}:${it.lineNum}: ${it.message}`));
        }
        return errors.join('\\n');";
    let errors = in_chromium([("/shaders".into(), serde_json::to_string(&shaders).unwrap())].into(), script);
    assert!(errors.starts_with("a planted mistake") && errors.lines().count() == 1, "{errors}");
}
