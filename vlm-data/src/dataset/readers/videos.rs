//! Video captions, in the forms that the field's data sets have.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::Deserialize;

use super::listed::Within;
use super::pairs::check_splits;
use super::{Id, Row, Texts};
use crate::files::read_json;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(untagged, expecting = "it is not in the form of MSR-VTT, VATEX, ActivityNet Captions or YouCook2")]
enum File {
    MsrVtt {
        #[serde(default)]
        videos: Vec<Video>,
        #[serde(alias = "annotations")]
        sentences: Vec<Captioned>,
    },
    YouCook {
        database: BTreeMap<String, Steps>,
    },
    /// VATEX, and copies of MSVD.
    List(Vec<Captioned>),
    ActivityNet(BTreeMap<String, Events>),
}

#[derive(Deserialize)]
struct Video {
    video_id: Id,
    split: Option<String>,
}

#[derive(Deserialize)]
struct Captioned {
    #[serde(alias = "videoID")]
    video_id: Option<Id>,
    video: Option<Id>,
    image_id: Option<Id>,
    id: Option<Id>,
    #[serde(alias = "captions", alias = "enCap")]
    caption: Texts,
    start: Option<f64>,
    end: Option<f64>,
}

#[derive(Deserialize)]
struct Events {
    timestamps: Vec<[f64; 2]>,
    sentences: Vec<String>,
}

#[derive(Deserialize)]
struct Steps {
    subset: Option<String>,
    #[serde(default)]
    annotations: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    segment: [f64; 2],
    sentence: String,
}

pub(super) fn read(path: &Path, splits: Option<&[String]>) -> Result<Vec<Row>> {
    let (videos, mut rows): (_, Vec<_>) = match read_json(path)? {
        File::MsrVtt { videos, sentences } => (videos, sentences.into_iter().flat_map(rows_of).collect()),
        File::YouCook { database } => {
            let rows = database
                .iter()
                .flat_map(|(name, it)| it.annotations.iter().map(|it| timed(name, it.segment, &it.sentence)));
            let video =
                |(name, it): (&String, &Steps)| Video { video_id: Id::Text(name.clone()), split: it.subset.clone() };
            (database.iter().map(video).collect(), rows.collect())
        }
        File::List(list) => (Vec::new(), list.into_iter().flat_map(rows_of).collect()),
        File::ActivityNet(videos) => (Vec::new(), videos.iter().flat_map(events).collect()),
    };
    let present: HashSet<_> = videos.iter().filter_map(|video| video.split.as_deref()).collect();
    match splits {
        Some(splits) => {
            check_splits(path, splits, present.into_iter())?;
            let kept = videos.iter().filter(|video| video.split.as_ref().is_some_and(|split| splits.contains(split)));
            let kept: HashSet<_> = kept.map(|video| video.video_id.to_string()).collect();
            rows.retain(|row| kept.contains(&row.name));
        }
        None if present.len() > 1 => {
            return Err(Error::content(path, r#"has several splits; choose with `splits`, such as ["train"]"#));
        }
        None => {}
    }
    Ok(rows)
}

fn rows_of(Captioned { video_id, video, image_id, id, caption, start, end }: Captioned) -> Vec<Row> {
    let Some(name) = video.or(video_id).or(image_id).or(id) else {
        return vec![Row::bad("has a caption without a `video_id`; add one".into())];
    };
    let within = || start.zip(end).map_or(Within::Whole, |(start, end)| Within::Seconds(start..end));
    Vec::from(caption).iter().map(|caption| Row { within: within(), ..Row::caption(&name, caption) }).collect()
}

fn events((name, Events { timestamps, sentences }): (&String, &Events)) -> Vec<Row> {
    if timestamps.len() != sentences.len() {
        return vec![Row::bad(format!("has other than one span for each sentence of {name:?}; correct it"))];
    }
    timestamps.iter().zip(sentences).map(|(&span, sentence)| timed(name, span, sentence)).collect()
}

fn timed(name: &str, [start, end]: [f64; 2], sentence: &str) -> Row {
    Row { within: Within::Seconds(start..end), ..Row::caption(name, sentence) }
}
