use std::collections::BTreeSet;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::Tensor;
use rayon::prelude::*;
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
    fingerprint_of(names.1, checkpoint)
}

/// The same for the tensors of these names.
pub(crate) fn fingerprint_of(names: BTreeSet<&str>, checkpoint: &Checkpoint) -> Result<String> {
    let hash = |name: &str| {
        let stored = &checkpoint.tensors[name];
        let bytes = stored.bytes().map_err(|cause| damaged(&stored.path, cause))?;
        Ok(stored.float.map_or(0, |float| xxh3_128(float.decode(bytes, &stored.shape).as_bytes())))
    };
    let hashes = names.into_par_iter().map(hash).collect::<Result<Vec<_>>>()?;
    Ok(format!("{:032x}", hashes.into_iter().fold(0, u128::wrapping_add)))
}
