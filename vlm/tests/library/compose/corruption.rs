//! What each objective shows the model, and which pairs it takes for false.

use std::sync::{Arc, Mutex};

use vlm::compose::*;
use vlm::core::parameters;

use super::zoo::{self, MASK};
use crate::reference::values;

/// An encoder that notes what it is given.
#[derive(Module, Debug)]
struct Spy<P> {
    part: P,
    #[module(skip)]
    notes: Arc<Mutex<Notes>>,
}

#[derive(Debug, Default)]
struct Notes {
    texts: Vec<Text>,
    visuals: Vec<(Visual, Option<Selection>)>,
}

impl TextEncoder for Spy<AnyText> {
    fn width(&self) -> usize {
        self.part.width()
    }

    fn token_embeddings(&self) -> Tensor<2> {
        self.part.token_embeddings()
    }

    fn encode(&self, text: &Text) -> Result<Tokens> {
        self.notes.lock().unwrap().texts.push(text.clone());
        self.part.encode(text)
    }
}

impl VisionEncoder for Spy<AnyVision> {
    fn profile(&self) -> VisionProfile {
        self.part.profile()
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        self.notes.lock().unwrap().visuals.push((input.clone(), hide.cloned()));
        self.part.encode(input, hide)
    }

    fn codes(&self, input: &Visual) -> Result<Tensor<2, burn::tensor::Int>> {
        self.part.codes(input)
    }
}

fn watch(extractor: &str, fusion: &str, objectives: &[&str], batch: &Batch) -> Notes {
    let ((vision, text, fusion), notes) =
        (zoo::model(extractor, fusion, 0).into_parts(), Arc::<Mutex<Notes>>::default());
    let model = Vlp::new(Spy { part: vision, notes: notes.clone() }, Spy { part: text, notes: notes.clone() }, fusion);
    zoo::task(model.unwrap(), objectives).unwrap().losses(batch, &mut Rng::with_seed(0)).unwrap();
    std::mem::take(&mut notes.lock().unwrap())
}

fn many(extractor: &str, sets: u64) -> Batch {
    zoo::batch(&(0..sets).flat_map(|seed| zoo::samples(extractor, seed)).collect::<Vec<_>>())
}

#[test]
fn objectives_share_the_clean_encodings() {
    let notes =
        watch("patch", "hybrid", &["softmax", "hard-negatives", "alignment", "answers", "mlm"], &many("patch", 1));
    assert_eq!((notes.visuals.len(), notes.texts.len()), (1, 2));
}

#[test]
fn mlm_corrupts_words_and_tags_before_the_encoder_and_never_a_marker() {
    let batch = many("patch", 150);
    let notes = watch("patch", "tagged", &["mlm"], &batch);
    for (original, seen) in [batch.text(), batch.tags().unwrap()].into_iter().zip(&notes.texts) {
        let changed: Vec<_> =
            original.real().iter().filter(|&(row, at)| seen.row(row)[at] != original.row(row)[at]).collect();
        assert!(changed.iter().all(|&(row, at)| original.words().contains(row, at)));
        // Each text of n words has 0.15n chosen, and one more if that came to none.
        let counts =
            (0..batch.size()).map(|row| original.words().in_row(row).count() as f32).filter(|&count| count > 0.0);
        let chosen: f32 = counts.map(|count| 0.15 * count + 0.85f32.powf(count)).sum();
        let masked = changed.iter().filter(|&&(row, at)| seen.row(row)[at] == MASK).count() as f32;
        let [masked, random] = [masked, changed.len() as f32 - masked].map(|count| count / chosen);
        assert!((masked - 0.81).abs() < 0.06 && (random - 0.085).abs() < 0.04, "{masked} {random}");
    }
}

