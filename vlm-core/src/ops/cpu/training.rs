//! The kernels under burn's autodiff, each with its backward pass.
//!
//! Each function gives `None` unless its tensors are f32 and on the CPU, and one is in autodiff or a [`Training`] is running.

use burn::tensor::{Int, Tensor};
use vlm_kernels::{self as kernels, Format, Isa, Layer, Patches, Source, Window};

use super::memory::{Host, tensor};
use super::{AttentionShape, kernel_activation};
use crate::ops::derivative::{AnyRank, with_derivative};
use crate::ops::{Activation, Epilogue, Heads, Rotation};
use crate::{Mask, Training, Weight, host};

fn applies(in_autodiff: bool) -> Option<()> {
    (in_autodiff || Training::is_running()).then_some(())
}

fn values<const D: usize>(tensor: &Tensor<D>) -> Option<Host> {
    Host::of(&tensor.clone().without_autodiff())
}

fn any<const D: usize>(tensor: &Tensor<D>) -> AnyRank {
    tensor.clone().into_dispatch()
}

fn of_gradient<const D: usize>(gradient: &Tensor<D>) -> Host {
    Host::of(gradient).expect("a gradient is as its tensor")
}

fn vector(values: Vec<f32>) -> AnyRank {
    Tensor::<1>::from_data(&values[..], &host()).into_dispatch()
}

fn format() -> Format {
    Training::current().precision.format()
}

pub fn linear(mut x: Tensor<3>, layers: &[(&Weight, Epilogue)]) -> Option<Tensor<3>> {
    values(&x).filter(|_| layers.iter().all(|(weight, _)| weight.packed().is_none()))?;
    // An activation that ends a layer is left to the next, which applies it as it reads.
    let mut pending = None;
    for (weight, epilogue) in layers {
        let (weight, mut rest) = (weight.val(), epilogue.clone());
        let bias = rest.bias.take_if(|_| rest.gain.is_none());
        let is_plain = rest.gain.is_none() && rest.factor.is_none();
        let shape = [x.dims()[0], x.dims()[1], weight.dims()[0]];
        let residual = rest.residual.take_if(|it| is_plain && rest.activation.is_none() && it.dims() == shape);
        let ends = is_plain && rest.residual.is_none() && rest.closing.is_none();
        x = product(&x, pending, &weight, bias, residual)?;
        pending = rest.activation.take_if(|_| ends);
        x = rest.apply(x);
    }
    Some(pending.into_iter().fold(x, |x, activation| activation.apply(x)))
}

/// `activation(x)·weightᵀ + bias + residual`.
fn product(
    x: &Tensor<3>,
    activation: Option<Activation>,
    weight: &Tensor<2>,
    bias: Option<Tensor<1>>,
    residual: Option<Tensor<3>>,
) -> Option<Tensor<3>> {
    let (dims @ [batch, length, width], [outputs, inputs]) = (x.dims(), weight.dims());
    applies(x.is_autodiff() || weight.is_autodiff()).filter(|()| width == inputs)?;
    let (held, format, activation) = ([values(x)?, values(weight)?], format(), activation.map(kernel_activation));
    fn layer(
        [input, weight]: &[Host; 2],
        inputs: usize,
        format: Format,
        activation: Option<kernels::Activation>,
    ) -> Layer<'_> {
        Layer { isa: Isa::best(), format, input, activation, weight, inputs }
    }
    let added = [
        Host::of_optional(&bias.clone().map(Tensor::without_autodiff))?,
        Host::of_optional(&residual.clone().map(Tensor::without_autodiff))?,
    ];
    let epilogue = kernels::Epilogue { bias: added[0].as_deref(), residual: added[1].as_deref(), ..Default::default() };
    let y = tensor(layer(&held, inputs, format, activation).forward(epilogue), [batch, length, outputs]);

    let (has_bias, has_residual) = (bias.is_some(), residual.is_some());
    let parents = [any(x), any(weight)].into_iter().chain(bias.as_ref().map(any)).chain(residual.as_ref().map(any));
    with_derivative::<4, 3>(parents.collect(), y, move |gradient, wanted| {
        let (layer, slopes) = (layer(&held, inputs, format, activation), of_gradient(&gradient));
        let of_bias = has_bias.then(|| wanted[2].then(|| vector(kernels::column_sums(layer.isa, &slopes, outputs))));
        let of_weight = wanted[1].then(|| any(&tensor(layer.weight_gradient(&slopes), [outputs, inputs])));
        let of_input = wanted[0].then(|| any(&tensor(layer.input_gradient(&slopes), dims)));
        [of_input, of_weight].into_iter().chain(of_bias).chain(has_residual.then(|| Some(any(&gradient)))).collect()
    })
}

