//! The one bridge from burn's tensors to `vlm-kernels`.
//!
//! Each function here gives `None` unless all its tensors are f32, on the CPU, and outside autodiff. The caller then
//! tries its counterpart in [`training`], and then ordinary operations, so no gradient is ever dropped.

mod memory;
pub(super) mod training;

use burn::tensor::{Device, Tensor};
use memory::{Host, tensor};
use vlm_kernels::{self as kernels, AdamStep, Format, Isa, KeyValueCache, PackedMatrix, Patches, Source, Window};

use super::{Activation, Epilogue, Heads, Rotation};
use crate::{Mask, Padding, Precision, Trace, Training, Visibility, Weight, host};

/// The name of the instruction set that the CPU kernels use, such as `avx2`.
pub fn instruction_set() -> &'static str {
    Isa::best().name()
}

/// Runs `work`, which is many operations on `device`, on one of the kernels' own threads. From any
/// other, each operation would have to wake them and sleep until it is done.
pub fn among_workers<T: Send>(device: &Device, work: impl FnOnce() -> T + Send) -> T {
    // A trace and a training's settings belong to this thread.
    if runs_on(device) && !Trace::is_recording() && !Training::is_running() { rayon::scope(|_| work()) } else { work() }
}

pub(crate) fn runs_on(device: &Device) -> bool {
    *device == host() && !device.is_autodiff()
}

pub(crate) fn pack(weight: &Tensor<2>, format: Format) -> Option<PackedMatrix> {
    Some(PackedMatrix::new(Isa::best(), format, &Host::of(weight)?, weight.dims()[1]))
}

pub(super) fn linear(x: &Tensor<3>, layers: &[(&Weight, Epilogue)]) -> Option<Tensor<3>> {
    let [batch, length, inputs] = x.dims();
    products(x, [batch, 1, length, inputs], Window::POINT, layers)
}

pub(super) fn convolve(x: &Tensor<4>, window: Window, layers: &[(&Weight, Epilogue)]) -> Option<Tensor<3>> {
    products(x, x.dims(), window, layers)
}

/// The layers over the patches of `x`, which is read as grids of the given sizes.
fn products<const D: usize>(
    x: &Tensor<D>,
    dims @ [batch, rows, cols, channels]: [usize; 4],
    window: Window,
    layers: &[(&Weight, Epilogue)],
) -> Option<Tensor<3>> {
    let precision = layers.first()?.0.precision();
    let mut shape = [batch, window.places(rows) * window.places(cols), window.size.pow(2) * channels];
    let mut held = Vec::new();
    for (weight, epilogue @ Epilogue { gain, bias, factor, residual, .. }) in layers {
        let matrix =
            weight.packed().filter(|matrix| matrix.dims()[1] == shape[2] && weight.precision() == precision)?;
        shape[2] = matrix.dims()[0];
        // burn broadcasts a smaller one.
        if factor.iter().chain(residual).any(|term| term.dims() != shape) {
            return None;
        }
        let terms = [
            Host::of_optional(gain)?,
            Host::of_optional(bias)?,
            Host::of_optional(factor)?,
            Host::of_optional(residual)?,
        ];
        held.push((matrix, epilogue, terms));
    }
    let layers = held.iter().map(|(matrix, epilogue, terms)| {
        let [gain, bias, factor, residual] = terms.each_ref().map(Option::as_deref);
        let [activation, closing] = [epilogue.activation, epilogue.closing].map(|it| it.map(kernel_activation));
        (*matrix, kernels::Epilogue { gain, bias, activation, factor, residual, closing, slope: None })
    });
    Some(tensor(kernels::convolve(Patches::new(&Host::of(x)?, dims, window), &layers.collect::<Vec<_>>()), shape))
}

pub(super) fn max_pool(x: &Tensor<4>, window: Window) -> Option<Tensor<4>> {
    let [batch, rows, cols, channels] = x.dims();
    let pooled = Patches::new(&Host::of(x)?, x.dims(), window).max_pool();
    Some(tensor(pooled, [batch, window.places(rows), window.places(cols), channels]))
}

fn kernel_activation(activation: Activation) -> kernels::Activation {
    match activation {
        Activation::Gelu => kernels::Activation::Gelu,
        Activation::GeluTanh => kernels::Activation::GeluTanh,
        Activation::QuickGelu => kernels::Activation::QuickGelu,
        Activation::Relu => kernels::Activation::Relu,
        Activation::Silu => kernels::Activation::Silu,
    }
}

