//! Folders, text files, captions and `.npy` output.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use vlm::data::files::read_lines;
use vlm::data::{CaptionedImage, NpyWriter, read_captions};

use crate::common::*;

fn write(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

fn captioned(file: &str, captions: &[&str]) -> CaptionedImage {
    CaptionedImage { file: file.into(), captions: captions.iter().map(|&caption| caption.into()).collect() }
}

#[test]
fn paths_stay_with_their_vectors_and_bad_files_are_named() {
    let (model, folder) = (load("clip"), TempDir::new().unwrap());
    let [wide, tall] = ["448x224.png", "45x131.png"].map(|name| fs::read(picture(name)).unwrap());
    let good = [("a/same.png", &wide), ("b/same.png", &tall), ("d/no-extension", &wide), ("e.PNG", &tall)];
    let good = good.map(|(name, bytes)| (write(&folder, name, bytes), model.embed_image(bytes).unwrap()));
    for name in ["a/zero.jpg", "notes.txt", ".hidden.png", ".cache/x.png", "__MACOSX/x.png"] {
        write(&folder, name, "");
    }
    write(&folder, "c.heic", b"\0\0\0\x18ftypheic");

    let mut results: Vec<_> = model.embed_files([folder.path(), Path::new("no-such-file.png")]).collect();
    assert_mentions(results.pop().unwrap(), &["no-such-file.png"]);
    assert_mentions(results.remove(3), &["c.heic", "convert it"]);
    assert_mentions(results.remove(1), &["zero.jpg", "empty"]);
    assert_eq!(results.into_iter().map(Result::unwrap).collect::<Vec<_>>(), good);
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_a_loop_is_reported() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink(picture("9x7.png"), folder.path().join("a.png")).unwrap();
    std::os::unix::fs::symlink(folder.path(), folder.path().join("loop")).unwrap();
    let mut found = vlm::data::picture::find_images([folder.path()]);
    assert!(found.next().unwrap().unwrap().ends_with("a.png"));
    assert_mentions(found.next().unwrap(), &["loop", "links to a folder above"]);
    assert!(found.next().is_none());
}

#[test]
fn text_files_read_the_same_however_they_were_saved() {
    let folder = TempDir::new().unwrap();
    let utf16: Vec<u8> = "\u{feff}café\r\n猫\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in ["café\n猫".as_bytes(), "\u{feff}café\r\n \r\n猫\r\n".as_bytes(), "café\r猫\r".as_bytes(), &utf16]
    {
        assert_eq!(read_lines(&write(&folder, "texts.txt", content)).unwrap(), ["café", "猫"]);
    }
    assert_mentions(read_lines(&write(&folder, "latin.txt", b"a\ncaf\xE9")), &["latin.txt", "line 2", "UTF-8"]);
    assert_mentions(read_lines(&write(&folder, "unmarked.txt", b"a\0b\0")), &["unmarked.txt", "UTF-8"]);
}

#[test]
fn flickr_and_coco_captions_read_alike() {
    let folder = TempDir::new().unwrap();
    let flickr = write(&folder, "tokens.txt", "b #2.jpg#0\tDog #1 runs .\r\na.jpg#0\tA cat\n\nb #2.jpg#1\tA dog\n");
    let coco = r#"{
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": "x", "file_name": "b #2.jpg"}, {"id": 9, "file_name": "c.jpg"}],
        "annotations": [
            {"image_id": "x", "caption": "Dog #1 runs ."}, {"image_id": 7, "caption": "A cat\n"}, {"image_id": "x", "caption": "A dog"}
        ]
    }"#;
    let both = [captioned("a.jpg", &["A cat"]), captioned("b #2.jpg", &["Dog #1 runs .", "A dog"])];
    for captions in [flickr, write(&folder, "coco.json", coco)] {
        assert_eq!(read_captions(&captions, None).unwrap(), both);
        for listed in ["a.jpg\r\na.jpg", "a\n"] {
            assert_eq!(read_captions(&captions, Some(&write(&folder, "split.txt", listed))).unwrap(), both[..1]);
        }
        let unknown = write(&folder, "split.txt", "a.jpg\nz.jpg");
        assert_mentions(read_captions(&captions, Some(&unknown)), &["split.txt", "line 2", "z.jpg"]);
    }
}

#[test]
fn malformed_captions_are_named() {
    let folder = TempDir::new().unwrap();
    let read = |content| read_captions(&write(&folder, "captions", content), None);
    assert_mentions(read("a.jpg#0\tA cat\nimage,caption"), &["captions", "line 2"]);
    assert_mentions(read(" \n"), &["no captions"]);
    assert_mentions(read(r#"{"images": [], "annotations": [{"image_id": 3, "caption": "x"}]}"#), &["image_id 3"]);
    assert_mentions(read(r#"{"images": [], "annotations": [{"image_id": 3, "bbox": []}]}"#), &["`caption`"]);
}

#[test]
fn vectors_replace_earlier_ones_only_when_finished() {
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "x.v1.npy", "earlier");
    let start = || {
        let mut writer = NpyWriter::create(&path, 2).unwrap();
        writer.push("a \"b\"\n", &[1.0, 2.0]).and_then(|()| writer.push("猫", &[3.0, 4.0])).unwrap();
        writer
    };
    drop(start());
    assert_eq!((fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"earlier".into(), 1));

    start().finish().unwrap();
    let npy = npyz::NpyFile::new(fs::File::open(&path).unwrap()).unwrap();
    assert_eq!(npy.shape(), [2, 2]);
    assert_eq!(npy.into_vec::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0]);
    let ids: Vec<String> = vlm::data::files::read_json(&folder.path().join("x.v1.ids.json")).unwrap();
    assert_eq!(ids, ["a \"b\"\n", "猫"]);
    assert_mentions(NpyWriter::create(folder.path().join("absent/x.npy"), 2), &["absent"]);
    assert_mentions(NpyWriter::create(folder.path(), 2), &["not a regular file"]);
    assert_mentions(NpyWriter::create(folder.path().join("new/"), 2), &["not a regular file"]);
    assert_mentions(NpyWriter::create(write(&folder, "photo.jpg", "precious"), 2), &["photo.jpg", "kept"]);
}

#[cfg(unix)]
#[test]
fn a_link_is_written_through() {
    let folder = TempDir::new().unwrap();
    let (target, link) = (write(&folder, "store/x", "earlier"), folder.path().join("link"));
    std::os::unix::fs::symlink(&target, &link).unwrap();
    vlm::data::files::write_atomically(&link, |file| file.write_all(b"later")).unwrap();
    assert_eq!(fs::read(target).unwrap(), b"later");
}
