//! Each format, on a sample with the fields that its published files have.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use vlm::data::dataset::{Example, Seen, SourceConfig, Words};

use super::{write, write_pictures};
use crate::common::*;

fn open(folder: &Path, config: Value) -> vlm::data::Result<Vec<vlm::data::Result<Example>>> {
    let mut config: SourceConfig = serde_json::from_value(config).unwrap();
    config.rebase(folder);
    Ok(config.open()?.examples().collect())
}

/// Each example as `name: words`, or its fault after `!`, without the folder.
fn read(folder: &Path, config: Value) -> Vec<String> {
    let describe = |example: vlm::data::Result<Example>| match example {
        Ok(Example { name, words: Some(Words::Caption(caption)), .. }) => format!("{name}: {caption}"),
        Ok(Example { name, words: Some(words), .. }) => format!("{name}: {words:?}"),
        Ok(example) => example.name,
        Err(fault) => format!("! {fault}"),
    };
    let prefixes = [folder.canonicalize().unwrap(), folder.into()].map(|it| format!("{}/", it.display()));
    open(folder, config)
        .unwrap()
        .into_iter()
        .map(|it| prefixes.iter().fold(describe(it), |it, prefix| it.replace(prefix, "")))
        .collect()
}

fn with_pictures(names: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_pictures(folder.path(), names);
    folder
}

const COCO: [&str; 2] = ["val2014/COCO_val2014_000000000042.jpg", "val2014/COCO_val2014_000000000073.jpg"];

#[test]
fn coco_gives_captions_with_boxes_and_tags() {
    let folder = with_pictures(&COCO);
    let images = [(42, COCO[0]), (73, COCO[1])]
        .map(|(id, name)| json!({"license": 1, "file_name": name[8..], "height": 200, "width": 400, "id": id}));
    let captions =
        json!([{"image_id": 73, "id": 1, "caption": "A bike. \n"}, {"image_id": 42, "id": 2, "caption": "A dog."}]);
    write(folder.path(), "captions.json", json!({"info": {}, "images": images, "annotations": captions}).to_string());
    let instances = [(18, [100.0, 50.0, 350.0, 50.0]), (18, [0.0, 0.0, 40.0, 20.0]), (4, [9.0, 9.0, 0.0, 5.0]), (1, [1.0, 1.0, 390.0, 190.0])]
        .map(|(category, bbox)| json!({"segmentation": [[1, 2]], "area": 9.5, "iscrowd": u8::from(category == 1), "image_id": 42, "bbox": bbox, "category_id": category, "id": 7}));
    let categories = json!([{"supercategory": "animal", "id": 18, "name": "dog"}, {"supercategory": "vehicle", "id": 4, "name": "motorcycle"}, {"id": 1, "name": "person"}]);
    write(
        folder.path(),
        "instances.json",
        json!({"images": images, "annotations": instances, "categories": categories}).to_string(),
    );
    let config = json!({"format": "coco", "path": "captions.json", "pictures": "val2014", "boxes": "instances.json"});
    assert_eq!(read(folder.path(), config.clone()), [format!("{}: A dog.", COCO[0]), format!("{}: A bike.", COCO[1])]);
    let first = open(folder.path(), config).unwrap().remove(0).unwrap();
    assert!(
        matches!(first.seen, Some(Seen::Boxed(_, boxes)) if boxes == [[0.25, 0.25, 1.0, 0.5], [0.0, 0.0, 0.1, 0.1]])
    );
    assert_eq!(first.tags.unwrap(), "dog person");
}

