use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::find::find_videos;
use crate::files::{numbered_lines, read_json, read_text};
use crate::{Error, Result, class_folders};

/// ActivityNet-QA's `type`s.
const KINDS: [&str; 9] = ["motion", "spatial", "temporal", "yes/no", "color", "object", "location", "number", "other"];

/// Videos, with questions whose answers are known.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QuestionSet {
    /// Each video once.
    pub videos: Vec<VideoQuestions>,
    /// The answers to choose from. With none, they are written freely.
    pub choices: Vec<String>,
}

/// All that is asked about one video.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VideoQuestions {
    /// A file, or a folder of frames. It may be missing.
    pub video: PathBuf,
    /// The questions.
    pub questions: Vec<Question>,
}

/// A question with its answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    /// What is asked.
    pub text: String,
    /// The right answer.
    pub answer: String,
    /// What results are grouped by: its class, its stated type, or else its first word.
    pub kind: String,
}

/// The files of MSVD-QA, MSRVTT-QA or ActivityNet-QA.
#[derive(Debug, Clone, Copy)]
pub struct QuestionFiles<'a> {
    /// A JSON array of objects, each with a `question` and a `video_id` or `video_name`.
    pub questions: &'a Path,
    /// One of objects with a `question_id` and an `answer`, unless the questions have their own.
    pub answers: Option<&'a Path>,
    /// Lines of a video's name and its id, as in MSVD-QA's `youtube_mapping.txt`, unless videos are named by their ids.
    pub names: Option<&'a Path>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a `question`")]
struct Asked {
    question: String,
    video_id: Option<Value>,
    video_name: Option<Value>,
    #[serde(flatten)]
    answered: Answered,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a `question_id` and an `answer`")]
struct Answered {
    question_id: Option<Value>,
    answer: Option<Value>,
    #[serde(rename = "type")]
    kind: Option<Value>,
}

impl QuestionSet {
    /// Asks `question` of the videos in each folder of `root`, with the folders' names as the choices:
    /// `ApplyEyeMakeup` and `apply_eye_makeup` both stand for "Apply eye makeup".
    ///
    /// # Errors
    ///
    /// As [`class_folders`], and if there are fewer than two classes, or one has no video.
    pub fn from_classes(root: &Path, question: &str) -> Result<Self> {
        let mut set = Self::default();
        for class in class_folders(root, drop)? {
            let (answer, videos) = (phrase(&class.name), find_videos(&class.path)?);
            if videos.is_empty() {
                return Err(Error::content(
                    &class.path,
                    "holds no video; put the class's clips in it, each a file or a folder of frames",
                ));
            }
            if set.choices.contains(&answer) {
                return Err(Error::content(
                    &class.path,
                    format!("is a second class {answer:?}; merge them, or rename one"),
                ));
            }
            let questions = vec![Question { text: question.into(), answer: answer.clone(), kind: answer.clone() }];
            set.videos.extend(videos.into_iter().map(|video| VideoQuestions { video, questions: questions.clone() }));
            set.choices.push(answer);
        }
        if set.choices.len() < 2 {
            return Err(Error::content(
                root,
                "holds one class, which leaves nothing to choose; give a folder of at least two",
            ));
        }
        Ok(set)
    }

    /// Reads questions about the videos under `root`. The one with the id 7 may be named `7`, `vid7`, `video7` or `v_7`.
    ///
    /// # Errors
    ///
    /// If a file is unreadable or malformed, a question lacks its video's name or its answer, a name fits
    /// videos in two folders, or no video is found.
    pub fn read(root: &Path, files: QuestionFiles) -> Result<Self> {
        let (asked, mut answers) = (read_json::<Vec<Asked>>(files.questions)?, read_answers(files.answers)?);
        let (catalogue, mut places, mut set) = (Catalogue::new(root, files.names)?, HashMap::new(), Self::default());
        for (number, Asked { question, video_id, video_name, answered }) in (1..).zip(asked) {
            let lacks = |what: &str| Error::content(files.questions, format!("question {number} {what}"));
            let name =
                text_of(video_name.or(video_id)).ok_or_else(|| lacks("has no `video_id` or `video_name`; add one"))?;
            let apart = text_of(answered.question_id.clone()).and_then(|id| answers.get_mut(&id)?.pop_front());
            let own = Some(answered).filter(|_| files.answers.is_none());
            let (answer, kind) = apart.or(own).map_or((None, None), |answered| (answered.answer, answered.kind));
            let answer = text_of(answer)
                .ok_or_else(|| lacks("has no answer; give the file of answers that has its `question_id`"))?;
            let first_word =
                question.split_whitespace().next().ok_or_else(|| lacks("is blank; write it, or remove it"))?;
            let kind = text_of(kind).map_or_else(|| first_word.to_lowercase(), named_kind);

            let video = catalogue.find(&name)?;
            let place = *places.entry(video.clone()).or_insert_with(|| {
                set.videos.push(VideoQuestions { video, questions: Vec::new() });
                set.videos.len() - 1
            });
            set.videos[place].questions.push(Question { text: question.trim().into(), answer, kind });
        }
        match set.videos.first() {
            None => Err(Error::content(files.questions, "has no question; give a JSON array of some")),
            Some(first) if !set.videos.iter().any(|item| item.video.exists()) => {
                let name = first.video.file_name().unwrap_or_default();
                let remedy = "give their folder, and for MSVD-QA its file of names";
                Err(Error::content(root, format!("holds none of the questions' videos, such as {name:?}; {remedy}")))
            }
            Some(_) => Ok(set),
        }
    }

