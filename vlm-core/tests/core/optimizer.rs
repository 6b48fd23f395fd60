use burn::optim::{AdamWConfig, Optimizer};
use burn::tensor::{DType, Device, Tensor};
use vlm_core::{AdamW, Init};

#[test]
fn adamw_follows_burns_own_in_the_kernel_and_out_of_it() {
    fn walk(optimizer: impl Optimizer, dtype: DType) -> Tensor<2> {
        let init = &mut Init::new(&Device::flex(), 0);
        let mut draw = || init.random([5, 7], 1.0).val().cast(dtype);
        let mut walker = (draw(), None);
        for _ in 0..6 {
            walker = optimizer.step(0.1, walker.0, draw(), walker.1);
        }
        walker.0.cast(DType::F32)
    }

    let theirs = AdamWConfig::new().with_beta_1(0.8).with_beta_2(0.9).with_epsilon(0.05).with_weight_decay(0.3).build();
    for dtype in [DType::F32, DType::F64] {
        let ours = walk(AdamW { betas: [0.8, 0.9], epsilon: 0.05, weight_decay: 0.3 }, dtype);
        assert!((ours - walk(theirs.clone(), dtype)).abs().max().into_scalar::<f32>() < 1e-5);
    }
}
