//! What is known about an operation without calling it.

use serde::Serialize;
use serde_json::Value as Json;
use voxelmill_core::Axis;

use super::Arguments;

/// The description of an operation or an analysis.
#[derive(Clone, Copy)]
pub struct Signature {
    /// By default, the struct's name in snake case.
    pub name: &'static str,
    pub rust_type: &'static str,
    pub doc: &'static str,
    /// The first line of `doc`, without markup.
    pub summary: &'static str,
    /// How many images it takes by position: one, or none for a generator.
    pub inputs: usize,
    /// What Python calls that image.
    pub input: &'static str,
    /// The axes of a bare array with as many dimensions, if not the usual ones. Spaces separate
    /// those of arrays with different numbers of dimensions.
    pub array_axes: &'static str,
    pub params: &'static [Param],
    pub properties: Properties,
    /// The name of each table of an analysis, and one line on it. The main one comes first.
    pub tables: &'static [(&'static str, &'static str)],
    /// One line on the image that an analysis gives beside its tables, if it does.
    pub map: &'static str,
    /// The napari panels that offer it.
    pub menus: &'static [&'static str],
    /// Its entry in those menus.
    pub title: &'static str,
}

/// Facts that generic code goes by, so that it need not name any operation.
#[derive(Clone, Copy, Serialize)]
#[allow(clippy::struct_excessive_bools)]
pub struct Properties {
    /// Shifting the input shifts the result, so chunks with a halo can be computed apart.
    pub shift_invariant: bool,
    /// The result is as bright as the input, and best seen with the same contrast.
    pub keeps_range: bool,
    /// The result has coordinates of its own, and does not lie over the input.
    pub moves: bool,
    /// One timepoint of the result may depend on several of the input.
    pub spans_time: bool,
    /// Each timepoint of the result depends on that timepoint alone, unless an argument refers to
    /// time. `shift_invariant` implies it. Batches then compute a long series in parts.
    pub by_timepoint: bool,
    /// The input is labels or a mask.
    pub takes_labels: bool,
    /// It takes an unlabelled axis of a file to be time.
    pub takes_movie: bool,
    /// The result is the same whichever dimension of an array holds the colours.
    pub ignores_axis_names: bool,
    /// It changes only the metadata, so even an array gives a lazy image.
    pub only_describes: bool,
    /// An analysis that draws a picture of its result.
    pub draws_figure: bool,
    /// An analysis whose tables have lengths, areas or positions, and so say their unit.
    pub gives_lengths: bool,
    /// Its Python function and Rust method have a form of their own, and are not generated.
    pub by_hand: bool,
}

/// The description of one parameter.
#[derive(Clone, Copy)]
#[allow(clippy::struct_excessive_bools)]
pub struct Param {
    pub name: &'static str,
    pub doc: &'static str,
    /// `doc` as one line without markup.
    pub help: &'static str,
    pub kind: Kind,
    pub rust_type: &'static str,
    pub fallback: Fallback,
    pub role: Role,
    /// The limits of its numbers. With any of these, they must also be finite, unless a limit is not.
    pub min: Option<f64>,
    pub above: Option<f64>,
    pub max: Option<f64>,
    /// How messages describe a valid value, if the kind and the limits do not say enough.
    pub expected: &'static str,
    /// Python takes it by position too, though it is optional.
    pub positional: bool,
    /// The Rust method takes it, though it is optional.
    pub argument: bool,
    /// Left out, it is this many pixels along the finest axis, whatever the unit.
    pub finest_pixels: Option<f64>,
    /// Its name in a form, if not that of the field.
    pub label: &'static str,
    /// The value that a form starts with, if not the default.
    pub start: Option<fn() -> Json>,
    /// The values that a form offers, for a kind that takes many.
    pub suggestions: &'static [&'static str],
    /// A form folds it away at first.
    pub advanced: bool,
    /// No form has it.
    pub not_in_forms: bool,
    /// Whether the word "auto" may stand in place of its images.
    pub may_be_auto: bool,
}

/// What it means to leave a parameter out.
#[derive(Clone, Copy)]
pub enum Fallback {
    Required,
    /// It is needed unless another parameter makes up for it, which the operation checks.
    UsuallyRequired,
    Absent,
    Default(fn() -> Json),
}

/// The values that a parameter takes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", content = "choices", rename_all = "snake_case")]
pub enum Kind {
    Switch,
    Whole,
    Number,
    NumberOrAuto,
    Numbers,
    NumberByChannel,
    Text,
    Names,
    Choice(&'static [&'static str]),
    WholeChoice(&'static [u8]),
    Sizes,
    Axis,
    Axes,
    Dtype,
    Footprint,
    Matrix,
    Selector,
    Channel,
    Channels,
    Drift,
    Transform,
    Table,
    Optics,
    Image,
    Images,
    /// Something that only voxelmill writes.
    Stored,
}

/// How a parameter relates to the input, which decides how a bare array or a file is taken.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Independent,
    /// Weights over the input's spatial axes.
    Kernel,
    /// An image with the input's axes and grid.
    Alike,
    /// An image on the input's grid that repeats along the axes that it lacks.
    Repeated,
    /// An image on the input's grid, which may have channels of its own.
    Intensity,
    /// An image on the input's grid, with its axes but `c`, or the last of those.
    WithoutChannels,
    /// An image with a grid of its own, but with the input's axes if it has as many.
    Counterpart,
    /// A matrix whose rows are no axes, so that a plain list is one row.
    Rows,
    /// The order in which the caller sees the spatial axes.
    AxisOrder,
    /// Text that refers to the images of a parameter with the role `Variables` by name.
    Expression,
    Variables,
}