    /// At most `count` of its videos, spread evenly over those that exist.
    #[must_use]
    pub fn thinned_to(mut self, count: usize) -> Self {
        if count < self.videos.len() {
            self.videos.retain(|item| item.video.exists());
        }
        let (total, count) = (self.videos.len(), count.min(self.videos.len()));
        Self { videos: (0..count).map(|at| self.videos[at * total / count].clone()).collect(), ..self }
    }
}

/// Answers that share an id go to its questions in order.
fn read_answers(path: Option<&Path>) -> Result<HashMap<String, VecDeque<Answered>>> {
    let mut answers = HashMap::<_, VecDeque<_>>::new();
    for answered in path.map(read_json::<Vec<Answered>>).transpose()?.unwrap_or_default() {
        answers.entry(text_of(answered.question_id.clone()).unwrap_or_default()).or_default().push_back(answered);
    }
    Ok(answers)
}

/// Ids and answers are numbers in some files, and strings in others.
fn text_of(value: Option<Value>) -> Option<String> {
    match value? {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        // pandas writes a whole number with a point if its column has a gap.
        Value::Number(number) => Some(number.to_string().trim_end_matches(".0").into()),
        Value::Bool(is_so) => Some(if is_so { "yes" } else { "no" }.into()),
        _ => None,
    }
}

fn named_kind(kind: String) -> String {
    kind.parse().ok().and_then(|number: usize| KINDS.get(number)).map_or(kind, |&name| name.into())
}

/// A class's name as the start of a sentence. A capital after a small letter begins a word.
fn phrase(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let is_lower = |at: usize| letters.get(at).is_some_and(|letter| letter.is_lowercase());
    let spell = |(at, &letter): (usize, &char)| match at.checked_sub(1) {
        None => letter.to_uppercase().to_string(),
        Some(before) if letter.is_uppercase() && is_lower(before) && is_lower(at + 1) => {
            format!(" {}", letter.to_lowercase())
        }
        Some(before) if letter.is_uppercase() && is_lower(before) => format!(" {letter}"),
        Some(_) => letter.into(),
    };
    letters.iter().enumerate().map(spell).collect()
}

/// Finds videos by the names that questions give them.
struct Catalogue<'a> {
    root: &'a Path,
    /// By their names, with and without extensions.
    videos: HashMap<String, Vec<PathBuf>>,
    /// From ids to names.
    names: HashMap<String, String>,
}

impl<'a> Catalogue<'a> {
    fn new(root: &'a Path, names: Option<&Path>) -> Result<Self> {
        let mut catalogue = Self { root, videos: HashMap::new(), names: HashMap::new() };
        let mut videos = find_videos(root)?;
        // A folder beside a file of its name holds pictures from it.
        videos.sort_by_cached_key(|video| video.is_dir());
        for video in videos {
            for name in [video.file_stem().filter(|_| !video.is_dir()), video.file_name()].into_iter().flatten() {
                catalogue.videos.entry(name.to_string_lossy().into()).or_default().push(video.clone());
            }
        }
        let Some(path) = names else { return Ok(catalogue) };
        for (number, line) in numbered_lines(&read_text(path)?) {
            let (name, id) = line.trim().rsplit_once(char::is_whitespace).ok_or_else(|| {
                Error::content(path, format!("line {number} is not `NAME ID`; write it as `-4wsuPCjDBc_5_15 vid1`"))
            })?;
            catalogue.names.insert(id.into(), name.trim_end().into());
        }
        Ok(catalogue)
    }

    /// For a video that is not there, a path that is not either.
    fn find(&self, id: &str) -> Result<PathBuf> {
        let spellings = ["", "vid", "video", "v_"].map(|prefix| format!("{prefix}{id}"));
        let mut names = spellings.iter().filter_map(|id| self.names.get(id)).chain(&spellings).peekable();
        let likeliest = names.peek().map_or(id, |name| name);
        let Some(found) = names.find_map(|name| self.videos.get(name)) else {
            return Ok(self.root.join(format!("{}.mp4", likeliest.replace(['/', '\\', ':'], "_"))));
        };
        match found.iter().find(|other| other.parent() != found[0].parent()) {
            None => Ok(found[0].clone()),
            Some(twin) => Err(Error::content(
                twin,
                format!("has the same name as {}; give a folder with only one", found[0].display()),
            )),
        }
    }
}
