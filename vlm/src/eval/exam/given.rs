use std::collections::BTreeMap;

use serde::Serialize;

/// What a model gives for one item.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Given {
    /// An answer, a class or a caption.
    Text(String),
    /// A score for each choice. The highest is chosen.
    Scores(Vec<f32>),
    /// A box: left, top, right and bottom, as fractions of the picture.
    Region([f32; 4]),
    /// A number.
    Number(f32),
    /// What happens when in a video.
    Frames(Timeline),
}

/// A video's classes over time. Moments are in seconds after its first frame.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Timeline {
    /// Each sampled frame's moment and class.
    pub frames: Vec<(f64, String)>,
    /// The moment at which each class is likeliest.
    #[serde(skip)]
    pub peaks: BTreeMap<String, f64>,
}

impl Given {
    /// The text, if it is one.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl From<&str> for Given {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}
