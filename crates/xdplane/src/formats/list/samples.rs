//! Reads a list of samples for a user ring buffer, one on each line.

use xdplane_object::value::words;

use super::location::Locator;
use super::parsed::Parsed;
use crate::text_file::{Line, Lines};
use crate::{Map, Result};

pub(super) fn read(map: &Map, mut lines: Lines<'_>, places: Locator<'_>) -> Result<Parsed> {
    let mut list = Parsed { name: places.name.into(), unit: places.unit, ..Parsed::default() };
    while let Some(Line { number, text, .. }) = lines.next().map_err(|it| places.unreadable(it))? {
        let line = words::without_comment(text).trim();
        if !line.is_empty() {
            let sample = map.parse_sample(line);
            list.samples.push(sample.map_err(|problem| places.quoting(number, text, problem))?);
            list.numbers.push(number as u32);
        }
    }
    Ok(list)
}
