//! Each volume's count, extremes, and exact sums of values and of squares.

use serde::{Deserialize, Serialize};
use voxelmill_core::{Cover, DType, Region, Result, Shape};
use voxelmill_device::{Arg, Kernel, Limits};
use voxelmill_engine::contract::{
    CpuWork, Extents, Fetch, GpuWork, Part, Summarizing, Tiled, Value,
};
use voxelmill_engine::{Image, Summary};

use super::WHOLE_SUMS_CL;
use super::exact::{Exact, decompose};
use super::query::Query;
use super::records::{self, Tally};
use super::scale::{Scale, Span};
use super::volumes::{self, volume_count, volume_length};
use crate::common::element::{Element, NUMBERS_CL, kernel_type};
use crate::common::keys::{KEYS_CL, Key, Order, with_key, with_key_width};
use crate::common::{PER_THREAD, elements, elements_mut, with_simd};
use crate::fill::DataMask;

/// A call writes one result for this many voxels: the count, the lowest and highest key, and then
/// the sum and the sum of squares as limbs. Limb `n` counts units of `2^(32 n)` lowest units.
const PIECE: usize = 1 << 15;
const HEAD: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Total {
    pub count: u64,
    pub low: u64,
    pub high: u64,
    pub sum: Exact,
    pub squares: Exact,
}

impl Default for Total {
    fn default() -> Self {
        Self { count: 0, low: u64::MAX, high: 0, sum: Exact::default(), squares: Exact::default() }
    }
}

impl Total {
    pub fn span(&self) -> Span {
        Span { low: self.low, high: self.high }
    }
}

impl Tally for Total {
    fn absorb(&mut self, other: Self) {
        self.count += other.count;
        (self.low, self.high) = (self.low.min(other.low), self.high.max(other.high));
        self.sum.add(other.sum);
        self.squares.add(other.squares);
    }
}

/// The totals of each volume's finite values. It is faster without the sums.
pub fn of_finite(image: &Image, with_sums: bool) -> Query<Vec<Total>> {
    let info = image.info();
    let volumes = volume_count(&image.info().shape);
    let spans = vec![Scale::new(info.dtype).finite(); volumes];
    Query::ask(vec![summary(image, spans, with_sums)], move |lists| {
        Ok(Query::Answered(records::by_volume(lists[0], volumes).collect()))
    })
}

/// Gives a [`Total`] for each volume, of the values in its span, which are finite.
pub fn summary(image: &Image, spans: Vec<Span>, with_sums: bool) -> Summary {
    let info = image.info();
    let (lowest, highest) = match info.dtype {
        DType::F64 => (-1074, 1023),
        DType::F16 | DType::F32 => (-149, 127),
        _ => (0, 63),
    };
    // A mantissa has 64 bits, and what is added reaches over up to five limbs.
    let unit = lowest - 63;
    let limbs = if with_sums { (highest - unit) as usize / 32 + 6 } else { 0 };
    let scale = Scale::new(info.dtype);
    let channels = info.shape[1];
    let mask = DataMask::of(info);
    volumes::summary_of_data(Totals { scale, channels, mask, spans, unit, limbs }, image)
}

struct Totals {
    scale: Scale,
    channels: usize,
    mask: DataMask,
    spans: Vec<Span>,
    /// The exponent of the sum's lowest unit. The squares' is twice that.
    unit: i32,
    /// The number of limbs of the sum. The sum of squares has twice as many.
    limbs: usize,
}

impl Totals {
    fn words(&self) -> usize {
        HEAD + 3 * self.limbs
    }

    /// Adds `sum * 2^exponent` and `squares * 4^exponent`.
    fn deposit(&self, limbs: &mut [i64], exponent: i32, sum: i128, squares: u128) {
        let position = (exponent - self.unit) as usize;
        let sign = sum.signum() as i64;
        deposit(limbs, position, sum.unsigned_abs(), sign);
        deposit(&mut limbs[self.limbs..], 2 * position, squares, 1);
    }

