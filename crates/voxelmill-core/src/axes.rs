//! Axis names.

use std::fmt;

use crate::{Error, Result};

/// One of the five axes. As a number it indexes a [`Shape`](crate::Shape).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Axis {
    /// Time.
    T,
    /// Channel.
    C,
    /// Depth.
    Z,
    /// Rows.
    Y,
    /// Columns.
    X,
}

impl Axis {
    /// Every axis, outermost first.
    pub const ALL: [Self; 5] = [Self::T, Self::C, Self::Z, Self::Y, Self::X];
    /// The axes that a spatial operation may mix.
    pub const SPATIAL: [Self; 3] = [Self::Z, Self::Y, Self::X];

    /// The axis's place in `tczyx`.
    pub const fn index(self) -> usize {
        self as usize
    }

    /// The axis's lower-case letter.
    pub const fn letter(self) -> char {
        ['t', 'c', 'z', 'y', 'x'][self.index()]
    }

    /// Whether this is `z`, `y` or `x`.
    pub fn is_spatial(self) -> bool {
        self >= Self::Z
    }

    /// Reads one axis letter, in either case.
    pub fn parse(name: &str) -> Result<Self> {
        match Axes::parse_order(name).as_deref() {
            Ok(&[axis]) => Ok(axis),
            _ => Err(Error::input(format!("{name:?} is not an axis. Use one of t, c, z, y, x."))),
        }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.letter().fmt(f)
    }
}

/// The axes that an image has. They always run in `tczyx` order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Axes([bool; 5]);

impl Axes {
    /// Reads distinct axis letters, in any order and either case.
    pub fn parse_order(letters: &str) -> Result<Vec<Axis>> {
        let mut order = Vec::new();
        for letter in letters.chars().map(|letter| letter.to_ascii_lowercase()) {
            match Axis::ALL.into_iter().find(|axis| axis.letter() == letter) {
                Some(axis) if !order.contains(&axis) => order.push(axis),
                _ => {
                    return Err(Error::input(format!(
                        "axes {letters:?} cannot be used. Give each of t, c, z, y, x at most once, such as \"zyx\"."
                    )));
                }
            }
        }
        Ok(order)
    }

    pub fn contains(self, axis: Axis) -> bool {
        self.0[axis.index()]
    }

    pub fn with(mut self, axis: Axis) -> Self {
        self.0[axis.index()] = true;
        self
    }

    pub fn without(mut self, axis: Axis) -> Self {
        self.0[axis.index()] = false;
        self
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Axis> + Clone {
        Axis::ALL.into_iter().filter(move |&axis| self.contains(axis))
    }

    pub fn spatial(self) -> Self {
        self.without(Axis::T).without(Axis::C)
    }

    pub fn count(self) -> usize {
        self.iter().count()
    }

    /// The entries of a five-axis array that belong to these axes.
    pub fn pick<T: Clone>(self, values: &[T; 5]) -> Vec<T> {
        self.iter().map(|axis| values[axis.index()].clone()).collect()
    }
}

impl FromIterator<Axis> for Axes {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        axes.into_iter().fold(Self::default(), Self::with)
    }
}

impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().map(Axis::letter).collect::<String>().fmt(f)
    }
}
