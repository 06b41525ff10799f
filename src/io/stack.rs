//! TIFF stacks: plain pages, ImageJ hyperstacks and OME-TIFF.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;

use tiff::decoder::{Decoder, Limits};
use tiff::tags::{ByteOrder, Tag};

use super::npy::{Layout, cut_off};
use super::{Cause, Loaded};
use crate::Element;
use crate::array::typed;

/// No compression that TIFF uses for measurements shrinks a page by more.
const MAX_COMPRESSION: u64 = 4096;

/// Where the pages of a TIFF stack go among the array's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    /// `(rows, columns, pages)`: each pixel is a curve.
    Last,
    /// `(pages, rows, columns)`: each page is a patch.
    First,
}

/// A dimension's letter, as OME has them, and its length.
type Axis = (char, usize);

/// A file with a few bytes replaced.
struct Patched {
    file: BufReader<File>,
    position: u64,
    patches: BTreeMap<u64, u8>,
}

impl Read for Patched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        for (offset, &byte) in self.patches.range(self.position..self.position + count as u64) {
            buffer[(offset - self.position) as usize] = byte;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Patched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        // A plain seek would drop the buffer, at every tag of every page.
        if let SeekFrom::Start(place) = to
            && let Some(step) = place.checked_signed_diff(self.position)
        {
            self.file.seek_relative(step)?;
            self.position = place;
        } else {
            self.position = self.file.seek(to)?;
        }
        Ok(self.position)
    }
}

/// What must be the same on every page.
#[derive(Debug, PartialEq)]
struct Page {
    code: String,
    axes: Vec<Axis>,
}

struct Stack {
    decoder: Decoder<Patched>,
    /// The directories still to decode.
    pending: std::vec::IntoIter<usize>,
    page: Cursor<Vec<u8>>,
}

impl Read for Stack {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.page.position() == self.page.get_ref().len() as u64
            && let Some(index) = self.pending.next()
        {
            let decoded =
                self.decoder.seek_to_image(index).and_then(|()| self.decoder.read_image_bytes(self.page.get_mut()));
            decoded.map_err(|error| io::Error::other(explain(error.into())))?;
            self.page.set_position(0);
        }
        self.page.read(buffer)
    }
}

fn explain(error: Cause) -> Cause {
    match error.downcast::<tiff::TiffError>().map(|error| *error) {
        // The decoder also says this of many sound files that have LZW in tiles.
        Ok(tiff::TiffError::IoError(error)) if error.to_string().contains("lzw end code") => {
            "the file is cut off, or has LZW tiles that cannot be read; save it again, in strips or with Deflate".into()
        }
        Ok(tiff::TiffError::IoError(error)) => cut_off(error),
        Ok(error @ tiff::TiffError::UnsupportedError(_)) => {
            format!("{error}; save the stack uncompressed, or with LZW or Deflate").into()
        }
        Ok(error) => format!("the file is cut off, damaged or not a TIFF ({error}); copy or save it again").into(),
        Err(other) => other,
    }
}

pub(super) fn read_tiff(file: File, pages: Pages) -> Result<Loaded, Cause> {
    let (mut loaded, axes) = read_as_stored(file).map_err(explain)?;
    let find = |letter| axes.iter().rposition(|axis| axis.0 == letter);
    let points = "TZQCS".chars().find_map(find).filter(|_| pages == Pages::Last);
    let mut order: Vec<usize> = (0..axes.len()).collect();
    order.sort_by_key(|&index| (Some(index) == points, "YX".contains(axes[index].0)));
    loaded.array = typed!(loaded.array, array => Element::wrap(array.permuted_axes(order)));
    Ok(loaded)
}

