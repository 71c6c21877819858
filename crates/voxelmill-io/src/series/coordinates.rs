//! The time, channel, depth and scene of each file, as instruments and people write them in names.
//!
//! Names are cut into words at separators, and the words at one place are compared across all
//! names. So `C01` is a well beside `D01`, and a channel beside `C02`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::names::{CHANNEL_WORDS, DEPTH_WORDS, FIELD_WORDS, TIME_UNITS, TIME_WORDS};
use crate::calibration;
use crate::janelia::StackName;
use crate::well::Well;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Time,
    Channel,
    Depth,
    Well,
    Field,
    /// A word that tells scenes apart, such as a treatment.
    Label,
    /// A bare number that varies, and may count anything.
    Unknown,
}

/// A place along an axis. Numbers sort by value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Index {
    /// The text before the number, and then the number in millionths.
    pub order: (String, Option<i64>),
    /// As the name has it.
    pub text: String,
}

impl Index {
    pub fn of(text: &str) -> Self {
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
        let start = text.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let (word, number) =
            number.map_or((start, text[start.len()..].parse().ok()), |n| ("", Some(n)));
        Self {
            order: (word.to_lowercase(), number.map(|n| (n * 1e6).round() as i64)),
            text: text.into(),
        }
    }

    fn numbered(number: &str, text: String) -> Self {
        Self { text, ..Self::of(number) }
    }
}

#[derive(Clone, Default)]
pub struct Coordinates {
    pub path: PathBuf,
    /// Along `t`, `c` and `z`.
    pub axes: [Vec<Index>; 3],
    pub labels: Vec<Index>,
    pub well: Option<Well>,
    pub fields: Vec<Index>,
    /// The channel's name, where that is more than a number.
    pub stain: Option<String>,
    pub nanometres: Option<f64>,
    pub seconds: Option<f64>,
}

impl Coordinates {
    pub fn new(path: PathBuf) -> Self {
        Self { path, ..Self::default() }
    }

    pub fn add(&mut self, role: Role, index: Index) {
        match role {
            Role::Time => self.axes[0].push(index),
            Role::Depth => self.axes[2].push(index),
            Role::Channel => {
                if !index.order.0.is_empty() {
                    self.stain = Some(index.text.clone());
                }
                self.axes[1].push(index);
            }
            Role::Well => self.well = Well::of_scene(&index.text.to_uppercase()),
            Role::Field => self.fields.push(index),
            Role::Label | Role::Unknown => self.labels.push(index),
        }
    }

    /// What tells its scene from others, in their order.
    pub fn scene(&self) -> impl Ord + std::hash::Hash + use<> {
        let well = self.well.as_ref().map(|well| (well.row.len(), well.row.clone(), well.column));
        let orders =
            |list: &[Index]| list.iter().map(|index| index.order.clone()).collect::<Vec<_>>();
        (self.labels.clone(), well, orders(&self.fields))
    }

    /// Its place in its scene. Leading zeros do not count.
    pub fn place(&self, axis: usize) -> Vec<(String, Option<i64>)> {
        self.axes[axis].iter().map(|index| index.order.clone()).collect()
    }

    pub fn scene_name(&self) -> String {
        let mut words: Vec<_> = self.labels.iter().map(|index| index.text.clone()).collect();
        words.extend(self.well.as_ref().map(Well::name));
        match &self.fields[..] {
            [Index { order: (word, Some(number)), .. }]
                if self.well.is_some() && word.chars().all(char::is_alphabetic) =>
            {
                words.push(format!("field {}", number / 1_000_000));
            }
            fields => words.extend(fields.iter().map(|index| index.text.clone())),
        }
        if words.is_empty() { "Image:0".into() } else { words.join(" ") }
    }
}

