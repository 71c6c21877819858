//! The crate as its users see it.

use std::sync::{Arc, Mutex};

use voxelmill::ndarray::{Array2, ArrayD, ArrayViewD, ArrayViewMutD, IxDyn, array, s};
use voxelmill::ops::{
    Deconvolve, FilterLabels, Gaussian, Selector, Slice, TheoreticalPsf, Transpose,
};
use voxelmill::{
    Axis, ErrorKind, Image, OpenOptions, Result, Runner, SaveOptions, Sink, Source, Table,
};

fn ramp() -> Image {
    Image::from_vec((0..24_u16).collect(), &[2, 3, 4], "zyx").unwrap()
}

#[test]
fn a_chain_goes_through_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let raw = folder.path().join("raw.ome.tif");
    let runner = Runner::new().device("cpu");
    runner.save(&ramp(), &raw, &SaveOptions::new().compression("zstd")).unwrap();
    assert_eq!(
        runner.save(&ramp(), &raw, &SaveOptions::new()).unwrap_err().kind(),
        ErrorKind::Exists
    );

    let cropped = OpenOptions::new()
        .spacing('x', 0.5)
        .open(&raw)
        .unwrap()
        .apply(Slice::new().x(Selector::stepped(.., 2)).z(1))
        .unwrap();
    assert_eq!(
        (cropped.axes(), cropped.shape(), cropped.spacing('x')),
        ("yx".into(), vec![3, 2], Some(1.0))
    );
    assert_eq!(runner.to_vec::<u16>(&cropped).unwrap().0, [12, 14, 16, 18, 20, 22]);
}