#[test]
fn karpathy_flickr_and_sbu_keep_just_what_is_asked_for() {
    let folder = with_pictures(&[COCO[0], COCO[1], "1000_ab.jpg", "2000_cd.jpg"]);
    let (folder, sentence) = (folder.path(), |raw| json!({"tokens": ["x"], "raw": raw, "imgid": 0, "sentid": 1}));
    let images = [(COCO[0], "restval"), (COCO[1], "test")].map(|(name, split)| {
        json!({"filepath": "val2014", "sentids": [1, 2], "filename": name[8..], "imgid": 0, "split": split, "sentences": [sentence("One."), sentence("Two.")], "cocoid": 42})
    });
    write(folder, "dataset_coco.json", json!({"images": images, "dataset": "coco"}).to_string());
    let karpathy = |splits: Value| json!({"format": "karpathy", "path": "dataset_coco.json", "splits": splits});
    assert_eq!(read(folder, karpathy(json!(["restval"]))), ["One.", "Two."].map(|it| format!("{}: {it}", COCO[0])));
    assert_mentions(open(folder, karpathy(json!(["dev"]))), &["no split \"dev\"", "restval"]);
    assert_mentions(open(folder, karpathy(json!(null))), &["needs `splits`"]);

    write(folder, "tokens.txt", "1000_ab.jpg#0\tA child .\n2000_cd.jpg#0\tA dog .\n2000_cd.jpg.1#0\tA stray .\n");
    write(folder, "train.txt", "2000_cd.jpg\r\n");
    assert_eq!(
        read(folder, json!({"format": "flickr", "path": "tokens.txt", "list": "train.txt"})),
        ["2000_cd.jpg: A dog ."]
    );

    write(
        folder,
        "SBU_captioned_photo_dataset_urls.txt",
        "http://static.flickr.example/2723/1000_ab.jpg\nhttp://static.flickr.example/1/gone.jpg\n",
    );
    write(folder, "SBU_captioned_photo_dataset_captions.txt", "A chair\nA lamp\n");
    let rows = read(folder, json!({"format": "sbu", "path": "SBU_captioned_photo_dataset_captions.txt"}));
    assert!(rows[0] == "1000_ab.jpg: A chair" && rows[1].starts_with('!') && rows[1].contains("gone.jpg"), "{rows:?}");

    // No address may get a file that was downloaded from another.
    write_pictures(folder, &["00000/000000000.jpg", "00000/000000123.jpg"]);
    let addresses =
        ["1000_ab.jpg", "123.jpg", "", "a/2000_cd.jpg", "b/2000_cd.jpg"].map(|it| format!("http://x.example/{it}"));
    write(
        folder,
        "sbu-captions-all.json",
        json!({"image_urls": addresses, "captions": vec!["A chair"; 5]}).to_string(),
    );
    let rows = read(folder, json!({"format": "sbu", "path": "sbu-captions-all.json"}));
    assert!(rows[0] == "1000_ab.jpg: A chair" && rows[1..].iter().all(|it| it.contains("`webdataset`")), "{rows:?}");
}

