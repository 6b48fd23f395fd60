//! A fusion with no attention: the picture's mean token scales and shifts each word.

use vlm::compose::*;

#[derive(Config, Debug)]
pub struct GateConfig {
    /// The most that a channel is scaled up or down by.
    #[config(default = 1.0)]
    strength: f32,
}

impl PartConfig for GateConfig {
    const KIND: &'static str = "gate";
}

impl GateConfig {
    pub fn init(&self, widths: Widths, init: &mut Init) -> Result<Gate> {
        let linear = LinearConfig::new(widths.vision, widths.text);
        Ok(Gate { scale: linear.init(init), shift: linear.init(init), widths, config: self.clone() })
    }
}

#[derive(Module, Debug)]
pub struct Gate {
    scale: Linear,
    shift: Linear,
    #[module(skip)]
    widths: Widths,
    #[module(skip)]
    config: GateConfig,
}

impl Fusion for Gate {
    fn profile(&self) -> FusionProfile {
        // Objectives that need the picture to read the text will refuse this fusion.
        let mut profile = FusionProfile::new(self.widths, self.widths);
        profile.vision_reads_text = false;
        profile
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        let picture = streams.vision.mean().unsqueeze_dim::<3>(1);
        let scale = self.scale.forward(picture.clone()).tanh() * self.config.strength + 1.0;
        let text = streams.text.map(|words| words * scale + self.shift.forward(picture));
        Ok(Streams { text, ..streams }.into())
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config)
    }
}
