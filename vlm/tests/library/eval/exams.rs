use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use vlm::assistant::Generation;
use vlm::eval::exam::{Exam, Given, Manner, Report, Respondent, Subject};
use vlm::eval::metrics::{Written, caption_words, cider_d};
use vlm::image::{Rgb, RgbImage};
use vlm::recipe::{Example, Format, Recipe, Source, SourceConfig, Words};

use crate::common::*;
use crate::training::write;

/// Says the last word of each question, or else the name of the picture.
struct Echo;

impl Respondent for Echo {
    fn respond(&mut self, examples: &[Example]) -> vlm::Result<Vec<vlm::data::Result<Given>>> {
        let reply = |example: &Example| match &example.words {
            _ if example.name == "torn" => Err(example.fault("is torn")),
            Some(Words::Question(question, answers)) if answers.is_empty() => {
                Ok(question.rsplit(' ').next().unwrap().into())
            }
            None => Ok(example.name.as_str().into()),
            Some(leaked) => panic!("it was shown {leaked:?}"),
        };
        Ok(examples.iter().map(reply).collect())
    }
}

fn sit(subject: Subject, source: SourceConfig, model: &mut dyn Respondent) -> Report {
    Exam::new(subject, source.open().unwrap()).run(model, drop).unwrap()
}

#[test]
fn vqa_and_gqa_are_scored_by_type_from_their_own_files() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    write(folder, "7.png", "unread");
    let questions = [(1, 7, "say two"), (2, 7, "say no"), (3, 7, "say yes"), (4, 8, "say yes")];
    let people = |answer: &str, count| {
        (0..10).map(|at| json!({"answer": if at < count { answer } else { "3" }})).collect::<Vec<_>>()
    };
    let annotations = [
        (1, people("2", 2), "number"),
        (2, people("yes", 10), "yes/no"),
        (3, people("yes", 4), "yes/no"),
        (4, people("yes", 9), "other"),
    ]
    .map(|(id, answers, kind)| json!({"question_id": id, "answers": answers, "answer_type": kind}));
    let questions = questions.map(|(id, image, text)| json!({"question_id": id, "image_id": image, "question": text}));
    let mut vqa = SourceConfig::new(Format::Vqa, write(folder, "q.json", json!({"questions": questions}).to_string()));
    vqa.answers = Some(write(folder, "a.json", json!({"annotations": annotations}).to_string()));
    let report = sit(Subject::Answers, vqa, &mut Echo);
    assert_eq!((report.items, report.skipped, report.by_type.len(), report.by_type["yes/no"]), (3, 1, 2, 50.0));
    assert!((report.scores["accuracy"] - 160.0 / 3.0).abs() < 1e-4 && (report.by_type["number"] - 60.0).abs() < 1e-4);

    let question =
        |text, answer, kind| json!({"imageId": "7", "question": text, "answer": answer, "types": {"structural": kind}});
    let gqa = json!({"1": question("say two", "2", "query"), "2": question("say no", "no", "verify")});
    let report =
        sit(Subject::Answers, SourceConfig::new(Format::Gqa, write(folder, "g.json", gqa.to_string())), &mut Echo);
    assert_eq!(
        json!(report),
        json!({"items": 2, "skipped": 0, "accuracy": 50.0, "by_type": {"query": 0.0, "verify": 100.0}})
    );
}

#[test]
fn a_picture_is_asked_once_and_has_all_its_captions_wherever_they_lie() {
    let names: Vec<_> = (0..40).map(|it| if it == 3 { "torn".into() } else { format!("dog number {it}") }).collect();
    let captions = |name: &str| [format!("a {name}"), format!("{name} runs")];
    let examples =
        (0..2).flat_map(|round| names.iter().map(move |it| Example::new(it, "unread", &captions(it)[round])));
    let source = Source::new("mine", examples.collect::<Vec<_>>());
    for limit in [20, 99] {
        let mut heard = Vec::new();
        let exam = Exam::new(Subject::Captions, source.clone()).with_limit(limit);
        let report = exam
            .run(&mut Echo, |it| heard.push(it.map_or("torn".into(), |it| it.given.text().unwrap().to_owned())))
            .unwrap();
        let read = heard.iter().filter(|&name| name != "torn");
        let corpus: Vec<_> = read.map(|name| Written::new(name, captions(name), caption_words)).collect();
        assert_eq!(heard, names[..limit.min(40)]);
        assert_eq!(
            (report.items, report.skipped, report.scores["cider_d"]),
            (corpus.len(), 1, 100.0 * cider_d(&corpus))
        );
    }
    assert_mentions(Exam::new(Subject::Answers, source).run(&mut Echo, drop), &["mine", "not a question"]);
}

