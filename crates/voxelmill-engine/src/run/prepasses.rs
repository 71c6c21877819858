//! Running an image's prepasses in advance, for a caller that will compute it piece by piece.

use std::sync::Arc;

use voxelmill_core::{Cancel, Error, ImageInfo, Notice, Result};

use crate::contract::Value;
use crate::device_memory::resident::Resident;
use crate::graph::{Image, window};
use crate::plan::placement::MemoryLimits;
use crate::run::monitor::{Monitor, Progress, Status, supervise_aside};
use crate::run::run;
use crate::settings::Settings;
use crate::stages::{Goal, Passes, Stager};

/// The value of every prepass of an image as bytes, in the order of its stages.
pub type PrepassValues = Vec<Vec<u8>>;

/// Gives an equal image without stages, and the values of its prepasses. The values are None if one
/// of them is a table.
///
/// If `known` holds the values from an earlier call for the same recipe, no pixels are read unless
/// the image iterates. With `keeps_broadcasts`, reductions that the image broadcasts are computed
/// now too.
pub fn run_prepasses(
    image: &Image,
    known: Option<PrepassValues>,
    keeps_broadcasts: bool,
    settings: &Settings,
    monitor: &mut dyn Monitor,
) -> Result<(Image, Option<PrepassValues>)> {
    supervise_aside(monitor, |status| {
        let limits = MemoryLimits::new(settings);
        let found = known.is_none().then(Vec::new);
        let known = known.map(Vec::into_iter);
        let mut passes = SeparatePasses { settings, limits, status, known, found };
        status.notify(image.notices().iter().cloned());
        let mut stager = Stager::new(&mut passes, limits.host);
        let mut resolved = stager.resolve(image)?;
        if keeps_broadcasts {
            resolved = stager.keep_broadcasts(resolved)?;
        }
        Ok((window::crop(&resolved, [0; 5], image.info().clone())?, passes.found))
    })
}

/// Makes each pass a run of its own, so that nothing stays on a device afterwards.
struct SeparatePasses<'a> {
    settings: &'a Settings,
    limits: MemoryLimits,
    status: &'a Status,
    known: Option<std::vec::IntoIter<Vec<u8>>>,
    found: Option<PrepassValues>,
}

struct NoticesOnly<'a>(&'a Status);

impl Monitor for NoticesOnly<'_> {
    fn tick(&mut self, _: &Progress) -> Result<()> {
        self.0.cancel.check()
    }

    fn notice(&mut self, notice: &Notice) -> Result<()> {
        self.0.notify([notice.clone()]);
        Ok(())
    }
}

impl Passes for SeparatePasses<'_> {
    const PLANS_ONLY: bool = false;

    fn cancel(&self) -> Cancel {
        self.status.cancel.clone()
    }

    fn pass(&mut self, goals: &[Goal], stored_bytes: usize) -> Result<Vec<Option<Value>>> {
        let host_memory = self.settings.host_memory.map(|cap| cap.saturating_sub(stored_bytes));
        let settings = Settings { host_memory, ..self.settings.clone() };
        run(goals.to_vec(), &settings, &mut NoticesOnly(self.status)).map(|(values, _)| values)
    }

    fn notify(&self, notices: &[Notice]) {
        self.status.notify(notices.iter().cloned());
    }

    fn fits(&self, goals: &[Goal], stored_bytes: usize) -> bool {
        self.limits.fits(goals, self.settings, stored_bytes)
    }

    fn allocate_resident(&mut self, _: &ImageInfo, _: usize) -> Option<Arc<Resident>> {
        None
    }

    fn knows_prepasses(&self) -> bool {
        self.known.is_some()
    }

    fn values(
        &mut self,
        prepasses: usize,
        found: Option<Vec<Value>>,
    ) -> Result<Option<Vec<Value>>> {
        if let Some(known) = &mut self.known {
            let values: Option<_> =
                (0..prepasses).map(|_| postcard::from_bytes(&known.next()?).ok()).collect();
            return values.map(Some).ok_or_else(|| Error::internal("a prepass is missing"));
        }
        for value in found.iter().flatten() {
            match (value, &mut self.found) {
                // A table's columns are serialised without their types, so it could not be read
                // back.
                (Value::Table(_), _) | (_, None) => self.found = None,
                (_, Some(all)) => all.push(postcard::to_allocvec(value).map_err(Error::internal)?),
            }
        }
        Ok(found)
    }
}
