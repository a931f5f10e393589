//! Release and version numbers.

use std::fmt;

pub use warpcc_fatbin::Release;

/// Numbers with dots between them: `13`, `13.0`, `13.0.88`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(Vec<u32>);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let number = |part: &str| {
            part.bytes().all(|byte| byte.is_ascii_digit()).then(|| part.parse().ok())?
        };
        text.split('.').map(number).collect::<Option<_>>().map(Self)
    }

    /// The number that follows the first `marker`.
    pub fn after(text: &[u8], marker: &str) -> Option<Self> {
        let rest = &text[memchr::memmem::find(text, marker.as_bytes())? + marker.len()..];
        let number = rest.split(|byte| !matches!(byte, b'0'..=b'9' | b'.')).next()?;
        Self::parse(str::from_utf8(number).ok()?)
    }

    /// From the line that NVIDIA's tools print: `release 13.0, V13.0.88`.
    pub fn of_banner(text: &[u8]) -> Option<Self> {
        memchr::memmem::find_iter(text, "release ")
            .find_map(|at| Self::after(&text[at..text.len().min(at + 40)], ", V"))
    }

    pub fn major(&self) -> u32 {
        self.0[0]
    }

    pub fn release(&self) -> Release {
        Release { major: self.major(), minor: self.0.get(1).copied().unwrap_or(0) }
    }

    /// Whether `other` is this version or a more exact one: `13.0` covers `13.0.2`.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }
}

impl From<Release> for Version {
    fn from(release: Release) -> Self {
        Self(vec![release.major, release.minor])
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.major())?;
        self.0[1..].iter().try_for_each(|part| write!(f, ".{part}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_by_whole_numbers() {
        let version = |text| Version::parse(text).unwrap();
        assert!(version("13").covers(&version("13.0.2")));
        assert!(!version("12.1").covers(&version("12.10.0")));
        assert!(!version("13.0.2").covers(&version("13.0")));
        for text in ["", "13.", "+13", "13.x", "../13", "99999999999"] {
            assert_eq!(Version::parse(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn what_parses_prints_and_parses_again(text in "[0-9.+a ]{0,12}") {
            if let Some(version) = Version::parse(&text) {
                assert_eq!(Version::parse(&version.to_string()), Some(version));
            }
        }
    }
}
