use std::path::Path;

use burn::tensor::Device;
use serde::Deserialize;
use vlm_core::{
    AnyFusion, AnyText, AnyVision, Fusion, Init, ObjectiveConfig, Part, PartConfig, Precision, Spec, TextEncoder,
    VisionEncoder, Widths, pack, role,
};
use vlm_encoders::{
    GridEncoderConfig, PatchEncoderConfig, RegionEncoderConfig, ResNetConfig, RoiEncoderConfig, SpaceTimeEncoderConfig,
    TextTransformerConfig, VideoEncoderConfig,
};
use vlm_fusion::{
    AnyVlp, CoAttentionConfig, CrossAttentionConfig, DualEncoderConfig, ExpertsConfig, HybridConfig,
    SingleStreamConfig, Vlp,
};
use vlm_objectives::{
    AlignmentConfig, AnswerClassificationConfig, CaptioningConfig, ContrastiveConfig, FrameClassificationConfig,
    FrameOrderConfig, MaskedLanguageConfig, MaskedVisionConfig, MatchingConfig, MomentumContrastiveConfig,
    MultipleChoiceConfig, PrefixLanguageConfig, RegionChoiceConfig, RegressionConfig, ReplyDecoderConfig, Task,
};

use super::kinds::Kinds;
use super::{Description, Design, FORMAT, MODEL_TYPE};
use crate::source::Source;
use crate::weights::{self, Bindings, Checkpoint, KeyMap};
use crate::{Error, Hub, ModelFiles, Result, fused};

type Built<T> = vlm_core::Result<T>;

/// Builds parts from their [`Spec`]s. The default knows every built-in kind; add your own by their `init` functions.
///
/// Within a role, a kind replaces an earlier one of the same name.
pub struct Registry {
    pub(super) vision: Kinds<(), AnyVision>,
    pub(super) text: Kinds<(), AnyText>,
    pub(super) fusion: Kinds<Widths, AnyFusion>,
    pub(super) objectives: Kinds<(Task<AnyVlp>, f32), Task<AnyVlp>>,
}

impl Default for Registry {
    fn default() -> Self {
        let (vision, text, fusion, objectives) = Default::default();
        Self { vision, text, fusion, objectives }
            .with_vision(PatchEncoderConfig::init)
            .with_vision(ResNetConfig::init)
            .with_vision(RegionEncoderConfig::init)
            .with_vision(SpaceTimeEncoderConfig::init)
            .with_vision_around(GridEncoderConfig::init)
            .with_vision_around(RoiEncoderConfig::init)
            .with_vision_around(VideoEncoderConfig::init)
            .with_text(TextTransformerConfig::init)
            .with_fusion(SingleStreamConfig::init)
            .with_fusion(CoAttentionConfig::init)
            .with_fusion(CrossAttentionConfig::init)
            .with_fusion(DualEncoderConfig::init)
            .with_fusion(ExpertsConfig::init)
            .with_fusion_around(HybridConfig::init)
            .with_objective::<MaskedLanguageConfig>()
            .with_objective::<PrefixLanguageConfig>()
            .with_objective::<CaptioningConfig>()
            .with_objective::<MaskedVisionConfig>()
            .with_objective::<MatchingConfig>()
            .with_objective::<ContrastiveConfig>()
            .with_objective::<AlignmentConfig>()
            .with_objective::<FrameOrderConfig>()
            .with_objective::<MomentumContrastiveConfig>()
            .with_objective::<AnswerClassificationConfig>()
            .with_objective::<MultipleChoiceConfig>()
            .with_objective::<RegionChoiceConfig>()
            .with_objective::<RegressionConfig>()
            .with_objective::<FrameClassificationConfig>()
            .with_objective::<ReplyDecoderConfig>()
    }
}

impl Registry {
    /// Adds a kind of vision encoder.
    #[must_use]
    pub fn with_vision<C: PartConfig, V: VisionEncoder + Part>(mut self, build: fn(&C, &mut Init) -> Built<V>) -> Self {
        self.vision.add(move |config, (), init| build(&config, init).map(AnyVision::new));
        self
    }

    /// Adds a kind of vision encoder that wraps another.
    #[must_use]
    pub fn with_vision_around<C: PartConfig, V: VisionEncoder + Part>(
        mut self,
        build: fn(&C, AnyVision, &mut Init) -> Built<V>,
    ) -> Self {
        self.vision.add_around(move |config, inner, init| build(&config, inner, init).map(AnyVision::new));
        self
    }

    /// Adds a kind of text encoder.
    #[must_use]
    pub fn with_text<C: PartConfig, T: TextEncoder + Part>(mut self, build: fn(&C, &mut Init) -> Built<T>) -> Self {
        self.text.add(move |config, (), init| build(&config, init).map(AnyText::new));
        self
    }

    /// Adds a kind of text encoder that wraps another.
    #[must_use]
    pub fn with_text_around<C: PartConfig, T: TextEncoder + Part>(
        mut self,
        build: fn(&C, AnyText, &mut Init) -> Built<T>,
    ) -> Self {
        self.text.add_around(move |config, inner, init| build(&config, inner, init).map(AnyText::new));
        self
    }

