use burn::module::{Flag, Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Device, Gradients, Tensor};

/// One floating-point parameter, as [`parameters`] lists it.
#[derive(Debug, Clone)]
pub struct Parameter {
    /// Its fields' names from the module down, joined by dots.
    pub path: String,
    /// What optimisers know it by.
    pub id: ParamId,
    /// Its sizes.
    pub shape: Vec<usize>,
    /// Its values, flattened and outside autodiff.
    pub values: Tensor<1>,
    /// Whether it asks for gradients.
    pub is_trainable: bool,
    /// Its gradient, flattened.
    pub gradient: Option<Tensor<1>>,
}

impl Parameter {
    fn of<const D: usize>(param: &Param<Tensor<D>>, path: &[String], gradients: Option<&Gradients>) -> Self {
        let values = param.val();
        let gradient = gradients.filter(|_| values.is_require_grad()).and_then(|gradients| values.grad(gradients));
        Self {
            path: path.join("."),
            id: param.id,
            shape: values.dims().into(),
            is_trainable: values.is_require_grad(),
            gradient: gradient.map(|gradient| gradient.reshape([-1])),
            values: values.without_autodiff().reshape([-1]),
        }
    }
}

/// Lists the parameters of `module` in order, each with its part of `gradients` if those are given.
pub fn parameters(module: &impl Module, gradients: Option<&Gradients>) -> Vec<Parameter> {
    let mut lister = Lister { path: Vec::new(), gradients, found: Vec::new() };
    module.visit(&mut lister);
    lister.found
}

/// Gives each parameter the flattened values that `change` returns for it, if any. It stays trainable or frozen.
pub fn replace_parameters<M: Module>(module: M, change: impl FnMut(Parameter) -> Option<Tensor<1>>) -> M {
    struct Replacer<F>(Vec<String>, F);

    impl<F: FnMut(Parameter) -> Option<Tensor<1>>> ModuleMapper for Replacer<F> {
        fn enter_module(&mut self, name: &str, _container: &str) {
            self.0.push(name.into());
        }

        fn exit_module(&mut self, _name: &str, _container: &str) {
            self.0.pop();
        }

        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let Some(new) = self.1(Parameter::of(&param, &self.0, None)) else { return param };
            param.map(|old| {
                let new = new.without_autodiff().reshape(old.dims());
                let Some(strategy) = old.gradient_checkpointing_strategy() else { return new };
                new.autodiff().with_gradient_checkpointing_strategy(strategy).set_require_grad(old.is_require_grad())
            })
        }
    }

    module.map(&mut Replacer(Vec::new(), change))
}

/// Where `module` is, with autodiff if any of it has that; `None` if it has no parameter. Nothing is filled.
pub fn device_of(module: &impl Module) -> Option<Device> {
    struct Finder(Option<Device>);

    impl ModuleVisitor for Finder {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0 = self.0.take().filter(Device::is_autodiff).or_else(|| Some(param.lazy_device()));
        }
    }

    let mut finder = Finder(None);
    module.visit(&mut finder);
    finder.0
}

struct Lister<'a> {
    path: Vec<String>,
    gradients: Option<&'a Gradients>,
    found: Vec<Parameter>,
}

impl ModuleVisitor for Lister<'_> {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.found.push(Parameter::of(param, &self.path, self.gradients));
    }
}

/// Whether some layer of `module` is set to work otherwise in training, as a norm by each batch's statistics is.
pub fn has_training_flag(module: &impl Module) -> bool {
    struct Finder(bool);

    impl ModuleVisitor for Finder {
        fn visit_flag(&mut self, flag: &Param<Flag>) {
            self.0 |= flag.is_enabled();
        }
    }

    let mut finder = Finder(false);
    module.visit(&mut finder);
    finder.0
}
