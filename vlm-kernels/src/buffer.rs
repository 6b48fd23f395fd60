use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{MmapMut, MmapOptions};

const HUGE_PAGE: usize = 2 << 20;
/// The most memory that waits for reuse, in bytes, unless there is a [`Hoard`].
const MAX_SPARE: usize = 256 << 20;

static POOL: Mutex<Pool> =
    Mutex::new(Pool { spare: VecDeque::new(), spare_bytes: 0, lent: 0, most_lent: 0, hoards: 0 });

struct Pool {
    /// The most recently dropped, and so the likeliest to be in the cache, are at the back.
    spare: VecDeque<Pages>,
    spare_bytes: usize,
    /// The bytes in use, and the most that were since the first hoard began.
    lent: usize,
    most_lent: usize,
    hoards: usize,
}

impl Pool {
    fn lock() -> MutexGuard<'static, Self> {
        POOL.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn trim(&mut self) {
        if self.hoards == 0 {
            self.most_lent = self.lent;
        }
        // A step's passes and its optimiser need buffers of different sizes, and each would push out the other's.
        let limit = MAX_SPARE + if self.hoards > 0 { 2 * self.most_lent - self.lent } else { 0 };
        while let Some(oldest) = self.spare.pop_front_if(|_| self.spare_bytes > limit) {
            self.spare_bytes -= oldest.bytes;
        }
    }
}

/// While one lives, memory is kept for reuse, up to twice what has been in use at once. A step of training frees all that the next needs again.
#[derive(Debug)]
pub struct Hoard(());

impl Default for Hoard {
    fn default() -> Self {
        Pool::lock().hoards += 1;
        Self(())
    }
}

impl Drop for Hoard {
    fn drop(&mut self) {
        let mut pool = Pool::lock();
        pool.hoards -= 1;
        pool.trim();
    }
}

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
    is_lent: bool,
}

impl Buffer {
    /// Its values are left over from earlier use, so the caller must write every one.
    pub(crate) fn take(length: usize) -> Self {
        let capacity = length.next_power_of_two().max(1024);
        let mut pool = Pool::lock();
        // A network's later stages are smaller, and would otherwise push out the buffers of its first.
        let sizes = if capacity * size_of::<f32>() < HUGE_PAGE { 1 } else { 3 };
        let fitting =
            (0..sizes).find_map(|doublings| pool.spare.iter().rposition(|pages| pages.len() == capacity << doublings));
        let reused = fitting.and_then(|at| pool.spare.remove(at));
        pool.spare_bytes -= reused.as_ref().map_or(0, |pages| pages.bytes);
        pool.lent += reused.as_ref().map_or(capacity * size_of::<f32>(), |pages| pages.bytes);
        pool.most_lent = pool.most_lent.max(pool.lent);
        drop(pool);
        Self { pages: Some(reused.unwrap_or_else(|| Pages::new(capacity))), length, is_lent: true }
    }

    /// Zeroed memory of just this length, which is never reused.
    pub(crate) fn lasting(length: usize) -> Self {
        Self { pages: Some(Pages::new(length)), length, is_lent: false }
    }

    pub(crate) fn truncated(mut self, length: usize) -> Self {
        self.length = self.length.min(length);
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(pages) = self.pages.take().filter(|_| self.is_lent) else { return };
        let mut pool = Pool::lock();
        (pool.lent, pool.spare_bytes) = (pool.lent - pages.bytes, pool.spare_bytes + pages.bytes);
        pool.spare.push_back(pages);
        pool.trim();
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
