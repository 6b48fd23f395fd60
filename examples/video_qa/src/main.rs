//! Compares FreeVA's aggregations on labelled clips: first by choices, then on free answers under a judge of its own.
//!
//! With no argument it films the bundled photos. It also takes a folder with one folder of clips for each action.

mod panning;

use std::error::Error;
use std::path::PathBuf;

use vlm::Assistant;
use vlm::assistant::Generation;
use vlm::eval::video_qa::{ACTIVITY_QUESTION, Judge, Question, QuestionSet, Verdict, VideoQa, normalise};

/// Scores an answer by its share of the right one's words. A real judge would ask a language model.
struct SharedWords;

impl Judge for SharedWords {
    fn name(&self) -> String {
        "shared words".into()
    }

    fn version(&self) -> String {
        "1".into()
    }

    fn judge(&self, question: &Question, given: &str) -> Result<Verdict, Box<dyn Error>> {
        let (expected, given) = (normalise(&question.answer), normalise(given));
        let found = expected.split(' ').filter(|word| given.split(' ').any(|own| own == *word)).count();
        let share = found as f32 / expected.split(' ').count() as f32;
        Ok(Verdict { is_right: share > 0.5, score: 5.0 * share })
    }
}

fn main() -> anyhow::Result<()> {
    let filmed = tempfile::tempdir()?;
    let chosen = match std::env::args_os().nth(1).map(PathBuf::from) {
        Some(folder) => QuestionSet::from_classes(&folder, ACTIVITY_QUESTION)?,
        None => QuestionSet::from_classes(panning::film(filmed.path())?, "What is shown? Answer briefly.")?,
    };
    let free = QuestionSet { choices: Vec::new(), ..chosen.clone() };

    let assistant = Assistant::load(vlm::DEFAULT_ASSISTANT)?;
    let generation = Generation { max_tokens: 24, ..Generation::default() };
    for (title, set, judge) in [("By choices", chosen, None), ("Judged", free, Some(&SharedWords as &dyn Judge))] {
        let settings = VideoQa { frames: vec![4], generation, judge, ..VideoQa::default() };
        let report =
            settings.run(&assistant, &set, |video| drop(video.inspect_err(|why| eprintln!("skipped: {why}"))))?;
        println!("{title}, of {} clips:", report.videos);
        report.results.iter().for_each(|row| println!("  {}: {} right", row.aggregate, row.right));
    }
    Ok(())
}
