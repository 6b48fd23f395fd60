use std::f64::consts::PI;

use super::*;
use crate::{Activation, Epilogue, PackedMatrix, linear, linear_chain};

const ACTIVATIONS: [Activation; 5] =
    [Activation::Gelu, Activation::GeluTanh, Activation::QuickGelu, Activation::Relu, Activation::Silu];

/// The normal distribution, by Simpson's rule.
fn normal_below(x: f64) -> f64 {
    let (steps, end) = (400, x.clamp(-9.0, 9.0));
    let bell = |step: f64| (-0.5 * (step * end / f64::from(steps)).powi(2)).exp();
    let sum: f64 = (0..steps).map(f64::from).map(|at| bell(at) + 4.0 * bell(at + 0.5) + bell(at + 1.0)).sum();
    0.5 + sum * end / f64::from(6 * steps) / (2.0 * PI).sqrt()
}

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Gelu => x * normal_below(x),
        Activation::GeluTanh => 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Activation::QuickGelu => x / (1.0 + (-1.702 * x).exp()),
        Activation::Relu => x.max(0.0),
        Activation::Silu => x / (1.0 + (-x).exp()),
    }
}

#[test]
fn products_and_epilogues_match_f64() {
    for (isa, format) in engines() {
        let rng = &mut Rng::with_seed(1);
        // Every tile height; then several bands, several passes, and no rows at all.
        let mut shapes: Vec<_> = (1..=30).map(|rows| (rows, rng.usize(1..100), rng.usize(1..100))).collect();
        shapes.extend([(531, 33, 35), (17, 3301, 33), (1, 1, 1), (64, 64, 64), (0, 5, 5)]);
        for (rows, inputs, outputs) in shapes {
            let [x, weight, gain, bias, factor, residual] =
                [rows * inputs, outputs * inputs, outputs, outputs, rows * outputs, rows * outputs]
                    .map(|count| random(rng, count));
            let epilogue = Epilogue {
                slope: None,
                gain: rng.bool().then_some(&gain),
                bias: rng.bool().then_some(&bias),
                activation: rng.choice(ACTIVATIONS).filter(|_| rng.bool()),
                factor: rng.bool().then_some(&factor),
                residual: rng.bool().then_some(&residual),
                closing: rng.bool().then_some(Activation::Relu),
            };
            let expected: Vec<f64> = (0..rows * outputs)
                .map(|at| {
                    let (row, output) = (at / outputs, at % outputs);
                    let sum = dot(format, &x[row * inputs..][..inputs], &weight[output * inputs..]);
                    let sum = sum * epilogue.gain.map_or(1.0, |gain| gain[output].into())
                        + epilogue.bias.map_or(0.0, |bias| bias[output].into());
                    let sum = epilogue.activation.map_or(sum, |activation| activate(activation, sum))
                        * epilogue.factor.map_or(1.0, |factor| factor[at].into())
                        + epilogue.residual.map_or(0.0, |residual| residual[at].into());
                    epilogue.closing.map_or(sum, |closing| activate(closing, sum))
                })
                .collect();
            let ours = linear(&x, &PackedMatrix::new(isa, format, &weight, inputs), epilogue);
            // Rounding in a sum grows with its length.
            assert_close(&ours, &expected, 1e-6 + 5e-8 * inputs as f64, (isa, format, rows, inputs, outputs));
        }
    }
}

