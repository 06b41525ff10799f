//! NumPy's .npy and .npz files, and the raw elements that they and TIFF pages hold.

use std::fs::File;
use std::io::{self, Read};

use bytemuck::Pod;
use memmap2::Mmap;
use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use ndarray_npy::npy::header::Header;

use super::{Cause, Loaded};
use crate::{Array, Element};

/// NumPy's own limit.
const MAX_HEADER: usize = 10_000;
const BLOCK_BYTES: usize = 1 << 16;

/// How an array's elements lie in a file.
pub(super) struct Layout {
    /// NumPy's code without its byte order, such as `u2`.
    pub code: String,
    pub big_endian: bool,
    pub shape: Vec<usize>,
    pub fortran: bool,
}

/// Evaluates `$body` with `$T` as the plain type that a code names, or else `$other`.
macro_rules! plain {
    ($code:expr, $T:ident => $body:expr, $other:expr) => {
        plain!($code, $T, $body, $other, "u1" u8 "i1" i8 "u2" u16 "i2" i16 "u4" u32 "i4" i32 "u8" u64 "i8" i64 "f4" f32 "f8" f64)
    };
    ($code:expr, $T:ident, $body:expr, $other:expr, $($name:literal $ty:ident)*) => {
        match $code {
            $($name => { type $T = $ty; $body })*
            _ => $other,
        }
    };
}

impl Layout {
    fn from_header(reader: &mut impl Read) -> Result<Self, Cause> {
        let mut bytes = vec![0; 12];
        reader.read_exact(&mut bytes).map_err(cut_off)?;
        let length = match bytes[..] {
            [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, ..] => 10 + usize::from(u16::from_le_bytes([a, b])),
            [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d] => {
                (u32::from_le_bytes([a, b, c, d]) as usize).saturating_add(12)
            }
            _ => return Err("this is not in NumPy's .npy format; write it with numpy.save".into()),
        };
        if !(12..=MAX_HEADER).contains(&length) {
            return Err(format!("the header claims {length} bytes, so the file is damaged; save it again").into());
        }
        bytes.resize(length, 0);
        reader.read_exact(&mut bytes[12..]).map_err(cut_off)?;
        // Only records nest deeper than a dictionary and a shape, and the parser's time is exponential in the depth.
        if bytes[10..].iter().filter(|byte| b"{[(".contains(byte)).count() > 4 {
            return Err(refusal("V"));
        }
        let header = Header::from_reader(&mut &bytes[..]).map_err(|error| format!("damaged header: {error}"))?;
        let description = header.type_descriptor.as_string().ok_or_else(|| refusal("V"))?;
        Ok(Self {
            code: description.trim_start_matches(['<', '>', '|', '=']).to_owned(),
            big_endian: description.starts_with('>'),
            fortran: header.layout.is_fortran(),
            shape: header.shape,
        })
    }

