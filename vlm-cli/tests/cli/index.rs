use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use vlm::core::Rng;
use vlm::image::{Rgb, RgbImage};

use crate::common::*;

fn album(pictures: u32) -> TempDir {
    let (folder, mut rng) = (TempDir::new().unwrap(), Rng::with_seed(0));
    fs::create_dir(folder.path().join("photos")).unwrap();
    for number in 0..pictures {
        let picture = RgbImage::from_fn(8, 8, |_, _| Rgb([(); 3].map(|()| rng.u8(..))));
        picture.save(folder.path().join(format!("photos/{number}.png"))).unwrap();
    }
    folder
}

fn update(folder: &TempDir, index: &str) -> Command {
    let mut command = vlm(folder.path(), &format!("index photos --json --precision f32 --index {index} --model"));
    command.arg(fixture("clip"));
    command
}

fn search(folder: &TempDir, arguments: &str) -> Command {
    vlm(folder.path(), &format!("search --precision f32 {arguments}"))
}

fn everything(folder: &TempDir, index: &str) -> Value {
    run(&mut search(folder, &format!("cat --top 99999 --json --index {index}"))).expect(0, &[]).json()["hits"].take()
}

#[test]
fn results_equal_a_ranking_of_embeds_vectors() {
    let folder = album(30);
    let counts = run(&mut update(&folder, "index")).expect(0, &[]).json();
    assert_eq!(
        counts,
        json!({"added": 30, "updated": 0, "renamed": 0, "removed": 0, "unchanged": 0, "skipped": 0, "embedded": 30})
    );
    fs::write(folder.path().join("queries"), "\u{feff}cat\r\ra dog\r\n").unwrap();
    let [pictures, queries] = ["--images photos", "--texts queries"].map(|input| {
        run(vlm(folder.path(), &format!("embed {input} --out x.npy --precision f32 --model")).arg(fixture("clip")))
            .expect(0, &[]);
        let file = npyz::NpyFile::new(fs::File::open(folder.path().join("x.npy")).unwrap()).unwrap();
        let (width, ids) = (file.shape()[1] as usize, read_json(&folder.path().join("x.ids.json")));
        (0..)
            .zip(file.into_vec::<f32>().unwrap().chunks(width))
            .map(|(row, it)| (ids[row].as_str().unwrap().to_owned(), it.to_vec()))
            .collect::<Vec<_>>()
    });

    let stdin = fs::File::open(folder.path().join("queries")).unwrap();
    let lines = run(search(&folder, "--index index --top 7 --json").stdin(stdin)).expect(0, &[]).stdout;
    assert_eq!(lines.lines().count(), 2);
    for (line, (_, query)) in lines.lines().zip(queries) {
        let mut ranked: Vec<_> = pictures
            .iter()
            .map(|(path, vector)| (vector.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>(), path))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let hits = serde_json::from_str::<Value>(line).unwrap()["hits"].take();
        assert_eq!(hits.as_array().unwrap().len(), 7);
        for (hit, (score, path)) in hits.as_array().unwrap().iter().zip(ranked) {
            assert!(
                hit["path"].as_str().unwrap().ends_with(path)
                    && (hit["score"].as_f64().unwrap() - f64::from(score)).abs() < 1e-6
            );
        }
    }
    let like = run(&mut search(&folder, "--image photos/7.png --index index --top 1")).stdout;
    assert!(like.starts_with("1.000\t") && like.ends_with("7.png\n"), "{like}");
}

