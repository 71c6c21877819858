//! Counting the faces between different labels. A face belongs to the tile of its lower voxel.
//!
//! A call's output starts with two `u32` words: the number of entries, and whether the labels follow
//! in their place. They do where there are too many pairs, as in noise, and the host then counts.

use foldhash::HashMap;
use voxelmill_core::{Cancel, Cover, DType, ImageInfo, Region, Result, Shape, voxels};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};

use super::Contacts;
use crate::common::elements;
use crate::common::halo::{grown, grown_shape};
use crate::common::keys::{Key, with_key};
use crate::measure::runs::check_label;
use crate::statistics::records;
use crate::statistics::volumes::{self, volume_count};

const HEADER: usize = 8;
/// The rows of one thread.
const BAND: usize = 16;
/// How many slots of a hash table are tried before it counts as full.
const PROBES: usize = 32;
const VOXELS_PER_SLOT: usize = 16;
const MIN_SLOTS: usize = 256;

/// The lower label, the higher label, and then two halves: three times the volume in the tile plus
/// the axis, and above that the number of faces.
type Entry = [u64; 3];

pub struct Faces {
    dtype: DType,
    shape: Shape,
}

/// The slots of each axis's hash table, a power of two.
fn slots(tile: &Shape) -> usize {
    (voxels(tile) / VOXELS_PER_SLOT).max(MIN_SLOTS).next_power_of_two()
}

impl Faces {
    pub fn new(labels: &ImageInfo) -> Self {
        Self { dtype: labels.dtype, shape: labels.shape }
    }

    fn with_halo(&self, tile: &Region) -> Region {
        grown(tile, [0; 3], [1; 3], &self.shape)
    }

    fn label_bytes(&self, tile: &Region) -> usize {
        self.with_halo(tile).voxels() * self.dtype.size()
    }

    fn max_entries(&self, tile: &Shape) -> usize {
        (self.partial_bytes(tile) - HEADER) / size_of::<Entry>()
    }

    fn count<K: Key>(&self, tile: &Region, labels: &[K], cancel: &Cancel) -> Result<Vec<Entry>> {
        let [.., depth, height, width] = self.with_halo(tile).shape;
        let [.., planes, rows, columns] = tile.shape;
        let mut counts = HashMap::<Entry, u64>::default();
        for nth in 0..volume_count(&tile.shape) * planes * rows {
            cancel.check()?;
            let volume = nth / (planes * rows);
            let z = nth / rows % planes;
            let y = nth % rows;
            let own = &labels[((volume * depth + z) * height + y) * width..];
            let lengths = [
                if z + 1 < depth { columns } else { 0 },
                if y + 1 < height { columns } else { 0 },
                columns.min(width - 1),
            ];
            for (axis, step) in [height * width, width, 1].into_iter().enumerate() {
                let Some(next) = own.get(step..step + lengths[axis]) else { continue };
                for_each_stretch(&own[..next.len()], next, |[a, b], length| {
                    let key = [a.min(b), a.max(b), (3 * volume + axis) as u64];
                    *counts.entry(key).or_default() += length;
                });
            }
        }
        Ok(counts.into_iter().map(|([a, b, place], count)| [a, b, count << 32 | place]).collect())
    }

    fn kernel(&self, entry: &'static str, limits: Limits) -> Kernel {
        Kernel::new(entry, &[include_str!("faces.cl")], limits.group_size)
            .define("LABEL", format_args!("u{}", 8 * self.dtype.size()))
            .define("BAND", BAND)
            .define("PROBES", PROBES)
    }
}

/// Gives `take` each stretch in which two rows have the same two different objects, and its length.
fn for_each_stretch<K: Key>(one: &[K], other: &[K], mut take: impl FnMut([u64; 2], u64)) {
    let zero = K::truncated(0);
    let mut pair = [zero; 2];
    let mut length = 0;
    for (one, other) in one.chunks(32).zip(other.chunks(32)) {
        #[expect(clippy::needless_bitwise_bool, reason = "without branches, it takes vectors")]
        let is_face = |(&a, &b): (&K, &K)| (a != b) & (a != zero) & (b != zero);
        if !one.iter().zip(other).fold(false, |any, each| any | is_face(each)) {
            continue;
        }
        for (&a, &b) in one.iter().zip(other).filter(|&each| is_face(each)) {
            if [a, b] != pair && length > 0 {
                take(pair.map(Into::into), std::mem::take(&mut length));
            }
            pair = [a, b];
            length += 1;
        }
    }
    if length > 0 {
        take(pair.map(Into::into), length);
    }
}

