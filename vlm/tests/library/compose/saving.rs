use serde_json::{Value, json};
use vlm::burn::module::Lora;
use vlm::burn::tensor::{Bool, Int};
use vlm::compose::*;

use super::zoo;
use crate::common::*;
use crate::reference::{assert_close, values};

fn report(task: &Task<AnyVlp>, extractor: &str) -> Vec<f32> {
    let report = evaluate(task, [Ok(zoo::batch(&zoo::samples(extractor, 5)))]).unwrap();
    report.iter().map(|(_, mean)| mean as f32).collect()
}

fn trained(extractor: &str, fusion: &str) -> Task<AnyVlp> {
    let (task, samples) = (zoo::full_task(zoo::model(extractor, fusion, 0)), zoo::samples(extractor, 0));
    Trainer::new(task, TrainConfig::new(2)).unwrap().fit(shuffled(&samples, 4, 0, &Device::flex())).unwrap()
}

#[test]
fn every_part_and_head_comes_back_and_trains_on() {
    for (extractor, fusion) in zoo::EXTRACTORS.into_iter().zip(zoo::FUSIONS.into_iter().rev().cycle()) {
        let (task, folder) = (trained(extractor, fusion), tempfile::tempdir().unwrap());
        task.save(folder.path(), &Preprocessing::default()).unwrap();
        let loaded = Registry::default().load(folder.path(), &Device::flex().autodiff()).unwrap();
        assert_eq!(report(&loaded, extractor), report(&task, extractor), "{extractor} × {fusion}");
        assert_eq!(loaded.specs(), task.specs());
        vlm::check::gradients(&loaded, &zoo::samples(extractor, 0)).unwrap();
    }
}

#[test]
fn preprocessing_travels_with_the_weights() {
    let (device, texts) = (Device::flex(), vlm::data::files::read_json::<Vec<String>>(&fixture("texts.json")).unwrap());
    for (vision, text) in
        [("resnet", "bert"), ("dinov2", "bert-early"), ("clip", "clip"), ("vit", "siglip"), ("siglip", "siglip2")]
    {
        let (vision, images) = AnyVision::pretrained(fixture(vision), &device).unwrap();
        let (text, tokenizer) = TextTransformer::pretrained(fixture(text), &device).unwrap();
        let fusion = zoo::fusion("cross", Widths::of(&vision, &text), &mut Init::new(&device, 0)).unwrap();
        let (model, folder) = (Vlp::new(vision, AnyText::new(text), fusion).unwrap(), tempfile::tempdir().unwrap());
        let preprocessing = Preprocessing::new(Some(images), Some(tokenizer));
        model.save(folder.path(), &preprocessing).unwrap();
        let (loaded, reloaded) =
            (Registry::default().load(folder.path(), &device).unwrap(), Preprocessing::load(folder.path()).unwrap());
        assert_eq!(
            pooled(loaded.model(), &reloaded, &texts),
            pooled(&pack(model, vlm::Precision::F32), &preprocessing, &texts)
        );
    }
}

fn pooled(
    model: &AnyVlp,
    Preprocessing { images, texts: tokenizer, .. }: &Preprocessing,
    texts: &[String],
) -> Vec<f32> {
    let pixels = images.as_ref().unwrap().prepare(&picture("448x224.png").into()).unwrap();
    let (boxes, features) = (vec![[0.1, 0.2, 0.6, 0.9], [0.5, 0.0, 1.0, 0.4]], pixels.values()[..10].into());
    let visual = match model.profile().vision.takes {
        VisualKind::Frames => VisualSample::Frames(vec![pixels; 2]),
        VisualKind::Regions => Regions { width: 5, features, boxes }.into(),
        VisualKind::Boxed => VisualSample::Boxed(pixels, boxes),
        _ => pixels.into(),
    };
    let ids = texts.iter().map(|text| tokenizer.as_ref().unwrap().prepare(text).unwrap());
    let samples: Vec<_> = ids.map(|ids| Sample::new(visual.clone(), ids.clone()).with_tags(ids)).collect();
    values(model.forward(&zoo::batch(&samples)).unwrap().pooled)
}

/// The folders in `tests/stored` were written by the first version of their format, and are never rewritten.
#[test]
fn a_model_in_format_1_opens_with_its_numbers() {
    for name in ["dense-video", "roi", "region"] {
        let folder = in_crate("tests/stored/format-1").join(name);
        let (task, preprocessing) =
            (Registry::default().load(&folder, &Device::flex()).unwrap(), Preprocessing::load(&folder).unwrap());
        let expected: Vec<f32> = vlm::data::files::read_json(&folder.join("pooled.json")).unwrap();
        assert_close(name, &pooled(task.model(), &preprocessing, &["Two cats".into()]), &expected);
    }
}

