use burn::tensor::{Tensor, activation};
use vlm_core::ops::{cross_entropy, unit_length};
use vlm_core::{Result, indices};

use super::solve::solve;
use super::{Adapter, Examples, Method};

/// The factors on the zero-shot logits that are tried.
const TRUSTS: [f32; 4] = [0.0, 0.5, 1.0, 2.0];
/// The penalties that are tried, as shares of the pictures' variance.
const PENALTIES: [f32; 3] = [0.1, 0.3, 1.0];
/// The logit that a picture's own class is regressed to, above the others'.
const MARGIN: f32 = 10.0;
/// Keeps a few pictures from putting all the weight on one setting.
const TEMPERING: f32 = 0.3;

/// Ridge regression of what zero-shot gets wrong, with no training.
///
/// It averages over how far the prompts are trusted and how hard the fit is held back, weighing each
/// setting by how well it predicts every picture from all the others.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ridge;

impl Method for Ridge {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        let regression = Regression::new(examples);
        // A picture's other views would give its class away.
        let judge = (examples.views() > 1).then(|| Regression::new(&examples.first_view()));
        let (mut candidates, mut losses) = (Vec::new(), Vec::new());
        for penalty in PENALTIES {
            let fit = regression.fit(penalty);
            let judged = judge.as_ref().map(|judge| judge.fit(penalty));
            for trust in TRUSTS {
                candidates.push(fit.weights(trust));
                losses.push(judged.as_ref().unwrap_or(&fit).held_out_loss(trust));
            }
        }
        let shares = activation::softmax(Tensor::cat(losses, 0) * -TEMPERING, 0).reshape([-1, 1, 1]);
        let weights: Tensor<2> = (Tensor::stack::<3>(candidates, 0) * shares).sum_dim(0).squeeze_dim(0);
        let bias = -(weights.clone() * regression.centre).sum_dim(1).squeeze_dim(1);
        Ok(Adapter::linear(weights, Some(bias)))
    }
}

struct Regression {
    centre: Tensor<2>,
    /// Unit vectors less their centre, `[pictures, width]`.
    offsets: Tensor<2>,
    /// `[pictures, 1]`.
    balance: Tensor<2>,
    /// `[pictures, classes]`.
    targets: Tensor<2>,
    /// The zero-shot classifier, less its mean over the classes.
    prompts: Tensor<2>,
    labels: Vec<usize>,
}

struct Fit<'a> {
    regression: &'a Regression,
    /// How each picture's target moves the weights, `[pictures, width]`.
    influence: Tensor<2>,
    from_labels: Tensor<2>,
    /// The part of the prompts that the pictures do not overrule.
    from_prompts: Tensor<2>,
}

impl Regression {
    fn new(examples: &Examples) -> Self {
        let (pictures, prompts) = (unit_length(examples.pictures()), examples.ensembles() * examples.scale());
        let (centre, [classes, _]) = (examples.class_means(pictures.clone()).mean_dim(0), examples.dims());
        let labels = indices(examples.labels().iter().copied(), &pictures.device());
        Self {
            offsets: pictures - centre.clone(),
            centre,
            balance: examples.balance().unsqueeze_dim(1) / examples.views() as f32,
            targets: (labels.one_hot::<2>(classes).float() - 1.0 / classes as f32) * MARGIN,
            prompts: prompts.clone() - prompts.mean_dim(0),
            labels: examples.labels().into(),
        }
    }

    fn fit(&self, penalty: f32) -> Fit<'_> {
        let (roots, [pictures, width]) = (self.balance.clone().sqrt(), self.offsets.dims());
        let x = self.offsets.clone() * roots.clone();
        // Copies of one picture differ by rounding alone.
        let variance = (x.clone().square().sum() / self.balance.clone().sum()).clamp_min(1e-8);
        let penalty = variance.unsqueeze::<2>() * penalty;
        let inverse = |gram: Tensor<2>| {
            let identity = Tensor::eye(gram.dims()[0], &gram.device());
            solve(gram / penalty.clone() + identity.clone(), identity) / penalty.clone()
        };
        // Both orders give the same matrix, and the smaller inverse is the cheaper.
        let influence = if pictures < width {
            inverse(x.clone().matmul(x.clone().transpose())).matmul(x) * roots
        } else {
            x.clone().matmul(inverse(x.clone().transpose().matmul(x))) * roots
        };
        let regress = |targets: Tensor<2>| targets.transpose().matmul(influence.clone());
        let from_labels = regress(self.targets.clone());
        let from_prompts = self.prompts.clone() - regress(self.logits(self.prompts.clone()));
        Fit { regression: self, influence, from_labels, from_prompts }
    }

    fn logits(&self, weights: Tensor<2>) -> Tensor<2> {
        self.offsets.clone().matmul(weights.transpose())
    }
}

impl Fit<'_> {
    fn weights(&self, trust: f32) -> Tensor<2> {
        self.from_labels.clone() + self.from_prompts.clone() * trust
    }

    /// The summed loss of each picture under a fit without it, which its leverage gives in closed form.
    fn held_out_loss(&self, trust: f32) -> Tensor<1> {
        let regression @ Regression { offsets, balance, targets, prompts, labels, .. } = self.regression;
        let total = balance.clone().sum().unsqueeze::<2>();
        let leverage = (self.influence.clone() * offsets.clone()).sum_dim(1) + balance.clone() / total;
        let errors = (targets.clone() - regression.logits(self.weights(trust))) / (-leverage + 1.0).clamp_min(1e-6);
        // Without its only picture, a class has just its prompts to go by. Labels are in order.
        let counts = labels.chunk_by(usize::eq).flat_map(|class| vec![class.len(); class.len()]);
        let is_alone = indices(counts, &offsets.device()).equal_scalar(1).unsqueeze_dim::<2>(1).expand(targets.dims());
        let logits = (targets.clone() - errors).mask_where(is_alone, regression.logits(prompts.clone() * trust));
        let losses = cross_entropy(logits, indices(labels.iter().copied(), &offsets.device()), 0.0);
        (losses * balance.clone().squeeze_dim(1)).sum()
    }
}