    fn sum_integers<T: Element, K: Key>(&self, piece: &[u8], span: Span, limbs: &mut [i64]) {
        // Squares of 64 bits are summed by halves.
        let mut sum = 0;
        let mut low = 0;
        let mut high = 0;
        for value in self.within::<T, K>(piece, span).map(T::to_integer) {
            let square = value.unsigned_abs().pow(2);
            sum += value;
            low += u128::from(square as u64);
            high += square >> 64;
        }
        self.deposit(limbs, 0, sum, low);
        self.deposit(limbs, 32, 0, high);
    }

    fn sum_floats<T: Element, K: Key>(&self, piece: &[u8], span: Span, limbs: &mut [i64]) {
        let mut by_exponent = vec![(0, 0); 32 * self.limbs];
        for value in self.within::<T, K>(piece, span) {
            let (mantissa, exponent) = decompose(value.to_f64());
            // Only zero lies below the unit.
            let (sum, squares) = &mut by_exponent[(exponent - self.unit).max(0) as usize];
            *sum += i128::from(mantissa);
            *squares += u128::from(mantissa.unsigned_abs()).pow(2);
        }
        for ((sum, squares), exponent) in by_exponent.into_iter().zip(self.unit..) {
            if squares > 0 {
                self.deposit(limbs, exponent, sum, squares);
            }
        }
    }

    fn within<T: Element, K: Key>(&self, piece: &[u8], span: Span) -> impl Iterator<Item = T> {
        let order = self.scale.order;
        (elements::<K>(piece).iter())
            .filter(move |&&bits| (span.low..=span.high).contains(&order.key(bits).into()))
            .map(|&bits| bytemuck::cast(bits))
    }

    fn sum(&self, piece: &[u8], span: Span, limbs: &mut [i64]) {
        limbs.fill(0);
        match self.scale.dtype {
            DType::F16 => self.sum_floats::<half::f16, u16>(piece, span, limbs),
            DType::F32 => self.sum_floats::<f32, u32>(piece, span, limbs),
            DType::F64 => self.sum_floats::<f64, u64>(piece, span, limbs),
            DType::I8 => self.sum_integers::<i8, u8>(piece, span, limbs),
            DType::U16 => self.sum_integers::<u16, u16>(piece, span, limbs),
            DType::I16 => self.sum_integers::<i16, u16>(piece, span, limbs),
            DType::U32 => self.sum_integers::<u32, u32>(piece, span, limbs),
            DType::I32 => self.sum_integers::<i32, u32>(piece, span, limbs),
            DType::U64 => self.sum_integers::<u64, u64>(piece, span, limbs),
            DType::I64 => self.sum_integers::<i64, u64>(piece, span, limbs),
            _ => self.sum_integers::<u8, u8>(piece, span, limbs),
        }
    }
}

/// Adds `sign * magnitude * 2^position`.
fn deposit(limbs: &mut [i64], position: usize, magnitude: u128, sign: i64) {
    let first = position / 32;
    let shift = position % 32;
    for nth in 0..4 {
        let digit = u64::from((magnitude >> (32 * nth)) as u32) << shift;
        limbs[first + nth] += sign * i64::from(digit as u32);
        limbs[first + nth + 1] += sign * (digit >> 32) as i64;
    }
}

/// The count, and the lowest and highest key.
fn extremes<K: Key>(piece: &[K], order: Order, span: Span) -> [u64; HEAD] {
    let first = K::truncated(span.low);
    let last = K::truncated(span.high);
    let zero = K::truncated(0);
    let ones = K::truncated(u64::MAX);
    let mut count = 0_u32;
    let mut low = ones;
    let mut high = zero;
    with_simd!(_ => for &bits in piece {
        let key = order.key(bits);
        let is_inside = first <= key && key <= last;
        let mask = if is_inside { ones } else { zero };
        count += u32::from(is_inside);
        (low, high) = (low.min(key | !mask), high.max(key & mask));
    });
    [count.into(), low.into(), high.into()]
}

impl Tiled for Totals {
    fn describe(&self) -> String {
        "image statistics".into()
    }

    fn need(&self, input: usize, part: &Part) -> Cover {
        self.mask.need(input, &part.region)
    }

