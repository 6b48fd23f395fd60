//! Downloads, against a mock of the Hub.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::common::*;
use crate::mock_hub::*;

const SECOND_COMMIT: &str = "2222222222222222222222222222222222222222";

struct Machine {
    folder: TempDir,
    hub: MockHub,
}

impl Machine {
    fn new(fault: Option<Fault>) -> Self {
        Self { folder: TempDir::new().unwrap(), hub: MockHub::start(fault) }
    }

    fn command(&self, model: &str, out: &str) -> Command {
        let mut command =
            vlm(self.folder.path(), &format!("embed --precision f32 --model {model} --out {out} --images"));
        command.arg(fixture("pictures/9x7.png")).env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", &self.hub.endpoint);
        command.env("HF_TOKEN", TOKEN).env("HF_HUB_DOWNLOAD_TIMEOUT", "2");
        command
    }

    fn embed(&self, model: &str) -> Run {
        self.checked(&mut self.command(model, "x.npy"))
    }

    /// Whatever happens, no secret shows, the cache holds only whole files, and a result is right.
    fn checked(&self, command: &mut Command) -> Run {
        let run = run(command);
        let output = format!("{}{}", run.stdout, run.stderr);
        assert!(!output.contains(TOKEN) && !output.contains(SIGNATURE), "{output}");
        self.assert_cache_is_clean();
        if run.code == Some(0) {
            assert_vectors(&self.folder.path().join("x.npy"), "clip", "images", &[3]);
        }
        run
    }

    fn cache(&self, path: &str) -> PathBuf {
        self.folder.path().join("home/hub/models--owner--clip").join(path)
    }

