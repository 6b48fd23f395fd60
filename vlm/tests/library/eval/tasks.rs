//! Each head learns from a recipe, and is scored on unseen pictures. No task can be done from its texts alone.

use serde_json::{Value, json};
use tempfile::TempDir;
use vlm::compose::{Preprocessing, Prompt, Rng, Sample, VisualKind};
use vlm::data::dataset::SampleMaker;
use vlm::eval::exam::{Exam, Given, Manner, Report, Respondent, Subject, Timeline};
use vlm::eval::reranked_retrieval;
use vlm::image::{Rgb, RgbImage};
use vlm::recipe::{Example, Format, Label, Recipe, Source, SourceConfig, Words};

use crate::common::*;
use crate::training::write;

/// What the three colours are called.
const NAMES: [&str; 3] = ["red", "cat", "dog"];
const LAYERS: &str = "transformer = { depth = 1, block = { width = 24, heads = 2, hidden_width = 48 } }";

struct Studio {
    folder: TempDir,
    rng: Rng,
    files: usize,
}

impl Studio {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), rng: Rng::with_seed(0), files: 0 }
    }

    /// The three colours, in any order.
    fn colours(&mut self) -> [usize; 3] {
        let mut colours = [0, 1, 2];
        self.rng.shuffle(&mut colours);
        colours
    }

    /// A noisy picture with a colour in each half.
    fn paint(&mut self, name: &str, halves: [usize; 2]) {
        let path = write(self.folder.path(), name, "");
        let pixel = |x: u32, _| {
            Rgb(std::array::from_fn(|it| self.rng.u8(..100) + if it == halves[x as usize / 4] { 150 } else { 0 }))
        };
        RgbImage::from_fn(8, 8, pixel).save(path).unwrap();
    }

    fn picture(&mut self, halves: [usize; 2]) -> String {
        self.files += 1;
        let name = format!("{}.png", self.files);
        self.paint(&name, halves);
        name
    }

    fn clip(&mut self, colours: &[usize]) -> String {
        self.files += 1;
        let name = format!("clip{}", self.files);
        colours.iter().enumerate().for_each(|(at, &colour)| self.paint(&format!("{name}/{at}.png"), [colour; 2]));
        name
    }

    fn source(&self, format: Format, split: &str) -> Source {
        SourceConfig::new(format, self.folder.path().join(split)).open().unwrap()
    }

    /// `wrapper` is what stands around the encoder of patches, if anything does.
    fn train(
        &mut self,
        (wrapper, objectives, format): (&str, &[&str], Format),
        mut item: impl FnMut(&mut Self) -> Value,
    ) {
        for (split, count) in [("train", 150), ("test", 30)] {
            let lines: String = (0..count).map(|_| format!("{}\n", item(self))).collect();
            write(self.folder.path(), split, lines);
        }
        let patches = format!("{{ kind = 'patch', image_size = 8, patch_size = 4, {LAYERS} }}");
        let vision = if wrapper.is_empty() { patches } else { format!("{{ {wrapper}, {LAYERS}, inner = {patches} }}") };
        let objectives: String = objectives.iter().map(|it| format!("[[objectives]]\nkind = {it}\n")).collect();
        let text = format!(
            "[model]\nvision = {vision}\ntext = {{ kind = 'transformer', {LAYERS} }}\ntokenizer = '{}'\n\
            fusion = {{ kind = 'cross-attention', {LAYERS} }}\n{objectives}[[data]]\nformat = {}\npath = 'train'\n\
            [train]\nsteps = 300\nlearning_rate = 0.006\n[run]\nbatch_size = 16\nframes = 3",
            fixture("bert").display(),
            json!(format),
        );
        let recipe = Recipe::read(write(self.folder.path(), "recipe.toml", text)).unwrap();
        assert_eq!(
            recipe.train(recipe.run(self.folder.path().join("model")).unwrap(), &exact(), |_| {}).unwrap().skipped,
            0
        );
    }

    fn score(&self, subject: Subject, format: Format) -> Report {
        let mut model = exact().load_respondent(self.folder.path().join("model"), subject, &Manner::default()).unwrap();
        Exam::new(subject, self.source(format, "test")).run(&mut *model, |it| _ = it.unwrap()).unwrap()
    }
}

#[track_caller]
fn assert_learns(
    setting: (&str, &[&str], Format),
    subject: Subject,
    metrics: &[&str],
    item: impl FnMut(&mut Studio) -> Value,
) -> Report {
    let mut studio = Studio::new();
    studio.train(setting, item);
    let report = studio.score(subject, setting.2);
    assert!(metrics.iter().all(|metric| report.scores[metric] >= 90.0), "{report:?}");
    report
}

