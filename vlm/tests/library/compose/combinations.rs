//! Every extractor, with every fusion, with every objective.

use rayon::prelude::*;
use vlm::check;
use vlm::compose::*;
use vlm::core::parameters;

use super::zoo::{self, EXTRACTORS, FUSIONS, OBJECTIVES};

fn models() -> impl ParallelIterator<Item = (&'static str, &'static str, u64)> {
    let pairs: Vec<_> =
        EXTRACTORS.into_iter().flat_map(|extractor| FUSIONS.map(|fusion| (extractor, fusion))).collect();
    pairs.into_par_iter().enumerate().map(|(seed, (extractor, fusion))| (extractor, fusion, seed as u64))
}

/// What the reason must say, if the combination is to be refused. No other may be.
fn expected_refusal(extractor: &str, fusion: &str, objective: &str) -> Option<&'static str> {
    match objective {
        "frame-order" if !extractor.ends_with("video") => Some("it needs frames"),
        "mlm" | "prefix" | "captioning" if fusion == "dual" => Some("the text never reads the picture"),
        "regression" | "hard-labels" | "soft-labels" | "codes" | "frame-order"
            if ["dual", "cross"].contains(&fusion) =>
        {
            Some("the picture never reads the text")
        }
        "codes" if !["dictionary", "dense-video"].contains(&extractor) => Some("no visual dictionary"),
        "hard-negatives" | "softmax" | "sigmoid" if fusion == "separate" => Some("put it in a `Hybrid`"),
        _ => None,
    }
}

#[test]
fn each_takes_a_step_with_every_used_gradient_or_is_refused_with_the_reason() {
    let trained = models().map(|(extractor, fusion, seed)| {
        let (model, samples) = (zoo::model(extractor, fusion, seed), zoo::samples(extractor, seed));
        let is_trained = |objective: &&str| {
            let case = format!("{extractor} × {fusion} × {objective}");
            match (zoo::task(model.clone(), &[objective]), expected_refusal(extractor, fusion, objective)) {
                (Ok(task), None) => {
                    assert_trains(task, &samples, &case);
                    true
                }
                (Err(error), Some(reason)) => {
                    assert!(
                        matches!(error.root(), Error::Refused(_)) && error.to_string().contains(reason),
                        "{case}: {error}"
                    );
                    false
                }
                (built, refusal) => panic!("{case}: {:?}, where {refusal:?} was expected", built.err()),
            }
        };
        OBJECTIVES.into_iter().filter(is_trained).count()
    });
    assert_eq!(trained.sum::<usize>(), 596);
}

fn assert_trains(task: Task<AnyVlp>, samples: &[Sample], case: &str) {
    let report = check::gradients(&task, samples).unwrap_or_else(|error| panic!("{case}: {error}"));
    // Only the tokens and means from before fusion can be had without any weight of the fusion's.
    let may_bypass_fusion = ["alignment", "softmax", "sigmoid"].iter().any(|objective| case.ends_with(objective));
    for part in ["model.vision.", "model.text."].into_iter().chain((!may_bypass_fusion).then_some("model.fusion.")) {
        assert!(report.trained.iter().any(|path| path.starts_with(part)), "{case}: nothing in {part} learns");
    }
    assert!(!report.unused.iter().any(|path| path.starts_with("objectives.")), "{case}: {:?}", report.unused);

    let mut trainer =
        Trainer::new(task.clone(), TrainConfig::new(1).with_weight_decay(0.0)).unwrap().with_precision(Precision::F32);
    assert_eq!(trainer.step(&zoo::batch(samples)).unwrap().loss, report.loss, "{case}");
    for (before, after) in parameters(&task, None).into_iter().zip(parameters(trainer.model(), None)) {
        let change = (before.values - after.values).abs().sum().into_scalar::<f32>();
        assert!(change.is_finite(), "{case}: {}", after.path);
        if !after.path.contains("dictionary") {
            assert!(after.is_trainable || change == 0.0, "{case}: the frozen {} moved", after.path);
            // A key's bias has a gradient of rounding errors alone.
            assert!(
                change > 0.0 || !report.trained.contains(&after.path) || after.path.ends_with("key.bias"),
                "{case}: {}",
                after.path
            );
        }
    }
}

fn for_each_model(check: impl Fn(&Task<AnyVlp>, &[Sample]) -> vlm::Result<()> + Sync) {
    models().for_each(|(extractor, fusion, seed)| {
        for seed in [seed, seed + 101] {
            let task = zoo::full_task(zoo::model(extractor, fusion, seed));
            check(&task, &zoo::samples(extractor, seed))
                .unwrap_or_else(|error| panic!("{extractor} × {fusion}: {error}"));
        }
    });
}

#[test]
fn batch_neighbours_change_no_result() {
    for_each_model(|task, samples| check::neighbours(task.model(), samples));
}

#[test]
fn padding_changes_no_result_and_no_loss() {
    for_each_model(check::padding);
}

#[test]
fn each_fusion_mixes_as_its_profile_says() {
    for_each_model(|task, samples| check::mixing(task.model(), samples));
}

#[test]
fn hidden_content_cannot_be_seen() {
    for_each_model(|task, samples| check::hidden_content(task.model(), samples));
}

#[test]
fn no_later_token_is_seen_even_by_way_of_the_picture() {
    for_each_model(|task, samples| check::later_tokens(task.model(), samples));
}

#[test]
fn the_kernels_give_what_autodiff_gives() {
    for_each_model(|task, samples| {
        let (packed, batch) = (vlm::core::pack(task.valid(), vlm::Precision::F32), zoo::batch(samples));
        let [plain, tuned] = [task, &packed].map(|task| task.losses(&batch, &mut Rng::with_seed(0)).unwrap().total());
        crate::reference::assert_close("the loss", &[tuned.into_scalar()], &[plain.into_scalar()]);
        Ok(())
    });
}
