//! Random WGSL programs. Each line is a statement or opens or closes a block, and no loop needs its body to end.

/// The most trips of one statement in an evaluation.
const MOST_TRIPS: u32 = 700;

const PRELUDE: &str = "struct Record { f: f32, v: vec3f, a: array<f32, 4> }
const TABLE = array(0.3, -1.1, 0.8);
override count = 3;
@group(0) @binding(0) var<storage> data: array<f32>;
var<private> state = 0.37;
fn cube(x: f32) -> f32 { return x * x * x; }
/// @derivative(cube)
fn cube_slope(x: f32) -> f32 { return 3.0 * x * x; }
";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Float,
    /// A float that is only added to, and has no bound.
    Sum,
    Int,
    Bool,
    Vector,
    Matrix,
    Array(usize),
    Record,
    Records,
}

use Kind::*;

const KINDS: [Kind; 14] =
    [Float, Float, Float, Float, Int, Bool, Vector, Vector, Matrix, Array(4), Array(6), Array(20), Record, Records];

impl Kind {
    pub fn name(self) -> String {
        match self {
            Array(len) => return format!("array<f32, {len}>"),
            Float | Sum => "f32",
            Int => "i32",
            Bool => "bool",
            Vector => "vec3f",
            Matrix => "mat2x2f",
            Record => "Record",
            Records => "array<Record, 2>",
        }
        .into()
    }

    /// The pattern and the kind of each way into it.
    pub fn parts(self) -> Vec<(&'static str, Kind)> {
        match self {
            Vector => vec![(".x", Float), (".z", Float), ("[#3]", Float)],
            Matrix => vec![("[#2].y", Float), ("[#2][#2]", Float)],
            Array(_) => vec![("", Float)],
            Record => vec![(".f", Float), (".v", Vector), (".a", Array(4))],
            Records => vec![("[#2]", Record)],
            _ => Vec::new(),
        }
    }

    pub fn holds(self, kind: Kind) -> bool {
        self == kind || self.parts().iter().any(|part| part.1.holds(kind))
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub kind: Kind,
    pub mutable: bool,
    /// For a loop's counter: it is at least 0 and less than this.
    pub below: Option<usize>,
}

#[derive(Clone)]
struct Helper {
    name: String,
    /// Each parameter's kind, and whether it is a pointer.
    params: Vec<(Kind, bool)>,
    result: Option<Kind>,
    trips: u32,
}

/// Where a statement is.
#[derive(Clone, Copy)]
struct Context {
    depth: u32,
    can_break: bool,
    can_continue: bool,
}

pub struct Generator {
    pub rng: fastrand::Rng,
    pub variables: Vec<Variable>,
    helpers: Vec<Helper>,
    text: String,
    names: u32,
    /// The statements that the current function may still have, and the calls that the program may.
    budget: i32,
    calls: i32,
    /// The most trips of the current statement, and of any so far in this function.
    trips: u32,
    most_trips: u32,
    result: Option<Kind>,
    for_wgpu: bool,
}

/// A program whose kernel is `fn f(x: vec3f, y: array<f32, 2>, n: i32)`, of a float or a vector.
///
/// naga cannot write SPIR-V for a call that passes a pointer to part of a variable, so one `for_wgpu` has none.
pub fn program(seed: u64, for_wgpu: bool) -> String {
    let (rng, text) = (fastrand::Rng::with_seed(seed), PRELUDE.to_string());
    let (variables, helpers, result) = Default::default();
    let mut it = Generator {
        rng,
        variables,
        helpers,
        text,
        names: 0,
        budget: 0,
        calls: 4,
        trips: 1,
        most_trips: 1,
        result,
        for_wgpu,
    };
    for at in 0..it.rng.u8(..3) {
        let (first, second, result) = (it.pick(&KINDS), it.pick(&KINDS), it.pick(&KINDS));
        let pointer = it.rng.bool();
        let result = [Some(Float), Some(result), (!pointer).then_some(Float)][it.rng.usize(..3)];
        let params = vec![(first, pointer), (second, false), (Float, false)];
        it.function(&format!("g{at}"), &["p", "q", "r"], params, result, 4);
    }
    let result = it.pick(&[Float, Float, Float, Vector]);
    it.calls = 3;
    it.function("f", &["x", "y", "n"], vec![(Vector, false), (Array(2), false), (Int, false)], Some(result), 12);
    it.text
}

impl Generator {
    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn line(&mut self, pattern: &str) {
        let depth = self.rng.u32(..3);
        let line = self.fill(pattern, depth);
        self.text += &(line + "\n");
    }

