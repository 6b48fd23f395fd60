//! A tiny model of every kind, and random samples for it. Widths differ wherever they may.

#![allow(missing_docs, reason = "fixtures, shared with the tests of `vlm`")]

use vlm::compose::*;

pub const VOCABULARY: usize = 13;
pub const MASK: u32 = 2;
pub const CLASSES: usize = 4;

pub const EXTRACTORS: [&str; 8] =
    ["patch", "grid", "frozen-grid", "dictionary", "region", "roi", "pooled-video", "dense-video"];
pub const FUSIONS: [&str; 7] = ["single", "tagged", "separate", "shared", "cross", "dual", "hybrid"];
pub const OBJECTIVES: [&str; 14] = [
    "mlm",
    "prefix",
    "captioning",
    "regression",
    "hard-labels",
    "soft-labels",
    "codes",
    "random-negatives",
    "hard-negatives",
    "softmax",
    "sigmoid",
    "alignment",
    "frame-order",
    "answers",
];

pub fn init(seed: u64) -> Init {
    Init::new(&host().autodiff(), seed)
}

pub fn layers(width: usize, depth: usize) -> TransformerConfig {
    TransformerConfig::new(BlockConfig::new(width, 2, 7), depth)
}

pub fn extractor(name: &str, init: &mut Init) -> Result<AnyVision> {
    let resnet = |init: &mut Init| ResNetConfig::new(4, vec![8], vec![1]).init(init);
    let patch = PatchEncoderConfig::new(8, 4, layers(6, 1));
    let (grid, video) = (GridEncoderConfig::new(layers(6, 0)), VideoEncoderConfig::new(4, layers(10, 1)));
    let dictionary = grid.clone().with_dictionary(Some(DictionaryConfig::new(9)));
    Ok(match name {
        "patch" => AnyVision::new(patch.with_mask_token(true).init(init)?),
        "grid" => AnyVision::new(grid.init(resnet(init)?, init)?),
        "frozen-grid" => AnyVision::new(grid.init(resnet(init)?.with_batch_statistics().freeze(), init)?),
        "dictionary" => AnyVision::new(dictionary.init(resnet(init)?, init)?),
        "region" => AnyVision::new(RegionEncoderConfig::new(5, layers(6, 1)).init(init)?),
        "roi" => AnyVision::new(RoiEncoderConfig::new(layers(6, 0)).init(resnet(init)?, init)?),
        "space-time" => AnyVision::new(SpaceTimeEncoderConfig::new(8, 4, 3, layers(6, 1)).init(init)?),
        "pooled-video" => AnyVision::new(video.init(patch.init(init)?, init)?),
        "dense-video" => {
            AnyVision::new(video.with_pooling(None).init(dictionary.init(patch.init(init)?, init)?, init)?)
        }
        _ => unreachable!("{name}"),
    })
}

pub fn fusion(name: &str, widths: Widths, init: &mut Init) -> Result<AnyFusion> {
    let (single, co) = (SingleStreamConfig::new(layers(8, 2)), CoAttentionConfig::new(layers(8, 2)));
    let (cross, dual) = (CrossAttentionConfig::new(layers(12, 1)), DualEncoderConfig::projecting(5));
    Ok(match name {
        "single" => AnyFusion::new(single.init(widths, init)?),
        "tagged" => AnyFusion::new(single.with_tags(true).init(widths, init)?),
        "separate" => AnyFusion::new(co.with_vision_block(Some(BlockConfig::new(4, 1, 5))).init(widths, init)?),
        "shared" => AnyFusion::new(
            CoAttentionConfig::new(TransformerConfig::post_norm(8, 2, 2)).with_shared(true).init(widths, init)?,
        ),
        "cross" => AnyFusion::new(cross.init(widths, init)?),
        "experts" => AnyFusion::new(ExpertsConfig::new(layers(8, 2), 1).init(widths, init)?),
        "dual" => AnyFusion::new(dual.init(widths, init)?),
        "hybrid" => AnyFusion::new(HybridConfig::new(dual).init(co.init(widths, init)?, init)?),
        _ => unreachable!("{name}"),
    })
}

pub fn text_encoder(causal: bool, init: &mut Init) -> TextTransformer {
    TextTransformerConfig::new(VOCABULARY, 9, layers(8, 1))
        .with_segments(Some(2))
        .with_causal(causal)
        .init(init)
        .unwrap()
}

/// Its text encoder is causal for odd seeds.
pub fn model(extractor_name: &str, fusion_name: &str, seed: u64) -> AnyVlp {
    model_on(&host(), extractor_name, fusion_name, seed)
}

