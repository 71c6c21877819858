//! The steps that every tile of a pass goes through, and what each needs from the others.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use voxelmill_core::{Cover, Layout, Region, Shape, Source, voxels};

use crate::contract::{Extents, Part, Placement, Properties, Summarizing, Tiled};
use crate::device_memory::resident::Resident;
use crate::graph::{Image, Work, inputs_first};
use crate::stages::Goal;

pub enum Action {
    Read(Arc<dyn Source>),
    Compute(Arc<dyn Tiled>),
    /// A reduction. Its inputs come from `section`, which runs once for each batch of the `steps`.
    Reduce {
        operation: Arc<dyn Tiled>,
        steps: usize,
        section: Section,
    },
    Summarize {
        operation: Arc<dyn Summarizing>,
        goal: usize,
    },
    Deliver {
        layout: Layout,
        goal: usize,
    },
}

pub struct ScheduleStep {
    pub action: Action,
    pub properties: Properties,
    /// Indices of earlier steps.
    pub inputs: Vec<usize>,
    /// The size of an element of the step's image.
    pub element: usize,
}

/// Steps that run once each, in this order.
pub type Section = Vec<usize>;

pub struct Schedule {
    pub steps: Vec<ScheduleStep>,
    pub main: Section,
    /// The space that is divided into tiles.
    pub shape: Shape,
}

impl ScheduleStep {
    pub fn operation(&self) -> Option<&dyn Tiled> {
        match &self.action {
            Action::Compute(operation) | Action::Reduce { operation, .. } => Some(&**operation),
            Action::Summarize { operation, .. } => Some(&**operation),
            Action::Read(_) | Action::Deliver { .. } => None,
        }
    }

    pub fn is_callback(&self) -> bool {
        self.properties.placement == Placement::Callback
    }

    /// What `part` needs of each input.
    pub fn needs(&self, part: &Part) -> Vec<Cover> {
        let need = |input| {
            self.operation()
                .map_or_else(|| part.region.into(), |operation| operation.need(input, part))
        };
        (0..self.inputs.len()).map(need).collect()
    }

    /// The size of the inputs and the output of its largest call.
    pub fn call_bytes(&self, schedule: &Schedule, extents: Extents<'_>) -> usize {
        let inputs = self.inputs.iter().zip(extents.inputs);
        inputs.fold(self.output_bytes(&extents.output), |sum, (&input, shape)| {
            sum.saturating_add(schedule.steps[input].output_bytes(shape))
        })
    }

    /// The size of the step's output over `shape`.
    pub fn output_bytes(&self, shape: &Shape) -> usize {
        match &self.action {
            Action::Summarize { operation, .. } => operation.partial_bytes(shape),
            Action::Deliver { .. } => 0,
            _ => voxels(shape).saturating_mul(self.element),
        }
    }
}

/// Batch number `index` of a reduction's `steps`, where a batch has `depth` of them.
pub fn step_batch(steps: usize, depth: usize, index: usize) -> Range<usize> {
    index * depth..steps.min((index + 1) * depth)
}

impl Schedule {
    /// The placement of each step that computes.
    pub fn placements(&self) -> impl Iterator<Item = Placement> {
        let computing = self.steps.iter().filter(|step| step.operation().is_some());
        computing.map(|step| step.properties.placement)
    }

    pub fn new(goals: &[Goal]) -> Self {
        let mut schedule = Self { steps: Vec::new(), main: Vec::new(), shape: goals[0].shape() };
        let roots: Vec<_> = goals.iter().flat_map(Goal::inputs).cloned().collect();
        let (mut main, step_of) = schedule.add_section(&roots);
        for (index, goal) in goals.iter().enumerate() {
            let (action, element) = match goal {
                Goal::Deliver { image, layout, .. } => {
                    (Action::Deliver { layout: *layout, goal: index }, image.info().dtype.size())
                }
                Goal::Park { image, .. } => {
                    let layout = Resident::LAYOUT;
                    (Action::Deliver { layout, goal: index }, image.info().dtype.size())
                }
                Goal::Summarize(summary) => (
                    Action::Summarize { operation: Arc::clone(&summary.operation), goal: index },
                    1,
                ),
            };
            main.push(schedule.steps.len());
            let properties = match goal {
                Goal::Summarize(summary) => summary.operation.properties(),
                _ => Properties::default(),
            };
            schedule.steps.push(ScheduleStep {
                action,
                properties,
                inputs: goal.inputs().iter().map(|input| step_of[&input.id()]).collect(),
                element,
            });
        }
        Self { main, ..schedule }
    }

