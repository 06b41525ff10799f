//! The shell examples of the README and the manual. Their Rust examples are doctests, and pytest runs the Python ones.

use std::path::Path;
use std::process::Command;

use crate::common::repository;

/// Runs a script in a scratch folder that has the repository's examples and tests, and gives that folder.
fn run(script: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["examples", "tests", "benches"] {
        std::os::unix::fs::symlink(repository(name), folder.path().join(name)).unwrap();
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_manygrad")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let output = Command::new("sh").args(["-exc", script]).env("PATH", path).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}

#[test]
fn the_shell_examples_run() {
    let pages = std::fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut count = 0;
    for page in pages.chain([repository("README.md")]).filter(|it| it.extension().is_some_and(|it| it == "md")) {
        let text = std::fs::read_to_string(page).unwrap();
        let blocks: Vec<&str> =
            text.split("\n```sh\n").skip(1).map(|rest| rest.split("\n```").next().unwrap()).collect();
        run(&blocks.join("\n"));
        count += blocks.len();
    }
    assert!(count > 10);
}

#[test]
fn the_demo_draws_its_maps() {
    let folder = run("sh examples/lifetimes.sh");
    assert!(std::fs::read(folder.path().join("out/maps.png")).unwrap().starts_with(b"\x89PNG"));
}
