//! Figures and movies: an image in colours, with outlines, a scale bar and a time stamp.

mod colours;
mod legend;
mod selection;
pub mod text;
mod view;

use std::sync::Arc;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;

use self::colours::Colouring;
pub(crate) use self::colours::is_picture;
use self::legend::Legend;
use crate::declare::{Call, Operation, operation};
use crate::params::{Channels, Level, Matrix, Names};
use crate::registry::family;

family! {
    operations: [Render],
}

/// Make a picture for a figure, or the frames of a movie.
///
/// Save it as ``.png``, or a time-lapse as ``.gif`` or ``.mp4``. All frames have one contrast.
///
/// # Input
/// A stack shows its maximum along ``z``, or with labels its middle plane, unless `plane` is
/// given. Labels alone are shown in colours.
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
    /// The channels to show, by name or by index from 0. `contrast` and `colors` follow their order.
    /// By default all.
    #[param(not_in_forms)]
    pub channels: Option<Channels>,
    /// The one timepoint to show, from 0. By default all.
    pub timepoint: Option<i64>,
    /// The one plane of a stack to show, from 0.
    pub plane: Option<i64>,
    /// The values for black and for full colour: one pair, or one for each channel. By default the
    /// percentiles 0.1 and 99.9 of what is shown.
    #[param(role = Rows, not_in_forms)]
    pub contrast: Option<Matrix>,
    /// For each channel, a name such as ``green`` or ``magenta``, or ``#rrggbb``. By default the
    /// file's own, or else ones that colour-blind readers can tell apart.
    pub colors: Option<Names>,
    /// Objects to outline, on the image's grid.
    #[param(role = WithoutChannels)]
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
    /// The frames a second of a ``.gif`` or ``.mp4``. By default a movie lasts about ten seconds, at 4
    /// to 25 frames a second.
    #[param(min = 0.1, max = 50)]
    pub frame_rate: Option<f64>,
}

impl Operation for Render {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let (image, labels) = selection::selected(self, image, call)?;
        let info = image.info();
        if info.bytes() == 0
            || info.axes.spatial().count() < 2
            || info.shape[1] > colours::MAX_CHANNELS
        {
            return Err(Error::input(format!(
                "render needs two spatial axes, some pixels and at most {} channels, but the image is \"{}\" of shape {:?}. Correct the axes, or choose fewer channels with channels= or --channels.",
                colours::MAX_CHANNELS,
                info.axes,
                info.axes.pick(&info.shape)
            )));
        }
        let (shown, labels) = view::shown(&image, labels.as_ref(), self.size)?;
        let plane = shown.info();
        let mut picture = ImageInfo::new(plane.axes.with(Axis::C), plane.shape, DType::U8);
        (picture.shape[1], picture.spacing) = (3, plane.spacing);
        if self.frame_rate.is_some() && plane.shape[0] == 1 {
            return Err(call.refuse("frame_rate", "left out for a single timepoint"));
        }
        picture.frame_rate = self.frame_rate;
        let bar = match self.scale_bar {
            Level::Auto => None,
            Level::Fixed(length) => Some(length),
        };
        let legend = Legend::new(plane, bar, self.time_stamp, call)?
            .map(|legend| Image::source(Arc::new(legend)));
        Colouring::new(self, info, call)?.picture(&shown, labels, legend, picture)
    }
}