fn read_as_stored(mut file: File) -> Result<(Loaded, Vec<Axis>), Cause> {
    let file_bytes = file.metadata()?.len();
    let mut limits = Limits::unlimited();
    // A tag's elements take 32 bytes each once they are read.
    limits.decoding_buffer_size = usize::try_from(file_bytes.saturating_mul(32))?;
    limits.ifd_value_size = limits.decoding_buffer_size;
    let patched = Patched { file: BufReader::new(file.try_clone()?), position: 0, patches: BTreeMap::new() };
    let mut decoder = Decoder::new(patched)?.with_limits(limits);
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let Survey { page, directories, raw } = survey(&mut decoder)?;

    let samples = page.axes.iter().find(|axis| axis.0 == 'S').map_or(1, |axis| axis.1);
    let mut axes = stack_axes(&description, directories.len(), samples)?;
    let promised = axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.1));
    axes.retain(|axis| axis.1 != 1);
    axes.extend(&page.axes);
    let shape = axes.iter().map(|axis| axis.1).collect();
    let mut layout = Layout { code: page.code, big_endian: cfg!(target_endian = "big"), shape, fortran: false };

    decoder.seek_to_image(directories[0])?;
    let page_bytes = decoder.image_buffer_layout()?.complete_len;
    let raw = raw.filter(|raw| Some(raw.end - raw.start) == (page_bytes as u64).checked_mul(directories.len() as u64));
    // Past 4 GiB, ImageJ describes only the first page and writes the rest straight after it. So may tifffile.
    let may_imply = description.starts_with("ImageJ=") || description.starts_with('{');
    let is_implied = directories.len() == 1 && raw.is_some() && may_imply;
    let loaded = if promised != directories.len() && !is_implied {
        let found = directories.len();
        let fix = "if it is one of a set, save the whole stack as one file";
        return Err(format!("the description promises {promised} pages, but the file has {found}; {fix}").into());
    } else if let Some(raw) = raw {
        layout.big_endian = decoder.byte_order() == ByteOrder::BigEndian;
        file.seek(SeekFrom::Start(raw.start))?;
        layout.load(file)?
    } else if page_bytes as u64 > file_bytes.saturating_mul(MAX_COMPRESSION) {
        return Err(cut_off(io::ErrorKind::UnexpectedEof.into()));
    } else {
        let mut page = Cursor::new(vec![0; page_bytes]);
        page.set_position(page_bytes as u64);
        layout.read(&mut Stack { decoder, pending: directories.into_iter(), page })?.into()
    };
    Ok((loaded, axes))
}

struct Survey {
    /// What the pages have in common.
    page: Page,
    directories: Vec<usize>,
    /// Where the pixels lie, if they are stored as they are, page after page.
    raw: Option<Range<u64>>,
}

/// Visits every directory.
fn survey(decoder: &mut Decoder<Patched>) -> Result<Survey, Cause> {
    let (mut first, mut directories, mut raw) = (None, Vec::new(), Some(0..0));
    for index in 0.. {
        let is_thumbnail = decoder.find_tag_unsigned(Tag::NewSubfileType)?.unwrap_or(0u32) & 1 == 1;
        if !is_thumbnail {
            ignore_colour_table(decoder)?;
            let page = describe(decoder)?;
            if first.as_ref().is_some_and(|first| *first != page) {
                let fix = "save a stack whose pages are all alike";
                return Err(format!("page {} differs from the first in size or type; {fix}", index + 1).into());
            }
            first = Some(page);
            raw = raw.and_then(|before| extend_raw(before, decoder));
            directories.push(index);
        }
        if !decoder.more_images() {
            break;
        }
        decoder.next_image()?;
    }
    Ok(Survey { page: first.ok_or("the file holds only thumbnails")?, directories, raw })
}

/// Adds the current page's strips to a run of bytes, if they follow it directly and need no decoding.
fn extend_raw(run: Range<u64>, decoder: &mut Decoder<Patched>) -> Option<Range<u64>> {
    for tag in [Tag::Compression, Tag::Predictor] {
        decoder.find_tag_unsigned(tag).ok()?.is_none_or(|code: u16| code == 1).then_some(())?;
    }
    let [starts, lengths] = [Tag::StripOffsets, Tag::StripByteCounts].map(|tag| decoder.get_tag_u64_vec(tag).ok());
    starts?.into_iter().zip(lengths?).try_fold(run, |run, (start, length)| {
        let end = start.checked_add(length)?;
        if run.is_empty() { Some(start..end) } else { (run.end == start).then_some(run.start..end) }
    })
}

fn describe(decoder: &mut Decoder<Patched>) -> Result<Page, Cause> {
    let mut tag = |tag| -> Result<u16, Cause> {
        Ok(decoder.find_tag_unsigned_vec(tag)?.and_then(|all| all.first().copied()).unwrap_or(1))
    };
    let (bits, samples, planar) =
        (tag(Tag::BitsPerSample)?, tag(Tag::SamplesPerPixel)?, tag(Tag::PlanarConfiguration)?);
    let kind = match (tag(Tag::SampleFormat)?, bits) {
        (1, 8 | 16 | 32 | 64) => 'u',
        (2, 8 | 16 | 32 | 64) => 'i',
        (3, 16 | 32 | 64) => 'f',
        _ => return Err(format!("its {bits}-bit pixels cannot be read; save it with 8, 16 or 32 real bits").into()),
    };
    let (width, height) = decoder.dimensions()?;
    let mut axes = vec![('Y', height as usize), ('X', width as usize)];
    if samples > 1 {
        axes.insert(if planar == 2 { 0 } else { 2 }, ('S', samples.into()));
    }
    Ok(Page { code: format!("{kind}{}", bits / 8), axes })
}

