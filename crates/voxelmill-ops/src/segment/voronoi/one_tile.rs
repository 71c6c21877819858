//! Growing seeds to the end, without leaving a GPU that holds the whole image. Where that is not
//! quick or not right, the step fails as unfit, and the general way takes over.

use voxelmill_core::{Cover, DType, Error, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};

use super::steps::{Growth, in_words};
use crate::segment::X;

/// Every step visits the whole image, so the host is quicker in a maze.
const MAX_STEPS: usize = 1024;
/// The fewest steps between two checks for the end.
const MIN_ROUND: usize = 8;
const IS_LABEL: u32 = 1;
const IS_TOO_HIGH: u32 = 2;

/// Grows integer `seeds` through the voxels of `mask` that have any `significant` bit. If they
/// `may_be_mask`, it is unfit for seeds that hold no value but 1 or all ones.
pub fn grow(
    seeds: &Image,
    may_be_mask: bool,
    (mask, significant): (&Image, u64),
    info: &ImageInfo,
) -> Result<Image> {
    let types = [seeds, mask].map(|image| image.info().dtype);
    let step = Grow { shape: info.shape, types, significant, may_be_mask };
    Image::tiled(step, &[seeds.clone(), mask.clone()], info.clone())
}

struct Grow {
    shape: Shape,
    /// Of the seeds and of the mask.
    types: [DType; 2],
    significant: u64,
    may_be_mask: bool,
}

impl Grow {
    fn start(&self, growth: &Growth, work: &mut GpuWork<'_>) -> Result<()> {
        let [seed, element] = self.types;
        let group_size = work.stream.limits().group_size;
        let kernel = Kernel::new("start_growth", &[include_str!("one_tile.cl")], group_size)
            .define("SEED", format_args!("u{}", 8 * seed.size()))
            .define("ELEMENT", format_args!("u{}", 8 * element.size()))
            .define("IS_LABEL", IS_LABEL)
            .define("IS_TOO_HIGH", IS_TOO_HIGH);
        let words = voxels(&growth.shape);
        let label_bits = (8 * seed.size() - usize::from(seed.is_signed_integer())).min(32);
        let Growth { mask, reached, labels, news, .. } = *growth;
        let buffers = [work.inputs[0].data, work.inputs[1].data, mask, reached, labels, news];
        let mut args = buffers.map(Arg::Buffer).to_vec();
        args.extend([words, growth.shape[X], self.shape[X]].map(Arg::Size));
        args.extend([self.significant, (1 << label_bits) - 1].map(Arg::U64));
        work.stream.upload_table(news, &[0_u32; 2])?;
        work.stream.launch(&kernel, kernel.groups_for(8 * words), 1, &args)
    }
}

impl Tiled for Grow {
    fn describe(&self) -> String {
        "the growth of seeds".into()
    }

    fn need(&self, _: usize, _: &Part) -> Cover {
        Region::whole(self.shape).into()
    }

    fn properties(&self) -> Properties {
        Properties { may_decline: true, ..Properties::placed(Placement::GpuOnly) }
    }

    /// The bits of the mask, what has been reached before and after a step, and the news.
    fn scratch(&self, _: Extents<'_>, _: Option<Limits>) -> Vec<usize> {
        let bytes = voxels(&in_words(&self.shape)).saturating_mul(4);
        vec![bytes, bytes, bytes, 8]
    }

    fn run_cpu(&self, _: CpuWork<'_>) -> Result<()> {
        Err(Error::unfit("it needs a GPU"))
    }

    fn run_gpu(&self, mut work: GpuWork<'_>) -> Result<()> {
        if work.part.region.shape != self.shape {
            return Err(Error::unfit("it needs the whole image at once"));
        }
        let &[mask, reached, spare, news] = work.scratch else {
            unreachable!("four buffers were asked for")
        };
        let shape = in_words(&self.shape);
        let growth =
            Growth { shape, mask, reached, spare, labels: work.output, pitch: self.shape[X], news };
        self.start(&growth, &mut work)?;
        let mut steps = 0;
        while steps < MAX_STEPS {
            let round = (steps / 4).max(MIN_ROUND).next_multiple_of(2);
            steps += round;
            growth.take(round, steps, work.stream)?;
            let [report, facts] = work.stream.download_words(news)?;
            if facts & IS_TOO_HIGH != 0 || self.may_be_mask && facts & IS_LABEL == 0 {
                return Err(Error::unfit("its seeds are no labels"));
            } else if report as usize != steps {
                return Ok(());
            }
        }
        Err(Error::unfit("it takes too many steps"))
    }
}
