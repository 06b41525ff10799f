//! Shaders for other people's pipelines, written out by naga.

use naga::back::{hlsl, msl, spv, wgsl};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use super::legalize::Quirks;
use super::lower::{Binding, Form, Lowered, NEEDS_SCRATCH, WORKGROUP, function, lower};
use super::shader::on_large_stack;
use crate::ir::*;

/// The longest array that WGSL compilers take as a value.
const LONGEST_ARRAY: u32 = u16::MAX as u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Wgsl,
    Spirv,
    Msl,
    Hlsl,
}

/// Why a kernel cannot be written out in the form that was asked for.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ExportError {
    /// Metal has no 64-bit floats.
    #[error("Metal has no f64; emit MSL with the precision `f32`")]
    NoF64,
    /// The data decides the length of the named input.
    #[error(
        "the data decides the length of `{0}`, so it cannot be a function's parameter; give it a fixed length, or emit a whole shader"
    )]
    OpenInput(String),
    /// The data decides the length of a tape or local array.
    #[error(
        "the data decides how much is stored for line {line}, which a function alone has no memory for; use the mode `forward`, give the loop a constant bound, or emit a whole shader"
    )]
    GrowingTape {
        /// The line of the source that needs it.
        line: u32,
    },
    /// An array has more elements than a function may hold.
    #[error("an array of {0} numbers is over the {LONGEST_ARRAY} that a function may hold; emit a whole shader")]
    LongArray(u32),
    /// naga refused the module.
    #[error("the shader could not be written ({0}); emit another language")]
    Refused(String),
}

