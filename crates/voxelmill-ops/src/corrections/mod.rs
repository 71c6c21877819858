//! Corrections of brightness, from measurements of the image.

mod bleaching;
mod brightness;
mod stripes;

use crate::registry::family;

family! {
    operations: [brightness::Normalize, brightness::CorrectFlatField, bleaching::CorrectBleaching, stripes::Destripe],
    types: [bleaching::BleachingMethod],
}
