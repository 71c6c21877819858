//! Running one case of the stress test.

use serde_json::{Map, Value};
use voxelmill::internal::{analysis, declaration};
use voxelmill_core::{ErrorKind, Result};
use voxelmill_engine::{Evaluator, Monitor, Progress, Report, Session, Settings};
use voxelmill_ops::declare::Param;

use super::cases::Case;
use super::compare::Values;
use super::specimens::Specimen;
use crate::console::Console;

pub struct Job {
    name: String,
    /// The specimen, and then those that options name.
    inputs: Vec<voxelmill_engine::Image>,
    args: Map<String, Value>,
}

impl Job {
    pub fn new(case: &Case, is_small: bool) -> Result<Self> {
        let mut parts = case.call.split(" --");
        let name = parts.next().unwrap_or_default().replace('-', "_");
        let signature = match analysis(&name) {
            Ok(analysis) => analysis.signature(),
            Err(_) => declaration(&name)?.signature(),
        };
        let mut inputs = vec![case.input.image(is_small)?.graph];
        let mut args = Map::new();
        for (option, value) in parts.map(|part| part.split_once(' ').unwrap_or((part, ""))) {
            let option = option.replace('-', "_");
            if signature.param(&option).is_some_and(Param::is_image) {
                args.insert(option, (inputs.len() - 1).into());
                inputs.push(match value {
                    "network" => super::network::holder(&inputs[0])?,
                    _ => Specimen::named(value)?.image(is_small)?.graph,
                });
            } else {
                args.insert(option, value.into());
            }
        }
        Ok(Self { name, inputs, args })
    }

    pub fn input(&self) -> Result<Values> {
        let bytes = voxelmill_engine::pixels(&self.inputs[0])?;
        Ok(Values { dtype: self.inputs[0].info().dtype, bytes })
    }

    /// A device that is named never falls back, so the result is its own.
    pub fn run(
        &self,
        device: &str,
        memory: Option<usize>,
        console: &Console<'_>,
    ) -> Result<(Values, Report)> {
        console.check_interrupt()?;
        let settings =
            Settings { memory, ..voxelmill::internal::settings(Some(device.into()), None, None)? };
        let mut silent = Silent(console);
        let mut session = Session::new(&settings, &mut silent);
        let Self { name, inputs, args } = self;
        let values = if let Ok(analysis) = analysis(name) {
            Values::of_tables(&analysis.apply(inputs, args.clone(), &mut session)?)?
        } else {
            let image = declaration(name)?.apply(inputs, args.clone())?;
            Values { dtype: image.info().dtype, bytes: session.pixels(&image)? }
        };
        Ok((values, session.report()))
    }

    /// With so little memory that it takes more tiles than `whole` did, if there is such a budget.
    pub fn run_tiled(
        &self,
        device: &str,
        whole: &Report,
        console: &Console<'_>,
    ) -> Result<Option<(Values, Report)>> {
        // Too much memory lies above, and too little below.
        let mut above = whole.device_bytes;
        let mut below = None;
        for _ in 0..8 {
            let memory = below.map_or(above / 4, |below| usize::midpoint(below, above)).max(1);
            match self.run(device, Some(memory), console) {
                Ok(tiled) if tiled.1.tiles > whole.tiles => return Ok(Some(tiled)),
                Ok(_) => above = memory,
                Err(error) if error.kind() == ErrorKind::Budget => below = Some(memory),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

/// Listens for Ctrl-C. Progress and the warnings of a starved run would bury the cases' names.
struct Silent<'a, 'b>(&'a Console<'b>);

impl Monitor for Silent<'_, '_> {
    fn tick(&mut self, _: &Progress) -> Result<()> {
        self.0.check_interrupt()
    }
}
