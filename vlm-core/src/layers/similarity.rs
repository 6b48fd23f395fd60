use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::Init;
use crate::ops::cosines;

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

    /// CLIP's start: a temperature of 0.07, and no bias.
    pub fn for_softmax(init: &Init) -> Self {
        Self::new(1.0 / 0.07, None, init)
    }

    /// SigLIP's start: a scale of 10, and a bias of −10 because nearly all pairs are false.
    pub fn for_sigmoid(init: &Init) -> Self {
        Self::new(10.0, Some(-10.0), init)
    }

    /// The factor on the cosine, `[1]`.
    pub fn scale(&self) -> Tensor<1> {
        self.log_scale.val().exp()
    }

    /// What is added to the scaled cosine, `[1]`.
    pub fn bias(&self) -> Option<Tensor<1>> {
        self.bias.as_ref().map(Param::val)
    }

    /// Brings the scale back to between 1 and `most`.
    pub fn limit_scale(&mut self, most: f32) {
        self.log_scale = self.log_scale.clone().map(|log_scale| {
            let is_trainable = log_scale.is_require_grad();
            log_scale.clamp(0.0, most.ln()).detach().set_require_grad(is_trainable)
        });
    }

    /// `[images, width]` and `[texts, width]` to logits of shape `[images, texts]`.
    pub fn logits(&self, images: Tensor<2>, texts: Tensor<2>) -> Tensor<2> {
        let logits = cosines(images, texts) * self.scale().unsqueeze();
        self.bias.iter().fold(logits, |logits, bias| logits + bias.val().unsqueeze())
    }
}
