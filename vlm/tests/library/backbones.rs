//! Tiny ViT, DINOv2, ResNet, DETR and BERT checkpoints against transformers.

use vlm::Detector;
use vlm::bench::{Bench, Case, Weights};
use vlm::compose::*;
use vlm::core::parameters;
use vlm::data::files::read_json;

use crate::common::*;
use crate::reference::{Reference, assert_close, values};

const PICTURES: [&str; 2] = ["448x224.png", "45x131.png"];

fn reference() -> Reference {
    Reference::read(&fixture("backbones.safetensors"))
}

/// The same model on the kernels, on plain operations, and under autodiff.
fn forms<M: FromPretrained + Part>(name: &str) -> ([M; 3], M::Processor) {
    let (packed, processor) = M::pretrained(fixture(name), &Device::flex()).unwrap();
    ([packed.clone(), packed.clone().unfreeze(), packed.train()], processor)
}

fn prepared(processor: &ImageProcessor, name: &str) -> Visual {
    Visual::Pixels(Pixels::stack([&processor.prepare(&picture(name).into()).unwrap()], &Device::flex()).unwrap())
}

#[test]
fn vision_encoders_match_transformers_from_file_to_tokens() {
    let reference = reference();
    for name in ["vit", "vit-bare", "dinov2", "dinov2-gated", "resnet", "resnet-basic"] {
        let (encoders, processor) = forms::<AnyVision>(name);
        for (encoder, (index, file)) in
            encoders.iter().flat_map(|it| PICTURES.iter().enumerate().map(move |file| (it, file)))
        {
            reference.assert_matches(
                &format!("{name}/{index}"),
                encoder.encode(&prepared(&processor, file), None).unwrap().values(),
            );
        }
    }
}

#[test]
fn packing_keeps_what_is_frozen_and_by_default_does_not_round_convolutions() {
    let ([resnet, ..], _) = forms::<ResNet>("resnet");
    let is_trainable = |resnet: ResNet| parameters(&resnet.train(), None).iter().filter(|it| it.is_trainable).count();
    assert_eq!(is_trainable(resnet.clone()), 3 * (1 + 5 * 3 + 3));
    assert_eq!(is_trainable(pack(resnet.clone().freeze(), Precision::F32)), 0);
    assert_eq!(
        [Precision::Auto, Precision::Bf16].map(|precision| vlm::core::is_rounded(&pack(resnet.clone(), precision))),
        [false, true]
    );
}

#[test]
fn positions_stretch_to_any_grid_and_a_mask_token_hides_patches() {
    let reference = reference();
    let wide = Visual::Pixels(reference.tensor("vit/pixels", &Device::flex()));
    for vit in forms::<PatchEncoder>("vit").0 {
        reference.assert_matches("vit/interpolated", vit.encode(&wide, None).unwrap().values());
    }
    let (encoders, processor) = forms::<PatchEncoder>("dinov2");
    let hidden = Selection::from_fn([1, 16], |_, at| [1, 6].contains(&at));
    for dinov2 in encoders {
        reference.assert_matches(
            "dinov2/masked",
            dinov2.encode(&prepared(&processor, PICTURES[0]), Some(&hidden)).unwrap().values(),
        );
    }
}

#[test]
fn a_trace_has_transformers_hidden_states_and_attention_maps() {
    let (reference, (encoders, processor)) = (reference(), forms::<PatchEncoder>("vit"));
    for vit in encoders {
        let (_, trace) = Trace::of(|| vit.encode(&prepared(&processor, PICTURES[0]), None).unwrap());
        assert_eq!((trace.hidden_states.len(), trace.attention_maps.len()), (2, 2));
        for (layer, (hidden, map)) in trace.hidden_states.into_iter().zip(trace.attention_maps).enumerate() {
            reference.assert_matches(&format!("vit/hidden/{layer}"), hidden);
            reference.assert_matches(&format!("vit/attentions/{layer}"), map);
        }
    }
}

#[test]
fn batch_statistics_train_as_in_pytorch_and_stop_when_frozen() {
    let (reference, device) = (reference(), Device::flex().autodiff());
    let pixels = Visual::Pixels(reference.tensor("resnet/pixels", &Device::flex()));
    let (stored, _) = ResNet::pretrained(fixture("resnet"), &device).unwrap();
    let measuring = stored.clone().with_batch_statistics();
    let encode = |resnet: &ResNet| resnet.encode(&pixels, None).unwrap().values();
    assert_close("frozen", &values(encode(&measuring.clone().freeze())), &values(encode(&stored)));

    reference.assert_matches("resnet/training", encode(&measuring));
    assert_close("before the step", &values(encode(&measuring.valid())), &values(encode(&stored)));
    // Any mapping stands for the optimiser's step.
    let stepped = measuring.unfreeze();
    reference.assert_matches("resnet/after", encode(&stepped.valid()));
    assert!(parameters(&stepped, None).iter().all(|it| it.is_trainable != it.path.contains("running_")));
}

