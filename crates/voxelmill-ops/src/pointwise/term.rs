//! The value of a part of an expression, with the program that computes it.

use voxelmill_core::{Axis, DType, Error, ImageInfo, Notice, Result};
use voxelmill_engine::Image;

use super::broadcast::broadcast_info;
use super::fused::Fused;
use super::program::{FusedProgram, Op};
use super::types::{Bounds, Class, Number};

/// Longer programs are split, so that a kernel's arguments fit the 1 kB that every driver allows.
const MAX_STEPS: usize = 96;
const MAX_INPUTS: usize = 8;

/// An image or a number that an expression refers to by name.
#[derive(Clone)]
pub struct Term {
    pub(super) dtype: DType,
    /// Meaningless for floats.
    pub(super) bounds: Bounds,
    /// Set for a plain number. It gets a program only once the class it is used in is known.
    pub(super) number: Option<Number>,
    program: FusedProgram,
    result: usize,
    /// Absent until an image is involved.
    info: Option<ImageInfo>,
    pub(super) is_labels: bool,
    /// Whether its last step is `&`, `|` or `^` between a mask and something else.
    pub(super) mixes_mask_and_bits: bool,
    notices: Vec<Notice>,
}

impl From<Number> for Term {
    fn from(number: Number) -> Self {
        let (dtype, bounds) = match number {
            Number::Whole(value) => {
                let bounds = Bounds::exactly(value);
                let held = if value < 0 { bounds } else { bounds.join(Bounds::of(DType::U8)) };
                (held.narrowest_type().expect("whole numbers fit 64 bits"), bounds)
            }
            Number::Real(_) => (DType::F32, Bounds::TRUTH),
        };
        Self { number: Some(number), ..Self::empty(dtype, bounds) }
    }
}

impl From<f64> for Term {
    fn from(value: f64) -> Self {
        Number::Real(value).into()
    }
}

impl From<i64> for Term {
    fn from(value: i64) -> Self {
        Number::Whole(value.into()).into()
    }
}

impl From<bool> for Term {
    fn from(value: bool) -> Self {
        Self { dtype: DType::Bool, ..Number::Whole(value.into()).into() }
    }
}

/// An image that is itself an expression contributes its program. This is how chained operators are
/// fused.
impl From<&Image> for Term {
    fn from(image: &Image) -> Self {
        let Some((fused, inputs)) = image.as_tiled::<Fused>() else { return Self::loading(image) };
        let program = FusedProgram { steps: fused.steps.clone(), inputs: inputs.to_vec() };
        Self {
            program,
            result: fused.result,
            bounds: fused.bounds,
            mixes_mask_and_bits: fused.mixes_mask_and_bits,
            ..Self::loading(image)
        }
    }
}

impl Term {
    fn empty(dtype: DType, bounds: Bounds) -> Self {
        let program = FusedProgram::default();
        let notices = Vec::new();
        Self {
            dtype,
            bounds,
            number: None,
            program,
            result: 0,
            info: None,
            is_labels: false,
            mixes_mask_and_bits: false,
            notices,
        }
    }

    fn loading(image: &Image) -> Self {
        let info = image.info();
        let mut term = Self::empty(info.dtype, Bounds::of(info.dtype));
        term.result = term.program.load(image);
        let notices = image.notices().to_vec();
        Self { info: Some(info.clone()), is_labels: info.is_labels, notices, ..term }
    }

    /// Applies each of `ops` in `class`: the first to `args`, and the others to what came before.
    pub(super) fn apply(
        ops: &[Op],
        args: &[&Self],
        class: Class,
        (dtype, bounds): (DType, Bounds),
    ) -> Result<Self> {
        let build = |args: &[&Self]| -> Result<Self> {
            let mut term = Self::empty(dtype, bounds);
            let mut places =
                args.iter().map(|arg| term.take(arg, class)).collect::<Result<Vec<_>>>()?;
            for &op in ops {
                places = vec![term.program.push(op, class, places)];
            }
            term.name_after(args);
            Ok(Self { result: places[0], ..term })
        };
        let term = build(args)?;
        if term.program.steps.len() <= MAX_STEPS && term.program.inputs.len() <= MAX_INPUTS {
            return Ok(term);
        }
        let cut = args.iter().map(|arg| arg.computed()).collect::<Result<Vec<_>>>()?;
        build(&cut.iter().collect::<Vec<_>>())
    }

