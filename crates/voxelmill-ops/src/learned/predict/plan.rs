//! Choosing a network's windows for an image.

use std::array::from_fn;
use std::collections::HashMap;
use std::sync::Mutex;

use voxelmill_core::host::{PerProcess, lock};
use voxelmill_core::{Axis, Error, ErrorKind, ImageInfo, Result};

use super::lattice::Lattice;
use super::network::Network;
use super::probe::{Field, Shapes, Trial};
use crate::declare::Call;
use crate::learned::{C, Z};
use crate::params::{Sizes, Unit};

/// The usual length of a window, for a plane and for a volume.
const USUAL_WINDOW: [usize; 2] = [512, 128];
const MAX_WINDOW_VOXELS: usize = 1 << 28;
/// An image that is one window is padded to the first multiple of these that the network takes.
const MULTIPLES: [usize; 5] = [1, 8, 16, 32, 64];

/// The fields that were found for model files, by their stamp and the window.
type Known = HashMap<(String, Vec<usize>), Option<Field>>;
static KNOWN: PerProcess<Mutex<Known>> = PerProcess::new(Mutex::default);

pub struct Request<'a> {
    pub network: &'a dyn Network,
    /// Changes whenever the network does, if that can be told.
    pub stamp: Option<String>,
    pub window: Option<&'a Sizes>,
    pub overlap: Option<&'a Sizes>,
    pub as_cellpose: bool,
}

/// Lengths along z, y and x, which are zero where none is given.
fn lengths(
    sizes: Option<&Sizes>,
    info: &ImageInfo,
    call: &Call<'_>,
    name: &str,
) -> Result<[usize; 3]> {
    let given = sizes.map(|sizes| sizes.in_voxels(Unit::Pixels, info, call.blame(name)));
    let given = given.transpose()?.unwrap_or_default();
    if given[0] > 0 {
        return Err(call.refuse(name, "along z, y and x"));
    }
    Ok(from_fn(|axis| given[Z + axis]))
}