impl Signature {
    pub const BLANK: Self = Self {
        name: "",
        rust_type: "",
        doc: "",
        summary: "",
        inputs: 1,
        input: "image",
        array_axes: "",
        params: &[],
        properties: Properties::NONE,
        tables: &[],
        map: "",
        menus: &[],
        title: "",
    };

    pub fn param(&self, name: &str) -> Option<&'static Param> {
        self.params.iter().find(|param| param.name == name)
    }

    /// Whether each timepoint of this call's result depends on that timepoint alone.
    pub fn is_by_timepoint(&self, arguments: &Arguments) -> bool {
        let refers_to_time = |param: &Param| {
            let given = arguments.values.get(param.name).filter(|given| !given.is_null());
            match (param.kind, given) {
                (Kind::Table, _) => given.is_some() || arguments.table(param.name).is_some(),
                (Kind::Selector, Some(_)) => matches!(Axis::parse(param.name), Ok(Axis::T)),
                (Kind::Axis | Kind::Axes, Some(axes)) => {
                    axes.as_str().is_none_or(|axes| axes.contains(['t', 'T']))
                }
                _ => false,
            }
        };
        (self.properties.by_timepoint || self.properties.shift_invariant)
            && !self.params.iter().any(refers_to_time)
    }

    pub fn takes_further_images(&self) -> bool {
        self.params.iter().any(Param::is_image)
    }
}

impl Properties {
    pub const NONE: Self = Self {
        shift_invariant: false,
        keeps_range: false,
        moves: false,
        spans_time: false,
        by_timepoint: false,
        takes_labels: false,
        takes_movie: false,
        ignores_axis_names: false,
        only_describes: false,
        draws_figure: false,
        gives_lengths: false,
        by_hand: false,
    };
}

impl Param {
    pub const BLANK: Self = Self {
        name: "",
        doc: "",
        help: "",
        kind: Kind::Stored,
        rust_type: "",
        fallback: Fallback::Absent,
        role: Role::Independent,
        min: None,
        above: None,
        max: None,
        expected: "",
        positional: false,
        argument: false,
        finest_pixels: None,
        label: "",
        start: None,
        suggestions: &[],
        advanced: false,
        not_in_forms: false,
        may_be_auto: false,
    };

    pub fn is_image(&self) -> bool {
        matches!(self.kind, Kind::Image | Kind::Images)
    }

    /// Whether its images pair with the input voxel by voxel, and so share its spacing.
    pub fn is_on_the_grid(&self) -> bool {
        matches!(
            self.role,
            Role::Alike
                | Role::Repeated
                | Role::Intensity
                | Role::WithoutChannels
                | Role::Variables
        )
    }

    pub(super) fn has_limits(&self) -> bool {
        self.min.or(self.above).or(self.max).is_some()
    }

    pub(super) fn is_within_limits(&self, number: f64) -> bool {
        (self.min.unwrap_or(f64::MIN)..=self.max.unwrap_or(f64::MAX)).contains(&number)
            && self.above.is_none_or(|above| number > above)
    }

    /// The end of the sentence "It must be ...".
    pub fn expectation(&self) -> String {
        if !self.expected.is_empty() {
            return self.expected.into();
        }
        let noun = self.kind.expectation();
        let max = self.max.filter(|&max| max < f64::MAX);
        match (self.min.filter(|&min| min > f64::MIN), self.above, max) {
            (Some(min), _, Some(max)) => format!("{noun} from {min} to {max}"),
            (Some(min), _, None) => format!("{noun} of at least {min}"),
            (None, Some(above), Some(max)) => format!("{noun} above {above} and at most {max}"),
            (None, Some(0.0), None) => "a positive number".into(),
            (None, Some(above), None) => format!("{noun} above {above}"),
            (None, None, Some(max)) => format!("{noun} of at most {max}"),
            (None, None, None) if self.min == Some(f64::MIN) => "a finite number".into(),
            (None, None, None) => noun,
        }
    }
}

impl Kind {
    fn expectation(self) -> String {
        let text = match self {
            Self::Choice(choices) => return format!("one of {}", choices.join(", ")),
            Self::WholeChoice(choices) => {
                let choices: Vec<_> = choices.iter().map(u8::to_string).collect();
                return format!("one of {}", choices.join(", "));
            }
            Self::Switch => "true or false",
            Self::Whole => "a whole number",
            Self::Number => "a number",
            Self::NumberOrAuto => "a number or auto",
            Self::Numbers => "numbers",
            Self::NumberByChannel => "a number, or one for each channel",
            Self::Text => "text",
            Self::Names => "names",
            Self::Sizes => "a number, or numbers by axis such as z=2,y=6,x=6",
            Self::Axis => "one of t, c, z, y, x",
            Self::Axes => "letters of axes, such as yx",
            Self::Dtype => "a type such as uint16 or float32",
            Self::Footprint => "one of ball, box",
            Self::Matrix => "rows of finite numbers, such as 1,0,5;0,1,-2",
            Self::Selector => "an index, or start:stop:step with a step other than zero",
            Self::Channel => "a name or an index",
            Self::Channels => "names or indices, such as DAPI,GFP or 0,2",
            Self::Drift => "\"auto\", or a finite (y, x) for each frame",
            Self::Optics => {
                "some of na, immersion_index, sample_index, modality, pinhole and sheet_thickness"
            }
            Self::Transform => "the result of register, or its .tfm file",
            Self::Table => "columns of one length",
            Self::Image => "one image",
            Self::Images => "an image, or several",
            Self::Stored => "as voxelmill stored it",
        };
        text.into()
    }
}
