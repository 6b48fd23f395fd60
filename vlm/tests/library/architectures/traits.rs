//! What defines each preset that has no reference to load.

use std::collections::BTreeSet;

use vlm::compose::shapes::{END, START};
use vlm::compose::*;
use vlm::core::{Boxes, parameters, replace_parameters};

use super::presets::{samples, small};
use crate::common::distance;
use crate::reference::{assert_close, values};

fn start(preset: Preset) -> (Task<AnyVlp>, Batch) {
    let task = small(preset, 16, 3, &host().autodiff());
    let batch = Sample::stack(&samples(&task, 6, 1), &host()).unwrap();
    (task, batch)
}

/// Whether the gradient of `output` reaches a parameter whose path has the given part.
fn reaches<const D: usize>(task: &Task<AnyVlp>, output: Tensor<D>) -> impl Fn(&str) -> bool + use<D> {
    let all = parameters(task, Some(&output.sin().sum().backward()));
    let moved: Vec<_> = all
        .into_iter()
        .filter(|it| it.gradient.clone().is_some_and(|it| values(it).iter().any(|&it| it != 0.0)))
        .collect();
    move |part| moved.iter().any(|it| it.path.contains(part))
}

fn fused(task: &Task<AnyVlp>, batch: &Batch) -> Fused {
    task.model().forward(batch).unwrap()
}

/// How far the pooled vectors move when every box does.
fn moved_by_boxes(preset: Preset) -> f32 {
    let (task, batch) = start(preset);
    let (features, boxes) = batch.visual().regions().unwrap();
    let others: Vec<_> = (0..6).map(|row| vec![[0.1, 0.3, 0.4, 0.9]; boxes.real().in_row(row).count()]).collect();
    let other = batch.clone().with_visual(Visual::Regions(features, Boxes::new(&others).unwrap())).unwrap();
    distance(&values(fused(&task, &batch).pooled), &values(fused(&task, &other).pooled))
}

#[test]
fn uniter_reads_boxes_where_visual_bert_does_not_and_trains_one_loss_at_a_time() {
    assert!(moved_by_boxes(Preset::VisualBert) == 0.0 && moved_by_boxes(Preset::Uniter) > 1e-2);
    let (task, batch) = start(Preset::Uniter);
    let drawn = (0..80).map(|seed| {
        let (terms, _) = task.gradients(std::slice::from_ref(&batch), &mut Rng::with_seed(seed)).unwrap();
        <[_; 1]>::try_from(terms).unwrap()[0].name.clone()
    });
    assert_eq!(drawn.collect::<BTreeSet<_>>().len(), 5);
}

#[test]
fn vl_bert_trains_its_backbone_and_puts_the_picture_on_each_word() {
    let (task, batch) = start(Preset::VlBert);
    // With attention silenced, nothing else could bring the picture to a word.
    let task = replace_parameters(task, |it| match &it.path {
        path if path.contains("attention.sublayer.output") => Some(it.values.zeros_like()),
        path => path.ends_with("picture_gain").then(|| it.values.ones_like()),
    });
    assert!(reaches(&task, fused(&task, &batch).streams.text.values())("vision.backbone.stem"));
}

#[test]
fn oscar_tells_a_pair_from_itself_with_other_tags() {
    let (task, batch) = start(Preset::Oscar);
    let pollute = |tags: [u32; 6]| {
        let batch = batch
            .clone()
            .with_tags(TokenIds::stack(&tags.map(|tag| TokenIds::between(START, [tag], END))).unwrap())
            .unwrap();
        let loss =
            task.objective::<MatchingConfig>().unwrap().loss(&Pass::new(task.model(), &batch), &mut Rng::with_seed(0));
        (
            loss.unwrap().mean,
            values(
                task.objective::<MatchingConfig>().unwrap().probabilities(&Pass::new(task.model(), &batch)).unwrap(),
            ),
        )
    };
    assert_eq!(pollute([9; 6]).0.count, 0);
    // With two kinds of tags, each pair's false ones can only be the other kind.
    let ((loss, clean), (_, swapped)) = (pollute([9, 10, 9, 10, 9, 10]), pollute([10, 9, 10, 9, 10, 9]));
    let expected =
        clean.iter().zip(swapped).map(|(clean, swapped)| -clean.ln() - (1.0 - swapped).ln()).sum::<f32>() / 12.0;
    assert_close("the loss", &values(loss.value()), &[expected]);
}

