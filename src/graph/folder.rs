//! Replaces a folder's two files as one, and reads them as one.
//!
//! A save writes both under names that have its id, then renames the wiring, then the weights.
//! The first rename commits it: a reader takes the id from the wiring, and looks for the weights
//! under their waiting name before their final one. So a save may stop at any point, and a reader
//! needs no lock.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::{format, string::String, vec::Vec};

use super::error::GraphError;

pub(super) const WIRING: &str = "graph.json";
pub(super) const WEIGHTS: &str = "weights.bpk";
/// Saves to one folder take turns by this file.
const LOCK: &str = ".lock";
const WAITING: &str = ".saving-";

fn waiting(folder: &Path, id: &str, name: &str) -> PathBuf {
    folder.join(format!("{WAITING}{id}-{name}"))
}

/// The id in a wiring, if it has one that can be part of a file's name.
fn save_id(wiring: &[u8]) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Saved {
        save_id: String,
    }
    let Saved { save_id } = serde_json::from_slice(wiring).ok()?;
    save_id.chars().all(|mark| mark.is_ascii_alphanumeric()).then_some(save_id)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    TidyUp,
    WriteWeights,
    WriteWiring,
    Commit,
    PlaceWeights,
}

const STEPS: [Step; 5] =
    [Step::TidyUp, Step::WriteWeights, Step::WriteWiring, Step::Commit, Step::PlaceWeights];

/// One save of a graph. Its wiring has `id` as its `save_id`.
pub(super) struct Save<'a, W> {
    pub folder: &'a Path,
    pub id: &'a str,
    pub wiring: &'a [u8],
    /// Writes the weights to the path that it is given.
    pub write_weights: Option<W>,
}

impl<W: FnOnce(&Path) -> io::Result<()>> Save<'_, W> {
    pub fn run(mut self) -> Result<(), GraphError> {
        let lock = fs::create_dir_all(self.folder).and_then(|()| locked(&self.folder.join(LOCK)));
        let _lock = lock.map_err(|error| GraphError::file(self.folder, error))?;
        for step in STEPS {
            if let Err(error) = self.take(step) {
                // Whatever this cannot remove, the next save does.
                tidy_up(self.folder).ok();
                let is_weights = matches!(step, Step::WriteWeights | Step::PlaceWeights);
                return Err(GraphError::file(
                    &self.folder.join(if is_weights { WEIGHTS } else { WIRING }),
                    error,
                ));
            }
        }
        Ok(())
    }

    fn take(&mut self, step: Step) -> io::Result<()> {
        let [wiring, weights] = [WIRING, WEIGHTS].map(|name| waiting(self.folder, self.id, name));
        match step {
            Step::TidyUp => tidy_up(self.folder),
            Step::WriteWeights => {
                self.write_weights.take().map_or(Ok(()), |write| write(&weights))?;
                File::options().write(true).open(weights)?.sync_all()
            }
            Step::WriteWiring => {
                let mut file = File::create(wiring)?;
                file.write_all(self.wiring).and_then(|()| file.sync_all())
            }
            Step::Commit => {
                sync_names(self.folder);
                fs::rename(wiring, self.folder.join(WIRING))
            }
            Step::PlaceWeights => {
                sync_names(self.folder);
                fs::rename(weights, self.folder.join(WEIGHTS)).map(|()| sync_names(self.folder))
            }
        }
    }
}

fn locked(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).read(true).open(path)?;
    match file.lock() {
        // Some cluster file systems have no locks, and a single writer needs none.
        Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
        _ => Ok(file),
    }
}

/// Makes a folder's names outlast a power cut, on the systems that allow that.
fn sync_names(folder: &Path) {
    File::open(folder).and_then(|folder| folder.sync_all()).ok();
}