/// Makes the current page read as plain grey. ImageJ records a display's look-up table as "white is zero", for which
/// the decoder would invert the measurements, or as a palette, which it would refuse.
fn ignore_colour_table(decoder: &mut Decoder<Patched>) -> Result<(), Cause> {
    if !matches!(decoder.find_tag_unsigned(Tag::PhotometricInterpretation)?, Some(0u16 | 3)) {
        return Ok(());
    }
    decoder.goto_offset(2)?;
    let (count_bytes, entry_bytes, value_at) = if decoder.read_short()? == 43 { (8, 20, 12) } else { (2, 12, 8) };
    let mut entry = decoder.ifd_pointer().ok_or("the page has no directory")?.0 + count_bytes;
    decoder.goto_offset_u64(entry)?;
    while decoder.read_short()? != Tag::PhotometricInterpretation.to_u16() {
        entry += entry_bytes;
        decoder.goto_offset_u64(entry)?;
    }
    let low_byte = entry + value_at + u64::from(decoder.byte_order() == ByteOrder::BigEndian);
    decoder.inner().patches.insert(low_byte, 1);
    Ok(())
}

/// The axes over which the pages run, slowest first. `Q` is one with no stated meaning.
fn stack_axes(description: &str, pages: usize, samples: usize) -> Result<Vec<Axis>, Cause> {
    if description.starts_with("ImageJ=") {
        let number = |key| description.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<usize>().ok());
        let axes = [('T', "frames="), ('Z', "slices="), ('C', "channels=")];
        let axes: Vec<Axis> = axes.iter().filter_map(|&(letter, key)| Some((letter, number(key)?))).collect();
        return Ok(if axes.is_empty() { vec![('Q', number("images=").unwrap_or(pages))] } else { axes });
    }
    if description.contains("<OME") && description.contains("Pixels") {
        return ome_axes(description, samples);
    }
    // tifffile records the array's shape, and may name its axes.
    let recorded = serde_json::from_str::<serde_json::Value>(description).unwrap_or_default();
    let shape: Vec<usize> = serde_json::from_value(recorded["shape"].clone()).unwrap_or_default();
    let leading = &shape[..shape.len().saturating_sub(2 + usize::from(samples > 1))];
    let fits = recorded["truncated"] == true
        || leading.iter().try_fold(1usize, |count, &length| count.checked_mul(length)) == Some(pages);
    let letters =
        recorded["axes"].as_str().unwrap_or_default().chars().map(|it| if "TZC".contains(it) { it } else { 'Q' });
    Ok(if fits {
        letters.chain(std::iter::repeat('Q')).zip(leading.iter().copied()).collect()
    } else {
        vec![('Q', pages)]
    })
}

fn ome_axes(description: &str, samples: usize) -> Result<Vec<Axis>, Cause> {
    let document = roxmltree::Document::parse(description).map_err(|error| format!("damaged OME-XML: {error}"))?;
    let series: Vec<_> = document.descendants().filter(|node| node.has_tag_name("Pixels")).collect();
    let number = |node: roxmltree::Node, key: &str| node.attribute(key).and_then(|text| text.parse::<usize>().ok());
    let axes_of = |pixels: roxmltree::Node| -> Vec<Axis> {
        let letters = pixels.attribute("DimensionOrder").unwrap_or("XYCZT").chars().skip(2);
        let length = |letter| number(pixels, &format!("Size{letter}")).unwrap_or(1);
        letters.map(|letter| (letter, length(letter) / if letter == 'C' { samples } else { 1 })).collect()
    };
    let mut axes = axes_of(*series.first().ok_or("damaged OME-XML: it describes no pixels")?);
    for (index, &pixels) in series.iter().enumerate() {
        let in_order = pixels.children().filter(|node| node.has_tag_name("TiffData")).all(|plane| {
            let place = axes.iter().rev().fold(index, |place, &(letter, length)| {
                place.saturating_mul(length).saturating_add(number(plane, &format!("First{letter}")).unwrap_or(0))
            });
            number(plane, "IFD").unwrap_or(0) == place
        });
        if !in_order || axes_of(pixels) != axes {
            let fix = "open it in ImageJ and save one series as a TIFF";
            return Err(format!("its OME planes are out of order, in several files or of several shapes; {fix}").into());
        }
    }
    axes.push(('R', series.len()));
    axes.reverse();
    Ok(axes)
}
