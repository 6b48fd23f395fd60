//! Visitors and mappers as trait objects. Parameters cross as `dyn Any`, and get their types back on the other side.

use std::any::Any;

use burn::module::{Flag, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Bool, Int, Tensor};

pub(super) trait AnyVisitor {
    fn step(&mut self, step: Step);
    fn visit_any(&mut self, param: &dyn Any);
}

pub(super) trait AnyMapper {
    fn step(&mut self, step: Step);
    fn map_any(&mut self, param: Box<dyn Any>) -> Box<dyn Any>;
}

/// A field's name, and its container's.
pub(super) enum Step<'a> {
    Enter(&'a str, &'a str),
    Exit(&'a str, &'a str),
}

/// Calls `$each!(type, visiting method, mapping method)` for every type of parameter.
macro_rules! parameter_types {
    ($each:ident) => {
        $each!(Param<Flag>, visit_flag, map_flag);
        parameter_types!($each 1 2 3 4 5 6);
        unimplemented!("a part that is chosen at run time has a parameter of more than six dimensions")
    };
    ($each:ident $($rank:literal)*) => {$(
        $each!(Param<Tensor<$rank>>, visit_float, map_float);
        $each!(Param<Tensor<$rank, Int>>, visit_int, map_int);
        $each!(Param<Tensor<$rank, Bool>>, visit_bool, map_bool);
    )*};
}

macro_rules! steps {
    (receive) => {
        fn step(&mut self, step: Step) {
            match step {
                Step::Enter(name, container) => self.enter_module(name, container),
                Step::Exit(name, container) => self.exit_module(name, container),
            }
        }
    };
    (send) => {
        fn enter_module(&mut self, name: &str, container: &str) {
            (**self).step(Step::Enter(name, container));
        }

        fn exit_module(&mut self, name: &str, container: &str) {
            (**self).step(Step::Exit(name, container));
        }
    };
}

impl<V: ModuleVisitor> AnyVisitor for V {
    steps!(receive);

    fn visit_any(&mut self, param: &dyn Any) {
        macro_rules! attempt {
            ($type:ty, $visit:ident, $map:ident) => {
                if let Some(param) = param.downcast_ref::<$type>() {
                    return self.$visit(param);
                }
            };
        }
        parameter_types!(attempt);
    }
}

impl<M: ModuleMapper> AnyMapper for M {
    steps!(receive);

    fn map_any(&mut self, param: Box<dyn Any>) -> Box<dyn Any> {
        macro_rules! attempt {
            ($type:ty, $visit:ident, $map:ident) => {
                if param.is::<$type>() {
                    return Box::new(self.$map(unbox::<$type>(param)));
                }
            };
        }
        parameter_types!(attempt);
    }
}

impl ModuleVisitor for &mut dyn AnyVisitor {
    steps!(send);

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        (**self).visit_any(param);
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        (**self).visit_any(param);
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        (**self).visit_any(param);
    }

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        (**self).visit_any(flag);
    }
}

impl ModuleMapper for &mut dyn AnyMapper {
    steps!(send);

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        unbox((**self).map_any(Box::new(param)))
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        unbox((**self).map_any(Box::new(param)))
    }

    fn map_bool<const D: usize>(&mut self, param: Param<Tensor<D, Bool>>) -> Param<Tensor<D, Bool>> {
        unbox((**self).map_any(Box::new(param)))
    }

    fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
        unbox((**self).map_any(Box::new(flag)))
    }
}

fn unbox<T: Any>(param: Box<dyn Any>) -> T {
    *param.downcast().expect("a mapper keeps each parameter's type")
}
