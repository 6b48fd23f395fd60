use std::sync::Arc;

use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor, Param, ParamId,
    Reparameterization, Reparameterizer,
};
use burn::tensor::{Device, Tensor, TensorData};
use vlm_kernels::PackedMatrix;

use crate::layers::Convolution;
use crate::ops::cpu;
use crate::{Init, Precision, Training, host};

/// Prepares `module` for inference: each [`Weight`] is laid out for the CPU kernels or narrowed
/// for a GPU's, and its plain copy is dropped. Adapters such as LoRA are merged first.
///
/// Do this last. Anything that maps over the parameters, such as loading or freezing, unpacks them
/// again, so a packed copy never outlives a change to its weight. Half precision loses the low bits for good:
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
pub struct Weight {
    state: State,
    /// It outlasts unpacking, which cannot bring the low bits back.
    is_rounded: bool,
}

#[derive(Debug, Clone)]
enum State {
    Plain(Param<Tensor<2>>),
    Packed { id: ParamId, is_trainable: bool, matrix: Packed },
}

#[derive(Debug, Clone)]
enum Packed {
    Cpu(Arc<PackedMatrix>),
    Half(Box<Tensor<2>>, Precision),
}

impl Packed {
    fn new(matrix: Tensor<2>, precision: Precision) -> Option<Self> {
        match precision.half_on(&matrix.device()) {
            Some(half) => Some(Self::Half(matrix.cast(half.dtype()).into(), half)),
            None => cpu::pack(&matrix, precision.format()).map(|matrix| Self::Cpu(matrix.into())),
        }
    }

    fn precision(&self) -> Precision {
        match self {
            Self::Cpu(matrix) => matrix.format().into(),
            Self::Half(_, precision) => *precision,
        }
    }

    fn unpack(self, id: ParamId) -> Param<Tensor<2>> {
        match self {
            Self::Cpu(matrix) => {
                Init::deferred(id, matrix.dims(), &host(), move || TensorData::new(matrix.unpack(), matrix.dims()))
            }
            Self::Half(matrix, _) => Init::deferred(id, matrix.dims(), &matrix.device(), move || matrix.into_data()),
        }
    }
}

impl From<Param<Tensor<2>>> for Weight {
    fn from(param: Param<Tensor<2>>) -> Self {
        Self { state: State::Plain(param), is_rounded: false }
    }
}

/// A matrix that another module owns, such as a word table that a head is tied to. Gradients flow back to it.
impl From<Tensor<2>> for Weight {
    fn from(matrix: Tensor<2>) -> Self {
        Param::initialized(ParamId::new(), matrix).into()
    }
}

impl Weight {
    /// The matrix. A packed one is unpacked on each call.
    pub fn val(&self) -> Tensor<2> {
        self.param().val()
    }

    /// The precision of products with it.
    pub fn precision(&self) -> Precision {
        match &self.state {
            State::Plain(_) => Precision::F32,
            State::Packed { matrix, .. } => matrix.precision(),
        }
    }

    pub(crate) fn packed(&self) -> Option<&PackedMatrix> {
        match &self.state {
            State::Packed { matrix: Packed::Cpu(matrix), .. } => Some(matrix),
            _ => None,
        }
    }

    /// The half precision that a GPU multiplies by it in: as it is kept, or as a running [`Training`] says.
    pub(crate) fn half_on(&self, device: &Device) -> Option<Precision> {
        match &self.state {
            State::Packed { matrix: Packed::Half(_, precision), .. } => Some(*precision),
            _ => Training::current().precision.half_on(device),
        }
    }

    /// Calls `product(x, matrix)`, in [half precision](Self::half_on) if there is one. The result has the numbers that `x` has.
    pub(crate) fn multiply<const D: usize>(
        &self,
        x: Tensor<D>,
        product: impl FnOnce(Tensor<D>, Tensor<2>) -> Tensor<D>,
    ) -> Tensor<D> {
        let Some(half) = self.half_on(&x.device()).map(Precision::dtype) else { return product(x, self.val()) };
        let (own, matrix) = match &self.state {
            State::Packed { matrix: Packed::Half(matrix, _), .. } => (x.dtype(), *matrix.clone()),
            _ => (x.dtype(), self.val().cast(half)),
        };
        product(x.cast(half), matrix).cast(own)
    }

    fn param(&self) -> Param<Tensor<2>> {
        match self.state.clone() {
            State::Plain(param) => param,
            State::Packed { id, is_trainable, matrix } => matrix.unpack(id).set_require_grad(is_trainable),
        }
    }

    /// Unpacks it, and changes its parameter.
    fn change(self, change: impl FnOnce(Param<Tensor<2>>) -> Param<Tensor<2>>) -> Self {
        // Giving up this handle lets burn change a parameter that is not yet filled without filling it.
        let param = match self.state {
            State::Plain(param) => param,
            State::Packed { .. } => self.param(),
        };
        Self { state: State::Plain(change(param)), is_rounded: self.is_rounded }
    }

    fn assert_exact(&self) {
        assert!(
            !self.is_rounded,
            "weights that were rounded to half precision cannot be trained; load the model in f32"
        );
    }
}

impl Module for Weight {
    fn materialize(self) -> Self {
        let State::Plain(param) = &self.state else { return self };
        let mark = param.reparameterization::<PackMark>();
        let Some(matrix) = mark.and_then(|mark| Packed::new(param.base(), mark.precision)) else {
            return self.change(Module::materialize);
        };
        // Outside autodiff, burn shows whether a parameter is frozen only by turning autodiff on.
        let is_trainable = param.clone().train().base().is_require_grad();
        let is_rounded = self.is_rounded || matrix.precision() != Precision::F32;
        Self { state: State::Packed { id: param.id, is_trainable, matrix }, is_rounded }
    }

    fn valid(&self) -> Self {
        if matches!(self.state, State::Packed { .. }) {
            self.clone()
        } else {
            self.clone().change(|param| param.valid())
        }
    }

    fn train(self) -> Self {
        self.assert_exact();
        self.change(Module::train)
    }

    fn fork(self, device: &Device) -> Self {
        if device.is_autodiff() {
            self.assert_exact();
        }
        self.change(|param| param.fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.change(|param| param.to_device(device))
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        self.change(|param| Module::map(param, mapper))
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        if self.is_rounded {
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