    /// Adds the steps that compute `roots`. Also gives the step of each image, by id.
    fn add_section(&mut self, roots: &[Image]) -> (Section, HashMap<usize, usize>) {
        let mut section = Vec::new();
        let mut step_of = HashMap::new();
        for image in inputs_first(roots, Image::id, |image| {
            if image.is_reduction() || image.stored().is_some() { &[] } else { image.inputs() }
        }) {
            let find = |known: &HashMap<usize, usize>| {
                image.inputs().iter().map(|input| known[&input.id()]).collect()
            };
            let (action, inputs) =
                match (image.stored(), image.work(), image.properties().reduction) {
                    (Some(source), ..) => (Action::Read(source), Vec::new()),
                    (_, work, _) if work.is_copy() || image.properties().is_identity => {
                        step_of.insert(image.id(), step_of[&image.inputs()[0].id()]);
                        continue;
                    }
                    (_, Work::Tiled(operation), None) => {
                        (Action::Compute(Arc::clone(operation)), find(&step_of))
                    }
                    (_, Work::Tiled(operation), Some(reduction)) => {
                        let (section, inner) = self.add_section(image.inputs());
                        (
                            Action::Reduce {
                                operation: Arc::clone(operation),
                                steps: reduction.steps,
                                section,
                            },
                            find(&inner),
                        )
                    }
                    _ => unreachable!("stages are resolved before a pass is scheduled"),
                };
            step_of.insert(image.id(), self.steps.len());
            section.push(self.steps.len());
            let properties = image.properties().clone();
            self.steps.push(ScheduleStep {
                action,
                properties,
                inputs,
                element: image.info().dtype.size(),
            });
        }
        (section, step_of)
    }

    /// What the goals ask of the main section for one tile.
    pub fn tile_requests(&self, tile: Region) -> Vec<(usize, Cover)> {
        let is_goal = |&step: &usize| {
            matches!(self.steps[step].action, Action::Deliver { .. } | Action::Summarize { .. })
        };
        self.main.iter().copied().filter(is_goal).map(|step| (step, tile.into())).collect()
    }

    /// Traces the requests backwards through `section`. Gives the cover that each step must
    /// produce, so that one evaluation serves all its consumers.
    pub fn trace(
        &self,
        section: &[usize],
        requests: impl IntoIterator<Item = (usize, Cover)>,
    ) -> Vec<Cover> {
        let place = |step: usize| section.partition_point(|&other| other < step);
        let mut asked = vec![Vec::new(); section.len()];
        for (step, cover) in requests {
            asked[place(step)].push(cover);
        }
        let mut covers = vec![Cover::default(); section.len()];
        for (at, &index) in section.iter().enumerate().rev() {
            let step = &self.steps[index];
            covers[at] = std::mem::take(&mut asked[at]).into_iter().collect();
            if let Action::Read(source) = &step.action {
                // Planes picked from one chunk are read together, so that it is decoded once.
                for (runs, chunk) in covers[at].0.iter_mut().zip(source.layout().chunk).take(3) {
                    runs.bridge_within(chunk);
                }
            } else if !matches!(step.action, Action::Reduce { .. }) {
                for (region, _) in covers[at].boxes() {
                    for (&input, need) in
                        step.inputs.iter().zip(step.needs(&Part { region, steps: 0..1 }))
                    {
                        asked[place(input)].push(need);
                    }
                }
            }
        }
        covers
    }

    /// Whether it reads or writes an image that stays on a device.
    pub fn has_residents(&self) -> bool {
        self.steps.iter().any(|step| match &step.action {
            Action::Read(source) => source.layout() == Resident::LAYOUT,
            Action::Deliver { layout, .. } => *layout == Resident::LAYOUT,
            _ => false,
        })
    }

    /// Whether a GPU would have nothing to do but move voxels.
    pub fn only_moves(&self) -> bool {
        self.placements()
            .all(|placement| matches!(placement, Placement::WithItsData | Placement::Callback))
    }

    /// The most steps of any reduction.
    pub fn deepest_reduction(&self) -> usize {
        let steps = |step: &ScheduleStep| {
            if let Action::Reduce { steps, .. } = step.action { steps } else { 1 }
        };
        self.steps.iter().map(steps).max().unwrap_or(1)
    }

    /// The smallest shape that is whole chunks for every sink.
    pub fn sink_quantum(&self) -> Shape {
        let mut quantum = [1; 5];
        for step in &self.steps {
            let Action::Deliver { layout, .. } = &step.action else { continue };
            for (axis, length) in quantum.iter_mut().enumerate() {
                let extent = self.shape[axis].max(1);
                let multiples = (*length..extent).step_by(*length);
                *length = multiples
                    .take(layout.chunk[axis])
                    .find(|multiple| multiple % layout.chunk[axis] == 0)
                    .unwrap_or(extent);
            }
        }
        quantum
    }

    /// How messages refer to the pass.
    pub fn describe(&self) -> String {
        let mut names: Vec<_> =
            self.steps.iter().filter_map(ScheduleStep::operation).map(Tiled::describe).collect();
        names.dedup();
        match names.len() {
            0 => "copying".into(),
            1..=3 => names.join(", then "),
            count => format!("a chain of {count} steps that starts with {}", names[0]),
        }
    }
}
