use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use vlm::adapters::Aggregation;
use vlm::assistant::Generation;
use vlm::eval::video_qa::{
    ACTIVITY_QUESTION, Judge, ProgramJudge, QuestionFiles, QuestionSet, Report, Scoring, VideoQa,
};

use super::log::Log;
use crate::commands::trimmed;
use crate::common::{Common, frame_count, positive};
use crate::progress::Tally;

/// Accuracy on questions about videos, for each number of frames and aggregation
#[derive(Args)]
#[command(after_help = "Examples:\n  vlm eval video-qa --videos ucf101 --frames 4\n  \
    vlm eval video-qa --videos YouTubeClips --questions test_qa.json --names youtube_mapping.txt --aggregate s1,d1")]
pub struct Comparison {
    /// The folder that holds the videos; without --questions, in one folder for each class
    #[arg(long, value_name = "DIR")]
    videos: PathBuf,
    /// The questions, as MSVD-QA, MSRVTT-QA or ActivityNet-QA has them
    #[arg(long, value_name = "FILE")]
    questions: Option<PathBuf>,
    /// The answers, where they are apart, as ActivityNet-QA's are
    #[arg(long, value_name = "FILE", requires = "questions")]
    answers: Option<PathBuf>,
    /// Each video's name and id, as in MSVD-QA's youtube_mapping.txt
    #[arg(long, value_name = "FILE", requires = "questions")]
    names: Option<PathBuf>,
    /// What is asked of clips in class folders
    #[arg(long, value_name = "TEXT", default_value = ACTIVITY_QUESTION, conflicts_with = "questions")]
    question: String,
    /// Choose among these answers, separated by commas; class folders give their own
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', requires = "questions")]
    choices: Vec<String>,
    /// The numbers of frames to compare, separated by commas
    #[arg(long, value_name = "T", value_delimiter = ',', value_parser = frame_count(), default_values_t = VideoQa::default().frames)]
    frames: Vec<usize>,
    /// The aggregations to compare, separated by commas; also max:STRIDE and mean:STRIDE
    #[arg(long, value_name = "MODE", value_delimiter = ',', default_values_t = VideoQa::default().aggregations)]
    aggregate: Vec<Aggregation>,
    /// Aggregate frames before the connector, and not after it
    #[arg(long)]
    before_connector: bool,
    /// What is asked, with {} for the question [default: it asks for a word or a phrase if answers are to be matched]
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// The most tokens in a free answer
    #[arg(long, value_name = "N", default_value_t = VideoQa::default().generation.max_tokens, value_parser = positive())]
    max_tokens: usize,
    /// A program that reads {"question", "expected", "given"}, prints {"right": true, "score": 0 to 5}, and has --version
    #[arg(long, value_name = "PROGRAM")]
    judge: Option<PathBuf>,
    /// Use only this many videos, spread evenly over them all
    #[arg(long, value_name = "N", value_parser = positive())]
    limit: Option<usize>,
    /// Write every answer to this file, as JSON Lines; FILE.partial has them meanwhile
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Comparison {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let (set, judge) = (self.question_set()?, self.judge.as_ref().map(ProgramJudge::new).transpose()?);
        let mut log = Log::create(self.out.as_deref())?;
        let settings = VideoQa {
            frames: self.frames.clone(),
            aggregations: self.aggregate.clone(),
            before_connector: self.before_connector,
            prompt: self.prompt.clone(),
            generation: Generation { max_tokens: self.max_tokens, ..Generation::default() },
            judge: judge.as_ref().map(|judge| judge as &dyn Judge),
        };
        let assistant = self.common.load_assistant()?;
        let mut tally = Tally::new(Some(set.videos.len()));
        let report = settings.run(&assistant, &set, |outcome| {
            if let Ok(Some(responses)) = tally.record(outcome.map_err(Into::into)) {
                log.append(responses);
            }
        })?;
        tally.finish("no video was read")?;
        if report.unanswerable > 0 {
            tally.warn(format_args!(
                "the right answer is not among the choices for {} of the questions",
                report.unanswerable
            ));
        }
        let logged = log.finish();
        if self.common.json { writeln!(out, "{}", serde_json::to_string(&report)?) } else { print(&report, out) }?;
        Ok(logged?)
    }

    fn question_set(&self) -> vlm::data::Result<QuestionSet> {
        let set = match &self.questions {
            None => QuestionSet::from_classes(&self.videos, &self.question)?,
            Some(questions) => {
                let files = QuestionFiles { questions, answers: self.answers.as_deref(), names: self.names.as_deref() };
                let choices = trimmed(&self.choices).into_iter().map(Into::into).collect();
                QuestionSet { choices, ..QuestionSet::read(&self.videos, files)? }
            }
        };
        Ok(set.thinned_to(self.limit.unwrap_or(usize::MAX)))
    }
}

fn print(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let scoring = match (&report.judge, report.scoring) {
        (Some(judge), _) => format!("judged by {} ({})", judge.name, judge.version),
        (None, Scoring::Choices) => "scored by choices".into(),
        (None, _) => "scored by normalised match".into(),
    };
    writeln!(out, "{} videos, {} questions, {scoring}", report.videos, report.questions)?;
    writeln!(out, "frames  aggregate  right  accuracy{}", if report.judge.is_some() { "  score" } else { "" })?;
    for row in &report.results {
        write!(out, "{:6}  {:9}  ", row.frames, row.aggregate)?;
        match row.accuracy {
            None => write!(out, "too long for the model's context")?,
            Some(accuracy) => {
                write!(out, "{:5}  {accuracy:7.1}%", row.right)?;
                row.score.map(|score| write!(out, "  {score:5.2}")).transpose()?;
                (row.too_long > 0)
                    .then(|| write!(out, "  ({} too long, and counted wrong)", row.too_long))
                    .transpose()?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
