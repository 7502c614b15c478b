//! Rebuilds ops from a name and serde attributes.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserializer, de::DeserializeOwned};

use crate::{Op, Result, invalid, op::name_of};

type Build = fn(&mut dyn erased_serde::Deserializer<'_>) -> Result<Arc<dyn Op>, erased_serde::Error>;

/// Ops by name. Users add their own, which a model can then refer to.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    builders: BTreeMap<&'static str, Build>,
}

impl Registry {
    /// Every op of this crate. [`Registry::default`] has none.
    pub fn standard() -> Self {
        let mut registry = Self::default();
        crate::contraction::register(&mut registry);
        crate::elementwise::register(&mut registry);
        crate::fused::register(&mut registry);
        crate::generate::register(&mut registry);
        crate::movement::register(&mut registry);
        crate::numeric::register(&mut registry);
        crate::order::register(&mut registry);
        crate::quantize::register(&mut registry);
        crate::random::register(&mut registry);
        crate::reduction::register(&mut registry);
        crate::select::register(&mut registry);
        crate::vision::register(&mut registry);
        crate::window::register(&mut registry);
        registry
    }

    /// Adds `T` under the name of its type, in place of any op of that name.
    pub fn register<T: Op + DeserializeOwned>(&mut self) -> &mut Self {
        let build: Build = |attributes| Ok(Arc::new(erased_serde::deserialize::<T>(attributes)?));
        self.builders.insert(name_of::<T>(), build);
        self
    }

    /// Whether an op has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.builders.contains_key(name)
    }

    /// Builds the op called `name` from its attributes.
    pub fn build<'de>(&self, name: &str, attributes: impl Deserializer<'de>) -> Result<Arc<dyn Op>> {
        let build = self.builders.get(name).ok_or_else(|| invalid!("no op is registered as {name:?}"))?;
        build(&mut <dyn erased_serde::Deserializer>::erase(attributes))
            .map_err(|error| invalid!("bad attributes for {name}: {error}"))
    }
}