    /// Adds a kind of fusion.
    #[must_use]
    pub fn with_fusion<C: PartConfig, F: Fusion + Part>(
        mut self,
        build: fn(&C, Widths, &mut Init) -> Built<F>,
    ) -> Self {
        self.fusion.add(move |config, widths, init| build(&config, widths, init).map(AnyFusion::new));
        self
    }

    /// Adds a kind of fusion that wraps another.
    #[must_use]
    pub fn with_fusion_around<C: PartConfig, F: Fusion + Part>(
        mut self,
        build: fn(&C, AnyFusion, &mut Init) -> Built<F>,
    ) -> Self {
        self.fusion.add_around(move |config, inner, init| build(&config, inner, init).map(AnyFusion::new));
        self
    }

    /// Adds a kind of objective.
    #[must_use]
    pub fn with_objective<C: ObjectiveConfig>(mut self) -> Self {
        self.objectives.add(|config: C, (task, weight), _| task.with(weight, config));
        self
    }

    /// Builds a model with fresh weights.
    ///
    /// # Errors
    ///
    /// If a kind is unknown, or its settings are invalid.
    pub fn build(&self, vision: &Spec, text: &Spec, fusion: &Spec, init: &mut Init) -> Built<AnyVlp> {
        let in_part = vlm_core::Error::in_part;
        let vision = self.vision.build(vision, (), init).map_err(in_part(role::VISION))?;
        let text = self.text.build(text, (), init).map_err(in_part(role::TEXT))?;
        let fusion = self.fusion.build(fusion, Widths::of(&vision, &text), init).map_err(in_part(role::FUSION))?;
        Vlp::new(vision, text, fusion)
    }

    /// The same for a whole design, such as a [`Preset`](crate::Preset)'s, with its objectives.
    ///
    /// # Errors
    ///
    /// As [`build`](Self::build), and if an objective refuses the model.
    pub fn assemble(&self, design: &Design, init: &mut Init) -> Built<Task<AnyVlp>> {
        let task =
            Task::new(self.build(&design.vision, &design.text, &design.fusion, init)?, init).with_mixing(design.mixing);
        design.objectives.iter().try_fold(task, |task, it| self.objectives.build(&it.spec, (task, it.weight), init))
    }

    /// Loads what [`Save`](super::Save) wrote, or VisualBERT, ViLT, LXMERT, BLIP or FLAVA with its
    /// heads, from a folder or the Hugging Face Hub. It is [`pack`]ed in
    /// f32, which loses nothing, and only what a part's own `init` freezes is frozen.
    ///
    /// # Errors
    ///
    /// If a file cannot be had or is damaged, a kind is unknown, or the tensors are not exactly those described.
    pub fn load(&self, model: impl AsRef<Path>, device: &Device) -> Result<Task<AnyVlp>> {
        Ok(pack(self.from_files(&ModelFiles::open(model, &Hub::default())?, device)?, Precision::F32))
    }

    /// As [`load`](Self::load), from files that are open already, and not yet packed.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load).
    pub fn from_files(&self, files: &ModelFiles, device: &Device) -> Result<Task<AnyVlp>> {
        self.read(files, device).map(|(task, ..)| task)
    }

    pub(crate) fn read(&self, files: &ModelFiles, device: &Device) -> Result<(Task<AnyVlp>, Checkpoint, Bindings)> {
        let source = Source::open(files)?;
        let assemble = |design: &Design| {
            self.assemble(design, &mut Init::new(device, 0)).map_err(|cause| match cause.root() {
                vlm_core::Error::Refused(_) => Error::content(&source.path, cause.to_string()),
                _ => Error::settings(&source.path)(cause),
            })
        };
        let (task, checkpoint, keys) = match fused::find(&source.model_type) {
            Some(family) => {
                let (design, checkpoint, keys) = fused::import(family, &source, files)?;
                (assemble(&design)?, checkpoint, keys)
            }
            None => {
                let keys = KeyMap { keeps_frozen: true, ..KeyMap::default() };
                (assemble(&saved_design(&source)?)?, Checkpoint::open_verbatim(files)?, keys)
            }
        };
        let (task, bindings) = weights::load(task, &checkpoint, &keys)?;
        files.remember();
        Ok((task, checkpoint, bindings))
    }
}

fn saved_design(source: &Source) -> Result<Design> {
    if source.model_type != MODEL_TYPE {
        return Err(source
            .unsupported("VisualBERT, ViLT, LXMERT, BLIP, FLAVA, or a model that was composed and saved with vlm"));
    }
    if let Some(version) = source.config["vlm_format"].as_u64().filter(|&version| version > FORMAT) {
        return Err(vlm_data::Error::later_format(&source.path, version).into());
    }
    Ok(Description::deserialize(&source.config).map_err(Error::settings(&source.path))?.design)
}
