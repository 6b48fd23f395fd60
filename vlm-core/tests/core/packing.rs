use burn::module::{Lora, Module, ModuleMapper, Param};
use burn::tensor::{Device, Tensor};
use vlm_core::layers::{Block, BlockConfig, Context, Linear, LinearConfig};
use vlm_core::{Init, Mask, Precision, pack};

use crate::common::*;

fn layer() -> Linear {
    LinearConfig::new(5, 3).init(&mut Init::new(&Device::flex(), 0))
}

fn input(device: &Device) -> Tensor<3> {
    tensor(&[0.3, -1.1, 0.7, 2.0, 0.9, 1.0, 0.1, -0.4, 0.6, -1.5], [1, 2, 5], device)
}

fn output(layer: &Linear) -> Vec<f32> {
    values(layer.forward(input(&Device::flex())))
}

struct AddOne;

impl ModuleMapper for AddOne {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|tensor| tensor + 1.0)
    }
}

#[test]
fn packing_reaches_layers_inside_a_users_module() {
    #[derive(Module, Debug)]
    struct Own {
        layers: Vec<Option<Linear>>,
    }

    let packed = pack(Own { layers: vec![Some(layer())] }, Precision::Bf16).valid();
    let inner = packed.layers[0].as_ref().unwrap();
    assert_eq!((inner.precision(), packed.num_params()), (Precision::Bf16, 18));
    let errors: Vec<f32> = output(inner).iter().zip(output(&layer())).map(|(a, b)| (a - b).abs()).collect();
    assert!(errors.iter().all(|&error| error < 0.02) && errors.iter().any(|&error| error > 1e-5), "{errors:?}");
}

#[test]
fn a_packed_copy_does_not_outlive_a_change() {
    assert_close(&output(&pack(layer(), Precision::F32).map(&mut AddOne)), &output(&layer().map(&mut AddOne)));
}

#[test]
fn a_packed_module_is_recorded_whole() {
    let record = pack(layer().map(&mut AddOne), Precision::F32).into_record();
    assert_close(&output(&pack(layer(), Precision::F32).load_record(record)), &output(&layer().map(&mut AddOne)));
}

#[test]
fn an_adapter_is_merged_before_packing() {
    let adapted = layer().apply_lora(Lora::new(2, 4.0)).map(&mut AddOne);
    assert_ne!(output(&adapted), output(&layer().map(&mut AddOne)));
    assert_close(&output(&pack(adapted.clone(), Precision::F32)), &output(&adapted));
}

#[test]
fn gradients_pass_through_a_packed_block() {
    let block = BlockConfig::new(5, 1, 7).init(&mut Init::new(&Device::flex(), 0)).unwrap();
    let gradient = |block: Block| {
        let x = input(&Device::flex().autodiff()).require_grad();
        let loss = block.forward(x.clone(), &Context::new(&Mask::default())).square().sum();
        values(x.grad(&loss.backward()).unwrap())
    };
    assert_close(&gradient(pack(block.clone(), Precision::F32)), &gradient(block.train()));
}

#[test]
fn strided_input_gives_the_same_result() {
    let strided = tensor(&values(input(&Device::flex()).swap_dims(1, 2)), [1, 5, 2], &Device::flex()).swap_dims(1, 2);
    assert_close(&values(pack(layer(), Precision::F32).forward(strided)), &output(&layer()));
}

#[test]
#[should_panic(expected = "load the model in f32")]
fn rounded_weights_refuse_to_be_trained() {
    let _ = pack(layer(), Precision::Bf16).train();
}
