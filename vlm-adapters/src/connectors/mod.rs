//! What stands between a vision encoder and a language model.

mod dense;
mod projector;
mod q_former;

pub use dense::{DenseConnector, DenseConnectorConfig, Integration};
pub use projector::{Projector, ProjectorConfig};
pub use q_former::{QFormer, QFormerConfig};

use vlm_core::{Error, Result, Tokens};

fn check_width(tokens: &Tokens, expected: usize) -> Result<()> {
    match tokens.dims() {
        [_, _, width] if width == expected => Ok(()),
        [_, _, width] => Err(Error::Shape(format!("the connector takes tokens of width {expected}, and not {width}"))),
    }
}
