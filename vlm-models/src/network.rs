use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::{Device, Tensor};
use vlm_core::{AnyVision, Init, Precision, host};
use vlm_encoders::TextTransformer;
use vlm_fusion::{Tower, TwoTowers};

use crate::families::ModelConfig;
use crate::{Error, ModelFiles, Result};

/// The network of every CLIP and SigLIP model, and of the embeddings of a composed one.
pub type Network = TwoTowers<AnyVision, TextTransformer>;

/// Which towers to load. One alone takes less time and memory, and needs none of the other's files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Towers {
    /// Those that the checkpoint has.
    #[default]
    All,
    /// The one for pictures.
    Image,
    /// The one for texts.
    Text,
}

/// A packed network with random weights, for timing: as the config among `files` describes it, or else SigLIP B/16.
///
/// # Errors
///
/// If the config is not a dual encoder's, or lacks a chosen tower.
pub fn random_network(
    files: Option<&ModelFiles>,
    towers: Towers,
    precision: Precision,
    device: &Device,
) -> Result<Network> {
    let mut config = files.map_or_else(ModelConfig::siglip, |files| ModelConfig::read(files.get("config.json")?))?;
    config.check_has(towers)?;
    config.keep_only(towers);
    Ok(pack(assemble(&config, device).map_err(Error::settings(&config.path))?, precision, device))
}

pub(crate) fn assemble(config: &ModelConfig, device: &Device) -> vlm_core::Result<Network> {
    let (family, init) = (config.family, &mut Init::new(device, 0));
    let vision = config.vision.as_ref().map(|vision| family.vision_tower(vision, init)).transpose()?;
    let text = config.text.as_ref().map(|text| family.text_tower(text, init)).transpose()?;
    TwoTowers::new(vision.map(Tower::erased), text, family.similarity(init))
}

/// Leaves the word table on the CPU, where only the rows that are read cost anything. A multilingual
/// one takes most of a gigabyte, which is more than many GPUs allow in one buffer.
pub(crate) fn pack<M: Module>(network: M, precision: Precision, device: &Device) -> M {
    struct WordsToHost(bool);

    impl ModuleMapper for WordsToHost {
        fn enter_module(&mut self, name: &str, _container: &str) {
            self.0 = name == TextTransformer::WORDS;
        }

        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            if self.0 { param.to_device(&host()) } else { param }
        }
    }

    let stays = *device == host() || device.is_autodiff();
    vlm_core::pack(if stays { network } else { network.map(&mut WordsToHost(false)) }, precision)
}
