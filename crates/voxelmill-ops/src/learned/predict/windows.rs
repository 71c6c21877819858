//! The step that runs a network on the windows of a tile, and adds up their outputs in a fixed order.

use std::array::from_fn;
use std::sync::{Arc, Mutex};

use voxelmill_core::host::lock;
use voxelmill_core::{Cancel, Cover, Error, Region, Result};
use voxelmill_device::{Arg, Kernel, Limits, Slot, Stream};
use voxelmill_engine::Callback;
use voxelmill_engine::contract::{CpuWork, Extents, GpuWork, Part, Properties, Tiled};

use super::lattice::{Lattice, NOWHERE};
use super::network::{Network, not_finite};
use super::probe::Shapes;
use crate::common::volume::indices;
use crate::common::{elements, elements_mut};
use crate::learned::tile::{clear, launch, with_channels};
use crate::learned::{C, Z};

/// Nanoseconds for a voxel of a window, as for a small U-Net.
const VOXEL_COST: f64 = 100.0;

pub struct Windows {
    pub network: Arc<dyn Network>,
    pub shapes: Shapes,
    /// Along z, y and x.
    pub lattices: [Lattice; 3],
    /// Held while the network runs, so that it takes the memory of one window.
    pub turn: Mutex<()>,
}

/// A box of channels within a dense array.
struct Place {
    first: usize,
    lengths: [usize; 3],
}

impl Place {
    fn new(lengths: [usize; 3], channel: usize, corner: [usize; 3]) -> Self {
        let first = Self { first: 0, lengths }.index(channel, corner);
        Self { first, lengths }
    }

    fn index(&self, channel: usize, [z, y, x]: [usize; 3]) -> usize {
        self.first + ((channel * self.lengths[0] + z) * self.lengths[1] + y) * self.lengths[2] + x
    }

    fn args(&self) -> impl Iterator<Item = Arg> {
        [self.first].into_iter().chain(self.lengths).map(Arg::Size)
    }
}

/// One window of one tile.
struct Cut<'a> {
    /// The timepoint in the tile's input, and the index there of each voxel of the window.
    input: Place,
    sources: [Vec<u32>; 3],
    /// The box of the window's output that goes to the tile's, and its weights.
    from: Place,
    to: Place,
    weights: [&'a [f32]; 3],
}

fn spatial(shape: &[usize; 5]) -> [usize; 3] {
    from_fn(|axis| shape[Z + axis])
}

impl Windows {
    fn held(&self, region: &Region) -> Region {
        let lattices = (Z..).zip(&self.lattices);
        lattices.fold(with_channels(*region, self.shapes.channels), |held, (axis, lattice)| {
            held.with_range(axis, lattice.need(&region.range(axis)))
        })
    }

    fn for_each_cut(
        &self,
        region: &Region,
        mut work: impl FnMut(Cut<'_>) -> Result<()>,
    ) -> Result<()> {
        let held = self.held(region);
        let lattices = &self.lattices;
        let lists: [_; 3] = from_fn(|axis| lattices[axis].windows_of(&region.range(Z + axis)));
        for frame in 0..region.shape[0] {
            for choice in indices(lists.map(<[_]>::len)) {
                let windows: [_; 3] = from_fn(|axis| &lists[axis][choice[axis]]);
                let cells: [_; 3] = from_fn(|axis| {
                    let own = region.range(Z + axis);
                    own.start.max(windows[axis].cells.start)..own.end.min(windows[axis].cells.end)
                });
                let in_window =
                    from_fn(|axis| lattices[axis].within(windows[axis], cells[axis].start));
                let in_tile = from_fn(|axis| cells[axis].start - region.start[Z + axis]);
                work(Cut {
                    input: Place::new(spatial(&held.shape), frame * held.shape[C], [0; 3]),
                    sources: from_fn(|axis| {
                        lattices[axis].sources(windows[axis], held.start[Z + axis])
                    }),
                    from: Place::new(self.shapes.cells(), region.start[C], in_window),
                    to: Place::new(spatial(&region.shape), frame * region.shape[C], in_tile),
                    weights: from_fn(|axis| {
                        let skipped = cells[axis].start - windows[axis].cells.start;
                        &windows[axis].weights[skipped..][..cells[axis].len()]
                    }),
                })?;
            }
        }
        Ok(())
    }

    /// The floats of a window, and of its output.
    fn floats(&self) -> [usize; 2] {
        [self.shapes.input(), self.shapes.output()].map(|shape| shape.iter().product())
    }

    fn in_turn<T>(&self, run: impl FnOnce(&dyn Network) -> Result<T>) -> Result<T> {
        let _turn = lock(&self.turn);
        Cancel::of_this_thread().check()?;
        let _callback = Callback::enter();
        run(&*self.network)
    }

    /// Runs the network between two buffers, in place if it is on the same card.
    fn run_between(&self, stream: &mut Stream, window: Slot, output: Slot) -> Result<()> {
        if let Some(card) = self.network.card()
            && let Some((from, to)) = stream.address(window, card).zip(stream.address(output, card))
        {
            stream.finish()?;
            let [input, output] = [self.shapes.input(), self.shapes.output()];
            return self.in_turn(|network| network.run_on_card((from, &input), (to, &output)));
        }
        let mut values = vec![0.0; self.floats()[0]];
        stream.download_table(window, &mut values)?;
        stream.upload_table(output, &self.in_turn(|network| self.shapes.run(network, values))?)
    }

    fn fault(&self) -> Error {
        not_finite(&*self.network, "a part of the image")
    }
}

impl Tiled for Windows {
    fn describe(&self) -> String {
        format!(
            "predict with {} on windows of {:?}",
            self.network.name(),
            &self.shapes.input()[1..]
        )
    }

