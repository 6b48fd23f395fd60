use rayon::prelude::*;

use crate::isa::dispatch;
use crate::simd::Simd;
use crate::{Buffer, Isa};

const VALUES_PER_TASK: usize = 1 << 15;

/// One step of AdamW, with the corrections for the moments' bias already in `rate` and `epsilon`.
#[derive(Debug, Clone, Copy)]
pub struct AdamStep {
    /// How much of the gradient's mean, and of its square's, is kept.
    pub betas: [f32; 2],
    /// The factor on the update.
    pub rate: f32,
    /// Added to the root of the mean square.
    pub epsilon: f32,
    /// The share of a value that weight decay leaves.
    pub kept: f32,
    /// The factor on the gradient, by which it is clipped.
    pub scale: f32,
}

impl AdamStep {
    /// The next values, means and mean squares, in one pass.
    ///
    /// # Panics
    ///
    /// If the slices differ in length.
    pub fn run(self, isa: Isa, state: [&[f32]; 3], gradients: &[f32]) -> [Buffer; 3] {
        assert!(state.iter().all(|old| old.len() == gradients.len()), "the slices must have one length");
        let mut next = state.map(|old| Buffer::take(old.len()));
        let [values, means, squares] = next.each_mut().map(|new| new.par_chunks_mut(VALUES_PER_TASK));
        (values, means, squares).into_par_iter().enumerate().for_each(|(task, (values, means, squares))| {
            let start = task * VALUES_PER_TASK;
            let old = state.map(|old| &old[start..]);
            dispatch!(isa, |simd| simd.vectorize(
                #[inline(always)]
                || self.update(old, &gradients[start..], values, means, squares)
            ));
        });
        next
    }

    #[inline(always)]
    fn update(self, old: [&[f32]; 3], gradients: &[f32], values: &mut [f32], means: &mut [f32], squares: &mut [f32]) {
        let (Self { betas: [first, second], rate, epsilon, kept, scale }, count) = (self, values.len());
        // Slices of one known length let the compiler vectorise the loop.
        let (old, gradients) = ([&old[0][..count], &old[1][..count], &old[2][..count]], &gradients[..count]);
        let (means, squares) = (&mut means[..count], &mut squares[..count]);
        for at in 0..count {
            let gradient = scale * gradients[at];
            means[at] = first * old[1][at] + (1.0 - first) * gradient;
            squares[at] = second * old[2][at] + (1.0 - second) * gradient * gradient;
            values[at] = kept * old[0][at] - rate * means[at] / (squares[at].sqrt() + epsilon);
        }
    }
}