#[test]
fn sim_vlm_reads_its_prefix_both_ways_and_the_rest_forwards() {
    let (task, batch) = start(Preset::SimVlm);
    let second_word = |changed: usize| {
        let text = batch.text().clone().map_ids(|_, at, id| if at == changed { 17 } else { id });
        let batch = batch.clone().with_text(text.with_visibility(Visibility::Prefix(vec![4; 6])).unwrap()).unwrap();
        values(fused(&task, &batch).streams.text.values().narrow(1, 1, 1))
    };
    assert!(distance(&second_word(99), &second_word(3)) > 1e-3 && distance(&second_word(99), &second_word(4)) == 0.0);
    assert!(task.specs().len() == 1 && task.objective::<PrefixLanguageConfig>().is_some());
}

#[test]
fn vilbert_has_a_cross_attention_for_each_stream_and_lxmert_shares_one() {
    for (preset, is_shared) in [(Preset::Vilbert, false), (Preset::Lxmert, true)] {
        let (task, batch) = start(preset);
        // In the last layer, only its own cross-attention leads to the picture's tokens.
        let reaches = reaches(&task, fused(&task, &batch).streams.vision.values());
        assert_eq!([reaches("layers.2.text_cross"), reaches("layers.2.vision_cross")], [is_shared, !is_shared]);
    }
    let (task, batch) = start(Preset::Vilbert);
    let without_picture =
        replace_parameters(task.clone(), |it| it.path.contains("poolers.0").then(|| it.values.zeros_like()));
    let [with, without] =
        [task, without_picture].map(|task| values(fused(&task, &batch).pooled).iter().any(|&it| it != 0.0));
    assert!(with && !without);
}

#[test]
fn albefs_teacher_is_a_moving_average_that_fills_the_queue_and_resumes() {
    let ((task, batch), scratch) = (start(Preset::Albef), tempfile::tempdir().unwrap());
    let all = |model: &AnyVlp| parameters(model, None).into_iter().flat_map(|it| values(it.values)).collect::<Vec<_>>();
    let begin = || {
        Trainer::new(task.clone(), TrainConfig::new(4).with_learning_rate(0.05)).unwrap().with_precision(Precision::F32)
    };
    let (mut trainer, mut average, mut embedded) = (begin(), all(task.model()), Vec::new());
    for _ in 0..3 {
        embedded.splice(
            0..0,
            values(Pass::new(trainer.model().teacher().unwrap(), &batch).embeddings().unwrap()[1].clone()),
        );
        trainer.step(&batch).unwrap();
        average.iter_mut().zip(all(trainer.model().model())).for_each(|(own, new)| *own = 0.995 * *own + 0.005 * new);
    }
    let teacher = all(trainer.model().teacher().unwrap());
    assert!(distance(&teacher, &average) < 1e-6 && distance(&teacher, &all(task.model())) > 1e-4);
    let [_, texts] = trainer.model().objective::<MomentumContrastiveConfig>().unwrap().queues();
    assert_close("the queue", &values(texts.narrow(0, 0, 18)), &embedded);

    let (checkpoint, mut resumed) = (scratch.path().join("checkpoint"), begin());
    trainer.save(&checkpoint, &()).and_then(|()| resumed.resume::<()>(&checkpoint)).unwrap();
    assert_eq!(resumed.step(&batch).unwrap().loss, trainer.step(&batch).unwrap().loss);
    trainer.model().save(scratch.path().join("model"), &Preprocessing::default()).unwrap();
    assert!(Registry::default().load(scratch.path().join("model"), &host()).unwrap().teacher().is_none());
}

