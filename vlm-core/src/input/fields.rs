use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

/// What a sample has besides its picture and text: at most one value of each type.
#[derive(Debug, Clone, Default)]
pub struct Fields(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl Fields {
    /// Adds `value`, in place of any earlier one of its type.
    pub fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.0.insert(TypeId::of::<T>(), Arc::new(value));
    }

    /// The value of type `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.get(&TypeId::of::<T>())?.downcast_ref()
    }
}
