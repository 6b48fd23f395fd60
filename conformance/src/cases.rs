use vlm::adapters::{
    Aggregation, DenseConnectorConfig, Examples, Integration, Method, Preset, ProjectorConfig, QFormerConfig,
};
use vlm::compose::*;
use vlm::core::{Cache, host, parameters};

use crate::passes::{Run, real};
use crate::{Deviation, Outcome, zoo};

/// One part, with inputs for it.
pub struct Case {
    /// Its role and kind, such as `fusion cross`.
    pub name: String,
    run: Box<Runner>,
}

type Runner = dyn Fn(Run) -> vlm::Result<Outcome>;

impl Case {
    fn new(name: impl Into<String>, run: impl Fn(Run) -> vlm::Result<Outcome> + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }

    /// Runs it on the CPU and on `device`.
    ///
    /// # Errors
    ///
    /// If the part fails on either.
    pub fn compare(&self, device: &Device) -> vlm::Result<Deviation> {
        let expected = (self.run)(Run { device: &host(), is_reference: true })?;
        Ok((self.run)(Run { device, is_reference: false })?.deviation_from(&expected))
    }
}

/// Every case.
pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    cases.extend(zoo::EXTRACTORS.map(|name| Case::new(format!("encoder {name}"), move |run| extractor(name, run))));
    cases.push(Case::new("encoder space-time", |run| extractor("space-time", run)));
    cases.push(Case::new("encoder text", |run| text(false, run)));
    cases.push(Case::new("encoder causal-text", |run| text(true, run)));
    cases.push(Case::new("encoder detr", detector));
    cases.push(Case::new("encoder language-model", language_model));
    cases.extend(
        ["projector", "dense", "q-former"]
            .map(|name| Case::new(format!("connector {name}"), move |run| connector(name, run))),
    );
    cases.push(Case::new("layer gated-wide", wide_block));
    cases.extend(zoo::FUSIONS.map(|name| Case::new(format!("fusion {name}"), move |run| fusion(name, run))));
    cases.push(Case::new("fusion experts", |run| fusion("experts", run)));
    cases.extend(zoo::OBJECTIVES.map(|name| Case::new(format!("objective {name}"), move |run| objective(name, run))));
    cases.push(Case::new("trainer", trainer));
    cases.extend(
        Preset::ALL.iter().map(|method| Case::new(format!("adapter {method}"), move |run| adapter(method, run))),
    );
    cases
}

fn batch(extractor: &str, run: Run) -> Result<Batch> {
    Sample::stack(&zoo::samples(extractor, 0), run.device)
}

fn extractor(name: &str, run: Run) -> vlm::Result<Outcome> {
    let batch = batch(name, run)?;
    Ok(run.passes(zoo::extractor(name, &mut run.init())?, |encoder| {
        Ok(vec![real(&encoder.encode(batch.visual(), None)?)?])
    })?)
}

fn text(causal: bool, run: Run) -> vlm::Result<Outcome> {
    let batch = batch("patch", run)?;
    Ok(run.passes(zoo::text_encoder(causal, &mut run.init()), |encoder| {
        Ok(vec![
            real(&encoder.encode(batch.text())?)?,
            real(&encoder.encode_position(batch.text(), vlm::core::Position::Last)?)?,
        ])
    })?)
}

fn detector(run: Run) -> vlm::Result<Outcome> {
    let (batch, layers) = (batch("patch", run)?, TransformerConfig::post_norm(8, 2, 1));
    let detr =
        DetrConfig::new(ResNetConfig::new(4, vec![8], vec![1]), layers.clone(), layers, 3, 4).init(&mut run.init())?;
    Ok(run.passes(detr, |detr| {
        let proposals = detr.forward(batch.visual())?;
        Ok(vec![proposals.logits.reshape([-1]), proposals.boxes.reshape([-1])])
    })?)
}

/// Whole, and then a token at a time from the cache, which has no gradient.
fn language_model(run: Run) -> vlm::Result<Outcome> {
    let mut layers = TransformerConfig::decoder(8, 4, 1);
    layers.block.key_value_heads = Some(2);
    layers.block.query_key_norm = Some(vlm::core::layers::NormSpan::Head);
    let model = LanguageModelConfig::new(zoo::VOCABULARY, 16, layers).init(&mut run.init())?;
    let logits = |model: &LanguageModel, ids: &[u32], cache: Option<&mut Cache>| {
        let states = model.forward(Tokens::new(model.embed(ids)?.unsqueeze() * 50.0), cache)?;
        Ok(model.logits(states.values()).reshape([-1]))
    };
    let mut outcome = run.passes(model.clone(), |model| Ok(vec![logits(model, &[3, 1, 4, 1, 5], None)?]))?;
    let (packed, mut cache) =
        (if run.is_reference { model } else { pack(model.valid(), Precision::F32) }, Cache::new(16));
    for ids in [&[3, 1, 4][..], &[1], &[5]] {
        outcome.push("the cached logits", logits(&packed, ids, Some(&mut cache))?);
    }
    Ok(outcome)
}

