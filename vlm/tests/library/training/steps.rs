use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;
use vlm::compose::*;
use vlm::core::{Training, parameters};
use vlm_conformance::zoo;

use super::weights;
use crate::common::*;
use crate::reference::{assert_close, values};

fn trainer<M: Trainable>(model: M, config: TrainConfig) -> Trainer<'static, M> {
    Trainer::new(model, config).unwrap().with_precision(Precision::F32)
}

#[test]
fn twenty_contrastive_steps_follow_pytorch() {
    let reference: BTreeMap<String, Vec<f32>> = vlm::data::files::read_json(&fixture("training.json")).unwrap();
    assert_eq!(reference.len(), 2);
    for (name, losses) in reference {
        let embedder = load(&name);
        let (network, size) =
            (embedder.pretrained().network(), embedder.pretrained().image_processor().unwrap().size().unwrap());
        let texts: BTreeSet<_> = expected(&name).texts.into_iter().map(|text| text.ids).collect();
        let sample = |(number, ids): (usize, &Vec<u32>)| {
            let side = size.width as usize;
            let pixels = Pixels::from_fn(size, |channel, y, x| {
                (((channel * side + y) * side + x) * (number + 2) % 23) as f32 / 11.0 - 1.0
            });
            Sample::new(pixels, TokenIds::between(ids[0], ids[1..ids.len() - 1].to_vec(), ids[ids.len() - 1]))
        };
        let samples: Vec<_> = texts.iter().enumerate().map(sample).collect();
        let task = Task::new(network.clone().into_vlp().unwrap(), &mut zoo::init(0));
        let task = task.with(1.0, ContrastiveConfig::resuming(network.similarity().unwrap())).unwrap();
        let mut trainer = trainer(task, TrainConfig::new(20).with_learning_rate(2e-3).with_weight_decay(0.1));
        let mut step = |step| {
            trainer.step(&Sample::stack(samples.iter().cycle().skip(step).take(4), &host()).unwrap()).unwrap().loss
        };
        let ours: Vec<f32> = (0..20).map(&mut step).collect();
        assert!(distance(&ours, &losses) < 1e-3, "{name}: {ours:?} is not {losses:?}");
    }
}

fn with_dropout(objectives: &[&str]) -> Task<AnyVlp> {
    let (init, mut layers) = (&mut zoo::init(0), zoo::layers(8, 2));
    layers.block.dropout = Some(0.3);
    let vision = AnyVision::new(PatchEncoderConfig::new(8, 4, layers.clone()).init(init).unwrap());
    let text = AnyText::new(TextTransformerConfig::new(zoo::VOCABULARY, 9, layers).init(init).unwrap());
    let fusion = zoo::fusion("hybrid", Widths::of(&vision, &text), init).unwrap();
    zoo::task(Vlp::new(vision, text, fusion).unwrap(), objectives).unwrap()
}

#[test]
fn a_divided_or_recomputed_step_has_the_whole_batchs_gradients_under_dropout() {
    let mut samples = [zoo::samples("patch", 0), zoo::samples("patch", 1)].concat();
    // A true pair across two parts.
    samples[7].visual = samples[0].visual.clone();
    for objectives in [&["softmax"][..], &["sigmoid", "captioning", "answers"], &["captioning"]] {
        let task = with_dropout(objectives);
        let step = |size: usize, seed, recompute| {
            let (batches, mut training) =
                (samples.chunks(size).map(zoo::batch).collect::<Vec<_>>(), Training::default());
            training.recompute = recompute;
            let (terms, mut sums) =
                training.with_dropout_seed(seed).run(|| task.gradients(&batches, &mut Rng::with_seed(0))).unwrap();
            let gradients = parameters(&task, None).into_iter().filter_map(|it| sums.remove(it.id));
            terms.iter().map(|term| term.loss.mean.value()).chain(gradients).flat_map(values).collect::<Vec<_>>()
        };
        let whole = step(8, Some(5), false);
        for (size, recompute) in [(2, false), (5, false), (8, true), (3, true)] {
            let apart = distance(&step(size, Some(5), recompute), &whole);
            assert!(
                apart < 2e-5 * whole.iter().fold(1.0, |most, it| it.abs().max(most)),
                "{objectives:?} by {size}: {apart}"
            );
        }
        assert!([None, Some(6)].into_iter().all(|seed| distance(&step(8, seed, false), &whole) > 0.01));
    }
}