impl Tiled for Faces {
    fn describe(&self) -> String {
        "finding neighbours".into()
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.with_halo(&part.region).into()
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.iter().map(|_| 3 * slots(&extents.output) * size_of::<[u32; 2]>()).collect()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let tile = work.part.region;
        let labels = &work.inputs[0].data[..self.label_bytes(&tile)];
        let entries = with_key!(self.dtype.size(), K => self.count::<K>(&tile, elements(labels), work.cancel))?;
        let overflows = entries.len() > self.max_entries(&tile.shape);
        let header = [entries.len() as u32, overflows.into()];
        let body = if overflows { labels } else { bytemuck::cast_slice(&entries) };
        work.output[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        work.output[HEADER..][..body.len()].copy_from_slice(body);
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let tile = work.part.region.shape;
        let input = self.with_halo(&work.part.region).shape;
        let limits = work.stream.limits();
        let slots = slots(&tile);
        let buffers = [work.inputs[0].data, work.scratch[0], work.output].map(Arg::Buffer);
        work.stream.upload_table(work.output, &[0_u32; 2])?;
        let mut launch = |entry, threads: usize, cost, sizes: &[usize]| {
            let kernel = self.kernel(entry, limits);
            let sizes = [threads].into_iter().chain(sizes.iter().copied()).map(Arg::Size);
            let args: Vec<_> = buffers.into_iter().chain(sizes).collect();
            work.stream.launch(&kernel, kernel.groups_for(threads), cost, &args)
        };
        let layout = [&input[2..], &[slots]].concat();
        let threads = voxels(&tile) / tile[3] * tile[3].div_ceil(BAND);
        launch("clear_faces", 3 * slots, 1, &[])?;
        launch("count_faces", threads, BAND, &[&layout, &tile[2..]].concat())?;
        launch("list_faces", 3 * slots, 1, &[&layout[..], &[self.max_entries(&tile)]].concat())?;
        launch("copy_if_full", voxels(&input).div_ceil(BAND), 1, &[voxels(&input)])
    }
}

impl Summarizing for Faces {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        let labels = voxels(&grown_shape(tile, [1; 3], &self.shape));
        labels
            .saturating_mul(self.dtype.size())
            .saturating_add(HEADER + MIN_SLOTS * size_of::<Entry>())
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let [count, overflows]: [u32; 2] = bytemuck::pod_read_unaligned(&fetch(0..HEADER)?);
        let entries: Vec<Entry> = if overflows != 0 {
            let bytes = fetch(HEADER..HEADER + self.label_bytes(tile))?;
            let cancel = Cancel::of_this_thread();
            with_key!(self.dtype.size(), K => self.count::<K>(tile, &bytemuck::pod_collect_to_vec(&bytes), &cancel))?
        } else if count > 0 {
            bytemuck::pod_collect_to_vec(&fetch(
                HEADER..HEADER + count as usize * size_of::<Entry>(),
            )?)
        } else {
            Vec::new()
        };
        let volumes: Vec<_> = volumes::indices(tile, self.shape[1]).collect();
        let read = |[label, neighbor, halves]: Entry| {
            check_label(self.dtype, neighbor)?;
            let place = halves as u32 as usize;
            let mut faces = [0; 3];
            faces[place % 3] = halves >> 32;
            Ok(((volumes[place / 3], label), neighbor, faces))
        };
        let contacts = Contacts::by_object(entries.into_iter().map(read).collect::<Result<_>>()?);
        let mut list = records::empty();
        records::add_section(&mut list, contacts.into_iter());
        Ok(list)
    }

    fn collect_cost(&self, tile: &Shape) -> f64 {
        0.3 * voxels(tile) as f64
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        records::merge::<Contacts>(total, partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}
