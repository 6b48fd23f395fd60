use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../vlm/tests/fixtures").join(name)
}

/// The binary, run in `folder` with its own cache, offline, and with none of the user's settings.
pub fn vlm(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vlm"));
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if ["HF_", "HUGGINGFACE_", "TRANSFORMERS_", "_PROXY"].iter().any(|part| upper.contains(part)) {
            command.env_remove(name);
        }
    }
    command
        .current_dir(folder)
        .env("HF_HOME", folder.join("home"))
        .env("HF_HUB_OFFLINE", "1")
        .args(arguments.split(' '));
    command
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

pub fn run(command: &mut Command) -> Run {
    command.output().unwrap().into()
}

impl Run {
    #[track_caller]
    pub fn expect(self, code: i32, on_stderr: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert!(
            on_stderr.iter().all(|word| self.stderr.contains(word)),
            "{:?} should mention {on_stderr:?}",
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn read_json(path: &Path) -> Value {
    vlm::data::files::read_json(path).unwrap()
}

/// Checks an `.npy` file against what transformers gives for some rows of a tiny checkpoint.
#[track_caller]
pub fn assert_vectors(path: &Path, model: &str, kind: &str, rows: &[usize]) {
    let expected = read_json(&fixture(&format!("{model}.json")));
    let expected: Vec<Vec<f32>> =
        rows.iter().map(|&row| serde_json::from_value(expected[kind][row]["vector"].clone()).unwrap()).collect();
    let npy = npyz::NpyFile::new(std::fs::File::open(path).unwrap()).unwrap();
    assert_eq!(npy.shape(), [rows.len() as u64, expected[0].len() as u64]);
    assert!(npy.into_vec::<f32>().unwrap().iter().zip(expected.concat()).all(|(a, b)| (a - b).abs() < 1e-4));
}