#[test]
fn mistakes_are_named_and_leave_nothing_behind() {
    let folder = album(1);
    run(&mut search(&folder, "cat --index index")).expect(1, &["is not an index"]);
    run(&mut vlm(folder.path(), "index typo --index index")).expect(1, &["cannot read typo"]);
    run(&mut update(&folder, "photos")).expect(1, &["is kept"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    run(&mut update(&folder, "index")).expect(0, &[]);
    run(&mut search(&folder, "cat --index index --html photos/0.png")).expect(1, &["0.png", "is kept"]);
    run(&mut vlm(folder.path(), "index typo --forget --index index")).expect(1, &["nothing in the index"]);
    run(search(&folder, "cat --index index --model").arg(fixture("siglip"))).expect(1, &["other weights"]);
    assert_eq!(run(&mut vlm(folder.path(), "index photos --forget --index index --json")).json()["removed"], 1);
}

#[test]
fn killed_at_random_moments_it_keeps_what_was_committed_and_ends_as_a_clean_build() {
    let (folder, mut rng, mut committed) = (album(600), Rng::with_seed(0), 0);
    let began = std::time::Instant::now();
    run(&mut update(&folder, "clean")).expect(0, &[]);
    let whole = began.elapsed().min(Duration::from_secs(1));
    vlm::index::Store::create(folder.path().join("index")).unwrap();
    for round in 1..=20 {
        let mut writer = update(&folder, "index").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(rng.f64() * f64::from(round) / 16.0));
        writer.kill().and_then(|()| writer.wait()).unwrap();
        let count = vlm::index::Store::open(folder.path().join("index")).unwrap().count().unwrap();
        assert!(count >= std::mem::replace(&mut committed, count));
    }
    assert_eq!(run(&mut update(&folder, "index")).json()["embedded"], 600 - committed);
    assert_eq!(everything(&folder, "index"), everything(&folder, "clean"));
}

#[cfg(unix)]
#[test]
fn with_no_room_to_write_it_fails_cleanly_and_goes_on_later() {
    let (folder, more) = (album(3), album(1500));
    run(&mut update(&folder, "index")).expect(0, &[]);
    let before = everything(&folder, "index");
    fs::rename(more.path().join("photos"), folder.path().join("photos/more")).unwrap();
    let mut limited = Command::new("sh");
    // No file may grow past 80 blocks, which is less than one commit.
    limited.current_dir(folder.path()).args([
        "-c",
        "trap '' XFSZ; ulimit -f 80; exec \"$0\" index photos --index index --precision f32",
        env!("CARGO_BIN_EXE_vlm"),
    ]);
    run(&mut limited).expect(1, &["free some space"]);
    let after = everything(&folder, "index");
    assert!(before.as_array().unwrap().iter().all(|hit| after.as_array().unwrap().contains(hit)));
    for index in ["index", "clean"] {
        run(&mut update(&folder, index)).expect(0, &[]);
    }
    assert_eq!(everything(&folder, "index"), everything(&folder, "clean"));
}

const NAME: &str = "\"><img src=x onerror=document.title='run'> & 猫.png";
const QUERY: &str = "</h2><script>document.title='run'</script>";

fn hostile_page() -> (TempDir, String) {
    let folder = album(2);
    fs::rename(folder.path().join("photos/0.png"), folder.path().join("photos").join(NAME)).unwrap();
    run(&mut update(&folder, "index")).expect(0, &[]);
    run(search(&folder, "--index index --html page.html").arg(QUERY)).expect(0, &[]);
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    (folder, page)
}

#[cfg(unix)]
#[test]
fn the_page_holds_its_thumbnails_and_no_markup_of_the_users() {
    let (_folder, page) = hostile_page();
    assert_eq!([page.matches("<img").count(), page.matches("src=\"data:image/jpeg").count()], [2, 2]);
    assert!(!page.contains("<script") && page.contains("&lt;script&gt;") && page.contains("猫"));
}

#[cfg(unix)]
#[test]
#[ignore = "needs Chromium"]
fn slow_names_and_queries_stay_text_in_a_browser() {
    use std::os::unix::fs::MetadataExt;

    let (folder, _) = hostile_page();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --user-data-dir=profile --dump-dom";
    let mut browser = Command::new("chromium");
    browser.current_dir(folder.path()).args(flags.split(' '));
    // It will not start as root otherwise.
    browser.args((folder.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let document = run(browser.arg(format!("file://{}/page.html", folder.path().display()))).stdout;
    let as_text = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    for expected in [
        "<title>vlm search</title>".into(),
        format!("<h2>{}</h2>", as_text(QUERY)),
        format!("<bdi>{}</bdi>", as_text(NAME)),
    ] {
        assert!(document.contains(&expected), "{expected} is not in {document}");
    }
}
