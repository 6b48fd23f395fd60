use super::*;
use crate::AdamStep;

#[test]
fn an_adam_step_matches_f64() {
    let (rng, step) =
        (&mut Rng::with_seed(5), AdamStep { betas: [0.5, 0.75], rate: 0.25, epsilon: 0.125, kept: 0.875, scale: 2.0 });
    for count in [1, 17, 70_001] {
        let [values, means, squares, gradients] = [(); 4].map(|()| random(rng, count));
        let squares: Vec<f32> = squares.iter().map(|square| square.abs()).collect();
        let expected = |at: usize| {
            let [value, mean, square, gradient] = [&values, &means, &squares, &gradients].map(|it| f64::from(it[at]));
            let (mean, square) = (mean / 2.0 + gradient, 0.75 * square + gradient * gradient);
            [0.875 * value - mean / (4.0 * square.sqrt() + 0.5), mean, square]
        };
        for isa in Isa::available() {
            for (part, ours) in step.run(isa, [&values, &means, &squares], &gradients).iter().enumerate() {
                assert_close(ours, &(0..count).map(|at| expected(at)[part]).collect::<Vec<_>>(), 1e-6, (isa, part));
            }
        }
    }
}
