//! A method for each operation. Written by `scripts/generate`: edit the structs, not this.

#[allow(clippy::wildcard_imports)]
use voxelmill_ops::api::*;

use crate::{Axis, DType, Image, Result};

impl Image {
    /// Resample through an affine map, as `scipy.ndimage.affine_transform` does.
    ///
    /// [`Affine`] has the options.
    pub fn affine(&self, matrix: impl Into<Matrix>) -> Result<Self> {
        self.apply(Affine::new(matrix))
    }

    /// Lay the channels over each other, as chromatic aberration or two cameras call for.
    ///
    /// [`AlignChannels`] has the options.
    pub fn align_channels(&self) -> Result<Self> {
        self.apply(AlignChannels::new())
    }

    /// Change the element type, without rescaling.
    ///
    /// [`Astype`] says more.
    pub fn astype(&self, dtype: impl Into<DType>) -> Result<Self> {
        self.apply(Astype::new(dtype))
    }

    /// Combine each block of voxels into one. What is left over at the far edges is dropped.
    ///
    /// [`Bin`] has the options.
    pub fn bin(&self, factor: impl Into<Sizes>) -> Result<Self> {
        self.apply(Bin::new(factor))
    }

    /// Keep small dark spots: the `closing` less the image, and never negative.
    ///
    /// [`BlackTophat`] has the options.
    pub fn black_tophat(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(BlackTophat::new(radius))
    }

    /// Drop the objects that touch the image's border.
    ///
    /// [`ClearBorder`] has the options.
    pub fn clear_border(&self) -> Result<Self> {
        self.apply(ClearBorder::new())
    }

    /// Fill the narrow gaps in each object, unless a higher label is near. No voxel loses its label.
    ///
    /// [`CloseLabels`] has the options.
    pub fn close_labels(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(CloseLabels::new(radius))
    }

