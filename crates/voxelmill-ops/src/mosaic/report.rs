//! What an alignment tells of its seams: a table, a picture and a warning.

use voxelmill_core::{Notice, NoticeKind, Table};

use super::align::Alignment;
use super::solve::{Seam, distance};
use crate::figure::{Body, Figure, Ink, Plot, Series, Stroke};

const MAX_NAMED: usize = 8;

fn status(seam: &Seam) -> &'static str {
    match seam.chosen {
        Some(_) => "measured",
        None if seam.matches.is_empty() => "no match",
        None => "overruled",
    }
}

impl Alignment {
    /// The tiles that no seam places.
    pub fn unmeasured(&self) -> Vec<usize> {
        let mut is_measured = vec![self.mosaic.tiles.len() == 1; self.mosaic.tiles.len()];
        for tile in
            self.seams.iter().filter(|seam| seam.chosen.is_some()).flat_map(|seam| seam.tiles)
        {
            is_measured[tile] = true;
        }
        (0..is_measured.len()).filter(|&tile| !is_measured[tile]).collect()
    }

    pub(super) fn warning(&self) -> Option<Notice> {
        let unmeasured = self.unmeasured();
        let mut names: Vec<_> =
            unmeasured.iter().take(MAX_NAMED).map(|&tile| &*self.mosaic.names[tile]).collect();
        names.extend((unmeasured.len() > MAX_NAMED).then_some("..."));
        let message = format!(
            "{} of {} tiles have no overlap that matches, and lie where the stage put them: {}. If they are not empty, check the grid and the overlap if you gave those, and then max_shift and the channel.",
            unmeasured.len(),
            self.mosaic.tiles.len(),
            names.join(", ")
        );
        (!unmeasured.is_empty()).then(|| Notice::new(NoticeKind::Quality, message))
    }

    /// A row for each seam, in pixels.
    pub fn table(&self) -> Table {
        let seams = || self.seams.iter();
        let index = |side: usize| seams().map(|seam| seam.tiles[side] as i64).collect::<Vec<_>>();
        let name = |side: usize| {
            seams().map(|seam| self.mosaic.names[seam.tiles[side]].clone()).collect::<Vec<_>>()
        };
        let number = |of: &dyn Fn(&Seam, super::refine::Match) -> f64| {
            let value = |seam: &Seam| {
                seam.chosen
                    .or(seam.matches.first().copied())
                    .map_or(f64::NAN, |found| of(seam, found))
            };
            seams().map(value).collect::<Vec<_>>()
        };
        Table::default()
            .with("first", index(0))
            .with("second", index(1))
            .with("first_name", name(0))
            .with("second_name", name(1))
            .with("status", seams().map(|seam| status(seam).to_owned()).collect::<Vec<_>>())
            .with("z", number(&|_, found| found.shift[0]))
            .with("y", number(&|_, found| found.shift[1]))
            .with("x", number(&|_, found| found.shift[2]))
            .with("correlation", number(&|_, found| found.correlation))
            .with("uncertainty", number(&|_, found| found.variance.iter().sum::<f64>().sqrt()))
            .with(
                "residual",
                number(&|seam, found| distance(found.shift, self.mosaic.layout.shift(seam.tiles))),
            )
    }

    /// A map with a line for each seam, between the middles of its tiles.
    pub fn figure(&self) -> Figure {
        let layout = &self.mosaic.layout;
        let corner = super::bounds(&layout.positions).0;
        let middle = |tile: usize| {
            [2, 1].map(|axis| {
                layout.positions[tile][axis] - corner[axis] + layout.sizes[tile][axis] as f64 / 2.0
            })
        };
        let mut series = Vec::new();
        let kinds = [
            ("measured", Ink::First, Stroke::Bold),
            ("overruled", Ink::Second, Stroke::Dashed),
            ("no match", Ink::Faint, Stroke::Thin),
        ];
        for (kind, ink, stroke) in kinds {
            for (nth, seam) in self.seams.iter().filter(|seam| status(seam) == kind).enumerate() {
                let name = if nth == 0 { kind } else { "" }.into();
                series.push(Series { name, ink, stroke, points: seam.tiles.map(middle).into() });
            }
        }
        let unmeasured = self.unmeasured();
        let dots = |name: &str, ink, points| Series {
            name: name.into(),
            ink,
            stroke: Stroke::Dots,
            points,
        };
        series.push(dots("", Ink::Plain, (0..layout.sizes.len()).map(middle).collect()));
        series.extend((!unmeasured.is_empty()).then(|| {
            dots("by the stage", Ink::Second, unmeasured.iter().copied().map(middle).collect())
        }));
        let measured = self.seams.iter().filter(|seam| seam.chosen.is_some()).count();
        Figure {
            title: format!("{measured} of {} seams are measured", self.seams.len()),
            subtitle: format!(
                "{} of {} tiles follow the stage{}",
                unmeasured.len(),
                layout.sizes.len(),
                super::Undistort::of(&self.mosaic.tiles[0])
                    .map_or("", |_| "; the lens's distortion is taken out")
            ),
            body: Body::Plots(vec![Plot {
                labels: ["x (pixels)".into(), "y (pixels)".into()],
                is_map: true,
                series,
            }]),
        }
    }
}