    fn scratch(&self, extents: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        gpu.iter().map(|_| volume_count(&extents.output) * size_of::<Span>()).collect()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let tile = &work.part.region;
        let size = self.scale.dtype.size();
        let mut selection = self.mask.selection(tile, work.inputs, size);
        let mut results = elements_mut::<u64>(work.output).chunks_exact_mut(self.words());
        for (volume, pixels) in volumes::split(tile, self.channels, work.inputs[0].data, size) {
            let span = self.spans[volume];
            for ((nth, piece), result) in pixels.chunks(PIECE * size).enumerate().zip(&mut results)
            {
                work.cancel.check()?;
                let piece = selection.of(piece, nth * PIECE);
                let (head, limbs) = result.split_at_mut(HEAD);
                let found =
                    with_key!(size, K => extremes::<K>(elements(piece), self.scale.order, span));
                head.copy_from_slice(&found);
                if self.limbs > 0 {
                    self.sum(piece, span, bytemuck::cast_slice_mut(limbs));
                }
            }
        }
        Ok(())
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let tile = &work.part.region;
        let dtype = self.scale.dtype;
        let files =
            &[NUMBERS_CL, KEYS_CL, WHOLE_SUMS_CL, DataMask::KERNEL_CODE, include_str!("totals.cl")];
        let kernel = Kernel::new("totals", files, work.stream.limits().group_size);
        let mut kernel = with_key_width(kernel, dtype.size())
            .define("PIECE", PIECE)
            .define("BATCH", PER_THREAD)
            .define("LIMBS", self.limbs)
            .define("MASKED", u8::from(self.mask.is_used()));
        if self.limbs > 0 {
            kernel = kernel
                .define("VALUE", kernel_type(dtype))
                .define("UNIT", self.unit)
                .define("IS_WHOLE", u8::from(!dtype.is_float() && dtype.size() <= 4))
                .define("IS_F32", u8::from(dtype == DType::F32));
        }
        let spans = volumes::indices(tile, self.channels).map(|volume| self.spans[volume]);
        let spans: Vec<_> = spans.map(|span| [span.low, span.high]).collect();
        work.stream.upload_table(work.scratch[0], &spans)?;
        let length = volume_length(&tile.shape);
        let mut args =
            [work.inputs[0].data, work.output, work.scratch[0]].map(Arg::Buffer).to_vec();
        args.push(Arg::Size(length));
        args.extend(self.scale.order.args());
        args.extend(self.mask.args(tile, work.inputs.get(1).map(|mask| Arg::Buffer(mask.data))));
        let groups = spans.len() * length.div_ceil(PIECE);
        work.stream.launch(&kernel, groups, length.min(PIECE) + PIECE / 8, &args)
    }
}

impl Summarizing for Totals {
    fn partial_bytes(&self, tile: &Shape) -> usize {
        (volume_length(tile).div_ceil(PIECE) * 8 * self.words()).saturating_mul(volume_count(tile))
    }

    fn collect(&self, tile: &Region, fetch: Fetch<'_>) -> Result<Vec<u8>> {
        let words: Vec<u64> =
            bytemuck::pod_collect_to_vec(&fetch(0..self.partial_bytes(&tile.shape))?);
        let total = |pieces: &[u64]| {
            let mut total = Total::default();
            let mut limbs = vec![0_i128; 3 * self.limbs];
            for piece in pieces.chunks_exact(self.words()).filter(|piece| piece[0] > 0) {
                total.count += piece[0];
                (total.low, total.high) = (total.low.min(piece[1]), total.high.max(piece[2]));
                for (limb, &word) in limbs.iter_mut().zip(&piece[HEAD..]) {
                    *limb += i128::from(word as i64);
                }
            }
            let joined = |limbs: &[i128], unit: i32| {
                let terms = limbs.iter().zip((unit..).step_by(32));
                terms.fold(Exact::default(), |sum, (&limb, at)| sum.plus(Exact::new(limb, at)))
            };
            let (sum, squares) = limbs.split_at(self.limbs);
            Total { sum: joined(sum, self.unit), squares: joined(squares, 2 * self.unit), ..total }
        };
        let totals = words.chunks_exact(words.len() / volume_count(&tile.shape)).map(total);
        Ok(volumes::list(tile, self.channels, totals))
    }

    fn merge(&self, total: &mut Vec<u8>, partial: &[u8]) {
        records::merge::<Total>(total, partial);
    }

    fn finish(&self, total: Option<Vec<u8>>) -> Result<Value> {
        Ok(Value::Bytes(total.unwrap_or_default()))
    }
}
