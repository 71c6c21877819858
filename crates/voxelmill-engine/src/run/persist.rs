//! Computing an image now, for later runs to read.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use voxelmill_core::{ImageInfo, Region, Result, Source, StridedArray, ViewMut, host};
use voxelmill_device::allocation_size;

use super::monitor::Monitor;
use super::{Report, run, write};
use crate::contract::Placement;
use crate::device_memory::resident::Resident;
use crate::graph::persisted::{Persisted, evict_down_to};
use crate::graph::{Image, KeepLevel, Work, inputs_first};
use crate::plan::placement::MemoryLimits;
use crate::settings::Settings;
use crate::stages::Goal;
use crate::stages::sharing::replace;
use crate::storage::store::{Store, check_scratch_space};

/// An image also gets a copy on the host once its lineage has this many earlier results, or holds
/// on to this many times its own size beyond `FREE_LINEAGE_BYTES`.
const MAX_LINEAGE_RESULTS: usize = 16;
const MAX_LINEAGE_SIZES: usize = 4;
const FREE_LINEAGE_BYTES: usize = 64 << 20;
/// A lineage holds its own copy of an array up to this size, such as a ramp or a constant.
const MAX_COPIED_BYTES: usize = 256 << 10;

/// Whether a caller can afford to hold several images of this size in host memory.
pub fn can_persist_in_memory(info: &ImageInfo, settings: &Settings) -> bool {
    let memory = host::memory();
    let share = settings.host_memory.map_or(memory.total / 8, |cap| cap / 4);
    info.bytes() <= share.min(memory.available / 2)
}

/// Computes `image`, and gives an equal one that reads the result. It stays on the device while
/// there is room. None if no place down to `level` has room, and nothing is computed then.
pub fn persist(
    image: &Image,
    level: KeepLevel,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Option<(Image, Report)>> {
    let info = image.info();
    let in_memory = can_persist_in_memory(info, settings);
    match level {
        _ if in_memory => {}
        KeepLevel::Always => check_scratch_space(info.bytes())?,
        KeepLevel::OnDisk if check_scratch_space(info.bytes().saturating_mul(2)).is_ok() => {}
        _ => return Ok(None),
    }
    // Only an image that the host could take over goes on a device.
    let parked = if in_memory { compute_on_device(image, settings, monitor)? } else { None };
    let (persisted, report) = if let Some(parked) = parked {
        parked
    } else {
        let store = Arc::new(Store::new(info, in_memory)?);
        let report = write(&[(image.clone(), store.clone())], settings, monitor)?;
        (Persisted::on_host(store), report)
    };
    Ok(Some((image.corrections().fold(Image::source(persisted), Image::corrected), report)))
}

/// None if the device has no room, or fails.
fn compute_on_device(
    image: &Image,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<Option<(Arc<Persisted>, Report)>> {
    let Some(resident) = allocate(image.info(), settings) else { return Ok(None) };
    let goal = Goal::Park { image: image.clone(), resident: resident.clone() };
    let (_, mut report) = run(vec![goal], settings, monitor)?;
    if !resident.is_intact() {
        return Ok(None);
    }
    let lineage = lineage_of(image);
    let needs_backup = lineage.is_none();
    let persisted = Persisted::on_device(resident, lineage.unwrap_or_else(|| image.clone()));
    if needs_backup {
        let store = persisted.new_store()?;
        let download = [(Image::source(persisted.clone()), store.clone() as _)];
        report = write(&download, settings, monitor)?.followed_by(report);
        persisted.back_with(store);
    }
    Ok(Some((persisted, report)))
}

/// Persisted images take at most half of a device's budget, and each at most a quarter.
fn allocate(info: &ImageInfo, settings: &Settings) -> Option<Arc<Resident>> {
    let limits = MemoryLimits::new(settings);
    let (device, budget) = limits.resident_device(info, settings, usize::MAX)?;
    let share = limits.whole_device(&device) / 2;
    let bytes = allocation_size(info.bytes());
    if budget.gpu.is_none() || bytes > share / 2 {
        return None;
    }
    evict_down_to(Some(&device), share - bytes);
    Resident::lasting(info, &device, &budget).map(Arc::new)
}

/// A copy of a small array, which its owner cannot change.
fn copy_if_small(source: &dyn Source) -> Option<Image> {
    let info = source.info();
    if info.bytes() > MAX_COPIED_BYTES || !(source as &dyn Any).is::<StridedArray>() {
        return None;
    }
    let mut bytes = vec![0; info.bytes()];
    let view = ViewMut::dense(&mut bytes, info.shape, info.dtype.size());
    source.read(&Region::whole(info.shape), view).ok()?;
    Some(Image::of_values(info.clone(), bytes))
}

/// A graph that computes `image` from the host's copies alone. None if that would be too costly to
/// keep, or if `image` depends on something that its owner may change, such as a file.
fn lineage_of(image: &Image) -> Option<Image> {
    let mut substitutes = HashMap::new();
    for step in inputs_first(std::slice::from_ref(image), Image::id, Image::inputs) {
        if step.properties().placement == Placement::Callback {
            return None;
        } else if let Some(source) = step.as_source() {
            let kept = Persisted::behind(step).map(|persisted| persisted.lineage());
            let mut earlier = kept.or_else(|| copy_if_small(&**source))?;
            if earlier.info() != step.info() {
                earlier = earlier.with_info(step.info().clone()).ok()?;
            }
            substitutes.insert(step.id(), earlier);
        }
    }
    let mut lineage = image.clone();
    replace(std::iter::once(&mut lineage), substitutes).ok()?;
    let steps = inputs_first(std::slice::from_ref(&lineage), Image::id, Image::inputs);
    let results = steps.iter().filter(|step| matches!(step.work(), Work::Keep(KeepLevel::Always)));
    let sources = steps.iter().filter_map(|step| step.as_source());
    let held: usize = sources.map(|source| source.info().bytes()).sum();
    let is_short = results.count() < MAX_LINEAGE_RESULTS
        && held <= MAX_LINEAGE_SIZES * image.info().bytes() + FREE_LINEAGE_BYTES;
    // Storing each result keeps the halos of a replay from adding up.
    lineage.kept().ok().filter(|_| is_short)
}
