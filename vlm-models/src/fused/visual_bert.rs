//! VisualBERT.

use serde::Deserialize;
use serde_json::json;
use vlm_core::Spec;
use vlm_encoders::{Geometry, RegionEncoderConfig};
use vlm_fusion::SingleStreamConfig;
use vlm_objectives::MultipleChoiceConfig;

use super::heads::{LINEAR, classifier};
use super::{Family, Import, split};
use crate::backbones::bert;
use crate::composed::spec;
use crate::settings::Size;
use crate::source::Source;
use crate::{ModelFiles, Preprocessing, Result};

pub(super) struct VisualBert;

#[derive(Deserialize)]
struct Settings {
    visual_embedding_dim: Size,
    bypass_transformer: bool,
    architectures: Vec<String>,
}

impl Family for VisualBert {
    fn preprocessing(&self, source: &Source, files: &ModelFiles) -> Result<Preprocessing> {
        // The published checkpoints come without their tokenizer.
        let uncased = files
            .find_any(&["tokenizer.json", "vocab.txt"])?
            .is_none()
            .then(|| files.another(bert::UNCASED))
            .transpose()?;
        let texts =
            bert::processor(uncased.as_ref().unwrap_or(files), &bert::config(source, &source.config, json!({}))?)?;
        uncased.iter().for_each(ModelFiles::remember);
        Ok(Preprocessing { answers: Some(source.labels()?.into()), ..Preprocessing::new(None, Some(texts)) })
    }

    fn parts(&self, source: &Source, import: &mut Import) -> Result<[Spec; 3]> {
        let settings: Settings =
            source.settings(json!({"visual_embedding_dim": 512, "bypass_transformer": false, "architectures": []}))?;
        if settings.bypass_transformer {
            return Err(source.unsupported("a VisualBERT without `bypass_transformer`"));
        }
        // One norm follows the embeddings of both modalities.
        let (mut text, blocks) = split(bert::config(source, &source.config, json!({}))?);
        text.transformer.input_norm = false;
        let (width, features) = (blocks.block.width, import.checkpoint.size("embeddings.visual_projection.weight", 1)?);
        let vision = RegionEncoderConfig::new(settings.visual_embedding_dim.0, text.transformer.clone())
            .with_geometry(Geometry::None)
            .with_separate_norms(false);

        // Every region has the same position and type.
        let position = import.checkpoint.row("embeddings.visual_position_embeddings.weight", 0, width)?;
        let kind = import.checkpoint.row("embeddings.visual_token_type_embeddings.weight", 1, width)?;
        let both = position.iter().zip(kind).map(|(position, kind)| position + kind).collect();
        import.checkpoint.make("model.fusion.modalities", &[both, vec![0.0; width]]);
        import.checkpoint.make("model.vision.mask_token", &[vec![0.0; features]]);
        import.ignore(&["visual_position_embeddings", "visual_token_type_embeddings"]);
        import.name("model.vision.", vec![("features.linear.", "embeddings.visual_projection.")].into());
        import.name("model.text.", bert::keys());
        import.name("model.fusion.", bert::keys());

        let linear = classifier(["", "", "cls."]);
        match settings.architectures.first().and_then(|name| name.strip_prefix("VisualBertFor")) {
            Some("QuestionAnswering") => {
                _ = import.head(import.answers("cls.", LINEAR.with_pooler(false))?.with_last_word(true), linear)
            }
            Some("VisualReasoning") => _ = import.head(import.answers("cls.", LINEAR)?, linear),
            Some("MultipleChoice") => _ = import.head(MultipleChoiceConfig::new().with_head(LINEAR), linear),
            Some("PreTraining") => {
                import.masked_language("cls.predictions.", "embeddings.word_embeddings.weight");
                // As in BERT, its first logit is for a true pair.
                import.matching("cls.seq_relationship.", [Some(1), Some(0)])?;
            }
            _ => {}
        }
        Ok([spec(vision), spec(text), spec(SingleStreamConfig::new(blocks.with_input_norm(true)))])
    }
}
