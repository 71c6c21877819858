//! Finding a transform, from coarse voxels to fine ones. Each step is one pass of a single run: the
//! moving image is warped, cells compare it with the fixed one, and the host fits the model to them.

mod bending;
mod cells;
mod details;
mod global;
mod grain;
mod information;
mod pyramid;
mod relaxing;
mod shading;
mod start;

use std::array::from_fn;
use std::sync::Arc;

use voxelmill_core::{Axis, DType, Error, ImageInfo, Result};
use voxelmill_engine::Image;

use self::bending::Deformation;
use self::cells::{CellSums, Evidence, SUMS};
use self::details::{agreement, consensus, details};
use self::grain::Verdict;
use self::information::Scores;
use self::pyramid::{Level, count};
use self::relaxing::Relaxing;
use super::transform::{Grid, Transform};
use super::{Metric, Model};
use crate::common::linear::{Affine, Point};
use crate::common::volume::{Volume, correlation_area};
use crate::convert::converted;
use crate::fill::filled;
use crate::filter::{without_dead_pixels, without_hot_pixels};
use crate::geometry::{Field, Outside, Warping};
use crate::params::Interpolation;
use crate::slice::relabel;
use crate::spectra::planes::mean_along;
use crate::statistics::gathered::{assembled, sample};
use crate::statistics::query::Query;

const MIN_SIDE: usize = 16;
/// The most pairs of values that mutual information is estimated from.
const MAX_PAIRS: usize = 1 << 18;
/// At some level the images must have this correlation, by this many standard errors.
const RELATED: [f64; 2] = [0.5, 9.0];
/// The correlation that the coarsest details must reach. Among all turns, chance finds a higher one.
const AGREEMENT: f64 = 0.25;
const TURNED_AGREEMENT: f64 = 0.55;
/// The mean correlation that patches with structure must reach, unless the specimen may deform.
const CONSENSUS: f64 = 0.4;
/// A level with more voxels gets few steps, and is not repeated to choose a stiffness.
const LARGE: usize = 1 << 22;
/// Fine detail is compared at the finest level that has at most this many voxels.
const MAX_CHECKED: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct Fitting {
    pub model: Model,
    pub metric: Metric,
    /// By default it is chosen.
    pub stiffness: Option<f64>,
}

struct Problem {
    fitting: Fitting,
    levels: Vec<Level>,
    /// The level at which the affine map starts. Those before it are only for a deformation.
    searched: usize,
    /// The level whose fine detail must confirm the result. It keeps its shading.
    checked: Level,
    grids: [Grid; 2],
    /// How the message for unrelated images starts, and how it ends.
    refusal: [String; 2],
}

#[derive(Clone)]
struct State {
    level: usize,
    round: usize,
    /// From the fixed image's voxels to the moving one's.
    affine: Affine,
    deformation: Option<Deformation>,
    relaxing: Relaxing<Box<State>>,
    /// The share of the structure that the deformation left unmatched at the last two levels.
    unmatched: [f64; 2],
    /// The best correlation that stood out from noise.
    correlation: f64,
    /// Of the level that is searched.
    volumes: Arc<[Volume; 2]>,
    details: Arc<[Volume; 2]>,
}

/// One float volume, with NaN for no data.
fn grey(image: &Image) -> Result<Image> {
    let image = mean_along(image, Axis::C)?;
    let has_gaps = image.info().coverage.is_some();
    let image =
        if has_gaps { filled(&converted(&image, DType::F32)?, f64::NAN.into())? } else { image };
    let info = image.info();
    let image = relabel(&image, ImageInfo::new(info.axes, info.shape, info.dtype))?;
    if info.dtype == DType::Bool {
        return Ok(image);
    }
    without_dead_pixels(&without_hot_pixels(&image)?)
}

/// From a sample of all of its voxels.
fn volume(bytes: &[u8], shape: [usize; 3]) -> Result<Volume> {
    let [z, y, x] = shape;
    Ok(Volume { shape, values: assembled(bytes, [1, 1, z, y, x], 1)? })
}

/// The sizes of both images' voxels. One that states none has the other's.
fn voxel_sizes(grids: &[Grid; 2]) -> [Point; 2] {
    [0, 1].map(|side| {
        let stated = |axis: usize| {
            [side, 1 - side].map(|of| grids[of].spacing[axis]).into_iter().find(|&size| size > 0.0)
        };
        from_fn(|axis| stated(axis).or(stated(2)).unwrap_or(1.0))
    })
}

