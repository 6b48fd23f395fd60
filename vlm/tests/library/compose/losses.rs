//! Each objective, from fused tokens to the loss and all its gradients, against PyTorch.

use vlm::burn::tensor::Int;
use vlm::compose::losses::Ipot;
use vlm::compose::*;
use vlm::core::parameters;

use crate::common::fixture;
use crate::reference::{Reference, assert_close};

const TEXT_LENGTHS: [usize; 3] = [6, 4, 3];
const REGIONS: [usize; 3] = [5, 3, 2];

/// A model whose outputs are given, so that their gradients can be read.
#[derive(Module, Debug)]
struct Given {
    vision: Param<Tensor<3>>,
    text: Param<Tensor<3>>,
    pooled: Param<Tensor<2>>,
    table: Param<Tensor<2>>,
    features: Param<Tensor<3>>,
    images: Param<Tensor<2>>,
    texts: Param<Tensor<2>>,
    /// The pooled vectors of every fusion after the first.
    negatives: Param<Tensor<2>>,
    #[module(skip)]
    fusions: std::sync::Arc<std::sync::atomic::AtomicUsize>,
}

impl Model for Given {
    fn profile(&self) -> Profile {
        let mut fusion = FusionProfile::new(Widths::equal(8), Widths::equal(8));
        fusion.embedding_width = Some(8);
        Profile {
            vision: VisionProfile::new(8, VisualKind::Frames).with_features(Some(7)).with_codes(Some(4)),
            vocabulary: 11,
            word_width: 8,
            fusion,
        }
    }

    fn encode_vision(&self, _: &Visual, _: Option<&Selection>) -> Result<Tokens> {
        Tokens::new(self.vision.val()).with_padding(Some(Padding::from_lengths(&REGIONS, 5)?))
    }

    fn visual_features(&self, _: &Visual) -> Result<Tensor<3>> {
        Ok(self.features.val())
    }

    fn visual_codes(&self, _: &Visual) -> Result<Tensor<2, Int>> {
        // The labels of the case `hard`, so that its loss serves for codes too.
        let scores = Reference::read(&fixture("losses.safetensors")).tensor::<3>("hard/scores", &Device::flex());
        Ok(scores.narrow(2, 1, 3).argmax(2).squeeze_dim(2) + 1)
    }

    fn encode_text(&self, _: &Text) -> Result<Tokens> {
        Ok(Tokens::new(self.text.val()))
    }

    fn token_embeddings(&self) -> Tensor<2> {
        self.table.val()
    }

    fn embed_vision(&self, _: &Tokens) -> Result<Tensor<2>> {
        Ok(self.images.val())
    }

    fn embed_text(&self, _: &Tokens) -> Result<Tensor<2>> {
        Ok(self.texts.val())
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        let is_first = self.fusions.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0;
        Ok(Fused { streams, pooled: if is_first { self.pooled.val() } else { self.negatives.val() } })
    }
}

struct Case {
    name: &'static str,
    reference: Reference,
    model: Given,
    batch: Batch,
}

impl Case {
    fn new(name: &'static str) -> Self {
        let (reference, device) = (Reference::read(&fixture("losses.safetensors")), Device::flex().autodiff());
        let matrix = |name: &str| Param::from_tensor(reference.tensor::<2>(name, &device));
        let cube = |name| Param::from_tensor(reference.tensor::<3>(name, &device));
        let own = |input| {
            matrix(&Some(format!("{name}/{input}")).filter(|name| reference.has(name)).unwrap_or("pooled".into()))
        };
        let model = Given {
            vision: cube("vision"),
            text: cube("text"),
            pooled: matrix("pooled"),
            table: matrix("table"),
            features: cube("regression/features"),
            images: own("images"),
            texts: own("texts"),
            negatives: own("negatives"),
            fusions: Default::default(),
        };
        let ids: Vec<u32> = reference.data("ids").iter().collect();
        let rows: Vec<_> = ids.chunks(6).zip(TEXT_LENGTHS).map(|(ids, length)| &ids[..length]).collect();
        let text = Text::new(&rows).unwrap().with_words(|row, at| (1..TEXT_LENGTHS[row] - 1).contains(&at));
        let frames =
            Visual::Frames(Tensor::zeros([3, 5, 1, 1, 1], &device), Some(Padding::from_lengths(&REGIONS, 5).unwrap()));
        Self { name, reference, model, batch: Batch::new(frames, text).unwrap() }
    }

    fn key(&self, what: &str) -> String {
        format!("{}/{what}", self.name)
    }

    fn with_fields<T: Send + Sync + 'static>(mut self, field: impl Fn(usize, &[f32]) -> T) -> Self {
        let scores = self.reference.values(&self.key("scores"));
        let fields = scores.chunks(scores.len() / 3).enumerate().map(|(row, scores)| {
            let mut fields = vlm::core::Fields::default();
            fields.insert(field(row, scores));
            fields
        });
        self.batch = self.batch.with_fields(fields.collect()).unwrap();
        self
    }

    fn selected(&self) -> Selection {
        self.reference.selection(&self.key("selected"))
    }

    /// Every parameter and input must have PyTorch's gradient, or like there, none. Targets are detached here.
    #[track_caller]
    fn check<C: ObjectiveConfig>(&self, config: C, loss: impl Fn(&C::Objective, &Pass) -> Result<Loss>) {
        let objective = config.init(&self.model.profile(), &mut super::zoo::init(0)).unwrap();
        let objective = self.reference.fill(objective, |path| Some(self.key(&format!("weights/{path}"))));
        let loss = loss(&objective, &Pass::new(&self.model, &self.batch)).unwrap().mean.value();
        self.reference.assert_matches(&self.key("loss"), loss.clone());
        self.check_gradients(&objective, loss);
    }

    #[track_caller]
    fn check_gradients(&self, objective: &impl Part, loss: Tensor<1>) {
        let gradients = loss.backward();
        let all = [parameters(objective, Some(&gradients)), parameters(&self.model, Some(&gradients))].concat();
        let mut ours: Vec<_> = all.into_iter().filter_map(|it| Some((it.path, it.gradient?))).collect();
        ours.sort_by(|a, b| a.0.cmp(&b.0));
        let mut expected = self.reference.under(&self.key("gradients/"));
        expected.retain(|name| !["features", "scores"].contains(name));
        assert_eq!(ours.iter().map(|(name, _)| name).collect::<Vec<_>>(), expected);
        for (name, gradient) in ours {
            self.reference.assert_matches(&self.key(&format!("gradients/{name}")), gradient);
        }
    }
}

