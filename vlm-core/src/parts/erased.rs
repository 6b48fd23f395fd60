use std::any::Any;
use std::fmt::{self, Debug};

use burn::module::{
    Content, Devices, DisplaySettings, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
};
use burn::tensor::Device;

use super::any_parameter::{AnyMapper, AnyVisitor};
use crate::{Connector, Fusion, Objective, Part, TextEncoder, VisionEncoder};

/// Any [`Part`] in the role `R`. It trains and saves exactly as the part itself does.
///
/// burn's `Module` has generic methods, so a part cannot simply be a trait object.
pub struct Erased<R: ?Sized + 'static>(Box<dyn Held<R>>);

/// Implemented by every part that can stand in the role `R`.
pub trait Plays<R: ?Sized> {
    /// Itself, in that role.
    fn role(&self) -> &R;
    /// The same, to change.
    fn role_mut(&mut self) -> &mut R;
}

macro_rules! roles {
    ($($role:ident)*) => {$(
        impl<M: $role + 'static> Plays<dyn $role> for M {
            fn role(&self) -> &(dyn $role + 'static) {
                self
            }

            fn role_mut(&mut self) -> &mut (dyn $role + 'static) {
                self
            }
        }
    )*};
}
roles!(VisionEncoder TextEncoder Fusion Objective Connector);

impl<R: ?Sized> Erased<R> {
    /// Forgets the type of `part`.
    pub fn new(part: impl Part + Plays<R>) -> Self {
        Self(Box::new(part))
    }

    /// The part, in its role.
    pub fn part(&self) -> &R {
        (*self.0).role()
    }

    /// The same, to change.
    pub fn part_mut(&mut self) -> &mut R {
        (*self.0).role_mut()
    }

    /// The part, if it is an `M`.
    pub fn downcast_ref<M: Any>(&self) -> Option<&M> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

enum Change<'a> {
    Fork(&'a Device),
    ToDevice(&'a Device),
    Train,
    Materialize,
    Map(&'a mut dyn AnyMapper),
}

trait Held<R: ?Sized>: Plays<R> + Any + Debug + Send + Sync {
    fn duplicate(&self) -> Erased<R>;
    fn for_validation(&self) -> Erased<R>;
    fn change(self: Box<Self>, change: Change) -> Erased<R>;
    fn show(&self, visitor: &mut dyn AnyVisitor);
    fn add_devices(&self, devices: Devices) -> Devices;
    fn describe(&self, settings: DisplaySettings) -> String;
}

impl<R: ?Sized + 'static, M: Part + Plays<R>> Held<R> for M {
    fn duplicate(&self) -> Erased<R> {
        Erased::new(self.clone())
    }

    fn for_validation(&self) -> Erased<R> {
        Erased::new(self.valid())
    }

    fn change(self: Box<Self>, change: Change) -> Erased<R> {
        Erased::new(match change {
            Change::Fork(device) => self.fork(device),
            Change::ToDevice(device) => self.to_device(device),
            Change::Train => self.train(),
            Change::Materialize => self.materialize(),
            Change::Map(mut mapper) => self.map(&mut mapper),
        })
    }

    fn show(&self, mut visitor: &mut dyn AnyVisitor) {
        self.visit(&mut visitor);
    }

    fn add_devices(&self, devices: Devices) -> Devices {
        self.collect_devices(devices)
    }

    fn describe(&self, settings: DisplaySettings) -> String {
        self.format(settings)
    }
}

impl<R: ?Sized> Debug for Erased<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<R: ?Sized> Clone for Erased<R> {
    fn clone(&self) -> Self {
        (*self.0).duplicate()
    }
}

impl<R: ?Sized> Module for Erased<R> {
    fn collect_devices(&self, devices: Devices) -> Devices {
        (*self.0).add_devices(devices)
    }

    fn fork(self, device: &Device) -> Self {
        self.0.change(Change::Fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.0.change(Change::ToDevice(device))
    }

    fn train(self) -> Self {
        self.0.change(Change::Train)
    }

    fn valid(&self) -> Self {
        (*self.0).for_validation()
    }

    fn materialize(self) -> Self {
        self.0.change(Change::Materialize)
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        (*self.0).show(visitor);
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        self.0.change(Change::Map(mapper))
    }
}

impl<R: ?Sized> ModuleDisplayDefault for Erased<R> {
    fn content(&self, content: Content) -> Option<Content> {
        let description = (*self.0).describe(content.display_settings.clone());
        content.add_formatted(&description).optional()
    }
}

impl<R: ?Sized> ModuleDisplay for Erased<R> {}
