//! The numbers in a CSV file's cells.

use std::borrow::Cow;

use super::Sheet;
use crate::messages::excerpt;
use crate::{Error, Result};

/// A time with fewer digits than this has been rounded by a spreadsheet.
const TIME_DIGITS: usize = 15;

impl Sheet<'_> {
    /// A cell's number, or NaN if the cell is blank.
    pub fn number(&self, column: usize) -> Result<f64> {
        let text = self.text(column);
        if let Some(number) =
            self.plain(column, &text)?.parse().ok().filter(|number: &f64| number.is_finite())
        {
            return Ok(number);
        }
        match ["", "nan", "n/a", "na", "null", "none"]
            .iter()
            .any(|blank| text.eq_ignore_ascii_case(blank))
        {
            true => Ok(f64::NAN),
            false => Err(self.fault(column, "is not a number")),
        }
    }

    /// A cell's nanoseconds, exactly: a float cannot hold an uptime of over 104 days.
    /// None if the cell is blank, or has lost its last digits.
    pub fn nanoseconds(&self, column: usize) -> Result<Option<(i64, f64)>> {
        let text = self.text(column);
        let plain = self.plain(column, &text)?;
        if let Ok(whole) = plain.parse() {
            return Ok(Some((whole, 0.0)));
        }
        let number = self.number(column)?;
        Ok(match plain.split_once(['e', 'E']) {
            Some((digits, _)) if digits.len() < TIME_DIGITS => None,
            Some(_) => Some((number as i64, number.fract())),
            None => plain.find('.').and_then(|point| {
                Some((plain[..point].parse().ok()?, plain[point..].parse().unwrap_or(0.0)))
            }),
        })
    }

    /// A cell's whole number, with all its digits. None if the cell is blank.
    pub fn whole_number(&self, column: usize) -> Result<Option<u64>> {
        if let Ok(number) = self.text(column).parse() {
            return Ok(Some(number));
        }
        match self.nanoseconds(column)? {
            Some((whole @ 0.., 0.0)) => Ok(Some(whole.cast_unsigned())),
            Some(_) => Err(self.fault(column, "is not a whole number of zero or more")),
            None if self.number(column)?.is_nan() => Ok(None),
            None => Err(self
                .fault(column, "has lost its last digits")
                .with_remedy("use the file that the profiler wrote")),
        }
    }

    /// A number without thousands separators, and with a point for its decimals.
    fn plain<'t>(&self, column: usize, text: &'t str) -> Result<Cow<'t, str>> {
        const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];
        if self.separator != b';'
            && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            && text.matches('.').count() < 2
        {
            return Ok(text.into());
        }
        let is_grouped = |text: &str, marks: &[char]| {
            let mut groups = text.trim_start_matches('-').split(marks);
            groups
                .next()
                .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
                && groups.all(|group| group.len() == 3)
        };
        let (whole, fraction) = match text
            .rfind([',', '.'])
            .map(|at| (&text[..at], &text[at..=at], &text[at + 1..]))
        {
            Some((whole, mark, fraction)) if !whole.contains(mark) => {
                let is_alone = !whole.contains([',', '.']) && !whole.contains(SPACES);
                if is_alone
                    && (mark == "," || self.separator == b';')
                    && is_grouped(text, &[',', '.'])
                {
                    return Err(self.fault(column, "could have either a decimal mark or a thousands separator")
                        .with_remedy("use the file that the profiler wrote, or save it with commas between cells and plain numbers"));
                }
                (whole, Some(fraction))
            }
            _ => (text, None),
        };
        let marks = [&SPACES[..], &[',', '.']].concat();
        let whole =
            if is_grouped(whole, &marks) { whole.replace(&marks[..], "") } else { whole.into() };
        Ok(fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")).into())
    }

    fn fault(&self, column: usize, what: &str) -> Error {
        let heading = self.header.get(column).map_or("", String::as_str);
        Error::invalid_argument(format!(
            "{} in column {} {what}",
            excerpt(&self.text(column)),
            excerpt(heading)
        ))
        .at(self.place())
    }
}
