//! From values to red, green and blue.

use voxelmill_core::{Axis, Color, DType, ImageInfo, Light, Result};
use voxelmill_engine::Image;

use super::Render;
use crate::arrange::api::Stack;
use crate::convert::converted;
use crate::declare::{Call, Operation};
use crate::matching::is_placeholder;
use crate::measure::api::Outlines;
use crate::params::{Selector, Several};
use crate::pointwise::calculate;
use crate::slice::{Slice, relabel};
use crate::statistics::{Quantity, with_quantities};

pub const MAX_CHANNELS: usize = 8;
const RGB: [[u8; 3]; 3] = [[255, 0, 0], [0, 255, 0], [0, 0, 255]];
/// Green, magenta and blue stay apart for most colour-blind readers.
const CHANNELS: [[u8; 3]; MAX_CHANNELS] = [
    [0, 255, 0],
    [255, 0, 255],
    [0, 102, 255],
    [255, 255, 0],
    [255, 0, 0],
    [0, 255, 255],
    [255, 128, 0],
    [255; 3],
];
/// Neighbours mostly have close labels, and so get different colours.
const LABELS: [[u8; 3]; 7] = [
    [255, 214, 0],
    [0, 200, 255],
    [255, 80, 200],
    [60, 230, 90],
    [255, 130, 30],
    [150, 130, 255],
    [255, 70, 70],
];
const LIMITS: [Quantity; 4] =
    [Quantity::Percentile(0.1), Quantity::Percentile(99.9), Quantity::Minimum, Quantity::Maximum];
/// The most frames that the contrast is taken from.
const MAX_FRAMES: usize = 16;

pub struct Colouring {
    /// For each channel. There are none for labels.
    colours: Vec<[u8; 3]>,
    contrast: Option<Vec<[f64; 2]>>,
}

/// `under`, but for one component of the colour of `labels` where those are not zero.
fn painted(labels: &Image, component: usize, under: &Image) -> Result<Image> {
    let choose = |rest: String, (nth, colour): (usize, &[u8; 3])| {
        format!("where(labels % 7 == {nth}, {}, {rest})", colour[component])
    };
    let colour = LABELS.iter().enumerate().fold("0".into(), choose);
    calculate(
        &format!("where(labels != 0, float32({colour}), under)"),
        &[("labels", labels.into()), ("under", under.into())],
    )
}

/// One channel, with nothing but its axes and shape.
fn bare(image: &Image, channel: usize) -> Result<Image> {
    let has_channels = image.info().axes.contains(Axis::C);
    let own =
        if has_channels { Slice::along(Axis::C, channel).apply(image)? } else { image.clone() };
    let own = if own.info().dtype == DType::Bool { converted(&own, DType::U8)? } else { own };
    relabel(&own, ImageInfo::new(own.info().axes, own.info().shape, own.info().dtype))
}

/// The colours that the channels state, if they all do and not all the same.
fn stated_colours(info: &ImageInfo) -> Option<Vec<[u8; 3]>> {
    let colours = info.light.iter().map(|light| light.color.map(|color| color.0));
    let colours: Vec<_> = colours.collect::<Option<_>>()?;
    let differ = colours.iter().any(|each| *each != colours[0]);
    (differ && colours.len() == info.shape[1]).then_some(colours)
}

/// Whether the channels are the red, green and blue of one picture. Three of uint8 are, unless they
/// have other names or colours.
pub fn is_picture(info: &ImageInfo) -> bool {
    let is_colour = |(name, colour): (&String, &str)| {
        let is_named = [colour, &colour[..1]].iter().any(|own| name.eq_ignore_ascii_case(own));
        is_named || is_placeholder(name)
    };
    info.shape[1] == 3
        && info.dtype == DType::U8
        && !info.is_labels
        && info.channels.iter().zip(["red", "green", "blue"]).all(is_colour)
        && stated_colours(info).is_none_or(|own| own == RGB)
}

/// States the colours of an RGB picture, so that its channels keep them when some are picked.
pub fn with_stated_colours(image: &Image) -> Result<Image> {
    let mut info = image.info().clone();
    if is_picture(&info) && info.light.is_empty() {
        info.light = RGB.map(|rgb| Light { color: Some(Color(rgb)), ..Light::default() }).into();
    }
    image.with_info(info)
}

