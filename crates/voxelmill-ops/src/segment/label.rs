//! Numbering connected objects.

use voxelmill_core::Result;
use voxelmill_engine::Image;

use super::components::{Components, Foreground, Painting};
use super::runs::blank;
use super::stage::painted_from_objects;
use super::{connectivity, labels_like, without_fill};
use crate::declare::{Call, Operation, operation};

/// Label the connected objects of a mask, as `scipy.ndimage.label` does.
///
/// The result is uint32. Labels count from 1 in the order of each object's first voxel, and start
/// again in each timepoint and channel.
///
/// # Input
/// Everything but zero is foreground.
///
/// # Examples
/// ```python
/// >>> mask = np.array([[1, 0, 0, 1], [0, 1, 0, 1]])
/// >>> vm.label(mask).tolist()
/// [[1, 0, 0, 2], [0, 1, 0, 2]]
/// >>> vm.label(mask, connectivity=1).tolist()
/// [[1, 0, 0, 2], [0, 3, 0, 2]]
/// ```
#[operation(by_timepoint, input = "mask", takes_labels, menus = &["segmentation"], title = "Label a mask")]
pub struct Label {
    /// Along how many axes at once two neighbours may differ: 1 joins across faces only, which is
    /// SciPy's default. By default corners join too, as in scikit-image.
    #[param(min = 1, advanced)]
    #[param(expected = "a whole number from 1 to the number of spatial axes")]
    pub connectivity: Option<usize>,
}

impl Operation for Label {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let mask = &without_fill(image)?;
        let info = labels_like(image.info());
        let prepass = Components::new(
            "label",
            mask,
            Foreground::NonZero,
            connectivity(self.connectivity, &info, call)?,
        );
        painted_from_objects(
            (prepass, mask),
            blank(&info),
            Painting::Labels,
            move |found, cancel| {
                let [objects] = found.objects(cancel)?;
                objects.painted(&info, |_| true)
            },
        )
    }
}
