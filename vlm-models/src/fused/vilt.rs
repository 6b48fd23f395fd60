//! ViLT.

use serde::Deserialize;
use serde_json::json;
use vlm_core::Spec;
use vlm_core::layers::TransformerConfig;
use vlm_data::picture::{ImageProcessorConfig, Resize};
use vlm_encoders::TextTransformerConfig;
use vlm_encoders::positions::Stretch;
use vlm_fusion::SingleStreamConfig;
use vlm_objectives::heads::{HeadConfig, Hidden};

use super::heads::classifier;
use super::{Family, Import, split};
use crate::backbones::{bert, vit};
use crate::composed::spec;
use crate::image_settings::{self, Defaults};
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Preprocessing, Result};

const MODALITIES: &str = "embeddings.token_type_embeddings.weight";

pub(super) struct Vilt;

#[derive(Deserialize)]
struct ImageSettings {
    size_divisor: u32,
}

fn text(source: &Source) -> Result<TextTransformerConfig> {
    bert::config(source, &source.config, json!({"max_position_embeddings": 40}))
}

impl Family for Vilt {
    fn preprocessing(&self, source: &Source, files: &ModelFiles) -> Result<Preprocessing> {
        let side_alone = |_: &ImageSettings, given: &mut serde_json::Value| {
            given["size"].get("shortest_edge").cloned().into_iter().for_each(|side| given["size"] = side);
        };
        let (images, own, path) =
            image_settings::read_with(files, (Defaults::Vilt, json!({"size_divisor": 32})), side_alone)?;
        let mut images = ImageProcessorConfig::from(images);
        if let Resize::Within { shortest, .. } = images.resize {
            let longest = (1333.0 / 800.0 * f64::from(shortest)) as u32;
            images.resize = Resize::Stepped { shortest, longest, step: own.size_divisor };
        }
        let (images, texts) = (images.init().map_err(Error::settings(&path))?, bert::processor(files, &text(source)?)?);
        Ok(Preprocessing { answers: Some(source.labels()?.into()), ..Preprocessing::new(Some(images), Some(texts)) })
    }

    fn parts(&self, source: &Source, import: &mut Import) -> Result<[Spec; 3]> {
        let mut vision = vit::config(source, &source.config, [384, 32], 1e-12)?.with_stretch(Stretch::Bilinear);
        let blocks = vision.transformer.clone();
        vision.transformer = TransformerConfig { depth: 0, output_norm: false, ..blocks.clone() };

        let modality = |import: &Import, row| import.checkpoint.row(MODALITIES, row, blocks.block.width);
        let first_picture = modality(import, 1)?;
        import.checkpoint.make("model.fusion.modalities", &[first_picture.clone(), modality(import, 0)?]);
        import.ignore(&[MODALITIES]);
        import.name("model.vision.", vit::keys(&[]));
        import.name("model.fusion.", vit::keys(&vit::VIT_NAMES));
        let mut names = bert::EMBEDDINGS.to_vec();
        names.extend([
            ("embeddings.word", "word"),
            ("embeddings.position", "position"),
            ("embeddings.token", "token"),
            ("embeddings.Layer", "Layer"),
        ]);
        import.name("model.text.", KeyMap::from(names).under("embeddings.text_embeddings."));

        import.masked_language("mlm_score.", "embeddings.text_embeddings.word_embeddings.weight");
        if import.checkpoint.has("rank_output.") {
            import.matching("rank_output.", [None, Some(0)])?;
        }
        if import.checkpoint.has("classifier.0.") {
            let pictures = import.checkpoint.size("classifier.0.weight", 1)? / blocks.block.width;
            let answers = import.answers("classifier.3.", HeadConfig { pooler: true, hidden: Hidden::NormThenGelu })?;
            let start = import
                .head(answers.with_pictures(pictures), classifier(["classifier.0.", "classifier.1.", "classifier.3."]));
            let beyond_first =
                |row| Ok(modality(import, row)?.iter().zip(&first_picture).map(|(own, first)| own - first).collect());
            let places = (2..=pictures).map(beyond_first).collect::<Result<Vec<_>>>()?;
            if !places.is_empty() {
                import.checkpoint.make(&format!("{start}places"), &places);
            }
        }
        Ok([spec(vision), spec(split(text(source)?).0), spec(SingleStreamConfig::new(blocks))])
    }
}
