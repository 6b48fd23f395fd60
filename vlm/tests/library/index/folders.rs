use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use vlm::Index;
use vlm::index::{Event, Search};

use super::{contents, create, drawn};
use crate::common::*;

struct Album {
    home: TempDir,
    index: Index,
}

impl Album {
    fn with(files: &[(&str, u8)]) -> Self {
        let home = TempDir::new().unwrap();
        let album = Self { index: create(&home.path().join("index")), home };
        files.iter().for_each(|&(name, number)| album.draw(name, number));
        album
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().canonicalize().unwrap().join(name)
    }

    fn draw(&self, name: &str, number: u8) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        drawn(number).save(self.path(name)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// The counts that are not zero.
    fn update(&self, folders: &[&str]) -> String {
        let summary = self.index.update(folders.iter().map(|name| self.path(name)), |_| {}).unwrap();
        let counts: std::collections::BTreeMap<String, u32> =
            serde_json::from_value(serde_json::json!(summary)).unwrap();
        counts
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(name, count)| format!("{count} {name}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Checks it against a ranking of the folders' pictures, embedded afresh.
    #[track_caller]
    fn assert_holds(&self, folders: &[&str]) {
        let model = load("clip");
        let files: Vec<_> = model.embed_files(folders.iter().map(|name| self.path(name))).flatten().collect();
        let ranked = model.embed_text("a cat").unwrap().rank(files.iter().map(|(_, vector)| vector));
        let (ids, scores): (Vec<_>, Vec<_>) = contents(&self.index).into_iter().unzip();
        assert_eq!(
            ids,
            ranked.iter().map(|hit| vlm::index::Id::from(&*files[hit.index].0).to_string()).collect::<Vec<_>>()
        );
        assert!(scores.iter().zip(ranked).all(|(score, hit)| (score - hit.score).abs() < 1e-6));
    }
}

#[test]
fn only_what_is_new_or_changed_is_embedded() {
    let album = Album::with(&[("a/1.bmp", 1), ("a/2.bmp", 2), ("a/deep/3.png", 3)]);
    assert_eq!(album.update(&["a"]), "3 added, 3 embedded");
    assert_eq!(album.update(&["a", "a/deep", "a/../a"]), "3 unchanged");

    // The same size and the same time of modification, but other bytes.
    let modified = album.path("a/1.bmp").metadata().unwrap().modified().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    album.draw("a/1.bmp", 4);
    fs::File::options().write(true).open(album.path("a/1.bmp")).unwrap().set_modified(modified).unwrap();
    album.draw("a/2.bmp", 2);
    album.draw("a/5.png", 5);
    fs::remove_dir_all(album.path("a/deep")).unwrap();
    assert_eq!(album.update(&[]), "1 added, 2 embedded, 1 removed, 1 unchanged, 1 updated");
    album.assert_holds(&["a"]);

    ["a/1.bmp", "a/2.bmp", "a/5.png"].into_iter().for_each(|name| fs::remove_file(album.path(name)).unwrap());
    assert_eq!(album.update(&["a"]), "3 removed");
}

#[test]
fn renames_swaps_and_copies_embed_nothing() {
    let album = Album::with(&[("a/1.png", 1), ("a/2.png", 2), ("a/3.png", 3), ("b/4.png", 4)]);
    album.update(&["a", "b"]);
    for (from, to) in [("a/1.png", "a/0.png"), ("a/2.png", "a/1.png"), ("a/0.png", "a/2.png")] {
        album.rename(from, to);
    }
    fs::copy(album.path("a/1.png"), album.path("a/twin.png")).unwrap();
    album.rename("a/3.png", "b/moved.png");
    assert_eq!(album.update(&[]), "1 added, 3 renamed, 1 unchanged");
    album.assert_holds(&["a", "b"]);

    if cfg!(unix) {
        album.rename("b", "c");
        assert_eq!(album.update(&["c"]), "2 renamed");
        assert_eq!(album.update(&[]), "5 unchanged");
        album.assert_holds(&["a", "c"]);
    }
}

#[test]
fn a_hidden_folder_that_was_given_by_itself_outlasts_its_parents_update() {
    let album = Album::with(&[("a/1.png", 1), ("a/.hidden/2.png", 2)]);
    album.update(&["a/.hidden"]);
    assert_eq!([album.update(&["a"]), album.update(&[])], ["1 added, 1 embedded", "2 unchanged"]);
}

#[test]
fn an_interrupted_update_goes_on_from_its_last_commit() {
    let (album, mut embedded) = (Album::with(&[("a/1.png", 1), ("a/2.png", 2), ("a/3.png", 3)]), 0);
    let slow_and_then_fatal = |event: Event| {
        embedded += usize::from(matches!(event, Event::Embedded(_)));
        assert!(embedded < 2, "the interruption");
        std::thread::sleep(std::time::Duration::from_millis(300));
    };
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        album.index.update([album.path("a")], slow_and_then_fatal)
    }))
    .unwrap_err();
    assert_eq!(album.update(&["a"]), "2 added, 2 embedded, 1 unchanged");
}

