//! The minimize command.

use serde_json::json;

use crate::command::{Shell, assert_numbers};

const HIMMELBLAU: &str = "minimize (x^2+y-11)^2+(x+y^2-7)^2";

#[test]
fn sampled_starts_find_the_minima_and_are_drawn_by_basin() {
    let (shell, line) = (Shell::new(), "minimize (x^2-1)^2+0.25*x+y^2 --starts 200 --sample x=-2:2 --sample y=-1:1");
    let found = shell.json(&format!("{line} --seed 3"));
    assert_numbers(&found["minima.value"], &[-0.253_791_2, 0.245_963_4]);
    assert_eq!(found["minima.count"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).sum::<u64>(), 200);
    assert_ne!(shell.json(&format!("{line} --seed 4"))["start.x"], found["start.x"]);
    let (summary, stderr) = shell.exits(0, &format!("{line} -o out.csv --plot out.svg"));
    assert!(summary.contains("-0.25379") && summary.contains("params.x") && stderr.contains("200 converged"));
    assert_eq!(shell.text("out.csv").lines().count(), 201);
    assert!(shell.svg_text("out.svg").contains(&"starts, by the minimum that they reach".to_owned()));
}

#[test]
fn each_method_keeps_to_its_bounds() {
    for method in ["lbfgs", "newton", "adam --learning-rate 0.05 --max-iterations 1e4"] {
        let found = Shell::new()
            .json(&format!("minimize (x-5)^2+(y+5)^2 x=0 y=0 --bounds x=:2 --bounds y=-1: --method {method}"));
        assert_numbers(&json!([found["params.x"], found["params.y"], found["value"]]), &[2.0, -1.0, 25.0]);
        assert_eq!(found["status"], "converged");
    }
}

#[test]
fn a_table_gives_each_problem_its_data_and_bounds() {
    let shell = Shell::new().with("in.csv", "name,target,most\na,1,9\nb,5,3\n");
    let found = shell.json("minimize (x-target)^2 x=0 --wrt x --table in.csv --bounds x=:most");
    assert_numbers(&found["params.x"], &[1.0, 3.0]);
}

#[test]
fn each_of_several_problems_shows_its_lowest_minimum() {
    let line = "minimize (x^2-a)^2+(x+sqrt(a))^2/9 a=[1,4] --sample x=-3:3 --starts 16";
    let (table, _) = Shell::new().exits(0, &format!("{line} --wrt x"));
    let ends =
        table.lines().skip(2).take(2).map(|line| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap());
    assert_numbers(&json!(ends.collect::<Vec<_>>()), &[-1.0, -2.0]);
    assert!(Shell::new().exits(0, line).1.contains("`a` is an unknown too"));
}

#[test]
fn every_shape_of_search_is_drawn() {
    let shell = Shell::new().with("bowl.wgsl", "fn bowl(p: vec2f) -> f32 { return dot(p, p); }");
    for (line, label) in [
        (format!("{HIMMELBLAU} x=[[-3],[3]] y=[-3,3]"), "y"),
        (format!("{HIMMELBLAU} x=1 y=1 --max-iterations 1"), "not converged"),
        ("minimize bowl.wgsl p=[[1,2],[3,4]]".into(), "p[1]"),
        ("minimize sin(x)+x^2/1e4 --starts 500 --sample x=-400:400".into(), "iterations"),
        ("minimize log(x) x=-1".into(), "no minimum was reached"),
    ] {
        shell.exits(0, &format!("{line} --plot out.svg"));
        assert!(shell.svg_text("out.svg").contains(&label.to_owned()), "{line}");
    }
}

#[test]
fn a_bad_search_names_its_cause() {
    for (line, words) in [
        ("x=1", "`y`"),
        ("x=1 --starts 9 --sample y=1:0", "`y`"),
        ("x=1 --starts 9 --sample y=0:", "`y`"),
        ("x=1 y=1 --bounds y=1", "y=LOW:HIGH"),
        ("x=1 y=1 --method simplex", "lbfgs"),
    ] {
        Shell::new().refuses(&format!("{HIMMELBLAU} {line} -o out.npz"), words);
    }
}