pub fn model_on(device: &Device, extractor_name: &str, fusion_name: &str, seed: u64) -> AnyVlp {
    let init = &mut Init::new(&device.clone().autodiff(), seed);
    let (vision, text) = (extractor(extractor_name, init).unwrap(), AnyText::new(text_encoder(seed % 2 == 1, init)));
    let fusion = fusion(fusion_name, Widths::of(&vision, &text), init).unwrap();
    Vlp::new(vision, text, fusion).unwrap()
}

pub fn with_objective<M: Model + Part>(task: Task<M>, name: &str) -> Result<Task<M>> {
    let vision = |target| MaskedVisionConfig::new(target).with_rate(0.3);
    match name {
        "mlm" => task.with(1.0, MaskedLanguageConfig::new(MASK)),
        "prefix" => task.with(1.0, PrefixLanguageConfig::new()),
        "captioning" => task.with(1.0, CaptioningConfig::new()),
        "regression" => task.with(1.0, vision(VisualTarget::Features)),
        "hard-labels" => task.with(1.0, vision(VisualTarget::HardLabels { classes: CLASSES, background: Some(0) })),
        "soft-labels" => task.with(1.0, vision(VisualTarget::SoftLabels { classes: CLASSES })),
        "codes" => task.with(1.0, vision(VisualTarget::Codes)),
        "random-negatives" => task.with(1.0, MatchingConfig::new()),
        "hard-negatives" => task.with(1.0, MatchingConfig::new().with_negatives(Negatives::Hard { temperature: 0.07 })),
        "softmax" => task.with(1.0, ContrastiveConfig::new()),
        "sigmoid" => task.with(1.0, ContrastiveConfig::new().with_contrast(Contrast::Sigmoid)),
        "alignment" => task.with(0.1, AlignmentConfig::new()),
        "frame-order" => task.with(1.0, FrameOrderConfig::new(4).with_rate(0.8)),
        "answers" => task.with(1.0, AnswerClassificationConfig::new(3)),
        _ => unreachable!("{name}"),
    }
}

pub fn task<M: Model + Part>(model: M, objectives: &[&str]) -> Result<Task<M>> {
    let init = &mut Init::new(&model.token_embeddings().device().autodiff(), 1);
    objectives.iter().try_fold(Task::new(model, init), |task, name| with_objective(task, name))
}

/// With every objective that accepts the model.
pub fn full_task(model: AnyVlp) -> Task<AnyVlp> {
    let accepted: Vec<_> = OBJECTIVES.into_iter().filter(|name| task(model.clone(), &[name]).is_ok()).collect();
    task(model, &accepted).unwrap()
}

/// Texts, tags, clips and lists of regions all differ in length, and one picture has no region.
pub fn samples(extractor: &str, seed: u64) -> Vec<Sample> {
    let rng = &mut Rng::with_seed(seed);
    [3, 1, 0, 4].map(|count| sample(extractor, count, rng)).into()
}

fn sample(extractor: &str, count: usize, rng: &mut Rng) -> Sample {
    let words = |count, rng: &mut Rng| TokenIds::between(0, (0..count).map(|_| rng.u32(3..VOCABULARY as u32)), 1);
    let picture = |rng: &mut Rng| Pixels::from_fn(Size { width: 12, height: 8 }, |_, _, _| 4.0 * rng.f32() - 2.0);
    let boxes = (0..count).map(|_| [0.0, 0.0, 0.5, 0.5].map(|least| least + 0.5 * rng.f32())).collect();
    let frames = count.max(2);
    let (visual, tokens) = match extractor {
        "region" => (Regions { width: 5, features: (0..5 * count).map(|_| rng.f32()).collect(), boxes }.into(), count),
        "roi" => (VisualSample::Boxed(picture(rng), boxes), count),
        "pooled-video" => (VisualSample::Frames((0..frames).map(|_| picture(rng)).collect()), frames),
        "dense-video" | "space-time" => (VisualSample::Frames((0..frames).map(|_| picture(rng)).collect()), 6 * frames),
        _ => (picture(rng).into(), 6),
    };
    let distribution = |_| {
        let scores = [(); CLASSES].map(|()| rng.f32());
        scores.map(|score| score / scores.iter().sum::<f32>()).into()
    };
    let scores = ClassScores((0..tokens).map(distribution).collect());
    Sample::new(visual, words(5 - count, rng))
        .with_tags(words(count, rng))
        .with(scores)
        .with(Answers(vec![(rng.usize(..3), 0.9)]))
}

pub fn batch(samples: &[Sample]) -> Batch {
    Sample::stack(samples, &host()).unwrap()
}
