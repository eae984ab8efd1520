//! Sizes an axis for an affine subscript.

/// For terms of a coefficient, a start and a length: the offset that makes their least sum 0, and the axis they span.
pub fn fit(terms: &[(i64, i64, i64)]) -> (i64, i64) {
    terms.iter().fold((0, 1), |(offset, extent), &(coefficient, start, len)| {
        let (first, last) = (coefficient * start, coefficient * (start + len.max(1) - 1));
        (offset - first.min(last), extent + (last - first).abs())
    })
}