fn connector(name: &str, run: Run) -> vlm::Result<Outcome> {
    let (init, projector) = (&mut run.init(), ProjectorConfig::new(6, 8).with_depth(2));
    let vision = PatchEncoderConfig::new(16, 4, zoo::layers(6, 2)).init(init)?;
    let connector = match name {
        "projector" => AnyConnector::new(projector.with_shuffle(2).with_norm(true).init(init)?),
        "dense" => {
            let integration = Integration::DenseChannels { groups: 2.try_into().expect("it is not zero") };
            AnyConnector::new(DenseConnectorConfig::new(integration, projector).init(init)?)
        }
        _ => {
            let sizes = QFormerConfig::new(6, 8).with_block(BlockConfig::new(8, 2, 12)).with_depth(2).with_queries(4);
            AnyConnector::new(sizes.with_vocabulary(9).with_max_length(4).init(init)?)
        }
    };
    let frames = Visual::Pixels(Init::new(run.device, 2).random([3, 3, 16, 16], 1.0).val());
    let question = Text::new(&[[3, 1, 4]])?;
    Ok(run.passes((vision, connector), |(vision, connector)| {
        let tokens = connector.part().connect(connector.part().look(vision, &frames)?, Some(&question))?;
        [Aggregation::Both, Aggregation::D2].into_iter().map(|it| Ok(it.apply(tokens.clone())?.reshape([-1]))).collect()
    })?)
}

/// Heads of 64 and a length that is padded to 64, so that a GPU's tiled products and flash attention apply, under each kind of mask.
fn wide_block(run: Run) -> vlm::Result<Outcome> {
    let block =
        BlockConfig::new(128, 2, 256).with_gated(true).with_activation(Activation::Silu).with_layer_scale(Some(0.5));
    let x = Tokens::new(Init::new(run.device, 2).random([2, 50, 128], 1.0).val());
    let padded = x.clone().with_padding(Some(Padding::from_lengths(&[50, 21], 50)?))?;
    let inputs = [x, padded.clone(), padded.with_visibility(Visibility::Causal)?];
    Ok(run.passes(TransformerConfig::new(block, 1).init(&mut run.init())?, |layers| {
        inputs.iter().map(|x| real(&layers.forward(x.clone(), None))).collect()
    })?)
}

fn fusion(name: &str, run: Run) -> vlm::Result<Outcome> {
    let (fusion, inputs) =
        (zoo::fusion(name, Widths { vision: 6, text: 8 }, &mut run.init())?, &mut Init::new(run.device, 2));
    let mut tokens = |lengths: [usize; 3], width| {
        Tokens::new(inputs.random([3, 5, width], 1.0).val()).with_padding(Some(Padding::from_lengths(&lengths, 5)?))
    };
    let tags = fusion.profile().reads_tags.then(|| tokens([2, 5, 1], 8)).transpose()?;
    let streams = Streams { vision: tokens([5, 0, 3], 6)?, text: tokens([2, 5, 4], 8)?, tags };
    Ok(run.passes(fusion, |fusion| {
        let Fused { streams: fused, pooled } = fusion.fuse(streams.clone())?;
        let mut outputs = vec![real(&fused.vision)?, real(&fused.text)?, pooled.reshape([-1])];
        if fusion.profile().embedding_width.is_some() {
            outputs.extend(
                [fusion.embed_vision(&streams.vision)?, fusion.embed_text(&streams.text)?].map(|it| it.reshape([-1])),
            );
        }
        Ok(outputs)
    })?)
}

fn objective(name: &str, run: Run) -> vlm::Result<Outcome> {
    let extractor = match name {
        "codes" => "dictionary",
        "frame-order" => "pooled-video",
        _ => "region",
    };
    let (task, batch) =
        (zoo::task(zoo::model_on(run.device, extractor, "single", 0), &[name])?, batch(extractor, run)?);
    Ok(run.passes(task, |task| Ok(vec![task.losses(&batch, &mut Rng::with_seed(0))?.total()]))?)
}

/// A few steps, with the statistics that a dictionary and a batch norm keep, and with blocks recomputed on the device.
fn trainer(run: Run) -> vlm::Result<Outcome> {
    let init = &mut run.init();
    let grid = GridEncoderConfig::new(zoo::layers(6, 0)).with_dictionary(Some(DictionaryConfig::new(9)));
    let vision = grid.init(ResNetConfig::new(4, vec![8], vec![1]).init(init)?.with_batch_statistics(), init)?;
    let text = zoo::text_encoder(false, init);
    let fusion = zoo::fusion("single", Widths::of(&vision, &text), init)?;
    let task = zoo::task(Vlp::new(vision, text, fusion)?, &["mlm"])?;
    let config = TrainConfig::new(3).with_recompute(!run.is_reference);
    let (mut trainer, batch, mut outcome) =
        (Trainer::new(task, config)?.with_precision(Precision::F32), batch("grid", run)?, Outcome::default());
    for step in 1..=3 {
        let Progress { loss, gradient_norm, .. } = trainer.step(&batch)?;
        outcome.exact.push((format!("step {step}"), vec![loss, gradient_norm]));
    }
    for statistic in parameters(trainer.model(), None).into_iter().filter(|parameter| !parameter.is_trainable) {
        outcome.push(statistic.path, statistic.values);
    }
    Ok(outcome)
}

/// A trained method's logits depend on each gradient of every step.
fn adapter(method: &Preset, run: Run) -> vlm::Result<Outcome> {
    let rng = &mut Rng::with_seed(0);
    let mut vectors = |count| (0..count).map(|_| [(); 16].map(|()| rng.f32() - 0.3)).collect::<Vec<_>>();
    let (prompts, pictures) = ([2, 1, 1].map(&mut vectors), [1, 4, 3].map(&mut vectors));
    let adapter = method.fit(&Examples::new(&prompts, &pictures, 10.0, run.device)?)?;
    let mut outcome = Outcome::default();
    outcome.push("the logits", adapter.logits(Init::new(run.device, 2).random([5, 16], 1.0).val())?);
    Ok(outcome)
}
