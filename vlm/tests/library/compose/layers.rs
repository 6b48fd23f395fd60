//! Fusions, regions and the dictionary, against PyTorch, torchvision and hand-worked values.

use vlm::compose::*;
use vlm::core::Boxes;
use vlm::core::ops::RoiAlign;

use super::zoo;
use crate::common::fixture;
use crate::reference::{Reference, assert_close, values};

fn reference() -> Reference {
    Reference::read(&fixture("layers.safetensors"))
}

#[test]
fn roi_align_and_its_gradient_match_torchvision() {
    let (reference, device) = (reference(), Device::flex().autodiff());
    let boxes = reference.values("roi/boxes");
    for (name, aligned, samples) in [
        ("aligned-0", true, None),
        ("aligned-2", true, Some(2)),
        ("legacy-0", false, None),
        ("legacy-2", false, Some(2)),
    ] {
        let grid = reference.tensor("roi/grid", &device);
        let pooled = RoiAlign { bins: [2, 3], samples, aligned }.pool(grid.clone(), boxes.as_chunks().0);
        reference.assert_matches(&format!("roi/{name}"), pooled.clone());
        reference
            .assert_matches(&format!("roi/{name}/gradient"), grid.grad(&pooled.square().sum().backward()).unwrap());
    }
}

#[test]
fn a_box_over_one_cell_pools_that_cell_though_the_last_is_cut_short() {
    let init = &mut zoo::init(0);
    let resnet = ResNetConfig::new(4, vec![8], vec![1]).init(init).unwrap();
    let pooling = RoiAlign::new([1, 1]).with_samples(Some(1));
    let encoder = RoiEncoderConfig::new(zoo::layers(6, 0)).with_pooling(pooling).init(resnet.clone(), init).unwrap();
    let pixels = init.random([1, 3, 8, 14], 1.0).val();
    let boxed = Visual::Boxed(pixels, Boxes::new(&[[[8.0 / 14.0, 0.5, 12.0 / 14.0, 1.0]]]).unwrap());
    let cell = resnet.encode(&boxed, None).unwrap().values().narrow(1, 4 + 2, 1);
    assert_close("the feature", &values(encoder.features(&boxed).unwrap()), &values(cell));
}

#[test]
fn fusions_match_pytorch_and_lxmert() {
    let (reference, device) = (reference(), Device::flex());
    let tokens = |name, lengths: [usize; 2]| {
        let tokens = Tokens::new(reference.tensor(name, &device));
        tokens.clone().with_padding(Some(Padding::from_lengths(&lengths, tokens.dims()[1]).unwrap())).unwrap()
    };
    let streams = Streams {
        vision: tokens("fusion/vision", [4, 2]),
        text: tokens("fusion/text", [3, 5]),
        tags: Some(tokens("fusion/tags", [2, 3])),
    };
    let mut layers = TransformerConfig::post_norm(8, 2, 2).with_input_norm(false);
    layers.block.hidden_width = 11;
    let (widths, init) = (Widths { vision: 6, text: 8 }, &mut Init::new(&device, 0));
    for (case, fusion) in [
        ("single", AnyFusion::new(SingleStreamConfig::new(layers.clone()).with_tags(true).init(widths, init).unwrap())),
        ("cross", AnyFusion::new(CrossAttentionConfig::new(layers.clone()).init(widths, init).unwrap())),
        ("separate", AnyFusion::new(CoAttentionConfig::new(layers.clone()).init(widths, init).unwrap())),
        (
            "shared",
            AnyFusion::new(CoAttentionConfig::new(layers.clone()).with_shared(true).init(widths, init).unwrap()),
        ),
    ] {
        let fusion = reference
            .fill(fusion, |path| Some(format!("{case}/weights/{}", path.replace("inlets.vision", "vision_input"))));
        let Streams { vision, text, tags } = fusion.fuse(streams.clone()).unwrap().streams;
        assert_eq!(tags.is_some(), case == "single");
        for (name, tokens) in [("vision", vision), ("text", text)].into_iter().chain(tags.map(|tags| ("tags", tags))) {
            let name = format!("{case}/{name}");
            let [ours, expected] = [tokens.values(), reference.tensor(&name, &device)]
                .map(|x| values(tokens.real().take(x).unwrap().unwrap()));
            assert_close(&name, &ours, &expected);
        }
    }
}

