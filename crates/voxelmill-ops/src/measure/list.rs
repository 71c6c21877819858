//! Reading the objects that a pass has summed, on all cores.

use std::sync::Mutex;

use rayon::prelude::*;
use voxelmill_core::host::{self, lock};
use voxelmill_core::{Cancel, Result, threads};

use super::object::Object;
use super::sums::{Sums, Tabulated};
use crate::statistics::records::{self, Group, Key};

/// The objects that one thread works on at a time, and how many such pieces make a batch.
const PIECE: usize = 1024;
pub const PIECES: usize = 128;

pub type Piece<'a> = &'a mut dyn Iterator<Item = (Key, Object)>;

pub enum List<'a> {
    Records(&'a [u8]),
    Table(Tabulated<'a>),
}

fn object_of(group: &Group<'_>) -> (Key, Object) {
    (group.key, group.tally())
}

impl<'a> List<'a> {
    /// `bytes` are the value of a pass of `sums`.
    pub fn new(sums: &'a Sums, bytes: &'a [u8]) -> Self {
        sums.tabulated(bytes).map_or(Self::Records(bytes), Self::Table)
    }

    /// At least the number of objects.
    pub fn most(&self) -> usize {
        match self {
            Self::Records(list) => records::count(list),
            Self::Table(table) => table.rows(),
        }
    }

    pub fn keys(&self) -> Box<dyn Iterator<Item = Key> + '_> {
        match self {
            Self::Records(list) => Box::new(records::groups(list).map(|group| group.key)),
            Self::Table(_) => Box::new(self.objects().map(|(key, _)| key)),
        }
    }

    pub fn objects(&self) -> Box<dyn Iterator<Item = (Key, Object)> + '_> {
        match self {
            Self::Records(list) => Box::new(records::groups(list).map(|group| object_of(&group))),
            Self::Table(table) => Box::new(table.objects(0..table.rows())),
        }
    }

    /// Gives `work` the objects in pieces, and `take` the results in order. There is at least one
    /// piece, and any may be empty.
    pub fn in_pieces<R: Send>(
        &self,
        work: impl Fn(Piece<'_>) -> R + Sync,
        take: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Records(list) => records_in_pieces(list, &work, take),
            Self::Table(table) => table_in_pieces(table, &work, take),
        }
    }
}

fn table_in_pieces<R: Send>(
    table: &Tabulated<'_>,
    work: &(impl Fn(Piece<'_>) -> R + Sync),
    mut take: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let pieces = table.rows().div_ceil(PIECE).max(1);
    for first in (0..pieces).step_by(PIECES) {
        Cancel::of_this_thread().check()?;
        let results: Vec<_> =
            (first..pieces.min(first + PIECES)).map(|_| Mutex::new(None)).collect();
        threads::share(results.len(), host::cores(), &|nth| {
            let start = (first + nth) * PIECE;
            let result = work(&mut table.objects(start..table.rows().min(start + PIECE)));
            *lock(&results[nth]) = Some(result);
            Ok(())
        })?;
        results.iter().filter_map(|result| lock(result).take()).try_for_each(&mut take)?;
    }
    Ok(())
}

fn records_in_pieces<R: Send>(
    list: &[u8],
    work: &(impl Fn(Piece<'_>) -> R + Sync),
    mut take: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let work = |piece: &[Group<'_>]| work(&mut piece.iter().map(object_of));
    let mut groups = records::groups(list).peekable();
    loop {
        Cancel::of_this_thread().check()?;
        let mut next_piece = || Some(groups.by_ref().take(PIECE).collect::<Vec<_>>());
        let first = next_piece().unwrap_or_default();
        let results = if first.len() < PIECE {
            vec![work(&first)]
        } else {
            // Reading the groups cannot be shared, so it overlaps the work on earlier ones.
            let later = std::iter::from_fn(next_piece).take_while(|piece| !piece.is_empty());
            let pieces = std::iter::once(first).chain(later).take(PIECES).enumerate();
            let mut results: Vec<_> = host::in_pool(|| {
                Ok(pieces.par_bridge().map(|(nth, piece)| (nth, work(&piece))).collect())
            })?;
            results.sort_unstable_by_key(|&(nth, _)| nth);
            results.into_iter().map(|(_, result)| result).collect()
        };
        results.into_iter().try_for_each(&mut take)?;
        if groups.peek().is_none() {
            return Ok(());
        }
    }
}
