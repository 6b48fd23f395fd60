//! The reasons for which an objective refuses a model.

use vlm_core::{Error, Profile, Result, VisualKind};

pub(crate) fn require_text_reads_vision(model: &Profile) -> Result<()> {
    require(
        model.fusion.text_reads_vision,
        "the text never reads the picture in this fusion, so nothing would be learned across modalities; \
         use one that mixes them, such as `SingleStream`",
    )
}

pub(crate) fn require_vision_reads_text(model: &Profile) -> Result<()> {
    require(
        model.fusion.vision_reads_text,
        "the picture never reads the text in this fusion, so nothing would be learned across modalities; \
         use `SingleStream` or `CoAttention`",
    )
}

pub(crate) fn require_frames(model: &Profile) -> Result<()> {
    let takes = model.vision.takes;
    require(
        takes == VisualKind::Frames,
        &format!("it needs frames, and the vision encoder takes {takes}; use a `VideoEncoder`"),
    )
}

pub(crate) fn require(holds: bool, reason: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Refused(reason.into())) }
}
