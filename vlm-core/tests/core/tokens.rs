use burn::tensor::Device;
use vlm_core::layers::{BlockConfig, PoolingConfig};
use vlm_core::{Init, Layout, Padding, Tokens, Visibility};

use crate::common::*;

#[test]
fn sizes_that_disagree_are_refused() {
    let tokens = || Tokens::new(tensor(&[0.0; 10], [2, 5, 1], &Device::flex()));
    assert!(Padding::from_lengths(&[6], 5).is_err());
    assert!(Padding::from_keep(vec![true; 7], 5).is_err());
    assert!(tokens().with_padding(Some(Padding::from_lengths(&[1], 5).unwrap())).is_err());
    assert!(tokens().with_visibility(Visibility::Prefix(vec![1, 6])).is_err());
    assert!(tokens().with_layout(Layout::Grid { leading: 0, frames: 1, rows: 2, cols: 2 }).is_err());
    assert!(tokens().with_layout(Layout::Grid { leading: 1, frames: 1, rows: 2, cols: 2 }).is_ok());
}

#[test]
fn pooling_reads_real_tokens_only() {
    for device in devices() {
        let pool = |config: PoolingConfig, tokens: &Tokens| {
            values(config.init(2, &mut Init::new(&device, 0)).unwrap().forward(tokens))
        };
        let bare = Tokens::new(tensor(&[1.0, 2.0, 3.0, 8.0], [1, 2, 2], &device));
        let padded = Tokens::new(tensor(&[9.0, 9.0, 1.0, 2.0, 3.0, 8.0, 7.0, 7.0], [1, 4, 2], &device));
        let padded = padded.with_padding(Some(Padding::from_keep(vec![false, true, true, false], 4).unwrap())).unwrap();
        for tokens in [&bare, &padded] {
            assert_eq!(pool(PoolingConfig::ClassToken, tokens), [1.0, 2.0]);
            assert_eq!(pool(PoolingConfig::EndToken, tokens), [3.0, 8.0]);
            assert_eq!(pool(PoolingConfig::Mean, tokens), [2.0, 5.0]);
        }
        let attention = PoolingConfig::Attention(BlockConfig::new(2, 1, 3));
        assert_close(&pool(attention.clone(), &padded), &pool(attention, &bare));
    }
}
