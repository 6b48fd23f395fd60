//! Progress and warnings, on stderr. Bars show only on a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use vlm::Download;

fn bar(length: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Names each file as its download starts, and shows a bar while it lasts.
pub fn downloads() -> impl Fn(Download) + Send + Sync {
    let current = Mutex::new((String::new(), ProgressBar::hidden()));
    move |Download { file, done, total }| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.0 != file {
            writeln!(io::stderr(), "downloading {file} ({})", HumanBytes(total)).ok();
            *current = (file.into(), bar(Some(total), "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left"));
        }
        current.1.set_position(done);
        if done == total {
            current.1.finish_and_clear();
        }
    }
}

/// A bar over a few long steps, with the name of the current one.
pub fn steps(count: usize) -> ProgressBar {
    bar(Some(count as u64), "{wide_bar} {pos}/{len} {msg:14} {elapsed}")
}

/// A bar over the steps of training, with the last loss.
pub fn training(steps: usize) -> ProgressBar {
    bar(Some(steps as u64), "{wide_bar} {pos}/{len}, {eta} left {msg:12}")
}

/// Counts the items that are done, and names those that are skipped.
pub struct Tally {
    bar: ProgressBar,
    pub done: usize,
    pub skipped: usize,
}

impl Tally {
    pub fn new(total: Option<usize>) -> Self {
        let template =
            if total.is_some() { "{wide_bar} {pos}/{len}, {elapsed}" } else { "{spinner} {pos} done, {elapsed}" };
        Self { bar: bar(total.map(|total| total as u64), template), done: 0, skipped: 0 }
    }

    /// Counts a result, and gives its value if it has one. A fault of the model ends the run.
    pub fn record<T>(&mut self, result: vlm::Result<T>) -> vlm::Result<Option<T>> {
        self.bar.inc(1);
        match result {
            Ok(value) => {
                self.done += 1;
                Ok(Some(value))
            }
            Err(vlm::Error::Data(error)) => {
                self.skipped += 1;
                self.warn(format_args!("skipped: {error}"));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub fn warn(&self, message: impl Display) {
        self.aside(|| writeln!(io::stderr(), "{message}")).ok();
    }

    /// Hides the bar while `print` writes to the terminal.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    /// Sums up what was skipped, and fails with `if_nothing` if nothing is left.
    pub fn finish(&self, if_nothing: impl Display) -> anyhow::Result<()> {
        self.bar.finish_and_clear();
        if self.skipped > 0 {
            self.warn(format_args!("{} skipped", self.skipped));
        }
        anyhow::ensure!(self.done > 0, "{if_nothing}");
        Ok(())
    }
}