static GUID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
static STAIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(dapi|hoechst\d*|dna|[a-z]?[cgyrb]fp|fitc|tritc|cy\d(\.\d)?|m?cherry|(td)?tomato|m?scarlet|tx?red|texasred|(af|alexa|atto)\d{3}|bf|dic|pha?s?e?|phalloidin|brightfield|trans|red|green|blue|farred|cam[a-z]|nucle(i|us)|actin|tubulin|membrane)$",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The words of a name, and the channel's name if MetaMorph put one after its number.
fn words_of(name: &str) -> (Vec<String>, Option<String>) {
    let mut name = name.rsplit_once('.').map_or(name, |(stem, _)| stem).replace('=', "");
    if name.matches('-').count() >= 4 {
        name = GUID.replace_all(&name, "").into();
    }
    let mut stain = None;
    let is_named = |&at: &usize| matches!(name.as_bytes()[at + 2..], [b'0'..=b'9', first, second, ..] if first.is_ascii_alphabetic() && second != b'_' && !(b"stz".contains(&first) && second.is_ascii_digit()));
    if let Some(at) = name.rfind("_w").filter(is_named) {
        let end = name[at + 1..].find(['_', '/']).map_or(name.len(), |length| at + 1 + length);
        stain = Some(name.drain(at + 3..end).collect());
    }
    let mut words = vec![String::new()];
    let letters: Vec<_> = name.chars().collect();
    for (at, &letter) in letters.iter().enumerate() {
        let is_digit = |at: usize| letters.get(at).is_some_and(char::is_ascii_digit);
        let is_sign =
            letter == '-' && is_digit(at + 1) && words.last().is_some_and(String::is_empty);
        let is_point = letter == '.' && is_digit(at + 1) && is_digit(at.wrapping_sub(1));
        match words.last_mut() {
            Some(word) if is_sign || is_point || !"_- .,/".contains(letter) => word.push(letter),
            Some(word) if word.is_empty() => {}
            _ => words.push(String::new()),
        }
    }
    (words, stain)
}

/// A word as pairs of letters and the number after them. Either may be empty.
fn runs_of(mut word: &str) -> Vec<(&str, &str)> {
    let mut runs = Vec::new();
    while !word.is_empty() {
        let (letters, rest) = word
            .split_at(word.find(|c: char| c.is_ascii_digit() || c == '-').unwrap_or(word.len()));
        let length =
            rest.find(|c: char| !c.is_ascii_digit() && !".-".contains(c)).unwrap_or(rest.len());
        runs.push((letters, &rest[..length]));
        word = &rest[length..];
    }
    runs
}

/// What a number counts that follows `word`.
fn counted_after(word: &str) -> Option<Role> {
    // A capital after a small letter starts a word, as in `cellT001`.
    let capital = word
        .as_bytes()
        .windows(2)
        .rposition(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    [word, &word[capital.map_or(0, |before| before + 1)..]].into_iter().find_map(|word| {
        let word = word.to_lowercase();
        let is_among =
            |usual: &[&str], more: &[&str]| usual.contains(&&*word) || more.contains(&&*word);
        let roles = [
            (is_among(&TIME_WORDS, &["stack", "iter", "sk"]), Role::Time),
            (is_among(&CHANNEL_WORDS, &[]), Role::Channel),
            (is_among(&DEPTH_WORDS, &["zstep"]), Role::Depth),
            (is_among(&FIELD_WORDS, &["roi", "series"]), Role::Field),
        ];
        roles.into_iter().find_map(|(is_it, role)| is_it.then_some(role))
    })
}

/// The words at one place of every name.
struct Column<'a> {
    words: Vec<&'a str>,
    /// The word before, if it is the same in all names and only letters.
    before: &'a str,
}

