use vlm::compose::*;
use vlm::core::parameters;

use crate::Outcome;

/// Where a case runs.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub device: &'a Device,
    /// The reference never packs, so that the CPU's kernels are compared with something else than themselves.
    pub is_reference: bool,
}

impl Run<'_> {
    pub fn init(self) -> Init {
        Init::new(&self.device.clone().autodiff(), 0)
    }

    /// The outputs and gradients of `module` in training, and its outputs once it is packed in each precision.
    pub fn passes<M: Module>(self, module: M, forward: impl Fn(&M) -> Result<Vec<Tensor<1>>>) -> Result<Outcome> {
        let (mut outcome, outputs, mut probes) = (Outcome::default(), forward(&module)?, Init::new(self.device, 1));
        // Weighing the outputs at random keeps a gradient from cancelling, as it would in a plain sum after a norm.
        let probed =
            outputs.iter().map(|output| (output.clone() * (probes.random(output.dims(), 1.0).val() + 0.5)).sum());
        let gradients = probed.reduce(Tensor::add).expect("there is an output").backward();
        outcome.push("the training output", Tensor::cat(outputs, 0));
        for parameter in parameters(&module, Some(&gradients)) {
            if let Some(gradient) = parameter.gradient {
                outcome.push(format!("the gradient of {}", parameter.path), gradient);
            }
        }

        let infer = |precision| {
            let module = if self.is_reference { module.clone() } else { pack(module.valid(), precision) };
            forward(&module).map(|outputs| Tensor::cat(outputs, 0))
        };
        outcome.push("the packed output", infer(Precision::F32)?);
        outcome.half.push(("the packed output".into(), infer(Precision::Auto)?.into_data().iter().collect()));
        Ok(outcome)
    }
}

/// The vectors that are not padding.
pub(crate) fn real(tokens: &Tokens) -> Result<Tensor<1>> {
    Ok(tokens.real().take(tokens.values())?.expect("a token is real").reshape([-1]))
}
