//! Videos that `ffmpeg` makes, in which a frame's red level is its number.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use vlm::ImageSource;
use vlm::data::video::{Frame, Video, sample_frames};

use crate::common::assert_mentions;

fn ffmpeg(arguments: &str, path: &Path) {
    let mut command = Command::new("ffmpeg");
    assert!(
        command
            .args(["-v", "error"])
            .args(arguments.split(' '))
            .arg(format!("file:{}", path.display()))
            .status()
            .unwrap()
            .success()
    );
}

fn make(folder: &TempDir, name: &str, frames: usize, options: &str) -> PathBuf {
    let (path, source) = (
        folder.path().join(name),
        "color=s=32x16:r=10,format=gbrp,geq=r='mod(N,16)*16':g='mod(floor(N/16),16)*16':b='floor(N/256)*16'",
    );
    ffmpeg(&format!("-f lavfi -i {source} -frames:v {frames} -pix_fmt yuv420p {options}"), &path);
    path
}

/// Each sampled frame's number, as its pixels show it, with its time.
fn sample(path: &Path, wanted: usize) -> vlm::data::Result<Vec<(usize, Option<f64>)>> {
    Video::open(path)?.sample(wanted, |Frame { index, time, picture, .. }| {
        let ImageSource::Decoded(picture) = picture else { panic!("a video's frames come decoded") };
        let digits = picture.to_rgb8().get_pixel(4, 4).0.map(|level| (usize::from(level) + 8) / 16);
        assert_eq!(digits[0] + 16 * digits[1] + 256 * digits[2], index, "{}", path.display());
        Ok((index, time))
    })
}

#[test]
#[ignore = "needs ffmpeg"]
fn sampled_frames_have_their_own_times_even_at_a_varying_rate() {
    let folder = TempDir::new().unwrap();
    let even = make(&folder, "-a:b c.mp4", 10, "-crf 1");
    assert_eq!(sample(&even, 4).unwrap(), [(1, Some(0.1)), (3, Some(0.3)), (5, Some(0.5)), (8, Some(0.8))]);
    let reordered = make(&folder, "reordered.avi", 10, "-c:v libx264 -crf 1");
    assert_eq!(sample(&reordered, 4).unwrap(), sample(&even, 4).unwrap());
    let slowing = make(&folder, "slowing.mkv", 10, "-crf 1 -vf setpts=N*N -vsync passthrough");
    assert_eq!(sample(&slowing, 4).unwrap(), [(1, Some(0.1)), (3, Some(0.9)), (5, Some(2.5)), (8, Some(6.4))]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn seeking_and_one_pass_find_the_right_frames_in_each_container() {
    let folder = TempDir::new().unwrap();
    for (name, options) in [
        ("a.mp4", "-crf 1 -g 50"),
        ("a.mkv", "-crf 1"),
        ("a.ts", "-c:v libx264 -crf 1 -g 50"),
        ("a.avi", "-c:v libx264 -crf 1"),
    ] {
        let path = make(&folder, name, 700, options);
        for wanted in [3, 200] {
            let indices: Vec<_> = sample(&path, wanted).unwrap().into_iter().map(|(index, _)| index).collect();
            assert_eq!(indices, sample_frames(700, wanted));
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn one_frame_is_a_video_and_cut_or_sound_only_files_are_named() {
    let folder = TempDir::new().unwrap();
    assert_eq!(sample(&make(&folder, "one.mp4", 1, "-crf 1"), 8).unwrap(), [(0, Some(0.0))]);
    for (name, options) in [
        ("first.mp4", "-crf 1 -movflags +faststart"),
        ("last.mp4", "-crf 1"),
        ("cut.mkv", "-crf 1"),
        ("cut.avi", "-c:v libx264 -crf 1"),
    ] {
        let path = make(&folder, name, 700, options);
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() * 2 / 3]).unwrap();
        assert_mentions(sample(&path, 4), &[name, "complete copy"]);
    }
    let sound = folder.path().join("sound.m4a");
    ffmpeg("-f lavfi -i sine=d=1", &sound);
    assert_mentions(sample(&sound, 4), &["sound.m4a", "no video frame"]);
    let text = folder.path().join("notes.txt");
    std::fs::write(&text, "a line\n".repeat(500)).unwrap();
    assert_mentions(sample(&text, 4), &["notes.txt", "is a text"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_stream_may_start_between_key_frames_or_change_its_size() {
    let folder = TempDir::new().unwrap();
    let (whole, cut) =
        (make(&folder, "whole.mkv", 20, "-crf 1 -g 10 -bf 0 -sc_threshold 0"), folder.path().join("cut.mkv"));
    ffmpeg(&format!("-i {} -ss 0.3 -c copy -copyinkf", whole.display()), &cut);
    let cut = Video::open(cut).unwrap();
    assert_eq!((cut.frame_count(), cut.sample(4, |frame| Ok(frame.index)).unwrap().len()), (10, 4));

    let parts =
        [("a.h264", 10, "-crf 1"), ("b.h264", 30, "-crf 1 -vf trim=start_frame=10,setpts=PTS-STARTPTS,scale=64:48")];
    let joined = folder.path().join("joined.h264");
    std::fs::write(
        &joined,
        parts.map(|(name, frames, options)| std::fs::read(make(&folder, name, frames, options)).unwrap()).concat(),
    )
    .unwrap();
    assert_eq!(sample(&joined, 4).unwrap().len(), 4);
}