#[test]
fn tables_and_json_lines_read_alike_however_they_were_saved() {
    let folder = with_pictures(&["in/a.jpg", "in/b 2.png"]);
    let (folder, expected) = (folder.path(), ["in/a.jpg: a cat, asleep", "in/b 2.png: a \"big\" dog"]);
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let tables: [Vec<u8>; 8] = [
        "image,caption\nin/a.jpg,\"a cat, asleep\"\nin/b 2.png,\"a \"\"big\"\" dog\"\n".into(),
        "image,caption\nin/a.jpg,a cat, asleep\nin\\b 2.png,a \"big\" dog".into(),
        "\u{feff}My set;;\r\n;;\r\nNo.;Caption;File Name\r\n1;a cat, asleep;in/a.jpg\r\n\r\n2;\"a \"\"big\"\" dog\";in/b 2.png\r\n".into(),
        "filepath\ttitle\nin/a.jpg\ta cat, asleep\nin/b 2.png\t\"a \"\"big\"\" dog\"\n".into(),
        utf16("\u{feff}path\ttext\r\nin/a.jpg\ta cat, asleep\r\nin/b 2.png\ta \"big\" dog\r\n"),
        "image_name| comment_number| comment\nin/a.jpg| 0| a cat, asleep\nin/b 2.png| 0| a \"big\" dog\n".into(),
        "a cat, asleep\thttp://x.example/p/a.jpg?w=9\na \"big\" dog\thttps://x.example/b 2.png\n".into(),
        "in/a.jpg,\"a cat, asleep\"\rin/b 2.png,a \"big\" dog\r".into(),
    ];
    for (number, table) in tables.iter().enumerate() {
        write(folder, "t.csv", table);
        assert_eq!(read(folder, json!({"format": "csv", "path": "t.csv"})), expected, "table {number}");
    }
    write(folder, "t.csv", "foto,url,satz\nin/a.jpg,x,eine Katze\nin/a.jpg,x,\nout/a.jpg,x,fort\n");
    assert_mentions(open(folder, json!({"format": "table", "path": "t.csv"})), &["t.csv", "`columns`"]);
    let rows = read(folder, json!({"format": "table", "path": "t.csv", "columns": ["foto", "satz"]}));
    assert!(
        rows[0] == "in/a.jpg: eine Katze"
            && rows[1].starts_with("! t.csv: line 3")
            && rows[2].contains("no file for \"out/a.jpg\""),
        "{rows:?}"
    );

    let lines = [
        json!({"file_name": "in/a.jpg", "text": "a cat, asleep"}),
        json!({"image": "in/b 2.png", "caption": ["a \"big\" dog"]}),
        json!({"image": "a", "question": "How many?", "answer": 1}),
    ];
    write(folder, "t.jsonl", format!("{}\n{}\n\n{}\n{{cut", lines[0], lines[1], lines[2]));
    let rows = read(folder, json!({"format": "json-lines", "path": "t.jsonl"}));
    assert_eq!(rows[..3], [expected[0], expected[1], r#"in/a.jpg: Question("How many?", [("1", 1.0)])"#]);
    assert!(rows[3].starts_with("! t.jsonl: line 5"));
    write(folder, "t.json", format!("{:#}", json!(lines)));
    assert_eq!(read(folder, json!({"format": "json-lines", "path": "t.json"})), rows[..3]);
}

#[test]
fn folders_give_sidecars_classes_or_pictures_alone() {
    let folder = with_pictures(&["set/big_cat/1.png", "set/dog/1.jpg", "set/.cache/1.jpg"]);
    let folder = folder.path();
    write(folder, "set/big_cat/1.txt", "\u{feff}a lion,\r\nasleep\r\n");
    let rows = read(folder, json!({"format": "sidecars", "path": "set"}));
    assert!(
        rows.len() == 2
            && rows[0] == "set/big_cat/1.png: a lion, asleep"
            && rows[1].starts_with("! cannot read set/dog/1.txt"),
        "{rows:?}"
    );
    assert_eq!(
        read(folder, json!({"format": "classes", "path": "set", "prompt": "a {}!"})),
        ["set/big_cat/1.png: a big cat!", "set/dog/1.jpg: a dog!"]
    );
    assert_eq!(read(folder, json!({"format": "pictures", "path": "set"})), ["set/big_cat/1.png", "set/dog/1.jpg"]);
    assert_eq!(read(folder, json!({"format": "texts", "path": "set/big_cat/1.txt"})).len(), 2);
    assert_mentions(
        open(folder, json!({"format": "pictures", "path": "set", "prompt": "{}"})),
        &["`prompt`", "means nothing"],
    );
}

#[test]
fn webdataset_shards_are_read_as_tar_wrote_them_and_up_to_any_damage() {
    let long = format!("./{}/1", "deep".repeat(40));
    let folder = with_pictures(&[&format!("{long}.jpg"), "2.png", "3.jpg", "._2.png"]);
    let folder = folder.path();
    for (name, text) in [
        (&*format!("{long}.txt"), "first\n"),
        ("2.json", r#"{"caption": "second", "status": "success"}"#),
        ("2.cls", "7"),
    ] {
        write(folder, name, text);
    }
    for shard in ["s-08.tar", "s-09.tar"] {
        let members = [&format!("{long}.jpg"), &format!("{long}.txt"), "2.cls", "._2.png", "2.json", "2.png", "3.jpg"];
        assert!(Command::new("tar").current_dir(folder).args(["-cf", shard]).args(members).status().unwrap().success());
    }
    let whole = std::fs::read(folder.join("s-09.tar")).unwrap();
    write(folder, "s-10.tar", &whole[..whole.windows(6).position(|it| it == b"2.png\0").unwrap() + 600]);
    let rows = read(folder, json!({"format": "webdataset", "path": "s-{09..10}.tar"}));
    assert!(
        rows[0].ends_with("deep/1: first")
            && rows[1] == "s-09.tar/2: second"
            && rows[2].starts_with("! s-09.tar/3: is not"),
        "{rows:?}"
    );
    assert!(
        rows[3].ends_with(": first") && rows.last().unwrap().starts_with("! s-10.tar: cannot be read past"),
        "{rows:?}"
    );
    let second = open(folder, json!({"format": "webdataset", "path": "."})).unwrap().remove(1).unwrap();
    assert_eq!(second.pictures(1, |it| it.thumbnail(999).map(|it| it.dimensions())).unwrap(), [(448, 224)]);
    assert_mentions(open(folder, json!({"format": "webdataset", "path": "s-{09..11}.tar"})), &["s-11.tar"]);
}

#[test]
fn visual_genomes_regions_are_cut_from_their_pictures() {
    let folder = with_pictures(&["VG_100K/1.jpg", "VG_100K_2/2.jpg"]);
    let region = |id, x| json!({"region_id": 1382, "width": 82, "height": 139, "image_id": id, "phrase": "a clock ", "y": 100, "x": x});
    write(folder.path(), "r.json", json!([{"regions": [region(2, 20), region(2, 500)], "id": 2}]).to_string());
    let examples = open(folder.path(), json!({"format": "visual-genome", "path": "r.json"})).unwrap();
    let [inside, outside] = [0, 1].map(|at| examples[at].as_ref().unwrap().pictures(1, |it| it.thumbnail(999)));
    let whole = vlm::image::open(picture("448x224.png")).unwrap();
    assert_eq!(inside.unwrap(), [whole.crop_imm(20, 100, 82, 124).to_rgb8()]);
    assert_mentions(outside, &["VG_100K_2/2.jpg", "holds nothing"]);
}

#[test]
fn questions_come_with_their_scores_and_conversations_with_their_turns() {
    let folder = with_pictures(&[COCO[0], "gqa/n161313.jpg"]);
    let folder = folder.path();
    let questions = json!([{"image_id": 42, "question": "What color?", "question_id": 42000}]);
    write(
        folder,
        "q.json",
        json!({"task_type": "Open-Ended", "data_subtype": "val2014", "questions": questions}).to_string(),
    );
    let answers = ["tan", "red", "red", "Red", "red", "red", "pink", "pink", "pink", "red"]
        .map(|it| json!({"answer": it, "answer_confidence": "yes", "answer_id": 1}));
    let annotations = json!([{"question_type": "what color", "multiple_choice_answer": "red", "answers": answers, "image_id": 42, "answer_type": "other", "question_id": 42000}]);
    write(folder, "a.json", json!({"annotations": annotations}).to_string());
    let expected = format!(r#"{}: Question("What color?", [("red", 1.0), ("pink", 0.9), ("tan", 0.3)])"#, COCO[0]);
    assert_eq!(read(folder, json!({"format": "vqa", "path": "q.json", "answers": "a.json"})), [expected]);

    let question = json!({"semantic": [], "question": "Is it overcast?", "imageId": "n161313", "isBalanced": true, "answer": "no", "fullAnswer": "No, it is clear."});
    let between = json!({"question": "Who?", "imageId": "42", "answer": "cat"});
    write(folder, "g.json", json!({"201307251": question, "201307252": between, "201307253": question}).to_string());
    let overcast = r#"gqa/n161313.jpg: Question("Is it overcast?", [("no", 1.0)])"#;
    assert_eq!(
        read(folder, json!({"format": "gqa", "path": "g.json"})),
        [&format!(r#"{}: Question("Who?", [("cat", 1.0)])"#, COCO[0]), overcast, overcast]
    );

    let turns = [("human", "<image>\nWho?"), ("gpt", "A cat."), ("human", "Where?"), ("gpt", "Here.")]
        .map(|(from, value)| json!({"from": from, "value": value}));
    write(
        folder,
        "l.json",
        json!([{"id": "42", "image": "000000000042.jpg", "conversations": turns}, {"id": "a", "conversations": turns}])
            .to_string(),
    );
    assert_eq!(
        read(folder, json!({"format": "llava", "path": "l.json"})),
        [format!(r#"{}: Dialogue([["Who?", "A cat."], ["Where?", "Here."]])"#, COCO[0])]
    );
}

#[test]
fn bottom_up_features_stand_for_pictures_in_each_layout() {
    let (folder, array) = (TempDir::new().unwrap(), |values: &[f32]| {
        BASE64_STANDARD.encode(values.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>())
    });
    let (boxes, features) =
        (array(&[0.0, 0.0, 200.0, 50.0, 100.0, 100.0, 400.0, 200.0]), array(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
    let lines = [
        format!("1\t400\t200\t2\t{boxes}\t{features}\r\n"),
        format!("COCO_val2014_000000000002\t200\t400\tAA==\tAA==\tAA==\tAA==\t2\tb'{boxes}'\tb'{features}'\n"),
        format!("3\t400\t200\t2\t{boxes}\t{features}\t{}\n", array(&[0.25, 0.75, 1.0, 0.0])),
        format!("4\t400\t200\t2\t{boxes}\t{}", &features[..20]),
    ];
    write(folder.path(), "f/a.tsv.0", lines[..2].concat());
    write(folder.path(), "f/a.tsv.1", lines[2..].concat());
    write(
        folder.path(),
        "t.csv",
        (1..=5).fold("image,caption\n".to_owned(), |all, id| all + &format!("{id:012}.jpg,a thing\n")),
    );
    let mut examples = open(folder.path(), json!({"format": "csv", "path": "t.csv", "features": "f"})).unwrap();
    assert_mentions(examples.remove(4), &["no line", "05.jpg"]);
    assert_mentions(examples.remove(3), &["damaged", "04.jpg"]);
    let expected = vlm::data::Regions {
        width: 3,
        features: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        boxes: vec![[0.0, 0.0, 0.5, 0.25], [0.25, 0.5, 1.0, 1.0]],
    };
    assert!(
        examples
            .iter()
            .all(|it| matches!(&it.as_ref().unwrap().seen, Some(Seen::Regions(regions)) if *regions == expected))
    );
    assert_eq!(
        examples[2].as_ref().unwrap().fields.get::<vlm::core::ClassScores>().unwrap().0,
        [[0.25, 0.75], [1.0, 0.0]]
    );
}

#[test]
fn video_captions_come_with_their_stretch_and_what_is_spoken_in_it() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    for frame in 0..100 {
        std::fs::create_dir_all(folder.join("clips/v_one")).unwrap();
        vlm::image::RgbImage::from_pixel(4, 4, [frame; 3].into())
            .save(folder.join(format!("clips/v_one/{frame}.png")))
            .unwrap();
    }
    write(folder, "clips/video7.mp4", "unread");
    write(
        folder,
        "subs/v_one.srt",
        "1\r\n00:00:00,000 --> 00:00:01,000\r\nEarly.\r\n\r\n2\r\n00:00:01,500 --> 00:00:02,500\r\n<i>Two</i>\r\nlines.\r\n",
    );
    write(
        folder,
        "subs/video7.vtt",
        "WEBVTT\n\nNOTE unspoken\n\nintro\n00:01.000 --> 00:04.000 align:start\n \n<v Ann>Fish &amp; chips\n",
    );
    let config = |splits: Value| json!({"format": "video-captions", "path": "v.json", "videos": "clips", "subtitles": "subs", "splits": splits});
    let first = |splits| open(folder, config(splits)).unwrap().remove(0).unwrap();

    write(
        folder,
        "v.json",
        json!({"v_one": {"duration": 4.0, "timestamps": [[2, 3.0]], "sentences": [" It brightens."]}}).to_string(),
    );
    assert_eq!(read(folder, config(json!(null))), ["clips/v_one from 2 to 3 s: It brightens."]);
    assert_eq!(first(json!(null)).pictures(2, |it| it.thumbnail(1).map(|it| it.as_raw()[0])).unwrap(), [56, 68]);
    assert_eq!(first(json!(null)).subtitles.unwrap(), "Two lines.");

    let videos = [("video7", "train"), ("video8", "test")].map(|(id, split)| json!({"category": 9, "video_id": id, "start time": 137.7, "end time": 149.4, "split": split, "id": 0}));
    let sentences = ["video7", "video8"].map(|id| json!({"caption": "a meal", "video_id": id, "sen_id": 0}));
    write(folder, "v.json", json!({"info": {}, "videos": videos, "sentences": sentences}).to_string());
    assert_mentions(open(folder, config(json!(null))), &["`splits`"]);
    assert_eq!(read(folder, config(json!(["train"]))), ["clips/video7.mp4: a meal"]);
    assert_eq!(first(json!(["train"])).subtitles.unwrap(), "Fish & chips");
    for list in [
        json!([{"id": "video7.avi", "caption": ["a meal"]}]),
        json!([{"videoID": "video7", "enCap": ["a meal"], "chCap": ["一餐"]}]),
        json!([{"id": "v_video7", "caption": "a meal"}]),
        json!({"annotations": [{"image_id": "video7", "id": 3, "caption": "a meal"}], "images": [{"id": "video7"}]}),
    ] {
        write(folder, "v.json", list.to_string());
        assert_eq!(read(folder, config(json!(null))), ["clips/video7.mp4: a meal"]);
    }
    let steps = |subset| json!({"duration": 9.5, "subset": subset, "annotations": [{"segment": [1, 5], "id": 0, "sentence": "fry"}]});
    write(
        folder,
        "v.json",
        json!({"database": {"video7": steps("training"), "video8": steps("validation")}}).to_string(),
    );
    assert_eq!(read(folder, config(json!(["training"]))), ["clips/video7.mp4 from 1 to 5 s: fry"]);

    write(folder, "webvid/000001_000050/1034.mp4", "unread");
    write(folder, "webvid/cover.jpg", "unread");
    write(
        folder,
        "w.csv",
        "videoid,contentUrl,duration,page_dir,name\n1034,https://x.example/p.mp4,PT11S,000001_000050,A wave\n",
    );
    let webvid = json!({"format": "table", "path": "w.csv", "videos": "webvid"});
    assert_eq!(read(folder, webvid), ["webvid/000001_000050/1034.mp4: A wave"]);
}