#[test]
fn a_prediction_stays_when_the_masked_word_or_region_changes() {
    let task = zoo::task(zoo::model("region", "tagged", 0), &["mlm", "regression"]).unwrap();
    let mut samples = zoo::samples("region", 0);
    let predict = |samples: &[Sample]| {
        let batch = zoo::batch(samples);
        let (pass, first) =
            (Pass::new(task.model(), &batch), |dims, at| Selection::from_fn(dims, |row, own| (row, own) == (0, at)));
        let word = task.objective::<MaskedLanguageConfig>().unwrap().logits(&pass, &first(batch.text().dims(), 1));
        let region = task.objective::<MaskedVisionConfig>().unwrap().predict(&pass, &first([4, 4], 0));
        [word, region].map(|prediction| values(prediction.unwrap().unwrap()))
    };
    let before = predict(&samples);
    samples[0].text.ids[1] = 0;
    let with_other_word = predict(&samples);
    assert!(with_other_word[0] == before[0] && with_other_word[1] != before[1]);

    // A tag would name the region.
    let VisualSample::Regions(regions) = &mut samples[0].visual else { unreachable!() };
    regions.features[..5].fill(9.0);
    samples[0].tags.as_mut().unwrap().ids[1] = 0;
    let with_other_region = predict(&samples);
    assert!(with_other_region[0] != with_other_word[0] && with_other_region[1] == with_other_word[1]);
}

#[test]
fn prefixes_leave_a_target_and_captions_get_the_start_marker_alone() {
    let batch = many("patch", 20);
    let notes = watch("patch", "single", &["prefix", "captioning"], &batch);
    let Visibility::Prefix(prefixes) = notes.texts[0].visibility() else { panic!("{:?}", notes.texts[0]) };
    assert!(prefixes.iter().enumerate().all(|(row, prefix)| (1..batch.text().row(row).len()).contains(prefix)));
    assert!((1..6).all(|prefix| prefixes.contains(&prefix)));
    assert_eq!(*notes.texts[1].visibility(), Visibility::Prefix(vec![1; 80]));
}

#[test]
fn cells_with_one_code_are_hidden_together() {
    let batch = many("dictionary", 5);
    let hidden = watch("dictionary", "single", &["codes"], &batch).visuals.pop().unwrap().1.unwrap();
    let codes: Vec<i64> =
        zoo::model("dictionary", "single", 0).visual_codes(batch.visual()).unwrap().into_data().iter().collect();
    for (row, codes) in codes.chunks(6).enumerate() {
        let chosen: Vec<_> = hidden.in_row(row).map(|at| codes[at]).collect();
        assert!(!chosen.is_empty() && (0..6).all(|at| hidden.contains(row, at) == chosen.contains(&codes[at])));
    }
    assert!(hidden.count() > 20 && hidden.count() < 120);
}

#[test]
fn frames_are_shuffled_within_their_clip() {
    let batch = many("pooled-video", 3);
    let (shuffled, _) = watch("pooled-video", "single", &["frame-order"], &batch).visuals.remove(0);
    let [(before, real), (after, _)] = [batch.visual(), &shuffled].map(|visual| visual.frames().unwrap());
    let [before, after] = [before, after].map(|clips| values(clips.flatten::<3>(2, 4).narrow(2, 0, 1)));
    assert_ne!(before, after);
    for clip in 0..batch.size() {
        let [before, after] = [&before, &after].map(|firsts| {
            real.in_row(clip).map(|at| firsts[clip * 4 + at].to_bits()).collect::<std::collections::BTreeSet<_>>()
        });
        assert_eq!(before, after);
    }
}

#[test]
fn a_slot_gets_the_frame_that_its_label_names() {
    let ((vision, text, fusion), notes) =
        (zoo::model("pooled-video", "single", 0).into_parts(), Arc::<Mutex<Notes>>::default());
    let task = zoo::task(Vlp::new(Spy { part: vision, notes: notes.clone() }, text, fusion).unwrap(), &["frame-order"])
        .unwrap();
    let (batch, slots) = (many("pooled-video", 1), Selection::from_fn([4, 4], |clip, slot| clip == 3 && slot > 0));
    task.objective::<FrameOrderConfig>()
        .unwrap()
        .loss_at(&Pass::new(task.model(), &batch), &slots, &[2, 3, 1])
        .unwrap();
    let frame = |visual: &Visual, at: usize| values(visual.frames().unwrap().0.slice([3..4, at..at + 1]));
    let shuffled = &notes.lock().unwrap().visuals[0].0;
    assert_eq!(
        [0, 1, 2, 3].map(|slot| frame(shuffled, slot)),
        [0, 2, 3, 1].map(|source| frame(batch.visual(), source))
    );
}

