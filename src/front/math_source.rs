//! The accurate math library's text. The algorithms are written once, in a float type that each width defines.

macro_rules! library {
    ($width:literal) => {
        concat!(
            include_str!(concat!("../../shaders/math/", $width, "/format.wgsl")),
            include_str!(concat!("../../shaders/math/", $width, "/fitted.wgsl")),
            include_str!("../../shaders/math/exponential.wgsl"),
            include_str!("../../shaders/math/circular.wgsl"),
            include_str!("../../shaders/math/special.wgsl"),
        )
    };
}

/// Defines `mg_NAME` on `f32` for every library operation.
pub const MATH_F32: &str = library!("f32");
/// Defines `mg_NAME` on `f64` for every library operation.
pub const MATH_F64: &str = library!("f64");
