//! The ops that graph rewrites make out of several others. They give the same answers in fewer passes.

mod chain;
mod map_reduce;

pub use chain::Chain;
pub use map_reduce::MapReduce;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Chain>().register::<MapReduce>();
}
