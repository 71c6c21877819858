//! The view in which drift is measured: from above, which for a light-sheet stack means from the
//! coverslip.

use voxelmill_core::{Axis, Geometry, ImageInfo, Result};
use voxelmill_engine::Image;

use super::shift::shifted;
use crate::arrange::pad::Pad;
use crate::arrange::transpose::Transpose;
use crate::declare::Operation;
use crate::fill::{Fill, HasData, data_mask, extended, with_fill_of};
use crate::filter::despeckled;
use crate::geometry::api::Deskew;
use crate::params::Selector;
use crate::pointwise::{Term, by_volume, calculate};
use crate::project::{Projection, projected};
use crate::slice::Slice;
use crate::spectra::planes::{MIN_SIDE, as_float, mean_along};
use crate::statistics::query::Query;
use crate::statistics::zeros::of_data;
use crate::statistics::{Quantity, query_quantities};

/// The geometry of a raw light-sheet stack. A single plane of one is treated as an ordinary movie.
fn raw_scan(info: &ImageInfo) -> Option<Geometry> {
    info.raw_geometry().filter(|_| info.shape[Axis::Z.index()] > 1)
}

/// The movie as float32 with one channel, deskewed if it is a raw stack.
pub fn deskewed_grey(movie: &Image) -> Result<Image> {
    let grey = mean_along(&as_float(movie)?, Axis::C)?;
    if raw_scan(grey.info()).is_some() { Deskew::new().apply(&grey) } else { Ok(grey) }
}

fn exchanged(image: &Image) -> Result<Image> {
    Transpose::new().order([Axis::Y, Axis::Z, Axis::X]).apply(image)
}

/// A [`deskewed_grey`] movie with z as its rows, and only the part of the specimen that all its frames
/// show after the `lateral` drift. None if that is too small to measure in.
pub fn from_the_side(volumes: &Image, lateral: &[[f64; 2]]) -> Result<Option<Image>> {
    let [.., depth, height, width] = volumes.info().shape;
    let [rows, columns] = [(0, height), (1, width)].map(|(axis, length)| {
        let most = |sign: f64| lateral.iter().map(|by| sign * by[axis]).fold(0.0, f64::max).round();
        most(-1.0) as i64..length as i64 - most(1.0) as i64
    });
    if depth < MIN_SIDE || rows.is_empty() || columns.end - columns.start < MIN_SIDE as i64 {
        return Ok(None);
    }
    let drift: Vec<_> = lateral.iter().map(|&[y, x]| [0.0, y, x]).collect();
    let common = Slice::new().y(rows).x(columns).apply(&moved_back(volumes, &drift)?)?;
    let side = exchanged(&common)?;
    side.with_info(ImageInfo { geometry: None, ..side.info().clone() }).map(Some)
}

/// The [`pictures`] of a view from the side. Light fades with depth wherever the specimen is, so
/// each plane loses its own mean.
pub fn side_pictures(side: &Image) -> Result<Query<Image>> {
    pictures_of_data(side, true)
}

/// One picture for each timepoint of a [`deskewed_grey`] movie, with the boundary between data and
/// fill hidden.
pub fn pictures(volumes: &Image) -> Result<Query<Image>> {
    let info = volumes.info();
    if info.shape[Axis::Z.index()] > 1 || info.coverage.is_some() {
        return pictures_of_data(volumes, false);
    }
    // A few frames show whether a plain movie has fill.
    let sample =
        Slice::new().t(Selector::stepped(.., info.shape[0].div_ceil(8) as i64)).apply(volumes)?;
    let is_projected = info.geometry.is_some_and(|scan| scan.deskewed);
    let frames = volumes.clone();
    of_data(&sample, |data| query_quantities(data, &[Quantity::Mean]))?.then(move |(_, data)| {
        match data {
            Some(_) => pictures_of_data(&frames, false),
            None if is_projected => despeckled(&frames).map(Query::Answered),
            None => Ok(Query::Answered(frames.clone())),
        }
    })
}

