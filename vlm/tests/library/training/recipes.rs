use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use tempfile::TempDir;
use vlm::compose::*;
use vlm::models::{LessonSettings, ModelFiles, Multimodal};
use vlm::recipe::{Event, Example, Outcome, Recipe, Source, Words};

use super::{write, write_pictures};
use crate::common::*;
use crate::reference::{assert_close, values};

const CAPTIONS: [&str; 4] = ["a cat", "a dog on a sofa", "the red photo", "two"];
const PAIRS: &str =
    "[[data]]\nformat = 'csv'\npath = 'pairs.csv'\n[[validation]]\nformat = 'csv'\npath = 'pairs.csv'\n";

/// Four captioned pictures.
fn data() -> TempDir {
    let folder = TempDir::new().unwrap();
    write_pictures(folder.path(), &["0.png", "1.png", "2.png", "3.png"]);
    write(
        folder.path(),
        "pairs.csv",
        CAPTIONS.iter().enumerate().map(|(at, it)| format!("{at}.png,{it}\n")).collect::<String>(),
    );
    folder
}

/// `@` stands for the fixtures' folder.
fn recipe(folder: &Path, text: &str) -> vlm::Result<Recipe> {
    Recipe::read(write(folder, "recipe.toml", text.replace('@', &fixture("").to_string_lossy())))
}

fn train(folder: &Path, out: &str, text: &str) -> vlm::Result<Outcome> {
    let recipe = recipe(folder, text)?;
    recipe.train(recipe.run(folder.join(out))?, &exact(), |_| {})
}

fn metrics(out: &Path) -> Vec<Value> {
    let lines = vlm::data::files::read_lines(&out.join("metrics.jsonl")).unwrap();
    let mut lines: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.iter_mut().for_each(|line| line["seconds"] = Value::Null);
    lines
}

fn held_out(out: &Path) -> Vec<f64> {
    metrics(out).iter().filter_map(|line| line["validation"]["loss"].as_f64()).collect()
}

fn composed(vision: &str, fusion: &str, objectives: &[&str]) -> String {
    let objectives: String = objectives.iter().map(|kind| format!("[[objectives]]\nkind = '{kind}'\n")).collect();
    format!("[model]\nvision = {vision}\ntext = {{ pretrained = '@bert' }}\nfusion = {fusion}\n{objectives}")
}

const LAYERS: &str = "transformer = { depth = 1, block = { width = 8, heads = 2, hidden_width = 9, dropout = 0.1 } }";

#[test]
fn a_fine_tuned_dual_encoder_is_saved_as_it_was_trained_in_its_own_format() {
    for (name, settings) in [("siglip", "lora = { rank = 4 }"), ("clip", "recompute = true")] {
        let folder = data();
        let (folder, text) = (
            folder.path(),
            format!(
                "[model]\npretrained = '@{name}'\n{PAIRS}[train]\nsteps = 120\nlearning_rate = 0.01\n{settings}\n[run]\nbatch_size = 2\naccumulation = 2"
            ),
        );
        let outcome = train(folder, "out", &text).unwrap();
        let losses = held_out(&folder.join("out"));
        assert!(losses.len() == 11 && outcome.validation_loss.unwrap() < losses[0] / 2.0, "{losses:?}");
        // From the saved model, a second run's first validation is the first one's best.
        train(folder, "again", &text.replace(&format!("@{name}"), "out").replace("120", "1")).unwrap();
        assert_close(name, &[held_out(&folder.join("again"))[0] as f32], &[outcome.validation_loss.unwrap() as f32]);
        let names = |folder: &Path| {
            let bytes = std::fs::read(folder.join("model.safetensors")).unwrap();
            let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
            tensors
                .iter()
                .map(|(name, it)| (name.to_owned(), it.shape().to_vec()))
                .collect::<std::collections::BTreeMap<_, _>>()
        };
        assert_eq!(names(&folder.join("out")), names(&fixture(name)));
        assert!(std::fs::read_to_string(folder.join("out/curves.html")).unwrap().contains("contrastive.accuracy"));
    }
}

