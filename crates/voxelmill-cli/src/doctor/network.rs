//! A network for the stress test, which needs no runtime.

use std::sync::Arc;

use voxelmill_core::{Error, Result};
use voxelmill_engine::Image;
use voxelmill_ops::learned::{Accepts, Network, Tensor};
use voxelmill_ops::map_tiles::Holder;

/// Gives a plane and its mirror image. So it sees its whole window, and its windows are blended.
struct Mirror(Accepts);

/// The network as the value of a parameter. `stand_in` is any image in memory.
pub fn holder(stand_in: &Image) -> Result<Image> {
    let stand_in =
        stand_in.as_source().ok_or_else(|| Error::internal("a specimen is no source"))?;
    let network = Mirror(Accepts { channels: Some(1), lengths: vec![None; 2] });
    Ok(Holder::image::<Arc<dyn Network>>(Arc::new(network), Arc::clone(stand_in)))
}

impl Network for Mirror {
    fn name(&self) -> &'static str {
        "a mirror"
    }

    fn accepts(&self) -> &Accepts {
        &self.0
    }

    fn run(&self, window: &Tensor) -> Result<Tensor> {
        let values = window.values.iter().chain(window.values.iter().rev()).copied().collect();
        Ok(Tensor { shape: [&[2], &window.shape[1..]].concat(), values })
    }

    fn card(&self) -> Option<usize> {
        None
    }

    fn run_on_card(&self, _: (u64, &[usize]), _: (u64, &[usize])) -> Result<()> {
        Err(Error::internal("a network on the host was run on a card"))
    }
}
