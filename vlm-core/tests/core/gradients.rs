//! The backward kernels against burn's plain autodiff, which is what runs under its own checkpointing.

use burn::module::Module;
use burn::tensor::{Device, Tensor};
use vlm_core::layers::{Convolution, NormSpan, TransformerConfig};
use vlm_core::ops::{self, Activation, Window};
use vlm_core::{Init, Padding, Precision, Tokens, Training, Visibility, indices, parameters};

use crate::common::values;

/// The output, the input's gradient and each parameter's, for a loss that weighs every output differently.
fn pass<M: Module, const D: usize, const E: usize>(
    device: &Device,
    shape: [usize; D],
    build: impl Fn(&mut Init) -> M,
    forward: impl Fn(&M, Tensor<D>) -> Tensor<E>,
) -> Vec<Vec<f32>> {
    let init = &mut Init::new(device, 3);
    let noise = &mut Init::new(&Device::flex(), 4);
    let module = vlm_core::replace_parameters(build(init), |it| {
        it.is_trainable.then(|| it.values.clone() + noise.random(it.values.dims(), 0.1).val())
    });
    let module = module.fork(device);
    let x = init.random(shape, 1.0).val();
    let y = forward(&module, x.clone());
    let gradients = (y.clone() * noise.random(y.dims(), 1.0).val()).sum().backward();
    let of_parameters = parameters(&module, Some(&gradients)).into_iter().filter_map(|it| it.gradient.map(values));
    [values(y), values(x.grad(&gradients).unwrap())].into_iter().chain(of_parameters).collect()
}

#[track_caller]
fn compare<M: Module, const D: usize, const E: usize>(
    shape: [usize; D],
    build: impl Fn(&mut Init) -> M,
    forward: impl Fn(&M, Tensor<D>) -> Tensor<E>,
) {
    let expected = pass(&Device::flex().autodiff().gradient_checkpointing(), shape, &build, &forward);
    let largest = expected.concat().iter().fold(0.0, |most, it| it.abs().max(most));
    let with = |precision, recompute| {
        let mut training = Training::default();
        (training.precision, training.recompute) = (precision, recompute);
        training.run(|| pass(&Device::flex().autodiff(), shape, &build, &forward))
    };
    for (ours, tolerance) in
        [(with(Precision::F32, false), 1e-5), (with(Precision::F32, true), 1e-5), (with(Precision::Bf16, false), 0.15)]
    {
        assert_eq!(ours.iter().map(Vec::len).collect::<Vec<_>>(), expected.iter().map(Vec::len).collect::<Vec<_>>());
        let worst =
            ours.concat().iter().zip(expected.concat()).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
        assert!(worst > 0.0, "both took the same path");
        assert!(worst < tolerance * largest, "{worst} of {largest}");
    }
}

#[test]
fn every_setting_of_a_transformer_has_burns_gradients() {
    let mut configs = vec![
        TransformerConfig::post_norm(12, 3, 2),
        TransformerConfig::decoder(12, 3, 2),
        TransformerConfig::decoder(24, 4, 1),
    ];
    configs[0].block.memory_width = Some(12);
    configs[2].block = configs[2].block.clone().with_key_value_heads(Some(2)).with_query_key_norm(Some(NormSpan::Head));
    for activation in
        [Activation::Gelu, Activation::GeluTanh, Activation::QuickGelu, Activation::Relu, Activation::Silu]
    {
        for layer_scale in [None, Some(0.5)] {
            configs.push(TransformerConfig::pre_norm(10, 2, 1));
            let block = &mut configs.last_mut().unwrap().block;
            (block.activation, block.layer_scale) = (activation, layer_scale);
        }
    }
    for (number, config) in configs.iter().enumerate() {
        let visibility = [Visibility::Prefix(vec![3, 0, 9]), Visibility::Causal, Visibility::Full][number % 3].clone();
        compare(
            [3, 37, config.block.width],
            |init| config.init(init).unwrap(),
            |transformer, x| {
                let padding = Padding::from_lengths(&[37, 20, 1], 37).ok();
                let tokens =
                    Tokens::new(x.clone()).with_padding(padding).unwrap().with_visibility(visibility.clone()).unwrap();
                transformer.forward(tokens, Some(&Tokens::new(x.narrow(1, 2, 5)))).values()
            },
        );
    }
}

#[test]
fn convolutions_and_cross_entropy_have_burns_gradients() {
    let layers = |init: &mut Init| {
        let windows = [(3, Window::centred(3, 2)), (5, Window::POINT), (5, Window::centred(5, 1))];
        windows.map(|(inputs, window)| Convolution::new(inputs, 5, window, Some(Activation::Silu), init)).to_vec()
    };
    compare([2, 9, 7, 3], layers, |layers, x| Convolution::chain(layers, x, None));
    compare(
        [4, 45],
        |init| init.constant([1], 3.0),
        |scale, x| {
            let labels = indices([44, 0, 7, 7], &x.device());
            ops::cross_entropy(x * scale.val().unsqueeze::<2>(), labels, 0.2)
        },
    );
}
