use super::*;
use crate::{Activation, Attention, Epilogue, Layer, Source};

/// The derivative of `loss` by each value of `at`, by central differences in f64.
fn slopes(at: &[f32], loss: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let slope = |index: usize| {
        let moved = |by: f64| {
            let mut point = wide(at);
            point[index] += by;
            loss(&point)
        };
        (moved(1e-6) - moved(-1e-6)) / 2e-6
    };
    (0..at.len()).map(slope).collect()
}

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

fn tolerance(format: Format) -> f64 {
    if format == Format::F32 { 3e-5 } else { 0.15 }
}

#[test]
fn a_layers_three_products_match_f64_whatever_the_threads() {
    let rng = &mut Rng::with_seed(7);
    for [rows, inputs, outputs] in [[1, 1, 1], [5, 70, 3], [45, 33, 270], [803, 9, 17]] {
        let [input, weight, gradient] =
            [rows * inputs, outputs * inputs, rows * outputs].map(|count| random(rng, count));
        for activation in [None, Some(Activation::Silu)] {
            let function = |x: f64| if activation.is_some() { silu(x) } else { x };
            let (read, weights, gradients) =
                (wide(&input).into_iter().map(function).collect::<Vec<_>>(), wide(&weight), wide(&gradient));
            let forward: Vec<_> =
                read.chunks(inputs).flat_map(|row| weights.chunks(inputs).map(|it| inner(row, it))).collect();
            let of_input = (0..rows * inputs).map(|at| {
                let through =
                    (0..outputs).map(|it| gradients[at / inputs * outputs + it] * weights[it * inputs + at % inputs]);
                through.sum::<f64>() * slopes(&input[at..=at], |x| function(x[0]))[0]
            });
            let of_weight = (0..outputs * inputs).map(|at| {
                (0..rows).map(|row| gradients[row * outputs + at / inputs] * read[row * inputs + at % inputs]).sum()
            });
            let expected = [forward, of_input.collect(), of_weight.collect()];
            for (isa, format) in engines() {
                let layer = Layer { isa, format, input: &input, activation, weight: &weight, inputs };
                let run = || {
                    [
                        layer.forward(Epilogue::default()),
                        layer.input_gradient(&gradient),
                        layer.weight_gradient(&gradient),
                    ]
                    .map(|it| it.to_vec())
                };
                let ours = with_threads(1, run);
                assert_eq!(ours, with_threads(3, run));
                for (part, (ours, expected)) in ours.iter().zip(&expected).enumerate() {
                    assert_close(ours, expected, tolerance(format), (isa, format, rows, activation, part));
                }
            }
        }
    }
}

#[test]
fn attentions_gradients_match_f64() {
    let rng = &mut Rng::with_seed(8);
    // The last has several bands of queries.
    for [batch, heads, head_width, queries, keys] in
        [[1, 1, 1, 1, 1], [2, 3, 5, 19, 37], [2, 1, 40, 3, 70], [1, 1, 2, 130, 1100]]
    {
        let width = heads * head_width;
        let [query, key, value, gradient] =
            [queries, keys, keys, queries].map(|rows| random(rng, batch * rows * width));
        let keep: Vec<bool> = (0..batch * keys).map(|_| rng.u8(..5) > 0).collect();
        let reach: Vec<usize> = (0..batch * queries).map(|row| row % queries * keys / queries).collect();
        for (keep, reach) in [(None, None), (Some(&keep[..]), Some(&reach[..]))] {
            let mut expected = [&query, &key, &value].map(|it| vec![0.0; it.len()]);
            let [q, k, v, g] = [&query, &key, &value, &gradient].map(|it| wide(it));
            for (row, head) in (0..batch * queries).flat_map(|row| (0..heads).map(move |head| (row, head))) {
                let at = |row: usize| row * width + head * head_width..row * width + (head + 1) * head_width;
                let seen = (0..reach.map_or(keys, |reach| reach[row])).map(|key| row / queries * keys + key);
                let seen: Vec<_> = seen.filter(|&key| keep.is_none_or(|keep| keep[key])).collect();
                let scale = (head_width as f64).sqrt().recip();
                let weights: Vec<_> = seen.iter().map(|&key| (scale * inner(&q[at(row)], &k[at(key)])).exp()).collect();
                let (total, pulls): (f64, Vec<_>) =
                    (weights.iter().sum(), seen.iter().map(|&key| inner(&g[at(row)], &v[at(key)])).collect());
                let mean = inner(&weights, &pulls) / total;
                for ((&key, weight), pull) in seen.iter().zip(&weights).zip(&pulls) {
                    for (own, theirs) in at(row).zip(at(key)) {
                        let slope = weight / total * (pull - mean) * scale;
                        expected[0][own] += slope * k[theirs];
                        expected[1][theirs] += slope * q[own];
                        expected[2][theirs] += weight / total * g[own];
                    }
                }
            }
            let attention = Attention {
                query: &query,
                source: Source::Plain(&key, &value),
                batch,
                heads,
                key_heads: heads,
                head_width,
                keep,
                reach,
            };
            for (isa, format) in engines() {
                for (part, (ours, expected)) in
                    attention.gradients(isa, format, &gradient).iter().zip(&expected).enumerate()
                {
                    assert_close(ours, expected, tolerance(format) / 10.0, (isa, format, keys, part));
                }
            }
        }
    }
}

#[test]
fn the_norms_and_cross_entropys_gradients_match_differences() {
    let rng = &mut Rng::with_seed(9);
    for (width, centres) in [(3, true), (37, true), (70, false)] {
        let [x, gain, gradient] = [3 * width, width, 3 * width].map(|count| random(rng, count));
        let normed = |x: &[f64], gain: &[f64]| {
            let row = |(row, gradient): (&[f64], &[f32])| {
                let mean = if centres { row.iter().sum::<f64>() / width as f64 } else { 0.0 };
                let deviation = (row.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / width as f64 + 0.125).sqrt();
                inner(
                    &row.iter().zip(gain).map(|(it, gain)| (it - mean) / deviation * gain).collect::<Vec<_>>(),
                    &wide(gradient),
                )
            };
            x.chunks(width).zip(gradient.chunks(width)).map(row).sum::<f64>()
        };
        let labels = [0, width - 1, 1];
        let surprise = |row: &[f64], label: usize| {
            row.iter().map(|it| it.exp()).sum::<f64>().ln()
                - 0.75 * row[label]
                - 0.25 * row.iter().sum::<f64>() / width as f64
        };
        let surprises =
            |x: &[f64]| x.chunks(width).zip(labels).map(|(row, label)| surprise(row, label)).collect::<Vec<_>>();
        for isa in Isa::available() {
            let (of_input, of_gain) = crate::norm_gradients(isa, &x, &gain, centres, 0.125, &gradient);
            assert_close(&of_input, &slopes(&x, |x| normed(x, &wide(&gain))), 1e-5, (isa, width));
            assert_close(&of_gain, &slopes(&gain, |gain| normed(&wide(&x), gain)), 1e-5, (isa, width));
            let (losses, of_logits) = crate::cross_entropy(isa, &x, &labels, 0.25);
            assert_close(&losses, &surprises(&wide(&x)), 1e-5, (isa, width));
            assert_close(&of_logits, &slopes(&x, |x| surprises(x).iter().sum()), 1e-5, (isa, width));
        }
    }
}
