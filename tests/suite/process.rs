//! Running a test in a process of its own, to choose its Vulkan driver or to measure its memory.

use std::process::Command;

/// Set in the child.
const MARK: &str = "MANYGRAD_TEST_CHILD";

/// The Vulkan driver that comes with Chromium. It has no f64, loose built-ins and no cap on loops.
pub fn swiftshader() -> [(&'static str, String); 2] {
    let manifest = std::env::var("SWIFTSHADER_ICD").unwrap_or("/usr/lib/chromium/vk_swiftshader_icd.json".into());
    assert!(std::path::Path::new(&manifest).exists(), "install chromium, or set SWIFTSHADER_ICD to its {manifest}");
    [("VK_DRIVER_FILES", manifest), ("WGPU_BACKEND", "vulkan".into())]
}

/// Runs the tests with these full names in one new process. Each must exist and pass.
pub fn run_tests(names: &[&str], variables: &[(&str, String)]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(names).args(["--exact", "--nocapture", "--test-threads=1"]);
    let child = command.env(MARK, "1").envs(variables.iter().cloned()).output().unwrap();
    let printed = String::from_utf8_lossy_owned([child.stdout, child.stderr].concat());
    println!("{printed}");
    assert!(child.status.success() && printed.contains(&format!("ok. {} passed", names.len())), "the child failed");
}

/// Runs the body of the test with this full name where no other test is running.
pub fn alone(name: &str, variables: &[(&str, String)], body: impl FnOnce()) {
    if std::env::var_os(MARK).is_some() { body() } else { run_tests(&[name], variables) }
}

fn mebibytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The MiB that are resident now, a software adapter's buffers included.
pub fn resident() -> f64 {
    mebibytes("VmRSS:")
}

/// The most MiB that have been resident.
pub fn peak() -> f64 {
    mebibytes("VmHWM:")
}
