//! The typical size and contrast of many blobs.

use super::blobs::Blob;
use crate::common::linear::quantile;

/// Blobs within this factor of the typical radius are taken for nuclei.
pub const SIZE_RANGE: f64 = 2.1;
/// Blobs within this factor of the nuclei's radius, and with this share of their contrast, are nuclei too.
const LIKE_SIZE: f64 = 1.5;
const FAINTEST: f64 = 0.08;
const MAX_COMPARED: usize = 200;

/// The blobs of the typical size, either bright or dark.
pub struct Population {
    pub radius: f64,
    pub contrast: f64,
    /// That of most of them, where a few bright ones hold most of the light.
    pub usual_contrast: f64,
    /// The sum of their weights.
    pub energy: f64,
    /// The part of it that objects hold.
    pub energy_of_objects: f64,
    blobs: Vec<Blob>,
}

impl Population {
    pub fn of(blobs: &[Blob], radius: Option<f64>) -> Option<Self> {
        let mut blobs = weighted(blobs);
        let typical = radius.or_else(|| weighted_median(&blobs, |blob| blob.radius))?;
        let is_typical =
            |(blob, _): &(Blob, f64)| (blob.radius / typical).ln().abs() < SIZE_RANGE.ln();
        if blobs.iter().any(is_typical) {
            blobs.retain(is_typical);
        }
        let total: f64 = blobs.iter().map(|blob| blob.1).sum();
        let log_radius: f64 = blobs.iter().map(|(blob, weight)| blob.radius.ln() * weight).sum();
        let (radius, contrast) =
            ((log_radius / total).exp(), weighted_median(&blobs, |blob| blob.contrast)?);
        let alike = blobs.iter().map(|blob| blob.0).filter(|blob| {
            (blob.radius / radius).ln().abs() < LIKE_SIZE.ln()
                && blob.contrast > FAINTEST * contrast
        });
        let by_count = quantile(alike.map(|blob| blob.contrast), 0.5);
        let usual_contrast = if by_count < 0.5 * contrast { by_count } else { contrast };
        let energy_of = |is_chosen: fn(&Blob) -> bool| -> f64 {
            blobs.iter().filter(|blob| is_chosen(&blob.0)).map(|blob| blob.1).sum()
        };
        let judged = energy_of(|blob| blob.shape.is_some());
        let objects = if judged > 0.0 { energy_of(Blob::is_object) / judged } else { 1.0 };
        Some(Self {
            radius,
            contrast,
            usual_contrast,
            energy: total,
            energy_of_objects: objects * total,
            blobs: blobs.into_iter().map(|blob| blob.0).collect(),
        })
    }

    pub fn count(&self) -> usize {
        self.blobs.len()
    }

    /// The usual difference in brightness between a blob and the nearest other one.
    pub fn unevenness(&self) -> f64 {
        let difference = |blob: &Blob| {
            let others = self.blobs.iter().map(|other| (blob.squared_distance(other), other));
            let nearest = others.filter(|other| other.0 > 0.0).min_by(|a, b| a.0.total_cmp(&b.0));
            nearest.map(|(_, other)| (other.brightness - blob.brightness).abs())
        };
        quantile(self.blobs.iter().take(MAX_COMPARED).filter_map(difference), 0.5)
    }
}

/// A blob weighs a little less than its energy, so that neither many faint grains nor a few large
/// patches decide.
fn weighted(blobs: &[Blob]) -> Vec<(Blob, f64)> {
    let dimensions = blobs.iter().map(|blob| blob.dimensions).sum::<f64>() / blobs.len() as f64;
    let weigh = |weight: &dyn Fn(&Blob) -> f64| -> Vec<_> {
        let size = |blob: &Blob| blob.radius.powf(dimensions - 0.25);
        blobs.iter().map(|blob| (*blob, weight(blob) * size(blob))).collect()
    };
    // The brightest tenth may be debris, and count as no brighter than the rest. But if several of
    // them hold most of the light, it is the rest that are grains.
    let mut contrasts: Vec<_> = blobs.iter().map(|blob| blob.contrast).collect();
    contrasts.sort_by(|a, b| b.total_cmp(a));
    let ranked = |rank: usize| contrasts.get(rank).copied().unwrap_or(0.0);
    let of_light = weighted_median(&weigh(&|blob| blob.contrast), |blob| blob.contrast);
    let highest = ranked(blobs.len() / 10).max(of_light.unwrap_or(0.0).min(ranked(2)));
    weigh(&|blob| blob.contrast.min(highest).powi(2))
}

fn weighted_median(blobs: &[(Blob, f64)], value: impl Fn(&Blob) -> f64) -> Option<f64> {
    let mut pairs: Vec<_> = blobs.iter().map(|(blob, weight)| (value(blob), *weight)).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = pairs.iter().map(|pair| pair.1).sum::<f64>() / 2.0;
    pairs.into_iter().find_map(|(value, weight)| {
        rest -= weight;
        (rest <= 0.0).then_some(value)
    })
}
