//! LXMERT.

use serde::Deserialize;
use serde_json::{Value, json};
use vlm_core::Spec;
use vlm_core::layers::TransformerConfig;
use vlm_data::dataset::BOTTOM_UP;
use vlm_encoders::{Geometry, RegionEncoderConfig, TextTransformerConfig};
use vlm_fusion::CoAttentionConfig;
use vlm_objectives::heads::HeadConfig;
use vlm_objectives::{MaskedVisionConfig, VisualTarget};

use super::heads::{classifier, transformed};
use super::{Family, Import};
use crate::backbones::bert;
use crate::composed::spec;
use crate::settings::Size;
use crate::source::Source;
use crate::{ModelFiles, Preprocessing, Result};

pub(super) struct Lxmert;

#[derive(Deserialize)]
struct Settings {
    l_layers: Size<1024>,
    r_layers: Size<1024>,
    x_layers: Size<1024>,
    visual_feat_dim: Size,
    num_qa_labels: Size<{ 1 << 20 }>,
}

fn settings(source: &Source) -> Result<(Settings, TextTransformerConfig)> {
    let settings: Settings = source.settings(
        json!({"l_layers": 9, "r_layers": 5, "x_layers": 5, "visual_feat_dim": 2048, "num_qa_labels": 9500}),
    )?;
    let mut given = source.config.clone();
    // transformers reads neither here.
    (given["num_hidden_layers"], given["layer_norm_eps"]) = (settings.l_layers.0.into(), Value::Null);
    Ok((settings, bert::config(source, &given, json!({}))?))
}

impl Family for Lxmert {
    fn preprocessing(&self, source: &Source, files: &ModelFiles) -> Result<Preprocessing> {
        let ((settings, text), mut answers) = (settings(source)?, source.labels()?);
        // The published checkpoints come without their answers.
        if answers.len() != settings.num_qa_labels.0 {
            answers = (0..settings.num_qa_labels.0).map(|number| format!("LABEL_{number}")).collect();
        }
        let texts = Some(bert::processor(files, &text)?);
        Ok(Preprocessing {
            extractor: Some(BOTTOM_UP.into()),
            answers: Some(answers.into()),
            ..Preprocessing::new(None, texts)
        })
    }

    fn parts(&self, source: &Source, import: &mut Import) -> Result<[Spec; 3]> {
        let (settings, text) = settings(source)?;
        let layers = |Size(depth)| TransformerConfig { depth, input_norm: false, ..text.transformer.clone() };
        let vision = RegionEncoderConfig::new(settings.visual_feat_dim.0, layers(settings.r_layers))
            .with_geometry(Geometry::Corners);
        let fusion = CoAttentionConfig::new(layers(settings.x_layers)).with_shared(true);

        // It takes the mean of a region's two embeddings, which is their sum under norms of half the scale.
        for (own, name) in [("features", "visn"), ("geometry", "box")] {
            for end in ["weight", "bias"] {
                let values = import.checkpoint.row(
                    &format!("encoder.visn_fc.{name}_layer_norm.{end}"),
                    0,
                    text.transformer.block.width,
                )?;
                import
                    .checkpoint
                    .make(&format!("model.vision.{own}.norm.{end}"), &[values.iter().map(|it| it / 2.0).collect()]);
            }
        }
        let features = import.checkpoint.size("encoder.visn_fc.visn_fc.weight", 1)?;
        import.checkpoint.make("model.vision.mask_token", &[vec![0.0; features]]);
        import.ignore(&["_layer_norm.", "decoder_dict.attr."]);
        let mut regions = bert::keys();
        regions.renames.extend(REGION_NAMES);
        import.name("model.vision.", regions);
        import.name("model.text.", bert::keys());
        import.name("model.fusion.", CROSS_NAMES.to_vec().into());

        import.masked_language("cls.predictions.", "embeddings.word_embeddings.weight");
        if import.checkpoint.has("cls.seq_relationship.") {
            import.matching("cls.seq_relationship.", [Some(0), Some(1)])?;
        }
        for output in ["decoder_dict.obj.", "decoder_dict.feat."] {
            let Ok(classes) = import.checkpoint.size(&format!("obj_predict_head.{output}weight"), 0) else { continue };
            let target = if output.contains("obj") {
                VisualTarget::HardLabels { classes, background: None }
            } else {
                VisualTarget::Features
            };
            import.head(MaskedVisionConfig::new(target), transformed("obj_predict_head.", &[("output.", output)]));
        }
        if import.checkpoint.has("answer_head.") {
            let names = ["answer_head.logit_fc.0.", "answer_head.logit_fc.2.", "answer_head.logit_fc.3."];
            import.head(import.answers(names[2], HeadConfig::new().with_pooler(true))?, classifier(names));
        }
        Ok([spec(vision), spec(text), spec(fusion)])
    }
}

const REGION_NAMES: [(&str, &str); 3] = [
    ("encoder.layer.", "encoder.r_layers."),
    ("features.linear.", "encoder.visn_fc.visn_fc."),
    ("geometry.linear.", "encoder.visn_fc.box_fc."),
];

const CROSS_NAMES: [(&str, &str); 12] = [
    ("layers.", "encoder.x_layers."),
    ("text_cross.sublayer.output.", "visual_attention.output.dense."),
    ("text_cross.sublayer.", "visual_attention.att."),
    ("text_cross.norm.", "visual_attention.output.LayerNorm."),
    (".text.", ".lang_"),
    (".vision.", ".visn_"),
    ("attention.sublayer.output.", "self_att.output.dense."),
    ("attention.sublayer.", "self_att.self."),
    ("attention.norm.", "self_att.output.LayerNorm."),
    ("feed_forward.sublayer.up.", "inter.dense."),
    ("feed_forward.sublayer.down.", "output.dense."),
    ("feed_forward.norm.", "output.LayerNorm."),
];