#[test]
fn random_changes_always_end_as_a_clean_build_does() {
    let (album, rng) = (Album::with(&[("a/0.bmp", 0)]), &mut vlm::core::Rng::with_seed(0));
    for _ in 0..40 {
        for _ in 0..4 {
            let [one, other] = [(); 2].map(|()| format!("a/{}.bmp", rng.u8(..8)));
            match rng.u8(..4) {
                0 => drop(fs::remove_file(album.path(&one))),
                1 => drop(fs::rename(album.path(&one), album.path(&other))),
                _ => album.draw(&one, rng.u8(..6)),
            }
        }
        album.update(&["a"]);
        album.assert_holds(&["a"]);
        // File times move in ticks of up to 10 ms.
        std::thread::sleep(std::time::Duration::from_millis(11));
    }
}

#[test]
fn a_missing_folder_or_an_empty_one_in_its_place_loses_nothing_until_it_is_forgotten() {
    let album = Album::with(&[("drive/1.png", 1), ("drive/2.png", 2), ("drive2/3.png", 3)]);
    album.update(&["drive", "drive2"]);
    let whole = contents(&album.index);
    album.rename("drive", "unplugged");
    assert_eq!(album.update(&[]), "1 skipped, 1 unchanged");
    fs::create_dir(album.path("drive")).unwrap();
    if cfg!(unix) {
        assert_eq!([album.update(&["drive"]), album.update(&["drive"])], ["1 skipped"; 2]);
    }
    assert_eq!(contents(&album.index), whole);
    assert_mentions(album.index.update([album.path("typo")], |_| {}), &["cannot read", "typo"]);

    assert_eq!(album.index.forget(album.path("drive")).unwrap(), 2);
    assert_eq!(album.update(&[]), "1 unchanged");
    album.assert_holds(&["drive2"]);
}

#[test]
fn an_update_with_nothing_to_embed_needs_no_model_and_bad_files_are_named_each_time() {
    let (mut album, model) = (Album::with(&[("a/1.png", 1), ("a/2.png", 2), ("a/3.png", 3)]), copy_of("clip"));
    album.index = album.index.with_model(model.path());
    album.update(&["a"]);
    drop(model);
    album.index = exact().open_index(album.path("index")).unwrap();
    fs::write(album.path("a/2.png"), "spoilt").unwrap();
    fs::write(album.path("a/code.ts"), "let a = 1").unwrap();
    album.rename("a/3.png", "a/4.png");
    assert_eq!(album.update(&["a"]), "1 renamed, 1 skipped, 1 unchanged");
    let mut skipped = String::new();
    album
        .index
        .update([album.path("a")], |event| {
            if let Event::Skipped(problem) = event {
                skipped += &problem.to_string()
            }
        })
        .unwrap();
    assert!(skipped.contains("2.png"), "{skipped}");
    album.index = album.index.with_model(fixture("clip"));
    album.assert_holds(&["a"]);
}

#[test]
fn a_second_update_is_told_why_not_and_searches_go_on() {
    let album = Album::with(&[("a/1.png", 1)]);
    album.update(&["a"]);
    album.draw("a/2.png", 2);
    let (other, mut tries) = (create(&album.path("index")), 0);
    let meanwhile = |_: Event| {
        assert_mentions(other.update([album.path("a")], |_| {}), &["another writer"]);
        assert!(!contents(&other).is_empty());
        tries += 1;
    };
    album.index.update([album.path("a")], meanwhile).unwrap();
    assert_eq!((tries, contents(&other).len()), (2, 2));
}

