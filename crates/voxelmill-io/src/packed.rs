//! Numbers of any width that follow each other without gaps, most significant bit first.

/// Fills `into` with elements of `element` bytes, each made by `finish` from `bits` bits. Elements
/// for which `packed` is too short get zero bits.
pub fn unpack(
    packed: &[u8],
    bits: usize,
    into: &mut [u8],
    element: usize,
    finish: impl Fn(u64) -> u64,
) {
    let mut bytes = packed.iter();
    let (mut held, mut count) = (0_u128, 0);
    for target in into.chunks_exact_mut(element) {
        while count < bits {
            held = held << 8 | u128::from(bytes.next().copied().unwrap_or(0));
            count += 8;
        }
        count -= bits;
        let value = finish((held >> count & ((1 << bits) - 1)) as u64);
        match target {
            [byte] => *byte = value as u8,
            [_, _] => target.copy_from_slice(&(value as u16).to_ne_bytes()),
            [_, _, _, _] => target.copy_from_slice(&(value as u32).to_ne_bytes()),
            _ => target.copy_from_slice(&value.to_ne_bytes()),
        }
    }
}
