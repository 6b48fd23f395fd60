use vlm::burn::optim::{AdamWConfig, GradientsParams};
use vlm::compose::*;
use vlm::core::parameters;

use super::zoo;
use crate::common::assert_mentions;
use crate::reference::{assert_close, values};

fn weights(module: &impl Module) -> Vec<f32> {
    parameters(module, None).into_iter().flat_map(|it| values(it.values)).collect()
}

fn answering() -> (Task<AnyVlp>, Batch) {
    (zoo::task(zoo::model("patch", "cross", 0), &["answers"]).unwrap(), zoo::batch(&zoo::samples("patch", 0)))
}

#[test]
fn the_rate_rises_straight_and_falls_along_a_cosine() {
    let config = TrainConfig::new(100).with_learning_rate(2.0).with_warm_up(0.2);
    let rates = [0, 9, 19, 20, 40, 60, 100, 500].map(|done| config.rate_after(done) as f32);
    assert_close("the rates", &rates, &[0.1, 1.0, 2.0, 2.0, 1.0 + 0.5f32.sqrt(), 1.0, 0.0, 0.0]);
}

#[test]
fn steps_follow_adamw_with_all_gradients_clipped_together() {
    let (task, batch) = answering();
    let config = TrainConfig::new(4).with_learning_rate(0.01).with_weight_decay(0.5).with_max_gradient_norm(Some(0.05));
    let mut trainer = Trainer::new(task, config.clone()).unwrap().with_precision(Precision::F32);
    let mut moments = std::collections::HashMap::new();
    for step in 1..=4 {
        let before = trainer.model().clone();
        let gradients = before.losses(&batch, &mut Rng::with_seed(0)).unwrap().total().backward();
        let before = parameters(&before, Some(&gradients));
        let norm =
            before.iter().filter_map(|it| it.gradient.clone()).flat_map(values).map(|g| g * g).sum::<f32>().sqrt();
        let progress = trainer.step(&batch).unwrap();
        assert!(norm > 0.1 && (progress.gradient_norm / norm - 1.0).abs() < 1e-4);

        let rate = config.rate_after(step as usize - 1) as f32;
        for (before, after) in before.into_iter().zip(parameters(trainer.model(), None)) {
            let (mut expected, decay) = (values(before.values), if before.shape.len() > 1 { 0.5 } else { 0.0 });
            let moments = moments.entry(before.id).or_insert(vec![(0.0, 0.0); expected.len()]);
            for ((weight, (mean, square)), gradient) in
                expected.iter_mut().zip(moments).zip(before.gradient.map_or(Vec::new(), values))
            {
                let gradient = gradient * 0.05 / norm;
                (*mean, *square) = (0.9 * *mean + 0.1 * gradient, 0.98 * *square + 0.02 * gradient * gradient);
                let direction =
                    *mean / (1.0 - 0.9f32.powi(step)) / ((*square / (1.0 - 0.98f32.powi(step))).sqrt() + 1e-8);
                *weight -= rate * (direction + decay * *weight);
            }
            assert_close(&after.path, &values(after.values), &expected);
        }
    }
}

#[test]
fn a_hand_written_loop_needs_no_trainer() {
    let (mut task, batch) = answering();
    let (mut optimizer, rng) = (AdamWConfig::new().init(), &mut Rng::with_seed(0));
    for _ in 0..40 {
        let gradients = GradientsParams::from_grads(task.losses(&batch, rng).unwrap().total().backward(), &task);
        task = optimizer.step(0.01, task, gradients);
        task.after_step();
    }
    assert_close(
        "the score",
        &[evaluate(&task, [Ok(batch)]).unwrap().get("answer-classification.accuracy").unwrap() as f32],
        &[0.9],
    );
}

#[test]
fn erased_parts_train_as_the_parts_themselves_and_seeds_decide_all() {
    let init = &mut zoo::init(0);
    let (vision, text) =
        (PatchEncoderConfig::new(8, 4, zoo::layers(6, 1)).init(init).unwrap(), zoo::text_encoder(false, init));
    let fusion = SingleStreamConfig::new(zoo::layers(8, 1)).init(Widths::of(&vision, &text), init).unwrap();
    let erased =
        Vlp::new(AnyVision::new(vision.clone()), AnyText::new(text.clone()), AnyFusion::new(fusion.clone())).unwrap();
    assert!(erased.to_string().contains("PatchEncoder") && erased.vision().downcast_ref::<PatchEncoder>().is_some());

    fn train(model: impl Model + Part, seed: u64) -> Vec<f32> {
        let (samples, mut steps) = (zoo::samples("patch", 0), Vec::new());
        let trainer =
            Trainer::new(zoo::task(model, &["mlm", "random-negatives"]).unwrap(), TrainConfig::new(3).with_seed(seed));
        let task = trainer.unwrap().on_step(|progress| steps.push(progress.step)).fit(shuffled(
            &samples,
            3,
            0,
            &Device::flex(),
        ));
        assert_eq!(steps, [1, 2, 3]);
        weights(&task.unwrap())
    }
    assert_eq!(train(Vlp::new(vision, text, fusion).unwrap(), 0), train(erased.clone(), 0));
    assert_ne!(train(erased.clone(), 0), train(erased, 1));
}

