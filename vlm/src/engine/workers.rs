use std::sync::{Condvar, Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// Far above any machine's cores; it stops a mistyped count from exhausting the system.
const MAX_THREADS: usize = 1024;
/// A worker that waits runs other batches further up its stack.
const STACK_BYTES: usize = 16 << 20;

/// The threads that do all of one model's work, however many threads call it.
#[derive(Debug)]
pub(crate) struct Workers {
    pool: ThreadPool,
    running: Mutex<usize>,
    finished: Condvar,
}

impl Workers {
    /// Zero threads means one for each core that the process may use.
    pub fn new(threads: usize) -> Result<Self> {
        if threads > MAX_THREADS {
            return Err(Error::Threads(format!("{threads} is over the limit of {MAX_THREADS}")));
        }
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("vlm-{index}"))
            .build();
        Ok(Self {
            pool: pool.map_err(|cause| Error::Threads(cause.to_string()))?,
            running: Mutex::new(0),
            finished: Condvar::new(),
        })
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Runs `job` on the workers, with at most one job a thread in progress. Without that bound,
    /// waiting workers would start one caller's job inside another's until memory or stack ran out.
    pub fn run<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        let running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        *self
            .finished
            .wait_while(running, |running| *running == self.threads())
            .unwrap_or_else(PoisonError::into_inner) += 1;
        self.pool.install(|| {
            // The worker ends the turn, because a caller from another rayon pool may be busy waiting for a second one.
            let _turn = Turn(self);
            job()
        })
    }

    /// Runs `background` on the workers, and meanwhile `foreground` on the calling thread.
    pub fn beside<B: Send, F>(&self, background: impl FnOnce() -> B + Send, foreground: impl FnOnce() -> F) -> (B, F) {
        std::thread::scope(|scope| {
            let background = scope.spawn(|| self.run(background));
            let foreground = foreground();
            (background.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), foreground)
        })
    }
}

struct Turn<'a>(&'a Workers);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.running.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        self.0.finished.notify_one();
    }
}
