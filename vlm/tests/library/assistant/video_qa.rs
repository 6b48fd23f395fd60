use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;
use vlm::adapters::{Aggregation, Projector};
use vlm::assistant::{Generation, VideoOptions};
use vlm::compose::*;
use vlm::eval::video_qa::{Judge, Question, QuestionFiles, QuestionSet, Response, Scoring, Verdict, VideoQa};
use vlm::models::Multimodal;

use super::{chat, load, write_frames};
use crate::common::*;

/// A folder with these empty files, and these JSON ones.
fn folder_with(empty: &[&str], filled: &[(&str, Value)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in
        empty.iter().map(|name| (name, String::new())).chain(filled.iter().map(|(name, json)| (name, json.to_string())))
    {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

/// Each question as `video: question, answer, kind`.
fn read(folder: &TempDir, answers: Option<&str>, names: Option<&str>) -> vlm::data::Result<Vec<String>> {
    let [questions, answers, names] =
        [Some("q.json"), answers, names].map(|name| name.map(|name| folder.path().join(name)));
    let files = QuestionFiles { questions: &questions.unwrap(), answers: answers.as_deref(), names: names.as_deref() };
    QuestionSet::read(folder.path(), files).map(|set| listed(&set, folder.path()))
}

fn listed(set: &QuestionSet, root: &Path) -> Vec<String> {
    let lines = set.videos.iter().flat_map(|item| {
        let video = item.video.strip_prefix(root).unwrap().display();
        item.questions.iter().map(move |Question { text, answer, kind }| format!("{video}: {text}, {answer}, {kind}"))
    });
    lines.collect()
}

#[test]
fn msvd_and_msrvtt_questions_find_their_videos_by_number() {
    let asked =
        |video: u32, question, answer| json!({"answer": answer, "id": 1, "question": question, "video_id": video});
    let questions = json!([
        asked(7, "Who runs?", "man"),
        asked(12, "what is it?", "cat"),
        asked(7, "how many?", "two"),
        asked(3, "when is it?", "day")
    ]);
    let folder =
        folder_with(&["clips/-4ws_5_15.avi", "video12.MP4", "video12.txt", "._video3.mp4"], &[("q.json", questions)]);
    std::fs::write(folder.path().join("names.txt"), "\u{feff}-4ws_5_15 vid7\r\n\r\n").unwrap();
    assert_eq!(
        read(&folder, None, Some("names.txt")).unwrap(),
        [
            "clips/-4ws_5_15.avi: Who runs?, man, who",
            "clips/-4ws_5_15.avi: how many?, two, how",
            "video12.MP4: what is it?, cat, what",
            "3.mp4: when is it?, day, when"
        ]
    );
    std::fs::remove_file(folder.path().join("video12.MP4")).unwrap();
    assert_mentions(read(&folder, None, None), &["none of the questions' videos", "file of names"]);
    std::fs::write(folder.path().join("names.txt"), "a vid1\nb").unwrap();
    assert_mentions(read(&folder, None, Some("names.txt")), &["names.txt", "line 2"]);
}

#[test]
fn activitynet_answers_join_their_questions_by_id() {
    let asked = |id| json!({"video_name": "1QIUV7WYKXg", "question": "is it", "question_id": id});
    let answers =
        json!([{"answer": 2.0, "type": 7.0, "question_id": "b"}, {"answer": false, "type": 3, "question_id": "a"}]);
    let folder = folder_with(
        &["v_1QIUV7WYKXg.mkv", "v_1QIUV7WYKXg/thumb.png", "1QIUV7WYKXg.old/1.png"],
        &[("q.json", json!([asked("a"), asked("b")])), ("a.json", answers)],
    );
    assert_eq!(
        read(&folder, Some("a.json"), None).unwrap(),
        ["v_1QIUV7WYKXg.mkv: is it, no, yes/no", "v_1QIUV7WYKXg.mkv: is it, 2, number"]
    );
    assert_mentions(read(&folder, None, None), &["q.json", "question 1 has no answer"]);
}

#[test]
fn faulty_questions_are_named() {
    for (questions, mention) in [
        (json!([]), "has no question"),
        (json!({"question": "a"}), "expected a sequence"),
        (json!([{"question": "a", "answer": "b"}]), "question 1 has no `video_id`"),
        (json!([{"question": " ", "answer": "b", "video_id": 2}]), "question 1 is blank"),
        (json!([{"question": "a", "answer": "b", "video_id": 1}]), "has the same name as"),
        (json!([{"question": "a", "answer": "b", "video_name": "/"}]), "none of the questions' videos"),
        (json!([{"question": "a", "answer": "b", "video_name": ".."}]), "none of the questions' videos"),
    ] {
        assert_mentions(read(&folder_with(&["a/1.mp4", "b/1.mp4"], &[("q.json", questions)]), None, None), &[mention]);
    }
}

#[test]
fn class_folders_become_phrases_with_their_files_and_folders_of_frames() {
    let files = [
        "ApplyEyeMakeup/a.avi",
        "ApplyEyeMakeup/a.jpg",
        "ApplyEyeMakeup/.b.avi",
        "watch_TV/day/b.mp4",
        "watch_TV/c/1.png",
        "readme.txt",
    ];
    let folder = folder_with(&files, &[]);
    let set = QuestionSet::from_classes(folder.path(), "q").unwrap();
    assert_eq!(set.choices, ["Apply eye makeup", "Watch TV"]);
    assert_eq!(
        listed(&set, folder.path()),
        [
            "ApplyEyeMakeup/a.avi: q, Apply eye makeup, Apply eye makeup",
            "watch_TV/c: q, Watch TV, Watch TV",
            "watch_TV/day/b.mp4: q, Watch TV, Watch TV"
        ]
    );
    assert_eq!(set.clone().thinned_to(2).videos, set.videos[..2]);
    for (files, mention) in [
        (&["a/1.mp4"][..], "one class"),
        (&["a/1.mp4", "b/1.png"], "holds no video"),
        (&["HighJump/1.mp4", "high_jump/1.mp4"], "second class"),
    ] {
        assert_mentions(QuestionSet::from_classes(folder_with(files, &[]).path(), "q"), &[mention]);
    }
}

/// Two classes with a clip of 20 frames each, and one that is damaged.
fn classes() -> (TempDir, QuestionSet) {
    let folder = folder_with(&["dog/damaged/1.png"], &[]);
    write_frames(&folder.path().join("cat/clip"), 20, 0);
    write_frames(&folder.path().join("dog/clip"), 20, 255);
    let set = QuestionSet::from_classes(folder.path(), "what?").unwrap();
    (folder, set)
}

fn run(
    settings: &VideoQa,
    assistant: &vlm::Assistant,
    set: &QuestionSet,
) -> (vlm::eval::video_qa::Report, Vec<Response>) {
    let mut responses = Vec::new();
    let report = settings.run(assistant, set, |outcome| responses.extend_from_slice(outcome.unwrap_or_default()));
    (report.unwrap(), responses)
}

#[test]
fn each_setting_answers_as_a_chat_of_its_own_would() {
    let ((_folder, chosen), generation) = (classes(), Generation { max_tokens: 4, ..Generation::default() });
    let mut free = QuestionSet { choices: Vec::new(), ..chosen.clone() };
    free.videos[0].questions.push(Question { text: "a dog?".into(), answer: "no".into(), kind: "a".into() });
    for name in ["llava", "instructblip"] {
        let (assistant, settings) =
            (load(name), VideoQa { frames: vec![1, 3], generation, prompt: Some("{}".into()), ..VideoQa::default() });
        for set in [&chosen, &free] {
            let (report, responses) = run(&settings, &assistant, set);
            assert_eq!((report.videos, report.skipped, responses.len()), (2, 1, 10 * report.questions));
            for Response { video, frames, aggregate, question, given, .. } in &responses {
                let mut chat = chat(&assistant, 4);
                chat.show_video(
                    video,
                    VideoOptions { frames: Some(*frames), aggregation: aggregate.parse().ok(), ..Default::default() },
                )
                .unwrap();
                let alone = match &set.choices[..] {
                    [] => chat.ask(question).unwrap().text,
                    choices => choices[chat.choose(question, choices).unwrap()[0].index].clone(),
                };
                assert_eq!(given.as_ref(), Some(&alone), "{name}");
            }
            for row in &report.results {
                let own = responses.iter().filter(|it| (it.frames, &it.aggregate) == (row.frames, &row.aggregate));
                assert_eq!(row.right, own.filter(|it| it.given.as_ref() == Some(&it.expected)).count());
            }
        }
    }
}

static LOOKS: AtomicUsize = AtomicUsize::new(0);

#[derive(Module, Debug)]
struct Counting {
    projector: Projector,
}

impl Connector for Counting {
    fn look(&self, encoder: &dyn VisionEncoder, pictures: &Visual) -> Result<Tensor<3>> {
        LOOKS.fetch_add(pictures.batch_size(), Ordering::Relaxed);
        self.projector.look(encoder, pictures)
    }

    fn connect(&self, seen: Tensor<3>, question: Option<&Text>) -> Result<Tensor<3>> {
        self.projector.connect(seen, question)
    }

    fn seen_length(&self, leading: usize, patches: usize) -> usize {
        self.projector.seen_length(leading, patches)
    }
}

#[test]
fn the_vision_encoder_runs_once_on_a_frame() {
    let ((_folder, set), (model, processor)) = (classes(), Multimodal::pretrained(fixture("llava"), &host()).unwrap());
    let projector = model.connector.downcast_ref::<Projector>().unwrap().clone();
    let model = Multimodal { connector: AnyConnector::new(Counting { projector }), ..model };
    run(&VideoQa { frames: vec![1, 3], ..VideoQa::default() }, &exact().assistant(model, processor).unwrap(), &set);
    // Of 20 frames, the middle one is also the second of three.
    assert_eq!(LOOKS.load(Ordering::Relaxed), 2 * 3);
}

struct LikesCats {
    score: f32,
    calls: Cell<usize>,
}

impl Judge for LikesCats {
    fn name(&self) -> String {
        "cats".into()
    }

    fn version(&self) -> String {
        "2.1".into()
    }

    fn judge(&self, question: &Question, _: &str) -> std::result::Result<Verdict, Box<dyn std::error::Error>> {
        self.calls.set(self.calls.get() + 1);
        let is_right = question.answer == "Cat";
        Ok(Verdict { is_right, score: if is_right { self.score } else { 1.0 } })
    }
}

#[test]
fn a_judge_decides_and_is_named() {
    let ((_folder, set), assistant) = (classes(), load("llava"));
    let [fair, wild] = [4.0, 6.0].map(|score| LikesCats { score, calls: Cell::new(0) });
    let (report, _) = run(&VideoQa { judge: Some(&fair), ..VideoQa::default() }, &assistant, &set);
    assert!(report.scoring == Scoring::Judge && fair.calls.get() <= 4);
    let report = serde_json::to_value(report).unwrap();
    assert_eq!(report["judge"], json!({"name": "cats", "version": "2.1"}));
    let row = json!({"frames": 8, "aggregate": "d2", "right": 1, "too_long": 0, "accuracy": 50.0, "score": 2.5, "by_kind": {"Cat": 100.0, "Dog": 0.0}});
    assert_eq!(report["results"][9], row);
    assert_mentions(
        VideoQa { judge: Some(&wild), ..VideoQa::default() }.run(&assistant, &set, |_| {}),
        &["cats", "score of 6"],
    );
}

#[test]
fn free_answers_are_matched_once_normalised_and_frames_that_do_not_fit_are_said_to() {
    let (folder, assistant) = (TempDir::new().unwrap(), load("llava"));
    write_frames(folder.path(), 30, 0);
    let aggregations = vec![Aggregation::OverFrames, Aggregation::Dense];
    let settings = VideoQa {
        frames: vec![30],
        aggregations,
        generation: Generation { max_tokens: 6, ..Default::default() },
        ..VideoQa::default()
    };
    let set = |answer| {
        let questions = vec![Question { text: "what?".into(), answer, kind: String::new() }];
        QuestionSet {
            videos: vec![vlm::eval::video_qa::VideoQuestions { video: folder.path().into(), questions }],
            choices: Vec::new(),
        }
    };
    let (wrong, responses) = run(&settings, &assistant, &set("never".into()));
    let (right, _) = run(&settings, &assistant, &set(format!("The {}!", responses[0].given.as_ref().unwrap())));
    assert_eq!((wrong.results[0].accuracy, right.results[0].accuracy), (Some(0.0), Some(100.0)));
    assert_eq!((right.results[1].accuracy, right.results[1].too_long), (None, 1));
}
