//! Replaces a folder's two files as one, and reads them as one.
//!
//! A save writes both under names that have its id, then renames the wiring, then the weights.
//! The first rename commits it: a reader takes the id from the wiring, and looks for the weights
//! under their waiting name before their final one. So a save may stop at any point, and a reader
//! needs no lock.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::{format, string::String, vec::Vec};

use super::error::GraphError;

pub(super) const WIRING: &str = "graph.json";
pub(super) const WEIGHTS: &str = "weights.bpk";
/// Saves to one folder take turns by this file.
const LOCK: &str = ".lock";
const MARKER: &str = ".lock-held";
const WAITING: &str = ".saving-";

fn waiting(folder: &Path, id: &str, name: &str) -> PathBuf {
    folder.join(format!("{WAITING}{id}-{name}"))
}

/// The id in a wiring, if it has one that can be part of a file's name.
fn save_id(wiring: &[u8]) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct SavedWiring {
        save_id: String,
    }
    let SavedWiring { save_id } = serde_json::from_slice(wiring).ok()?;
    save_id.chars().all(|mark| mark.is_ascii_alphanumeric()).then_some(save_id)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// One save of a graph. Its wiring has `id` as its `save_id`.
pub(super) struct Save<'a> {
    pub folder: &'a Path,
    pub id: &'a str,
    pub wiring: &'a [u8],
}

impl Save<'_> {
    /// `write_weights` writes into the file at the path that it is given. After an error, the folder
    /// has the model that it had before.
    pub fn run(
        self,
        write_weights: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), GraphError> {
        let lock = fs::create_dir_all(self.folder).and_then(|()| Lock::new(self.folder));
        let _lock = lock.map_err(|error| GraphError::file(self.folder, error))?;
        let saved = self.replace_files(write_weights);
        // Whatever this cannot remove, the next save does.
        tidy_up(self.folder).ok();
        saved
    }

    fn replace_files(
        &self,
        write_weights: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), GraphError> {
        let failed =
            |name: &'static str| move |error| GraphError::file(&self.folder.join(name), error);
        let old_wiring =
            unless_missing(fs::read(self.folder.join(WIRING))).map_err(failed(WIRING))?;
        tidy_up(self.folder)
            .and_then(|()| self.prepare(WEIGHTS, write_weights))
            .map_err(failed(WEIGHTS))?;
        self.prepare(WIRING, |path| fs::write(path, self.wiring)).map_err(failed(WIRING))?;
        self.flush_names().and_then(|()| self.place(WIRING)).map_err(failed(WIRING))?;
        let finished = self.flush_names().and_then(|()| self.place(WEIGHTS));
        // The old weights are still there, so the old wiring takes the commit back.
        let undo = || match &old_wiring {
            Some(old) => {
                self.prepare(WIRING, |path| fs::write(path, old)).and_then(|()| self.place(WIRING))
            }
            None => fs::remove_file(self.folder.join(WIRING)),
        };
        finished.inspect_err(|_| _ = undo()).map_err(failed(WEIGHTS))
    }

    /// Writes a file under its waiting name, with the permissions of the file that it will replace.
    fn prepare(&self, name: &str, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let path = waiting(self.folder, self.id, name);
        let (file, old) =
            (File::create(&path)?, unless_missing(fs::metadata(self.folder.join(name)))?);
        let restrict =
            || old.as_ref().map_or(Ok(()), |old| file.set_permissions(old.permissions()));
        // A private file is private from its first byte. A read-only one must be written first.
        if old.as_ref().is_some_and(|old| !old.permissions().readonly()) {
            restrict()?;
        }
        write(&path).and_then(|()| restrict()).and_then(|()| file.sync_all())
    }

    fn place(&self, name: &str) -> io::Result<()> {
        fs::rename(waiting(self.folder, self.id, name), self.folder.join(name))
    }

    /// Makes the folder's names outlast a power cut, on the systems that can flush a folder.
    fn flush_names(&self) -> io::Result<()> {
        let flushed = File::open(self.folder).and_then(|folder| folder.sync_all());
        flushed.or_else(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
            _ if cfg!(unix) => Err(error),
            _ => Ok(()),
        })
    }
}

