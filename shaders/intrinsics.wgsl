// What every shader here may call. The front end replaces each call, so only the signatures matter.

// Its argument, hidden from a driver that would rearrange the arithmetic around it.
fn opaque(x: f32) -> f32 { return x; }
fn is_finite(x: f32) -> bool { return true; }
fn infinity() -> f32 { return 0; }
fn nan() -> f32 { return 0; }
// The gap between 1 and the next float.
fn epsilon() -> f32 { return 0; }
// False in the quick form of a program, which hands the evaluation to the careful form where `condition` holds.
fn rare(condition: bool) -> bool { return condition; }
