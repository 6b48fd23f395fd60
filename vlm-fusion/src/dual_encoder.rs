use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::ops::unit_length;
use vlm_core::{Error, Init, Result};

use crate::Tower;

/// Two towers whose vectors share a space. Either may be left out, to save its memory.
#[derive(Module, Debug)]
pub struct DualEncoder<V, T> {
    vision: Option<Tower<V>>,
    text: Option<Tower<T>>,
    similarity: Option<Similarity>,
}

impl<V, T> DualEncoder<V, T> {
    /// Joins the towers. The similarity is kept only if there are two.
    ///
    /// # Errors
    ///
    /// If the towers' widths differ.
    pub fn new(vision: Option<Tower<V>>, text: Option<Tower<T>>, similarity: Similarity) -> Result<Self> {
        let widths = vision.as_ref().map(Tower::width).zip(text.as_ref().map(Tower::width));
        if let Some((vision, text)) = widths.filter(|(vision, text)| vision != text) {
            let problem = format!("must give both towers one width, not {vision} for pictures and {text} for texts");
            return Err(Error::Config { field: "projection", problem });
        }
        Ok(Self { vision, text, similarity: widths.map(|_| similarity) })
    }

    /// The tower for pictures.
    pub fn vision(&self) -> Option<&Tower<V>> {
        self.vision.as_ref()
    }

    /// The tower for texts.
    pub fn text(&self) -> Option<&Tower<T>> {
        self.text.as_ref()
    }

    /// How the two towers' vectors are compared.
    pub fn similarity(&self) -> Option<&Similarity> {
        self.similarity.as_ref()
    }
}

/// The cosine, with a learned scale and an optional learned bias.
#[derive(Module, Debug)]
pub struct Similarity {
    log_scale: Param<Tensor<1>>,
    bias: Option<Param<Tensor<1>>>,
}

impl Similarity {
    /// Starts from the given scale and bias.
    pub fn new(scale: f32, bias: Option<f32>, init: &Init) -> Self {
        Self { log_scale: init.constant([1], scale.ln()), bias: bias.map(|bias| init.constant([1], bias)) }
    }

    /// The factor on the cosine, `[1]`.
    pub fn scale(&self) -> Tensor<1> {
        self.log_scale.val().exp()
    }

    /// `[images, width]` and `[texts, width]` to logits of shape `[images, texts]`.
    pub fn logits(&self, images: Tensor<2>, texts: Tensor<2>) -> Tensor<2> {
        let logits = unit_length(images).matmul(unit_length(texts).transpose()) * self.scale().unsqueeze();
        self.bias.iter().fold(logits, |logits, bias| logits + bias.val().unsqueeze())
    }
}