#[test]
fn region_embeddings_match_uniter_and_sine_positions_detr() {
    let (reference, device) = (reference(), Device::flex());
    let encoder =
        RegionEncoderConfig::new(5, TransformerConfig::post_norm(8, 2, 0)).init(&mut Init::new(&device, 0)).unwrap();
    let name = |path: String| {
        (path != "mask_token").then(|| format!("region/weights/{}", path.replace("transformer.input_", "")))
    };
    let corners = reference.values("region/boxes");
    let boxes = Boxes::new(&corners.as_chunks().0.chunks(4).collect::<Vec<_>>()).unwrap();
    let regions = Visual::Regions(reference.tensor("region/features", &device), boxes);
    reference.assert_matches("region/output", reference.fill(encoder, name).encode(&regions, None).unwrap().values());
    reference.assert_matches("sine/positions", positions::sine([3, 5], 12, &device));
}

#[test]
fn codes_follow_their_vectors_and_gradients_pass_straight_through() {
    let device = Device::flex().autodiff();
    let column = |values: &[f32]| Tensor::<1>::from_floats(values, &device).unsqueeze_dim::<2>(1);
    // Any mapping stands for the optimiser's step.
    let step = |dictionary: Dictionary, x: &[f32]| {
        dictionary.learn(column(x));
        dictionary.unfreeze()
    };
    // All go to one code, and the other starts again from one of them.
    let dictionary = step(DictionaryConfig::new(2).init(1, &mut zoo::init(0)).unwrap(), &[100.0, 100.0, 100.0, 140.0]);
    let sorted = |dictionary: &Dictionary| values(dictionary.codes().sort(0));
    assert_close("the first step", &sorted(&dictionary), &[100.0, 110.0]);
    // The count is now 0.6 × 4, and the past keeps 0.4 of its weight.
    let dictionary = step(dictionary, &[50.0, 120.0]);
    let moved = (0.4 * 2.4 * 110.0 + 0.6 * 120.0) / (0.4 * 2.4 + 0.6);
    assert_close("the second", &sorted(&dictionary), &[50.0, moved]);
    assert_close("an unused code", &sorted(&step(dictionary.clone(), &[50.0])), &[50.0, moved]);
    assert_close("frozen", &sorted(&step(dictionary.clone().freeze(), &[0.0, 900.0])), &[50.0, moved]);

    let x = column(&[60.0, 99.0]).detach().require_grad();
    let rounded = dictionary.quantize(x.clone());
    assert_close("rounded", &values(rounded.clone()), &[50.0, moved]);
    assert_eq!(values(x.grad(&(rounded * 3.0).sum().backward()).unwrap()), [3.0, 3.0]);
}

#[test]
fn a_clip_is_its_frames_encoded_alone_and_told_apart_by_time() {
    let init = &mut zoo::init(0);
    let frames = PatchEncoderConfig::new(8, 4, zoo::layers(6, 1)).init(init).unwrap();
    let video = VideoEncoderConfig::new(3, zoo::layers(6, 0).with_output_norm(false)).with_pooling(None);
    let video = video.init(frames.clone(), init).unwrap();
    let clips = init.random([2, 3, 3, 8, 8], 1.0).val();
    let tokens = video.encode(&Visual::Frames(clips.clone(), None), None).unwrap();
    assert_eq!(*tokens.layout(), Layout::Grid { leading: 0, frames: 3, rows: 2, cols: 2 });

    let alone = frames.encode(&Visual::Pixels(clips.flatten(0, 1)), None).unwrap().content().values();
    let times = vlm::core::parameters(&video, None).into_iter().find(|it| it.path == "times").unwrap().values;
    assert_close(
        "the tokens",
        &values(tokens.values()),
        &values(alone.reshape([2, 3, 4, 6]) + times.reshape([1, 3, 1, 6])),
    );
}

#[test]
fn inspecting_gives_each_part_its_states_and_maps() {
    let (model, batch) = (zoo::model("region", "tagged", 0), zoo::batch(&zoo::samples("region", 0)));
    let inspection = model.inspect(&batch).unwrap();
    assert_eq!(values(inspection.fused.pooled), values(model.forward(&batch).unwrap().pooled));
    let sizes = [&inspection.vision, &inspection.text, &inspection.fusion]
        .map(|trace| (trace.hidden_states.len(), trace.attention_maps[0].dims()));
    assert_eq!(sizes, [(1, [4, 2, 4, 4]), (1, [4, 2, 7, 7]), (2, [4, 2, 17, 17])]);

    // The second sample has one region of four.
    let map = inspection.fusion.attention_maps[1].clone().narrow(0, 1, 1);
    assert_eq!(map.clone().narrow(3, 1, 3).abs().sum().into_scalar::<f32>(), 0.0);
    assert_close("the rows' sums", &values(map.sum_dim(3)), &[1.0; 2 * 17]);
}