#[test]
fn a_composed_model_embeds_as_it_was_trained_and_goes_on_to_answers() {
    let dual =
        "dual = { vision = { pooling = 'ClassToken', projection = 5 }, text = { pooling = 'Mean', projection = 5 } }";
    let models = [
        (
            "{ pretrained = '@vit' }".into(),
            format!("{{ kind = 'hybrid', {dual}, inner = {{ kind = 'cross-attention', {LAYERS} }} }}"),
        ),
        (
            format!("{{ kind = 'grid', {LAYERS}, inner = {{ pretrained = '@resnet' }} }}"),
            format!("{{ kind = 'single-stream', {LAYERS} }}"),
        ),
    ];
    for (vision, fusion) in models {
        let folder = data();
        let (folder, model) =
            (folder.path(), composed(&vision, &fusion, &["contrastive", "matching", "masked-language"]));
        write(folder, "texts.txt", CAPTIONS.join("\n"));
        let text = format!(
            "{model}{PAIRS}[[data]]\nformat = 'texts'\npath = 'texts.txt'\n[train]\nsteps = 8\nfreeze = ['model.text']\n[run]\nbatch_size = 4"
        );
        assert!(train(folder, "out", &text).unwrap().finished);
        let steps: Vec<_> = metrics(&folder.join("out")).into_iter().filter(|it| it["loss"].is_f64()).collect();
        assert!((1..8).contains(&steps.iter().filter(|it| it["matching"].is_null()).count()));

        let (out, picture) = (folder.join("out"), folder.join("1.png"));
        let (task, embedder) = (Registry::default().load(&out, &host()).unwrap(), exact().load(&out).unwrap());
        let Preprocessing { images: Some(images), texts: Some(texts), .. } = Preprocessing::load(&out).unwrap() else {
            panic!()
        };
        let sample = Sample::new(images.prepare(&(&picture).into()).unwrap(), texts.prepare("a dog").unwrap());
        let own = Pass::new(task.model(), &Sample::stack([&sample], &host()).unwrap())
            .embeddings()
            .unwrap()
            .map(vlm::core::ops::unit_length);
        for (own, served) in own.into_iter().zip([embedder.embed_image(&picture), embedder.embed_text("a dog")]) {
            assert_close("the vector", &served.unwrap(), &values(own));
        }

        let lines = ["yes", "no", "no", "two"]
            .iter()
            .enumerate()
            .map(|(at, it)| format!(r#"{{"image": "{at}.png", "question": "{}?", "answer": "{it}"}}"#, CAPTIONS[at]));
        let lines = lines.collect::<Vec<_>>().join("\n");
        write(folder, "q.jsonl", format!("{lines}\n{}", r#"{"image": "0.png", "caption": "the red photo"}"#));
        let objectives =
            "[[objectives]]\nkind = 'answer-classification'\n[[objectives]]\nkind = 'matching'\nweight = 0\n";
        let text = format!(
            "[model]\npretrained = 'out'\n{objectives}[[data]]\nformat = 'jsonl'\npath = 'q.jsonl'\n[train]\nsteps = 60\nlearning_rate = 0.01\nweight_decay = 0\n[run]\nbatch_size = 4"
        );
        train(folder, "answers", &text).unwrap();
        assert_eq!(metrics(&folder.join("answers"))[59]["answer-classification.accuracy"], 1.0);
        assert_eq!(
            vlm::data::files::read_json::<Vec<String>>(&folder.join("answers/answers.json")).unwrap(),
            ["no", "two", "yes"]
        );
        let head = |task: &Task<AnyVlp>| super::weights(task.objective::<MatchingConfig>().unwrap());
        assert_eq!(head(&Registry::default().load(folder.join("answers"), &host()).unwrap()), head(&task));

        write(folder, "q.jsonl", lines.replace(r#""no""#, r#""red""#).replace(r#""yes""#, r#""red""#));
        let text = text.replace("'out'", "'answers'").replace("= 60", "= 1");
        assert_mentions(train(folder, "other", &text.replace(objectives, "")), &["most of the data's answers"]);
        train(folder, "other", &text).unwrap();
        assert_eq!(
            vlm::data::files::read_json::<Vec<String>>(&folder.join("other/answers.json")).unwrap(),
            ["red", "two"]
        );

        // As many answers as before, but others: the trained head must not stand for them.
        write(folder, "q.jsonl", lines.replace(r#""no""#, r#""non""#));
        train(folder, "renamed", &text).unwrap();
        assert!(metrics(&folder.join("renamed"))[0]["answer-classification"].as_f64().unwrap() > 1.5);
    }
}

#[test]
fn fresh_parts_take_clips_boxes_and_a_borrowed_tokenizer() {
    let folder = data();
    let patch = format!("{{ kind = 'patch', image_size = 16, patch_size = 8, {LAYERS} }}");
    let images = r#""images": [{"id": 1, "file_name": "0.png", "width": 9, "height": 9}, {"id": 2, "file_name": "1.png", "width": 9, "height": 9}]"#;
    let annotations = r#""annotations": [{"image_id": 1, "caption": "a", "category_id": 1, "bbox": [1, 1, 5, 5]}, {"image_id": 2, "caption": "two", "category_id": 1, "bbox": [0, 0, 2, 9]}]"#;
    write(
        folder.path(),
        "coco.json",
        format!(r#"{{{images}, {annotations}, "categories": [{{"id": 1, "name": "cat"}}]}}"#),
    );
    for (kind, settings, objective) in [("video", "max_frames = 4,", "captioning"), ("roi", "", "alignment")] {
        let model = composed(
            &format!("{{ kind = '{kind}', {settings} {LAYERS}, inner = {patch} }}"),
            &format!("{{ kind = 'single-stream', tags = true, {LAYERS} }}"),
            &[objective],
        );
        let model = model
            .replace("{ pretrained = '@bert' }", &format!("{{ kind = 'transformer', {LAYERS} }}\ntokenizer = '@bert'"));
        let text = format!(
            "{model}[[data]]\nformat = 'coco'\npath = 'coco.json'\nboxes = 'coco.json'\n[train]\nsteps = 2\n[run]\nbatch_size = 2\naugment = true"
        );
        assert_eq!(train(folder.path(), kind, &text).map(|it| (it.finished, it.skipped)).unwrap(), (true, 0));
        assert_mentions(exact().load(folder.path().join(kind)), &["gives no vectors"]);
    }
}

#[test]
fn every_multimodal_family_learns_its_answers_and_to_stop() {
    for name in ["smolvlm", "llava", "llava-qwen", "internvl", "instructblip"] {
        let folder = data();
        let (folder, files) = (folder.path(), ModelFiles::open(fixture(name), &vlm::Hub::default()).unwrap());
        let (_, processor) = Multimodal::from_files(&files, &host()).unwrap();
        let turns = vec![["Who?".into(), "a cat".into()], ["Where?".into(), "on a sofa".into()]];
        let mut example = Example::new("own", folder.join("0.png"), "");
        example.words = Some(Words::Dialogue(turns));
        let taught: Vec<_> = processor
            .lesson(&example, LessonSettings { prompt: "", tiles: false, frames: 1 })
            .unwrap()
            .taught()
            .collect();
        let said = processor.template.tokenizer().decode(&taught).unwrap();
        assert!(
            said.replace(char::is_whitespace, "") == "acatonasofa" && processor.stops.contains(taught.last().unwrap()),
            "{name}: {said:?}"
        );

        let text = format!(
            "[model]\npretrained = '@{name}'\nnew_connector = true\n[train]\nsteps = 150\nlearning_rate = 0.02\nfreeze = ['vision']\n[run]\nbatch_size = 1"
        );
        let recipe = recipe(folder, &text).unwrap();
        recipe
            .train(
                recipe.run(folder.join("out")).unwrap().with_source(Source::new("mine", vec![example])),
                &exact(),
                |_| {},
            )
            .unwrap();
        let assistant = exact().load_assistant(folder.join("out")).unwrap();
        let answer = assistant.chat().with_tiles(false).show(folder.join("0.png")).unwrap().ask("Who?").unwrap().text;
        assert!(
            answer.trim().starts_with("a cat") && (name == "llava" || answer.trim() == "a cat"),
            "{name}: {answer:?}"
        );
    }
}

#[test]
fn a_run_that_is_stopped_again_and_again_ends_the_same_and_keeps_its_best_step() {
    let folder = data();
    let folder = folder.path();
    write(folder, "9.png", "not a picture");
    write(folder, "more.csv", "0.png,two\n1.png,the red photo\n9.png,bad\n2.png,a cat\n3.png,a dog on a sofa\n");
    let model = composed(
        "{ pretrained = '@vit' }",
        &format!("{{ kind = 'co-attention', {LAYERS} }}"),
        &["contrastive", "captioning"],
    );
    let data = PAIRS.replacen("pairs", "more", 1);
    let text = format!(
        "{model}{data}[train]\nsteps = 80\nlearning_rate = 0.03\n[run]\nbatch_size = 3\naugment = true\nvalidate_every = 4"
    );
    let (whole, recipe) = (train(folder, "whole", &text).unwrap(), recipe(folder, &text).unwrap());
    assert!(whole.best_step < Some(80) && whole.skipped > 15, "{whole:?}");
    assert!(
        (whole.validation_loss.unwrap()
            - held_out(&folder.join("whole"))[1..].iter().copied().fold(f64::MAX, f64::min))
        .abs()
            < 1e-9
    );

    let go_until = |last: usize| {
        let (stop, mut named) = (Arc::<AtomicBool>::default(), Vec::new());
        let run = recipe.run(folder.join("pieces")).unwrap().resuming(true).stopping_on(stop.clone());
        let outcome = recipe.train(run, &exact(), |event| match event {
            Event::Step(progress) => stop.store(progress.step == last, Ordering::Relaxed),
            Event::Skipped(fault) => named.push(fault.to_string()),
            _ => {}
        });
        assert!(named.len() <= 1 && named.iter().all(|it| it.contains("9.png")));
        outcome.unwrap()
    };
    for last in [3, 4, 13, 80] {
        assert!(go_until(last).steps == last && !folder.join("pieces/config.json").exists());
    }
    assert_eq!([go_until(0), go_until(0)], [whole.clone(), whole.clone()]);
    let [whole_model, pieced_model] =
        ["whole", "pieces"].map(|it| super::weights(&Registry::default().load(folder.join(it), &host()).unwrap()));
    assert!(whole_model == pieced_model);
    assert_eq!(metrics(&folder.join("whole")), metrics(&folder.join("pieces")));
    train(folder, "check", &format!("[model]\npretrained = 'whole'\n{data}[train]\nsteps = 1\n[run]\nbatch_size = 3"))
        .unwrap();
    assert_close(
        "the saved model's loss",
        &[held_out(&folder.join("check"))[0] as f32],
        &[whole.validation_loss.unwrap() as f32],
    );

    assert_mentions(train(folder, "whole", &text), &["--resume"]);
    write(folder, "foreign/metrics.jsonl", "{}");
    let foreign = recipe.run(folder.join("foreign")).unwrap().resuming(true);
    assert_mentions(recipe.train(foreign, &exact(), |_| {}), &["is kept"]);
    let other = self::recipe(folder, &text.replace("size = 3", "size = 2")).unwrap();
    assert_mentions(
        other.train(other.run(folder.join("whole")).unwrap().resuming(true), &exact(), |_| {}),
        &["`run.batch_size`"],
    );
}

#[test]
fn lora_trains_new_parts_in_full_and_resumes_exactly_over_kept_outputs() {
    let folder = data();
    let model = composed(
        "{ pretrained = '@vit' }",
        &format!("{{ kind = 'single-stream', {LAYERS} }}"),
        &["contrastive", "matching"],
    );
    let text = format!(
        "{model}{PAIRS}[train]\nsteps = 6\nfreeze = ['model.text']\nlora.rank = 2\nrecompute = true\n[run]\nbatch_size = 3"
    );
    let folder = folder.path();
    let parameters = |out: &str| {
        let all = vlm::core::parameters(&Registry::default().load(folder.join(out), &host()).unwrap(), None);
        all.into_iter().map(|it| (it.path, values(it.values))).collect::<Vec<_>>()
    };
    train(folder, "whole", &text).unwrap();
    train(folder, "still", &text.replace("steps = 6", "steps = 1\nlearning_rate = 0")).unwrap();
    for ((path, after), (_, before)) in parameters("whole").iter().zip(parameters("still")) {
        let is_adapted =
            path.starts_with("model.vision") && ["query.weight", "value.weight"].iter().any(|it| path.ends_with(it));
        let is_new = path.starts_with("model.fusion") && path.ends_with("weight");
        assert!(
            if is_adapted || is_new {
                *after != before
            } else {
                *after == before || !path.starts_with("model.text") && !path.starts_with("model.vision")
            },
            "{path}"
        );
    }

    // The precision need not be given again.
    let stop = Arc::<AtomicBool>::default();
    let first = recipe(folder, &text).unwrap();
    let run = first.run(folder.join("pieces")).unwrap().stopping_on(stop.clone());
    let bf16 = exact().precision(Precision::Bf16);
    first.train(run, &bf16, |event| stop.store(matches!(event, Event::Validated(3, _)), Ordering::Relaxed)).unwrap();
    let second = recipe(folder, &text.replace("recompute = true", "")).unwrap();
    second
        .train(second.run(folder.join("pieces")).unwrap().resuming(true), &exact().precision(Precision::Auto), |_| {})
        .unwrap();
    second.train(second.run(folder.join("bf16")).unwrap(), &bf16, |_| {}).unwrap();
    assert!(parameters("pieces") == parameters("bf16") && parameters("bf16") != parameters("whole"));
}

#[test]
fn a_contrast_across_batches_refuses_batch_statistics() {
    let resnet = "kind = 'resnet', stem_width = 4, widths = [8], depths = [1], batch_statistics = true";
    let vision = format!("{{ kind = 'grid', {LAYERS}, inner = {{ {resnet} }} }}");
    let model = composed(&vision, &format!("{{ kind = 'single-stream', {LAYERS} }}"), &["contrastive"]);
    let text = format!("{model}{PAIRS}[train]\nsteps = 1\n[run]\nbatch_size = 2\naccumulation = 2");
    assert_mentions(train(data().path(), "out", &text), &["`batch_statistics`"]);
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_and_its_last_checkpoint_is_kept() {
    /// Poisons the loss of a batch that has a sample with this field set.
    #[derive(Config, Debug)]
    struct PoisonConfig {}

    impl PartConfig for PoisonConfig {
        const KIND: &'static str = "poison";
    }

    impl ObjectiveConfig for PoisonConfig {
        type Objective = Poison;

        fn init(&self, _: &Profile, _: &mut Init) -> Result<Poison> {
            Ok(Poison { factor: 0.0 })
        }
    }

    #[derive(Module, Debug)]
    struct Poison {
        factor: f32,
    }

    impl Objective for Poison {
        fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
            let factor = self.factor + pass.batch().field::<f32>()?[0];
            Ok(Mean::of(pass.fused()?.pooled.flatten(0, 1) * factor).into())
        }
    }

    let folder = data();
    let model = composed("{ pretrained = '@vit' }", &format!("{{ kind = 'single-stream', {LAYERS} }}"), &["poison"]);
    let recipe =
        recipe(folder.path(), &format!("{model}[train]\nsteps = 50\n[run]\nbatch_size = 1\ncheckpoint_every = 1"))
            .unwrap();
    let examples = (0..40)
        .map(|at| Example::new("own", folder.path().join("3.png"), "a").with(if at == 0 { f32::NAN } else { 1.0f32 }));
    let (source, mut started) = (Source::new("mine", examples.collect::<Vec<_>>()), Vec::new());
    for _ in 0..2 {
        let run = recipe.run(folder.path().join("out")).unwrap().with_source(source.clone()).resuming(true);
        let outcome = recipe.train_with(Registry::default().with_objective::<PoisonConfig>(), run, &exact(), |event| {
            if let Event::Started(done) = event {
                started.push(done)
            }
        });
        assert_mentions(outcome, &["`poison` is not finite"]);
    }
    assert!(started[1] > 0 && started == [0, metrics(&folder.path().join("out")).len()], "{started:?}");
}

#[test]
fn a_wrong_key_is_an_error_with_its_line() {
    let folder = data();
    let model = composed(
        "{ pretrained = '@vit' }",
        "{ kind = 'hybrid', dual.vision.pooling = 'Mean', dual.text.pooling = 'Mean', inner = {\nkind = 'single-stream',\ntransformer.depth = 1,\ntransformer.block = { width = 8, heads = 2, hidden_width = 9 } } }",
        &["matching"],
    );
    let good = format!(
        "{model}{PAIRS}[train]\nsteps = 1\nlora = {{ rank = 2 }}\nmax_gradient_norm = inf\n[[train.groups]]\nparameters = 'objectives'\n[run]\nbatch_size = 2"
    );
    train(folder.path(), "good", &good).unwrap();
    let slips = [
        ("steps = 1", "stpes = 1", "line 17: `train.stpes`"),
        ("steps = 1", "steps = 'one'", "line 17: `train.steps`"),
        ("steps = 1", "steps = 0", "line 17: `train.steps`"),
        ("rank = 2", "rank = 2, alfa = 1", "line 18: `train.lora.alfa`"),
        ("'objectives'", "'objectives'\nrate = 1", "line 22: `train.groups.0.rate`"),
        ("'objectives'", "'heads'", "fits no parameter"),
        ("batch_size", "batch", "line 23: unknown field `batch`"),
        ("[run]", "[runs]", "line 22: unknown field `runs`"),
        ("heads = 2", "head = 2", "line 7: `model.fusion.inner.transformer.block.head`"),
        ("heads = 2, ", "", "line 7: `model.fusion.inner.transformer.block`: missing field `heads`"),
        ("'single-stream'", "'single'", "line 5: `model.fusion.inner.kind`"),
        ("'@vit' }", "'@vit', frozen = true }", "line 2: `model.vision.frozen`"),
        ("'matching'", "'matching'\nnegative = 'Random'", "line 10: `objectives.0.negative`"),
        ("[[validation]]\n", "[[validation]]\nsplits = ['val']\n", "line 14: `validation.0.splits`"),
    ];
    for (right, wrong, mention) in slips {
        assert_mentions(train(folder.path(), "out", &good.replace(right, wrong)), &["recipe.toml", mention]);
        assert!(!folder.path().join("out").exists());
    }
}

#[test]
fn the_examples_are_well_formed_and_fine_tuning_has_a_low_rate() {
    let recipes: Vec<_> = in_crate("../examples/recipes")
        .read_dir()
        .unwrap()
        .map(|it| Recipe::read(it.unwrap().path()).unwrap())
        .collect();
    let rate = |train: &str| {
        recipe(data().path(), &format!("model.pretrained = 'a'\n[train]\nsteps = 1\n{train}"))
            .unwrap()
            .train
            .learning_rate
    };
    assert_eq!(["", "lora.rank = 1", "learning_rate = 1"].map(rate), [2e-5, 3e-4, 1.0]);
    assert!(recipes.len() == 4 && recipes.iter().all(|recipe| !recipe.validation.is_empty()));
}

/// The checkpoint is of step 2 of 4. Its weights came from another machine's arithmetic, so they are close and not equal.
#[test]
fn a_checkpoint_of_format_1_resumes() {
    let folder = data();
    let text = format!(
        "[model]\npretrained = 'siglip'\n{PAIRS}[train]\nsteps = 4\nlearning_rate = 0.01\nlora = {{ rank = 2 }}\n[run]\nbatch_size = 3\nvalidate_every = 4"
    );
    let model = copy_of("siglip");
    std::fs::rename(model.path(), folder.path().join("siglip")).unwrap();
    let (whole, recipe) = (train(folder.path(), "whole", &text).unwrap(), recipe(folder.path(), &text).unwrap());
    write(
        folder.path(),
        "out/checkpoint.safetensors",
        std::fs::read(in_crate("tests/stored/checkpoint-1/checkpoint.safetensors")).unwrap(),
    );
    let resumed =
        recipe.train(recipe.run(folder.path().join("out")).unwrap().resuming(true), &exact(), |_| {}).unwrap();
    assert_eq!(metrics(&folder.path().join("out"))[0]["step"], 3);
    assert_close("the loss", &[resumed.validation_loss.unwrap() as f32], &[whole.validation_loss.unwrap() as f32]);
}
