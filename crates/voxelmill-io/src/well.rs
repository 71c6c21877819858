//! The well and field that a scene's name stands for.

/// A field of a plate.
#[derive(Clone, Debug, PartialEq)]
pub struct Well {
    pub row: String,
    pub column: usize,
    pub field: Option<usize>,
}

impl Well {
    /// Reads `C07`, `C07 field 2`, or `C/7/2` as in OME-Zarr.
    pub fn of_scene(name: &str) -> Option<Self> {
        let digits = name
            .find(|letter: char| !letter.is_ascii_uppercase())
            .filter(|&at| matches!(at, 1 | 2))?;
        let (row, rest) = name.split_at(digits);
        let (column, field) = match rest.strip_prefix('/') {
            Some(rest) => rest.split_once('/').map(|(column, field)| (column, Some(field)))?,
            None => rest
                .split_once(" field ")
                .map_or((rest, None), |(column, field)| (column, Some(field))),
        };
        let field = field.map(str::parse).transpose().ok()?;
        let is_column = column.len() <= 2 && column.bytes().all(|byte| byte.is_ascii_digit());
        Some(Self { row: row.into(), column: column.parse().ok().filter(|_| is_column)?, field })
    }

    /// Such as `C07`.
    pub fn name(&self) -> String {
        format!("{}{:02}", self.row, self.column)
    }

    /// Where it lies in an OME-Zarr plate.
    pub fn path(&self) -> String {
        format!("{}/{}/{}", self.row, self.column, self.field.unwrap_or(0))
    }
}