impl Column<'_> {
    fn varies(&self) -> bool {
        self.words.iter().any(|word| *word != self.words[0])
    }

    /// Whether these are wells. `later` has the roles of the words that follow.
    fn are_wells(&self, later: &[Role]) -> bool {
        let is_well = |word: &&str| {
            matches!(
                word.to_ascii_uppercase().as_bytes(),
                [b'A'..=b'P', b'0'..=b'9']
                    | [b'A'..=b'P', b'0'..=b'4', b'0'..=b'9']
                    | [b'A', b'A'..=b'F', b'0'..=b'4', b'0'..=b'9']
            )
        };
        let is_counted = |word: &&str| word.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
        if !self.words.iter().all(|word| is_well(word) && is_counted(word)) {
            return false;
        }
        let first = self.words[0];
        let is_announced =
            ["plate", "well"].iter().any(|word| self.before.to_lowercase().ends_with(word));
        match first.as_bytes()[0] {
            row if self.words.iter().any(|word| word.as_bytes()[0] != row) => true,
            row if row.is_ascii_lowercase() => false,
            b'C' => {
                is_announced
                    || later.contains(&Role::Channel)
                    || later.contains(&Role::Field) && first.len() == 3
            }
            b'F' | b'M' | b'P' => is_announced || later.contains(&Role::Field),
            _ => self.varies() || later.contains(&Role::Field),
        }
    }

    /// Gives each file what its word says, and adds the roles that were found.
    fn read(&self, files: &mut [Coordinates], roles: &mut Vec<Role>) {
        let runs: Vec<_> = self.words.iter().map(|word| runs_of(word)).collect();
        let is_alike = |own: &Vec<(&str, &str)>| {
            own.iter()
                .map(|run| (run.0, run.1.is_empty()))
                .eq(runs[0].iter().map(|run| (run.0, run.1.is_empty())))
        };
        let whole = if self.are_wells(roles) {
            Some(Role::Well)
        } else if self.varies()
            && self.words.iter().collect::<HashSet<_>>().iter().all(|word| STAIN.is_match(word))
        {
            Some(Role::Channel)
        } else {
            (!runs.iter().all(is_alike)).then_some(Role::Label)
        };
        if let Some(role) = whole {
            roles.push(role);
            return files
                .iter_mut()
                .zip(&self.words)
                .for_each(|(file, word)| file.add(role, Index::of(word)));
        }
        let (known, mut is_unexplained) = (roles.len(), false);
        let letters: Vec<_> = runs[0].iter().map(|run| run.0).collect();
        // Harmony writes the row, column, field and plane as `r01c02f03p04`.
        let is_harmony = letters.starts_with(&["r", "c"]);
        for (at, &(word, _)) in
            runs[0].iter().enumerate().filter(|(_, run)| !run.1.is_empty()).rev()
        {
            let word = if word.is_empty() { self.before } else { word };
            let unit = runs[0].get(at + 1).filter(|run| run.1.is_empty()).map_or("", |run| run.0);
            let role = match (word, unit) {
                ("r" | "c", _) if is_harmony && at < 2 => (at == 0).then_some(Role::Well),
                ("p", _) if is_harmony => Some(Role::Depth),
                (_, "x" | "y" | "z") => Some(Role::Field),
                (_, "t") => Some(Role::Time),
                _ => counted_after(word),
            };
            roles.extend(role);
            let varies = runs.iter().any(|own| own[at] != runs[0][at]);
            for (file, own) in files.iter_mut().zip(&runs) {
                let number = own[at].1;
                let value = number.parse::<f64>().ok();
                let time_unit = unit.strip_suffix("Abs").unwrap_or(unit);
                match role {
                    Some(Role::Well) => {
                        let row = number
                            .parse()
                            .ok()
                            .filter(|row| (1..=26).contains(row))
                            .map(|row: u8| char::from(b'@' + row));
                        file.well = row.zip(own[1].1.parse().ok()).map(|(row, column)| Well {
                            row: row.into(),
                            column,
                            field: None,
                        });
                    }
                    Some(role)
                        if varies
                            || role == Role::Field
                                && unit.is_empty()
                                && roles.contains(&Role::Channel)
                                && word.len() == 1 =>
                    {
                        file.add(role, Index::numbered(number, format!("{word}{number}{unit}")));
                    }
                    None if unit.eq_ignore_ascii_case("nm")
                        && value.is_some_and(|nm| (300.0..=900.0).contains(&nm)) =>
                    {
                        file.nanometres = value;
                        file.add(Role::Channel, Index::numbered(number, number.into()));
                    }
                    None if TIME_UNITS.contains(&time_unit) && varies => {
                        file.seconds = file.seconds.or(value.and_then(|n| {
                            calibration::convert(voxelmill_core::Axis::T, n, time_unit)
                        }));
                    }
                    None => is_unexplained |= varies,
                    _ => {}
                }
            }
        }
        // Beside a number that is understood, as in `F001L01A02`, it only follows that one.
        if is_unexplained && roles.len() == known {
            let is_bare = letters[0].is_empty() && self.before.is_empty();
            let role = if is_bare { Role::Unknown } else { Role::Label };
            roles.push(role);
            for (file, word) in files.iter_mut().zip(&self.words) {
                file.add(role, Index::of(word));
            }
        }
    }
}

