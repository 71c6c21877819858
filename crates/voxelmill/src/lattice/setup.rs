//! What the stacks of one channel share.

use serde_json::{Map, Value};
use voxelmill_core::{Error, Result};
use voxelmill_engine::Image;
use voxelmill_io::janelia::Acquisition;
use voxelmill_io::janelia::StackName;

use super::discover::{Channel, Stack};
use super::options::{GEOMETRY, Options};
use super::products::call;
use super::psf::{self, Psf};
use super::summary::Used;

pub struct Setup {
    /// The arguments of `with_geometry`.
    pub geometry: Map<String, Value>,
    pub psf: Option<Psf>,
    /// How many planes a complete stack has; zero if that is not known.
    pub planes: usize,
    /// What is subtracted. A value for each stack would make a time-lapse flicker.
    pub background: Option<f64>,
    pub used: Used,
}

impl Setup {
    /// From one of the channel's stacks, opened as `image`. `known` has the channels in use.
    pub fn new(
        stack: &Stack,
        image: &Image,
        options: &Options,
        known: &[Channel],
        background: Option<f64>,
    ) -> Result<Self> {
        let channel = &stack.channel;
        let settings = match &options.settings {
            Some(path) => Some(Acquisition::read(path)?),
            None if image.info().geometry.is_some() || !stack.file.is_file() => None,
            None => Acquisition::beside(&stack.file, stack.is_janelia())?,
        };
        let mut geometry =
            settings.as_ref().map(|file| file.geometry(channel.index)).unwrap_or_default();
        if stack.is_janelia() && image.info().geometry.is_none() {
            geometry.insert("skew".into(), "x".into());
        }
        let was_reverse = geometry.get("reverse").and_then(Value::as_bool);
        geometry.extend(options.geometry.clone());
        let source = settings.as_ref().map_or(&stack.file, |file| &file.path).display().to_string();
        let blame = |error: Error| {
            let lacks = settings.is_none() && stack.is_janelia();
            let origin =
                if lacks { "which has no Settings.txt".into() } else { format!("from {source}") };
            Error::new(error.kind(), format!("{channel}, {origin}: {error}"))
        };
        let raw = call("with_geometry", &[image], geometry.clone().into()).map_err(blame)?;
        let found = raw.info().geometry.ok_or_else(|| Error::internal("a geometry was lost"))?;
        let is_turned = was_reverse.is_some_and(|reverse| reverse != found.reverse);
        let prepare = |asked| {
            psf::prepare(
                psf::find(asked, channel, &stack.file, known)?,
                asked,
                raw.info(),
                is_turned,
            )
        };
        let psf = options.deconvolution.as_ref().map(prepare).transpose()?;
        let used = Used {
            channel: channel.to_string(),
            angle: found.angle,
            step: found.step,
            pixel_size: raw.info().spacing[found.skew_axis().index()].unwrap_or_default(),
            skew: found.skew,
            reverse: found.reverse,
            objective: found.objective,
            source,
            overridden: GEOMETRY
                .into_iter()
                .filter(|name| options.geometry.contains_key(*name))
                .collect(),
            psf: psf.as_ref().map(|psf| psf.path.display().to_string()),
            psf_skewed: psf.as_ref().and_then(|psf| psf.is_skewed),
            psf_step: psf.as_ref().and_then(|psf| psf.step),
        };
        Ok(Self {
            geometry,
            psf,
            background,
            planes: settings.map_or(0, |file| file.planes(channel.index)),
            used,
        })
    }

    /// Fails if a script's iteration has settings of its own that tell another geometry.
    pub fn check(&self, stack: &Stack, options: &Options) -> Result<()> {
        let name = StackName::parse(&stack.file).filter(|_| options.settings.is_none());
        let own = name.map(|name| stack.file.with_file_name(name.prefix + "_Settings.txt"));
        let Some(own) = own.filter(|own| own.is_file()) else { return Ok(()) };
        let told = Acquisition::read(&own)?.geometry(stack.channel.index);
        for (name, value) in &told {
            let differs = self.geometry.get(name).is_some_and(|used| used != value);
            if differs && !options.geometry.contains_key(name) {
                return Err(Error::input(format!(
                    "{} has {name} {value}, unlike {}. Process such stacks in a run of their own, with --timepoints.",
                    own.display(),
                    self.used.source
                )));
            }
        }
        Ok(())
    }
}