impl Colouring {
    pub fn new(options: &Render, info: &ImageInfo, call: &Call<'_>) -> Result<Self> {
        let count = if info.is_labels { 0 } else { info.shape[1] };
        let is_picture = is_picture(info);
        let for_each = |what: &str| match count {
            0 => "left out for labels".into(),
            _ => format!("{what} for each of the {count} channel(s) shown"),
        };
        let colours = match &options.colors {
            Some(names) => {
                let parsed: Option<Vec<_>> =
                    names.0.iter().map(|name| name.parse().ok().map(|Color(rgb)| rgb)).collect();
                parsed.filter(|all| all.len() == count).ok_or_else(|| {
                    call.refuse("colors", &for_each(&format!("one of {}", Color::spellings())))
                })?
            }
            None if is_picture => RGB.into(),
            None if count == 1 => vec![[255; 3]],
            None => stated_colours(info).unwrap_or_else(|| CHANNELS[..count].into()),
        };
        let given = options.contrast.as_ref().map(|rows| {
            let pair = |row: &Vec<f64>| {
                <[f64; 2]>::try_from(&row[..])
                    .ok()
                    .filter(|[low, high]| ((high - low) as f32).is_normal() && low < high)
            };
            let pairs: Option<Vec<_>> = rows.0.iter().map(pair).collect();
            let pairs = pairs.filter(|all| count > 0 && [1, count].contains(&all.len()));
            pairs.map(|all| all.into_iter().cycle().take(count).collect()).ok_or_else(|| {
                call.refuse("contrast", &for_each("a low and a higher value, once or"))
            })
        });
        let whole = (is_picture && options.colors.is_none()).then(|| vec![[0.0, 255.0]; 3]);
        Ok(Self { colours, contrast: given.transpose()?.or(whole) })
    }

    pub fn picture(
        self,
        shown: &Image,
        labels: Option<Image>,
        legend: Option<Image>,
        info: ImageInfo,
    ) -> Result<Image> {
        let outlines =
            labels.map(|labels| bare(&Outlines::new().apply(&labels)?, 0)).transpose()?;
        let frames = shown.info().shape[0];
        let is_measured = self.contrast.is_none() && !self.colours.is_empty();
        // A picture is much smaller than what it is made from, which is then read only once.
        let shown = if is_measured && frames <= MAX_FRAMES { shown.kept()? } else { shown.clone() };
        let mut inputs = vec![shown.clone()];
        if frames > MAX_FRAMES {
            inputs.insert(
                0,
                Slice::new()
                    .t(Selector::stepped(.., frames.div_ceil(MAX_FRAMES) as i64))
                    .apply(&shown)?,
            );
        }
        inputs.extend(outlines.clone());
        let Self { colours, contrast } = self;
        let count = colours.len();
        let build = move |contrast: &[[f64; 2]]| {
            let component = |component: usize| {
                let first = bare(&shown, 0)?;
                let mut sum =
                    calculate("float32(first != first) * 0", &[("first", (&first).into())])?;
                for (channel, (colour, &[low, high])) in
                    colours.iter().zip(contrast).enumerate().filter(|(_, own)| own.0[component] > 0)
                {
                    let numbers =
                        [("low", low), ("span", high - low), ("full", colour[component].into())]
                            .map(|(name, value)| (name, value.into()));
                    let values = [
                        &[("sum", (&sum).into()), ("own", (&bare(&shown, channel)?).into())][..],
                        &numbers,
                    ]
                    .concat();
                    sum = calculate(
                        "minimum(sum + where(own > low, minimum((own - low) / span, 1), 0) * full, 255)",
                        &values,
                    )?;
                }
                for labels in colours.is_empty().then_some(&first).into_iter().chain(&outlines) {
                    sum = painted(labels, component, &sum)?;
                }
                if let Some(legend) = &legend {
                    let values = [("sum", (&sum).into()), ("ink", legend.into())];
                    sum = calculate(
                        "where(ink > 0, minimum(0.4 * sum + (255 - 0.4 * sum) * (ink - 1) / 254, 255), sum)",
                        &values,
                    )?;
                }
                converted(&sum, DType::U8)
            };
            relabel(
                &Stack::new(Several::list([component(1)?, component(2)?]), Axis::C)
                    .apply(&component(0)?)?,
                info.clone(),
            )
        };
        if !is_measured {
            return build(&contrast.unwrap_or_default());
        }
        with_quantities(&inputs, &LIMITS, move |found| {
            let limits = |channel: usize| {
                let over_frames = |quantity: usize, pick: fn(f64, f64) -> f64| {
                    found[quantity][channel..].iter().step_by(count).copied().fold(f64::NAN, pick)
                };
                let pairs = [0, 2]
                    .map(|first| [over_frames(first, f64::min), over_frames(first + 1, f64::max)]);
                let even = [pairs[1][0].min(0.0), pairs[1][1].max(1.0)];
                pairs.into_iter().find(|[low, high]| low < high).unwrap_or(even)
            };
            build(&(0..count).map(limits).collect::<Vec<_>>())
        })
    }
}
