//! What the flags ask to be done to any image.

use clap::{Arg, ArgMatches};
use serde_json::{Map, Value, json};
use voxelmill_core::{Axis, Error, Result};
use voxelmill_engine::Image;
use voxelmill_ops::api::{
    CellStain, ClearBorder, FilterLabels, GrowCells, Relabel, SegmentNuclei, Slice, VoronoiOtsu,
};
use voxelmill_ops::declare::{Arguments, Operation, Params};
use voxelmill_ops::measure::{Measurement, Request};

use crate::arguments::{self, Given};
use crate::console::Console;
use crate::flags;

/// Either of these selects Voronoi-Otsu labelling.
const SIGMAS: [&str; 2] = ["spot_sigma", "outline_sigma"];
const STAINS: [(&str, CellStain); 2] =
    [("membrane", CellStain::Membrane), ("cytoplasm", CellStain::Cytoplasm)];

/// The flags that say how nuclei and cells are found.
pub fn flags() -> Vec<Arg> {
    let of_nuclei = SegmentNuclei::SIGNATURE.params.iter().filter(|param| param.name != "unit");
    let mut all: Vec<_> =
        of_nuclei.map(|param| arguments::flag(param).conflicts_with_all(SIGMAS)).collect();
    all.extend([
        flags::option(SIGMAS[0], "Use voronoi-otsu instead, with this blur before peaks are found"),
        flags::option(SIGMAS[1], "Use voronoi-otsu instead, with this blur before the threshold"),
        flags::option("unit", "The unit of sizes and areas: px or um [default: px]"),
        flags::option(
            "membrane",
            "Grow the nuclei into cells, up to the membranes in this channel",
        )
        .requires("channel")
        .group("cells"),
        flags::option(
            "cytoplasm",
            "Grow the nuclei into cells, through the cytoplasm in this channel",
        )
        .requires("channel")
        .group("cells"),
        flags::option("cell_distance", "How far a cell may reach beyond a nucleus, in the unit")
            .requires("cells"),
    ]);
    all
}

/// How cells are grown from the nuclei.
struct Cells {
    channel: String,
    /// The flag that named the channel, and its meaning.
    stain: (&'static str, CellStain),
    distance: Option<f64>,
}

pub struct Method {
    channel: Option<String>,
    /// Those of [`VoronoiOtsu`] if there are sigmas among them, and else of [`SegmentNuclei`].
    options: Map<String, Value>,
    cells: Option<Cells>,
    min_area: Option<f64>,
    clears_border: bool,
    request: Request,
}

impl Method {
    pub fn read(matches: &ArgMatches, console: &mut Console<'_>) -> Result<Self> {
        let refuse = |flag: &str, expected: &str, given: &str| {
            Error::input(format!("--{flag} must be {expected}, but is {given:?}."))
        };
        let size = |flag: &str| {
            let parse = |text: &str| {
                let size = text.parse().ok().filter(|size: &f64| size.is_finite() && *size >= 0.0);
                size.ok_or_else(|| {
                    refuse(&flag.replace('_', "-"), "a number that is not negative", text)
                })
            };
            flags::text(matches, flag).map(parse).transpose()
        };
        let mut options = Given::read(VoronoiOtsu::SIGNATURE, matches, console)?.args;
        options.extend(Given::read(SegmentNuclei::SIGNATURE, matches, console)?.args);
        let distance = size("cell_distance")?;
        let cells = STAINS.into_iter().find_map(|stain| {
            Some(Cells { channel: flags::text(matches, stain.0)?.into(), stain, distance })
        });
        let unit = flags::text(matches, "unit").filter(|unit| ["um", "µm"].contains(unit));
        let in_microns = match flags::text(matches, "table_unit").or(unit).unwrap_or("px") {
            "px" => false,
            "um" | "µm" => true,
            other => return Err(refuse("table-unit", "px or um", other)),
        };
        let properties = if matches.contains_id("table") {
            flags::text(matches, "properties")
                .map(|text| text.split(',').map(|name| name.trim().into()).collect())
        } else {
            Some(Vec::new())
        };
        Ok(Self {
            channel: flags::text(matches, "channel").map(String::from),
            options,
            cells,
            min_area: size("min_area")?,
            clears_border: flags::is_set(matches, "clear-border"),
            request: Request {
                properties,
                in_microns: in_microns && matches.contains_id("table"),
                ..Request::default()
            },
        })
    }

