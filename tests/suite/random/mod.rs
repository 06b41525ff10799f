//! Random programs, whose derivatives must agree between modes, devices and finite differences.
//!
//! `MANYGRAD_PROGRAMS=FIRST..END` chooses the seeds. One program in `MANYGRAD_GPU_EVERY` also runs on the GPU, and
//! through wgpu alone.

mod compare;
mod direct;
mod expression;
mod generate;

use compare::POINTS;

/// A panic is a failure like any other, and is shrunk too.
fn outcome(source: &str, seed: u64, on_gpu: bool) -> Result<usize, String> {
    std::panic::catch_unwind(|| compare::compare(source, seed, on_gpu)).unwrap_or(Err("panic: see above".into()))
}

/// Deletes statements and blocks, and takes blocks' bodies out of them, as long as the program fails in the same way.
fn shrink(source: &str, fails: impl Fn(&str) -> bool) -> String {
    let mut lines: Vec<&str> = source.lines().collect();
    let opens = |line: &&str| line.matches('{').count() as i32 - line.matches('}').count() as i32;
    loop {
        let before = lines.len();
        for at in (0..before).rev() {
            let Some(end) = (at..lines.len()).find(|&end| lines[at..=end].iter().map(opens).sum::<i32>() == 0) else {
                continue;
            };
            let bodies = [&[][..]].into_iter().chain(lines.get(at + 1..end).filter(|body| !body.is_empty()));
            let smaller: Vec<_> = bodies.map(|body| [&lines[..at], body, &lines[end + 1..]].concat()).collect();
            lines = smaller.into_iter().find(|smaller| fails(&smaller.join("\n"))).unwrap_or(lines);
        }
        if lines.len() == before {
            return lines.join("\n");
        }
    }
}

fn report(source: &str, seed: u64, on_gpu: bool, fault: &str) -> String {
    // An error must stay the same error, or shrinking would end at any program that does not compile.
    let method =
        |fault: &str| fault.split(if fault.starts_with("error") { '\n' } else { ':' }).next().map(str::to_string);
    let on_gpu = on_gpu && !fault.starts_with("Cpu") && !fault.starts_with('f');
    let same = |source: &str| outcome(source, seed, on_gpu).is_err_and(|other| method(&other) == method(fault));
    let small = if fault.starts_with("invalid") { source.to_string() } else { shrink(source, same) };
    format!("seed {seed}: {}\n{small}\n", outcome(&small, seed, on_gpu).err().unwrap_or(fault.into()))
}

#[test]
fn random_programs_agree() {
    let setting = |name: &str, default: &str| std::env::var(name).unwrap_or(default.into());
    let seeds: Vec<u64> = setting("MANYGRAD_PROGRAMS", "0..120").split("..").map(|it| it.parse().unwrap()).collect();
    let every: u64 = setting("MANYGRAD_GPU_EVERY", "8").parse().unwrap();
    let (mut points, mut skipped, mut on_gpu, mut failed) = (0, 0, 0, Vec::new());
    for seed in seeds[0]..seeds[1] {
        let gpu = seed % every == 0;
        let source = generate::program(seed, gpu);
        match outcome(&source, seed, gpu) {
            Ok(count) => (points, skipped, on_gpu) = (points + POINTS, skipped + count, on_gpu + usize::from(gpu)),
            Err(fault) => {
                println!("{}", report(&source, seed, gpu, &fault));
                failed.push(seed);
            }
        }
        assert!(failed.len() < 5, "seeds {failed:?} fail");
    }
    println!("{} programs agree, {on_gpu} also on the GPU; {skipped} of {points} points skipped", points / POINTS);
    assert!(failed.is_empty(), "seeds {failed:?} fail");
    assert!(skipped * 20 < points);
}

#[test]
fn a_planted_wrong_rule_is_caught_and_shrunk() {
    let planted = |seed| generate::program(seed, false).replace("3.0 * x * x", "3.001 * x * x");
    let mut suspects = (0..200).map(|seed| (seed, planted(seed))).filter(|it| it.1.matches("cube(").count() > 1);
    let (seed, source) = suspects.find(|(seed, source)| outcome(source, *seed, false).is_err()).expect("none fails");
    assert!(outcome(&generate::program(seed, false), seed, false).is_ok());
    let small = shrink(&source, |it| outcome(it, seed, false).is_err_and(|fault| fault.starts_with("finite")));
    assert!(small.contains("3.001") && small.len() < source.len());
}
