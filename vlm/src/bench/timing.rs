use std::time::{Duration, Instant};

use crate::{Error, Result};

/// The least number of timed batches, however slow they are.
const MIN_RUNS: usize = 3;

/// Times `call` after one untimed call: at the median for one caller, and in total over the whole time for several.
pub(super) fn items_per_second(
    batch: usize,
    callers: usize,
    duration: Duration,
    call: impl Fn() -> vlm_core::Result<()> + Sync,
) -> Result<f64> {
    if batch == 0 || callers == 0 {
        return Err(Error::Argument("a benchmark needs a batch and callers of at least 1".into()));
    }
    let timed = || {
        let began = Instant::now();
        call().map(|()| began.elapsed())
    };
    timed()?;

    let began = Instant::now();
    let caller = || {
        let runs = (0..).take_while(|&run| run * callers < MIN_RUNS || began.elapsed() < duration);
        runs.map(|_| timed()).collect::<vlm_core::Result<Vec<_>>>()
    };
    let times = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..callers).map(|_| scope.spawn(caller)).collect();
        callers
            .into_iter()
            .map(|caller| caller.join().expect("a caller does not panic"))
            .collect::<vlm_core::Result<Vec<_>>>()
    });
    let mut times = times?.concat();
    times.sort();
    let per_call = if callers == 1 { times[times.len() / 2] } else { began.elapsed().div_f64(times.len() as f64) };
    Ok(batch as f64 / per_call.as_secs_f64())
}
