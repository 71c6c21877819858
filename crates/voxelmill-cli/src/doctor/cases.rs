//! What the stress test runs: each kernel at least once, with the tolerance that its manual states.

use super::compare::Tolerance::{self, Distance, Exact, OfInput, OfResult, Share};
use super::specimens::Specimen::{
    self, Block, Classes, Floats, Flows, Labels, Mask, Movie, Nuclei, PlaneFlows, Rays, Rotated,
    Seeds, Spots, Stack, Volumes,
};

pub struct Case {
    pub input: Specimen,
    /// A command without its paths. Options that are images name a specimen.
    pub call: &'static str,
    pub between_devices: Tolerance,
    pub between_tilings: Tolerance,
}

const fn near(input: Specimen, call: &'static str, between_devices: Tolerance) -> Case {
    Case { input, call, between_devices, between_tilings: Exact }
}

const fn exact(input: Specimen, call: &'static str) -> Case {
    near(input, call, Exact)
}

impl Case {
    /// For transforms, whose rounding depends on the tiles.
    const fn tiled(self, between_tilings: Tolerance) -> Self {
        Self { between_tilings, ..self }
    }
}

const CLOSE: Tolerance = OfInput(1e-5);

pub static CASES: &[Case] = &[
    exact(Stack, "median --radius y=1,x=1 --footprint box"),
    exact(Stack, "median --radius z=2,y=6,x=6"),
    exact(Floats, "percentile --radius 2 --q 20 --mode reflect"),
    exact(Block, "median --radius z=9,y=14,x=14"),
    exact(Stack, "maximum --radius 4 --footprint box"),
    exact(Stack, "minimum --radius z=2,y=5,x=5"),
    exact(Mask, "maximum --radius 3"),
    exact(Classes, "mode --radius 3"),
    exact(Labels, "mode --radius 1"),
    near(Stack, "gaussian --sigma 1", CLOSE),
    near(Stack, "mean --radius 2", CLOSE),
    near(Stack, "variance --radius 1", OfResult(2e-3)),
    near(Stack, "sobel", CLOSE),
    near(Stack, "hessian-eigenvalues --sigma 0.7 --index 0", CLOSE),
    near(Block, "subtract-background --radius 3", CLOSE),
    exact(Stack, "calculate --expression maximum(image-150,0)*3"),
    exact(Stack, "astype --dtype uint8"),
    exact(Floats, "project --axis z --method std"),
    exact(Stack, "project --axis x --method sum"),
    exact(Stack, "transpose --order yzx"),
    exact(Stack, "pad --width 3 --mode wrap"),
    near(Floats, "deskew --angle 30 --step 0.3 --pixel-size 0.15 --skew y", CLOSE),
    near(Floats, "deskew --angle 32 --step 0.3 --pixel-size 0.1 --skew x --rotate false", CLOSE),
    near(Floats, "rotate --angle 20", CLOSE),
    exact(Stack, "orthogonal-projections"),
    exact(Rotated, "minimum --radius 2"),
    exact(Rotated, "statistics --percentiles 25"),
    near(Stack, "deconvolve --psf psf --iterations 3", Distance(1e-4)).tiled(Distance(1e-3)),
    near(Stack, "deconvolve --psf psf --iterations 3 --method biggs", Distance(1e-4))
        .tiled(Distance(1e-4)),
    near(Stack, "convolve --kernel psf --method direct", CLOSE),
    near(Stack, "convolve --kernel psf --method fft", CLOSE).tiled(CLOSE),
    near(Movie, "esrrf", OfResult(1e-5)),
    near(Movie, "esrrf --magnification 2 --temporal var --variant nanopyx", OfResult(1e-5)),
    near(Volumes, "esrrf-3d --voxel-ratio 2", OfResult(1e-5)),
    near(Movie, "correct-drift --drift auto", CLOSE),
    exact(Floats, "statistics --percentiles 50"),
    exact(Stack, "threshold"),
    exact(Mask, "label"),
    exact(Mask, "fill-holes"),
    exact(Stack, "local-maxima"),
    exact(Seeds, "masked-voronoi --mask mask"),
    // The stack is nowhere zero, so one object has every seed.
    exact(Seeds, "masked-voronoi --mask stack"),
    near(Stack, "voronoi-otsu", Share(1e-4)),
    // Small enough to come back in one bundle.
    near(Block, "voronoi-otsu --spot-sigma 1", Share(1e-3)),
    exact(Volumes, "watershed"),
    exact(Movie, "watershed --connectivity 2"),
    exact(Stack, "h-maxima --h 40"),
    near(Nuclei, "segment-nuclei", Share(1e-3)),
    exact(Movie, "skeletonize"),
    exact(Volumes, "skeletonize"),
    exact(Mask, "distance-transform"),
    exact(Seeds, "expand-labels --distance 2"),
    exact(Labels, "measure --intensity stack"),
    exact(Labels, "relabel"),
    exact(Labels, "outlines"),
    exact(Flows, "flows-to-labels --steps 20"),
    exact(PlaneFlows, "flows-to-labels --steps 20"),
    exact(Rays, "rays-to-labels"),
    exact(Block, "predict-module --model network --window 16 --normalization none"),
    exact(Classes, "neighbors --distance 1"),
    // As labels, noise has more pairs than the device's table holds.
    exact(Block, "neighbors"),
    near(Spots, "detect-spots", OfResult(1e-5)),
    // These windows overlap so much that the whole tile leaves the device in their place.
    near(Spots, "detect-spots --sigma 2.5 --threshold 50", OfResult(1e-5)),
];