#[test]
fn detr_matches_transformers_from_file_to_detections() {
    let (reference, (networks, processor)) = (reference(), forms::<Detr>("detr"));
    let detector = exact().load_detector(fixture("detr")).unwrap();
    for (index, (file, [width, height])) in PICTURES.into_iter().zip([[448.0, 224.0], [45.0, 131.0]]).enumerate() {
        let key = |what| format!("detr/{index}/{what}");
        for network in &networks {
            let proposals = network.forward(&prepared(&processor.images, file)).unwrap();
            reference.assert_matches(&key("features"), proposals.features);
            reference.assert_matches(&key("logits"), proposals.logits);
            reference.assert_matches(&key("boxes"), proposals.boxes);
        }

        assert!(detector.detect(picture(file)).unwrap().objects.is_empty());
        let found = detector.clone().with_threshold(0.0).detect(picture(file)).unwrap();
        assert!(found.objects.len() == 7 && found.objects.is_sorted_by(|a, b| a.score >= b.score));
        let (features, boxes) = (reference.values(&key("features")), reference.values(&key("boxes")));
        for object in &found.objects {
            let query = features.chunks(12).position(|feature| distance(feature, &object.feature) < 1e-4).unwrap();
            let [x, y, w, h] = boxes.as_chunks().0[query];
            let corners =
                [(x - w / 2.0) * width, (y - h / 2.0) * height, (x + w / 2.0) * width, (y + h / 2.0) * height];
            assert_close("corners", &object.corners, &corners);
            assert_eq!((object.class, &object.label, object.score), (4, &detector.labels()[4], object.distribution[4]));
        }
    }
}

#[test]
fn detections_train_a_region_model_with_tags_and_soft_labels() {
    let (device, detector) = (Device::flex().autodiff(), Detector::load(fixture("detr")).unwrap().with_threshold(0.0));
    let (bert, texts) = TextTransformer::pretrained(fixture("bert"), &device).unwrap();
    let sample = |(file, count, caption)| {
        let mut found = detector.detect(picture(file)).unwrap();
        found.objects.truncate(count);
        Sample::new(found.regions(), texts.prepare(caption).unwrap())
            .with_tags(texts.prepare(&found.tags()).unwrap())
            .with(found.class_scores())
    };
    let samples =
        [(PICTURES[0], 3, "two cats"), (PICTURES[1], 5, "a photo of dogs"), (PICTURES[1], 0, "boats")].map(sample);

    let init = &mut Init::new(&device, 0);
    let regions = RegionEncoderConfig::new(12, TransformerConfig::post_norm(8, 2, 0)).init(init).unwrap();
    let fusion = SingleStreamConfig::new(TransformerConfig::post_norm(8, 2, 1)).with_tags(true);
    let fusion = fusion.init(Widths::of(&regions, &bert), init).unwrap();
    let task = Task::new(Vlp::new(regions, bert, fusion).unwrap(), init)
        .with(1.0, MaskedVisionConfig::new(VisualTarget::SoftLabels { classes: detector.labels().len() + 1 }))
        .and_then(|task| task.with(1.0, MaskedLanguageConfig::new(texts.tokenizer.id("[MASK]").unwrap())));
    vlm::check::all(&task.unwrap(), &samples).unwrap();
}

