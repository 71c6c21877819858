//! The numbers that TIFF gives to fields and their types.

pub const SUBFILE_TYPE: u16 = 254;
pub const WIDTH: u16 = 256;
pub const HEIGHT: u16 = 257;
pub const BITS_PER_SAMPLE: u16 = 258;
pub const COMPRESSION: u16 = 259;
pub const PHOTOMETRIC: u16 = 262;
pub const FILL_ORDER: u16 = 266;
pub const DESCRIPTION: u16 = 270;
pub const STRIP_OFFSETS: u16 = 273;
pub const SAMPLES_PER_PIXEL: u16 = 277;
pub const ROWS_PER_STRIP: u16 = 278;
pub const STRIP_BYTES: u16 = 279;
pub const X_RESOLUTION: u16 = 282;
pub const Y_RESOLUTION: u16 = 283;
pub const PLANAR: u16 = 284;
pub const RESOLUTION_UNIT: u16 = 296;
pub const SOFTWARE: u16 = 305;
pub const PREDICTOR: u16 = 317;
pub const TILE_WIDTH: u16 = 322;
pub const TILE_HEIGHT: u16 = 323;
pub const TILE_OFFSETS: u16 = 324;
pub const TILE_BYTES: u16 = 325;
pub const SUBDIRECTORIES: u16 = 330;
pub const SAMPLE_FORMAT: u16 = 339;
pub const JPEG_TABLES: u16 = 347;
pub const DEPTH: u16 = 32_997;
pub const METAMORPH_SETTINGS: u16 = 33_628;
pub const METAMORPH_PLANES: u16 = 33_629;
pub const ZEISS_LSM: u16 = 34_412;
pub const IMAGEJ_BLOCK_BYTES: u16 = 50_838;
pub const IMAGEJ_BLOCKS: u16 = 50_839;

pub mod kind {
    pub const BYTE: u16 = 1;
    pub const ASCII: u16 = 2;
    pub const SHORT: u16 = 3;
    pub const LONG: u16 = 4;
    pub const RATIONAL: u16 = 5;
    pub const LONG8: u16 = 16;

    /// Bytes per value, if the type is known.
    pub fn size(kind: u16) -> Option<usize> {
        match kind {
            BYTE | ASCII | 6 | 7 => Some(1),
            SHORT | 8 => Some(2),
            LONG | 9 | 11 | 13 => Some(4),
            RATIONAL | 10 | 12 | LONG8 | 17 | 18 => Some(8),
            _ => None,
        }
    }
}

/// The words that open ImageJ's binary metadata and mark its slice labels.
pub const IMAGEJ_MAGIC: u32 = u32::from_be_bytes(*b"IJIJ");
pub const IMAGEJ_LABELS: u32 = u32::from_be_bytes(*b"labl");
pub const IMAGEJ_LUTS: u32 = u32::from_be_bytes(*b"luts");
