//! A small picture of a saved image.

use std::path::Path;

use base64::Engine;
use voxelmill_core::{Axis, Result};
use voxelmill_engine::{Devices, Evaluator, Session, Settings};
use voxelmill_ops::api::{Render, Selector, Slice};
use voxelmill_ops::declare::Operation;

use crate::OpenOptions;

const SIDE: usize = 160;
/// Of a larger plane without a pyramid, only the middle is read.
const MAX_READ: usize = 4096;

/// The middle plane of the first timepoint, as a `data:` address.
pub fn address(path: &Path) -> Result<String> {
    let levels = OpenOptions::new().levels(path)?;
    let mut image = OpenOptions::new().level(levels.saturating_sub(1)).open(path)?.graph;
    let info = image.info().clone();
    for axis in info.axes.iter().filter(|&axis| axis != Axis::C) {
        let length = info.shape[axis.index()];
        let start = length.saturating_sub(MAX_READ) / 2;
        let selector = match axis {
            Axis::T => 0.into(),
            Axis::Z if info.axes.spatial().count() == 3 => (length / 2).into(),
            _ => Selector::from(start..start + MAX_READ),
        };
        image = Slice::along(axis, selector).apply(&image)?;
    }
    let picture = Render::new().size(SIDE).apply(&image)?;
    let [.., height, width] = picture.info().shape;
    let planes =
        Session::new(&Settings::on(Devices::Named("cpu".into())), &mut ()).pixels(&picture)?;
    let area = height * width;
    let pixels: Vec<_> = (0..area).map(|at| [0, 1, 2].map(|c| planes[c * area + at])).collect();
    let bytes = voxelmill_io::encode_png(width, &pixels)?;
    Ok(format!("data:image/png;base64,{}", base64::prelude::BASE64_STANDARD.encode(bytes)))
}
