//! Ranges of versions, such as `>= 1.2, < 2` and `~> 1.4`. Unlike in Cargo, a version may have any number of parts.

use std::cmp::Ordering;

use semver::Prerelease;

pub(super) struct Requirement(Vec<(&'static str, Version)>);

struct Version {
    numbers: Vec<u64>,
    prerelease: Prerelease,
}

impl Requirement {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let bound = |text: &str| {
            let operator =
                [">=", "<=", "!=", "~>", ">", "<", "=", ""].into_iter().find(|it| text.trim().starts_with(it))?;
            Some((operator, Version::parse(&text.trim()[operator.len()..])?))
        };
        text.split(',').map(bound).collect::<Option<_>>().map(Self)
    }

    /// Unless it `orders_prereleases`, a prerelease is within a bound only if that is a prerelease of the same version.
    pub(super) fn admits(&self, text: &str, orders_prereleases: bool) -> bool {
        let Some(version) = Version::parse(text) else { return false };
        self.0.iter().all(|(operator, bound)| {
            let by_numbers = version.compare_numbers(bound, usize::MAX);
            let order = by_numbers.then_with(|| version.prerelease.cmp(&bound.prerelease));
            let is_comparable = orders_prereleases
                || version.prerelease.is_empty()
                || (!bound.prerelease.is_empty() && by_numbers.is_eq());
            match *operator {
                "" | "=" => order.is_eq(),
                "!=" => order.is_ne(),
                _ if !is_comparable => false,
                ">" => order.is_gt(),
                ">=" => order.is_ge(),
                "<" => order.is_lt(),
                "<=" => order.is_le(),
                _ => order.is_ge() && version.compare_numbers(bound, bound.numbers.len() - 1).is_eq(),
            }
        })
    }
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v').split('+').next()?;
        let (numbers, rest) =
            text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len()));
        let numbers = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        Some(Self { numbers, prerelease: Prerelease::new(rest.trim_start_matches('-')).ok()? })
    }

    /// A part that is missing is 0.
    fn compare_numbers(&self, other: &Self, parts: usize) -> Ordering {
        let parts = parts.min(self.numbers.len().max(other.numbers.len()));
        let padded =
            |version: &Self| (0..parts).map(|part| version.numbers.get(part).copied().unwrap_or(0)).collect::<Vec<_>>();
        padded(self).cmp(&padded(other))
    }
}
