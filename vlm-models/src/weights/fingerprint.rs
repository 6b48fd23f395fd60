use std::collections::BTreeSet;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::Tensor;
use xxhash_rust::xxh3::xxh3_128;

use super::checkpoint::damaged;
use super::{Bindings, Checkpoint};
use crate::Result;

/// A hash of the stored values of the tensors that `module` was loaded from.
///
/// Stored files hold it, so it depends on nothing that a release may change: not on names, nor on their order.
pub(crate) fn fingerprint(module: &impl Module, bindings: &Bindings, checkpoint: &Checkpoint) -> Result<String> {
    struct Names<'a>(&'a Bindings, BTreeSet<&'a str>);

    impl ModuleVisitor for Names<'_> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1.insert(&self.0.0[&param.id].0.name);
        }
    }

    let mut names = Names(bindings, BTreeSet::new());
    module.visit(&mut names);
    let mut sum = 0u128;
    for stored in names.1.into_iter().map(|name| &checkpoint.tensors[name]) {
        let bytes = stored.bytes().map_err(|cause| damaged(&stored.path, cause))?;
        let values = stored.float.expect("it loaded as floats").decode(bytes, &stored.shape);
        sum = sum.wrapping_add(xxh3_128(values.as_bytes()));
    }
    Ok(format!("{sum:032x}"))
}
