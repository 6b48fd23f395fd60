//! A model and its objectives from a recipe's tables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use burn::tensor::Device;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vlm_core::settings::{Fault, first_difference};
use vlm_core::{AnyText, AnyVision, Init, PartConfig, Spec, VisionEncoder, VisualKind, Widths, parameters};
use vlm_data::picture::{Filter, ImageProcessor, ImageProcessorConfig, Resize, Size};
use vlm_data::text::{Cleanup, PadTo, TextProcessor, Tokenizer};
use vlm_encoders::TextTransformer;
use vlm_fusion::{AnyVlp, Vlp};
use vlm_objectives::{Mixing, Task};

use super::{Preprocessing, Registry};
use crate::backbones::bert;
use crate::{Error, FromPretrained, ModelFiles, Preset, Result, Sizes};

const DEFAULT_SIDE: u32 = 224;

/// The model that a recipe starts from: a pretrained one, a preset, or three parts.
///
/// A part is a table of its `kind`, the fields of that kind's config, and the `inner` part if it wraps one. In place of an
/// encoder's, the table may be just `pretrained`, with a folder or a name on the Hub.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Blueprint {
    /// A whole model: CLIP or SigLIP, a multimodal language model, a fused one, or one that was composed and saved.
    pub pretrained: Option<PathBuf>,
    /// A named architecture, which gives whichever of the three parts and the objectives are left out.
    pub preset: Option<Preset>,
    /// Its sizes, where they are not the published ones.
    pub sizes: Sizes,
    /// Whether a multimodal language model's connector starts from random weights.
    pub new_connector: bool,
    /// The vision encoder.
    pub vision: Option<Value>,
    /// The text encoder.
    pub text: Option<Value>,
    /// The fusion.
    pub fusion: Option<Value>,
    /// For a text encoder that is not pretrained: a `tokenizer.json`, or a pretrained encoder whose tokenizer is used.
    pub tokenizer: Option<PathBuf>,
    /// The side that whole pictures are scaled to, in place of the vision encoder's own preprocessing.
    pub picture_size: Option<u32>,
}

impl Blueprint {
    /// How its preset's objectives are used.
    pub fn mixing(&self) -> Mixing {
        self.preset.map(|preset| preset.design(&self.sizes).mixing).unwrap_or_default()
    }

    /// Fills in what its preset gives, and returns the tables of the preset's objectives. What a tokenizer decides is left out of them.
    pub fn expand(&mut self) -> Vec<Value> {
        let Some(design) = self.preset.map(|preset| preset.design(&self.sizes)) else { return Vec::new() };
        let without = |spec: &Spec, key, size: Option<usize>| {
            let mut table = spec.table();
            table.as_object_mut().filter(|_| size.is_none()).map(|table| table.remove(key));
            table
        };
        self.vision.get_or_insert_with(|| design.vision.table());
        self.fusion.get_or_insert_with(|| design.fusion.table());
        if pretrained_in(self.text.get_or_insert_with(|| without(&design.text, "vocabulary", self.sizes.vocabulary)))
            .is_none()
        {
            self.tokenizer.get_or_insert_with(|| bert::UNCASED.into());
        }
        let tables = design.objectives.iter().map(|objective| {
            let mut table = without(&objective.spec, "mask_id", self.sizes.mask_id);
            table["weight"] = objective.weight.into();
            table
        });
        tables.collect()
    }
}

/// What [`Registry::compose`] builds.
#[derive(Debug)]
#[non_exhaustive]
pub struct Composed {
    /// The model.
    pub model: AnyVlp,
    /// What prepares its inputs.
    pub preprocessing: Preprocessing,
    /// The paths of its parameters that are not pretrained.
    pub fresh: Vec<String>,
}

/// Stands in a spec for an encoder that has been loaded.
#[derive(Serialize, Deserialize)]
struct Loaded {
    pretrained: PathBuf,
}

impl PartConfig for Loaded {
    const KIND: &'static str = "pretrained";
}