pub(super) fn layer_norm(x: &Tensor<3>, gain: &Tensor<1>, bias: &Tensor<1>, epsilon: f64) -> Option<Tensor<3>> {
    let (values, gain, bias) = (Host::of(x)?, Host::of(gain)?, Host::of(bias)?);
    (gain.len() == x.dims()[2])
        .then(|| tensor(kernels::layer_norm(Isa::best(), &values, &gain, &bias, epsilon as f32), x.dims()))
}

pub(super) fn rms_norm(x: &Tensor<3>, gain: &Tensor<1>, epsilon: f64) -> Option<Tensor<3>> {
    let (values, gain) = (Host::of(x)?, Host::of(gain)?);
    (gain.len() == x.dims()[2])
        .then(|| tensor(kernels::rms_norm(Isa::best(), &values, &gain, epsilon as f32), x.dims()))
}

pub(super) fn rotate(x: &Tensor<3>, Rotation { cosines, sines }: &Rotation) -> Option<Tensor<3>> {
    let (values, [batch, length, pairs]) = (Host::of(x)?, sines.dims());
    let (cosines, sines) = (Host::of(cosines)?, Host::of(sines)?);
    (x.dims()[..2] == [batch, length]).then(|| tensor(kernels::rotate(&values, &cosines, &sines, 2 * pairs), x.dims()))
}

pub(super) fn attention(
    [query, key, value]: [&Tensor<3>; 3],
    heads: Heads,
    mask: &Mask,
    precision: Precision,
) -> Option<Tensor<3>> {
    let ([batch, _, width], [_, keys, _]) = (query.dims(), key.dims());
    if key.dims() != [batch, keys, width / heads.group()] {
        return None;
    }
    attend(query, Source::Plain(&Host::of(key)?, &Host::of(value)?), keys, heads, mask, precision)
}

/// An empty cache for keys like `key`.
pub(crate) fn cache(key: &Tensor<3>, heads: Heads, capacity: usize, precision: Precision) -> Option<KeyValueCache> {
    let [batch, _, width] = key.dims();
    Host::of(key)
        .map(|_| KeyValueCache::new(Isa::best(), precision.format(), [batch, heads.keys, width / heads.keys], capacity))
}

pub(crate) fn cached_attention(
    [query, key, value]: [&Tensor<3>; 3],
    cache: &mut KeyValueCache,
    start: usize,
    heads: Heads,
    mask: &Mask,
    precision: Precision,
) -> Option<Tensor<3>> {
    cache.write(start, &Host::of(key)?, &Host::of(value)?);
    attend(query, Source::Cached(cache), start + key.dims()[1], heads, mask, precision)
}

fn attend(
    query: &Tensor<3>,
    source: Source,
    keys: usize,
    heads: Heads,
    mask: &Mask,
    precision: Precision,
) -> Option<Tensor<3>> {
    let shape = AttentionShape::new(query.dims(), keys, heads, mask);
    Some(tensor(shape.over(&Host::of(query)?, source).run(Isa::best(), precision.format()), query.dims()))
}

/// All that attention needs besides its operands.
struct AttentionShape {
    batch: usize,
    heads: Heads,
    head_width: usize,
    padding: Option<Padding>,
    reach: Option<Vec<usize>>,
}

impl AttentionShape {
    fn new([batch, queries, width]: [usize; 3], keys: usize, heads: Heads, mask: &Mask) -> Self {
        let reach = (mask.visibility != Visibility::Full).then(|| {
            Mask::positions([batch, queries, keys]).map(|(row, position)| mask.reach(row, position)).collect()
        });
        Self { batch, heads, head_width: width / heads.queries, padding: mask.padding.clone(), reach }
    }

    fn over<'a>(&'a self, query: &'a [f32], source: Source<'a>) -> kernels::Attention<'a> {
        kernels::Attention {
            query,
            source,
            batch: self.batch,
            heads: self.heads.queries,
            key_heads: self.heads.keys,
            head_width: self.head_width,
            keep: self.padding.as_ref().map(|padding| padding.flags()),
            reach: self.reach.as_deref(),
        }
    }
}

pub(crate) fn sum_of_squares(x: &Tensor<1>) -> Option<Tensor<1>> {
    Some(Tensor::from_data([kernels::sum_of_squares(Isa::best(), &Host::of(x)?)], &host()))
}

pub(crate) fn adam<const D: usize>(
    step: AdamStep,
    state: [&Tensor<D>; 3],
    gradient: &Tensor<D>,
) -> Option<[Tensor<D>; 3]> {
    let [values, means, squares] = state.map(Host::of);
    let next = step.run(Isa::best(), [&values?, &means?, &squares?], &Host::of(gradient)?);
    Some(next.map(|values| tensor(values, gradient.dims())))
}