#[cfg(target_os = "linux")]
#[test]
fn any_name_works_and_links_neither_loop_nor_lose_a_drive() {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    let album = Album::with(&[("a/it's \"<b>\" 猫\n.png", 1), ("drive/2.png", 2)]);
    let odd = album.path("a").join(std::ffi::OsStr::from_bytes(b"caf\xe9.png"));
    drawn(3).save(&odd).unwrap();
    symlink(album.path("a"), album.path("a/loop")).unwrap();
    symlink(album.path("drive"), album.path("a/linked")).unwrap();
    assert_eq!(album.update(&["a"]), "3 added, 3 embedded, 1 skipped");
    album.assert_holds(&["a"]);
    assert_eq!(album.index.search_image(&odd, Search::top(1)).unwrap()[0].item.id.to_path(), odd);
    album.rename("drive", "unplugged");
    assert_eq!(album.update(&["a"]), "2 skipped, 2 unchanged");
}

#[cfg(unix)]
#[test]
fn a_folder_that_left_a_link_in_its_place_is_followed() {
    let album = Album::with(&[("a/1.png", 1), ("a/2.png", 2)]);
    album.update(&["a"]);
    album.rename("a", "b");
    std::os::unix::fs::symlink(album.path("b"), album.path("a")).unwrap();
    fs::remove_file(album.path("b/2.png")).unwrap();
    assert_eq!([album.update(&[]), album.update(&["a"])], ["1 removed, 1 renamed", "1 unchanged"]);
    album.assert_holds(&["b"]);
}

/// `/dev/shm` stands for the drive, and an empty folder for its mount point.
#[cfg(target_os = "linux")]
#[test]
fn a_drive_within_a_folder_is_kept_while_it_is_not_mounted() {
    let (album, drive) = (Album::with(&[("a/1.png", 1)]), TempDir::new_in("/dev/shm").unwrap());
    [2, 3].into_iter().for_each(|number| drawn(number).save(drive.path().join(format!("{number}.png"))).unwrap());
    let mount = || std::os::unix::fs::symlink(drive.path(), album.path("a/usb")).unwrap();
    mount();
    album.update(&["a"]);
    fs::remove_file(album.path("a/usb")).and_then(|()| fs::create_dir(album.path("a/usb"))).unwrap();
    assert_eq!(album.update(&["a"]), "1 skipped, 1 unchanged");
    fs::remove_dir(album.path("a/usb")).and_then(|()| fs::remove_file(drive.path().join("3.png"))).unwrap();
    mount();
    assert_eq!(album.update(&["a"]), "1 removed, 2 unchanged");
}

/// The stored one was built from the tests' pictures, with the tiny CLIP. It also has an item of a catalogue.
#[test]
fn an_index_of_format_1_opens_whole() {
    let folder = TempDir::new().unwrap();
    fs::copy(in_crate("tests/stored/index-1/index.sqlite"), folder.path().join("index.sqlite")).unwrap();
    let (index, expected) = (exact().open_index(folder.path()).unwrap().with_model(fixture("clip")), expected("clip"));
    let hits = index.search(&expected.texts[0].text, Search::top(99)).unwrap();
    for image in &expected.images {
        let hit = hits.iter().find(|hit| hit.item.id.to_path() == Path::new("/photos").join(&image.file)).unwrap();
        let cosine: f32 = image.vector.iter().zip(&expected.texts[0].vector).map(|(a, b)| a * b).sum();
        assert!((hit.score - cosine).abs() < 1e-4);
    }
    assert!(hits.iter().any(|hit| hit.time.is_some() && hit.item.id == "/photos/clip.mp4".into()));
    assert_eq!(index.store().get(&"boots".into()).unwrap().unwrap().metadata, serde_json::json!({"price": 80}));
    let summary = index.update([fixture("pictures")], |_| {}).unwrap();
    assert_eq!((summary.added, summary.embedded), (expected.images.len(), 0));
}
