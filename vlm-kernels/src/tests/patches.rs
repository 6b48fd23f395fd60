use super::*;
use crate::{Epilogue, PackedMatrix, Patches, Window, convolve, linear};

/// Every patch, with `outside` beyond the edges.
fn unfolded(values: &[f32], [batch, rows, cols, channels]: [usize; 4], window: Window, outside: f32) -> Vec<f32> {
    let starts = |length: usize| (0..length + 2 * window.padding + 1 - window.size).step_by(window.stride);
    let mut patches = Vec::new();
    for (grid, top) in (0..batch).flat_map(|grid| starts(rows).map(move |top| (grid, top))) {
        for left in starts(cols) {
            for (y, x) in (top..top + window.size).flat_map(|y| (left..left + window.size).map(move |x| (y, x))) {
                let (y, x) = (y.wrapping_sub(window.padding), x.wrapping_sub(window.padding));
                let cell = (y < rows && x < cols).then(|| ((grid * rows + y) * cols + x) * channels);
                patches.extend((0..channels).map(|channel| cell.map_or(outside, |cell| values[cell + channel])));
            }
        }
    }
    patches
}

fn cases() -> impl Iterator<Item = (Vec<f32>, [usize; 4], Window)> {
    let mut rng = Rng::with_seed(7);
    (0..24).map(move |_| {
        let size = rng.usize(1..8);
        let window = Window { size, stride: rng.usize(1..4), padding: rng.usize(..=size / 2) };
        let least = size.saturating_sub(2 * window.padding).max(1);
        let dims = [rng.usize(1..3), rng.usize(least..24), rng.usize(least..24), rng.usize(1..20)];
        (random(&mut rng, dims.iter().product()), dims, window)
    })
}

#[test]
fn a_convolution_is_the_product_over_unfolded_patches() {
    for (values, dims, window) in cases() {
        let inputs = window.size.pow(2) * dims[3];
        let weights: Vec<f32> = (0..5 * inputs).map(|index| (index as f32).sin()).collect();
        for (isa, format) in engines() {
            let weight = PackedMatrix::new(isa, format, &weights, inputs);
            let expected = linear(&unfolded(&values, dims, window, 0.0), &weight, Epilogue::default());
            let actual = convolve(Patches::new(&values, dims, window), &[(&weight, Epilogue::default())]);
            assert_eq!(actual[..], expected[..], "{isa:?} {format:?} {dims:?} {window:?}");
        }
    }
}

#[test]
fn max_pooling_ignores_what_lies_beyond_the_edges() {
    for (values, dims, window) in cases() {
        let (patches, channels) = (unfolded(&values, dims, window, f32::MIN), dims[3]);
        let most =
            |patch: &[f32], channel| patch.iter().skip(channel).step_by(channels).copied().fold(f32::MIN, f32::max);
        let expected: Vec<f32> = patches
            .chunks(window.size.pow(2) * channels)
            .flat_map(|patch| (0..channels).map(|channel| most(patch, channel)))
            .collect();
        assert_eq!(Patches::new(&values, dims, window).max_pool()[..], expected, "{dims:?} {window:?}");
    }
}