/// Keeps other saves out of a folder.
struct Lock {
    _file: File,
    /// Where the file system has no locks, a file that only one save can create.
    marker: Option<PathBuf>,
}

impl Lock {
    fn new(folder: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).read(true).open(folder.join(LOCK))?;
        match file.lock() {
            Err(error) if error.kind() == ErrorKind::Unsupported => Self::by_marker(folder),
            locked => locked.map(|()| Self { _file: file, marker: None }),
        }
    }

    fn by_marker(folder: &Path) -> io::Result<Self> {
        let path = folder.join(MARKER);
        let file = File::create_new(&path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                io::Error::other(format!("another save is running; if none is, remove `{MARKER}`"))
            }
            _ => error,
        })?;
        Ok(Self { _file: file, marker: Some(path) })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.marker.iter().for_each(|marker| _ = fs::remove_file(marker));
    }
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

    const STEPS: usize = 5;
    const COMMIT: usize = 4;

    /// Takes the first `steps` steps of a save, and half of the next if that is a write, as a kill would.
    fn interrupted(folder: &Path, id: &str, steps: usize) {
        let ([wiring, weights], save) = (files(id), Save { folder, id, wiring: &[] });
        let write = |name: &str, bytes: &[u8], step: usize| {
            save.prepare(name, |path| {
                fs::write(path, &bytes[..if steps < step { 1 } else { bytes.len() }])
            })
        };
        let all: [&dyn Fn() -> io::Result<()>; STEPS] = [
            &|| tidy_up(folder),
            &|| write(WEIGHTS, &weights, 2),
            &|| write(WIRING, &wiring, 3),
            &|| save.place(WIRING),
            &|| save.place(WEIGHTS),
        ];
        all[..steps + usize::from(matches!(steps, 1 | 2))].iter().for_each(|step| step().unwrap());
    }

    fn names(folder: &Path) -> Vec<std::ffi::OsString> {
        let mut names: Vec<_> =
            fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    }

    #[test]
    fn two_saves_that_stop_anywhere_leave_the_last_committed_model() {
        for (start, first, second) in ["old", "a"]
            .into_iter()
            .flat_map(|start| (0..36).map(move |at| (start, at / 6, at % 6)))
        {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            interrupted(folder, start, STEPS);
            let mut expected = start;
            for (id, steps) in [("b", first), ("c", second)] {
                interrupted(folder, id, steps);
                expected = if steps >= COMMIT { id } else { expected };
                assert_eq!(read(folder).unwrap(), files(expected), "{start} {first} {second}");
            }
            interrupted(folder, "d", STEPS);
            assert_eq!(names(folder), [WIRING, WEIGHTS]);
        }
    }

    #[test]
    fn a_save_that_fails_at_a_step_leaves_the_old_model_and_no_rubbish() {
        // The disk is full; the wiring cannot be written; the weights cannot be renamed.
        let faults: [fn(&Path, &Path) -> io::Result<()>; 3] = [
            |_, _| Err(ErrorKind::StorageFull.into()),
            |_, wiring| fs::create_dir(wiring),
            |weights, _| fs::remove_file(weights),
        ];
        for fault in faults {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            interrupted(folder, "a", STEPS);
            let ([wiring, weights], blocked) = (files("b"), waiting(folder, "b", WIRING));
            let write =
                |path: &Path| fs::write(path, &weights).and_then(|()| fault(path, &blocked));
            assert!(Save { folder, id: "b", wiring: &wiring }.run(write).is_err());
            assert_eq!(read(folder).unwrap(), files("a"));
            fs::remove_dir(&blocked).ok();
            tidy_up(folder).unwrap();
            assert_eq!(names(folder), [LOCK, WIRING, WEIGHTS]);
        }
    }

    #[test]
    fn without_locks_a_second_save_is_refused_until_the_first_ends() {
        let folder = tempfile::tempdir().unwrap();
        let first = Lock::by_marker(folder.path()).unwrap();
        assert!(
            Lock::by_marker(folder.path()).is_err_and(|error| format!("{error}").contains(MARKER))
        );
        drop(first);
        assert!(Lock::by_marker(folder.path()).is_ok());
    }
}
