use std::cell::RefCell;

use crate::tile::LINE;

thread_local! {
    static SCRATCH: RefCell<Scratch> = const { RefCell::new(Scratch(Vec::new())) };
}

/// One thread's working memory, which stays in its core's cache from task to task.
pub(crate) struct Scratch(Vec<f32>);

impl Scratch {
    /// `task` must not start parallel work, which could bring this thread here again.
    pub fn with(task: impl FnOnce(&mut Self)) {
        SCRATCH.with_borrow_mut(task);
    }

    /// Consecutive slices of the given lengths, from the start of a cache line, holding left-over values.
    pub fn carve<const N: usize>(&mut self, lengths: [usize; N]) -> [&mut [f32]; N] {
        self.0.resize(self.0.len().max(lengths.iter().sum::<usize>() + LINE), 0.0);
        let start = (self.0.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE;
        let mut rest = &mut self.0[start..];
        lengths.map(|length| rest.split_off_mut(..length).expect("the memory was sized for these"))
    }
}
