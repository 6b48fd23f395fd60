use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::{Device, Tensor};
use vlm_core::Text;
use vlm_data::picture::Pixels;
use vlm_models::{Montage, Multimodal};

/// One picture, tile or frame. The vision encoder runs on it when it is first needed, and never again.
#[derive(Debug, Clone)]
pub(super) struct View(Arc<Mutex<State>>);

#[derive(Debug, Clone)]
enum State {
    Waiting(Arc<Pixels>),
    Seen(Box<Tensor<3>>),
}

impl From<Pixels> for View {
    fn from(pixels: Pixels) -> Self {
        Self(Arc::new(Mutex::new(State::Waiting(pixels.into()))))
    }
}

impl View {
    fn states(&self, model: &Multimodal, device: &Device) -> vlm_core::Result<Tensor<3>> {
        // The lock is not held meanwhile, since a waiting worker may start another chat's work on this view.
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let state = lock().clone();
        let states = match state {
            State::Seen(states) => return Ok(*states),
            State::Waiting(pixels) => model.look(Pixels::stack([&*pixels], device)?)?,
        };
        *lock() = State::Seen(states.clone().into());
        Ok(states)
    }
}

/// What one placeholder of a prompt stands for. A picture is a video of one frame.
#[derive(Debug, Clone)]
pub(super) struct Sight {
    pub views: Vec<View>,
    pub montage: Montage,
}

impl From<Pixels> for Sight {
    fn from(pixels: Pixels) -> Self {
        Self { views: vec![pixels.into()], montage: Montage::default() }
    }
}

impl Sight {
    pub fn length(&self, model: &Multimodal) -> usize {
        model.length(self.views.len(), self.montage)
    }

    /// `[length, width]`.
    pub fn tokens(&self, model: &Multimodal, question: Option<&Text>, device: &Device) -> vlm_core::Result<Tensor<2>> {
        let frames = self.views.iter().map(|view| view.states(model, device)).collect::<vlm_core::Result<_>>()?;
        model.tokens(Tensor::cat(frames, 0), self.montage, question)
    }
}
