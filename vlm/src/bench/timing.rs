use std::time::{Duration, Instant};

use crate::Result;

/// The least number of timed calls, however slow they are.
const MIN_RUNS: usize = 3;
/// A GPU compiles its kernels in the first call, and may still be tuning them in the second.
const UNTIMED_RUNS: usize = 2;

/// The median for one caller, and the whole time over all calls for several.
pub(super) fn seconds_per_call(
    callers: usize,
    duration: Duration,
    call: impl Fn() -> Result<()> + Sync,
) -> Result<f64> {
    (0..UNTIMED_RUNS).try_for_each(|_| call())?;
    let timed = || {
        let began = Instant::now();
        call().map(|()| began.elapsed())
    };

    let began = Instant::now();
    let caller = || {
        let runs = (0..).take_while(|&run| run * callers < MIN_RUNS || began.elapsed() < duration);
        runs.map(|_| timed()).collect::<Result<Vec<_>>>()
    };
    let times = std::thread::scope(|scope| {
        let others: Vec<_> = (1..callers).map(|_| scope.spawn(caller)).collect();
        let others = others.into_iter().map(|other| other.join().expect("a caller does not panic"));
        std::iter::once(caller()).chain(others).collect::<Result<Vec<_>>>()
    });
    let mut times = times?.concat();
    times.sort();
    let per_call = if callers == 1 { times[times.len() / 2] } else { began.elapsed().div_f64(times.len() as f64) };
    Ok(per_call.as_secs_f64())
}
