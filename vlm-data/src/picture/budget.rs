//! Bounds the memory of pictures that are being decoded at once, however many threads there are.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Condvar, Mutex, PoisonError};

const BUDGET: u64 = 900 << 20;

static RESERVED: Mutex<u64> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();

thread_local! {
    static HELD: Cell<usize> = const { Cell::new(0) };
}

/// A share of the budget, which the thread that took it gives back.
pub(super) struct Reservation(u64, PhantomData<*const ()>);

impl Reservation {
    /// Waits until `bytes` fit. A picture larger than the whole budget goes alone.
    pub fn new(bytes: u64) -> Self {
        // A rayon worker can take up a second picture in the middle of its first, and must not wait for itself.
        let may_wait = HELD.replace(HELD.get() + 1) == 0;
        let reserved = RESERVED.lock().unwrap_or_else(PoisonError::into_inner);
        let is_full = |reserved: &mut u64| may_wait && *reserved > 0 && *reserved + bytes > BUDGET;
        *RELEASED.wait_while(reserved, is_full).unwrap_or_else(PoisonError::into_inner) += bytes;
        Self(bytes, PhantomData)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        HELD.set(HELD.get() - 1);
        *RESERVED.lock().unwrap_or_else(PoisonError::into_inner) -= self.0;
        RELEASED.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;

    #[test]
    fn threads_take_turns_and_none_waits_forever() {
        drop([Reservation::new(2 * BUDGET), Reservation::new(1)]);
        let in_use = AtomicU64::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let _share = Reservation::new(BUDGET / 3);
                    assert!(in_use.fetch_add(1, SeqCst) < 3);
                    std::thread::sleep(std::time::Duration::from_millis(20));
                    in_use.fetch_sub(1, SeqCst);
                });
            }
        });
    }
}
