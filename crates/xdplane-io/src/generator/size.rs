//! The lengths of generated frames.

use std::fmt;
use std::str::FromStr;

use super::TrafficError;
use super::random::Random;

/// Ethernet's minimum, less the FCS.
pub(super) const MIN_SIZE: u16 = 60;
pub(super) const MAX_SIZE: u16 = u16::MAX;

/// The simple IMIX. With their FCS, these frames are the familiar 64, 594 and 1,518 bytes.
const IMIX: [(u16, u32); 3] = [(60, 7), (590, 4), (1514, 1)];

/// Frame lengths as a program sees them: from the Ethernet header on, without the FCS.
///
/// As text it is `64`, `64-1514` or `imix`. Lengths run from 60 to 65,535. Where they vary, a frame
/// too short for its headers is lengthened to hold them, and ARP takes the shortest length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Size {
    /// Exactly this length.
    Fixed(u16),
    /// Any length from the first to the second, both included, with equal chances.
    Range(u16, u16),
    /// 60, 590 and 1,514 bytes, in the ratio 7:4:1.
    #[default]
    Imix,
}

impl Size {
    pub(super) fn min(self) -> u16 {
        match self {
            Self::Fixed(min) | Self::Range(min, _) => min,
            Self::Imix => IMIX[0].0,
        }
    }

    pub(super) fn max(self) -> u16 {
        match self {
            Self::Fixed(max) | Self::Range(_, max) => max,
            Self::Imix => IMIX[2].0,
        }
    }

    pub(super) fn checked(self) -> Result<Self, TrafficError> {
        match (self.min(), self.max()) {
            (min, max) if min > max => Err(TrafficError::SizeOrder(min, max)),
            (min @ ..MIN_SIZE, _) => Err(TrafficError::SizeLimit(min.into())),
            _ => Ok(self),
        }
    }

    pub(super) fn draw(self, count: u32, random: &mut Random) -> Vec<u16> {
        if self == Self::Imix {
            return random.weighted_shuffle(count, &IMIX);
        }
        let choices = u32::from(self.max() - self.min()) + 1;
        (0..count).map(|_| self.min() + random.below(choices) as u16).collect()
    }
}

impl FromStr for Size {
    type Err = TrafficError;

    fn from_str(text: &str) -> Result<Self, TrafficError> {
        let bytes = |number: &str| {
            let bytes: u64 =
                number.trim().parse().map_err(|_| TrafficError::SizeSyntax(text.into()))?;
            u16::try_from(bytes).map_err(|_| TrafficError::SizeLimit(bytes))
        };
        match text.split_once('-') {
            Some((min, max)) => Self::Range(bytes(min)?, bytes(max)?).checked(),
            None if text.trim().eq_ignore_ascii_case("imix") => Ok(Self::Imix),
            None => Self::Fixed(bytes(text)?).checked(),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(bytes) => write!(f, "{bytes}"),
            Self::Range(min, max) => write!(f, "{min}-{max}"),
            Self::Imix => f.write_str("imix"),
        }
    }
}
