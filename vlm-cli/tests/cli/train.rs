use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::common::*;

const STEPS: usize = 120;

fn set_up() -> TempDir {
    let folder = TempDir::new().unwrap();
    let rows = ["9x7.png,a cat", "45x131.png,a dog", "900x50.png,a red photo", "gone.png,nothing"].join("\n");
    fs::write(folder.path().join("pairs.csv"), rows).unwrap();
    let source = format!("format = 'csv'\npath = 'pairs.csv'\npictures = {:?}", fixture("pictures"));
    let recipe = format!(
        "[model]\npretrained = {:?}\n[[data]]\n{source}\n[[validation]]\n{source}\n[train]\nsteps = {STEPS}\n[run]\nbatch_size = 2\naugment = true\ncheckpoint_every = 2",
        fixture("clip")
    );
    fs::write(folder.path().join("recipe.toml"), recipe).unwrap();
    folder
}

/// Starts or resumes a run, and waits until it has logged so many lines.
fn run_until(folder: &Path, lines: usize) -> Child {
    let mut command = vlm(folder, "train recipe.toml --out out --resume");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    while fs::read_to_string(folder.join("out/metrics.jsonl")).unwrap_or_default().lines().count() < lines {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

#[test]
fn a_run_that_is_killed_at_random_moments_ends_with_the_same_weights() {
    let (folder, rng) = (set_up(), &mut vlm::core::Rng::with_seed(0));
    let folder = folder.path();
    let whole = run(&mut vlm(folder, "train recipe.toml --out whole --json"))
        .expect(0, &["gone.png", "skipped", "held out"])
        .json();
    assert!(whole["steps"] == STEPS && whole["skipped"].as_u64() > Some(50));
    for lines in (0..60).step_by(6) {
        let mut child = run_until(folder, lines);
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    assert_eq!(
        run(&mut vlm(folder, "train recipe.toml --out out --resume --json --threads 1")).expect(0, &[]).json(),
        whole
    );
    let [whole, resumed] = ["whole", "out"].map(|name| {
        let bytes = fs::read(folder.join(name).join("model.safetensors")).unwrap();
        // The header's entries come in any order.
        bytes[8 + usize::from_le_bytes(bytes[..8].try_into().unwrap())..].to_vec()
    });
    assert!(whole == resumed);
    assert_eq!(fs::read_to_string(folder.join("out/metrics.jsonl")).unwrap().lines().count(), STEPS + 11);
    run(&mut vlm(folder, "embed --texts pairs.csv --out x.npy --model out")).expect(0, &[]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_first() {
    let folder = set_up();
    let recipe = folder.path().join("recipe.toml");
    let endless = fs::read_to_string(&recipe)
        .unwrap()
        .replace("checkpoint_every = 2", "")
        .replace("steps = 120", "steps = 9000000");
    fs::write(recipe, endless).unwrap();
    let child = run_until(folder.path(), 4);
    run(&mut vlm(folder.path(), "train recipe.toml --out out --resume")).expect(1, &["in use by another run"]);
    assert!(!folder.path().join("out/checkpoint.safetensors").exists());
    assert!(Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    let stopped = Run::from(child.wait_with_output().unwrap());
    let steps = fs::read_to_string(folder.path().join("out/metrics.jsonl")).unwrap().lines().count() - 1;
    stopped.expect(1, &[&format!("stopped after step {steps},"), "--resume"]);
    let checkpoint = fs::read(folder.path().join("out/checkpoint.safetensors")).unwrap();
    assert!(String::from_utf8_lossy(&checkpoint).contains(&format!(r#"\"step\":{steps},"#)));

    run(&mut vlm(folder.path(), "train recipe.toml --out other --finish")).expect(1, &["no checkpoint"]);
    assert_eq!(
        run(&mut vlm(folder.path(), "train recipe.toml --out out --finish --json")).expect(0, &[]).json()["steps"],
        steps
    );
    run(&mut vlm(folder.path(), "embed --texts pairs.csv --out x.npy --model out")).expect(0, &[]);
}