/// What `window` covers at each place, `[batch, places, size × size × channels]`.
pub fn unfold(x: &Tensor<4>, window: Window, weight: &Weight) -> Option<Tensor<3>> {
    let (held, dims @ [batch, rows, cols, channels]) = (values(x)?, x.dims());
    applies(x.is_autodiff() || weight.packed().is_none() && weight.val().is_autodiff())?;
    let shape = [batch, window.places(rows) * window.places(cols), window.size.pow(2) * channels];
    with_derivative::<1, 3>(
        vec![any(x)],
        tensor(Patches::new(&held, dims, window).unfold(), shape),
        move |gradient, _| {
            vec![Some(any(&tensor(Patches::new(&held, dims, window).fold(&of_gradient(&gradient)), dims)))]
        },
    )
}

pub fn activate<const D: usize>(x: &Tensor<D>, activation: Activation) -> Option<Tensor<D>> {
    applies(x.is_autodiff())?;
    let (held, dims, activation) = (values(x)?, x.dims(), kernel_activation(activation));
    with_derivative::<1, D>(vec![any(x)], tensor(activation.run(Isa::best(), &held, None), dims), move |gradient, _| {
        vec![Some(any(&tensor(activation.run(Isa::best(), &held, Some(&of_gradient(&gradient))), dims)))]
    })
}

/// A layer norm if there is a bias, and else an RMS norm.
pub fn norm(x: &Tensor<3>, gain: &Tensor<1>, bias: Option<&Tensor<1>>, epsilon: f64) -> Option<Tensor<3>> {
    let (held, gains, dims, centres) = (values(x)?, values(gain)?, x.dims(), bias.is_some());
    let (plain_x, plain_gain) = (x.clone().without_autodiff(), gain.clone().without_autodiff());
    let y = match bias {
        Some(bias) => super::layer_norm(&plain_x, &plain_gain, &bias.clone().without_autodiff(), epsilon)?,
        None => super::rms_norm(&plain_x, &plain_gain, epsilon)?,
    };
    with_derivative::<3, 3>(
        [any(x), any(gain)].into_iter().chain(bias.map(any)).collect(),
        y,
        move |gradient, wanted| {
            let (isa, slopes) = (Isa::best(), of_gradient(&gradient));
            let (of_input, of_gain) = kernels::norm_gradients(isa, &held, &gains, centres, epsilon as f32, &slopes);
            let of_bias = (centres && wanted[2]).then(|| vector(kernels::column_sums(isa, &slopes, dims[2])));
            vec![Some(any(&tensor(of_input, dims))), Some(vector(of_gain)), of_bias]
        },
    )
}

/// Its inverse, the turn by the opposite angles, is its derivative.
pub fn rotate(x: &Tensor<3>, rotation: &Rotation) -> Option<Tensor<3>> {
    let [plain, cosines, sines] = [x, &rotation.cosines, &rotation.sines].map(|it| it.clone().without_autodiff());
    let y = super::rotate(&plain, &Rotation { cosines: cosines.clone(), sines: sines.clone() })?;
    with_derivative::<1, 3>(vec![any(x)], y, move |gradient, _| {
        vec![super::rotate(&gradient, &Rotation { cosines, sines: -sines }).as_ref().map(any)]
    })
}

/// Keys and values have as many heads as the queries.
pub fn attention(operands: [&Tensor<3>; 3], heads: usize, mask: &Mask) -> Option<Tensor<3>> {
    let dims @ [[batch, _, width], [_, keys, _], _] = operands.map(Tensor::dims);
    applies(operands.iter().any(|it| it.is_autodiff())).filter(|()| dims[1..] == [[batch, keys, width]; 2])?;
    let ([query, key, value], format) = (operands.map(values), format());
    let (query, key, value, shape) =
        (query?, key?, value?, AttentionShape::new(dims[0], keys, Heads::from(heads), mask));
    let y = shape.over(&query, Source::Plain(&key, &value)).run(Isa::best(), format);
    with_derivative::<3, 3>(operands.map(any).into(), tensor(y, dims[0]), move |gradient, _| {
        let attention = shape.over(&query, Source::Plain(&key, &value));
        let gradients = attention.gradients(Isa::best(), format, &of_gradient(&gradient));
        gradients.into_iter().zip(dims).map(|(gradient, dims)| Some(any(&tensor(gradient, dims)))).collect()
    })
}

pub fn cross_entropy(logits: &Tensor<2>, labels: &Tensor<1, Int>, smoothing: f32) -> Option<Tensor<1>> {
    applies(logits.is_autodiff())?;
    let (held, dims @ [items, classes]) = (values(logits)?, logits.dims());
    let labels: Vec<usize> = labels.to_data().iter::<i64>().map(|label| label as usize).collect();
    if labels.len() != items || labels.iter().any(|&label| label >= classes) {
        return None;
    }
    let (losses, slopes) = kernels::cross_entropy(Isa::best(), &held, &labels, smoothing);
    with_derivative::<1, 1>(vec![any(logits)], Tensor::from_dispatch(vector(losses)), move |gradient, _| {
        vec![Some(any(&(tensor(slopes, dims) * gradient.unsqueeze_dim::<2>(1))))]
    })
}