    fn need(&self, _: usize, part: &Part) -> Cover {
        self.held(&part.region).into()
    }

    fn properties(&self) -> Properties {
        Properties { is_serial: true, ..Properties::default() }
    }

    /// On a GPU: a window, its output, a table, and a flag.
    fn scratch(&self, _: Extents<'_>, gpu: Option<Limits>) -> Vec<usize> {
        let [window, output] = self.floats();
        let words = [window, output, self.shapes.window.iter().sum(), 1];
        gpu.map(|_| words.map(|words| 4 * words).to_vec()).unwrap_or_default()
    }

    fn cost(&self, extents: Extents<'_>) -> f64 {
        let along = |axis: usize| self.lattices[axis].mean_windows(extents.output[Z + axis]);
        let windows = extents.output[0] as f64 * (0..3).map(along).product::<f64>();
        VOXEL_COST * windows * self.shapes.window.iter().product::<usize>() as f64
    }

    /// A window and its output, here and in the runtime.
    fn host_bytes(&self, _: Extents<'_>) -> usize {
        8 * self.floats().iter().sum::<usize>()
    }

    fn run_cpu(&self, work: CpuWork<'_>) -> Result<()> {
        let region = work.part.region;
        let tile = elements::<f32>(work.inputs[0].data);
        let result = elements_mut::<f32>(work.output);
        result.fill(0.0);
        self.for_each_cut(&region, |Cut { input, sources, from, to, weights }| {
            work.cancel.check()?;
            let mut window = Vec::with_capacity(self.floats()[0]);
            for [channel, z, y] in
                indices([self.shapes.channels, sources[0].len(), sources[1].len()])
            {
                window.extend(sources[2].iter().map(|&x| {
                    let at = [sources[0][z], sources[1][y], x];
                    if at.contains(&NOWHERE) {
                        0.0
                    } else {
                        tile[input.index(channel, at.map(|at| at as usize))]
                    }
                }));
            }
            let output = self.in_turn(|network| self.shapes.run(network, window))?;
            for [channel, z, y] in indices([region.shape[C], weights[0].len(), weights[1].len()]) {
                let values = &output[from.index(channel, [z, y, 0])..][..weights[2].len()];
                if !values.iter().all(|value| value.is_finite()) {
                    return Err(self.fault());
                }
                let sums = &mut result[to.index(channel, [z, y, 0])..];
                for ((sum, value), weight) in sums.iter_mut().zip(values).zip(weights[2]) {
                    *sum += weights[0][z] * weights[1][y] * weight * value;
                }
            }
            Ok(())
        })
    }

    fn run_gpu(&self, work: GpuWork<'_>) -> Result<()> {
        let GpuWork { part, inputs, output: result, scratch, stream, .. } = work;
        let [window, output, table, fault] = from_fn(|nth| scratch[nth]);
        let group = stream.limits().group_size;
        let [cut, add] = ["cut_window", "add_window"]
            .map(|entry| Kernel::new(entry, &[include_str!("windows.cl")], group));
        clear(stream, result, part.region.voxels())?;
        clear(stream, fault, 1)?;
        self.for_each_cut(&part.region, |Cut { input, sources, from, to, weights }| {
            stream.upload_table(table, &sources.concat())?;
            let more: Vec<_> =
                self.shapes.window.map(Arg::Size).into_iter().chain(input.args()).collect();
            launch(stream, &cut, [self.floats()[0], 1], &[inputs[0].data, table, window], &more)?;
            self.run_between(stream, window, output)?;
            stream.upload_table(table, &weights.concat())?;
            let lengths = weights.map(<[_]>::len);
            let count = part.region.shape[C] * lengths.iter().product::<usize>();
            let more: Vec<_> =
                lengths.map(Arg::Size).into_iter().chain(from.args()).chain(to.args()).collect();
            launch(stream, &add, [count, 1], &[output, table, result, fault], &more)
        })?;
        if stream.download_words(fault)? == [0] { Ok(()) } else { Err(self.fault()) }
    }
}
