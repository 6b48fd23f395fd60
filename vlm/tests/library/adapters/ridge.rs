//! The closed forms of `Ridge` against fitting again without each picture, by elimination in f64.

use vlm::adapters::*;

use super::{clusters, examples, logits};
use crate::reference::assert_close;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn unit(vector: &[f32]) -> Vec<f64> {
    let wide: Vec<f64> = vector.iter().map(|&value| value.into()).collect();
    wide.iter().map(|value| value / dot(&wide, &wide).sqrt()).collect()
}

/// Weighted ridge regression with a free intercept, of `(x, weight, target)`, evaluated at `query`.
fn regress(points: &[(&[f64], f64, f64)], penalty: f64, query: &[f64]) -> f64 {
    let size = query.len() + 1;
    let mut system = vec![vec![0.0; size + 1]; size];
    for &(x, weight, target) in points {
        let row = [x, &[1.0, target]].concat();
        (0..size).for_each(|i| (0..=size).for_each(|j| system[i][j] += weight * row[i] * row[j]));
    }
    (0..size - 1).for_each(|i| system[i][i] += penalty);
    for i in 0..size {
        let pivot: Vec<f64> = system[i].iter().map(|value| value / system[i][i]).collect();
        for row in &mut system {
            *row = row.iter().zip(&pivot).map(|(value, pivot)| value - row[i] * pivot).collect();
        }
        system[i] = pivot;
    }
    dot(&system.iter().map(|row| row[size]).collect::<Vec<_>>(), &[query, &[1.0]].concat())
}

#[test]
fn ridge_equals_explicit_fits_weighted_by_leaving_each_picture_out() {
    // More pictures than dimensions, and fewer.
    for width in [5, 14] {
        let (counts, scale) = ([1, 5, 3], 30.0);
        let (prompts, pictures, query) =
            (clusters(&[1; 3], width, 0), clusters(&counts, width, 1), clusters(&[1], width, 2));
        let labelled = pictures.iter().enumerate().flat_map(|(class, all)| all.iter().map(move |it| (unit(it), class)));
        let points: Vec<_> = labelled.map(|(x, class)| (x, 3.0 / counts[class] as f64, class)).collect();
        let mean = |of: &dyn Fn(&[f64]) -> f64| points.iter().map(|(x, weight, _)| weight * of(x)).sum::<f64>() / 9.0;
        let centre: Vec<f64> = (0..width).map(|at| mean(&|x| x[at])).collect();
        let variance = mean(&|x| dot(x, x)) - dot(&centre, &centre);

        let (mut total, mut expected) = (0.0, [0.0; 3]);
        for (penalty, trust) in [0.1, 0.3, 1.0].into_iter().flat_map(|it| [0.0, 0.5, 1.0, 2.0].map(|trust| (it, trust)))
        {
            let zero_shot = |class: usize, x: &[f64]| {
                let prompt = unit(&prompts[class][0]);
                trust * scale * (dot(&prompt, x) - dot(&prompt, &centre))
            };
            let predict = |x: &[f64], without: Option<usize>| {
                [0, 1, 2].map(|class| {
                    let kept = points.iter().enumerate().filter(|(index, _)| Some(*index) != without);
                    let target = |x, own| 10.0 * f64::from(own == class) - zero_shot(class, x);
                    let kept: Vec<_> = kept.map(|(_, (x, weight, own))| (&x[..], *weight, target(x, *own))).collect();
                    zero_shot(class, x) + regress(&kept, penalty * variance, x)
                })
            };
            let losses = points.iter().enumerate().map(|(index, (x, weight, class))| {
                let logits =
                    if index == 0 { [0, 1, 2].map(|class| zero_shot(class, x)) } else { predict(x, Some(index)) };
                weight * (logits.iter().map(|logit| logit.exp()).sum::<f64>().ln() - logits[*class])
            });
            let share = (-0.3 * losses.sum::<f64>()).exp();
            total += share;
            expected.iter_mut().zip(predict(&unit(&query[0][0]), None)).for_each(|(sum, logit)| *sum += share * logit);
        }
        let mean = expected.iter().sum::<f64>() / 3.0;
        let ours = logits(&Ridge, &examples(&prompts, &pictures, scale as f32), &query[0]);
        assert_close("the logits", &ours, &expected.map(|logit| ((logit - mean) / total) as f32));
    }
}

#[test]
fn repeating_each_picture_as_a_view_changes_nothing() {
    let (pictures, unseen) = (clusters(&[2, 4, 1], 12, 1), clusters(&[3], 12, 2).remove(0));
    let plain = examples(&clusters(&[1; 3], 12, 0), &pictures, 30.0);
    let viewed = plain.clone().with_view(&pictures).unwrap();
    for method in [Preset::Ridge, Preset::Tip] {
        assert_close(method.name(), &logits(&method, &viewed, &unseen), &logits(&method, &plain, &unseen));
    }
    crate::common::assert_mentions(plain.with_view(&clusters(&[2, 3, 1], 12, 1)), &["one vector for each picture"]);
}
