use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

use memmap2::{MmapMut, MmapOptions};

const HUGE_PAGE: usize = 2 << 20;
/// The most memory that waits for reuse, in bytes.
const MAX_SPARE: usize = 256 << 20;

/// The most recently dropped, and so the likeliest to be in the cache, are at the back.
static SPARE: Mutex<VecDeque<Pages>> = Mutex::new(VecDeque::new());

/// Zeroed, page-aligned memory, in huge pages where the system grants them.
#[derive(Debug)]
pub(crate) struct Pages {
    map: MmapMut,
    start: usize,
    bytes: usize,
}

impl Pages {
    /// In small pages, for memory of which only scattered parts may be used.
    pub fn sparse(values: usize) -> Self {
        let bytes = values * size_of::<f32>();
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().expect("out of memory");
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::NoHugePage).ok();
        Self { map, start: 0, bytes }
    }

    pub fn new(values: usize) -> Self {
        let bytes = values * size_of::<f32>();
        // Slack that is never touched costs no memory.
        let slack = if bytes >= HUGE_PAGE { HUGE_PAGE } else { 1 };
        let map = MmapMut::map_anon(bytes + slack).expect("out of memory");
        let start = map.as_ptr().addr().wrapping_neg() % slack;
        #[cfg(target_os = "linux")]
        map.advise_range(memmap2::Advice::HugePage, start, bytes / HUGE_PAGE * HUGE_PAGE).ok();
        Self { map, start, bytes }
    }
}

impl Deref for Pages {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.map[self.start..][..self.bytes])
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.map[self.start..][..self.bytes])
    }
}

/// Aligned memory for a kernel's result, which is reused once dropped.
///
/// The system allocator hands large blocks back to the system, so that every layer would pay for
/// fresh pages. It derefs to `[f32]`.
#[derive(Debug)]
pub struct Buffer {
    pages: Option<Pages>,
    length: usize,
}

impl Buffer {
    /// Its values are left over from earlier use, so the caller must write every one.
    pub(crate) fn take(length: usize) -> Self {
        let capacity = length.next_power_of_two().max(1024);
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        // A network's later stages are smaller, and would otherwise push out the buffers of its first.
        let sizes = if capacity * size_of::<f32>() < HUGE_PAGE { 1 } else { 3 };
        let fitting =
            (0..sizes).find_map(|doublings| spare.iter().rposition(|pages| pages.len() == capacity << doublings));
        let reused = fitting.and_then(|at| spare.remove(at));
        drop(spare);
        Self { pages: Some(reused.unwrap_or_else(|| Pages::new(capacity))), length }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        spare.extend(self.pages.take());
        let mut total: usize = spare.iter().map(|pages| pages.bytes).sum();
        while let Some(oldest) = spare.pop_front_if(|_| total > MAX_SPARE) {
            total -= oldest.bytes;
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.pages.as_deref().unwrap_or_default()[..self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.pages.as_deref_mut().unwrap_or_default()[..self.length]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}
