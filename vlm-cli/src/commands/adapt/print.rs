use std::io::{self, Write};

use serde_json::json;
use vlm::adapters::Preset;
use vlm::few_shot::{Evaluation, Miss, Study};

use crate::commands::path_text;

/// More would push the tables off the screen.
const MOST_MISSES: usize = 20;

pub struct Report<'a> {
    pub study: &'a Study,
    pub results: &'a [(Preset, Option<Evaluation>)],
    /// The result whose details are printed.
    pub featured: usize,
    pub skipped: usize,
}

impl Report<'_> {
    pub fn json(&self, out: &mut impl Write) -> io::Result<()> {
        let miss = |miss: &Miss| json!({"path": path_text(&miss.path), "label": miss.label, "predicted": miss.predicted, "times": miss.times});
        let results = self.results.iter().map(|(method, evaluation)| {
            let evaluation = evaluation.as_ref();
            json!({
                "method": method.name(),
                "accuracy": evaluation.map(|it| it.accuracy),
                "std": evaluation.map(|it| it.std),
                "mean_recall": evaluation.map(|it| it.mean_recall),
                "classes": evaluation.map_or(&[][..], |it| &it.classes),
                "missed": evaluation.iter().flat_map(|it| &it.missed).map(miss).collect::<Vec<_>>(),
            })
        });
        let report = json!({
            "results": results.collect::<Vec<_>>(),
            "measured_by": if self.study.test_pictures() > 0 { "test" } else { "cross-validation" },
            "seeds": self.study.seeds(),
            "skipped": self.skipped,
        });
        writeln!(out, "{report}")
    }

    pub fn text(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}", self.study)?;
        let (featured, Some(Evaluation { classes, missed, .. })) = &self.results[self.featured] else { return Ok(()) };
        writeln!(out, "\n{:14} {:>8} {:>5} {:>12}", "method", "accuracy", "std", "mean recall")?;
        for (method, evaluation) in self.results {
            let Some(Evaluation { accuracy, std, mean_recall, .. }) = evaluation else { continue };
            let std = if self.study.seeds() > 1 { format!("{std:.1}") } else { "-".into() };
            writeln!(out, "{method:14} {accuracy:8.1} {std:>5} {mean_recall:12.1}")?;
        }

        let heading = format!("class, by {featured}");
        let width = classes.iter().map(|class| class.name.chars().count()).fold(heading.len(), usize::max);
        writeln!(out, "\n{heading:width$} {:>8} {:>9} {:>6}", "scored", "precision", "recall")?;
        for class in classes {
            let [precision, recall] =
                [class.precision, class.recall].map(|it| it.map_or("-".into(), |it| format!("{it:.1}")));
            writeln!(out, "{:width$} {:8} {precision:>9} {recall:>6}", class.name, class.pictures)?;
        }

        writeln!(out, "\nmissed by {featured}: {}", missed.len())?;
        for miss in missed.iter().take(MOST_MISSES) {
            writeln!(out, "{}\ttaken for {}", path_text(&miss.path), miss.predicted)?;
        }
        if missed.len() > MOST_MISSES {
            writeln!(out, "and {} more, which --json lists", missed.len() - MOST_MISSES)?;
        }
        Ok(())
    }
}
