//! Questions about videos, answered under several of FreeVA's settings side by side.
//!
//! ```no_run
//! use vlm::eval::video_qa::{ACTIVITY_QUESTION, QuestionSet, VideoQa};
//!
//! let assistant = vlm::Assistant::load(vlm::DEFAULT_ASSISTANT)?;
//! let clips = QuestionSet::from_classes("ucf101".as_ref(), ACTIVITY_QUESTION)?;
//! for row in VideoQa::default().run(&assistant, &clips, |_| {})?.results {
//!     println!("{} frames as {}: {} right", row.frames, row.aggregate, row.right);
//! }
//! # Ok::<(), vlm::Error>(())
//! ```

mod judge;
mod matching;
mod report;

use std::collections::{HashMap, HashSet};

pub use judge::{Judge, ProgramJudge, Verdict};
pub use matching::normalise;
pub use report::{JudgeIdentity, Report, Response, Row, Scoring};
use vlm_adapters::Aggregation;
use vlm_data::video::Video;
pub use vlm_data::video::{Question, QuestionFiles, QuestionSet, VideoQuestions};

use super::{TERSE, check_prompt};
use crate::assistant::{Chat, Clip, Generation, Montage};
use crate::{Assistant, Error, Result};

/// What is asked of clips in folders that are named after actions.
pub const ACTIVITY_QUESTION: &str = "What activity is shown? Answer briefly.";

/// What is compared, and how answers are scored.
#[derive(Clone)]
pub struct VideoQa<'a> {
    /// The numbers of frames; 4 and 8 by default.
    pub frames: Vec<usize>,
    /// Each is tried with each of those; FreeVA's five by default.
    pub aggregations: Vec<Aggregation>,
    /// Whether frames are aggregated before the connector, and not after it.
    pub before_connector: bool,
    /// What is asked, with `{}` for the question. By default it asks for a word or a phrase if answers are to be matched.
    pub prompt: Option<String>,
    /// How free answers are drawn; greedily, for up to 128 tokens, by default.
    pub generation: Generation,
    /// Decides which answers are right, in place of a match.
    pub judge: Option<&'a dyn Judge>,
}

impl Default for VideoQa<'_> {
    fn default() -> Self {
        Self {
            frames: vec![4, 8],
            aggregations: Aggregation::PUBLISHED.into(),
            before_connector: false,
            prompt: None,
            generation: Generation { max_tokens: 128, ..Generation::default() },
            judge: None,
        }
    }
}

impl VideoQa<'_> {
    /// Asks every question under every setting. The vision encoder runs once on each frame that any of them samples.
    ///
    /// `on_video` hears of each video's responses, or of why it is skipped.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, the model or the judge fails, or no video can be read.
    pub fn run(
        &self,
        assistant: &Assistant,
        set: &QuestionSet,
        mut on_video: impl FnMut(vlm_data::Result<&[Response]>),
    ) -> Result<Report> {
        self.check()?;
        let mut report = Report::new(self, set);
        let default = if report.scoring == Scoring::Match { TERSE } else { "{}" };
        let prompt = self.prompt.as_deref().unwrap_or(default);
        let mut run = Run { settings: self, assistant, choices: &set.choices, prompt, priors: HashMap::new() };
        let choices: HashSet<String> = set.choices.iter().map(|choice| normalise(choice)).collect();
        for item in &set.videos {
            let clips = Video::open(&item.video)
                .map_err(Into::into)
                .and_then(|video| assistant.watch_each(&video, &self.frames));
            match clips {
                Ok(clips) => {
                    let responses = run.ask(item, &clips)?;
                    let is_offered = |answer: &str| choices.is_empty() || choices.contains(&normalise(answer));
                    report.unanswerable +=
                        item.questions.iter().filter(|question| !is_offered(&question.answer)).count();
                    report.add(item, &responses);
                    on_video(Ok(&responses));
                }
                Err(Error::Data(unreadable)) => {
                    report.skipped += 1;
                    on_video(Err(unreadable));
                }
                Err(error) => return Err(error),
            }
        }
        if report.questions == 0 {
            return Err(vlm_data::Error::Input(
                "no video with a question could be read; mend what was said of each".into(),
            )
            .into());
        }
        Ok(report.finish())
    }

    fn check(&self) -> Result<()> {
        if self.frames.is_empty() || self.aggregations.is_empty() {
            return Err(Error::Argument("give at least one number of frames and one aggregation".into()));
        }
        check_prompt(self.prompt.as_deref())?;
        let check = |&frames| vlm_core::Error::check_range("frames", frames, 1..=vlm_data::video::MAX_FRAMES);
        Ok(self.frames.iter().try_for_each(check)?)
    }
}

struct Run<'a> {
    settings: &'a VideoQa<'a>,
    assistant: &'a Assistant,
    choices: &'a [String],
    prompt: &'a str,
    /// For each question, the choices' likelihoods with no picture.
    priors: HashMap<String, Vec<f32>>,
}

impl Run<'_> {
    /// Setting after setting, in the order of the report's rows.
    fn ask(&mut self, item: &VideoQuestions, clips: &[Clip]) -> Result<Vec<Response>> {
        let (settings, mut responses) = (self.settings, Vec::new());
        // Settings often give the same answer, and a judge may be slow or dear.
        let mut verdicts = HashMap::new();
        for (clip, &frames) in clips.iter().zip(&settings.frames) {
            for &aggregation in &settings.aggregations {
                let mut chat = self.assistant.chat().with_generation(settings.generation);
                chat.show_clip(
                    &clip
                        .clone()
                        .with_aggregation(Montage { aggregation, before_connector: settings.before_connector }),
                )?;
                for (index, question) in item.questions.iter().enumerate() {
                    let given = match self.answer(&mut chat, question) {
                        Err(Error::Context { .. }) => None,
                        given => Some(given?),
                    };
                    let mut response = Response::new(item, question, (frames, aggregation), given);
                    if let Some(given) = &response.given {
                        let key = (index, given.clone());
                        let known = verdicts.get(&key).copied();
                        (response.is_right, response.score) = known.map_or_else(|| self.score(question, given), Ok)?;
                        verdicts.insert(key, (response.is_right, response.score));
                    }
                    responses.push(response);
                }
            }
        }
        Ok(responses)
    }

    fn answer(&mut self, chat: &mut Chat, question: &Question) -> Result<String> {
        let text = self.prompt.replace("{}", &question.text);
        if self.choices.is_empty() {
            return Ok(chat.ask_aside(&text)?.text);
        }
        if !self.priors.contains_key(&text) {
            self.priors.insert(text.clone(), self.assistant.chat().likelihoods(&text, self.choices)?);
        }
        Ok(self.choices[chat.choose_against(&text, self.choices, &self.priors[&text])?[0].index].clone())
    }

    fn score(&self, question: &Question, given: &str) -> Result<(bool, Option<f32>)> {
        Ok(match self.settings.judge {
            Some(judge) => {
                judge::consult(judge, question, given).map(|verdict| (verdict.is_right, Some(verdict.score)))?
            }
            None if self.choices.contains(&question.answer) => (given == question.answer, None),
            None => (normalise(given) == normalise(&question.answer), None),
        })
    }
}
