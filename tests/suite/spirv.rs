//! Khronos's validator, which the library's own tests share.

use std::io::Write;
use std::process::Command;

pub fn assert_valid(spirv: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(spirv).unwrap();
    let vulkan = if spirv[5] <= 3 { "vulkan1.1" } else { "vulkan1.2" }; // By the minor version of SPIR-V.
    let run = Command::new("spirv-val").args(["--target-env", vulkan]).arg(file.path()).output();
    let run = run.expect("spirv-val, of SPIRV-Tools, must be on the PATH");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
}
