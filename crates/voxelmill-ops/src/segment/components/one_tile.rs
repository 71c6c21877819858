//! Labelling, and filling holes, without leaving a GPU that holds the whole image.

use voxelmill_core::{Cover, Error, ImageInfo, Region, Result};
use voxelmill_device::{Arg, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{
    CpuWork, Extents, GpuWork, Part, Placement, Properties, Summarizing, Tiled,
};

use super::gpu::DeviceRuns;
use super::{Components, X, Y, Z};

/// What is made of the components.
#[derive(Clone, Copy)]
pub enum Painting {
    /// Their numbers, as uint32.
    Labels,
    /// A mask of everything but those at the border.
    Enclosed,
}

impl Components {
    /// The image for `Staged::in_one_tile`.
    pub fn in_one_tile(&self, input: &Image, painting: Painting, info: &ImageInfo) -> Result<Image> {
        let step = OneTile { components: self.clone(), painting };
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
        let element_bytes = match self.painting {
            Painting::Labels => {
                runs.for_each_word("count_roots", &[])?;
                runs.sum_groups()?;
                runs.for_each_word("number_roots", &[])?;
                size_of::<u32>()
            }
            Painting::Enclosed => {
                runs.for_each_word("mark_border", &[shape[Z], shape[Y], shape[X]].map(Arg::Size))?;
                1
            }
        };
        runs.for_each_word("spread_marks", &[])?;
        let words_per_volume = shape[Z] * shape[Y] * runs.packing.words_per_row;
        let args = [Arg::Buffer(output), Arg::Size(shape[X]), Arg::Size(words_per_volume)];
        runs.launch(&runs.kernel("paint_marks", element_bytes), 8 * runs.packing.words(), 1, &args)
    }
}
