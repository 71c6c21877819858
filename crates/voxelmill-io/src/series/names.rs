//! What the names of a series' files say about the axis along which they follow each other.

use std::ffi::OsString;

use voxelmill_core::Axis;

use crate::natural::{Notation, Number, Part};
use crate::pattern::with_small_ending;

// The words that stand before a number and say what it counts.
pub const CHANNEL_WORDS: [&str; 7] = ["c", "ch", "chan", "channel", "w", "wave", "wavelength"];
pub const TIME_WORDS: [&str; 5] = ["t", "tp", "time", "timepoint", "frame"];
pub const DEPTH_WORDS: [&str; 4] = ["z", "slice", "plane", "depth"];
pub const FIELD_WORDS: [&str; 14] = [
    "s", "p", "f", "m", "xy", "pos", "position", "field", "fld", "fov", "site", "well", "tile",
    "scene",
];
/// What stands after a time.
pub const TIME_UNITS: [&str; 7] = ["ms", "msec", "s", "sec", "min", "h", "hr"];

pub enum Numbering {
    Along(Axis),
    /// Evenly spaced numbers whose meaning is not stated.
    Unlabelled,
    /// Evenly spaced numbers of positions, wells or tiles.
    Fields,
    /// The numbers are not evenly spaced: the step breaks after the name at this index.
    BrokenAfter(usize),
    /// As `BrokenAfter`, where the numbers count time.
    TimesBrokenAfter(usize),
}

/// `names` are at least two, in natural order.
pub fn numbering(names: &[OsString]) -> Numbering {
    let small = |name: &OsString| with_small_ending(&name.to_string_lossy()).into();
    let names = &names.iter().map(small).collect::<Vec<OsString>>();
    let notation = Notation::new(names, true);
    if are_channels(names, &notation) {
        return Numbering::Along(Axis::C);
    }
    let counted = |notation: &Notation| {
        let first = notation.parts(&names[0]);
        let (place, step) =
            step_between(&first, &notation.parts(&names[1])).ok_or(Numbering::BrokenAfter(0))?;
        match (meaning(&first, place), break_in(names, notation, (place, step))) {
            (Numbering::Along(Axis::T), Some(index)) => Err(Numbering::TimesBrokenAfter(index)),
            (_, Some(index)) => Err(Numbering::BrokenAfter(index)),
            // Two numbers are always evenly spaced, and may be something else, such as wavelengths.
            (Numbering::Unlabelled, None) if names.len() == 2 && step > ONE => {
                Err(Numbering::BrokenAfter(0))
            }
            (meaning, None) => Ok(meaning),
        }
    };
    let numbering = counted(&notation).or_else(|_| counted(&Notation::new(names, false)));
    numbering.unwrap_or_else(|broken| broken)
}

fn text_at(parts: &[Part<'_>], place: usize) -> String {
    match parts.get(place) {
        Some(Part::Text(text)) => String::from_utf8_lossy(text).into(),
        _ => String::new(),
    }
}

fn word_before(parts: &[Part<'_>], place: usize) -> String {
    let text = text_at(parts, place.wrapping_sub(1));
    let mut words =
        text.trim_end_matches(['_', '-', ' ', '=']).rsplit(|c: char| !c.is_alphabetic());
    words.next().unwrap_or_default().into()
}

/// Whether the number at `place` is the column of a well, as in `r01c02`.
fn is_plate_column(parts: &[Part<'_>], place: usize) -> bool {
    place > 2 && text_at(parts, place - 1) == "c" && word_before(parts, place - 2) == "r"
}

/// What the number at `place` counts, if it is not a channel.
fn meaning(parts: &[Part<'_>], place: usize) -> Numbering {
    let word = word_before(parts, place);
    // A capital after a small letter starts a word, as in `cellT001`.
    let capital = word
        .as_bytes()
        .windows(2)
        .rposition(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let last_word = &word[capital.map_or(0, |before| before + 1)..];
    let is_among = |words: &[&str]| {
        [&word, last_word].iter().any(|word| words.contains(&&*word.to_lowercase()))
    };
    let after = text_at(parts, place + 1);
    let unit = after.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    // In `001s2` the letter belongs to the next number.
    let has_time_unit = TIME_UNITS.contains(&unit) && unit != after;
    let is_well = matches!(word.as_bytes(), [b'A'..=b'H'])
        && matches!(parts[place], Part::Number(Number { whole: [_] | [_, _], fraction: [], .. }));
    if is_among(&TIME_WORDS) || has_time_unit {
        Numbering::Along(Axis::T)
    } else if is_among(&DEPTH_WORDS) {
        Numbering::Along(Axis::Z)
    } else if is_among(&FIELD_WORDS) || is_well || is_plate_column(parts, place) {
        Numbering::Fields
    } else {
        Numbering::Unlabelled
    }
}

/// Whether the names differ in one number alone, and that is marked as a channel or a wavelength.
fn are_channels(names: &[OsString], notation: &Notation) -> bool {
    let first = notation.parts(&names[0]);
    let is_channel = |place: usize| {
        let word = word_before(&first, place).to_lowercase();
        // `z100nm` is a height.
        (CHANNEL_WORDS.contains(&&*word) && !is_plate_column(&first, place))
            || (text_at(&first, place + 1).to_lowercase().starts_with("nm")
                && !word.ends_with('z')
                && value(first[place]).is_some_and(|nm| (300 * ONE..=900 * ONE).contains(&nm)))
    };
    names[1..].iter().all(|name| {
        let other = notation.parts(name);
        let mut differences =
            (0..first.len()).filter(|&place| other.get(place) != first.get(place));
        other.len() == first.len()
            && differences
                .next()
                .is_some_and(|place| value(other[place]).is_some() && is_channel(place))
            && differences.next().is_none()
    })
}

/// The index of the first name whose successor does not differ from it by `step`.
fn break_in(names: &[OsString], notation: &Notation, step: (usize, i128)) -> Option<usize> {
    let step_of =
        |pair: &[OsString]| step_between(&notation.parts(&pair[0]), &notation.parts(&pair[1]));
    names.windows(2).position(|pair| step_of(pair) != Some(step))
}

const ONE: i128 = 1_000_000_000;

/// A number in fixed point, where [`ONE`] stands for 1.
fn value(part: Part<'_>) -> Option<i128> {
    let Part::Number(number) = part else { return None };
    let whole = str::from_utf8(number.whole).ok()?;
    let fraction = str::from_utf8(number.fraction).ok()?;
    let sign = if number.is_negative { "-" } else { "" };
    format!("{sign}{whole}{fraction:0<9.9}").parse().ok()
}

/// Which part of two like names is the first to differ, and by how much.
fn step_between(before: &[Part<'_>], after: &[Part<'_>]) -> Option<(usize, i128)> {
    let mut step = None;
    for (place, (&old, &new)) in before.iter().zip(after).enumerate() {
        if old != new {
            let rise = value(new)?.saturating_sub(value(old)?);
            step.get_or_insert((place, rise));
        }
    }
    step.filter(|&(_, rise)| before.len() == after.len() && rise > 0)
}
