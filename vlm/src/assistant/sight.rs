use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::{Device, Tensor};
use vlm_adapters::Aggregation;
use vlm_data::picture::Pixels;
use vlm_models::Multimodal;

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
    pub aggregation: Aggregation,
    pub before_connector: bool,
}

impl From<Pixels> for Sight {
    fn from(pixels: Pixels) -> Self {
        Self { views: vec![pixels.into()], aggregation: Aggregation::Dense, before_connector: false }
    }
}

impl Sight {
    pub fn length(&self, model: &Multimodal) -> usize {
        self.aggregation.length(self.views.len(), model.tokens_per_picture())
    }

    /// `[length, width]`.
    pub fn tokens(&self, model: &Multimodal, device: &Device) -> vlm_core::Result<Tensor<2>> {
        let frames = self.views.iter().map(|view| view.states(model, device)).collect::<vlm_core::Result<_>>()?;
        model.aggregate(Tensor::cat(frames, 0), self.aggregation, self.before_connector)
    }
}