/// Finishes a save that was committed, and removes the files of any other.
fn tidy_up(folder: &Path) -> io::Result<()> {
    let wiring = unless_missing(fs::read(folder.join(WIRING)))?;
    if let Some(id) = wiring.as_deref().and_then(save_id) {
        unless_missing(fs::rename(waiting(folder, &id, WEIGHTS), folder.join(WEIGHTS)))?;
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(WAITING) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// The wiring, and the weights that stood beside it.
pub(super) fn read(folder: &Path) -> Result<[Vec<u8>; 2], GraphError> {
    let [wiring_path, weights_path] = [WIRING, WEIGHTS].map(|name| folder.join(name));
    let read_wiring =
        || fs::read(&wiring_path).map_err(|error| GraphError::file(&wiring_path, error));
    loop {
        let wiring = read_wiring()?;
        let early = save_id(&wiring).and_then(|id| File::open(waiting(folder, &id, WEIGHTS)).ok());
        let file = early.map_or_else(|| File::open(&weights_path), Ok);
        // An open file stays as it is, whatever is saved from here on.
        if read_wiring()? == wiring {
            let mut weights = Vec::new();
            let done = file.and_then(|mut file| file.read_to_end(&mut weights));
            return done
                .map(|_| [wiring, weights])
                .map_err(|error| GraphError::file(&weights_path, error));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(id: &str) -> [Vec<u8>; 2] {
        // A version 2 wiring has no id.
        let wiring = if id == "old" { "{}".into() } else { format!(r#"{{"save_id": "{id}"}}"#) };
        [wiring.into_bytes(), id.repeat(9).into_bytes()]
    }

    /// Takes the first `steps` steps, and half of the next if that is a write, as a kill would.
    fn interrupted(folder: &Path, id: &str, steps: usize) {
        let [wiring, weights] = files(id);
        let write_weights = Some(|path: &Path| fs::write(path, &weights));
        let mut save = Save { folder, id, wiring: &wiring, write_weights };
        STEPS[..steps].iter().for_each(|&step| save.take(step).unwrap());
        match STEPS.get(steps) {
            Some(Step::WriteWeights) => {
                fs::write(waiting(folder, id, WEIGHTS), &weights[..4]).unwrap()
            }
            Some(Step::WriteWiring) => {
                fs::write(waiting(folder, id, WIRING), &wiring[..1]).unwrap()
            }
            _ => {}
        }
    }

    fn names(folder: &Path) -> Vec<std::ffi::OsString> {
        let mut names: Vec<_> =
            fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    }

    #[test]
    fn two_saves_that_stop_anywhere_leave_the_last_committed_model() {
        let commits = |steps: usize| STEPS[..steps].contains(&Step::Commit);
        for (start, first, second) in ["old", "a"]
            .into_iter()
            .flat_map(|start| (0..36).map(move |at| (start, at / 6, at % 6)))
        {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            interrupted(folder, start, STEPS.len());
            let mut expected = start;
            for (id, steps) in [("b", first), ("c", second)] {
                interrupted(folder, id, steps);
                expected = if commits(steps) { id } else { expected };
                assert_eq!(read(folder).unwrap(), files(expected), "{start} {first} {second}");
            }
            interrupted(folder, "d", STEPS.len());
            assert_eq!(names(folder), [WIRING, WEIGHTS]);
        }
    }

    #[test]
    fn a_save_that_fails_at_a_step_leaves_the_old_model_and_no_rubbish() {
        for fault in [Step::WriteWeights, Step::WriteWiring] {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            interrupted(folder, "a", STEPS.len());
            let [wiring, weights] = files("b");
            let blocked = waiting(folder, "b", WIRING);
            let write_weights = Some(|path: &Path| {
                fs::write(path, &weights)?;
                match fault {
                    Step::WriteWeights => Err(ErrorKind::StorageFull.into()),
                    _ => fs::create_dir(&blocked),
                }
            });
            assert!(Save { folder, id: "b", wiring: &wiring, write_weights }.run().is_err());
            assert_eq!(read(folder).unwrap(), files("a"));
            fs::remove_dir(&blocked).ok();
            tidy_up(folder).unwrap();
            assert_eq!(names(folder), [LOCK, WIRING, WEIGHTS]);
        }
    }
}