    fn assert_cache_is_clean(&self) {
        let genuine: Vec<_> =
            entries(&fixture("clip")).iter().map(|path| hash_of(name_of(path), &fs::read(path).unwrap())).collect();
        for blob in entries(&self.cache("blobs")) {
            let hash = hash_of(if name_of(&blob).len() == 64 { WEIGHTS } else { "" }, &fs::read(&blob).unwrap());
            assert!(name_of(&blob) == hash && genuine.contains(&hash), "{blob:?} is bad");
        }
        for file in entries(&self.cache("snapshots")).iter().flat_map(|snapshot| entries(snapshot)) {
            assert!(
                fs::read(&file).unwrap() == fs::read(fixture("clip").join(name_of(&file))).unwrap(),
                "{file:?} is bad"
            );
        }
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn name_of(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[test]
fn a_download_fills_the_standard_cache_once_and_keeps_the_token_from_storage() {
    let machine = Machine::new(None);
    machine.embed("owner/clip").expect(0, &["downloading model.safetensors"]);
    assert_eq!(fs::read_to_string(machine.cache("refs/main")).unwrap(), FIRST_COMMIT);
    // No tokenizer, since only the tower for pictures was needed.
    assert_eq!(entries(&machine.cache("snapshots").join(FIRST_COMMIT)).len(), 3);
    assert!(machine.hub.state().requests.drain(..).all(|request| request.has_token != request.to_storage));

    assert_eq!(machine.embed("owner/clip").expect(0, &[]).stderr, "");
    let lines: Vec<_> = machine.hub.state().requests.drain(..).map(|request| request.line).collect();
    assert!(lines.iter().all(|line| line.starts_with("HEAD") && line.contains("/main/config.json")), "{lines:?}");
}

#[test]
fn no_fault_leaves_a_bad_file_and_a_later_run_recovers() {
    let faults = [
        (Fault::ErrorPage(503), "HTTP 503"),
        (Fault::ErrorPage(403), "HTTP 403"),
        (Fault::ErrorPage(404), "HTTP 404"),
        (Fault::ErrorPage(200), "checksum"),
        (Fault::WrongContent, "checksum"),
        (Fault::Stall, "timed out"),
        (Fault::Cut, "connection failed"),
        (Fault::SignInPage, "sign-in page"),
        (Fault::Silent, "timed out"),
    ];
    std::thread::scope(|scope| {
        for (fault, cause) in faults {
            scope.spawn(move || {
                let machine = Machine::new(Some(fault));
                let file = if matches!(fault, Fault::SignInPage | Fault::Silent) { "config.json" } else { WEIGHTS };
                machine.embed("owner/clip").expect(1, &["owner/clip", file, cause]);
                machine.hub.state().fault = None;
                machine.embed("owner/clip").expect(0, &[]);
            });
        }
    });
}

#[test]
fn a_cut_download_goes_on_from_where_it_stopped() {
    let machine = Machine::new(Some(Fault::Flaky));
    machine.embed("owner/clip").expect(0, &[]);
    assert_eq!(machine.hub.weight_downloads(), 2);
}

#[test]
fn a_busy_hub_is_asked_again() {
    Machine::new(Some(Fault::Busy)).embed("owner/clip").expect(0, &[]);
}

#[test]
fn updating_one_tower_does_not_take_the_other_from_offline_use() {
    let machine = Machine::new(None);
    let classify = || {
        let mut command = vlm(machine.folder.path(), "classify --labels a,b --model owner/clip");
        command.arg(fixture("pictures")).env("HF_ENDPOINT", &machine.hub.endpoint);
        command
    };
    run(classify().env_remove("HF_HUB_OFFLINE")).expect(0, &[]);
    machine.hub.state().main = SECOND_COMMIT;
    machine.embed("owner/clip").expect(0, &[]);
    run(&mut classify()).expect(0, &[]);
}

#[test]
fn a_gated_model_needs_the_right_token_from_the_variable_or_the_file() {
    let machine = Machine::new(Some(Fault::Gated));
    let command = || machine.command("owner/clip", "x.npy");
    machine.checked(command().env_remove("HF_TOKEN")).expect(1, &["gated", "HF_TOKEN"]);
    machine.checked(command().env("HF_TOKEN", format!("{TOKEN}expired"))).expect(1, &["gated"]);
    machine.checked(command().env("HF_TOKEN", format!("{TOKEN}\nsecond line"))).expect(1, &["HF_TOKEN"]);
    fs::create_dir_all(machine.folder.path().join("home")).unwrap();
    fs::write(machine.folder.path().join("home/token"), format!("{TOKEN}\n")).unwrap();
    machine.checked(command().env_remove("HF_TOKEN")).expect(0, &[]);

    let mut hub = vlm::Hub::default();
    hub.token = Some(TOKEN.into());
    assert!(!format!("{:?}", vlm::Embedder::options().hub(hub)).contains(TOKEN));
}

#[test]
fn several_processes_at_once_download_one_copy() {
    let machine = Machine::new(Some(Fault::Slow));
    let outs = ["a.npy", "b.npy", "c.npy"];
    let start = |out| machine.command("owner/clip", out).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for (child, out) in outs.map(start).into_iter().zip(outs) {
        Run::from(child.wait_with_output().unwrap()).expect(0, &[]);
        assert_vectors(&machine.folder.path().join(out), "clip", "images", &[3]);
    }
    machine.assert_cache_is_clean();
    assert_eq!(machine.hub.weight_downloads(), 1);
}

#[test]
fn a_killed_download_is_not_taken_for_the_file() {
    let machine = Machine::new(Some(Fault::Stall));
    let mut child = machine.command("owner/clip", "x.npy").stderr(Stdio::null()).spawn().unwrap();
    while machine.hub.weight_downloads() == 0 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(!machine.cache("snapshots").join(FIRST_COMMIT).join(WEIGHTS).exists());
    assert!(!machine.cache("blobs").join(hash_of(WEIGHTS, &fs::read(fixture("clip").join(WEIGHTS)).unwrap())).exists());
    machine.hub.state().fault = None;
    machine.embed("owner/clip").expect(0, &[]);
}

#[test]
fn offline_uses_the_cache_and_makes_no_request() {
    let machine = Machine::new(None);
    let offline = || machine.checked(machine.command("owner/clip", "x.npy").env("HF_HUB_OFFLINE", "1"));
    offline().expect(1, &["owner/clip", "HF_HUB_OFFLINE"]);
    assert!(machine.hub.state().requests.is_empty());
    machine.embed("owner/clip").expect(0, &[]);
    machine.hub.state().requests.clear();
    offline().expect(0, &[]);
    assert!(machine.hub.state().requests.is_empty());
}

#[test]
fn a_cached_model_works_while_the_hub_does_not() {
    let machine = Machine::new(None);
    machine.embed("owner/clip").expect(0, &[]);
    for fault in [Fault::Silent, Fault::SignInPage] {
        machine.hub.state().fault = Some(fault);
        machine.embed("owner/clip").expect(0, &[]);
    }
}

#[test]
fn a_branch_is_followed_and_a_pinned_revision_is_not_moved() {
    let machine = Machine::new(None);
    machine.embed("owner/clip").expect(0, &[]);
    machine.hub.state().main = SECOND_COMMIT;
    machine.hub.state().requests.clear();
    machine.embed(&format!("owner/clip@{FIRST_COMMIT}")).expect(0, &[]);
    assert!(machine.hub.state().requests.is_empty());
    for revision in ["v1", "refs/pr/1"] {
        machine.embed(&format!("owner/clip@{revision}")).expect(0, &[]);
    }
    assert!(!machine.cache("snapshots").join(SECOND_COMMIT).exists());

    machine.embed("owner/clip").expect(0, &[]);
    assert_eq!(fs::read_to_string(machine.cache("refs/main")).unwrap(), SECOND_COMMIT);
    machine.embed("owner/clip@v9").expect(1, &["owner/clip@v9", "no such model or revision"]);
    machine.embed("owner/typo").expect(1, &["owner/typo", "spelling"]);
}

#[test]
fn deleting_a_damaged_file_as_the_error_says_repairs_the_cache() {
    let machine = Machine::new(None);
    machine.embed("owner/clip").expect(0, &[]);
    let weights = machine.cache("snapshots").join(FIRST_COMMIT).join(WEIGHTS);
    fs::write(&weights, "damaged").unwrap();
    run(&mut machine.command("owner/clip", "x.npy")).expect(1, &[WEIGHTS, "delete it"]);
    fs::remove_file(weights).unwrap();
    machine.embed("owner/clip").expect(0, &[]);
}