#[test]
fn mistakes_are_input_errors_that_name_the_cause() {
    let mistakes = [
        (ramp().median(f64::NAN).err(), "radius"),
        (ramp().median([1, 1]).err(), "zyx"),
        (ramp().percentile(1, 101).err(), "q must be a number from 0 to 100, but is 101"),
        (ramp().apply(Gaussian::new(1).cval(5)).err(), "cval"),
        (ramp().apply(Transpose::new().order([Axis::Y, Axis::Y])).err(), "different axes"),
        (ramp().affine(Vec::<Vec<f64>>::new()).err(), "matrix"),
        (ramp().map_tiles(0, |tile: ArrayD<u8>| Ok(tile)).err(), "uint16"),
        (Image::from_vec(vec![0_u8; 5], &[2, 3], "yx").err(), "5 pixels"),
        (Image::from_vec(vec![0_u8; 6], &[2, 3], "xy").err(), "order"),
        (Runner::new().to_vec::<f32>(&ramp()).err(), "uint16"),
    ];
    for (error, cause) in mistakes {
        let error = error.expect(cause);
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_watcher_can_cancel_and_no_file_is_left() {
    let folder = tempfile::tempdir().unwrap();
    let noise = (0..1_u32 << 22).map(|index| index.wrapping_mul(0x9e37_79b9)).collect();
    let slow = Image::from_vec(noise, &[16, 512, 512], "zyx").unwrap().median(40).unwrap();
    let error = Runner::new()
        .device("cpu")
        .watch(&|_| false)
        .save(&slow, folder.path().join("out.tif"), &SaveOptions::new())
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_plan_for_a_file_touches_nothing_and_is_what_saving_takes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.ome.zarr");
    let options = SaveOptions::new();
    let runner = Runner::new().device("cpu");
    let plan = runner.plan_save(&ramp(), &path, &options).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    let report = runner.save(&ramp(), &path, &options).unwrap();
    assert_eq!((report.tiles, report.device_bytes), (plan.tiles, plan.device_bytes));
    assert_eq!(runner.plan_save(&ramp(), &path, &options).unwrap_err().kind(), ErrorKind::Exists);
}

#[test]
fn a_generated_method_gives_the_slope_of_a_ramp() {
    let ramp = Image::from_vec((0..20_u16).map(|x| 3 * x).collect(), &[20], "x").unwrap();
    let (slopes, _) = cpu().to_vec::<f32>(&ramp.gradient_magnitude(1).unwrap()).unwrap();
    assert!((slopes[10] - 3.0).abs() < 1e-3, "{slopes:?}");
}

fn cpu() -> Runner<'static> {
    Runner::new().device("cpu")
}

#[test]
fn operators_take_images_and_numbers_on_either_side() -> Result<()> {
    let a = Image::from_vec(vec![1_u8, 200], &[2], "x")?;
    let b = Image::from_vec(vec![3_u8, 100], &[2], "x")?;
    assert_eq!(cpu().to_vec::<i16>(&(&a - &b)?)?.0, [-2, 100]);
    assert_eq!(cpu().to_vec::<i16>(&(10 - &a)?)?.0, [9, -190]);
    assert_eq!(cpu().to_vec::<f32>(&((&a + &b)? / 2.0)?)?.0, [2.0, 150.0]);
    assert_eq!(cpu().to_vec::<f32>(&(&a * f64::NEG_INFINITY)?)?.0, [f32::NEG_INFINITY; 2]);
    assert_eq!(cpu().to_vec::<i16>(&(-&a)?)?.0, [-1, -200]);
    Ok(())
}

#[test]
fn arrays_in_any_memory_order_keep_their_indices() -> Result<()> {
    let array = array![[1_i32, 2, 3], [4, 5, 6], [7, 8, 9]];
    let cut = array.clone().slice_move(s![1..2, ..]);
    for given in [array.clone(), array.reversed_axes(), cut] {
        let image = Image::from_ndarray(given.clone(), "yx")?;
        assert_eq!(cpu().to_ndarray::<i32>(&image)?.0, given.into_dyn());
    }
    Ok(())
}

struct Products;

impl Source for Products {
    type Pixel = f32;

    fn read(&self, start: &[usize], mut tile: ArrayViewMutD<'_, f32>) -> Result<()> {
        for (index, value) in tile.indexed_iter_mut() {
            *value = f32::from(
                u16::try_from((start[0] + index[0]) * (start[1] + index[1]) % 251).unwrap(),
            );
        }
        Ok(())
    }
}

struct Canvas(Mutex<Array2<f32>>);

impl Sink for Canvas {
    type Pixel = f32;

    fn write(&self, start: &[usize], tile: ArrayViewD<'_, f32>) -> Result<()> {
        let window = s![start[0]..start[0] + tile.shape()[0], start[1]..start[1] + tile.shape()[1]];
        self.0.lock().unwrap().slice_mut(window).assign(&tile);
        Ok(())
    }
}

/// Each value plus the one above it, which is zero in the first row.
#[allow(clippy::unnecessary_wraps, clippy::needless_pass_by_value)]
fn with_row_above(tile: ArrayD<f32>) -> Result<ArrayD<f32>> {
    let above = |at: &IxDyn| if at[0] == 0 { 0.0 } else { tile[[at[0] - 1, at[1]]] };
    Ok(ArrayD::from_shape_fn(tile.raw_dim(), |at| tile[&at] + above(&at)))
}

#[test]
fn a_source_a_function_and_a_sink_of_ones_own_are_tiled() -> Result<()> {
    let image = Image::from_source(Products, &[300, 400], "yx")?;
    let expected = with_row_above(cpu().to_ndarray(&image)?.0)?;
    let canvas = Arc::new(Canvas(Mutex::new(Array2::zeros((300, 400)))));
    let tight = cpu().memory(200_000).host_memory(2_000_000);
    let report = tight.write(&image.map_tiles(1, with_row_above)?, &canvas)?;
    assert!(report.tiles > 4);
    assert_eq!(canvas.0.lock().unwrap().view().into_dyn(), expected);
    let error = tight.write(&image.map_tiles(0, with_row_above)?, &canvas).unwrap_err();
    assert!(error.to_string().contains("halo"), "{error}");
    Ok(())
}

#[test]
fn images_and_tables_are_options_and_outputs_share_a_run() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let objective = TheoreticalPsf::new().na(1.1).wavelength(520).refractive_index(1.33);
    let psf = Image::generate(objective.spacing(0.2).shape(5))?;
    let even = Image::from_vec(vec![100_u16; 512], &[8, 8, 8], "zyx")?;
    let sharp = even.apply(Deconvolve::new(&psf).iterations(3))?;
    let labels = Image::from_vec(vec![1_u8, 2, 3], &[3], "x")?;
    let ages = vec![("label".into(), vec![1_i64, 3].into()), ("age".into(), vec![0.5, 7.0].into())];
    let old = labels.apply(FilterLabels::new().by("age").at_least(1).table(Table::new(ages)?))?;

    let paths = ["sharp.ome.tif", "old.ome.tif"].map(|name| folder.path().join(name));
    let old = Image::stack([&old, &old], Axis::Y)?;
    cpu().save_all(&[(&sharp, &paths[0]), (&old, &paths[1])], &SaveOptions::new())?;
    let (values, _) = cpu().to_vec::<f32>(&Image::open(&paths[0])?)?;
    assert!(values.iter().all(|value| (value - 100.0).abs() < 1.0));
    assert_eq!(cpu().to_vec::<u8>(&Image::open(&paths[1])?)?.0, [0, 0, 3, 0, 0, 3]);
    Ok(())
}
