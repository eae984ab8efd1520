//! Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon, Moraes, Dror and Shaw, 2011).

crate::ufunc! {
    /// 128 random bits for a 128-bit counter and a key. Each `u64` holds two of the paper's words, the first lowest.
    pub(super) fn philox(counter: u64, counter_high: u64, key: u64) -> (u64, u64) {
        let mut a = counter as u32;
        let mut b = (counter >> 32) as u32;
        let mut c = counter_high as u32;
        let mut d = (counter_high >> 32) as u32;
        for round in 0..10u32 {
            let left = a as u64 * 0xd251_1f53;
            let right = c as u64 * 0xcd9e_8d57;
            a = (right >> 32) as u32 ^ b ^ (key as u32).wrapping_add(round.wrapping_mul(0x9e37_79b9));
            b = right as u32;
            c = (left >> 32) as u32 ^ d ^ ((key >> 32) as u32).wrapping_add(round.wrapping_mul(0xbb67_ae85));
            d = left as u32;
        }
        (a as u64 | (b as u64) << 32, c as u64 | (d as u64) << 32)
    }
}

#[cfg(test)]
mod tests {
    use super::philox;

    /// The known answers that come with the authors' Random123 library.
    #[test]
    fn published_vectors() {
        let words = |[a, b, c, d]: [u32; 4], [e, f]: [u32; 2]| {
            let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
            let (first, second) = philox(pair(a, b), pair(c, d), pair(e, f));
            [first, first >> 32, second, second >> 32].map(|word| word as u32)
        };
        assert_eq!(words([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(words([!0; 4], [!0; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        assert_eq!(
            words([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