impl Request<'_> {
    /// How many spatial axes the network takes. It fails if the image does not suit it.
    fn dimensions(&self, info: &ImageInfo, call: &Call<'_>) -> Result<usize> {
        let name = self.network.name();
        let accepts = self.network.accepts();
        let usual = crate::learned::dimensions(info, call)?;
        let dimensions = if accepts.lengths.is_empty() { usual } else { accepts.lengths.len() };
        if dimensions == 3 && !info.axes.contains(Axis::Z) {
            return Err(Error::input(format!(
                "predict: {name} takes volumes, but the image's axes are \"{}\". Give a stack, or correct the axes.",
                info.axes
            )));
        }
        match accepts.channels.filter(|&channels| channels != info.shape[C]) {
            None => Ok(dimensions),
            Some(channels) => Err(Error::input(format!(
                "predict: {name} takes {channels} along the axis c, but the image has {}, with the axes \"{}\". Select or stack the channels that it was trained on, or correct the axes.",
                info.shape[C], info.axes
            ))),
        }
    }

    /// The window's lengths that the network or the caller states.
    fn stated(
        &self,
        dimensions: usize,
        info: &ImageInfo,
        call: &Call<'_>,
    ) -> Result<[Option<usize>; 3]> {
        let mut stated = lengths(self.window, info, call, "window")?
            .map(|length| (length > 0).then_some(length));
        for (own, &fixed) in
            stated[3 - dimensions..].iter_mut().zip(&self.network.accepts().lengths)
        {
            if let Some(fixed) = fixed
                && own.replace(fixed).is_some_and(|given| given != fixed)
            {
                return Err(
                    call.refuse("window", &format!("left out, since the model takes only {fixed}"))
                );
            }
        }
        if dimensions == 2 {
            stated[0] = Some(1);
        }
        Ok(stated)
    }

    fn field(&self, trial: &Trial<'_>) -> Result<Option<Field>> {
        let Some(stamp) = &self.stamp else { return trial.field() };
        let key = (stamp.clone(), trial.shapes.input());
        if let Some(&known) = lock(KNOWN.get()).get(&key) {
            return Ok(known);
        }
        let field = trial.field()?;
        lock(KNOWN.get()).insert(key, field);
        Ok(field)
    }

    pub fn plan(&self, info: &ImageInfo, call: &Call<'_>) -> Result<(Shapes, [Lattice; 3])> {
        let dimensions = self.dimensions(info, call)?;
        let stated = self.stated(dimensions, info, call)?;
        let image: [usize; 3] = from_fn(|axis| info.shape[Z + axis]);
        let usual = stated.map(|length| length.unwrap_or(USUAL_WINDOW[dimensions - 2]));
        let trial = |window: [usize; 3]| {
            if window.iter().fold(1, |all: usize, &length| all.saturating_mul(length))
                > MAX_WINDOW_VOXELS
            {
                return Err(call.refuse("window", &format!("at most {MAX_WINDOW_VOXELS} voxels")));
            }
            Trial::run(self.network, dimensions, info.shape[C], window)
        };
        let is_seen = |axis: usize| axis >= 3 - dimensions;
        let planes = || Lattice::exact(image[0], 1, 1, 1, 0);
        if self.as_cellpose {
            let along = |axis: usize| Lattice::of_cellpose(image[axis], usual[axis]);
            return Ok((trial(usual)?.shapes, [planes(), along(1), along(2)]));
        }

        // Along an axis that needs only one window, that is as short as the network allows.
        let fitted = || {
            let mut outcome = Err(Error::internal("no window was tried"));
            let mut tried = [0; 3];
            for multiple in MULTIPLES {
                let window = from_fn(|axis| {
                    stated[axis].unwrap_or(usual[axis].min(image[axis].next_multiple_of(multiple)))
                });
                if window != std::mem::replace(&mut tried, window) {
                    outcome = trial(window);
                }
                if !matches!(&outcome, Err(error) if error.kind() == ErrorKind::Input) {
                    break;
                }
            }
            outcome
        };
        let is_one_window = (0..3).all(|axis| !is_seen(axis) || image[axis] <= usual[axis]);
        let probed =
            (!is_one_window && self.overlap.is_none()).then(|| trial(usual)).transpose()?;
        if let Some(probed) = &probed
            && let Some(Field { stride, halo }) = self.field(probed)?
        {
            let window: [usize; 3] = from_fn(|axis| {
                let roomy = usual[axis].max(4 * halo[axis]);
                stated[axis].unwrap_or(roomy.min(image[axis].next_multiple_of(stride[axis])))
            });
            if (0..3).all(|axis| image[axis] <= window[axis] || window[axis] > 2 * halo[axis]) {
                let shapes = if window == usual { probed.shapes } else { trial(window)?.shapes };
                let along = |axis: usize| {
                    Lattice::exact(
                        image[axis],
                        window[axis],
                        shapes.grid[axis],
                        stride[axis],
                        halo[axis],
                    )
                };
                return Ok((shapes, from_fn(along)));
            }
        }

        let shapes = fitted()?.shapes;
        let overlap = match self.overlap {
            Some(_) => lengths(self.overlap, info, call, "overlap")?,
            None => shapes.window.map(|length| length / 4),
        };
        let is_cut = |axis: usize| is_seen(axis) && image[axis] > shapes.window[axis];
        if (0..3).any(|axis| is_cut(axis) && overlap[axis] >= shapes.window[axis]) {
            return Err(call
                .refuse("overlap", &format!("less than the window, {:?}", &shapes.input()[1..])));
        }
        let along = |axis: usize| {
            let overlap = if is_cut(axis) { overlap[axis] } else { 0 };
            Lattice::blended(image[axis], shapes.window[axis], shapes.grid[axis], overlap)
        };
        Ok((shapes, from_fn(along)))
    }
}
