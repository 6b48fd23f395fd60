//! Parts with a planted fault, which the exported checks must find.

use vlm::check;
use vlm::compose::*;

use super::zoo;
use crate::common::assert_mentions;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    None,
    IgnoresHiding,
    MixesTheBatch,
    CutsTheGradient,
    ReadsPadding,
    IgnoresVisibility,
    LeaksThroughThePicture,
    LiesAboutItsWidth,
    IgnoresThePicture,
    ForgetsTheLayout,
    CannotHide,
}

#[derive(Module, Debug)]
struct Faulty<P> {
    part: P,
    #[module(skip)]
    fault: Fault,
}

impl VisionEncoder for Faulty<AnyVision> {
    fn profile(&self) -> VisionProfile {
        self.part.profile().with_hiding(self.fault != Fault::CannotHide)
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        Ok(self
            .part
            .encode(input, hide.filter(|_| ![Fault::IgnoresHiding, Fault::CannotHide].contains(&self.fault)))?
            .map(|x| match self.fault {
                Fault::MixesTheBatch => x.clone() - x.mean_dim(0) * 0.01,
                Fault::CutsTheGradient => x.detach(),
                Fault::LiesAboutItsWidth => x.narrow(2, 0, 3),
                _ => x,
            }))
    }
}

impl Fusion for Faulty<AnyFusion> {
    fn profile(&self) -> FusionProfile {
        self.part.profile()
    }

    fn fuse(&self, mut streams: Streams) -> Result<Fused> {
        match self.fault {
            Fault::ReadsPadding => streams.text = streams.text.with_padding(None)?,
            Fault::IgnoresVisibility => streams.text = streams.text.with_visibility(Visibility::Full)?,
            Fault::IgnoresThePicture => streams.vision = streams.vision.map(|x| x * 0.0),
            Fault::ForgetsTheLayout => {
                let Streams { vision, text, .. } = self.part.fuse(streams)?.streams;
                return Ok(Streams {
                    vision: Tokens::new(vision.values()),
                    text: Tokens::new(text.values()),
                    tags: None,
                }
                .into());
            }
            Fault::LeaksThroughThePicture => {
                let summary = streams.text.mean().narrow(1, 0, streams.vision.dims()[2]).unsqueeze_dim(1);
                streams.vision = streams.vision.map(|x| x + summary);
            }
            _ => {}
        }
        self.part.fuse(streams)
    }

    fn embed_vision(&self, vision: &Tokens) -> Result<Tensor<2>> {
        self.part.embed_vision(vision)
    }

    fn embed_text(&self, text: &Tokens) -> Result<Tensor<2>> {
        self.part.embed_text(text)
    }
}

type FaultyTask = Task<Vlp<Faulty<AnyVision>, AnyText, Faulty<AnyFusion>>>;

fn faulty(extractor: &str, fault: Fault) -> FaultyTask {
    let (vision, text, fusion) = zoo::model(extractor, "single", 0).into_parts();
    zoo::task(Vlp::new(Faulty { part: vision, fault }, text, Faulty { part: fusion, fault }).unwrap(), &["mlm"])
        .unwrap()
}

#[test]
fn each_fault_is_found_and_named() {
    let samples = zoo::samples("patch", 0);
    check::all(&faulty("patch", Fault::None), &samples).unwrap();
    for (fault, words) in [
        (Fault::MixesTheBatch, ["the vision encoder's tokens", "batched with others"]),
        (Fault::CutsTheGradient, ["`model.vision.part.patches.", "no gradient"]),
        (Fault::ReadsPadding, ["the fusion's", "padded"]),
        (Fault::IgnoresVisibility, ["the fusion's", "a later token"]),
        (Fault::LeaksThroughThePicture, ["the fusion's visual tokens", "a later token"]),
        (Fault::IgnoresThePicture, ["`text_reads_vision`", "say otherwise"]),
        (Fault::LiesAboutItsWidth, ["the vision encoder:", "[4, 7, 3]"]),
    ] {
        assert_mentions(check::all(&faulty("patch", fault), &samples), &words);
    }
    assert_mentions(
        check::padding(&faulty("patch", Fault::ReadsPadding), &samples),
        &["the padding holds other values"],
    );
}

#[test]
fn ignoring_what_is_hidden_is_found_for_every_kind_of_input() {
    for extractor in zoo::EXTRACTORS {
        let result =
            check::hidden_content(faulty(extractor, Fault::IgnoresHiding).model(), &zoo::samples(extractor, 0));
        assert_mentions(result, &["the vision encoder's tokens", "hidden content"]);
    }
}

#[test]
fn an_encoder_that_cannot_hide_passes_and_is_refused_for_masking() {
    let task = faulty("patch", Fault::CannotHide);
    check::all(&task, &zoo::samples("patch", 0)).unwrap();
    assert_mentions(zoo::with_objective(task, "regression"), &["`masked-vision`", "cannot hide"]);
}

#[test]
fn objectives_know_the_layout_that_a_fusion_forgets() {
    let batch = zoo::batch(&zoo::samples("patch", 0));
    let [kept, forgotten] = [Fault::None, Fault::ForgetsTheLayout].map(|fault| {
        let task = zoo::with_objective(faulty("patch", fault), "alignment").unwrap();
        evaluate(&task, [Ok(batch.clone())]).unwrap()
    });
    assert_eq!(kept, forgotten);
}

#[test]
fn a_part_without_a_spec_cannot_be_saved() {
    let folder = tempfile::tempdir().unwrap();
    assert_mentions(
        faulty("patch", Fault::None).save(folder.path(), &Preprocessing::default()),
        &["the vision encoder", "`spec`"],
    );
}