#[test]
fn parts_from_outside_autodiff_and_heads_added_later_all_train() {
    let ((vision, text, fusion), batch) = (zoo::model("patch", "cross", 0).into_parts(), answering().1);
    let plain = zoo::task(Vlp::new(vision.valid(), text.valid(), fusion).unwrap(), &["mlm"]).unwrap();
    let later = zoo::with_objective(plain.valid().train(), "answers").unwrap();
    assert!(parameters(&later, None).iter().all(|parameter| parameter.is_trainable));
    let trained = Trainer::new(plain.clone(), TrainConfig::new(1)).unwrap().fit([Ok(batch)]).unwrap();
    assert_ne!(weights(trained.model().vision()), weights(plain.model().vision()));

    let head = weights(later.objective::<AnswerClassificationConfig>().unwrap());
    let kept = later.retain(|name, weight| {
        *weight = 0.5;
        name != "masked-language"
    });
    assert_eq!(
        kept.specs().iter().map(|it| (it.spec.kind.as_str(), it.weight)).collect::<Vec<_>>(),
        [("answer-classification", 0.5)]
    );
    assert_eq!(weights(kept.objective::<AnswerClassificationConfig>().unwrap()), head);
}

#[test]
fn the_softmax_temperature_stays_in_bounds_and_keeps_learning() {
    let task = zoo::task(zoo::model("patch", "dual", 0), &["softmax"]).unwrap();
    let mut trainer = Trainer::new(task, TrainConfig::new(9).with_learning_rate(5.0).with_warm_up(0.0)).unwrap();
    let scale = |task: &Task<AnyVlp>| task.objective::<ContrastiveConfig>().unwrap().similarity().scale();
    trainer.step(&zoo::batch(&zoo::samples("patch", 0))).unwrap();
    assert_eq!(values(scale(trainer.model())), [1.0]);
    assert!(scale(trainer.model()).is_tracked());
}

#[test]
fn a_captioner_completes_what_it_learned() {
    let samples = zoo::samples("patch", 0);
    let task = zoo::task(zoo::model("patch", "cross", 0), &["captioning"]).unwrap();
    let config = TrainConfig::new(150).with_learning_rate(0.02);
    let task = Trainer::new(task, config).unwrap().fit(shuffled(&samples, 4, 0, &Device::flex())).unwrap().valid();
    let starts =
        zoo::batch(&samples).with_text(TokenIds::stack(&vec![TokenIds::between(0, [], 1); 4]).unwrap()).unwrap();
    let complete = |most| {
        task.objective::<CaptioningConfig>()
            .unwrap()
            .complete(&Pass::new(task.model(), &starts), BeamSearch::new(1, most))
            .unwrap()
    };
    assert!(complete(9).iter().eq(samples.iter().map(|sample| &sample.text.ids)));
    assert!(complete(3).iter().eq(samples.iter().map(|sample| &sample.text.ids[..3])));
}

#[test]
fn a_bad_step_is_an_error_and_leaves_the_model_as_it_was() {
    let task = zoo::task(zoo::model("dictionary", "cross", 0), &["answers"]).unwrap();
    let batch = zoo::batch(&zoo::samples("patch", 0));
    let poisoned = batch.clone().with_visual(Visual::Pixels(batch.visual().pixels().unwrap() * f32::NAN)).unwrap();
    let mut trainer = Trainer::new(task.clone(), TrainConfig::new(3)).unwrap();
    assert_mentions(trainer.step(&poisoned), &["not finite at step 1"]);
    assert_eq!(weights(&trainer.model().clone().unfreeze()), weights(&task));
    assert_mentions(trainer.fit([Ok(batch)]), &["after 1 of 3 steps"]);

    assert_mentions(Trainer::new(task.clone().freeze(), TrainConfig::new(1)).map(drop), &["nothing to train"]);
    let rounded = vlm::core::pack(task.valid(), vlm::Precision::Bf16);
    assert_mentions(Trainer::new(rounded, TrainConfig::new(1)).map(drop), &["rounded"]);
    assert_mentions(Trainer::new(task, TrainConfig::new(0)).map(drop), &["`steps`"]);
}

#[test]
fn looking_at_other_data_between_steps_changes_nothing() {
    let [batch, other] = [0, 1].map(|seed| zoo::batch(&zoo::samples("patch", seed)));
    let [plain, watched] = [None, Some(other)].map(|other| {
        let task = zoo::task(zoo::model("dictionary", "cross", 0), &["answers"]).unwrap();
        let mut trainer = Trainer::new(task, TrainConfig::new(1)).unwrap();
        other.iter().for_each(|other| drop(trainer.model().model().forward(other).unwrap()));
        trainer.step(&batch).unwrap();
        assert_mentions(trainer.step(&batch), &["all 1 steps are done"]);
        weights(trainer.model())
    });
    assert_eq!(plain, watched);
}

#[test]
fn a_report_divides_summed_losses_by_summed_counts() {
    let (task, samples) =
        (zoo::task(zoo::model("patch", "cross", 0), &["captioning", "captioning"]).unwrap(), zoo::samples("patch", 0));
    let [whole, uneven] = [4, 3].map(|size| evaluate(&task, batches(&samples, size, &Device::flex())).unwrap());
    let names: Vec<_> = whole.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["captioning", "captioning.accuracy", "captioning-2", "captioning-2.accuracy"]);
    assert!(whole.iter().zip(uneven.iter()).all(|(a, b)| (a.1 - b.1).abs() < 1e-5), "{whole} {uneven}");
}