const VIDEO: &str = "kind = 'video', max_frames = 3";

#[test]
fn actions_are_classified_with_no_text() {
    assert_learns(
        (VIDEO, &["'answer-classification'"], Format::JsonLines),
        Subject::Classes,
        &["accuracy", "f1"],
        |studio| {
            let [first, last, _] = studio.colours();
            json!({"video": studio.clip(&[first, first, last, last]), "answer": format!("{first} then {last}")})
        },
    );
}

#[test]
fn two_pictures_are_told_apart_from_nlvr2s_own_file() {
    assert_learns(
        ("", &["'answer-classification'"], Format::Nlvr2),
        Subject::Classes,
        &["accuracy", "consistency"],
        |studio| {
            // Both orders come, so a head that cannot tell left from right gets half.
            let (is_true, number) = (studio.rng.bool(), studio.files);
            let [named, other] = if number / 2 % 2 == 0 { [0, 1] } else { [2, 1] };
            let (id, sides) =
                (format!("dev-{}-{}", number / 2, number % 2), if is_true { [named, other] } else { [other, named] });
            (0..2).for_each(|side| studio.paint(&format!("below/{id}-img{side}.png"), [sides[side]; 2]));
            studio.files += 1;
            json!({"identifier": format!("{id}-0"), "sentence": NAMES[named], "label": if is_true { "True" } else { "False" }})
        },
    );
}

#[test]
fn answers_and_rationales_are_chosen() {
    let metrics = ["accuracy", "consistency", "mrr", "ndcg"];
    let report = assert_learns(("", &["'multiple-choice'"], Format::JsonLines), Subject::Choices, &metrics, |studio| {
        let (shown, answers, reasons) = (studio.colours()[0], studio.colours(), studio.colours());
        let place = |order: [usize; 3]| order.iter().position(|&it| it == shown);
        json!({
            "image": studio.picture([shown; 2]), "question": "a", "choices": answers.map(|it| NAMES[it]), "choice": place(answers),
            "relevance": answers.map(|it| u8::from(it == shown)), "rationales": reasons.map(|it| ["two", "on", "sofa"][it]), "rationale": place(reasons),
        })
    });
    assert_eq!(
        (report.items, report.by_type.keys().map(String::as_str).collect::<Vec<_>>()),
        (60, vec!["QA→R", "Q→A"])
    );
}

#[test]
fn a_step_is_chosen_among_any_number_of_views() {
    assert_learns(("", &["'multiple-choice'"], Format::JsonLines), Subject::Choices, &["accuracy"], |studio| {
        let (colours, count) = (studio.colours(), studio.rng.usize(2..4));
        let (views, right) = (colours.map(|it| studio.picture([it; 2])), studio.rng.usize(..count));
        json!({"images": views[..count], "text": NAMES[colours[right]], "choice": right})
    });
}

#[test]
fn the_region_that_a_text_names_is_found() {
    assert_learns(
        ("kind = 'roi'", &["'region-choice'"], Format::JsonLines),
        Subject::Regions,
        &["accuracy"],
        |studio| {
            let ([left, right, _], half) = (studio.colours(), studio.rng.usize(..2));
            let (boxes, meant) =
                ([[0.0, 0.0, 0.5, 1.0], [0.5, 0.0, 1.0, 1.0]], [[0.0, 0.1, 0.4, 1.0], [0.45, 0.0, 1.0, 0.9]][half]);
            json!({"image": studio.picture([left, right]), "boxes": boxes, "text": NAMES[[left, right][half]], "box": meant})
        },
    );
}

#[test]
fn a_number_is_predicted_from_both_modalities() {
    let report =
        assert_learns(("", &["'regression'"], Format::JsonLines), Subject::Ratings, &["correlation"], |studio| {
            let (seen, said) = (studio.colours()[0], studio.colours()[0]);
            json!({"image": studio.picture([seen; 2]), "text": NAMES[said], "value": 1.5 * seen as f32 - said as f32})
        });
    assert!(report.scores["mae"] < 0.2, "{report:?}");
}

#[test]
fn each_frame_is_classified_and_each_step_found() {
    assert_learns(
        (VIDEO, &["'frame-classification'"], Format::JsonLines),
        Subject::Frames,
        &["frame_accuracy", "step_recall"],
        |studio| {
            // Four frames each, and the third colour is the background.
            let colours = studio.colours();
            let steps = (0..3).filter(|&at| colours[at] < 2).map(
                |at| json!({"start": at as f32 * 0.16, "end": (at + 1) as f32 * 0.16, "label": NAMES[colours[at]]}),
            );
            json!({"steps": steps.collect::<Vec<_>>(), "video": studio.clip(colours.map(|it| [it; 4]).as_flattened())})
        },
    );
}