fn pictures_of_data(volumes: &Image, is_side: bool) -> Result<Query<Image>> {
    let volumes = volumes.clone();
    of_data(&volumes.clone(), |data| query_quantities(data, &[Quantity::Mean]))?.map(
        move |(means, data)| {
            let info = volumes.info();
            let plain = volumes.with_info(ImageInfo { coverage: None, ..info.clone() })?;
            let mut is_data = data_mask(info).map_or(true.into(), |mask| Term::from(&mask));
            if data.is_some() {
                let values = [("plain", (&plain).into()), ("is_data", is_data)];
                is_data = (&calculate("(plain != 0) & is_data", &values)?).into();
            }
            let less = |level: Term| {
                let values =
                    [("plain", (&plain).into()), ("is_data", is_data.clone()), ("level", level)];
                calculate("where(is_data, plain - level, 0)", &values)
            };
            let mut level = by_volume(info, means[0].iter().copied());
            let scan =
                info.geometry.filter(|scan| !scan.objective && info.shape[Axis::Z.index()] > 1);
            // After deskewing, each camera pixel becomes a line along the scan, which carries
            // that pixel's offset.
            let line = scan.map(|scan| vec![scan.skew_axis()]);
            if let Some(axes) = if is_side { Some(vec![Axis::Z, Axis::X]) } else { line } {
                let along = |image: &Image| {
                    let mean =
                        |image: Image, &axis: &Axis| projected(&image, axis, Projection::Mean);
                    axes.iter().try_fold(image.clone(), mean)
                };
                let values = [("plain", (&plain).into()), ("is_data", is_data.clone())];
                let share = along(&calculate("float32((plain == plain) & is_data)", &values)?)?;
                let values =
                    [("sum", (&along(&less(0.0.into())?)?).into()), ("share", (&share).into())];
                level = (&calculate("sum / share", &values)?.kept()?).into();
            }
            // Deskewing draws a hot pixel out into a line, which no longer looks like a spike.
            despeckled(&mean_along(&less(level)?, Axis::Z)?)?.kept()
        },
    )
}

/// Moves each timepoint of a float32 movie back by its drift along z, y and x of the view.
pub fn moved_back(movie: &Image, drift: &[[f64; 3]]) -> Result<Image> {
    let info = movie.info();
    let in_planes = |image: &Image, by: &dyn Fn([f64; 3]) -> [f64; 2]| {
        shifted(image, &drift.iter().copied().map(by).collect::<Vec<_>>())
    };
    let across = |image: &Image, by: &dyn Fn([f64; 3]) -> f64| {
        exchanged(&in_planes(&exchanged(image)?, &|shift| [by(shift), 0.0])?)?
            .with_info(image.info().clone())
    };
    let Some(scan) = raw_scan(info) else {
        let has_depth = drift.iter().any(|by| by[0] != 0.0);
        let reach = |axis: usize| {
            drift.iter().map(|by| by[axis].abs().min(1e9) as usize + 3).max().unwrap_or(0)
        };
        let mut moved = in_planes(
            &extended(movie, [reach(0) * usize::from(has_depth), reach(1), reach(2)])?,
            &|[_, y, x]| [y, x],
        )?;
        if has_depth {
            moved = across(&moved, &|by| by[0])?;
        }
        return with_fill_of(movie, &moved, Fill::Kept);
    };
    let (sin, cos) = scan.angle.to_radians().sin_cos();
    let pixel = Deskew::new().apply(movie)?.info().spacing[Axis::Z.index()].unwrap_or(1.0);
    let planes_per_pixel = pixel / scan.plane_distance() * if scan.reverse { -1.0 } else { 1.0 };
    let skew = usize::from(scan.skew_axis() == Axis::X);
    // A movement along the stage's direction does not change the position in the sheet, only the
    // plane in which it appears.
    let in_sheet = |[z, y, x]: [f64; 3]| {
        let mut by = [y, x];
        by[skew] = if scan.objective { cos * by[skew] - sin * z } else { -z / sin };
        by
    };
    across(&in_planes(movie, &in_sheet)?, &|by| {
        (sin * by[1 + skew] + cos * by[0]) * planes_per_pixel
    })
}

/// As [`moved_back`], with `outside` wherever a timepoint saw nothing.
pub fn moved_back_onto(movie: &Image, drift: &[[f64; 3]], outside: f64) -> Result<Image> {
    let info = movie.info();
    let has_data = as_float(&HasData::new().apply(movie)?)?;
    // The mask moves as the movie does. With a border of zeros, its repeated edge is empty.
    let bordered = Pad::new(1).apply(&has_data)?;
    let bordered = bordered.with_info(ImageInfo {
        coverage: None,
        geometry: raw_scan(info),
        ..bordered.info().clone()
    })?;
    let inner = |slice: Slice, axis: Axis| slice.and(axis, 1..1 + info.shape[axis.index()]);
    let seen = info
        .axes
        .spatial()
        .iter()
        .fold(Slice::new(), inner)
        .apply(&moved_back(&bordered, drift)?)?;
    let moved = moved_back(movie, drift)?;
    let values =
        [("seen", (&seen).into()), ("moved", (&moved).into()), ("outside", outside.into())];
    let chosen = as_float(&calculate("where(seen >= 0.5, moved, outside)", &values)?)?;
    with_fill_of(movie, &chosen.with_info(moved.info().clone())?, Fill::Kept)
}
