//! Convolution, deconvolution and point spread functions.
//!
//! Each method is a `WorkspaceOp`, written against the `Workspace` trait that `cpu` and `gpu`
//! implement.

mod biggs;
mod convolve;
mod cpu;
mod frame;
mod gain;
mod gpu;
mod halo;
mod lucy;
mod projector;
mod psf;
mod restore;
mod volume;
mod workspace;

pub(crate) use self::psf::channels::each_channel;
pub use self::restore::Series;
use crate::registry::family;

family! {
    operations: [restore::Deconvolve, convolve::Convolve, psf::prepare::PreparePsf],
    generators: [psf::theory::TheoreticalPsf],
    types: [restore::DeconvolutionMethod, convolve::ConvolutionMethod, psf::theory::Microscope],
}
