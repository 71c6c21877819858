//! One step of thinning. Beyond the image is background.

use std::array::from_fn;

use voxelmill_core::{Cover, Region, Result, Shape};
use voxelmill_device::{Arg, Kernel};
use voxelmill_engine::Image;
use voxelmill_engine::contract::{CpuWork, GpuWork, Part, Tiled};

use super::rules::{self, Rule};
use crate::common::volume::indices;
use crate::segment::{X, Z, with_halo};

pub fn peeled(mask: &Image, rule: Rule) -> Result<Image> {
    let info = mask.info();
    Image::tiled(Peel { rule, shape: info.shape }, std::slice::from_ref(mask), info.clone())
}

struct Peel {
    rule: Rule,
    shape: Shape,
}

impl Peel {
    fn held(&self, region: &Region) -> Region {
        with_halo(region, [1; 3], &self.shape)
    }
}

impl Tiled for Peel {
    fn describe(&self) -> String {
        "skeletonize".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.held(&part.region).into()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let region = work.part.region;
        let held = self.held(&region);
        let [.., depth, height, width] = held.shape;
        let [frames, channels, planes, rows, columns] = region.shape;
        let shift = region.relative_to(&held.start).start;
        let lines = work.output.chunks_mut(columns);
        for ([volume, z, y], line) in indices([frames * channels, planes, rows]).zip(lines) {
            let mask = &work.inputs[0].data[volume * depth * height * width..];
            let index = |[z, y, x]: [usize; 3]| (z * height + y) * width + x;
            line.copy_from_slice(
                &mask[index([shift[Z] + z, shift[Z + 1] + y, shift[X]])..][..columns],
            );
            for (x, voxel) in line.iter_mut().enumerate().filter(|(_, voxel)| **voxel != 0) {
                let place = [z, y, x];
                if !self.rule.visits(from_fn(|axis| region.start[Z + axis] + place[axis])) {
                    continue;
                }
                let own: [_; 3] = from_fn(|axis| shift[Z + axis] + place[axis]);
                let near = |axis: usize| {
                    own[axis].saturating_sub(1)..held.shape[Z + axis].min(own[axis] + 2)
                };
                let mut around = 0;
                for z in near(0) {
                    for y in near(1) {
                        let first = 9 * (z + 1 - own[0]) + 3 * (y + 1 - own[1]) + 1;
                        for x in near(2) {
                            around |=
                                u32::from(mask[index([z, y, x])] != 0) << (first + x - own[2]);
                        }
                    }
                }
                *voxel = u8::from(!self.rule.removes(around));
            }
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let region = work.part.region;
        let held = self.held(&region);
        let kernel =
            Kernel::new("peel", &[include_str!("peel.cl")], work.stream.limits().group_size);
        let (kernel, selection) = match self.rule {
            Rule::Plane(table) => {
                (kernel.table("TABLE", table.map(|word| format!("{word}u"))), [0; 3])
            }
            Rule::Stack { axis, side, parity } => {
                let bits =
                    |bit: &dyn Fn(usize) -> usize| (0..3).map(|axis| bit(axis) << axis).sum();
                let kernel = (kernel.define("CENTRE", rules::CENTRE))
                    .define("LOW_X", rules::LOW_X)
                    .define("LOW_Y", rules::LOW_Y)
                    .define("FACES", rules::FACES)
                    .define("FACES_AND_EDGES", rules::FACES_AND_EDGES);
                let tested = bits(&|other| usize::from(other != axis));
                let parity = bits(&|other| (parity[other] + region.start[Z + other]) % 2);
                (kernel, [tested, parity, Rule::open_bit(axis, side) as usize])
            }
        };
        let shift = region.relative_to(&held.start).start;
        let sizes =
            [&[region.voxels()], &region.shape[Z..], &held.shape[Z..], &shift[Z..], &selection];
        let mut args = vec![Arg::Buffer(work.inputs[0].data), Arg::Buffer(work.output)];
        args.extend(sizes.concat().into_iter().map(Arg::Size));
        work.stream.launch(&kernel, kernel.groups_for(region.voxels()), 1, &args)
    }
}