#[test]
fn bert_matches_transformers_from_text_to_tokens() {
    let (reference, texts) = (reference(), read_json::<Vec<String>>(&fixture("texts.json")).unwrap());
    for name in ["bert", "bert-early"] {
        let (encoders, processor) = forms::<TextTransformer>(name);
        let prepared: Vec<_> = texts.iter().map(|text| processor.prepare(text).unwrap()).collect();
        for encoder in encoders {
            let tokens = encoder.encode(&TokenIds::stack(&prepared).unwrap()).unwrap().values();
            for (index, TokenIds { ids, words, .. }) in prepared.iter().enumerate() {
                assert!(
                    ids.iter().map(|&id| id as f32).eq(reference.values(&format!("{name}/{index}/ids"))),
                    "{name} {index}"
                );
                assert_eq!(*words, 1..ids.len() - 1);
                reference
                    .assert_matches(&format!("{name}/{index}"), tokens.clone().slice([index..index + 1, 0..ids.len()]));
            }
        }
        assert_eq!(processor.tokenizer.decode(&prepared[0].ids).unwrap(), texts[0]);
    }
    let ([bert, ..], processor) = forms::<TextTransformer>("bert");
    let text = TokenIds::stack([&processor.prepare(&texts[0]).unwrap()]).unwrap();
    reference.assert_matches(
        "bert/segments",
        bert.encode(&text.clone().with_segments(|_, at| usize::from(at >= 3))).unwrap().values(),
    );
    let pair = processor.prepare_pair("two cats", "dogs").unwrap();
    let (ids, pair) = (pair.ids.clone(), TokenIds::stack([&pair]).unwrap());
    assert_eq!(
        ids,
        ["[CLS]", "two", "cats", "[SEP]", "dogs", "[SEP]"].map(|token| processor.tokenizer.id(token).unwrap())
    );
    assert_eq!(pair.words().in_row(0).collect::<Vec<_>>(), [1, 2, 4]);
    assert_eq!(values(pair.segments(2, &Device::flex()).unwrap().unwrap().float()), [0.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
    assert_mentions(bert.encode(&text.with_segments(|_, _| 2)), &["segment 2"]);
    for (lengths, kept) in [([200, 3], [20, 3]), ([3, 200], [3, 20]), ([200, 200], [12, 11])] {
        let pair = processor.prepare_pair(&"cats ".repeat(lengths[0]), &"dogs ".repeat(lengths[1])).unwrap();
        assert_eq!((pair.ids.len(), [pair.words.len(), pair.second.unwrap().len()], pair.truncated), (26, kept, true));
    }
    let mask = processor.tokenizer.id("[MASK]").unwrap();
    assert!(!processor.prepare("a [MASK] cat").unwrap().ids.contains(&mask));
}

#[test]
fn a_vocabulary_saved_with_padded_windows_lines_gives_the_same_ids() {
    let copy = copy_of("bert-early");
    let path = copy.path().join("vocab.txt");
    std::fs::write(&path, format!("\u{feff}{}", std::fs::read_to_string(&path).unwrap().replace('\n', " \r\n")))
        .unwrap();
    let (_, processor) = TextTransformer::pretrained(copy.path(), &Device::flex()).unwrap();
    assert!(
        processor
            .prepare("a photo of two cats")
            .unwrap()
            .ids
            .into_iter()
            .eq(reference().data("bert-early/0/ids").iter::<u32>())
    );
}

#[test]
fn a_fusion_continues_bert_from_any_layer() {
    let (reference, init) = (reference(), &mut Init::new(&Device::flex(), 0));
    let (bert, _) = TextTransformer::pretrained(fixture("bert"), &Device::flex()).unwrap();
    let text = Text::new(&[reference.data("bert/0/ids").iter().collect::<Vec<u32>>()]).unwrap();
    let no_picture = Tokens::new(init.random([1, 3, 12], 1.0).val())
        .with_padding(Some(Padding::from_lengths(&[0], 3).unwrap()))
        .unwrap();
    for depth in [0, 1] {
        let (lower, upper) = bert.clone().split(depth).unwrap();
        let (config, widths) = (upper.config().clone(), Widths::equal(12));
        let single =
            SingleStreamConfig::new(config.clone()).init(widths, init).unwrap().with_blocks(upper.clone()).unwrap();
        // With no picture and no mark of the modality, it is BERT again.
        let mark = parameters(&single, None).remove(0).values.narrow(0, 12, 12).unsqueeze();
        let streams =
            Streams { vision: no_picture.clone(), text: lower.encode(&text).unwrap().map(|x| x - mark), tags: None };
        reference.assert_matches("bert/0", single.fuse(streams).unwrap().streams.text.values());

        let cross =
            CrossAttentionConfig::new(config.clone()).init(widths, init).unwrap().with_blocks(upper.clone()).unwrap();
        let (fresh, adopted): (Vec<_>, Vec<_>) =
            parameters(&cross, None).into_iter().partition(|it| it.path.contains("cross_"));
        assert!(
            !fresh.is_empty() && adopted.iter().map(|it| it.id).eq(parameters(&upper, None).iter().map(|it| it.id))
        );
        let other = SingleStreamConfig::new(config.with_output_norm(true)).init(widths, init).unwrap();
        assert_mentions(other.with_blocks(upper), &["other settings"]);
    }
}

#[test]
fn a_dual_encoder_lends_its_parts_and_keeps_its_vectors() {
    for name in ["clip", "siglip"] {
        let (embedder, device) = (load(name), Device::flex());
        let (vision, images) = PatchEncoder::pretrained(fixture(name), &device).unwrap();
        let (text, texts) = TextTransformer::pretrained(fixture(name), &device).unwrap();
        let (.., dual) = embedder.pretrained().network().clone().into_vlp().unwrap().into_parts();
        let ids = texts.prepare("two cats").unwrap();
        assert_eq!(ids.words.start, usize::from(name == "clip"));
        assert_eq!(texts.prepare("").unwrap().ids[ids.words.start], ids.ids[ids.words.end]);

        let (model, init) = (Vlp::new(vision, text, dual).unwrap(), &mut Init::new(&device, 0));
        let resumed = ContrastiveConfig::resuming(embedder.pretrained().network().similarity().unwrap())
            .init(&model.profile(), init)
            .unwrap();
        let (ours, theirs) = (resumed.similarity(), expected(name));
        let bias = ours.bias().map_or(0.0, Tensor::into_scalar);
        assert_close(
            "scale and bias",
            &[ours.scale().into_scalar(), bias],
            &[theirs.scale.unwrap(), theirs.bias.unwrap()],
        );
        let batch = Batch::new(prepared(&images, PICTURES[0]), TokenIds::stack([&ids]).unwrap()).unwrap();
        let [picture_vector, text_vector] =
            Pass::new(&model, &batch).embeddings().unwrap().map(vlm::core::ops::unit_length).map(values);
        assert!(embedder.embed_image(picture(PICTURES[0])).unwrap().similarity(&picture_vector) > 0.99999);
        let raw = values(Pass::new(&model, &batch).embeddings().unwrap()[1].clone());
        assert_close("the raw vector", &embedder.embed_text("two cats").unwrap().to_raw(), &raw);
        assert!(embedder.embed_text("two cats").unwrap().similarity(&text_vector) > 0.99999);
    }
}

#[test]
fn odd_pictures_are_bounded_and_can_share_one_size() {
    let (_, processor) = Detr::pretrained(fixture("detr"), &Device::flex()).unwrap();
    let detector = Detector::load(fixture("detr")).unwrap().with_threshold(0.0);
    let square = processor.images.with_size(Size { width: 20, height: 30 }).unwrap();
    let pictures = [(1, 1), (1, 90_000), (90_000, 1), (3, 2)]
        .map(|(width, height)| vlm::image::RgbImage::new(width, height).into());
    for picture in &pictures {
        let Size { width, height } = processor.images.prepare(picture).unwrap().size();
        assert!(width.min(height) >= 1 && width.max(height) <= 200, "{width}×{height}");
        assert_eq!(detector.detect(picture.clone()).unwrap().objects.len(), 7);
    }
    let stack = |processor: &ImageProcessor| {
        Pixels::stack(&pictures.each_ref().map(|it| processor.prepare(it).unwrap()), &Device::flex())
    };
    assert_mentions(stack(&processor.images), &["cannot share a batch", "with_size"]);
    assert_eq!(stack(&square).unwrap().dims(), [4, 3, 30, 20]);
}

#[test]
fn a_wrong_or_damaged_checkpoint_is_an_error_that_names_its_file() {
    let device = Device::flex();
    assert_mentions(ResNet::pretrained(fixture("vit"), &device), &["config.json", "\"vit\"", "microsoft/resnet-50"]);
    assert_mentions(TextTransformer::pretrained(fixture("detr"), &device), &["config.json", "BERT"]);
    assert_mentions(Detector::load(fixture("resnet")), &["config.json", "DETR"]);
    let cases = [
        ("resnet", "depths", "[2, 1]", "depths"),
        ("resnet", "depths", "[2, 1, 3]", "is missing"),
        ("resnet", "depths", "[1, 1, 2]", "does not use"),
        ("vit", "num_attention_heads", "5", "heads"),
        ("dinov2", "mlp_ratio", "1e30", "hidden_width"),
        ("detr", "dilation", "true", "dilation"),
        ("bert", "vocab_size", "16000000", "shape"),
    ];
    for (name, key, value, mention) in cases {
        let copy = copy_of(name);
        edit_config(copy.path(), |config| config[key] = value.parse().unwrap());
        assert_mentions(
            Bench::new(Case::Encoder, Weights::Pretrained(copy.path()), &exact()),
            &[copy.path().to_str().unwrap(), mention],
        );
    }
}