    fn count(&self) -> Result<usize, Cause> {
        let count = self.shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length));
        Ok(count.ok_or_else(|| format!("the shape {:?} is impossible, so the file is damaged", self.shape))?)
    }

    fn swapped(&self) -> bool {
        self.big_endian != cfg!(target_endian = "big")
    }

    /// Reads the elements at which a file stands, with no copy if they can be used as they are.
    pub fn load(&self, mut file: File) -> Result<Loaded, Cause> {
        // SAFETY: the map is only read. As with NumPy's own maps, the file must not be rewritten in place meanwhile.
        if let Ok(map) = unsafe { Mmap::map(&file) } {
            let start = io::Seek::stream_position(&mut file)? as usize;
            // SAFETY: the pages stay where they are until the map is dropped, and `Loaded` keeps it beside the array.
            let bytes: &'static [u8] = unsafe { std::slice::from_raw_parts(map.as_ptr(), map.len()) };
            let bytes = bytes.get(start..).unwrap_or_default();
            if let Some(array) = plain!(self.code.as_str(), T => self.borrow::<T>(bytes), None) {
                return Ok(Loaded { array, _map: Some(map) });
            }
        }
        Ok(self.read(&mut file)?.into())
    }

    /// Reads the elements. Half floats become `f32`.
    pub fn read(&self, reader: &mut dyn Read) -> Result<Array<'static>, Cause> {
        match self.code.as_str() {
            "b1" => self.collect(reader, |byte: u8| byte != 0),
            "f2" => self.collect(reader, |bits| half::f16::from_bits(bits).to_f32()),
            code => plain!(code, T => self.collect(reader, |item: T| item), Err(refusal(code))),
        }
    }

    /// Memory grows with the bytes that really arrive, whatever the header claims.
    fn collect<S: Pod, T: Element>(&self, reader: &mut dyn Read, convert: fn(S) -> T) -> Result<Array<'static>, Cause> {
        let count = self.count()?;
        let mut items = Vec::new();
        let mut block = vec![S::zeroed(); BLOCK_BYTES / size_of::<S>()];
        while items.len() < count {
            block.truncate(count - items.len());
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut block);
            reader.read_exact(bytes).map_err(cut_off)?;
            if self.swapped() {
                bytes.chunks_exact_mut(size_of::<S>()).for_each(<[u8]>::reverse);
            }
            items.try_reserve(block.len()).map_err(|_| "the array does not fit in memory; save it as a .npy file")?;
            items.extend(block.iter().map(|&item| convert(item)));
        }
        Ok(ArrayD::from_shape_vec(IxDyn(&self.shape).set_f(self.fortran), items)?.into())
    }

    /// The elements where they lie, if they are all there, aligned and in this machine's byte order.
    fn borrow<'a, T: Pod + Element>(&self, bytes: &'a [u8]) -> Option<Array<'a>> {
        let bytes = bytes.get(..self.count().ok()?.checked_mul(size_of::<T>())?).filter(|_| !self.swapped())?;
        let items = bytemuck::try_cast_slice::<u8, T>(bytes).ok()?;
        ArrayViewD::from_shape(IxDyn(&self.shape).set_f(self.fortran), items).ok().map(Array::from)
    }
}

fn refusal(code: &str) -> Cause {
    let (what, fix) = match code.chars().next() {
        Some('O') => ("pickled Python objects, which are never loaded", "convert it with .astype(float)"),
        Some('c') => ("complex numbers", "save .real and .imag as two arrays"),
        Some('V') => ("records", "save each field as an array of its own"),
        Some('M' | 'm') => ("dates or durations", "divide their differences by numpy.timedelta64(1, 's')"),
        Some('U' | 'S') => ("text", "convert it with .astype(float)"),
        _ => ("a type whose meaning depends on the machine", "convert it with .astype(float)"),
    };
    format!("the array holds {what}; {fix}").into()
}

/// Words an early end of the data for users.
pub(super) fn cut_off(error: io::Error) -> Cause {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the file is cut off; copy or save it again".into(),
        _ => error.into(),
    }
}

pub(super) fn read_npy(mut file: File) -> Result<Loaded, Cause> {
    Layout::from_header(&mut file)?.load(file)
}

/// Reads one array of a .npz file. The key may be left out if there is only one.
pub(super) fn read_npz(file: File, key: Option<&str>) -> Result<Array<'static>, Cause> {
    let mut archive = zip::ZipArchive::new(io::BufReader::new(file))
        .map_err(|error| format!("the file is cut off, or is not a .npz archive ({error}); copy or save it again"))?;
    let keys = (0..archive.len())
        .map(|index| Ok(archive.by_index_raw(index)?.name()?.trim_end_matches(".npy").to_owned()))
        .collect::<Result<Vec<_>, Cause>>()?;
    let index = match key {
        None if keys.len() == 1 => Ok(0),
        None => Err("name an array, as in FILE.npz:KEY".to_owned()),
        Some(key) => keys.iter().position(|other| other == key).ok_or_else(|| format!("no array is named `{key}`")),
    };
    let mut entry = archive.by_index(index.map_err(|fault| format!("{fault}; it has {}", keys.join(", ")))?)?;
    let array = Layout::from_header(&mut entry)?.read(&mut entry)?;
    // The checksum is compared at the entry's end.
    io::copy(&mut entry, &mut io::sink()).map_err(|error| format!("the archive is damaged ({error})"))?;
    Ok(array)
}