fn innermost(part: &mut Value) -> &mut Value {
    if part.get("inner").is_some() { innermost(&mut part["inner"]) } else { part }
}

/// The name of the pretrained encoder at the heart of `part`, whose table then has that kind.
fn pretrained_in(part: &mut Value) -> Option<PathBuf> {
    let table = innermost(part).as_object_mut()?;
    let name = table.get(Loaded::KIND)?.as_str()?.into();
    table.entry("kind").or_insert(Loaded::KIND.into());
    Some(name)
}

fn at<E: ToString>(keys: &str) -> impl Fn(E) -> Error {
    move |problem| Fault::at(keys, problem).into()
}

fn refused(keys: &str) -> impl Fn(vlm_core::Error) -> Error {
    move |error| Fault::of(keys, &error).into()
}

impl Registry {
    /// Builds the three parts of `blueprint`, with what prepares their inputs. `open` finds a pretrained part's files.
    ///
    /// # Errors
    ///
    /// [`Error::Setting`] if a table is wrong, and another if a pretrained part does not load.
    pub fn compose(
        &mut self,
        blueprint: &Blueprint,
        open: impl Fn(&Path) -> Result<ModelFiles>,
        device: &Device,
        init: &mut Init,
    ) -> Result<Composed> {
        let blueprint = &mut blueprint.clone();
        blueprint.expand();
        let (Some(mut vision), Some(mut text), Some(fusion)) =
            (blueprint.vision.clone(), blueprint.text.clone(), &blueprint.fusion)
        else {
            return Err(at("model")("needs `pretrained`, `preset`, or all of `vision`, `text` and `fusion`"));
        };
        let fusion = self.fusion.spec(fusion).map_err(Fault::under("model.fusion"))?;
        let (mut images, mut loaded) = (None, HashSet::new());
        if let Some(name) = pretrained_in(&mut vision) {
            let (encoder, processor) = AnyVision::from_files(&open(&name)?, device)?;
            loaded.extend(parameters(&encoder, None).into_iter().map(|it| it.id));
            self.vision.add(move |_: Loaded, (), _| Ok(encoder.clone()));
            images = Some(processor);
        }
        let texts = match (pretrained_in(&mut text), &blueprint.tokenizer) {
            (Some(name), None) => {
                let (encoder, processor) = TextTransformer::from_files(&open(&name)?, device)?;
                loaded.extend(parameters(&encoder, None).into_iter().map(|it| it.id));
                self.text.add(move |_: Loaded, (), _| Ok(AnyText::new(encoder.clone())));
                processor
            }
            (None, Some(tokenizer)) => borrow_tokenizer(tokenizer, innermost(&mut text), &open, device)?,
            (Some(_), Some(_)) => {
                return Err(at("model.tokenizer")("is not used by a pretrained text encoder; leave it out"));
            }
            (None, None) => {
                return Err(at("model.text")("needs a tokenizer; set `pretrained` here, or `tokenizer` in `model`"));
            }
        };

        let own_side = innermost(&mut vision).get("image_size").and_then(Value::as_u64).map(|side| side as u32);
        let vision = self.vision.spec(&vision).map_err(Fault::under("model.vision"))?;
        let text = self.text.spec(&text).map_err(Fault::under("model.text"))?;
        let vision = self.vision.build(&vision, (), init).map_err(refused("model.vision"))?;
        let text = self.text.build(&text, (), init).map_err(refused("model.text"))?;
        let fusion = self.fusion.build(&fusion, Widths::of(&vision, &text), init).map_err(refused("model.fusion"))?;
        let images = pictures(images, blueprint.picture_size, own_side, vision.profile().takes)
            .map_err(at("model.picture_size"))?;
        let model = Vlp::new(vision, text, fusion).map_err(at("model"))?;
        let fresh =
            parameters(&model, None).into_iter().filter(|it| !loaded.contains(&it.id)).map(|it| it.path).collect();
        Ok(Composed { model, preprocessing: Preprocessing::new(images, Some(texts)), fresh })
    }