#[test]
fn a_decoder_writes_replies() {
    let decoder = format!("'reply-decoder'\n{LAYERS}");
    assert_learns(("", &[&decoder], Format::JsonLines), Subject::Answers, &["accuracy"], |studio| {
        let (colour, is_long) = (studio.colours()[0], studio.rng.bool());
        let [question, answer] = if is_long {
            ["a photo".into(), format!("a {} on a sofa", NAMES[colour])]
        } else {
            ["two", NAMES[colour]].map(String::from)
        };
        json!({"image": studio.picture([colour; 2]), "question": question, "answer": answer})
    });
}

#[test]
fn videos_are_retrieved_and_reranking_follows_the_matching_head() {
    let item = |studio: &mut Studio, [first, last]: [usize; 2]| json!({"video": studio.clip(&[first, first, last, last]), "caption": format!("{} {}", NAMES[first], ["two", "on", "sofa"][last])});
    let recall = |objectives: &[&str], depths: &[usize]| {
        let mut studio = Studio::new();
        studio.train((VIDEO, objectives, Format::JsonLines), |studio| {
            let colours = [(); 2].map(|()| studio.colours()[0]);
            item(studio, colours)
        });
        let lines: String = (0..9).map(|it| format!("{}\n", item(&mut studio, [it / 3, it % 3]))).collect();
        write(studio.folder.path(), "nine", lines + r#"{"video": "absent", "caption": "a"}"#);
        let model = exact().load_predictor(studio.folder.path().join("model")).unwrap();
        let at_depth = |&depth| {
            let report = reranked_retrieval(&model, &studio.source(Format::JsonLines, "nine"), depth, drop).unwrap();
            assert_eq!((report.images, report.captions, report.skipped), (9, 9, 1));
            (report.text_to_image.r1 + report.image_to_text.r1) / 2.0
        };
        depths.iter().map(at_depth).collect::<Vec<_>>()
    };
    // A head of weight 0 learns nothing, so it can only do harm, and none among one candidate.
    let embedding = recall(&["'contrastive'", "'matching'\nweight = 0"], &[0, 1, 9]);
    assert!(embedding[..2] == [100.0; 2] && embedding[2] < 50.0, "{embedding:?}");
    let matching = recall(&["'contrastive'\nweight = 0", "'matching'"], &[0, 9]);
    assert!(matching[0] < 50.0 && matching[1] >= 85.0, "{matching:?}");
}

#[test]
fn published_families_are_fine_tuned_with_their_heads_or_say_what_the_data_lacks() {
    let mut studio = Studio::new();
    let lines = ["yes", "no"]
        .map(|answer| format!("{}\n", json!({"image": studio.picture([0, 1]), "question": "a", "answer": answer})));
    let folder = studio.folder.path();
    write(folder, "train", lines.concat());
    let train = |model: &str, objectives: &str| {
        let text = format!(
            "[model]\npretrained = '{}'\n{objectives}\n[[data]]\nformat = 'jsonl'\npath = 'train'\n[train]\nsteps = 1\n[run]\nbatch_size = 2",
            fixture(model).display()
        );
        let recipe = Recipe::read(write(folder, "recipe.toml", text))?;
        recipe.train(recipe.run(folder.join(model))?, &exact(), |_| {})
    };
    assert_mentions(train("flava", ""), &["`masked-vision` needs class scores"]);
    assert_mentions(train("flava", "[[objectives]]\nkind = 'regression'"), &["`regression` needs a `value`"]);
    for (model, objectives) in [("blip-vqa", ""), ("vilt-vqa", "[[objectives]]\nkind = 'answer-classification'")] {
        train(model, objectives).unwrap();
        let [before, after] = [fixture(model), folder.join(model)].map(|it| {
            let parameters = vlm::core::parameters(exact().load_predictor(it).unwrap().task(), None);
            parameters.into_iter().flat_map(|it| crate::reference::values(it.values)).collect::<Vec<_>>()
        });
        assert!((1e-6..1e-4).contains(&distance(&before, &after)));
    }
}

#[test]
fn a_long_question_keeps_its_end_and_only_answers_are_written() {
    let Preprocessing { images, texts, .. } = Preprocessing::load(fixture("blip-vqa")).unwrap();
    let (images, texts) = (images.as_ref(), &texts.unwrap());
    let maker = SampleMaker {
        takes: VisualKind::Pixels,
        images,
        texts,
        tags: false,
        answers: None,
        replies: false,
        pictures: Some(1),
        frames: 1,
    };
    let (question, mut example) = ("a photo ".repeat(40) + "two", Example::new("it", picture("9x7.png"), ""));
    let last_words = |ids: &[u32]| texts.tokenizer.decode(&ids[ids.len() - 4..]).unwrap();
    let written = |sample: &Sample| sample.text.ids.len() - sample.fields.get::<Prompt>().unwrap().0;

    example.words = Some(Words::Question(question.clone(), vec![("a two".into(), 1.0)]));
    let sample = maker.make(example.clone(), None).unwrap();
    assert_eq!((&*last_words(&sample.text.ids), written(&sample)), ("two a two", 3));
    assert_eq!(written(&SampleMaker { replies: true, ..maker }.make(example.clone(), None).unwrap()), 0);

    example.words = Some(Words::Labelled(question, Label::Choice { right: 0, relevance: Vec::new() }));
    example.choices = vec!["a".into(), "two".into()];
    let sample = maker.make(example.clone(), None).unwrap();
    assert_eq!((&*last_words(&sample.choices[1].ids), written(&sample)), ("two two", 0));

    (example.words, example.views) = (Some(Words::Labelled(String::new(), Label::Number(1.0))), vec![example.clone()]);
    assert_mentions(maker.make(example, None), &["it: is one of 2"]);
}

struct Fixed(Given);

impl Respondent for Fixed {
    fn respond(&mut self, examples: &[Example]) -> vlm::Result<Vec<vlm::data::Result<Given>>> {
        Ok(examples.iter().map(|_| Ok(self.0.clone())).collect())
    }
}

#[test]
fn fixed_replies_get_the_scores_that_their_definitions_give() {
    let mut studio = Studio::new();
    let image = studio.picture([0; 2]);
    let sit = |subject, given, lines: &[Value]| {
        let with_image = |line: &Value| format!("{{\"image\": \"{image}\", {}\n", &line.to_string()[1..]);
        write(studio.folder.path(), "test", lines.iter().map(with_image).collect::<String>());
        let mut faults = String::new();
        let report = Exam::new(subject, studio.source(Format::JsonLines, "test"))
            .run(&mut Fixed(given), |it| faults.extend(it.err().map(|it| it.to_string())));
        report.map(|report| (report.scores.into_values().collect::<Vec<_>>(), faults))
    };
    let vcr = |answer, reason| json!({"choices": ["a", "b"], "choice": answer, "rationales": ["c", "d"], "rationale": reason});
    let (scores, faults) =
        sit(Subject::Choices, Given::Scores(vec![1.0, 0.0]), &[vcr(0, 0), vcr(0, 1), vcr(1, 0), vcr(1, 1), vcr(0, 2)])
            .unwrap();
    assert!(scores == [50.0, 25.0, 75.0] && faults.contains("line 5 chooses number 2 of 2"), "{scores:?} {faults}");

    let boxes = [[0.0, 0.0, 1.0, 0.5], [0.0, 0.0, 1.0, 0.51], [0.0, 0.0, 640.0, 480.0]].map(|it| json!({"box": it}));
    let (scores, faults) = sit(Subject::Regions, Given::Region([0.0, 0.0, 1.0, 1.0]), &boxes).unwrap();
    assert!(scores == [50.0] && faults.contains("fractions"), "{scores:?} {faults}");

    let (scores, _) =
        sit(Subject::Dialogue, "it is red".into(), &[json!({"question": "a", "answer": "It is red."})]).unwrap();
    assert_eq!((scores.len(), scores[5]), (6, 100.0));

    let frames = [(0.5, "a"), (1.5, "a"), (2.5, ""), (3.5, "")].map(|(at, class)| (at, class.into())).into();
    let timeline = Given::Frames(Timeline { frames, peaks: [("a".into(), 0.5), ("b".into(), 2.5)].into() });
    let steps = json!({"steps": [{"start": 0, "end": 1, "label": "a"}, {"start": 1, "end": 2, "label": "b"}]});
    assert_eq!(sit(Subject::Frames, timeline, std::slice::from_ref(&steps)).unwrap().0, [75.0, 50.0]);
    assert_mentions(sit(Subject::Ratings, Given::Number(0.0), &[steps]), &["`value`"]);
    assert_mentions(sit(Subject::Ratings, "two".into(), &[json!({"value": 2})]), &["does not fit"]);
}
