//! Where a subscript lands outside its axis.

use crate::base::Mode;

/// A stretch of equally spaced subscripts that land on equally spaced elements, or all outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stretch {
    /// Where the first lands.
    pub start: Option<isize>,
    /// How far apart they land.
    pub step: isize,
    /// How many there are.
    pub count: usize,
}

impl Mode {
    /// Where `position` lands on an axis of length `len`, if anywhere.
    #[inline(always)]
    pub(crate) fn land(self, position: i64, len: usize) -> Option<usize> {
        if (position as u64) < len as u64 {
            return Some(position as usize);
        }
        let last = len.checked_sub(1)? as i64;
        let landed = match self {
            Self::Checked | Self::Pad => return None,
            Self::Clamp => position.clamp(0, last),
            // Most are within one period, and need no division.
            Self::Wrap if (-last - 1..0).contains(&position) => position + last + 1,
            Self::Wrap if position > last && position - last - 1 <= last => position - last - 1,
            Self::Wrap => position.rem_euclid(last + 1),
            Self::Reflect if last == 0 => 0,
            Self::Reflect => {
                let phase = position.unsigned_abs() % (2 * last as u64);
                phase.min(2 * last as u64 - phase) as i64
            }
        };
        Some(landed as usize)
    }

    /// The stretch that begins at `position` and goes on by `step`.
    #[inline]
    pub(crate) fn stretch(self, position: isize, step: isize, len: usize) -> Stretch {
        let start = self.land(position as i64, len).map(|start| start as isize);
        if step == 0 || len == 0 {
            return Stretch { start, step: 0, count: usize::MAX };
        }
        let last = len as isize - 1;
        let steps_in = |room: usize| match step.unsigned_abs() {
            1 => room + 1,
            stride => room / stride + 1,
        };
        let inside = (0..=last).contains(&position);
        if let Some(at) = start.filter(|_| inside || matches!(self, Self::Wrap | Self::Reflect)) {
            let mirrored = !inside && self == Self::Reflect && last > 0 && position.rem_euclid(2 * last) > last;
            let step = if mirrored { -step } else { step };
            let room = if step > 0 { last - at } else { at };
            return Stretch { start, step, count: steps_in(room as usize) };
        }
        let count = match (position < 0, step > 0) {
            (true, true) => steps_in(position.unsigned_abs() - 1),
            (false, false) => steps_in((position - last - 1) as usize),
            _ => usize::MAX,
        };
        Stretch { start, step: 0, count }
    }
}

#[cfg(test)]
mod tests {
    use super::Mode::*;

    #[test]
    fn modes_land_as_numpy_pads() {
        let landed = |mode: super::Mode| (-4..7).map(|at| mode.land(at, 3).unwrap()).collect::<Vec<_>>();
        assert_eq!(landed(Clamp), [0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2]);
        assert_eq!(landed(Wrap), [2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0]);
        assert_eq!(landed(Reflect), [0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2]);
    }

    #[test]
    fn a_stretch_agrees_with_each_of_its_subscripts() {
        for mode in [Checked, Pad, Clamp, Wrap, Reflect] {
            for (len, step, position) in
                (0..5).flat_map(|len| (-3..4).flat_map(move |step| (-12..12).map(move |at| (len, step, at))))
            {
                let stretch = mode.stretch(position, step, len);
                assert!(stretch.count > 0);
                for n in 0..stretch.count.min(20) as isize {
                    let expected = mode.land((position + n * step) as i64, len);
                    assert_eq!(stretch.start.map(|start| (start + n * stretch.step) as usize), expected);
                }
            }
        }
    }
}