impl Fitting {
    /// Both images have one timepoint. `refusal` is what to say before and after the cause if they are unrelated.
    pub fn fit(
        self,
        moving: &Image,
        fixed: &Image,
        refusal: [String; 2],
    ) -> Result<Query<Transform>> {
        let grids = [fixed, moving].map(|image| Grid::of(image.info()));
        let shapes = grids.map(|grid| grid.shape());
        let problem = if [fixed, moving].iter().any(|image| image.info().bytes() == 0)
            || shapes.iter().any(|shape| shape[1].min(shape[2]) < MIN_SIDE)
        {
            format!("each needs at least {MIN_SIDE} pixels along y and x. Use a larger crop")
        } else if (shapes[0][0] > 1) != (shapes[1][0] > 1) {
            "one is a stack and the other a plane. Project the stack, or take one of its planes"
                .into()
        } else if [fixed, moving].iter().any(|image| image.info().is_labels) {
            "labels have no intensities to compare. Register their images, and warp the labels"
                .into()
        } else {
            String::new()
        };
        let sizes = voxel_sizes(&grids);
        let ratio = |axis: usize| {
            (sizes[0][axis] * shapes[0][axis] as f64 / sizes[1][axis] / shapes[1][axis] as f64)
                .log2()
                .abs()
        };
        if !problem.is_empty() {
            return Err(Error::input(format!("{}: {problem}.", refusal[0])));
        } else if (0..3).any(|axis| shapes[0][axis] > 1 && ratio(axis) > 7.0) {
            return Err(Error::input(format!(
                "{}: one is over a hundred times as long as the other. Check their spacings, or crop the larger.",
                refusal[0]
            )));
        }
        let images = [(grey(fixed)?, sizes[0]), (grey(moving)?, sizes[1])];
        let [coarser, levels] = pyramid::levels(images, self.model == Model::Deformable)?;
        // One voxel of each other level is asked for too, so that a plan has room for them all.
        let both = levels
            .iter()
            .chain(&coarser)
            .flat_map(|level| [&level.fixed, &level.moving])
            .enumerate();
        let coarsest = both.map(|(nth, binned)| {
            sample(&binned.image, if nth < 2 { [1; 3] } else { binned.shape })
        });
        let coarsest = coarsest.collect::<Result<_>>()?;
        Ok(Query::ask(coarsest, move |found| {
            let level = &levels[0];
            let volumes =
                [volume(found[0], level.fixed.shape)?, volume(found[1], level.moving.shape)?];
            let is_multimodal = self.metric != Metric::Correlation;
            let parts = volumes.clone().map(shading::without_trend);
            let details = Arc::new(
                parts
                    .each_ref()
                    .map(|(flat, _)| details(flat.clone(), level.active, is_multimodal)),
            );
            let start = start::best(level, &details, self.model != Model::Translation)?;
            let mut affine =
                level.fixed.to_image().inverse().then(&start).then(&level.moving.to_image());
            if !level.active[0] {
                // The stacks are too thin here to tell, so their middles are taken to meet.
                let [fixed, moving] = shapes.map(|shape| (shape[0] - 1) as f64 / 2.0);
                let stretch = if shapes[0][0] > 1 { sizes[0][0] / sizes[1][0] } else { 1.0 };
                (affine.matrix[0], affine.offset[0]) =
                    ([stretch, 0.0, 0.0], moving - stretch * fixed);
            }
            let checked = levels.iter().rfind(|level| count(level.fixed.shape) <= MAX_CHECKED);
            let checked = checked.unwrap_or(level).clone();
            let levels = if is_multimodal {
                levels.clone()
            } else {
                shading::levelled(&levels, &volumes, parts, &level.between_voxels(&affine))?
            };
            let searched = coarser.len();
            let levels = [coarser.clone(), levels].concat();
            let problem = Problem {
                fitting: self,
                levels,
                searched,
                checked,
                grids,
                refusal: refusal.clone(),
            };
            Arc::new(problem).compare(State {
                level: searched,
                round: 0,
                affine,
                deformation: None,
                relaxing: Relaxing::new(self.stiffness),
                unmatched: [0.0; 2],
                correlation: 0.0,
                volumes: Arc::new(volumes),
                details,
            })
        }))
    }
}

