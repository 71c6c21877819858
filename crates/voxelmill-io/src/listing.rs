//! A short-lived cache of files' scene lists, so that opening each scene in turn parses the file
//! only once.

use std::collections::HashMap;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use voxelmill_core::host::{PerProcess, lock};
use voxelmill_core::{Error, Result};

use crate::file::FileState;
use crate::open::{Container, Hints, Scene};
use crate::recognise::recognise;
use crate::remote;

/// A file with fewer scenes is parsed again for each.
const MIN_SCENES: usize = 5;
const MAX_KEPT: usize = 4;
/// An unused listing is dropped after this long, or after 20 times its parsing time if that is
/// longer.
const MIN_LIFETIME: Duration = Duration::from_secs(2);

pub struct Listing {
    pub container: Box<dyn Container>,
    pub names: Vec<String>,
    /// The scenes that have each name.
    by_name: HashMap<String, Vec<usize>>,
    hints: Hints,
}

struct CacheEntry {
    path: PathBuf,
    listing: Arc<Listing>,
    /// The files that the listing was read from.
    states: Vec<(PathBuf, FileState)>,
    lifetime: Duration,
    last_use: Instant,
}

#[derive(Default)]
struct Cache {
    kept: Vec<CacheEntry>,
    has_sweeper: bool,
}

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new(Mutex::default);

impl Listing {
    /// Parses the file, and keeps the result if it has many scenes.
    pub fn read(path: &Path, hints: Hints) -> Result<Arc<Self>> {
        let began = Instant::now();
        let container = recognise(path, hints)?;
        let names = container.scene_names();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            by_name.entry(name.clone()).or_default().push(index);
        }
        let listing = Arc::new(Self { container, names, by_name, hints });
        if listing.names.len() >= MIN_SCENES {
            keep(key_of(path), &listing, began.elapsed());
        }
        Ok(listing)
    }

    /// The listing that was kept for `path`, if the files that it was read from are unchanged.
    pub fn kept(path: &Path, hints: Hints) -> Option<Arc<Self>> {
        let path = key_of(path);
        let (listing, states) = {
            let mut cache = lock(CACHE.get());
            let kept = cache
                .kept
                .iter_mut()
                .find(|kept| kept.path == path && kept.listing.hints == hints)?;
            kept.last_use = Instant::now();
            (kept.listing.clone(), kept.states.clone())
        };
        states.iter().all(|(file, state)| FileState::of(file) == Some(*state)).then_some(listing)
    }

    /// The index of the scene that is `wanted`. `path` is for the message.
    pub fn choose(&self, path: &Path, wanted: Option<&Scene>) -> Result<usize> {
        const LISTED: usize = 24;
        let count = self.names.len();
        let problem = match wanted {
            None if count == 1 => return Ok(0),
            None => format!("has {count} scenes"),
            Some(&Scene::Index(index)) if index < count => return Ok(index),
            Some(Scene::Index(index)) => format!("has no scene {index}"),
            Some(Scene::Name(name)) => match self.by_name.get(name).map(Vec::as_slice) {
                Some(&[index]) => return Ok(index),
                Some(several) => format!("has {} scenes named {name:?}", several.len()),
                None => format!("has no scene named {name:?}"),
            },
        };
        let listed = self.names.iter().take(LISTED).enumerate();
        let mut list: Vec<_> = listed.map(|(at, name)| format!("{at} {name:?}")).collect();
        if count > LISTED {
            list.push(format!("and {} more", count - LISTED));
        }
        Err(Error::input(format!(
            "{} {problem}. Choose by index or name with scene= or --scene: {}.",
            path.display(),
            list.join(", ")
        )))
    }
}

fn key_of(path: &Path) -> PathBuf {
    let absolute = path::absolute(path).ok().filter(|_| !remote::is_url(path));
    absolute.unwrap_or_else(|| path.into())
}

/// Caches `listing`. `cost` is the time that reading it took.
fn keep(path: PathBuf, listing: &Arc<Listing>, cost: Duration) {
    let folder = path.is_dir().then(|| path.clone());
    let state_of = |file: PathBuf| {
        let state = FileState::of(&file).filter(|state| state.is_older_than(cost))?;
        Some((file, state))
    };
    let files = listing.container.documents().into_iter().chain(folder);
    let states: Option<Vec<_>> = files.map(state_of).collect();
    let mut cache = lock(CACHE.get());
    cache.kept.retain(|kept| kept.path != path);
    let Some(states) = states else { return };
    cache.has_sweeper = cache.has_sweeper
        || thread::Builder::new().name("voxelmill-listings".into()).spawn(sweep).is_ok();
    if !cache.has_sweeper {
        return;
    }
    let lifetime = MIN_LIFETIME.max(20 * cost);
    let last_use = Instant::now();
    cache.kept.sort_by_key(|kept| last_use - kept.last_use);
    cache.kept.truncate(MAX_KEPT - 1);
    cache.kept.push(CacheEntry { path, listing: listing.clone(), states, lifetime, last_use });
}

/// Drops listings as they expire, since each holds its file open.
fn sweep() {
    loop {
        thread::sleep(MIN_LIFETIME / 4);
        let mut cache = lock(CACHE.get());
        cache.kept.retain(|kept| kept.last_use.elapsed() < kept.lifetime);
        if cache.kept.is_empty() {
            cache.has_sweeper = false;
            return;
        }
    }
}
