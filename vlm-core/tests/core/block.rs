use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::{Device, Tensor};
use serde_json::Value;
use vlm_core::layers::{BlockConfig, Context, NormPlacement, TransformerConfig};
use vlm_core::ops::{self, Activation};
use vlm_core::{Init, Mask, Padding, Position, Precision, Tokens, Visibility, pack};

use crate::common::*;

fn numbers(json: &Value) -> Vec<f32> {
    serde_json::from_value(json.clone()).unwrap()
}

/// Gives each parameter the numbers that are stored under its path.
struct Fill<'a>(&'a Value, Vec<String>);

impl ModuleMapper for Fill<'_> {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.1.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.1.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|old| tensor(&numbers(&self.0[self.1.join(".")]), old.dims(), &old.device()))
    }
}

fn visibilities() -> [(&'static str, Visibility); 3] {
    [("full", Visibility::Full), ("causal", Visibility::Causal), ("prefix", Visibility::Prefix(vec![3, 2]))]
}

#[test]
fn the_block_matches_pytorchs_decoder_layer() {
    let fixture: Value = serde_json::from_str(include_str!("decoder_layer.json")).unwrap();
    for device in devices() {
        let x = tensor(&numbers(&fixture["x"]), [2, 5, 6], &device);
        let memory = Tokens::new(tensor(&numbers(&fixture["memory"]), [2, 3, 6], &device));
        let memory = memory.with_padding(Some(Padding::from_lengths(&[2, 3], 3).unwrap())).unwrap();
        for (norm, placement) in [("pre", NormPlacement::Pre), ("post", NormPlacement::Post)] {
            let config = BlockConfig::new(6, 2, 9).with_activation(Activation::Relu).with_norm_placement(placement);
            let block = config.with_memory_width(Some(6)).init(&mut Init::new(&device, 0)).unwrap();
            let block = pack(block.map(&mut Fill(&fixture["weights"], Vec::new())), Precision::F32);
            for (name, visibility) in visibilities() {
                let mask = Mask { padding: Some(Padding::from_lengths(&[5, 4], 5).unwrap()), visibility };
                let y = block.forward(x.clone(), &Context::new(&mask).with_memory(Some(&memory)));
                assert_close(&values(y), &numbers(&fixture["outputs"][format!("{norm} {name}")]));
            }
        }
    }
}

#[test]
fn reading_one_position_equals_computing_all() {
    let padding =
        Padding::from_keep([[false, true, true, true, true], [true, true, true, false, false]].concat(), 5).unwrap();
    for device in devices() {
        let init = &mut Init::new(&device, 1);
        let transformer = TransformerConfig::new(BlockConfig::new(6, 3, 7), 2).init(init).unwrap();
        let tokens = Tokens::new(init.random([2, 5, 6], 1.0).val()).with_padding(Some(padding.clone())).unwrap();
        for (_, visibility) in visibilities() {
            let tokens = tokens.clone().with_visibility(visibility).unwrap();
            for position in [Position::First, Position::Last] {
                let all = transformer.forward(tokens.clone(), None).select(position);
                let one = transformer.forward_position(tokens.clone(), None, position);
                assert_close(&values(one.values()), &values(all.values()));
            }
        }
    }
}

#[test]
fn a_query_with_no_visible_key_gives_zeros() {
    for device in devices() {
        let x = tensor(&[1.0, 2.0, 3.0, 4.0], [1, 2, 2], &device);
        let mask =
            Mask { padding: Some(Padding::from_keep(vec![false, true], 2).unwrap()), visibility: Visibility::Causal };
        assert_close(&values(ops::attention(x.clone(), x.clone(), x, 1, &mask, Precision::F32)), &[0.0, 0.0, 3.0, 4.0]);
    }
}

#[test]
fn a_seed_fixes_the_weights_whatever_the_order_of_use() {
    let pair = |seed| {
        let mut init = Init::new(&Device::flex(), seed);
        [init.random([4], 1.0), init.random([4], 1.0)]
    };
    let ([first, second], [same_first, same_second], [other, _]) = (pair(5), pair(5), pair(6));
    let drawn = [first, second, same_second, same_first, other].map(|param| values(param.val()));
    assert_eq!((&drawn[0], &drawn[1]), (&drawn[3], &drawn[2]));
    assert!(drawn[0] != drawn[1] && drawn[0] != drawn[4]);
}

#[test]
fn bad_settings_are_errors_that_name_the_field() {
    let error = |config: BlockConfig| config.init(&mut Init::new(&Device::flex(), 0)).unwrap_err().to_string();
    assert!(error(BlockConfig::new(6, 4, 9)).contains("`heads`"));
    assert!(error(BlockConfig::new(6, 2, 0)).contains("`hidden_width`"));
    assert!(error(BlockConfig::new(6, 2, 9).with_norm_epsilon(f64::NAN)).contains("`norm_epsilon`"));
}
