//! The variable-length integers of Avro, which also spell Protobuf's message indexes.

/// Takes one off the front of `bytes`. `None` if it is cut short, or does not fit 64 bits.
pub(super) fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    let mut folded = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        folded |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (shift < 63 || byte < 2).then(|| (folded >> 1).cast_signed() ^ -(folded & 1).cast_signed());
        }
    }
    None
}
