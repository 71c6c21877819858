//! Labelling, filling holes and finding maxima, without leaving a GPU that holds the whole image.

use voxelmill_core::{Cover, Error, ImageInfo, Region, Result};
use voxelmill_device::{Arg, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{
    CpuWork, Extents, GpuWork, Part, Placement, Properties, Summarizing, Tiled,
};

use super::gpu::DeviceRuns;
use super::{Components, Foreground, X, Y, Z};
use crate::statistics::volumes::volume_count;

/// What is made of the components.
#[derive(Clone, Copy)]
pub enum Painting {
    /// Their numbers, as uint32.
    Labels,
    /// A mask of everything but those at the border.
    Enclosed,
    /// A mask of the plateaus without a shoulder, unless they fill their volume. The input is the
    /// marks of `Peaks`.
    Maxima,
    /// The numbers of the plateaus without a shoulder.
    MaximaLabels,
}

impl Painting {
    /// `PAINTED` in the kernel, and the bytes of its value.
    fn expression(self) -> (&'static str, usize) {
        match self {
            Self::Labels | Self::MaximaLabels => ("is_kept ? mark - MARKED - of_volume + 1 : 0", 4),
            Self::Enclosed => ("mark != DROPPED", 1),
            Self::Maxima => ("is_kept && of_volume", 1),
        }
    }
}

impl Components {
    /// The image for `Staged::in_one_tile`.
    pub fn in_one_tile(
        &self,
        input: &Image,
        painting: Painting,
        info: &ImageInfo,
    ) -> Result<Image> {
        let mut components = self.clone();
        if let Foreground::Bits(masks) = &mut components.foreground {
            *masks = 1;
        }
        let step = OneTile { components, painting };
        Image::tiled(step, std::slice::from_ref(input), info.clone())
    }
}

struct OneTile {
    components: Components,
    painting: Painting,
}

impl Tiled for OneTile {
    fn describe(&self) -> String {
        self.components.describe()
    }

    fn need(&self, _: usize, _: &Part) -> Cover {
        Region::whole(self.components.shape).into()
    }

    fn properties(&self) -> Properties {
        Properties::placed(Placement::GpuOnly)
    }

    fn scratch(&self, _: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let shape = self.components.shape;
        let mut sizes = vec![self.components.partial_bytes(&shape)];
        sizes.extend(self.components.scratch(Extents { inputs: &[shape], output: shape }, gpu));
        sizes.push(size_of::<u32>() * volume_count(&shape));
        sizes
    }

    fn run_cpu(&self, _: CpuWork<'_>) -> Result<()> {
        Err(Error::unfit("it needs a GPU"))
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output, scratch, stream, .. } = work;
        let shape = self.components.shape;
        if part.region.shape != shape {
            return Err(Error::unfit("it needs the whole image at once"));
        }
        let buffers = [scratch[0], scratch[1], scratch[2], scratch[3]];
        let mut runs = DeviceRuns::join(&self.components, &shape, inputs[0].data, buffers, stream)?;
        let volumes = Arg::Buffer(scratch[4]);
        let width = Arg::Size(shape[X]);
        let words_per_volume = Arg::Size(shape[Z] * shape[Y] * runs.packing.words_per_row);
        match self.painting {
            Painting::Labels => {}
            Painting::Enclosed => {
                runs.for_each_word("mark_border", &[shape[Z], shape[Y], shape[X]].map(Arg::Size))?;
            }
            Painting::Maxima | Painting::MaximaLabels => {
                runs.stream.upload_table(scratch[4], &vec![0_u32; volume_count(&shape)])?;
                let marks = Arg::Buffer(inputs[0].data);
                runs.for_each_word("mark_shoulders", &[marks, volumes, width, words_per_volume])?;
            }
        }
        if let Painting::Labels | Painting::MaximaLabels = self.painting {
            runs.for_each_word("count_roots", &[])?;
            runs.sum_groups()?;
            runs.for_each_word("number_roots", &[volumes, words_per_volume])?;
        }
        runs.for_each_word("spread_marks", &[])?;
        let (painted, element_bytes) = self.painting.expression();
        let paint = runs.kernel("paint_marks", element_bytes).define("PAINTED", painted);
        let args = [Arg::Buffer(output), volumes, width, words_per_volume];
        runs.launch(&paint, 8 * runs.packing.words(), 1, &args)
    }
}