#[test]
fn four_steps_a_restart_and_six_equal_ten() {
    let (folder, batches) = (TempDir::new().unwrap(), [0, 1, 2].map(|seed| zoo::batch(&zoo::samples("patch", seed))));
    let path = folder.path().join("checkpoint");
    let config = TrainConfig::new(10).with_learning_rate(0.01).with_freeze(vec!["model.text.words".into()]);
    let new = |seed, config: &TrainConfig| {
        let task = zoo::task(zoo::model("dictionary", "hybrid", seed), &["mlm", "hard-negatives", "softmax"]).unwrap();
        Trainer::new(task.with_mixing(Mixing::Sampled), config.clone()).unwrap()
    };
    let advance = |trainer: &mut Trainer<_>, to| {
        (trainer.done()..to).for_each(|step| drop(trainer.step(&batches[step % 3]).unwrap()))
    };
    let (mut straight, mut first, mut second) =
        (new(0, &config), new(0, &config), new(0, &config).with_threads(3).unwrap());
    advance(&mut straight, 10);
    advance(&mut first, 4);
    first.save(&path, &"mine").unwrap();
    assert_eq!(second.resume::<String>(&path).unwrap(), "mine");
    advance(&mut second, 10);
    assert_eq!(weights(second.model()), weights(straight.model()));

    assert_mentions(new(2, &config).resume::<String>(&path), &["other weights"]);
    assert_mentions(new(0, &config.clone().with_warm_up(0.5)).resume::<String>(&path), &["another `warm_up`"]);
    let whole = std::fs::read(&path).unwrap();
    let version = whole.windows(17).position(|it| it == b"vlm_checkpoint\":\"").unwrap() + 17;
    for (at, mention) in [(whole.len() - 2, "damaged"), (version, "later version"), (3, "damaged")] {
        let mut bytes = whole.clone();
        bytes[at] += 1;
        std::fs::write(&path, bytes).unwrap();
        assert_mentions(second.resume::<String>(&path), &["checkpoint", mention]);
    }
    assert_eq!(weights(second.model()), weights(straight.model()));
}

#[test]
fn sampled_objectives_come_one_to_a_step_by_their_weights() {
    let task =
        zoo::task(zoo::model("patch", "cross", 0), &["mlm"]).unwrap().with(3.0, CaptioningConfig::new()).unwrap();
    let (mut trainer, batch) =
        (trainer(task.with_mixing(Mixing::Sampled), TrainConfig::new(200)), zoo::batch(&zoo::samples("patch", 0)));
    let reports: Vec<_> = (0..200).map(|_| trainer.step(&batch).unwrap().report).collect();
    assert!(reports.iter().all(|it| it.get("captioning").is_some() != it.get("masked-language").is_some()));
    assert!((130..170).contains(&reports.iter().filter(|it| it.get("captioning").is_some()).count()));
    assert_eq!(trainer.evaluate::<vlm::Error>([Ok(batch)]).unwrap().iter().count(), 4);
}

/// How far each parameter is from where it began, with adapters merged.
fn moves(config: TrainConfig) -> BTreeMap<String, Vec<f32>> {
    let (task, batch) =
        (zoo::task(zoo::model("patch", "cross", 0), &["answers"]).unwrap(), zoo::batch(&zoo::samples("patch", 0)));
    let trained =
        trainer(task.clone(), config.clone()).fit(vec![batch; config.steps].into_iter().map(Ok)).unwrap().materialize();
    let pairs = parameters(&task, None).into_iter().zip(parameters(&trained, None));
    pairs
        .map(|(before, after)| (after.path, values(after.values - before.values)))
        .filter(|(_, it)| it.iter().any(|&it| it != 0.0))
        .collect()
}

#[test]
fn patterns_freeze_parameters_and_give_them_their_own_rates() {
    let groups = [("model.fusion", 0.5), ("*.fusion.*.up", 0.25)]
        .map(|(pattern, rate)| Group::new(pattern.into()).with_learning_rate(Some(rate)));
    let config = TrainConfig::new(1).with_learning_rate(0.125).with_weight_decay(0.0).with_warm_up(0.0);
    let moved = moves(
        config.clone().with_freeze(vec!["model.vision".into(), "model.text.*.norm".into()]).with_groups(groups.into()),
    );
    assert!(
        moved.keys().all(
            |path| !(path.starts_with("model.vision") || path.starts_with("model.text") && path.contains(".norm."))
        )
    );
    let rates = [
        ("model.text.words", 0.125),
        ("model.fusion.inlets.vision.weight", 0.5),
        ("model.fusion.transformer.blocks.0.feed_forward.sublayer.up.bias", 0.25),
    ];
    for (path, rate) in rates {
        // Adam's first step is its rate, in each gradient's direction.
        assert_close(path, &[moved[path].iter().fold(0.0, |most, it| it.abs().max(most))], &[rate]);
    }
    let slip = Trainer::new(with_dropout(&["mlm"]), config.with_freeze(vec!["model.vis".into()])).map(drop);
    assert_mentions(slip, &["`freeze`", "fits no parameter", "model.vision"]);
}