#[test]
fn padding_that_an_encoder_reads_is_no_target() {
    let mut filled = TokenIds::between(0, [5, 6], 1);
    filled.ids.resize(9, 1);
    let batch = with_ids(&[1]).with_text(TokenIds::stack([&filled]).unwrap()).unwrap();
    let task = zoo::task(zoo::model("patch", "single", 0), &["captioning", "prefix"]).unwrap();
    for seed in 0..10 {
        let losses = task.losses(&batch, &mut Rng::with_seed(seed)).unwrap();
        assert!(losses.terms()[0].loss.mean.count == 3 && (1..=3).contains(&losses.terms()[1].loss.mean.count));
    }
}

fn with_ids(ids: &[u64]) -> Batch {
    zoo::batch(&zoo::samples("patch", 0)[..ids.len()]).with_picture_ids(ids.into()).unwrap()
}

#[test]
fn a_true_pair_is_never_a_negative() {
    let rng = &mut Rng::with_seed(0);
    for (ids, expected) in [(&[7, 7, 7][..], [0, 0]), (&[7], [0, 0]), (&[7, 7, 9], [3, 6])] {
        let (true_pairs, logits) = (with_ids(ids).true_pairs(), [1e4, 1e4, -1e4, 1e4, 1e4, -1e4, -1e4, -1e4, 1e4]);
        for _ in 0..20 {
            let negatives =
                [sampling::random_negatives(&true_pairs, rng), sampling::hard_negatives(&true_pairs, &logits, rng)];
            assert_eq!(negatives.each_ref().map(Vec::len), expected);
            assert!(negatives.concat().iter().all(|&(picture, text)| ids[picture] != ids[text]));
        }
    }

    // Without ids, equal pictures and equal texts are recognised, also in a chain.
    let mut samples = zoo::samples("patch", 0);
    (samples[1].visual, samples[2].text) = (samples[0].visual.clone(), samples[1].text.clone());
    let off_diagonal: Vec<_> =
        zoo::batch(&samples).true_pairs().iter().filter(|(picture, text)| picture != text).collect();
    assert_eq!(off_diagonal, [(0, 1), (0, 2), (1, 0), (1, 2), (2, 1)]);
}

#[test]
fn hard_negatives_are_drawn_from_the_softmax() {
    let (true_pairs, rng) = (with_ids(&[1, 2, 3]).true_pairs(), &mut Rng::with_seed(0));
    let logits = [9.0, 0.0, 3f32.ln(), 0.0, 9.0, 0.0, 0.0, 0.0, 9.0];
    let third = (0..4000).filter(|_| sampling::hard_negatives(&true_pairs, &logits, rng)[1] == (0, 2)).count();
    assert!((2900..3100).contains(&third), "{third}");
}

#[test]
fn with_no_negative_or_nothing_to_mask_the_loss_and_gradients_are_zero() {
    let mut wordless = zoo::samples("region", 0).swap_remove(2);
    (wordless.text, wordless.tags) = (TokenIds::between(0, [], 1), Some(TokenIds::between(0, [], 1)));
    let pairwise = ["random-negatives", "hard-negatives", "softmax", "alignment"];
    for (extractor, objectives, batch) in [
        ("patch", &pairwise[..], with_ids(&[7, 7, 7])),
        ("patch", &pairwise[..], with_ids(&[7])),
        ("region", &["mlm", "regression", "soft-labels", "alignment"][..], zoo::batch(&[wordless])),
    ] {
        let task = zoo::task(zoo::model(extractor, "tagged", 0), objectives).unwrap();
        let total = task.losses(&batch, &mut Rng::with_seed(0)).unwrap().total();
        assert_eq!(values(total.clone()), [0.0]);
        let mut gradients = parameters(&task, Some(&total.backward())).into_iter().filter_map(|it| it.gradient);
        assert!(gradients.all(|gradient| values(gradient).iter().all(|&value| value == 0.0)));
        assert_eq!(Trainer::new(task, TrainConfig::new(1)).unwrap().step(&batch).unwrap().gradient_norm, 0.0);
    }
}

#[test]
fn a_two_word_caption_always_has_a_masked_word() {
    let task = zoo::task(zoo::model("patch", "single", 0), &["mlm"]).unwrap();
    let batch = with_ids(&[1]).with_text(TokenIds::stack([&TokenIds::between(0, [5, 6], 1)]).unwrap()).unwrap();
    for seed in 0..20 {
        let Mean { sum, count } = task.losses(&batch, &mut Rng::with_seed(seed)).unwrap().terms()[0].loss.mean.clone();
        assert!(count >= 1 && sum.into_scalar::<f32>().is_normal());
    }
}
