//! Partial results by volume and label, as compact bytes.
//!
//! A list of records is a header and any number of sections, each sorted by key. Lists merge by
//! appending, and are read by walking all sections at once, so neither needs memory of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The header holds the list's length when it was last searched for repeated keys.
const HEADER: usize = size_of::<usize>();
/// A section starts with the length of its records, and their number.
const SECTION_HEADER: usize = size_of::<[usize; 2]>();
const MIN_SEARCHED: usize = 1 << 20;
const OWN_BYTES: &str = "records are written and read by one run";

/// The partial result for one key, from some of its pixels.
pub trait Tally: Serialize + DeserializeOwned {
    /// Merges another tally. It must be exact, so that the result does not depend on the order.
    fn absorb(&mut self, other: Self);
}

/// A volume's index, and a label or zero.
pub type Key = (usize, u64);

pub fn empty() -> Vec<u8> {
    vec![0; HEADER]
}

/// Adds a section of `records`, whose keys ascend.
pub fn add_section(list: &mut Vec<u8>, records: impl Iterator<Item = (Key, impl Serialize)>) {
    let start = list.len();
    list.extend([0; SECTION_HEADER]);
    let mut count = 0_usize;
    let mut head = [0; 32];
    let mut body = vec![0; 256];
    for (key, tally) in records {
        let length = loop {
            match postcard::to_slice(&tally, &mut body) {
                Err(postcard::Error::SerializeBufferFull) => body.resize(4 * body.len(), 0),
                written => break written.expect(OWN_BYTES).len(),
            }
        };
        list.extend_from_slice(postcard::to_slice(&(key, length), &mut head).expect(OWN_BYTES));
        list.extend_from_slice(&body[..length]);
        count += 1;
    }
    let header = [list.len() - start - SECTION_HEADER, count];
    list[start..][..SECTION_HEADER].copy_from_slice(bytemuck::bytes_of(&header));
}

/// The records of each section, and their number.
fn sections(list: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut rest = list.get(HEADER..).unwrap_or_default();
    std::iter::from_fn(move || {
        let [length, count] = bytemuck::pod_read_unaligned(rest.split_off(..SECTION_HEADER)?);
        Some((rest.split_off(..length)?, count))
    })
}

/// The number of records, of which several may share a key.
pub fn count(list: &[u8]) -> usize {
    sections(list).map(|(_, count)| count).sum()
}

/// Appends `partial`. Now and then repeated keys are merged, so that the list grows with the keys
/// and not with the tiles.
pub fn merge<T: Tally>(list: &mut Vec<u8>, partial: &[u8]) {
    list.extend_from_slice(&partial[HEADER..]);
    let searched: usize = bytemuck::pod_read_unaligned(&list[..HEADER]);
    if list.len() < MIN_SEARCHED.max(4 * searched) {
        return;
    }
    if 2 * groups(list).count() <= count(list) {
        let mut merged = empty();
        add_section(&mut merged, groups(list).map(|group| (group.key, group.tally::<T>())));
        *list = merged;
    }
    let length = list.len();
    list[..HEADER].copy_from_slice(&length.to_ne_bytes());
}

/// The records of one key.
pub struct Group<'a> {
    pub key: Key,
    first: &'a [u8],
    others: Vec<&'a [u8]>,
}

impl Group<'_> {
    pub fn tally<T: Tally>(&self) -> T {
        let read = |bytes| postcard::from_bytes::<T>(bytes).expect(OWN_BYTES);
        let mut tally = read(self.first);
        self.others.iter().for_each(|other| tally.absorb(read(other)));
        tally
    }
}

/// The groups of a list, by ascending key.
pub struct Groups<'a> {
    /// The next key of each section that has one, with the section's index.
    keys: BinaryHeap<Reverse<(Key, usize)>>,
    /// What follows that key.
    sections: Vec<&'a [u8]>,
}

pub fn groups(list: &[u8]) -> Groups<'_> {
    let mut groups = Groups { keys: BinaryHeap::new(), sections: Vec::new() };
    for (section, _) in sections(list) {
        if let Ok((key, section)) = postcard::take_from_bytes(section) {
            groups.keys.push(Reverse((key, groups.sections.len())));
            groups.sections.push(section);
        }
    }
    groups
}

impl<'a> Groups<'a> {
    fn next_record(&mut self, wanted: Key) -> Option<&'a [u8]> {
        let mut lowest = self.keys.peek_mut().filter(|lowest| lowest.0.0 == wanted)?;
        let section = &mut self.sections[lowest.0.1];
        let (length, rest) = postcard::take_from_bytes(section).expect(OWN_BYTES);
        let (tally, rest) = rest.split_at(length);
        match postcard::take_from_bytes(rest) {
            Ok(next) => (lowest.0.0, *section) = next,
            Err(_) => drop(PeekMut::pop(lowest)),
        }
        Some(tally)
    }
}

impl<'a> Iterator for Groups<'a> {
    type Item = Group<'a>;

    fn next(&mut self) -> Option<Group<'a>> {
        let key = self.keys.peek()?.0.0;
        let first = self.next_record(key)?;
        Some(Group { key, first, others: std::iter::from_fn(|| self.next_record(key)).collect() })
    }
}

/// The tally of each of `volumes` in turn, from a list with one key per volume.
pub fn by_volume<T: Tally + Default>(list: &[u8], volumes: usize) -> impl Iterator<Item = T> {
    let mut groups = groups(list).peekable();
    (0..volumes).map(move |volume| {
        groups.next_if(|group| group.key.0 == volume).map_or_else(T::default, |group| group.tally())
    })
}
