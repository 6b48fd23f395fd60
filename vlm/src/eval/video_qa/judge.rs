use std::error::Error as StdError;
use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::json;

use super::Question;
use crate::{Error, Result};

/// Decides whether an answer means what the right one does. It is usually a language model.
///
/// Judges differ by several points on the same answers, so a report names its own.
pub trait Judge {
    /// What it is called.
    fn name(&self) -> String;

    /// What tells this release of it, and its rubric, from any other.
    fn version(&self) -> String;

    /// Its verdict on `given`.
    ///
    /// # Errors
    ///
    /// Any of its own, which ends the evaluation.
    fn judge(&self, question: &Question, given: &str) -> Result<Verdict, Box<dyn StdError>>;
}

/// What a [`Judge`] says of one answer.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub struct Verdict {
    /// Yes or no.
    #[serde(rename = "right")]
    pub is_right: bool,
    /// From 0, for no match in meaning, to 5.
    pub score: f32,
}

pub(super) fn consult(judge: &dyn Judge, question: &Question, given: &str) -> Result<Verdict> {
    let problem = match judge.judge(question, given) {
        Ok(verdict) if (0.0..=5.0).contains(&verdict.score) => return Ok(verdict),
        Ok(Verdict { score, .. }) => format!("it gave a score of {score}; have it give 0 to 5"),
        Err(cause) => cause.to_string(),
    };
    Err(Error::Judge { name: judge.name(), problem })
}

/// A judge in any language: a program that is run once for each answer, with no shell.
///
/// It reads `{"question", "expected", "given"}` as JSON, and prints `{"right": true, "score": 4}`. With `--version`, it prints that.
#[derive(Debug, Clone)]
pub struct ProgramJudge {
    program: OsString,
    version: String,
}

impl ProgramJudge {
    /// Asks `program` for its version.
    ///
    /// # Errors
    ///
    /// If it cannot be run, fails, or prints none.
    pub fn new(program: impl Into<OsString>) -> Result<Self> {
        let mut judge = Self { program: program.into(), version: String::new() };
        let version = judge.run(&["--version"], "").map_err(|problem| Error::Judge { name: judge.name(), problem })?;
        judge.version = version;
        Ok(judge)
    }

    fn run(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let unusable = |cause| format!("it cannot be run ({cause}); give the path of an executable program");
        let mut command = Command::new(&self.program);
        let mut child =
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(unusable)?;
        // One that does not read is judged by what it prints.
        child.stdin.take().expect("it is piped").write_all(input.as_bytes()).ok();
        let output = child.wait_with_output().map_err(unusable)?;
        match String::from_utf8_lossy(&output.stdout).trim() {
            _ if !output.status.success() => Err(format!("it ended with {}; see its own message", output.status)),
            "" => Err("it printed nothing; have it print its version for --version, and otherwise a verdict".into()),
            printed => Ok(printed.into()),
        }
    }
}

impl Judge for ProgramJudge {
    fn name(&self) -> String {
        std::path::Path::new(&self.program).file_name().unwrap_or(&self.program).to_string_lossy().into()
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn judge(&self, question: &Question, given: &str) -> Result<Verdict, Box<dyn StdError>> {
        let asked = json!({"question": question.text, "expected": question.answer, "given": given});
        let printed = self.run(&[], &format!("{asked}\n"))?;
        let remedy = r#"have it print {"right": true, "score": 4}"#;
        Ok(serde_json::from_str(&printed).map_err(|cause| format!("it printed {printed:?} ({cause}); {remedy}"))?)
    }
}
