//! Helps with a name that was not found.

/// The known name that `wanted` is most likely a misspelling of.
pub fn nearest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = (wanted.len() / 3).clamp(1, 3);
    let length = wanted.len();
    let similar = known.filter(|name| name.len().abs_diff(length) <= allowed);
    let wanted = wanted.to_lowercase();
    let scored = similar.map(|name| (strsim::osa_distance(&wanted, &name.to_lowercase()), name));
    scored.filter(|(distance, _)| *distance <= allowed).min().map(|(_, name)| name)
}

/// Up to `most` names, and a count of the rest.
pub fn list<'a>(mut names: impl Iterator<Item = &'a str>, most: usize) -> String {
    let shown = names.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_suggested() {
        let known = ["target_port", "rate", "ifindex"];
        assert_eq!(nearest("target_prot", known.into_iter()), Some("target_port"));
        assert_eq!(nearest("RATE", known.into_iter()), Some("rate"));
        assert_eq!(nearest("burst", known.into_iter()), None);
        assert_eq!(list(known.into_iter(), 2), "target_port, rate and 1 more");
    }
}
