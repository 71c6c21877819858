//! Choosing how many frames to average, and measuring the drift.
//!
//! Long blocks give the most precise curve of a slow drift, but blur a jump or jitter. So the steps
//! between the shortest blocks that can be registered are checked against that curve, and those
//! blocks are used instead if one of them departs from it.

use voxelmill_core::{Error, Notice, NoticeKind, Result};
use voxelmill_engine::{Image, Summary};

use super::blocks::Blocks;
use super::pairs::{Link, Pairs, Reference};
use super::track::Track;
use super::view;
use crate::common::linear::{quantile, spread};
use crate::spectra::planes;
use crate::statistics::query::Query;

/// The uncertainty, in pixels, at which the user is warned.
const WARNING_UNCERTAINTY: f64 = 0.25;
/// Blocks can be registered if most sampled pairs have at most this uncertainty, in pixels.
const CERTAIN: f64 = 0.1;
/// Blocks with at most this uncertainty can still reveal a jump.
const ROUGH: f64 = 0.4;
/// A step departs from the curve if it misses by this many pixels and this many standard errors.
const DEPARTURE: [f64; 2] = [0.15, 6.0];
/// Steps that scatter by up to this many times their usual uncertainty are taken to be noise.
const MAX_SCATTER: f64 = 2.0;

#[derive(Clone)]
pub struct Estimator {
    movie: Image,
    pub frames_per_block: Option<usize>,
    pub reference: Reference,
    pub max_drift: f64,
}

impl Estimator {
    /// With the default choices.
    pub fn new(movie: &Image, operation: &str) -> Result<Self> {
        let frames = movie.info().shape[0];
        if frames < 2 {
            return Err(Error::input(format!(
                "{operation}: drift is estimated between frames, but there are {frames}. Give a movie."
            )));
        }
        let movie = view::deskewed_grey(movie)?;
        planes::frame_shape(movie.info(), operation)?;
        Ok(Self {
            movie,
            frames_per_block: None,
            reference: Reference::Redundant,
            max_drift: f64::INFINITY,
        })
    }

    /// A stack is also followed from its side, which gives the drift along z.
    pub fn track(self) -> Result<Query<Track>> {
        self.clone().follow(view::pictures(&self.movie)?)?.then(move |track| {
            let Some(side) = view::from_the_side(&self.movie, &track.frames)? else {
                return Ok(Query::Answered(track));
            };
            let side = self.clone().follow(view::side_pictures(&side)?)?;
            side.map(|side| Ok(Some(side)))?.or(None).map(move |side| {
                let side = side.filter(|side| quality_warning(side).is_none());
                let depths =
                    side.map(|side| side.frames.iter().map(|at| at[0]).collect::<Vec<_>>());
                let depths = depths.filter(|all| all.iter().any(|by| by.abs() > CERTAIN));
                Ok(Track { depths: depths.unwrap_or_default(), ..track.clone() })
            })
        })
    }

    fn follow(self, pictures: Query<Image>) -> Result<Query<Track>> {
        pictures.then(move |movie| {
            let of_pictures = Self { movie, ..self.clone() };
            match self.frames_per_block {
                Some(length) => of_pictures.in_blocks(length),
                None => of_pictures.in_suitable_blocks(),
            }
        })
    }

    fn blocks(&self, length: usize) -> Blocks {
        Blocks { frames: self.movie.info().shape[0], length }
    }

    fn prepass(&self, length: usize, reference: Reference) -> Result<Summary> {
        let mut means = self.movie.clone();
        if length > 1 {
            means = self.blocks(length).means(&means)?;
            // A sample reads few blocks, and each once.
            if !matches!(reference, Reference::Sample { .. }) {
                means = means.kept()?;
            }
        }
        Ok(Pairs::prepass(means, reference, self.max_drift))
    }

    fn in_blocks(&self, length: usize) -> Result<Query<Track>> {
        let blocks = self.blocks(length);
        Ok(Query::ask(vec![self.prepass(length, self.reference)?], move |found| {
            Track::new(blocks, Pairs::links(found[0])).map(Query::Answered)
        }))
    }

