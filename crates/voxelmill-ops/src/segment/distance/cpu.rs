//! Nearest sites on the CPU.

use voxelmill_core::{Cancel, Error, Result, voxels};
use voxelmill_engine::contract::{CpuWork, Extents};

use super::nearest::{Goal, NO_SITE, Nearest, Sweep};
use super::rows::ENDLESS;
use crate::common::keys::{Key, with_key};
use crate::common::{elements, elements_mut};

/// Each voxel's cost, and where its site lies in the input if that is tracked.
struct Costs<'a> {
    costs: &'a mut [u64],
    sites: &'a mut [u32],
}

/// Two buffers of costs, two of their sites' places in the input, and the envelope.
pub fn scratch(nearest: &Nearest, extents: Extents<'_>) -> Vec<usize> {
    let held = voxels(&extents.inputs[0]);
    let sites = if nearest.tracks_sites() { held } else { 1 };
    let envelope = extents.output.into_iter().fold(1, usize::max);
    let counts = [(held, 8), (held, 8), (sites, 4), (sites, 4), (envelope, 8)];
    counts.map(|(count, bytes)| count.saturating_mul(bytes)).to_vec()
}

pub fn run(nearest: &Nearest, work: CpuWork<'_>) -> Result<()> {
    let CpuWork { part, inputs, output, mut scratch, cancel, .. } = work;
    let input = inputs[0].data;
    let held = nearest.held(&part.region).voxels();
    if nearest.tracks_sites() && u32::try_from(held).is_err() {
        return Err(Error::budget(format!(
            "{} needs tiles of over 4 billion voxels. Use a shorter distance, or lower memory (--memory).",
            nearest.name
        )));
    }
    let [costs, spare_costs, sites, spare_sites, envelope] = &mut scratch[..] else {
        unreachable!("five buffers were asked for")
    };
    let tracked = if nearest.tracks_sites() { held } else { 0 };
    let [mut from, mut to] =
        [(costs, sites), (spare_costs, spare_sites)].map(|(costs, sites)| Costs {
            costs: &mut elements_mut(costs)[..held],
            sites: &mut elements_mut(sites)[..tracked],
        });

    match nearest.goal {
        Goal::Distances => {
            let weight = nearest.metric.weights[2];
            for (cost, &offset) in from.costs.iter_mut().zip(elements::<u32>(input)) {
                *cost = if offset == ENDLESS { NO_SITE } else { weight * u64::from(offset).pow(2) };
            }
        }
        Goal::DistancesInMask { .. } => return Err(Error::unfit("it needs a GPU")),
        Goal::Labels { element, .. } => {
            with_key!(element, K => start_at_labels::<K>(elements(input), &mut from));
        }
    }
    for sweep in nearest.sweeps(part.region).filter(|sweep| sweep.reach > 0) {
        run_sweep(&sweep, &from, &mut to, elements_mut(envelope), cancel)?;
        std::mem::swap(&mut from, &mut to);
    }
    match nearest.goal {
        Goal::Distances | Goal::DistancesInMask { .. } => {
            for (distance, &cost) in elements_mut::<f32>(output).iter_mut().zip(&*from.costs) {
                let square =
                    if cost == NO_SITE { f64::INFINITY } else { cost as f64 * nearest.metric.unit };
                *distance = square.sqrt() as f32;
            }
        }
        Goal::Labels { element, highest_cost } => {
            with_key!(element, K => take_labels::<K>(elements(input), &from, highest_cost, elements_mut(output)));
        }
    }
    Ok(())
}

fn start_at_labels<K: Key>(labels: &[K], to: &mut Costs<'_>) {
    for (cost, &label) in to.costs.iter_mut().zip(labels) {
        *cost = if label == K::truncated(0) { NO_SITE } else { 0 };
    }
    to.sites.iter_mut().enumerate().for_each(|(at, site)| *site = at as u32);
}

fn take_labels<K: Key>(labels: &[K], from: &Costs<'_>, highest_cost: u64, output: &mut [K]) {
    for ((label, &cost), &site) in output.iter_mut().zip(&*from.costs).zip(&*from.sites) {
        *label = if cost <= highest_cost { labels[site as usize] } else { K::truncated(0) };
    }
}

/// `envelope` holds each parabola's position, and the first output at which it is the lowest.
fn run_sweep(
    sweep: &Sweep,
    from: &Costs<'_>,
    to: &mut Costs<'_>,
    envelope: &mut [[u32; 2]],
    cancel: &Cancel,
) -> Result<()> {
    let &Sweep { outer, from_length, inner, shift, to_length, weight, .. } = sweep;
    let end = shift + to_length;
    for line in 0..outer * inner {
        cancel.check()?;
        let block = line / inner;
        let within = line % inner;
        let input = |at: usize| (block * from_length + at) * inner + within;
        let height = |site: usize, at: usize| {
            from.costs[input(site)] + weight * (site.abs_diff(at) as u64).pow(2)
        };
        let mut depth = 0;
        for site in (0..from_length).filter(|&site| from.costs[input(site)] != NO_SITE) {
            let mut start = shift;
            while depth > 0 {
                let [last, last_start] = envelope[depth - 1].map(|at| at as usize);
                if let Some(gap) = height(site, last_start).checked_sub(height(last, last_start)) {
                    let closing = 2 * weight * (site - last) as u64;
                    start = last_start + 1 + if gap < closing { 0 } else { gap / closing } as usize;
                    break;
                }
                depth -= 1;
            }
            if start < end {
                envelope[depth] = [site as u32, start as u32];
                depth += 1;
            }
        }

        let output = |at: usize| (block * to_length + at - shift) * inner + within;
        let mut rest = end;
        for &[site, start] in envelope[..depth].iter().rev() {
            for at in start as usize..rest {
                to.costs[output(at)] = height(site as usize, at);
                if !to.sites.is_empty() {
                    to.sites[output(at)] = from.sites[input(site as usize)];
                }
            }
            rest = start as usize;
        }
        (shift..rest).for_each(|at| to.costs[output(at)] = NO_SITE);
    }
    Ok(())
}
