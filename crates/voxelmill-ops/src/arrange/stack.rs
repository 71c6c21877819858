//! Joining images along an axis, which may be new.

use std::ops::Range;

use voxelmill_core::{Axis, Cover, Error, ImageInfo, Optics, Region, Result, View, ViewMut};
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Placement, Properties, Tiled};
use voxelmill_engine::{Image, StridedBox, copy_box};

use crate::convert::converted;
use crate::declare::{Call, Operation, operation};
use crate::matching::{
    check_spacing, geometries_agree, is_placeholder, is_same_name, match_channels, placeholder,
    spacings_agree,
};
use crate::params::Several;
use crate::pointwise::common_type;

/// Join images along a new or an existing axis.
#[operation(by_timepoint, by_hand, ignores_axis_names)]
pub struct Stack {
    /// The images that follow the first, in order.
    #[param(role = Alike)]
    pub images: Several<Image>,
    /// The axis to join along.
    pub axis: Axis,
}

impl Operation for Stack {
    fn build(&self, image: &Image, call: &Call<'_>) -> Result<Image> {
        let axis = self.axis;
        let others = &self.images.0;
        if others.iter().any(|(name, _)| name.is_some()) {
            return Err(Error::input("stack: images must be a list, since names have no order."));
        }
        let given = std::iter::once(image).chain(others.iter().map(|(_, image)| image)).cloned();
        let images = matched(call, given.collect(), axis)?;
        let info = joined(&images.iter().map(Image::info).collect::<Vec<_>>(), axis);
        let mut ranges = Vec::new();
        let mut end = 0;
        for image in &images {
            let start = end;
            end += image.info().shape[axis.index()];
            ranges.push(start..end);
        }
        let images =
            images.iter().map(|image| converted(image, info.dtype)).collect::<Result<Vec<_>>>()?;
        let stack = StackTiles { axis: axis.index(), ranges, element: info.dtype.size() };
        Image::tiled(stack, &images, info)
    }
}

/// The images with their channels in one order. Fails unless their shapes and spacings agree.
fn matched(call: &Call<'_>, mut images: Vec<Image>, axis: Axis) -> Result<Vec<Image>> {
    let name = |place: usize| format!("image {place}");
    let first = images[0].info().clone();
    // Each image is compared with the first one that has a spacing or a channel name, which need
    // not be the first image.
    let mut calibrated = [None; 5];
    let mut named: Option<usize> = None;
    for place in 0..images.len() {
        let info = images[place].info();
        if (0..5).any(|other| other != axis.index() && info.shape[other] != first.shape[other]) {
            let show =
                |info: &ImageInfo| format!("\"{}\" {:?}", info.axes, info.axes.pick(&info.shape));
            return Err(Error::input(format!(
                "stack: image {place} is {}, but the first is {}. They may differ only along {axis}; crop or pad them.",
                show(info),
                show(&first)
            )));
        }
        // A time-lapse may continue at another frame rate. The result then has no single time step.
        let compared = Axis::ALL.into_iter().filter(|&along| along != axis || axis != Axis::T);
        for along in compared.filter(|along| measures(info, *along) && !call.is_from_recipe()) {
            let earlier = *calibrated[along.index()].get_or_insert(place);
            let earlier = (&*name(earlier), images[earlier].info());
            check_spacing("stack", along, earlier, (&name(place), info))?;
        }
        if axis == Axis::C || info.channels.is_empty() {
            continue;
        }
        let earlier = *named.get_or_insert(place);
        let earlier_names = (&*name(earlier), images[earlier].info());
        images[place] = match_channels(call, earlier_names, (&name(place), &images[place]))?;
        if real_names(images[place].info()) > real_names(images[earlier].info()) {
            named = Some(place);
        }
    }
    Ok(images)
}

/// Whether the image has a spacing along `axis`, and more than one voxel along it.
fn measures(info: &ImageInfo, axis: Axis) -> bool {
    info.spacing[axis.index()].is_some() && info.shape[axis.index()] > 1
}

fn real_names(info: &ImageInfo) -> usize {
    info.channels.iter().filter(|name| !is_placeholder(name)).count()
}

