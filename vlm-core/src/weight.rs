use std::sync::Arc;

use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor, Param, ParamId,
    Reparameterization, Reparameterizer,
};
use burn::tensor::{Device, Tensor, TensorData};
use vlm_kernels::PackedMatrix;

use crate::layers::Convolution;
use crate::ops::cpu;
use crate::{Init, Precision};

/// Prepares `module` for inference: each [`Weight`] on the CPU is laid out for the kernels, and
/// its plain copy is dropped. Adapters such as LoRA are merged first.
///
/// Do this last. Anything that maps over the parameters, such as loading or freezing, unpacks them
/// again, so a packed copy never outlives a change to its weight. bf16 loses the low bits for good:
/// such a module shows its rounded weights to visitors, and panics if it is made trainable.
pub fn pack<M: Module>(module: M, precision: Precision) -> M {
    // A mapper sees only parameters, and cannot replace the `Weight` around one. A mark that
    // `Weight::materialize` acts on reaches every layer, inside users' modules too.
    module.materialize().apply_reparameterization(PackMark { precision }).materialize()
}

/// Whether packing has rounded some weight of `module`, so that saving it would lose precision.
pub fn is_rounded(module: &impl Module) -> bool {
    struct Finder(bool);

    impl ModuleVisitor for Finder {
        fn enter_module(&mut self, _name: &str, container: &str) {
            self.0 |= container == ROUNDED;
        }
    }

    let mut finder = Finder(false);
    module.visit(&mut finder);
    finder.0
}

/// The empty container by which a rounded weight makes itself known to a visitor.
const ROUNDED: &str = "RoundedWeight";

#[derive(Module, Debug)]
struct PackMark {
    #[module(skip)]
    precision: Precision,
}

impl Reparameterization for PackMark {
    const NAME: &'static str = "pack";

    fn apply<const D: usize>(&self, base: Tensor<D>) -> Tensor<D> {
        base
    }
}

impl Reparameterizer for PackMark {
    type Reparam = Self;

    fn reparameterize<const D: usize>(
        &mut self,
        path: &str,
        param: Param<Tensor<D>>,
    ) -> (Param<Tensor<D>>, Option<Self>) {
        // Through a ResNet's many layers, bf16 loses too much: some cells fall to a cosine of 0.98.
        let stays_exact = self.precision == Precision::Auto && path.rsplit('.').next() == Some(Convolution::KERNEL);
        (param, Some(Self { precision: if stays_exact { Precision::F32 } else { self.precision } }))
    }
}

/// A linear layer's `[outputs, inputs]` matrix: an ordinary parameter, until it is [`pack`]ed.
#[derive(Debug, Clone)]
pub struct Weight(State);

#[derive(Debug, Clone)]
enum State {
    Plain(Param<Tensor<2>>),
    Packed { id: ParamId, is_trainable: bool, matrix: Arc<PackedMatrix> },
}

impl From<Param<Tensor<2>>> for Weight {
    fn from(param: Param<Tensor<2>>) -> Self {
        Self(State::Plain(param))
    }
}

impl Weight {
    /// The matrix. A packed one is unpacked on each call.
    pub fn val(&self) -> Tensor<2> {
        self.param().val()
    }

    /// The precision of products with it.
    pub fn precision(&self) -> Precision {
        self.packed().map_or(Precision::F32, |matrix| matrix.format().into())
    }

    pub(crate) fn packed(&self) -> Option<&PackedMatrix> {
        match &self.0 {
            State::Plain(_) => None,
            State::Packed { matrix, .. } => Some(matrix),
        }
    }

    fn param(&self) -> Param<Tensor<2>> {
        match self.0.clone() {
            State::Plain(param) => param,
            State::Packed { id, is_trainable, matrix } => {
                Init::deferred(id, matrix.dims(), &Device::flex(), move || {
                    TensorData::new(matrix.unpack(), matrix.dims())
                })
                .set_require_grad(is_trainable)
            }
        }
    }

    /// Gives up this handle, so that burn can change a parameter that is not yet filled without filling it.
    fn into_param(self) -> Param<Tensor<2>> {
        match self.0 {
            State::Plain(param) => param,
            State::Packed { .. } => self.param(),
        }
    }

    fn into_trainable(self) -> Param<Tensor<2>> {
        assert!(
            self.precision() == Precision::F32,
            "weights that were rounded to bf16 cannot be trained; load the model in f32"
        );
        self.into_param()
    }
}

impl Module for Weight {
    fn materialize(self) -> Self {
        let State::Plain(param) = self.0 else { return self };
        match param.reparameterization::<PackMark>().and_then(|mark| cpu::pack(&param.base(), mark.precision.format()))
        {
            // Outside autodiff, burn shows whether a parameter is frozen only by turning autodiff on.
            Some(matrix) => Self(State::Packed {
                id: param.id,
                is_trainable: param.train().base().is_require_grad(),
                matrix: matrix.into(),
            }),
            None => param.materialize().into(),
        }
    }

    fn valid(&self) -> Self {
        match &self.0 {
            State::Plain(param) => param.valid().into(),
            State::Packed { .. } => self.clone(),
        }
    }

    fn train(self) -> Self {
        self.into_trainable().train().into()
    }

    fn fork(self, device: &Device) -> Self {
        if device.is_autodiff() { self.into_trainable() } else { self.into_param() }.fork(device).into()
    }

    fn to_device(self, device: &Device) -> Self {
        self.into_param().to_device(device).into()
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        Module::map(self.into_param(), mapper).into()
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        if self.precision() != Precision::F32 {
            visitor.enter_module("rounded", ROUNDED);
            visitor.exit_module("rounded", ROUNDED);
        }
        self.param().visit(visitor);
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        self.param().collect_devices(devices)
    }
}

impl ModuleDisplayDefault for Weight {
    fn content(&self, content: Content) -> Option<Content> {
        let shape = self.param().lazy_shape();
        content
            .add_formatted(&format!("Weight {{shape: {:?}, precision: {}}}", shape.as_slice(), self.precision()))
            .optional()
    }
}

impl ModuleDisplay for Weight {}
