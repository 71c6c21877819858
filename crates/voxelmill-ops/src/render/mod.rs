//! Figures and movies: an image in colours, with outlines, a scale bar and a time stamp.

mod colours;
mod legend;
pub mod text;
mod view;

use std::sync::Arc;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;

use self::colours::Colouring;
use self::legend::Legend;
use crate::declare::{Call, Operation, operation};
use crate::params::{Level, Matrix, Names};
use crate::registry::family;

family! {
    operations: [Render],
}

/// Make a picture for a figure, or the frames of a movie.
///
/// Save it as ``.png``, or a time-lapse as ``.gif`` or ``.mp4``. All frames have one contrast.
///
/// # Input
/// A stack shows its maximum along ``z``, or with labels its middle plane. Labels alone are shown
/// in colours.
///
/// # Returns
/// uint8 red, green and blue, as ``cyx`` or ``tcyx``.
///
/// # Examples
/// ```python
/// >>> vm.render(np.array([[0, 1], [2, 4]]), contrast=(0, 4), colors="red", size=2)[0].tolist()
/// [[0, 64], [128, 255]]
/// ```
#[operation(moves, spans_time)]
pub struct Render {
    /// The values for black and for full colour: one pair, or one for each channel. By default the
    /// percentiles 0.1 and 99.9 of what is shown.
    #[param(role = Rows, not_in_forms)]
    pub contrast: Option<Matrix>,
    /// For each channel, a name such as ``green`` or ``magenta``, or ``#rrggbb``. By default the
    /// file's own, or else ones that colour-blind readers can tell apart.
    pub colors: Option<Names>,
    /// Objects to outline, on the image's grid.
    #[param(role = Repeated)]
    pub labels: Option<Image>,
    /// Its length in µm, or 0 for none. ``"auto"`` is a round length, if the spacing is known.
    #[param(default = Level::Auto, min = 0)]
    pub scale_bar: Level,
    /// Whether the frames of a time-lapse show their time.
    #[param(default = true)]
    pub time_stamp: bool,
    /// The pixels along the longer side. By default a small image is enlarged by a whole factor, and
    /// a large one shrinks to 2048.
    #[param(min = 1, max = 65535)]
    pub size: Option<usize>,
}

impl Operation for Render {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let info = image.info();
        if info.bytes() == 0
            || info.axes.spatial().count() < 2
            || info.shape[1] > colours::MAX_CHANNELS
        {
            return Err(Error::input(format!(
                "render needs two spatial axes, some pixels and at most {} channels, but the image is \"{}\" of shape {:?}. Choose other axes or fewer channels.",
                colours::MAX_CHANNELS,
                info.axes,
                info.axes.pick(&info.shape)
            )));
        }
        if let Some(labels) = self.labels.as_ref().map(Image::info)
            && (labels.dtype.is_float()
                || labels.shape[1] > 1
                || labels.shape[2..] != info.shape[2..]
                || ![1, info.shape[0]].contains(&labels.shape[0]))
        {
            return Err(call.refuse(
                "labels",
                "integers with one channel, and the image's shape along the other axes",
            ));
        }
        let (shown, labels) = view::shown(image, self.labels.as_ref(), self.size)?;
        let plane = shown.info();
        let mut picture = ImageInfo::new(plane.axes.with(Axis::C), plane.shape, DType::U8);
        (picture.shape[1], picture.spacing) = (3, plane.spacing);
        let bar = match self.scale_bar {
            Level::Auto => None,
            Level::Fixed(length) => Some(length),
        };
        let legend = Legend::new(plane, bar, self.time_stamp, call)?
            .map(|legend| Image::source(Arc::new(legend)));
        Colouring::new(self, info, call)?.picture(&shown, labels, legend, picture)
    }
}
