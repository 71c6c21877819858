//! Processing a whole light-sheet experiment, as a batch with a task for each stack of each channel.

mod discover;
mod feed;
mod keys;
mod offset;
mod options;
mod products;
mod psf;
mod remote;
mod roi;
mod setup;
mod stores;
mod summary;
mod task;
mod tree;

use std::path::Path;

use serde_json::{Map, Value};
use voxelmill_core::{Notice, NoticeKind, Result};
use voxelmill_engine::Settings;

use self::discover::Experiment;
use self::feed::StackFeed;
use self::options::Options;
use self::remote::RemoteRun;
pub use self::remote::process_stack;
pub use self::summary::Summary;
use crate::batch::{self, Destination, Observer, Shared};
use crate::cluster::WholeTasks;

fn adjusted(message: String) -> Notice {
    Notice::new(NoticeKind::Adjusted, message)
}

/// Processes `input` into the folder `output`. Stacks that fail are in the summary, and are no error.
pub fn run(
    input: &Path,
    output: &Path,
    given: &Map<String, Value>,
    settings: &Settings,
    observer: &mut dyn Observer,
) -> Result<Summary> {
    let options = &Options::read(given)?;
    if options.joining.is_asked() && !options.batch.watch {
        options.joining.check(input)?;
    }
    let experiment = Experiment { input, output, options };
    let mut shared =
        Shared::new(options.batch.clone(), Destination::Folder(output.into()), settings)?;
    shared.noun = "stack";
    shared.lists_chunks = false;
    let mut remote_run = None;
    if let Some(cluster) = &settings.cluster {
        shared.whole_tasks = Some(WholeTasks::new(cluster, input, output, observer)?);
        remote_run = Some(RemoteRun::new(&experiment, given)?);
    }
    let mut feed = StackFeed::new(experiment, settings, remote_run.as_ref());
    let summary = batch::run(&mut feed, &shared, observer)?;
    if (options.one_store || options.joining.is_asked())
        && !options.batch.plan
        && summary.check().is_ok()
    {
        let outputs = summary.inputs.iter().flat_map(|input| &input.outputs).map(Path::new);
        stores::gather(outputs, experiment, settings, observer)?;
    }
    Ok(Summary::new(feed.used, summary))
}