    /// The same value, calibrated and named as if its operands had come in this order.
    pub(super) fn described_by(mut self, args: &[Self]) -> Result<Self> {
        if let [Some(first), Some(second)] = [&args[0].info, &args[1].info] {
            self.info = Some(broadcast_info(first, second)?);
            self.name_after(&[&args[0], &args[1]]);
        }
        Ok(self)
    }

    /// Names a single channel after the first operand that is no mask, so that GFP within a mask of
    /// DAPI is still GFP.
    fn name_after(&mut self, args: &[&Self]) {
        let values = args.iter().filter(|arg| arg.dtype != DType::Bool);
        let named = values.filter_map(|arg| arg.info.as_ref()).find(|arg| arg.channels.len() == 1);
        if let Some((info, named)) = self.info.as_mut().zip(named)
            && info.shape[Axis::C.index()] == 1
        {
            info.channels.clone_from(&named.channels);
            info.light.clone_from(&named.light);
        }
    }

    /// Makes `arg` a step of this program, in `class`.
    fn take(&mut self, arg: &Self, class: Class) -> Result<usize> {
        self.info = match (self.info.take(), &arg.info) {
            (Some(first), Some(second)) => Some(broadcast_info(&first, second)?),
            (first, second) => first.or_else(|| second.clone()),
        };
        let unknown = |notice: &&Notice| !self.notices.contains(notice);
        let notices: Vec<_> = arg.notices.iter().filter(unknown).cloned().collect();
        self.notices.extend(notices);
        let mut constant = |bits, class| self.program.push(Op::Constant(bits), class, Vec::new());
        let place = match (arg.number, class) {
            (None, _) => self.program.include(&arg.program, arg.result),
            (Some(number), Class::F64) => constant(number.to_f64().to_bits(), class),
            (Some(Number::Whole(value)), Class::I128) if value < 0 => {
                constant(value as u64, Class::I64)
            }
            (Some(Number::Whole(value)), Class::I32 | Class::I64 | Class::I128) => {
                constant(value as u64, class)
            }
            (Some(number), _) => constant((number.to_f64() as f32).to_bits().into(), Class::F32),
        };
        Ok(self.program.convert(place, class))
    }

    /// The same value, computed by a separate kernel.
    fn computed(&self) -> Result<Self> {
        if self.info.is_some() {
            Ok(Self { bounds: self.bounds, ..Self::loading(&self.to_image()?) })
        } else if self.program.steps.len() < MAX_STEPS / 4 {
            Ok(self.clone())
        } else {
            Err(Error::input(
                "Too much of the expression is numbers alone. Work that part out first.",
            ))
        }
    }

    /// Sets the coverage for a choice among `values`. If one of them is an image without fill, it
    /// is taken to fill in the others.
    pub(super) fn chosen_from(mut self, values: &[Self]) -> Self {
        let is_whole = |info: &ImageInfo| info.coverage.is_none() && info.shape[2..] != [1; 3];
        if let Some(info) = &mut self.info
            && values.iter().filter_map(|value| value.info.as_ref()).any(is_whole)
        {
            info.coverage = None;
        }
        self
    }

    pub(super) fn is_number_like(&self) -> bool {
        self.info.is_none()
    }

    pub(super) fn to_image(&self) -> Result<Image> {
        let info = self.info.as_ref().ok_or_else(|| {
            Error::input("The expression is a number, and no image. Use an image's name in it.")
        })?;
        let info = ImageInfo { is_labels: self.is_labels, ..info.with_dtype(self.dtype) };
        let mut program = self.program.clone();
        let result = program.convert(self.result, Class::of(self.dtype));
        let image = match &program.inputs[..] {
            [input] if result == 0 && *input.info() == info => input.clone(),
            inputs => {
                let mut fused = Fused::new(&program, result, self.bounds, &info);
                fused.mixes_mask_and_bits = self.mixes_mask_and_bits;
                Image::tiled(fused, inputs, info)?
            }
        };
        Ok(self.notices.iter().cloned().fold(image, Image::with_notice))
    }
}