#[test]
fn albefs_targets_move_from_the_truth_toward_the_teacher() {
    let ((task, batch), teacher) = (start(Preset::Albef), small(Preset::Albef, 16, 2, &host()));
    // Half of the way up its ramp.
    let task = replace_parameters(task, |it| it.path.ends_with("distillation.steps").then(|| it.values + 5000.0));
    let pass = Pass::new(task.model(), &batch).with_teacher(Some(Pass::new(teacher.model(), &batch)));
    let (head, own, taught) = (
        task.objective::<MomentumContrastiveConfig>().unwrap(),
        pass.embeddings().unwrap(),
        pass.teacher().embeddings().unwrap(),
    );
    let rows = |matrix: Tensor<2>| values(matrix.clone()).chunks(matrix.dims()[1]).map(Vec::from).collect::<Vec<_>>();
    let (pairs, mut expected) = (batch.true_pairs(), 0.0);
    for (asking, other) in [(0, 1), (1, 0)] {
        let candidates = [rows(taught[other].clone()), rows(head.queues()[other].clone())].concat();
        let softmax = |query: &Vec<f32>| {
            let dot = |a: &Vec<f32>, b: &Vec<f32>| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let weights: Vec<_> = candidates
                .iter()
                .map(|it| (dot(query, it) / (dot(query, query) * dot(it, it)).sqrt() / 0.07).exp())
                .collect();
            weights.iter().map(|it| it / weights.iter().sum::<f32>()).collect::<Vec<_>>()
        };
        for (row, (student, teacher)) in rows(own[asking].clone()).iter().zip(&rows(taught[asking].clone())).enumerate()
        {
            let truth = |at| f32::from(at < 6 && pairs.contains(row, at)) / pairs.in_row(row).count() as f32;
            let terms = softmax(student).into_iter().zip(softmax(teacher)).enumerate();
            expected -=
                terms.map(|(at, (student, teacher))| (0.8 * truth(at) + 0.2 * teacher) * student.ln()).sum::<f32>()
                    / 12.0;
        }
    }
    assert_close("the loss", &values(head.loss(&pass, &mut Rng::with_seed(0)).unwrap().mean.value()), &[expected]);

    let words = |pass: &Pass| {
        values(
            task.objective::<MaskedLanguageConfig>().unwrap().loss(pass, &mut Rng::with_seed(0)).unwrap().mean.value(),
        )
    };
    assert!(distance(&words(&pass), &words(&Pass::new(task.model(), &batch))) > 1e-3);
}

#[test]
fn vlmo_routes_by_modality_and_trains_in_stages() {
    let (task, batch) = start(Preset::Vlmo);
    let experts = |output: fn(&Pass) -> Tensor<2>, batch: &Batch| {
        let reaches = reaches(&task, output(&Pass::new(task.model(), batch)));
        ["0.attention", "0.vision", "0.text", "2.vision", "2.text", "2.joint"]
            .map(|it| u8::from(reaches(&format!("layers.{it}"))))
    };
    let texts = batch.clone().with_content(Content::Texts);
    assert_eq!(experts(|pass| pass.embeddings().unwrap()[0].clone(), &batch), [1, 1, 0, 1, 0, 0]);
    assert_eq!(experts(|pass| pass.embeddings().unwrap()[1].clone(), &batch), [1, 0, 1, 0, 1, 0]);
    assert_eq!(experts(|pass| pass.fused().unwrap().pooled, &batch), [1, 1, 1, 0, 0, 1]);
    assert_eq!(experts(|pass| pass.fused().unwrap().pooled, &texts), [1, 0, 1, 0, 1, 0]);

    // The stage on texts alone leaves what pictures have taught as it is.
    let frozen = [
        "model.vision",
        "model.fusion.*.attention",
        "model.fusion.*.vision",
        "model.fusion.fusion.modalities",
        "model.fusion.fusion.output_norm",
    ];
    let mut trainer =
        Trainer::new(task.clone(), TrainConfig::new(2).with_freeze(frozen.map(String::from).into())).unwrap();
    let trained = trainer.fit(std::iter::repeat_with(|| Ok(texts.clone()))).unwrap();
    let [before, after] =
        [task.valid(), trained].map(|it| Pass::new(it.model(), &batch).embeddings().unwrap().map(values));
    assert!(before[0] == after[0] && before[1] != after[1]);
}