    /// Fill dark spots in which the footprint does not fit: a dilation, then an erosion.
    ///
    /// [`Closing`] has the options.
    pub fn closing(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Closing::new(radius))
    }

    /// Convolve with any kernel.
    ///
    /// [`Convolve`] has the options.
    pub fn convolve(&self, kernel: &Self) -> Result<Self> {
        self.apply(Convolve::new(kernel))
    }

    /// Scale each timepoint, so that every channel stays as bright as it starts.
    ///
    /// [`CorrectBleaching`] has the options.
    pub fn correct_bleaching(&self) -> Result<Self> {
        self.apply(CorrectBleaching::new())
    }

    /// Move every frame back onto the first, and give float32.
    ///
    /// [`CorrectDrift`] has the options.
    pub fn correct_drift(&self) -> Result<Self> {
        self.apply(CorrectDrift::new())
    }

    /// Even out the illumination: ``(image - dark) * mean(flat - dark) / (flat - dark)``.
    ///
    /// [`CorrectFlatField`] has the options.
    pub fn correct_flat_field(&self, flat: &Self) -> Result<Self> {
        self.apply(CorrectFlatField::new(flat))
    }

    /// Count the objects whose centroid lies in each cell of a grid.
    ///
    /// [`CountMap`] has the options.
    pub fn count_map(&self, cell: impl Into<Sizes>) -> Result<Self> {
        self.apply(CountMap::new(cell))
    }

    /// Undo a blur by Richardson-Lucy deconvolution, or one of its faster variants.
    ///
    /// [`Deconvolve`] has the options.
    pub fn deconvolve(&self, psf: &Self) -> Result<Self> {
        self.apply(Deconvolve::new(psf))
    }

    /// Deskew a light-sheet stack.
    ///
    /// [`Deskew`] has the options.
    pub fn deskew(&self) -> Result<Self> {
        self.apply(Deskew::new())
    }

    /// Remove the shadows that a light sheet draws through each plane.
    ///
    /// [`Destripe`] has the options.
    pub fn destripe(&self) -> Result<Self> {
        self.apply(Destripe::new())
    }

    /// Keep features between two sizes: a narrow Gaussian blur less a wide one.
    ///
    /// [`DifferenceOfGaussians`] has the options.
    pub fn difference_of_gaussians(&self, low_sigma: impl Into<Sizes>) -> Result<Self> {
        self.apply(DifferenceOfGaussians::new(low_sigma))
    }

    /// Grow objects into the background. Where several reach, the highest label wins.
    ///
    /// [`DilateLabels`] has the options.
    pub fn dilate_labels(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(DilateLabels::new(radius))
    }

    /// Grow bright regions, as SciPy's ``grey_dilation`` does: the footprint is mirrored.
    ///
    /// [`Dilation`] has the options.
    pub fn dilation(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Dilation::new(radius))
    }

    /// Give each voxel's exact Euclidean distance to the nearest that is zero, as float32.
    ///
    /// [`DistanceTransform`] has the options.
    pub fn distance_transform(&self) -> Result<Self> {
        self.apply(DistanceTransform::new())
    }

    /// Shrink each object, away from the background and from its neighbours.
    ///
    /// [`ErodeLabels`] has the options.
    pub fn erode_labels(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(ErodeLabels::new(radius))
    }

    /// Shrink bright regions, as SciPy's ``grey_erosion`` does. A box of any size costs the same.
    ///
    /// [`Erosion`] has the options.
    pub fn erosion(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Erosion::new(radius))
    }

    /// Make a super-resolved float32 image from a movie of fluctuating emitters.
    ///
    /// [`Esrrf`] has the options.
    pub fn esrrf(&self) -> Result<Self> {
        self.apply(Esrrf::new())
    }

    /// Make a super-resolved float32 volume from a movie whose planes were recorded at once.
    ///
    /// [`Esrrf3d`] has the options.
    pub fn esrrf_3d(&self) -> Result<Self> {
        self.apply(Esrrf3d::new())
    }

    /// Give each background voxel the nearest label within a distance, as scikit-image does.
    ///
    /// [`ExpandLabels`] has the options.
    pub fn expand_labels(&self, distance: impl Into<f64>) -> Result<Self> {
        self.apply(ExpandLabels::new().distance(distance))
    }

    /// Give the empty corners a value, which counts as data from then on.
    ///
    /// [`FillEmpty`] has the options.
    pub fn fill_empty(&self) -> Result<Self> {
        self.apply(FillEmpty::new())
    }

    /// Fill the background that has no path to the border, as SciPy's `binary_fill_holes` does.
    ///
    /// [`FillHoles`] has the options.
    pub fn fill_holes(&self) -> Result<Self> {
        self.apply(FillHoles::new())
    }

    /// Keep the objects whose size, or any other measurement, lies within limits.
    ///
    /// [`FilterLabels`] has the options.
    pub fn filter_labels(&self, at_least: impl Into<f64>) -> Result<Self> {
        self.apply(FilterLabels::new().at_least(at_least))
    }

    /// Reverse the order along one or more axes.
    ///
    /// [`Flip`] says more.
    pub fn flip(&self, axis: impl Into<Vec<Axis>>) -> Result<Self> {
        self.apply(Flip::new(axis))
    }

    /// Turn the flows of a Cellpose network into labels.
    ///
    /// [`FlowsToLabels`] has the options.
    pub fn flows_to_labels(&self, probability: &Self) -> Result<Self> {
        self.apply(FlowsToLabels::new().probability(probability))
    }

    /// Blur with a Gaussian.
    ///
    /// [`Gaussian`] has the options.
    pub fn gaussian(&self, sigma: impl Into<Sizes>) -> Result<Self> {
        self.apply(Gaussian::new(sigma))
    }

    /// Give the steepness of a Gaussian blur, which is high at edges.
    ///
    /// [`GradientMagnitude`] has the options.
    pub fn gradient_magnitude(&self, sigma: impl Into<Sizes>) -> Result<Self> {
        self.apply(GradientMagnitude::new(sigma))
    }

    /// Grow a cell around each nucleus, along a stain of the membranes or of the cytoplasm.
    ///
    /// [`GrowCells`] has the options.
    pub fn grow_cells(&self, guide: &Self) -> Result<Self> {
        self.apply(GrowCells::new(guide))
    }

    /// Mark the peaks that stand `h` or more above the pass to a higher one, as scikit-image does.
    ///
    /// [`HMaxima`] has the options.
    pub fn h_maxima(&self, h: impl Into<f64>) -> Result<Self> {
        self.apply(HMaxima::new(h))
    }

    /// Make a mask that is false in the corners that deskewing or rotating left empty.
    ///
    /// [`HasData`] says more.
    pub fn has_data(&self) -> Result<Self> {
        self.apply(HasData::new())
    }

    /// Give the eigenvalues of the second derivatives of a Gaussian blur, highest first.
    ///
    /// [`HessianEigenvalues`] has the options.
    pub fn hessian_eigenvalues(&self, sigma: impl Into<Sizes>) -> Result<Self> {
        self.apply(HessianEigenvalues::new(sigma))
    }

    /// Label the connected objects of a mask, as `scipy.ndimage.label` does.
    ///
    /// [`Label`] has the options.
    pub fn label(&self) -> Result<Self> {
        self.apply(Label::new())
    }

    /// Sum the second derivatives of a Gaussian blur.
    ///
    /// [`LaplacianOfGaussian`] has the options.
    pub fn laplacian_of_gaussian(&self, sigma: impl Into<Sizes>) -> Result<Self> {
        self.apply(LaplacianOfGaussian::new(sigma))
    }

    /// Mark the peaks of an image, as scikit-image's `local_maxima` does.
    ///
    /// [`LocalMaxima`] has the options.
    pub fn local_maxima(&self) -> Result<Self> {
        self.apply(LocalMaxima::new())
    }

    /// Grow seeds through a mask until they meet.
    ///
    /// [`MaskedVoronoi`] says more.
    pub fn masked_voronoi(&self, mask: &Self) -> Result<Self> {
        self.apply(MaskedVoronoi::new(mask))
    }

    /// Replace each voxel by the highest value of its neighbourhood.
    ///
    /// [`Maximum`] has the options.
    pub fn maximum(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Maximum::new(radius))
    }

    /// Replace each voxel by the mean of its neighbourhood, in float32.
    ///
    /// [`Mean`] has the options.
    pub fn mean(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Mean::new(radius))
    }

    /// Replace each voxel by the median of its neighbourhood, exactly as SciPy does.
    ///
    /// [`Median`] has the options.
    pub fn median(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Median::new(radius))
    }

    /// Replace each voxel by the lowest value of its neighbourhood.
    ///
    /// [`Minimum`] has the options.
    pub fn minimum(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Minimum::new(radius))
    }

    /// Replace each voxel by the most frequent value of its neighbourhood, or the lowest of those.
    ///
    /// [`Mode`] has the options.
    pub fn mode(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Mode::new(radius))
    }

    /// Map the percentiles `low` and `high` to 0 and 1, for each timepoint and channel.
    ///
    /// [`Normalize`] has the options.
    pub fn normalize(&self) -> Result<Self> {
        self.apply(Normalize::new())
    }

    /// Remove the parts of each object in which the footprint does not fit.
    ///
    /// [`OpenLabels`] has the options.
    pub fn open_labels(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(OpenLabels::new(radius))
    }

    /// Remove bright spots in which the footprint does not fit: an erosion, then a dilation.
    ///
    /// [`Opening`] has the options.
    pub fn opening(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Opening::new(radius))
    }

    /// Lay out the three maximum projections of a volume in one picture.
    ///
    /// [`OrthogonalProjections`] says more.
    pub fn orthogonal_projections(&self) -> Result<Self> {
        self.apply(OrthogonalProjections::new())
    }

    /// Keep the pixels of each object that share a face with another object or the background.
    ///
    /// [`Outlines`] says more.
    pub fn outlines(&self) -> Result<Self> {
        self.apply(Outlines::new())
    }

    /// Add a border. The origin moves, so the old voxels stay where they were.
    ///
    /// [`Pad`] has the options.
    pub fn pad(&self, width: impl Into<Sizes>) -> Result<Self> {
        self.apply(Pad::new(width))
    }

    /// Fill each object with one of its measurements. The background is 0.
    ///
    /// [`PaintLabels`] has the options.
    pub fn paint_labels(&self, column: impl Into<String>) -> Result<Self> {
        self.apply(PaintLabels::new(column))
    }

    /// Replace each voxel by the `q`-th percentile of its neighbourhood, from 0 to 100.
    ///
    /// [`Percentile`] has the options.
    pub fn percentile(&self, radius: impl Into<Sizes>, q: impl Into<f64>) -> Result<Self> {
        self.apply(Percentile::new(radius, q))
    }

    /// Make a PSF from the image of a bead.
    ///
    /// [`PreparePsf`] has the options.
    pub fn prepare_psf(&self) -> Result<Self> {
        self.apply(PreparePsf::new())
    }

    /// Project along one axis, which may be of any length.
    ///
    /// [`Project`] has the options.
    pub fn project(&self, axis: impl Into<Axis>) -> Result<Self> {
        self.apply(Project::new(axis))
    }

    /// Turn the rays of a StarDist network into labels.
    ///
    /// [`RaysToLabels`] has the options.
    pub fn rays_to_labels(&self, probability: &Self) -> Result<Self> {
        self.apply(RaysToLabels::new().probability(probability))
    }

    /// Spread the values of a seed image as far as a mask allows, as scikit-image does.
    ///
    /// [`Reconstruction`] has the options.
    pub fn reconstruction(&self, mask: &Self) -> Result<Self> {
        self.apply(Reconstruction::new(mask))
    }

    /// Renumber the objects of each timepoint and channel from 1, in their order, as uint32.
    ///
    /// [`Relabel`] says more.
    pub fn relabel(&self) -> Result<Self> {
        self.apply(Relabel::new())
    }

    /// Name the channels, in order. Where two images meet, their channels are paired by name.
    ///
    /// [`RenameChannels`] says more.
    pub fn rename_channels(&self, names: impl Into<Names>) -> Result<Self> {
        self.apply(RenameChannels::new(names))
    }

    /// Make a picture for a figure, or the frames of a movie.
    ///
    /// [`Render`] has the options.
    pub fn render(&self) -> Result<Self> {
        self.apply(Render::new())
    }

    /// Resample to finer or coarser voxels.
    ///
    /// [`Rescale`] has the options.
    pub fn rescale(&self, scale: impl Into<Sizes>) -> Result<Self> {
        self.apply(Rescale::new().scale(scale))
    }

    /// Rotate about the centre, as `scipy.ndimage.rotate` does.
    ///
    /// [`Rotate`] has the options.
    pub fn rotate(&self, angle: impl Into<f64>) -> Result<Self> {
        self.apply(Rotate::new(angle))
    }

    /// Label nuclei, with no parameter needed, and split those that touch.
    ///
    /// [`SegmentNuclei`] has the options.
    pub fn segment_nuclei(&self) -> Result<Self> {
        self.apply(SegmentNuclei::new())
    }

    /// Split a colour picture into the amounts of three stains, as scikit-image does.
    ///
    /// [`SeparateStains`] has the options.
    pub fn separate_stains(&self) -> Result<Self> {
        self.apply(SeparateStains::new())
    }

    /// Thin a mask to lines one voxel wide that keep its objects, holes and tunnels.
    ///
    /// [`Skeletonize`] says more.
    pub fn skeletonize(&self) -> Result<Self> {
        self.apply(Skeletonize::new())
    }

    /// Give the strength of edges, scaled as scikit-image's ``sobel`` is.
    ///
    /// [`Sobel`] has the options.
    pub fn sobel(&self) -> Result<Self> {
        self.apply(Sobel::new())
    }

    /// Estimate an uneven background, subtract it, and clip at zero.
    ///
    /// [`SubtractBackground`] has the options.
    pub fn subtract_background(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(SubtractBackground::new(radius))
    }

    /// Mark what lies above the automatic threshold of each timepoint and channel.
    ///
    /// [`Threshold`] has the options.
    pub fn threshold(&self) -> Result<Self> {
        self.apply(Threshold::new())
    }

    /// Give each voxel a threshold from the block around it, as scikit-image does.
    ///
    /// [`ThresholdLocal`] has the options.
    pub fn threshold_local(&self, block_size: impl Into<Sizes>) -> Result<Self> {
        self.apply(ThresholdLocal::new(block_size))
    }

    /// Exchange axes, as NumPy does. The letters stay in place, and the spacings move.
    ///
    /// [`Transpose`] has the options.
    pub fn transpose(&self) -> Result<Self> {
        self.apply(Transpose::new())
    }

    /// Sharpen: add `amount` times what a Gaussian blur removes. Nothing is clipped.
    ///
    /// [`UnsharpMask`] has the options.
    pub fn unsharp_mask(&self) -> Result<Self> {
        self.apply(UnsharpMask::new())
    }

    /// Replace each voxel by the variance of its neighbourhood, with divisor n, in float32.
    ///
    /// [`Variance`] has the options.
    pub fn variance(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(Variance::new(radius))
    }

    /// Label bright, roundish objects such as nuclei, and split those that touch.
    ///
    /// [`VoronoiOtsu`] has the options.
    pub fn voronoi_otsu(&self) -> Result<Self> {
        self.apply(VoronoiOtsu::new())
    }

    /// Put a moving image on the grid of the fixed one, through the result of `register`.
    ///
    /// [`Warp`] has the options.
    pub fn warp(&self, transform: impl Into<Transform>) -> Result<Self> {
        self.apply(Warp::new(transform))
    }

    /// Flood an image from markers. Each voxel takes the label that reaches it first.
    ///
    /// [`Watershed`] has the options.
    pub fn watershed(&self) -> Result<Self> {
        self.apply(Watershed::new())
    }

    /// Keep small bright spots: the image less its `opening`, and never negative.
    ///
    /// [`WhiteTophat`] has the options.
    pub fn white_tophat(&self, radius: impl Into<Sizes>) -> Result<Self> {
        self.apply(WhiteTophat::new(radius))
    }

    /// Record how a raw light-sheet stack was taken, for `deconvolve`, `deskew` and saved files.
    ///
    /// [`WithGeometry`] has the options.
    pub fn with_geometry(&self) -> Result<Self> {
        self.apply(WithGeometry::new())
    }

    /// Add or correct what is known of an image. What is left out stays as it is.
    ///
    /// [`WithMetadata`] has the options.
    pub fn with_metadata(&self) -> Result<Self> {
        self.apply(WithMetadata::new())
    }
}
