//! Every operation and analysis, by name.

use serde_json::Value as Json;

use crate::declare::{AnalysisDeclaration, Declaration};

/// The operations and analyses of one folder. Each entry is also a command and a pipeline step.
///
/// These are constants rather than statics, since everything that a static refers to would be
/// compiled into the unit tests too.
pub struct Family {
    pub operations: &'static [Declaration],
    pub analyses: &'static [AnalysisDeclaration],
}

/// Lists what a folder offers, as `FAMILY` for the registry and as `api` for the Rust API. `types`
/// are those of the family's own parameters.
macro_rules! family {
    (
        $(operations: [$($($operation:ident)::+),* $(,)?],)?
        $(generators: [$($($generator:ident)::+),* $(,)?],)?
        $(analyses: [$($($analysis:ident)::+),* $(,)?],)?
        $(types: [$($($type:ident)::+),* $(,)?],)?
    ) => {
        pub(crate) const FAMILY: crate::registry::Family = crate::registry::Family {
            operations: &[
                $($(crate::declare::Declaration::of::<$($operation)::+>(),)*)?
                $($(crate::declare::Declaration::of_generator::<$($generator)::+>(),)*)?
            ],
            analyses: &[$($(crate::declare::AnalysisDeclaration::of::<$($analysis)::+>(),)*)?],
        };

        pub(crate) mod api {
            $($(pub use super::$($operation)::+;)*)?
            $($(pub use super::$($generator)::+;)*)?
            $($(pub use super::$($analysis)::+;)*)?
            $($(pub use super::$($type)::+;)*)?
        }
    };
}
pub(crate) use family;

macro_rules! families {
    ($($family:ident),* $(,)?) => {
        const FAMILIES: &[Family] = &[$(crate::$family::FAMILY),*];

        /// The struct of every operation and analysis, and the types of their parameters.
        pub mod api {
            $(pub use crate::$family::api::*;)*
            pub use crate::params::api::*;
        }
    };
}

families![
    filter,
    project,
    pointwise,
    corrections,
    arrange,
    geometry,
    fill,
    deconvolve,
    esrrf,
    registration,
    quality,
    statistics,
    segment,
    measure,
    spots,
    learned,
    render,
];

/// Everything that gives an image.
pub fn operations() -> impl Iterator<Item = &'static Declaration> {
    FAMILIES.iter().flat_map(|family| family.operations)
}

/// Everything that gives tables.
pub fn analyses() -> impl Iterator<Item = &'static AnalysisDeclaration> {
    FAMILIES.iter().flat_map(|family| family.analyses)
}

/// The signature of each operation and analysis.
pub fn schema() -> Json {
    let signatures = operations().map(Declaration::signature);
    let signatures = signatures.chain(analyses().map(AnalysisDeclaration::signature));
    signatures.map(crate::declare::Signature::schema).collect()
}