#[test]
fn a_model_saves_alone_with_lora_merged_but_not_rounded() {
    let (folder, batch) = (tempfile::tempdir().unwrap(), zoo::batch(&zoo::samples("patch", 0)));
    let adapted = zoo::task(zoo::model("patch", "single", 0).apply_lora(Lora::new(2, 4.0)), &["mlm"]).unwrap();
    let mut trainer = Trainer::new(adapted, TrainConfig::new(1).with_learning_rate(0.1)).unwrap();
    let model = trainer.fit([Ok(batch.clone())]).unwrap().into_model().valid();
    assert_mentions(
        pack(model.clone(), vlm::Precision::Bf16).save(folder.path(), &Preprocessing::default()),
        &["rounded"],
    );
    let unpacked = pack(model.clone(), vlm::Precision::Bf16).freeze();
    assert_mentions(pack(unpacked, vlm::Precision::F32).save(folder.path(), &Preprocessing::default()), &["rounded"]);
    model.save(folder.path(), &Preprocessing::default()).unwrap();
    assert_mentions(model.save(folder.path(), &Preprocessing::default()), &["is not empty"]);

    let loaded = Registry::default().load(folder.path(), &Device::flex()).unwrap();
    let pooled = |model: &AnyVlp| values(model.forward(&batch).unwrap().pooled);
    assert!(loaded.specs().is_empty() && pooled(&model) != pooled(&zoo::model("patch", "single", 0)));
    assert_close("pooled", &pooled(loaded.model()), &pooled(&model));
}

#[derive(burn::config::Config, Debug)]
struct CountsConfig {
    #[config(default = 0)]
    unused: u8,
}

#[derive(Module, Debug)]
struct Counts {
    counts: Param<Tensor<1, Int>>,
    seen: Param<Tensor<2, Bool>>,
    /// Its parameters have the names that early BERT checkpoints use.
    norms: [burn::nn::LayerNorm; 2],
    constant: Param<Tensor<1>>,
}

impl PartConfig for CountsConfig {
    const KIND: &'static str = "counts";
}

impl ObjectiveConfig for CountsConfig {
    type Objective = Counts;

    fn init(&self, _: &Profile, init: &mut Init) -> Result<Counts> {
        let random = init.random([6], 1e6).val().without_autodiff();
        let norm = burn::nn::LayerNormConfig::new(2).init(&random.device());
        let (counts, seen) = (random.clone().int(), random.reshape([2, 3]).greater_scalar(0.0));
        Ok(Counts {
            norms: [norm.clone(), norm],
            constant: init.constant([2], 1.0).no_grad(),
            counts: Param::initialized(Default::default(), counts),
            seen: Param::initialized(Default::default(), seen),
        })
    }
}

impl Objective for Counts {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        Ok(Mean::empty(&pass.device()).into())
    }
}

#[test]
fn a_kind_of_your_own_needs_registering_and_may_hold_integers_and_burns_own_layers() {
    let folder = tempfile::tempdir().unwrap();
    let task = zoo::task(zoo::model("patch", "dual", 0), &[]).unwrap().with(1.0, CountsConfig::new()).unwrap();
    task.save(folder.path(), &Preprocessing::default()).unwrap();
    assert_mentions(
        Registry::default().load(folder.path(), &Device::flex()),
        &["config.json", "\"counts\"", "`Registry`"],
    );
    let loaded = Registry::default().with_objective::<CountsConfig>().load(folder.path(), &Device::flex()).unwrap();
    let [before, after] = [&task, &loaded].map(|task| task.objective::<CountsConfig>().unwrap());
    let state = |it: &Counts| [values(it.counts.val().float()), values(it.seen.val().float())];
    assert_eq!(state(before), state(after));
    let trainable = vlm::core::parameters(&after.clone().train(), None).into_iter().map(|it| it.is_trainable);
    assert_eq!(trainable.collect::<Vec<_>>(), [true, true, true, true, false]);
}

/// The JSON pointer of every number, flag and name.
fn leaves(value: &Value, pointer: String) -> Vec<String> {
    match value {
        Value::Object(map) => map.iter().flat_map(|(key, value)| leaves(value, format!("{pointer}/{key}"))).collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(at, value)| leaves(value, format!("{pointer}/{at}"))).collect()
        }
        _ => vec![pointer],
    }
}

#[test]
fn a_damaged_config_is_an_error_that_names_a_file_and_never_a_panic() {
    for extractor in ["dense-video", "roi"] {
        let copy = copy_of(&format!("../stored/format-1/{extractor}"));
        let original: Value = vlm::data::files::read_json(&copy.path().join("config.json")).unwrap();
        let batch = zoo::batch(&zoo::samples(extractor, 0));
        for (pointer, wrong) in leaves(&original, String::new())
            .iter()
            .flat_map(|it| [json!(0), json!(u64::MAX), json!(1 << 24), json!("x")].map(|wrong| (it, wrong)))
        {
            edit_config(copy.path(), |config| {
                *config = original.clone();
                *config.pointer_mut(pointer).unwrap() = wrong.clone();
            });
            match Registry::default().load(copy.path(), &Device::flex()) {
                Ok(task) => drop(task.model().forward(&batch)),
                Err(error) => {
                    assert!(error.to_string().contains(copy.path().to_str().unwrap()), "{pointer} = {wrong}: {error}")
                }
            }
        }
        edit_config(copy.path(), |config| *config = json!({"model_type": "vlp", "vlm_format": 2}));
        assert_mentions(Registry::default().load(copy.path(), &Device::flex()), &["format 2", "upgrade"]);
    }
}