    fn in_suitable_blocks(self) -> Result<Query<Track>> {
        let longest = (self.movie.info().shape[0] / 10).clamp(1, 100);
        let shorter: Vec<_> = [1, 4, 16].into_iter().filter(|&length| length < longest).collect();
        let mut prepasses = vec![self.prepass(longest, self.reference)?];
        // In neighbouring blocks the same emitters may be lit, so blocks further apart are tried as
        // well.
        for lag in [8, 1] {
            for &length in &shorter {
                prepasses.push(self.prepass(length, Reference::Sample { lag })?);
            }
        }
        Ok(Query::ask(prepasses, move |found| {
            let smooth = Track::new(self.blocks(longest), Pairs::links(found[0]));
            let shortest_within = |samples: &[&[u8]], limit: f64| {
                let is_registered = |sample: &&[u8]| {
                    let links = Pairs::links(sample);
                    let certain =
                        links.iter().filter(|link| link.found.uncertainty < limit).count();
                    2 * certain > Pairs::tried(sample)
                };
                samples.iter().position(is_registered).map(|place| shorter[place % shorter.len()])
            };
            let certain = shortest_within(&found[1..], CERTAIN);
            let rough = shortest_within(&found[1..=shorter.len()], ROUGH);
            let track = match (smooth, certain) {
                (smooth, None) => Query::Answered(smooth?),
                (Ok(smooth), Some(length)) if smooth.unmatched == 0 => {
                    self.checked(smooth, length)?
                }
                (_, Some(length)) => self.in_blocks(length)?,
            };
            let Some(length) = rough.filter(|&rough| rough < certain.unwrap_or(longest)) else {
                return Ok(track);
            };
            let estimator = self.clone();
            track.then(move |track| estimator.checked(track, length))
        }))
    }

    /// Gives `smooth` if the steps between blocks of `length` agree with it, and otherwise the
    /// track of those blocks.
    fn checked(&self, smooth: Track, length: usize) -> Result<Query<Track>> {
        let estimator = self.clone();
        let blocks = self.blocks(length);
        Ok(Query::ask(vec![self.prepass(length, Reference::Previous)?], move |found| {
            let links = Pairs::links(found[0]);
            let miss = |link: &Link| {
                let [from, to] =
                    [link.earlier, link.later].map(|block| smooth.at(blocks.centre(block)));
                [0, 1].map(|axis| link.found.shift[axis] - (to[axis] - from[axis]))
            };
            // Blinking frames show different emitters, so their steps scatter more than their
            // uncertainty says. Only a scatter far beyond that is jitter.
            let usual = quantile(links.iter().map(|link| link.found.uncertainty), 0.5);
            let scatter = spread(links.iter().flat_map(miss)).min(MAX_SCATTER * usual);
            let departs = |link: &Link| {
                let limit = DEPARTURE[0].max(DEPARTURE[1] * link.found.uncertainty.max(scatter));
                miss(link).iter().any(|miss| miss.abs() > limit)
            };
            if links.iter().any(departs) {
                estimator.in_blocks(length)
            } else {
                Ok(Query::Answered(smooth.clone()))
            }
        }))
    }
}

/// A warning if the track is unreliable.
pub fn quality_warning(track: &Track) -> Option<Notice> {
    let trouble = if track.unmatched > 0 {
        let some = track.unmatched;
        let all = track.blocks.count();
        format!(
            "{some} of {all} blocks of frames match no earlier one, so the drift there is a guess"
        )
    } else if track.uncertainty() > WARNING_UNCERTAINTY {
        format!("The drift is uncertain by up to {:.1} pixels", track.uncertainty())
    } else {
        return None;
    };
    let message =
        format!("{trouble}. Look at the curve from estimate_drift, and raise frames_per_block.");
    Some(Notice::new(NoticeKind::Quality, message))
}
