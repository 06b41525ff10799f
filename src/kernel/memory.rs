//! Memory for results. Faulting fresh pages in can take ten times as long as a short kernel takes to fill them.

use super::error::{Error, Result};

/// Zeroed memory for `rows` of `width`, or an error if there is not that much.
pub fn zeros<T: bytemuck::Zeroable>(rows: usize, width: usize) -> Result<Vec<T>> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_freed_pages();
    let Some(items) = rows.checked_mul(width).and_then(|len| bytemuck::try_zeroed_vec::<T>(len).ok()) else {
        return Err(Error::Input(format!("there is no memory for {rows} rows of {width} results; split the batch")));
    };
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(&items);
    Ok(items)
}

/// glibc gives freed memory back to the system once there is twice as much as the largest block that it has seen freed,
/// counting blocks of up to 32 MiB. A run's results together are usually more than that, so each run would fault them in
/// anew. Freeing one such block, which is never touched, lets the next run reuse up to 64 MiB.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn keep_freed_pages() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let mut block = Vec::<u8>::new();
        _ = block.try_reserve_exact(31 << 20);
        std::hint::black_box(block);
    });
}

/// As NumPy does for its own large arrays. Where the system declines, the pages are small.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages<T>(items: &[T]) {
    const HUGE: usize = 2 << 20;
    let start = items.as_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE);
    let len = size_of_val(items).saturating_sub(skipped) / HUGE * HUGE;
    if len > 0 {
        // SAFETY: the range lies within `items`, and this advice changes none of its contents.
        unsafe { libc::madvise(start.add(skipped).cast_mut().cast(), len, libc::MADV_HUGEPAGE) };
    }
}
