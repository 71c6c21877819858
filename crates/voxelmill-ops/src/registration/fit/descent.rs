//! Improving a first guess level by level, and checking the result.

use std::array::from_fn;
use std::sync::Arc;

use voxelmill_core::{DType, Error, Result};
use voxelmill_engine::Image;

use super::bending::Deformation;
use super::cells::{CellSums, Evidence, SUMS};
use super::details::{agreement, consensus};
use super::grain::{self, Verdict};
use super::information::Scores;
use super::pyramid::{Level, count};
use super::relaxing::Relaxing;
use super::{Fitting, global, start, volume};
use crate::common::linear::Affine;
use crate::common::volume::{Volume, correlation_area};
use crate::geometry::{Field, Outside, Warping};
use crate::params::Interpolation;
use crate::registration::transform::{Grid, Transform};
use crate::registration::{Metric, Model};
use crate::statistics::gathered::{assembled, sample};
use crate::statistics::query::Query;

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

pub struct Problem {
    pub fitting: Fitting,
    pub levels: Vec<Level>,
    /// The level at which the affine map starts. Those before it are only for a deformation.
    pub searched: usize,
    /// The level whose fine detail must confirm the result. It keeps its shading.
    pub checked: Level,
    pub grids: [Grid; 2],
    /// How the message for unrelated images starts, and how it ends.
    pub refusal: [String; 2],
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

impl Problem {
    /// Starts from `affine`, which was found in these `volumes` and their `details`.
    pub fn solve(
        self: &Arc<Self>,
        affine: Affine,
        volumes: [Volume; 2],
        details: Arc<[Volume; 2]>,
    ) -> Result<Query<Transform>> {
        self.compare(State {
            level: self.searched,
            round: 0,
            affine,
            deformation: None,
            relaxing: Relaxing::new(self.fitting.stiffness),
            unmatched: [0.0; 2],
            correlation: 0.0,
            volumes: Arc::new(volumes),
            details,
        })
    }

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