#[test]
fn lora_changes_its_targets_by_a_low_rank_and_trains_only_heads_beside() {
    let lora = LoraConfig::new(1)
        .with_targets(vec!["model.vision.*.value".into()])
        .with_also_train(vec!["model.fusion.inlets".into()]);
    let config = TrainConfig::new(3).with_learning_rate(0.1).with_lora(Some(lora));
    let (mut moved, again) = (moves(config.clone()), moves(config));
    assert_eq!(moved, again);
    let change = moved.remove("model.vision.transformer.blocks.0.attention.sublayer.value.weight").unwrap();
    assert!(
        change[0].abs() > 1e-4
            && (1..6).all(|at| (change[0] * change[7 * at] - change[at] * change[6 * at]).abs() < 1e-6)
    );
    let (heads, rest): (Vec<_>, Vec<_>) = moved.keys().partition(|path| path.starts_with("objectives"));
    assert!(
        heads.len() == 6 && rest.len() == 4 && rest.iter().all(|path| path.contains("inlets")),
        "{heads:?} {rest:?}"
    );
}

/// Counts the pictures that it encodes.
#[derive(Module, Debug)]
struct Counting {
    inner: AnyVision,
    #[module(skip)]
    count: Arc<AtomicUsize>,
}

impl VisionEncoder for Counting {
    fn profile(&self) -> VisionProfile {
        self.inner.profile()
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        self.count.fetch_add(input.batch_size(), Ordering::Relaxed);
        self.inner.encode(input, hide)
    }
}

#[test]
fn a_frozen_encoder_runs_once_on_each_picture_and_training_goes_the_same() {
    let (folder, samples) = (TempDir::new().unwrap(), [zoo::samples("patch", 0), zoo::samples("patch", 1)].concat());
    let train = |frozen: &[&str], bytes: Option<u64>| {
        let ((inner, text, fusion), count) =
            (zoo::model("patch", "hybrid", 0).into_parts(), Arc::<AtomicUsize>::default());
        let task = zoo::task(
            Vlp::new(Counting { inner, count: count.clone() }, text, fusion).unwrap(),
            &["softmax", "mlm", "random-negatives"],
        );
        let trainer =
            trainer(task.unwrap(), TrainConfig::new(6).with_freeze(frozen.iter().map(|&it| it.into()).collect()));
        let mut trainer =
            bytes.into_iter().fold(trainer, |it, bytes| it.with_frozen_outputs(folder.path(), bytes).unwrap());
        let losses: Vec<_> =
            shuffled(&samples, 4, 0, &host()).take(6).map(|it| trainer.step(&it.unwrap()).unwrap().loss).collect();
        (weights(trainer.model()), count.load(Ordering::Relaxed), losses)
    };
    let both = ["model.vision", "model.text"];
    let [plain, kept, full] = [None, Some(1 << 20), Some(600)].map(|bytes| train(&both, bytes));
    assert!(plain.1 == 24 && kept.1 == 8 && (9..24).contains(&full.1), "{} {} {}", plain.1, kept.1, full.1);
    assert!(kept.0 == full.0);
    // Sums come in another order, and Adam makes whole steps of the rounding errors that are all a key's bias gets.
    assert_close("the losses", &kept.2, &plain.2);
    assert_eq!(train(&["model.vision.inner.transformer"], Some(1 << 20)).1, 24);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn texts_alone_read_no_picture_and_pictures_alone_teach_only_masked_vision() {
    let task = zoo::task(zoo::model("patch", "single", 0), &["softmax", "mlm", "regression"]).unwrap();
    let [own, other] = [0, 1].map(|seed| zoo::batch(&zoo::samples("patch", seed)));
    let report = |batch: &Batch, content| evaluate(&task, [Ok(batch.clone().with_content(content))]).unwrap();
    let names = |content| {
        report(&own, content).iter().map(|(name, _)| name.to_owned()).filter(|it| !it.contains('.')).collect::<Vec<_>>()
    };
    assert_eq!([names(Content::Texts), names(Content::Pictures)], [["masked-language"], ["masked-vision"]]);
    assert_eq!(
        report(&own, Content::Texts),
        report(&own.clone().with_visual(other.visual().clone()).unwrap(), Content::Texts)
    );
    assert_mentions(with_dropout(&["softmax"]).check_takes(Content::Texts), &["masked-language"]);
}
