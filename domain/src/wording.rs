//! Lists and counts in sentences.

use std::fmt::Display;

/// Of a longer list, the rest is only counted.
pub(crate) const MOST_LISTED: usize = 8;

/// Like `a, b and c`, or `a, b and 12 more`.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(MOST_LISTED).collect();
    listed_with_more(first, items.count())
}

/// As [`listed`], for a list that would be costly to count.
pub(crate) fn listed_with_more(first: Vec<impl Display>, more: usize) -> String {
    let mut items: Vec<_> = first.iter().map(ToString::to_string).collect();
    items.extend((more > 0).then(|| format!("{more} more")));
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        only => only.unwrap_or_default(),
    }
}

pub(crate) fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}
