//! Labelled texts from a CSV file.

use std::collections::BTreeSet;
use std::path::Path;

use csv::{Position, ReaderBuilder, StringRecord, Trim};

/// A result whose error is only printed.
pub type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A text, and the number of its label.
pub struct Row {
    pub text: String,
    pub label: usize,
}

/// The rows of a training file, and its labels in alphabetical order.
pub struct Labelled {
    pub labels: Vec<String>,
    pub rows: Vec<Row>,
}

/// Reads a file whose labels are the classes.
pub fn read_training(path: &Path) -> Fallible<Labelled> {
    let file = CsvFile::read(path)?;
    let labels: BTreeSet<&str> = file.records[1..].iter().map(|record| &record[1]).collect();
    let labels: Vec<String> = labels.into_iter().map(String::from).collect();
    if labels.len() > 100 && 2 * labels.len() > file.records.len() {
        return Err(file.fault(
            file.records[0].position(),
            "most rows have a label of their own; the text must come first",
        ));
    }
    Ok(Labelled { rows: file.rows(&labels)?, labels })
}

/// Reads a file that may have only these labels.
pub fn read_test(path: &Path, labels: &[String]) -> Fallible<Vec<Row>> {
    CsvFile::read(path)?.rows(labels)
}

struct CsvFile<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
    /// The header and at least one row, each with a text and a label.
    records: Vec<StringRecord>,
}

impl<'a> CsvFile<'a> {
    fn read(path: &'a Path) -> Fallible<Self> {
        let bytes: Vec<u8> =
            std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let mut file = Self { path, bytes, records: Vec::new() };
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(&file.bytes[..]);
        // With these settings, a reader of bytes has no other way to fail.
        let not_utf8 = |error: csv::Error| {
            file.fault(error.position(), "the text is not UTF-8; save the file as CSV in UTF-8")
        };
        file.records = reader.into_records().collect::<Result<_, _>>().map_err(not_utf8)?;
        file.records.retain(|record| record.iter().any(|field| !field.is_empty()));
        for record in &file.records {
            let problem: String = match record.iter().collect::<Vec<&str>>()[..] {
                [_, ""] => "the label is empty".into(),
                [_, label] if label.contains('\n') => "the label's quote is not closed".into(),
                [_, _] => continue,
                [_] => {
                    "there is 1 column, but there must be 2: the text, a comma and the label".into()
                }
                _ => format!(
                    "there are {} columns, but there must be 2; put a text that has commas in quotes",
                    record.len()
                ),
            };
            return Err(file.fault(record.position(), &problem));
        }
        if file.records.len() < 2 {
            return Err(file.fault(None, "it must have a header and at least one row"));
        }
        Ok(file)
    }

    fn rows(&self, labels: &[String]) -> Fallible<Vec<Row>> {
        let number = |record: &StringRecord| {
            labels.binary_search_by(|label| label.as_str().cmp(&record[1])).ok()
        };
        if number(&self.records[0]).is_some() {
            return Err(self.fault(
                self.records[0].position(),
                "this row has a label, but must be a header such as `text,label`",
            ));
        }
        let row = |record: &StringRecord| {
            let unknown = || {
                self.fault(
                    record.position(),
                    &format!("unknown label `{}`, which no training text has", &record[1]),
                )
            };
            Ok(Row { text: record[0].into(), label: number(record).ok_or_else(unknown)? })
        };
        self.records[1..].iter().map(row).collect()
    }

    fn fault(
        &self,
        position: Option<&Position>,
        problem: &str,
    ) -> Box<dyn std::error::Error + Send + Sync> {
        // A record's position lies before the line breaks that the reader skips to reach it.
        let line = |position: &Position| {
            let breaks = self.bytes[position.byte() as usize..]
                .iter()
                .take_while(|byte| b"\r\n".contains(byte));
            format!(
                ", line {}",
                position.line() + breaks.filter(|&&byte| byte == b'\n').count() as u64
            )
        };
        format!("{}{}: {problem}", self.path.display(), position.map(line).unwrap_or_default())
            .into()
    }
}
