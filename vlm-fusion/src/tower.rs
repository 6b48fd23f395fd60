use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::{AnyVision, Init, Part, Result, Text, TextEncoder, VisionEncoder, Visual};

use crate::ReadoutConfig;
use crate::readout::Readout;

/// An encoder that gives one vector for each input. It computes only the tokens that its pooling reads.
#[derive(Module, Debug)]
pub struct Tower<E> {
    pub(crate) encoder: E,
    pub(crate) readout: Readout,
}

impl<E> Tower<E> {
    /// The encoder, which gives every token.
    pub fn encoder(&self) -> &E {
        &self.encoder
    }

    /// The vectors' width.
    pub fn width(&self) -> usize {
        self.readout.width()
    }
}

impl<V: VisionEncoder + Part> Tower<V> {
    /// The same tower, without its encoder's type.
    pub fn erased(self) -> Tower<AnyVision> {
        Tower { encoder: AnyVision::new(self.encoder), readout: self.readout }
    }
}

impl<V: VisionEncoder> Tower<V> {
    /// A tower over a vision encoder.
    ///
    /// # Errors
    ///
    /// If the pooling or the projection does not fit the encoder.
    pub fn over_vision(encoder: V, readout: &ReadoutConfig, init: &mut Init) -> Result<Self> {
        Ok(Self { readout: readout.init(encoder.profile().width, init)?, encoder })
    }

    /// One vector for each picture, `[batch, width]`, not yet of unit length.
    ///
    /// # Errors
    ///
    /// If the encoder does not take the input.
    pub fn embed_visual(&self, input: &Visual) -> Result<Tensor<2>> {
        Ok(self.readout.forward(&match self.readout.position() {
            Some(position) => self.encoder.encode_position(input, position)?,
            None => self.encoder.encode(input, None)?,
        }))
    }
}

impl<T: TextEncoder> Tower<T> {
    /// A tower over a text encoder.
    ///
    /// # Errors
    ///
    /// If the pooling or the projection does not fit the encoder.
    pub fn over_text(encoder: T, readout: &ReadoutConfig, init: &mut Init) -> Result<Self> {
        Ok(Self { readout: readout.init(encoder.width(), init)?, encoder })
    }

    /// One vector for each text, `[batch, width]`, not yet of unit length.
    ///
    /// # Errors
    ///
    /// If the encoder does not take the texts.
    pub fn embed_text(&self, text: &Text) -> Result<Tensor<2>> {
        Ok(self.readout.forward(&match self.readout.position() {
            Some(position) => self.encoder.encode_position(text, position)?,
            None => self.encoder.encode(text)?,
        }))
    }
}
