use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use vlm::index::{Page, Search};
use vlm::{Index, Span};

use super::{create, drawn};
use crate::common::*;

/// Four seconds of each input, one after another.
fn join(inputs: &[PathBuf], looping: &str, video: &Path) {
    let mut command = Command::new("ffmpeg");
    command.args(["-v", "error"]);
    inputs.iter().for_each(|input| _ = command.args(looping.split(' ')).args(["-t", "4", "-i"]).arg(input));
    let each: String =
        (0..inputs.len()).map(|at| format!("[{at}:v]scale=320:240:flags=neighbor,fps=25,setsar=1[v{at}];")).collect();
    let all: String = (0..inputs.len()).map(|at| format!("[v{at}]")).collect();
    command.args([
        "-filter_complex",
        &format!("{each}{all}concat=n={}", inputs.len()),
        "-c:v",
        "libx264",
        "-crf",
        "12",
    ]);
    assert!(command.arg(video).status().unwrap().success());
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_hit_gives_the_moment_counted_from_the_start_in_each_container() {
    let (stills, folder) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let stills = [1, 2, 3].map(|number| {
        let path = stills.path().join(format!("{number}.png"));
        vlm::image::imageops::resize(&drawn(number), 320, 240, vlm::image::imageops::Nearest)
            .save(&path)
            .map(|()| path)
            .unwrap()
    });
    ["a.mp4", "a.avi", "a.ts"].into_iter().for_each(|name| join(&stills, "-loop 1", &folder.path().join(name)));
    let index = create(&folder.path().join("index")).with_interval(2.0);
    assert_eq!(index.update([folder.path()], |_| {}).unwrap().added, 3);
    for (at, still) in stills.iter().enumerate() {
        let hits = index.search_image(still, Search::top(9)).unwrap();
        assert!(hits.len() == 3 && hits.iter().all(|hit| hit.time.unwrap() as usize / 4 == at), "{hits:?}");
        let (mut page, path) = (Page::default(), folder.path().join("page.html"));
        page.add("", None, &hits);
        page.save(&path).unwrap();
        assert_eq!(std::fs::read_to_string(path).unwrap().matches("<img").count(), 3);
    }
    let video = index.image_model().unwrap().embed_video(folder.path().join("a.ts"), 4.0).unwrap();
    let times: Vec<f32> =
        video.moments.iter().map(|moment| moment.time as f32).chain([video.duration as f32]).collect();
    assert!(distance(&times, &[2.0, 6.0, 10.0, 12.0]) < 0.05, "{times:?}");

    let twice = folder.path().join("twice.ts");
    std::fs::write(&twice, std::fs::read(folder.path().join("a.ts")).unwrap().repeat(2)).unwrap();
    assert_eq!(index.image_model().unwrap().embed_video(twice, 4.0).unwrap().duration.round(), 24.0);
}

#[test]
#[ignore = "downloads a model, and needs VLM_REFERENCE_DATA and ffmpeg"]
fn reference_data_each_action_finds_its_own_stretch_of_a_video() {
    let actions = ["ApplyEyeMakeup", "Archery", "BenchPress", "Billiards", "Bowling", "BrushingTeeth"];
    let names = ["apply eye makeup", "archery", "bench press", "billiards", "bowling", "brushing teeth"];
    let first_clip = |action| {
        reference_data("data/ucf101").join(action).read_dir().unwrap().map(|entry| entry.unwrap().path()).min().unwrap()
    };
    let folder = TempDir::new().unwrap();
    let video = folder.path().join("actions.mp4");
    join(&actions.map(first_clip), "-stream_loop -1", &video);
    let index = Index::create(folder.path().join("index")).unwrap();
    index.update([folder.path()], |_| {}).unwrap();
    for (at, name) in names.iter().enumerate() {
        assert_eq!(index.search(name, Search::top(1)).unwrap()[0].time.unwrap() as usize / 4, at, "{name}");
    }

    let model = vlm::Embedder::load(vlm::DEFAULT_MODEL).unwrap();
    let classifier = model.classifier(names, "a video of {}.").unwrap();
    let spans = classifier.spans(&model.embed_video(video, 1.0).unwrap());
    let spans: Vec<_> =
        spans.into_iter().map(|Span { label, start, end, .. }| (label, start.round(), end.round())).collect();
    assert_eq!(spans, (0..6).map(|at| (names[at], 4.0 * at as f64, 4.0 * at as f64 + 4.0)).collect::<Vec<_>>());
}