impl Problem {
    /// The moving image of `level`, on the fixed one's grid.
    fn warped(&self, state: &State, level: &Level) -> Result<Image> {
        let to_image = level.fixed.to_image();
        let from_image = state.affine.then(&level.moving.to_image().inverse());
        let mut affine = to_image.then(&from_image);
        let mut field = state.deformation.as_ref().map(|deformation| {
            let field = deformation.field(&self.levels[state.level]);
            let step = from_fn(|axis| field.step[axis] / level.fixed.bins[axis] as f64);
            Field { start: to_image.inverse().map(field.start), step, ..field }
                .through_matrix(&from_image)
        });
        if level.moving.shape[0] == 1 {
            (affine.matrix[0], affine.offset[0]) = ([0.0; 3], 0.0);
            field.iter_mut().flat_map(|field| &mut field.values).for_each(|by| by[0] = 0.0);
        }
        let margin = level.moving.shape.map(|length| if length < 8 { 0.5 } else { 0.0 });
        let outside = Some(Outside { value: f64::NAN, margin });
        Warping { affine, field: field.map(Arc::new), shape: level.fixed.shape, outside }.apply(
            "registration",
            &level.moving.image,
            Interpolation::Linear,
            DType::F32,
        )
    }

    fn compare(self: &Arc<Self>, state: State) -> Result<Query<Transform>> {
        let level = &self.levels[state.level];
        let warped = self.warped(&state, level)?;
        if self.fitting.metric == Metric::Correlation {
            return Ok(self.sum_cells(state, warped, None));
        }
        let shape = level.fixed.shape;
        let step = (1..count(shape))
            .find(|&step| count(shape.map(|length| length.div_ceil(step))) <= MAX_PAIRS)
            .unwrap_or(1);
        let samples = vec![sample(&level.fixed.image, [step; 3])?, sample(&warped, [step; 3])?];
        let (shape, this) = (samples[0].shape, self.clone());
        Ok(Query::ask(samples, move |found| {
            let scores =
                Scores::of(&assembled(found[0], shape, 1)?, &assembled(found[1], shape, 1)?);
            Ok(this.sum_cells(state.clone(), warped.clone(), Some(Arc::new(scores))))
        }))
    }

    fn sum_cells(
        self: &Arc<Self>,
        state: State,
        warped: Image,
        scores: Option<Arc<Scores>>,
    ) -> Query<Transform> {
        let level = &self.levels[state.level];
        let correlation = scores.as_ref().map(|scores| scores.correlation);
        let sums =
            CellSums { shape: level.fixed.shape, side: level.side, active: level.active, scores };
        let sums = sums.of(level.fixed.image.clone(), warped);
        let (shape, area, this) = (sums.shape, correlation_area(level.active), self.clone());
        Query::ask(vec![sums], move |found| {
            let mut evidence =
                Evidence::of(assembled(found[0], shape, SUMS)?, correlation.is_some(), area);
            evidence.correlation = correlation.unwrap_or(evidence.correlation);
            this.improve(state.clone(), &evidence, area)
        })
    }

    fn improve(
        self: &Arc<Self>,
        mut state: State,
        evidence: &Evidence,
        area: f64,
    ) -> Result<Query<Transform>> {
        let level = &self.levels[state.level];
        let is_last = state.level + 1 == self.levels.len();
        // A deformation can make anything match at its own level, so it is judged on finer detail.
        let errors = evidence.correlation.min(0.999).atanh() * (evidence.voxels / area).sqrt();
        let is_unfitted = state.level > self.searched && state.round == 0;
        if errors > RELATED[1] && (state.deformation.is_none() || is_unfitted) {
            state.correlation = state.correlation.max(evidence.correlation);
        }
        state.round += 1;
        let is_large = count(level.fixed.shape) > LARGE;
        let has_settled = if let Some(deformation) = &mut state.deformation {
            let moved;
            // The same bend is twice as many voxels at each coarser level.
            let doublings = (self.searched + 1).saturating_sub(state.level) * usize::from(!is_last);
            let stiffness = state.relaxing.stiffness / 4_f64.powi(doublings as i32);
            (*deformation, moved) = deformation.step(level, &evidence.cells, stiffness);
            moved < if is_last { 0.01 } else { 0.03 }
                || state.round >= if is_large { 3 } else { 10 }
        } else {
            let is_early = state.level == self.searched
                && state.round <= 3
                && self.fitting.model != Model::Translation;
            let model = if is_early { Model::Rigid } else { self.fitting.model };
            let (step, moved) =
                global::step(model, level, &evidence.cells).unwrap_or((Affine::IDENTITY, 0.0));
            let to_image = level.fixed.to_image();
            state.affine = to_image.inverse().then(&step).then(&to_image).then(&state.affine);
            let enough = if is_last { 0.004 / level.fixed.bins[2] as f64 } else { 0.03 };
            !is_early && moved < enough || state.round >= if is_large { 8 } else { 30 }
        };
        if !has_settled {
            return self.compare(state);
        }
        state.round = 0;
        let Some(deformation) = &state.deformation else {
            return match self.fitting.model {
                Model::Deformable => self.deform(state),
                _ => self.descend(state),
            };
        };
        let mismatch = evidence.mismatch();
        let is_strained = deformation.bend(level).powi(2) * state.relaxing.stiffness > 1.0;
        state.unmatched = [state.unmatched[1], mismatch.unmatched.unwrap_or(0.0)];
        let next = self.levels.get(state.level + 1);
        if !state.relaxing.is_chosen && next.is_none_or(|next| count(next.fixed.shape) > LARGE) {
            let attempt = state.clone();
            let Some(best) = state.relaxing.judge(Box::new(attempt), mismatch, is_strained) else {
                return self.deform(state);
            };
            state = State { relaxing: state.relaxing, ..*best };
        }
        self.descend(state)
    }