#[test]
fn a_language_model_replies_as_in_a_chat_of_its_own() {
    let asked = [("9x7.png", "Who?"), ("9x7.png", "Where?"), ("absent.png", "Who?"), ("448x224.png", "Who?")];
    let examples = asked.map(|(name, question)| {
        let mut example = Example::new(name, picture(name), "");
        example.words = Some(Words::Question(question.into(), Vec::new()));
        example
    });
    let manner = Manner { prompt: Some("{} Say.".into()), max_tokens: 5, ..Manner::default() };
    let load = |manner| exact().load_respondent(fixture("smolvlm"), Subject::Translation, manner);
    let (replies, model) =
        (load(&manner).unwrap().respond(&examples).unwrap(), exact().load_assistant(fixture("smolvlm")).unwrap());
    let alone = asked.map(|(name, question)| {
        let mut chat = model.chat().with_generation(Generation { max_tokens: 5, ..Generation::default() });
        Some(Given::Text(chat.show(picture(name)).ok()?.ask(&format!("{question} Say.")).unwrap().text))
    });
    assert!(replies.into_iter().map(Result::ok).eq(alone));
    assert_mentions(load(&Manner::default()).map(drop), &["the language"]);
}

/// Noisy pictures of three colours, with a question whose answer is in the picture and one whose answer is in the question.
fn write_colours(folder: &Path, split: &str, seed: u64) {
    let (mut rng, mut questions, mut captions) = (vlm::core::Rng::with_seed(seed), String::new(), String::new());
    for (number, name) in ["red", "cat", "dog"].iter().cycle().take(24).enumerate() {
        let (file, colour) = (format!("{split}{number}.png"), number % 3);
        let pixel = |_, _| Rgb(std::array::from_fn(|it| rng.u8(..100) + if it == colour { 150 } else { 0 }));
        RgbImage::from_fn(8, 8, pixel).save(folder.join(&file)).unwrap();
        questions +=
            &format!("{}\n", json!({"image": file, "question": "a photo", "answer": format!("a {name} on a sofa")}));
        questions += &format!("{}\n", json!({"image": file, "question": "two", "answer": name, "type": "short"}));
        captions += &format!("{}\n", json!({"image": file, "caption": format!("the photo on a {name}")}));
    }
    write(folder, &format!("{split}-questions.jsonl"), questions);
    write(folder, &format!("{split}-captions.jsonl"), captions);
}

#[test]
fn trained_heads_answer_caption_and_translate_unseen_pictures() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    write_colours(folder, "train", 0);
    write_colours(folder, "test", 1);
    let train = |objective: &str, data: &[&str]| {
        let layers = "transformer = { depth = 1, block = { width = 16, heads = 2, hidden_width = 32 } }";
        let data: String =
            data.iter().map(|it| format!("[[data]]\nformat = 'jsonl'\npath = 'train-{it}.jsonl'\n")).collect();
        let text = format!(
            "[model]\nvision = {{ kind = 'patch', image_size = 8, patch_size = 4, {layers} }}\ntext = {{ kind = 'transformer', {layers} }}\n\
            tokenizer = '{}'\nfusion = {{ kind = 'cross-attention', {layers} }}\n[[objectives]]\nkind = '{objective}'\n{data}\
            [train]\nsteps = 200\nlearning_rate = 0.01\n[run]\nbatch_size = 12",
            fixture("bert").display()
        );
        let recipe = Recipe::read(write(folder, "recipe.toml", text)).unwrap();
        recipe.train(recipe.run(folder.join(objective)).unwrap(), &exact(), |_| {}).unwrap();
    };
    let load = |model: &str, subject, beams| {
        exact().load_respondent(folder.join(model), subject, &Manner { beams, ..Manner::default() })
    };
    let score = |model, subject, data: &str, beams, metric: &str| {
        let source = SourceConfig::new(Format::JsonLines, folder.join(format!("test-{data}.jsonl")));
        sit(subject, source, &mut *load(model, subject, beams).unwrap()).scores[metric]
    };

    train("answer-classification", &["questions"]);
    assert_eq!(score("answer-classification", Subject::Answers, "questions", 1, "accuracy"), 100.0);
    assert_mentions(load("answer-classification", Subject::Captions, 1).map(drop), &["`captioning`"]);
    train("captioning", &["questions", "captions"]);
    for beams in [1, 3] {
        assert_eq!(score("captioning", Subject::Answers, "questions", beams, "accuracy"), 100.0);
        assert_eq!(score("captioning", Subject::Translation, "questions", beams, "bleu"), 100.0);
        assert_eq!(score("captioning", Subject::Captions, "captions", beams, "rouge_l"), 100.0);
        assert_eq!(score("captioning", Subject::TextRecognition, "captions", beams, "character_error_rate"), 0.0);
    }
}