    /// A fingerprint of what the flags ask for.
    pub fn fingerprint(&self) -> Result<u128> {
        let Self { channel, options, cells, min_area, clears_border, request } = self;
        let table = (&request.properties, request.in_microns);
        let flags = (channel, options, min_area, clears_border, table);
        // Earlier releases took these flags to mean Voronoi-Otsu, with or without sigmas. Their
        // tables may be continued only where the result is still the same.
        if self.has_sigmas() && cells.is_none() {
            return voxelmill::batch::fingerprint(&flags);
        }
        let cells = cells.as_ref().map(|cells| (&cells.channel, cells.stain.0, cells.distance));
        voxelmill::batch::fingerprint(&(flags, SegmentNuclei::SIGNATURE.name, cells))
    }

    fn has_sigmas(&self) -> bool {
        SIGMAS.iter().any(|&sigma| self.options.contains_key(sigma))
    }

    pub fn table_unit(&self) -> &'static str {
        if self.request.in_microns { "um" } else { "px" }
    }

    /// The channels that are segmented.
    pub fn nuclei(&self, image: &Image) -> Result<Image> {
        let info = image.info();
        let is_only = |name: &String| {
            !info.axes.contains(Axis::C) && (name == "0" || info.channels.contains(name))
        };
        match self.channel.as_ref().filter(|name| !is_only(name)) {
            Some(channel) if !info.axes.contains(Axis::C) => Err(Error::input(format!(
                "--channel is {channel:?}, but the image has no channels to choose from: its axes are \"{}\". Leave --channel out, or name the axes with --axes.",
                info.axes
            ))),
            Some(channel) => Slice::new().c(channel.as_str()).apply(image),
            None => Ok(image.clone()),
        }
    }

    pub fn labels(&self, image: &Image) -> Result<Image> {
        let nuclei = self.nuclei(image)?;
        let arguments = Arguments::from(self.options.clone());
        let inputs = std::slice::from_ref(&nuclei);
        let (unit, mut labels) = if self.has_sigmas() {
            let method: VoronoiOtsu = arguments.parse(inputs)?;
            (method.unit, method.apply(&nuclei)?)
        } else {
            let method: SegmentNuclei = arguments.parse(inputs)?;
            (method.unit, method.apply(&nuclei)?)
        };
        if let Some(area) = self.min_area {
            labels = FilterLabels::new().at_least(area).unit(unit).apply(&labels)?;
        }
        if let Some(Cells { channel, stain, distance }) = &self.cells {
            let guide = Slice::new().c(channel.as_str()).apply(image)?;
            let mut growth = GrowCells::new(guide).stain(stain.1).unit(unit);
            growth.distance = *distance;
            labels = growth.apply(&labels)?;
        }
        if self.clears_border {
            // Stacks are often so thin that most nuclei reach their first or last plane.
            let along: Vec<_> = labels.info().axes.spatial().without(Axis::Z).iter().collect();
            labels = ClearBorder::new().along(along).apply(&labels)?;
        }
        let has_gaps = self.min_area.is_some() || self.clears_border;
        if has_gaps { Relabel::new().apply(&labels) } else { Ok(labels) }
    }

    /// The options with which `measure` makes the pass of [`Self::measurement`].
    pub fn measure_options(&self) -> Map<String, Value> {
        let properties = json!(self.request.properties);
        Map::from_iter([("intensity".into(), json!(0)), ("properties".into(), properties)])
    }

    pub fn measurement(
        &self,
        labels: &Image,
        image: &Image,
        first_timepoint: usize,
    ) -> Result<Measurement> {
        let request =
            Request { intensity: Some(image.clone()), first_timepoint, ..self.request.clone() };
        Measurement::new("segment", labels, &request)
    }
}