    /// Starts a deformation at the coarsest level.
    fn deform(self: &Arc<Self>, state: State) -> Result<Query<Transform>> {
        let deformation = Some(Deformation::new(&self.levels[0], None));
        // An image with a single level is judged by that alone.
        self.compare(State { level: 0, deformation, unmatched: [1.0; 2], ..state })
    }

    /// Goes on from a level that has settled.
    fn descend(self: &Arc<Self>, mut state: State) -> Result<Query<Transform>> {
        let level = &self.levels[state.level];
        let field = state.deformation.as_ref().map(|deformation| deformation.field(level));
        let Some(next) = self.levels.get(state.level + 1) else {
            return self.finish(state, field);
        };
        state.level += 1;
        state.deformation = field.map(|field| Deformation::new(next, Some(&field)));
        self.compare(state)
    }

    fn unrelated(&self) -> Error {
        let [start, remedy] = &self.refusal;
        Error::input(format!(
            "{start}: they share no structure that stands out from chance. {remedy}"
        ))
    }

    /// Checks the result.
    fn finish(self: &Arc<Self>, state: State, field: Option<Field>) -> Result<Query<Transform>> {
        let [fixed, moving] = self.grids;
        let State { affine, correlation, .. } = state;
        let transform =
            Transform { fixed, moving, affine, field: field.map(Arc::new), correlation };
        if correlation < RELATED[0] || !transform.is_valid() || transform.smallest_jacobian() <= 0.0
        {
            return Err(self.unrelated());
        }
        let images = [&self.checked.fixed.image, &self.warped(&state, &self.checked)?];
        let samples = images.into_iter().map(|image| sample(image, [1; 3]));
        let this = self.clone();
        Ok(Query::ask(samples.collect::<Result<_>>()?, move |found| {
            let shape = this.checked.fixed.shape;
            let volumes = [volume(found[0], shape)?, volume(found[1], shape)?];
            let verdict = grain::verdict(volumes, this.fitting);
            if verdict == Verdict::Refuted {
                Err(this.unrelated())
            } else if let Some(complaint) = state.relaxing.complaint(state.unmatched) {
                Err(Error::input(format!("{}: {complaint}.", this.refusal[0])))
            } else if verdict == Verdict::Certain || this.agrees_coarsely(&state) {
                Ok(Query::Answered(transform.clone()))
            } else {
                Err(this.unrelated())
            }
        }))
    }

    /// Whether the level that is searched matches through the affine map.
    fn agrees_coarsely(&self, state: &State) -> bool {
        let level = &self.levels[self.searched];
        let coarse = level.between_voxels(&state.affine);
        let is_multimodal = self.fitting.metric != Metric::Correlation;
        let turn = state.affine.matrix[1][2].atan2(state.affine.matrix[2][2]);
        let is_turned = turn.abs() > start::MAX_TILT && !is_multimodal;
        let needed = if is_turned { TURNED_AGREEMENT } else { AGREEMENT };
        let needed_consensus = if state.deformation.is_some() { AGREEMENT } else { CONSENSUS };
        // Two modalities may each have structure of their own.
        let is_contradicted =
            !is_multimodal && consensus(&state.volumes, level.active, &coarse) < needed_consensus;
        !is_contradicted && agreement(&state.details, &coarse) >= needed
    }
}
