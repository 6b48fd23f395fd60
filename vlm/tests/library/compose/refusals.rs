//! Parts and inputs that do not fit are errors that name the part.

use vlm::compose::*;
use vlm::core::{Boxes, Fields};

use super::zoo;
use crate::common::assert_mentions;

fn losses(extractor: &str, fusion: &str, objective: &str, samples: &[Sample]) -> Result<()> {
    let task = zoo::task(zoo::model(extractor, fusion, 0), &[objective])?;
    task.losses(&Sample::stack(samples, &Device::flex())?, &mut Rng::with_seed(0)).map(drop)
}

fn changed(extractor: &str, change: impl Fn(&mut Sample)) -> Vec<Sample> {
    let mut samples = zoo::samples(extractor, 0);
    samples.iter_mut().for_each(change);
    samples
}

#[test]
fn mismatched_widths() {
    let init = &mut zoo::init(0);
    for (widths, words) in [
        (Widths { vision: 7, text: 8 }, ["the vision encoder gives tokens of width 6", "the fusion takes 7"]),
        (Widths { vision: 6, text: 9 }, ["the text encoder gives tokens of width 8", "the fusion takes 9"]),
    ] {
        let fusion = zoo::fusion("single", widths, init).unwrap();
        assert_mentions(
            Vlp::new(zoo::extractor("patch", init).unwrap(), zoo::text_encoder(false, init), fusion),
            &words,
        );
    }
    let widths = Widths::equal(8);
    let unequal = CoAttentionConfig::new(zoo::layers(8, 1)).with_vision_block(Some(BlockConfig::new(4, 1, 4)));
    assert_mentions(unequal.with_shared(true).init(widths, init), &["`shared`", "4 and 8"]);
    let dual = DualEncoderConfig::new(DualEncoderConfig::projecting(3).vision, DualEncoderConfig::projecting(4).text);
    assert_mentions(dual.init(widths, init), &["`projection`", "3 for pictures and 4 for texts"]);
    assert_mentions(SingleStreamConfig::new(zoo::layers(8, 0)).init(widths, init), &["`depth`"]);

    let narrow = changed("region", |sample| {
        sample.visual = Regions { width: 2, features: vec![0.0; 2], boxes: vec![[0.0; 4]] }.into()
    });
    assert_mentions(losses("region", "single", "mlm", &narrow), &["the vision encoder", "`feature_width` of 5"]);
}

#[test]
fn missing_inputs() {
    let (pictures, bare) =
        (zoo::samples("patch", 0), changed("patch", |sample| (sample.fields, sample.tags) = (Fields::default(), None)));
    assert_mentions(losses("patch", "single", "soft-labels", &bare), &["the objective `masked-vision`", "ClassScores"]);
    assert_mentions(losses("patch", "single", "answers", &bare), &["the objective `answer-classification`", "Answers"]);
    assert_mentions(losses("patch", "tagged", "mlm", &bare), &["the fusion", "tags"]);
    assert_mentions(
        losses("pooled-video", "single", "frame-order", &pictures),
        &["`frame-order`", "needs frames", "holds pictures"],
    );
    assert_mentions(losses("pooled-video", "single", "mlm", &pictures), &["the vision encoder", "needs frames"]);
    assert_mentions(losses("roi", "single", "mlm", &pictures), &["the vision encoder", "needs pictures with boxes"]);
    assert_mentions(losses("region", "single", "mlm", &pictures), &["the vision encoder", "needs region features"]);
    let regions = zoo::extractor("region", &mut zoo::init(0)).unwrap();
    assert_mentions(
        VideoEncoderConfig::new(2, zoo::layers(8, 1)).init(regions, &mut zoo::init(0)),
        &["encoder of pictures"],
    );
    let clips = || zoo::extractor("pooled-video", &mut zoo::init(0)).unwrap();
    assert_mentions(
        GridEncoderConfig::new(zoo::layers(8, 0)).init(clips(), &mut zoo::init(0)),
        &["a grid encoder", "not one of frames"],
    );
    assert_mentions(
        RoiEncoderConfig::new(zoo::layers(8, 0)).init(clips(), &mut zoo::init(0)),
        &["a RoI encoder", "not one of frames"],
    );
    let empty = zoo::task(zoo::model("patch", "single", 0), &[]).unwrap();
    assert_mentions(empty.losses(&zoo::batch(&pictures), &mut Rng::with_seed(0)), &["no objective"]);
}

#[test]
fn inputs_out_of_range() {
    let fails = |objective, change: fn(&mut Sample), words: &[&str]| {
        assert_mentions(losses("patch", "single", objective, &changed("patch", change)), words)
    };
    for objective in ["mlm", "prefix", "softmax"] {
        fails(objective, |sample| sample.text = TokenIds::between(0, [13], 1), &["token id 13", "tokenizer"]);
    }
    fails("mlm", |sample| sample.text.ids = vec![3; 10], &["the text encoder", "10 tokens"]);
    fails("mlm", |sample| sample.text.ids.clear(), &["at least one token"]);
    fails("answers", |sample| sample.fields.insert(Answers(vec![(3, 1.0)])), &["answer 3", "below 3"]);
    fails("soft-labels", |sample| sample.fields.insert(ClassScores(vec![vec![0.25; 4]; 5])), &["must be 6 lists"]);
    fails("hard-labels", |sample| sample.fields.insert(ClassScores(vec![vec![2.0; 4]; 6])), &["sum to 1"]);

    assert_mentions(Boxes::new(&[[[10.0, 20.0, 200.0, 150.0]]]), &["fractions"]);
    assert_mentions(Boxes::new(&[[[0.1, f32::NAN, 0.5, 0.5]]]), &["not a box"]);
    let mixed = [zoo::samples("patch", 0), zoo::samples("region", 0)].concat();
    assert_mentions(Sample::stack(&mixed, &Device::flex()), &["cannot mix"]);
    assert_mentions(shuffled(&[], 4, 0, &Device::flex()).next().unwrap(), &["at least one sample"]);
    let task = zoo::task(zoo::model("patch", "single", 0), &[]).unwrap();
    assert_mentions(Pass::new(task.model(), &zoo::batch(&mixed[..2])).fuse_pairs(&[(0, 2)]), &["2 rows"]);
    assert_mentions(task.with(1.0, MaskedLanguageConfig::new(13)), &["`masked-language`", "`mask_id` is 13"]);
}
