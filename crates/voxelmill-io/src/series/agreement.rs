//! What the files of a series agree on, and where they contradict each other.

use voxelmill_core::{Axis, ImageInfo, Optics, comparable_channels};

/// Compares each file with the first that stated the same fact.
pub struct Agreement {
    /// What every file so far states.
    pub common: ImageInfo,
    /// The first spacing of each axis, and the name of the file that stated it.
    spacings: [Option<(f64, String)>; 5],
    /// The first channel names, and the name of the file that stated them.
    stains: Option<(Vec<String>, String)>,
    /// The first contradiction on each axis.
    pub conflicts: [Option<String>; 5],
    /// A message that names two single-channel files with different channel names.
    pub unlike_stains: Option<String>,
    /// Whether some file has a stage position that shows another field of view than the first.
    pub has_other_field: bool,
}

impl Agreement {
    pub fn new(first: &ImageInfo) -> Self {
        Self {
            common: first.clone(),
            spacings: Default::default(),
            stains: None,
            conflicts: Default::default(),
            unlike_stains: None,
            has_other_field: false,
        }
    }

    pub fn add_calibration(&mut self, name: &str, file: &ImageInfo, stacked_along: Axis) {
        for axis in Axis::ALL {
            let index = axis.index();
            let Some(spacing) = file.spacing[index] else {
                self.common.spacing[index] = None;
                continue;
            };
            let (first, owner) = self.spacings[index].get_or_insert_with(|| (spacing, name.into()));
            // A time step is often the mean of measured intervals.
            let (tolerance, unit) = if axis == Axis::T { (0.05, "s") } else { (0.01, "µm") };
            if (spacing - *first).abs() > tolerance * *first {
                self.common.spacing[index] = None;
                if file.shape[index] > 1 {
                    self.conflicts[index].get_or_insert_with(|| {
                        format!(
                            "{owner} has a spacing of {} {unit} along {axis}, and {name} of {} {unit}",
                            *first as f32, spacing as f32
                        )
                    });
                }
            }
            let shift = (file.origin[index] - self.common.origin[index]).abs();
            self.has_other_field |=
                axis >= Axis::Y && shift > 0.5 * spacing * file.shape[index] as f64;
        }
        self.common.geometry.take_if(|geometry| Some(*geometry) != file.geometry);
        self.common.join_coverage(file, stacked_along);
        self.common.is_labels &= file.is_labels;
        let (known, own) = (self.common.optics, file.optics);
        self.common.optics = if known.or(own) == own.or(known) { known } else { Optics::default() };
    }

    /// Pairs the file's channels with the earlier files' by name. Gives the file's index for each
    /// channel of the series, if its order is another. The error says why they cannot be paired.
    pub fn add_channels(
        &mut self,
        name: &str,
        file: &ImageInfo,
    ) -> Result<Option<Vec<usize>>, String> {
        let mut order = None;
        if are_stains(&file.channels) {
            let (stains, owner) =
                self.stains.get_or_insert_with(|| (file.channels.clone(), name.into()));
            let wanted = comparable_channels(stains);
            let found = comparable_channels(&file.channels);
            if wanted != found {
                let problem = || {
                    format!("{name} has the channels {:?}, and {owner} {stains:?}", file.channels)
                };
                if stains.len() == 1 {
                    self.unlike_stains.get_or_insert_with(problem);
                } else {
                    order = Some(places_of(&wanted, &found).ok_or_else(problem)?);
                }
            }
        }
        if self.common.channels != in_order(&file.channels, order.as_deref()) {
            self.common.channels.clear();
        }
        if self.common.light != in_order(&file.light, order.as_deref()) {
            self.common.light.clear();
        }
        Ok(order)
    }
}

/// Bio-Formats labels a plane with its indices, such as `c:1/2 t:7/90`, which names no stain.
fn are_stains(channels: &[String]) -> bool {
    channels.first().is_some_and(|name| !name.starts_with("c:1/"))
}

/// Where each of `wanted` stands in `found`, if the two hold the same distinct names.
fn places_of(wanted: &[String], found: &[String]) -> Option<Vec<usize>> {
    let place = |name| found.iter().position(|other| other == name);
    let places: Vec<_> = wanted.iter().map(place).collect::<Option<_>>()?;
    (0..found.len()).all(|index| places.contains(&index)).then_some(places)
}

fn in_order<T: Clone>(values: &[T], order: Option<&[usize]>) -> Vec<T> {
    match order {
        Some(order) => order.iter().filter_map(|&index| values.get(index).cloned()).collect(),
        None => values.to_vec(),
    }
}