    /// Gives `task` just the objectives in `tables`: each a `kind`, a `weight` unless that is 1, and the fields of its config.
    /// One that the task has already, with the same settings, keeps its head.
    ///
    /// # Errors
    ///
    /// [`Error::Setting`], if a table is wrong or its objective refuses the model.
    pub fn set_objectives(&self, task: Task<AnyVlp>, tables: &[Value], init: &mut Init) -> Result<Task<AnyVlp>> {
        let read = |(number, table): (usize, &Value)| {
            let (keys, mut table) = (format!("objectives.{number}"), table.clone());
            let weight = table.as_object_mut().and_then(|table| table.remove("weight")).unwrap_or(json!(1));
            let weight = weight.as_f64().filter(|it| (0.0..=1e9).contains(it));
            let weight = weight.ok_or_else(|| Fault::at(&format!("{keys}.weight"), "must be a number from 0 up"))?;
            Ok((self.objectives.spec(&table).map_err(Fault::under(&keys))?, weight as f32, keys))
        };
        let mut wanted = tables.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let mut present = task.specs().to_vec().into_iter();
        let task = task.retain(|_, weight| {
            let own = present.next().expect("each objective has a spec").spec;
            let is_same = |(spec, ..): &(Spec, _, _)| {
                spec.kind == own.kind && first_difference(&own.settings, &spec.settings).is_none()
            };
            wanted.iter().position(is_same).map(|place| *weight = wanted.remove(place).1).is_some()
        });
        wanted.iter().try_fold(task, |task, (spec, weight, keys)| {
            self.objectives.build(spec, (task, *weight), init).map_err(refused(keys))
        })
    }
}

/// The sizes that `encoder` leaves out are those that go with the tokenizer.
fn borrow_tokenizer(
    name: &Path,
    encoder: &mut Value,
    open: impl Fn(&Path) -> Result<ModelFiles>,
    device: &Device,
) -> Result<TextProcessor> {
    let table = encoder.as_object_mut().ok_or_else(|| at("model.text")("must be a table"))?;
    let processor = if name.extension().is_some_and(|it| it == "json") {
        let (tokenizer, cleanup) = (Tokenizer::from_file(name)?, Cleanup::default());
        TextProcessor { cleanup, tokenizer, max_length: 64, vocabulary: usize::MAX, pad_to: PadTo::Longest }
    } else {
        let processor = bert::tokenizer_of(&open(name)?, device)?;
        if table.get("kind").is_some_and(|kind| kind == vlm_encoders::TextTransformerConfig::KIND) {
            table.entry("vocabulary").or_insert(processor.vocabulary.into());
            table.entry("max_length").or_insert(processor.max_length.into());
        }
        processor
    };
    let size = |key: &str, usual| table.get(key).and_then(Value::as_u64).map_or(usual, |size| size as usize);
    Ok(TextProcessor {
        max_length: size("max_length", processor.max_length),
        vocabulary: size("vocabulary", processor.vocabulary),
        ..processor
    })
}

fn pictures(
    pretrained: Option<ImageProcessor>,
    asked: Option<u32>,
    own: Option<u32>,
    takes: VisualKind,
) -> vlm_core::Result<Option<ImageProcessor>> {
    let square = |side| Size { width: side, height: side };
    let fresh = ImageProcessorConfig {
        resize: Resize::Exact(square(own.unwrap_or(DEFAULT_SIDE))),
        filter: Filter::Bilinear,
        crop: None,
        rescale: 1.0 / 255.0,
        mean: [0.5; 3],
        deviation: [0.5; 3],
    };
    let processor = pretrained.map_or_else(|| fresh.init(), Ok)?;
    match (takes, asked.map(square)) {
        (VisualKind::Regions, _) => Ok(None),
        (_, Some(size)) => processor.with_size(size).map(Some),
        // A crop would move the boxes.
        (VisualKind::Boxed, _) => processor.with_size(processor.size().unwrap_or(square(DEFAULT_SIDE))).map(Some),
        _ => Ok(Some(processor)),
    }
}