/// The result's metadata. It keeps only the values that no part contradicts.
fn joined(parts: &[&ImageInfo], axis: Axis) -> ImageInfo {
    let first = parts[0];
    let mut info = ImageInfo { axes: first.axes.with(axis), ..first.clone() };
    for part in &parts[1..] {
        info.shape[axis.index()] += part.shape[axis.index()];
        info.dtype = common_type(info.dtype, part.dtype);
        info.is_labels &= part.is_labels;
        let is_contradicted = info.optics.or(part.optics) != part.optics.or(info.optics);
        info.optics = if is_contradicted { Optics::default() } else { info.optics };
        info.join_coverage(part, axis);
        info.geometry = (info.geometry)
            .filter(|&own| part.geometry.is_some_and(|other| geometries_agree(own, other)));
    }
    for along in info.axes.iter() {
        let index = along.index();
        let is_measured = parts.iter().any(|part| measures(part, along));
        let telling = parts.iter().filter(|part| !is_measured || measures(part, along));
        let mut stated = telling.filter_map(|part| part.spacing[index]);
        let spacing = stated.next();
        info.spacing[index] =
            spacing.filter(|&one| stated.all(|other| spacings_agree(along, one, other)));
        if info.spacing[index].is_none() {
            (info.origin[index], info.inset[index]) = (0.0, 0.0);
        }
    }
    if axis == Axis::C {
        list_channels(&mut info, parts);
    } else {
        share_channels(&mut info, parts);
    }
    info
}

/// Gives `info` the channels of all parts, in order. An unnamed channel does not make the others
/// lose their names.
fn list_channels(info: &mut ImageInfo, parts: &[&ImageInfo]) {
    let channels = || {
        parts.iter().flat_map(|part| (0..part.shape[Axis::C.index()]).map(move |at| (*part, at)))
    };
    if parts.iter().any(|part| !part.channels.is_empty()) {
        let name = |(place, (part, at)): (usize, (&ImageInfo, usize))| {
            part.channels.get(at).cloned().unwrap_or_else(|| placeholder(place))
        };
        info.channels = channels().enumerate().map(name).collect();
    }
    if parts.iter().any(|part| !part.light.is_empty()) {
        let light = |(part, at): (&ImageInfo, usize)| part.light.get(at).copied();
        info.light = channels().map(|channel| light(channel).unwrap_or_default()).collect();
    }
}

/// Gives `info` the channel names and wavelengths that the parts have in common. If the names
/// disagree, as with DAPI in one part and GFP in another, the result has no names or wavelengths.
fn share_channels(info: &mut ImageInfo, parts: &[&ImageInfo]) {
    let best = parts.iter().rev().max_by_key(|part| (real_names(part), part.channels.len()));
    let Some(best) = best else { return };
    let contradicts = |part: &&ImageInfo| {
        let mut pairs = part.channels.iter().zip(&best.channels);
        pairs.any(|(one, other)| !is_same_name(one, other) && !is_placeholder(one))
    };
    if parts.iter().any(contradicts) {
        info.channels.clear();
        info.light.clear();
    } else {
        info.channels.clone_from(&best.channels);
        info.light.clone_from(&best.light);
    }
}

struct StackTiles {
    axis: usize,
    /// Where each input lies along the axis.
    ranges: Vec<Range<usize>>,
    element: usize,
}

impl StackTiles {
    /// The part of `region` that an input fills.
    fn share(&self, input: usize, region: &Region) -> Option<Region> {
        region.with_range(self.axis, self.ranges[input].clone()).intersect(region)
    }

    /// Each input that overlaps the part, with the position of the overlap.
    fn shares<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = (usize, Region)> + 'a {
        let place =
            |input| Some((input, self.share(input, &part.region)?.relative_to(&part.region.start)));
        (0..self.ranges.len()).filter_map(place)
    }
}

impl Tiled for StackTiles {
    fn describe(&self) -> String {
        "stacking".into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.share(input, &part.region).map_or_else(Cover::default, |mut share| {
            share.start[self.axis] -= self.ranges[input].start;
            share.into()
        })
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        0.3 * voxelmill_core::voxels(&extents.output) as f64
    }

    fn properties(&self) -> Properties {
        Properties {
            is_identity: self.ranges.len() == 1,
            ..Properties::placed(Placement::WithItsData)
        }
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let mut to = ViewMut::dense(work.output, work.part.region.shape, self.element);
        for (input, share) in self.shares(work.part) {
            to.window(&share).copy_from(View::dense(
                work.inputs[input].data,
                share.shape,
                self.element,
            ));
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let mut to = StridedBox::dense(work.output, &work.part.region.shape);
        for (input, share) in self.shares(work.part) {
            to.start = share.start[self.axis] as i64 * to.strides[self.axis];
            let from = StridedBox::dense(work.inputs[input].data, &share.shape);
            copy_box(work.stream, from, to, share.shape, self.element)?;
        }
        Ok(())
    }
}