fn whole(objective: &impl Objective, pass: &Pass) -> Result<Loss> {
    objective.loss(pass, &mut Rng::with_seed(0))
}

#[test]
fn language_losses() {
    let case = Case::new("mlm");
    case.check(MaskedLanguageConfig::new(0), |mlm, pass| mlm.loss_at(pass, &case.selected()));
    Case::new("prefix").check(PrefixLanguageConfig::new(), |prefix, pass| prefix.loss_at(pass, &[2, 3, 1]));
    Case::new("captioning").check(CaptioningConfig::new(), whole);
}

#[test]
fn masked_vision_losses() {
    let scores =
        |row: usize, scores: &[f32]| ClassScores(scores.chunks(4).take(REGIONS[row]).map(Into::into).collect());
    for (case, target) in [
        (Case::new("regression"), VisualTarget::Features),
        (Case::new("hard"), VisualTarget::Codes),
        (Case::new("hard").with_fields(scores), VisualTarget::HardLabels { classes: 4, background: Some(0) }),
        (Case::new("soft").with_fields(scores), VisualTarget::SoftLabels { classes: 4 }),
    ] {
        case.check(MaskedVisionConfig::new(target), |mvm, pass| mvm.loss_at(pass, &case.selected()));
    }
}

#[test]
fn frame_order_answers_and_matching() {
    let case = Case::new("order");
    let (slots, sources) = (case.selected(), case.reference.values("order/sources"));
    let sources: Vec<_> = slots.iter().map(|(clip, slot)| sources[clip * 5 + slot] as usize).collect();
    case.check(FrameOrderConfig::new(6), |order, pass| {
        let loss = order.loss_at(pass, &slots, &sources)?;
        let moved = slots.iter().zip(&sources).filter(|&((_, slot), &source)| slot != source).count();
        assert_eq!(loss.metric("accuracy").unwrap().count, moved);
        Ok(loss)
    });

    let answers = |_, scores: &[f32]| Answers(scores.iter().copied().enumerate().collect());
    Case::new("answers").with_fields(answers).check(AnswerClassificationConfig::new(5), whole);
    Case::new("matching").check(MatchingConfig::new(), whole);
}

#[test]
fn contrastive_losses_with_and_without_a_repeated_picture() {
    for (name, contrast, ids) in [
        ("softmax", Contrast::Softmax, [0, 1, 2, 3]),
        ("sigmoid", Contrast::Sigmoid, [0, 1, 2, 3]),
        ("softmax-repeats", Contrast::Softmax, [0, 1, 0, 3]),
        ("sigmoid-repeats", Contrast::Sigmoid, [0, 1, 0, 3]),
    ] {
        let batch = Batch::new(
            Visual::Pixels(Tensor::zeros([4, 1, 1, 1], &Device::flex())),
            Text::new(&[[1], [2], [3], [4]]).unwrap(),
        );
        let case = Case { batch: batch.unwrap().with_picture_ids(ids.into()).unwrap(), ..Case::new(name) };
        case.check(ContrastiveConfig::new().with_contrast(contrast), whole);
    }
}

#[test]
fn alignment_loss() {
    let case = Case::new("alignment");
    case.check(AlignmentConfig::new(), |wra, pass| {
        case.reference.assert_matches("alignment/distances", wra.distances(pass)?);
        wra.loss_against(pass, &[(1, 0), (2, 1), (0, 2)])
    });
}

#[test]
fn transport_approaches_the_exact_distance() {
    let (case, device) = (Case::new("alignment"), Device::flex());
    let all = |length| Selection::from_fn([1, length], |_, _| true);
    let distance = |costs: Tensor<2>, iterations| {
        let ([sources, targets], costs) = (costs.dims(), costs.unsqueeze::<3>());
        (Ipot::new().with_iterations(iterations).plan(costs.clone(), &all(sources), &all(targets)) * costs)
            .sum()
            .into_scalar::<f32>()
    };
    let exact = case.reference.values("transport/exact")[0];
    let errors = [5, 50, 1000]
        .map(|iterations| (distance(case.reference.tensor("transport/cost", &device), iterations) - exact).abs());
    assert!(errors[0] > errors[1] && errors[1] > errors[2] && errors[2] < 1e-4, "{errors:?}");
    assert_close(
        "by hand",
        &[distance(Tensor::from_floats([[0.0, 1.0, 0.5], [1.0, 0.0, 0.5]], &device), 50)],
        &[1.0 / 6.0],
    );

    let patient = AlignmentConfig::new().with_transport(Ipot::new().with_iterations(1000));
    let wra = patient.init(&case.model.profile(), &mut super::zoo::init(0)).unwrap();
    case.reference.assert_matches("alignment/exact", wra.distances(&Pass::new(&case.model, &case.batch)).unwrap());
}