    fn fresh(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn know(&mut self, name: &str, kind: Kind, mutable: bool) {
        self.variables.push(Variable { name: name.into(), kind, mutable, below: None });
    }

    fn function(&mut self, name: &str, names: &[&str], params: Vec<(Kind, bool)>, result: Option<Kind>, budget: i32) {
        (self.budget, self.result, self.most_trips) = (self.rng.i32(budget / 2..=budget), result, 1);
        self.variables.clear();
        self.know("state", Float, true);
        self.know("count", Int, false);
        let mut declared = Vec::new();
        for (name, &(kind, pointer)) in names.iter().zip(&params) {
            self.know(&if pointer { format!("(*{name})") } else { name.to_string() }, kind, pointer);
            let ty = if pointer { format!("ptr<function, {}>", kind.name()) } else { kind.name() };
            declared.push(format!("{name}: {ty}"));
        }
        let arrow = result.map_or(String::new(), |kind| format!(" -> {}", kind.name()));
        self.text += &format!("fn {name}({}){arrow} {{\n", declared.join(", "));
        self.text += "var sum = 0.0;\n";
        self.know("sum", Sum, true);
        self.declare(Float, "var");
        for _ in 0..budget / 4 {
            let kind = self.pick(&KINDS);
            self.declare(kind, "var");
        }
        while self.budget > 0 {
            self.statement(Context { depth: 0, can_break: false, can_continue: false });
        }
        if name == "f" {
            self.line("_ = data[0];");
        }
        // Whatever changed has a part in the result.
        for variable in self.variables.clone().into_iter().filter(|it| it.mutable && name == "f") {
            match variable.kind {
                Array(len) => self
                    .line(&format!("for (var i = 0; i < {len}; i++) {{ sum += sin({}[i] + f32(i)); }}", variable.name)),
                Float => self.line(&format!("sum += L * {};", variable.name)),
                _ => self.line("sum += A * B;"),
            }
        }
        self.leave("");
        self.text += "}\n";
        self.helpers.push(Helper { name: name.into(), params, result, trips: self.most_trips });
    }

    fn leave(&mut self, before: &str) {
        let value = match self.result {
            Some(Float) => self.fill("sin(0.2 * sum) + 0.5 * A", 1),
            Some(Vector) => self.fill("sin(0.2 * sum) + 0.5 * U", 1),
            Some(kind) => self.value(kind, 1),
            None => String::new(),
        };
        self.text += &format!("{before}return {value};{}\n", if before.is_empty() { "" } else { " }" });
    }

    pub fn call(&mut self, result: Option<Kind>) -> Option<String> {
        let fits = |it: &&Helper| result.is_none_or(|_| it.result == result) && it.trips * self.trips <= MOST_TRIPS;
        let fits: Vec<Helper> = self.helpers.iter().filter(fits).cloned().collect();
        let helper = self.rng.choice(fits).filter(|_| self.calls > 0)?;
        self.calls -= 1;
        self.most_trips = self.most_trips.max(helper.trips * self.trips);
        let arg = |&(kind, pointer): &(Kind, bool)| match pointer {
            true => self.address(kind, self.for_wgpu),
            false => Some(self.value(kind, 0)),
        };
        Some(format!("{}({})", helper.name, helper.params.iter().map(arg).collect::<Option<Vec<_>>>()?.join(", ")))
    }

    /// A pointer into the function's own memory. WGSL has none to a vector's component.
    fn address(&mut self, kind: Kind, whole: bool) -> Option<String> {
        let all = self.variables.clone();
        self.variables.iter_mut().for_each(|it| {
            it.mutable &= it.name != "state" && (it.kind == kind || kind != Float || matches!(it.kind, Array(_)));
            it.mutable &= !whole || (it.kind == kind && !it.name.starts_with("(*v"));
        });
        let place = self.place(kind, true);
        self.variables = all;
        place.map(|place| format!("&{place}"))
    }

    fn declare(&mut self, kind: Kind, keyword: &str) {
        let (name, depth) = (self.fresh(), self.rng.u32(..3));
        let zeroed = keyword == "var" && self.rng.u8(..5) == 0;
        let init = if zeroed { String::new() } else { format!(" = {}", self.value(kind, depth)) };
        self.text += &format!("{keyword} {name}: {}{init};\n", kind.name());
        self.know(&name, kind, keyword == "var");
    }

    fn assign(&mut self, kind: Kind) {
        let depth = self.rng.u32(..3);
        // A long loop moves its floats slowly, or it would be chaotic.
        let slow = self.trips > 30;
        let kind = if slow && !matches!(kind, Int | Bool | Vector) { Float } else { kind };
        let Some(place) = self.place(kind, true) else { return self.line("sum += A;") };
        let value = self.value(kind, depth);
        self.text += &match kind {
            Float | Vector if slow => format!("{place} = 0.996 * {place} + 0.004 * {value};\n"),
            Float | Vector if self.rng.bool() => format!("{place} = 0.6 * {place} + 0.4 * {value};\n"),
            Float if self.rng.u8(..4) == 0 => format!("{place} *= 0.5 * {value};\n"),
            _ => format!("{place} = {value};\n"),
        };
    }

    fn block(&mut self, context: Context) {
        let known = self.variables.len();
        for _ in 0..self.rng.u8(1..=4) {
            self.statement(Context { depth: context.depth + 1, ..context });
        }
        self.variables.truncate(known);
    }

    fn statement(&mut self, context: Context) {
        self.budget -= 1;
        let kind = self.pick(&KINDS);
        let known = self.variables.len();
        let nests = self.budget > 0 && context.depth < 4;
        match self.rng.u8(..24) {
            0..3 if nests => {
                self.line("if P {");
                self.block(context);
                for _ in 0..if self.rng.u8(..16) == 0 { 9 } else { 0 } {
                    self.line("} else if P && A > 0.4 {");
                    self.statement(Context { depth: 4, ..context });
                    self.variables.truncate(known);
                }
                for next in ["} else if P {", "} else {"] {
                    if self.rng.u8(..3) == 0 {
                        self.line(next);
                        self.block(context);
                    }
                }
                self.line("}");
            }
            3..8 if nests && self.trips * 6 <= MOST_TRIPS => self.repetition(context),
            8 if nests => {
                self.line("switch I % 4 {");
                for label in
                    ["case 0", self.pick(&["case 1, -1", "case 2"]), self.pick(&["default", "case 3, default"])]
                {
                    self.line(&format!("{label}: {{"));
                    self.block(Context { can_break: true, ..context });
                    self.line("}");
                }
                self.line("}");
            }
            9 if context.can_break => self.line("if P && (A > 0.31) { break; }"),
            10 if context.can_continue => self.line("if P { continue; }"),
            11 if context.depth > 0 || self.result != Some(Float) => {
                let before = self.fill("if P && (A > 0.53) { ", 1);
                self.leave(&before);
            }
            12 => self.declare(kind, "let"),
            13 => self.declare(kind, "var"),
            14 if let Some(address) = self.address(kind, false) => {
                let name = self.fresh();
                self.text += &format!("let {name} = {address};\n");
                self.know(&format!("(*{name})"), kind, true);
            }
            15 | 16 if let Some(call) = self.call(None) => self.text += &format!("{call};\n"),
            17 | 18 => self.line(&format!("sum += {:.4} * A;", 2.0 / f64::from(self.trips + 1))),
            _ => self.assign(kind),
        }
    }

    fn repetition(&mut self, context: Context) {
        let (i, known, outer) = (self.fresh(), self.variables.len(), self.trips);
        let lengths = [2, 3, 4, 4, 6, 6, 20, 70, 300, 700].into_iter().filter(|it| it * outer <= MOST_TRIPS);
        let most = self.rng.choice(lengths.collect::<Vec<_>>()).expect("there is room for a short loop");
        let bounds = [most.to_string(), most.to_string(), format!("{most} - (I & 3)"), format!("min(I, {most})")];
        let bound = self.fill(&bounds[self.rng.clone().usize(..bounds.len())], 0);
        self.trips *= most;
        self.most_trips = self.most_trips.max(self.trips);
        let form = self.rng.u8(..10);
        let head = match form {
            0..3 => format!("for (var {i} = 0; {i} < @; {i}++) {{"),
            3 => format!("for (var {i} = @ - 1; {i} >= 0; {i} -= {}) {{", self.rng.u8(1..4)),
            4 => format!("for (var {i} = I & 1; {i} <= @ - 1; {i} += {}) {{", self.rng.u8(1..4)),
            5 => format!("for (var u{i} = {most}u; u{i} != 0u; u{i}--) {{ let {i} = i32(u{i}) - 1;"),
            6 => format!("for (var t{i} = 0.2 * A + 0.5113; t{i} < {most}.0; t{i} += 1.0) {{ let {i} = i32(t{i});"),
            7 => format!("var c{i} = 0; while c{i} < @ && (P || A < 0.7) {{ let {i} = c{i}; c{i}++;"),
            _ => format!("var {i} = 0; loop {{"),
        };
        let head = self.fill(&head, 0).replace('@', &bound);
        self.text += &(head + "\n");
        self.variables.push(Variable { name: i.clone(), kind: Int, mutable: false, below: Some(most as usize) });
        if form == 6 {
            self.know(&format!("sin(t{i})"), Float, false);
        }
        self.block(Context { can_break: true, can_continue: true, ..context });
        if form >= 8 {
            self.line("continuing {");
            self.assign(Float);
            self.variables.truncate(known);
            self.line(&format!("{i}++; break if {i} >= {most} || (P && A > 0.6); }}"));
        }
        self.line("}");
        self.variables.truncate(known);
        self.trips = outer;
    }
}
