use std::cell::RefCell;

use burn::tensor::Tensor;

thread_local! {
    static RECORDING: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// What the shared layers computed during one call, in order. A part that is built from them needs no code for it.
#[derive(Debug, Clone, Default)]
pub struct Trace {
    /// Each block's output, `[batch, length, width]`.
    pub hidden_states: Vec<Tensor<3>>,
    /// Each attention's weights, `[batch, heads, queries, keys]`; zero at hidden keys.
    pub attention_maps: Vec<Tensor<4>>,
}

impl Trace {
    /// Runs `forward`, and records it. Nothing is kept, or computed, outside such a call, and work that
    /// `forward` hands to other threads is not recorded.
    pub fn of<T: Send>(forward: impl FnOnce() -> T + Send) -> (T, Self) {
        // A thread of its own, because a pool's worker runs other callers' work while it waits.
        let record = || {
            RECORDING.set(Some(Self::default()));
            (forward(), RECORDING.take().unwrap_or_default())
        };
        std::thread::scope(|scope| scope.spawn(record).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub(crate) fn is_recording() -> bool {
        RECORDING.with_borrow(Option::is_some)
    }

    pub(crate) fn record(add: impl FnOnce(&mut Self)) {
        RECORDING.with_borrow_mut(|trace| trace.as_mut().map(add));
    }
}