fn refused(error: impl std::error::Error) -> ExportError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source());
    ExportError::Refused(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

pub(super) fn validate(module: &naga::Module) -> Result<ModuleInfo, ExportError> {
    let capabilities = Capabilities::default() | Capabilities::FLOAT64;
    Validator::new(ValidationFlags::all(), capabilities).validate(module).map_err(|error| refused(error.into_inner()))
}

fn comment(text: &str) -> String {
    text.lines().map(|line| format!("// {line}").trim_end().to_owned() + "\n").collect()
}

/// A compute shader for an executable program. Text starts with a comment on how to run it, which ends with
/// `notes`, whose last lines list the program's own status words.
pub fn shader(program: &Program, language: Language, notes: &str) -> Result<Vec<u8>, ExportError> {
    if language == Language::Msl && program.precision == Precision::F64 {
        return Err(ExportError::NoF64);
    }
    on_large_stack(|| {
        let lowered = lower(program, Form::Packed, Quirks::ALL);
        let (module, info) = (&lowered.module, validate(&lowered.module)?);
        let code = match language {
            Language::Wgsl => wgsl::write_string(module, &info, wgsl::WriterFlags::empty()).map_err(refused)?,
            Language::Spirv => {
                let options =
                    spv::Options { flags: spv::WriterFlags::empty(), force_loop_bounding: false, ..Default::default() };
                let words = spv::write_vec(module, &info, &options, None).map_err(refused)?;
                return Ok(words.into_iter().flat_map(u32::to_le_bytes).collect());
            }
            Language::Msl => metal(&lowered, &info)?,
            Language::Hlsl => {
                let options =
                    hlsl::Options { restrict_indexing: false, force_loop_bounding: false, ..Default::default() };
                let mut code = String::new();
                hlsl::Writer::new(&mut code, &options, &Default::default())
                    .write(module, &info, None)
                    .map_err(refused)?;
                code
            }
        };
        Ok(format!("{}\n{code}", comment(&manual(program, &lowered, language, notes))).into_bytes())
    })
}

/// The Metal buffer in which naga expects the sizes of the others. It checks no bounds here, so it reads none of them.
const SIZES_BUFFER: u8 = 6;

fn metal(lowered: &Lowered, info: &ModuleInfo) -> Result<String, ExportError> {
    let slot = |&(number, binding): &(u32, Binding)| {
        let target =
            msl::BindTarget { buffer: Some(number as u8), mutable: binding.is_written(), ..Default::default() };
        (naga::ResourceBinding { group: 0, binding: number }, target)
    };
    let resources = lowered.bindings.iter().map(slot).collect();
    let resources = msl::EntryPointResources { resources, sizes_buffer: Some(SIZES_BUFFER), ..Default::default() };
    let options = msl::Options {
        lang_version: (2, 0),
        per_entry_point_map: [("main".to_owned(), resources)].into(),
        fake_missing_bindings: false,
        force_loop_bounding: false,
        ..Default::default()
    };
    let (code, translation) =
        msl::write_string(&lowered.module, info, &options, &Default::default()).map_err(refused)?;
    translation.entry_point_names.into_iter().try_for_each(|name| name.map(drop)).map_err(refused)?;
    Ok(code)
}

/// One WGSL function with no bindings, and what it needs, all named after `name`. Each of the `helpers` has parameters
/// and a result, and does an operation on floats that the program may then use.
pub fn functions(program: &Program, name: &str, helpers: &[(Op, Program)], notes: &str) -> Result<String, ExportError> {
    if let Some(port) = program.inputs.iter().find(|port| port.open) {
        return Err(ExportError::OpenInput(port.name.clone()));
    }
    let mut held: Vec<Array> = program.arrays().filter(|&array| !program[array].is_local()).collect();
    program.body.walk(&mut |inst| {
        if let Inst::Alloc(array) = inst {
            held.push(*array);
        }
    });
    for info in held.into_iter().map(|array| &program[array]) {
        match program.number(info.len) {
            None => return Err(ExportError::GrowingTape { line: info.span.line }),
            Some(len) if len > LONGEST_ARRAY => return Err(ExportError::LongArray(len)),
            Some(_) => {}
        }
    }
    on_large_stack(|| {
        let module = function(program, name, helpers);
        let code = wgsl::write_string(&module, &validate(&module)?, wgsl::WriterFlags::empty()).map_err(refused)?;
        Ok(format!("{}\n{}\n", comment(&format!("Generated by manygrad.\n{notes}")), code.trim_end()))
    })
}

/// How to run the shader. Names are quoted and escaped, so that none can end the comment.
fn manual(program: &Program, lowered: &Lowered, language: Language, notes: &str) -> String {
    let float = if program.precision == Precision::F64 { "f64" } else { "f32" };
    let block = |port: &Port| {
        let ty = if port.ty == Ty::Float { float.to_owned() } else { port.ty.to_string() };
        let axes = [(!port.shared, "rows"), (port.open, "any")]
            .into_iter()
            .filter(|axis| axis.0)
            .map(|axis| axis.1.to_owned());
        let axes: Vec<String> = axes.chain(port.shape.iter().map(usize::to_string)).collect();
        format!("\n    {:?}: {ty}[{}]", port.name, axes.join(", "))
    };
    let inputs = |shared| program.inputs.iter().filter(|port| port.shared == shared).map(block).collect::<String>();
    let describe = |&(number, binding): &(u32, Binding)| {
        let contents = match binding {
            Binding::Params => {
                let open = program.inputs.iter().filter(|port| port.open);
                let lens: String = open.map(|port| format!("\n    the numbers in a row of {:?}", port.name)).collect();
                let capacity = match lowered.grows {
                    true => format!("words of scratch for each row, {} or more", lowered.scratch),
                    false => "unused".into(),
                };
                format!(
                    "uniform, a u32 for each of\n    rows: evaluations\n    capacity: {capacity}\n    zero: must be 0{lens}"
                )
            }
            Binding::Status => "read-write storage, a u32 status word for each row".into(),
            Binding::Scratch if lowered.grows => "read-write storage, rows * capacity words of scratch".into(),
            Binding::Scratch => format!("read-write storage, rows * {} words of scratch", lowered.scratch),
            Binding::Inputs | Binding::Narrow | Binding::Input(_) => {
                format!("read-only storage, the inputs{}", inputs(false))
            }
            Binding::Shared => format!("read-only storage, the inputs that all rows share{}", inputs(true)),
            Binding::Outputs | Binding::Output(_) => {
                format!("read-write storage, the results{}", program.outputs.iter().map(block).collect::<String>())
            }
        };
        format!("  {number}: {contents}\n")
    };
    let bindings: String = lowered.bindings.iter().map(describe).collect();
    let (entry, heading) = match language {
        Language::Msl => ("main_", format!("Buffers (bind any 64 bytes at {SIZES_BUFFER}, which is not read)")),
        Language::Hlsl => ("main", "Registers of space 0 (b, t or u, by kind)".into()),
        Language::Wgsl | Language::Spirv => ("main", "Bindings of group 0".into()),
    };
    let word = match program.precision {
        Precision::F32 => "4 bytes: an f32, an i32, a u32, or 0u or 1u for a bool",
        Precision::F64 => "an f64, which also holds the value of an integer or bool",
    };
    let mut text = format!(
        "Generated by manygrad. A thread does one evaluation, or row.\n\
         Dispatch ceil(rows / {WORKGROUP}) workgroups of `{entry}`, each of {WORKGROUP} threads.\n\n\
         {heading}:\n{bindings}\n\
         The arrays of a buffer follow one another, row-major, with no padding.\nEach element is a word of {word}.\n\n\
         {notes}"
    );
    if lowered.has_loops {
        text += &format!("\n  {UNFINISHED:#x}: the driver cut a loop short, and the results mean nothing");
    }
    if lowered.grows {
        text += &format!("\n  {NEEDS_SCRATCH:#x} + n: no results; run again with a capacity of n or more");
    }
    text
}