/// None unless the names lay the files out in scenes or along several axes. A sequence along one
/// axis is left to `names`.
pub fn of_files(root: &Path, paths: &[PathBuf]) -> Option<Vec<Coordinates>> {
    let name = |path: &PathBuf| Some(path.strip_prefix(root).ok()?.to_str()?.replace('\\', "/"));
    let (names, stains): (Vec<_>, Vec<_>) =
        paths.iter().map(|path| Some(words_of(&name(path)?))).collect::<Option<_>>()?;
    let first =
        names.first().filter(|first| names.iter().all(|words| words.len() == first.len()))?;
    let mut files: Vec<_> = paths.iter().cloned().map(Coordinates::new).collect();
    let mut roles = Vec::new();
    for at in (0..first.len()).rev() {
        let is_word = |&at: &usize| {
            first[at].chars().all(char::is_alphabetic)
                && names.iter().all(|words| words[at] == first[at])
        };
        let before = at.checked_sub(1).filter(is_word).map_or("", |at| &first[at]);
        Column { words: names.iter().map(|words| &*words[at]).collect(), before }
            .read(&mut files, &mut roles);
    }
    let has_times = files.iter().any(|file| !file.axes[0].is_empty());
    // A time that goes with the channel is its exposure.
    let of_channel: HashMap<_, _> =
        files.iter().map(|file| (file.place(1), file.seconds)).collect();
    let is_exposure = files.iter().all(|file| of_channel[&file.place(1)] == file.seconds);
    for (file, stain) in files.iter_mut().zip(stains) {
        file.seconds = file.seconds.filter(|_| !is_exposure);
        file.axes
            .iter_mut()
            .chain([&mut file.labels, &mut file.fields])
            .for_each(|list| list.reverse());
        file.stain = stain.or(file.stain.take());
        // Times number the timepoints only where nothing else does.
        if let Some(seconds) = file.seconds.filter(|_| !has_times && !roles.contains(&Role::Time)) {
            file.add(Role::Time, Index::of(&seconds.to_string()));
        }
    }
    let varies = |axis: usize| files.iter().any(|file| file.place(axis) != files[0].place(axis));
    let axes = (0..3).filter(|&axis| varies(axis)).count();
    let scenes: HashSet<_> = files.iter().map(Coordinates::scene).collect();
    let is_unrelated = roles.contains(&Role::Unknown)
        || (roles.contains(&Role::Label) && scenes.len() == files.len());
    let is_nested = paths[0].parent() != Some(root);
    let is_instrument = StackName::parse(&paths[0]).is_some()
        || files[0].stain.is_some()
        || files[0].seconds.is_some()
        || files[0].well.is_some();
    let places: HashSet<_> =
        files.iter().map(|file| (file.scene(), [0, 1, 2].map(|axis| file.place(axis)))).collect();
    let is_experiment = axes > 1 || scenes.len() > 1 || (axes == 1 && (is_instrument || is_nested));
    (is_experiment && !is_unrelated && places.len() == files.len()).then_some(files)
}
