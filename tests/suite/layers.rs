//! Imports run one way between the library's folders.

use std::path::{Path, PathBuf};

use crate::common::repository;

const MIDDLE: [&str; 5] = ["front", "opt", "ad", "cpu", "gpu"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The first name of each path from `crate::` in a file's code, its tests aside.
fn imports(text: &str) -> Vec<String> {
    let code =
        text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines().filter(|it| !it.trim().starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n");
    let first =
        |path: &str| path.trim().chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect::<String>();
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').map(first).collect(),
        None => vec![first(rest)],
    };
    code.split("crate::").skip(1).flat_map(names).filter(|name| !name.is_empty()).collect()
}

#[test]
fn imports_run_one_way() {
    assert_eq!(
        imports("use crate::{ad, Kernel};\n// crate::gpu\nfn f() { crate::opt::tidy() }"),
        ["ad", "Kernel", "opt"]
    );
    for layer in ["ir", "kernel", "solve", "io"].into_iter().chain(MIDDLE) {
        let allowed = |name: &str| match layer {
            _ if name == layer => true,
            "ir" => false,
            "kernel" => !["solve", "io", "Fit", "Minimize"].contains(&name),
            "solve" => !["io", "cpu", "gpu"].contains(&name),
            "io" => name != "solve" && !MIDDLE.contains(&name),
            _ => name == "ir",
        };
        for path in sources(&repository(&format!("src/{layer}"))) {
            if !path.iter().any(|part| part == "tests" || part == "tests.rs") {
                let stray: Vec<_> =
                    imports(&std::fs::read_to_string(&path).unwrap()).into_iter().filter(|it| !allowed(it)).collect();
                assert!(stray.is_empty(), "{} imports {stray:?}", path.display());
            }
        }
    }
}