#[test]
fn a_chain_equals_its_layers_one_by_one() {
    for (isa, format) in engines() {
        let rng = &mut Rng::with_seed(7);
        for rows in [1, 15, 29, 300] {
            let widths = [(); 4].map(|()| rng.usize(1..90));
            let weights: Vec<_> = widths
                .windows(2)
                .map(|pair| PackedMatrix::new(isa, format, &random(rng, pair[0] * pair[1]), pair[0]))
                .collect();
            let (x, addends) = (random(rng, rows * widths[0]), random(rng, rows * 90));
            let layers: Vec<_> = (weights.iter().zip(&widths[1..]))
                .map(|(weight, &outputs)| {
                    let (bias, residual) = (Some(&addends[..outputs]), Some(&addends[..rows * outputs]));
                    (weight, Epilogue { bias, activation: rng.choice(ACTIVATIONS), residual, ..Epilogue::default() })
                })
                .collect();
            let one_by_one =
                layers.iter().fold(x.clone(), |x, &(weight, epilogue)| linear(&x, weight, epilogue).to_vec());
            assert!(*linear_chain(&x, &layers) == one_by_one, "{isa:?} {format:?} {rows} {widths:?}");
        }
    }
}

#[test]
fn activations_are_accurate_everywhere_and_keep_nan() {
    let x: Vec<f32> = (-1500..1500).map(|step| step as f32 / 99.0).chain([-1e15, -200.0, 200.0, 1e15]).collect();
    for activation in ACTIVATIONS {
        let expected: Vec<f64> =
            x.iter().map(|&x| if x < -1e3 { 0.0 } else { activate(activation, x.into()) }).collect();
        for isa in Isa::available() {
            let identity = PackedMatrix::new(isa, Format::F32, &[1.0], 1);
            let epilogue = Epilogue { activation: Some(activation), ..Epilogue::default() };
            assert_close(&linear(&x, &identity, epilogue), &expected, 5e-7, (isa, activation));
            assert!(linear(&[f32::NAN], &identity, epilogue)[0].is_nan());
        }
    }
}

#[test]
fn unpacking_gives_the_rounded_weights() {
    let weight = random(&mut Rng::with_seed(2), 37 * 45);
    for (isa, format) in engines() {
        let expected: Vec<f64> = weight.iter().map(|&value| rounded(format, value)).collect();
        assert_close(&PackedMatrix::new(isa, format, &weight, 45).unpack(), &expected, 0.0, (isa, format));
    }
}

#[test]
fn f32_weights_that_bf16_holds_take_half_the_memory_and_give_the_same_bits() {
    for isa in Isa::available() {
        let rng = &mut Rng::with_seed(4);
        for (rows, inputs, outputs) in (1..=16).map(|rows| (rows, 7 * rows, 35)).chain([(1, 1001, 3), (40, 1001, 70)]) {
            let narrow: Vec<f32> =
                random(rng, outputs * inputs).into_iter().map(|it| rounded(Format::Bf16, it) as f32).collect();
            // One more row, which bf16 does not hold, keeps the same weights wide.
            let [stored, wide] = [narrow.clone(), [narrow.clone(), vec![0.1; inputs]].concat()]
                .map(|values| PackedMatrix::new(isa, Format::F32, &values, inputs));
            assert_eq!((stored.storage, wide.storage, stored.unpack()), (Format::Bf16, Format::F32, narrow));
            let x = random(rng, rows * inputs);
            let [ours, expected] = [stored, wide].map(|weight| linear(&x, &weight, Epilogue::default()));
            assert!(ours.chunks(outputs).eq(expected.chunks(outputs + 1).map(|row| &row[..outputs])), "{isa:?} {rows}");
        }
    }
}

#[test]
fn a_row_depends_neither_on_its_neighbours_nor_on_the_threads() {
    let rng = &mut Rng::with_seed(3);
    let (mut x, weight) = (random(rng, 300 * 1700), random(rng, 40 * 1700));
    x[1700] = f32::NAN;
    for (isa, format) in engines() {
        let weight = PackedMatrix::new(isa, format, &weight, 1700);
        let all = with_threads(5, || linear(&x, &weight, Epilogue::default()));
        for row in [0, 2, 150, 299] {
            let alone = with_threads(1, || linear(&x[row * 1700..][..1700], &weight, Epilogue::default()));
            assert_eq!(*alone, all[row * 40..][..40], "{isa:?} {format:?}");
        }
    }
}
