//! Writes a manifest from the Triton launches of a Python program. See `docs/recording.md`.
//!
//! `program` runs it with the `hook`, which reports `events`. `collect` makes a `history` of them,
//! with formulas from `derive`. `describe` turns a history into a manifest; the difference between
//! those of the old and new histories is `merge`d with the user's edits, and `edit`ed into the text.

mod collect;
mod derive;
mod describe;
mod document;
mod edit;
mod events;
mod history;
mod merge;
mod program;
mod syntax;
mod update;
mod writes;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::collect::Run;
use self::document::Document;
use self::history::History;
use crate::files;
use crate::model::Target;
use crate::{process, yaml};

const MAX_MANIFEST_SIZE: u64 = 16 << 20;

pub struct Options<'a> {
    pub manifest: &'a Path,
    pub command: &'a [OsString],
    /// In the place of the device's.
    pub targets: &'a [Target],
    /// Whether to store the contents of tensors.
    pub save_data: bool,
    /// The limit on one call's tensors, in bytes.
    pub max_data: u64,
    /// Says whether a text is a valid manifest in the place of `manifest`.
    pub check: &'a dyn Fn(&str) -> Result<()>,
}

pub struct Outcome {
    pub written: Vec<PathBuf>,
    pub kernels: usize,
    pub warnings: Vec<String>,
}

/// What the earlier recordings and the user have left.
struct Existing {
    text: String,
    document: Document,
    history: History,
}

impl Existing {
    fn has_kernels(&self) -> bool {
        self.document.get("kernels").is_some_and(|kernels| kernels.entries().next().is_some())
    }
}

pub fn record(options: &Options) -> Result<Outcome> {
    let unchanged = || format!("{} is left as it was", options.manifest.display());
    let data = options.manifest.with_extension("recorded");
    // A fault in these should not cost the user a run; they are read again after it.
    let existing = read_existing(options.manifest, &data)?;
    if existing.has_kernels() {
        (options.check)(&existing.text)?;
    }
    let report = process::scratch()?;
    program::run(options, report.path()).with_context(unchanged)?;
    let run = usable_launches(options, report.path()).with_context(unchanged)?;
    write(options, &data, run).with_context(unchanged)
}

fn usable_launches(options: &Options, report: &Path) -> Result<Run> {
    let folder = real_folder(options.manifest)?;
    let mut run = collect::collect(report, &folder)?;
    // One kernel that no manifest can hold must not cost the user the others.
    run.history.kernels.retain(|kernel| {
        let Err(fault) = (options.check)(&update::text_for_one(kernel, &folder)) else {
            return true;
        };
        let cause = fault.to_string().lines().next().unwrap_or("").to_owned();
        run.problems.insert(format!("`{}` is left out: {cause}", kernel.entry));
        false
    });
    if run.history.kernels.is_empty() {
        let lines: String = run.problems.iter().map(|problem| format!("\n  {problem}")).collect();
        ensure!(lines.is_empty(), "none of the program's launches can be recorded{lines}");
        bail!(
            "the program launched no Triton kernel\n  = help: if it did, check that it does not \
             run Python with -I, -E or -S, or replace PYTHONPATH for a child"
        );
    }
    if !options.targets.is_empty() {
        run.history.targets = options.targets.to_vec();
    }
    Ok(run)
}

fn read_existing(manifest: &Path, data: &Path) -> Result<Existing> {
    let text = if manifest.exists() {
        files::read_text(manifest, MAX_MANIFEST_SIZE)?
    } else {
        String::new()
    };
    let node = yaml::parse(manifest.display().to_string(), text.clone())?;
    node.entries("a manifest (a map of `key: value`)")?;
    let path = data.join(history::FILE);
    let history = if path.exists() && !text.trim().is_empty() {
        History::read(&path)?
    } else {
        History::default()
    };
    Ok(Existing { text, document: Document::from(&node), history })
}

/// The manifest's folder with its links resolved, as `..` will be. It may not exist yet.
fn real_folder(manifest: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(files::folder_of(manifest))?;
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&folder);
    Ok(files::tidy(&existing.canonicalize()?.join(folder.strip_prefix(existing)?)))
}

/// The texts of a folder's manifests. A copied or renamed one shares its original's recordings.
fn manifests_in(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|end| end == "yaml" || end == "yml"))
        .filter_map(|path| files::read_text(&path, MAX_MANIFEST_SIZE).ok())
        .collect()
}

fn write(options: &Options, data: &Path, run: Run) -> Result<Outcome> {
    let path = data.join(history::FILE);
    let earlier = History::read(&path).unwrap_or_default();
    let existing = read_existing(options.manifest, data)?;
    let mut warnings = Vec::from_iter(run.problems);
    let update = update::update(options.manifest, data, existing, run.history, &mut warnings)?;

    // The check reads the recordings, so they go first.
    let is_named = |file: &&String| update.text.contains(*file);
    let mut written = Vec::new();
    let mut save = || {
        // The check resolves `..` from the manifest's directory, which may be new.
        fs::create_dir_all(data).with_context(|| format!("cannot create {}", data.display()))?;
        for name in update.history.recordings().filter(is_named) {
            let file = data.join(name);
            if let Some(content) = run.recordings.get(name).filter(|_| !file.exists()) {
                files::write(&file, &*content.read()?)?;
                written.push(file);
            }
        }
        (options.check)(&update.text).context(
            "with this recording it would not be valid; record into a new file, and compare the two",
        )?;
        // Replacing a link would part the manifest from the file that it stands for.
        let manifest = options.manifest.canonicalize().unwrap_or(options.manifest.to_owned());
        let _signals = process::DeferredSignals::new();
        files::write(&manifest, &update.text)?;
        files::write(&path, update.history.to_text()?)
    };
    if let Err(error) = save() {
        written.iter().for_each(|file| _ = fs::remove_file(file));
        _ = fs::remove_dir(data);
        return Err(error);
    }
    let manifests = manifests_in(files::folder_of(options.manifest));
    let is_used = |file: &&String| is_named(file) || manifests.iter().any(|t| t.contains(*file));
    let unused = earlier.recordings().filter(|file| !is_used(file));
    let removed_count = unused.filter(|file| fs::remove_file(data.join(file)).is_ok()).count();
    if removed_count > 0 && !options.save_data {
        warnings.push(format!(
            "removed {removed_count} data file(s) that no test names any more; \
             pass --save-data to store the data of the new tests"
        ));
    }
    written.extend([path, options.manifest.to_owned()]);
    Ok(Outcome { written, kernels: update.kernels, warnings })
}
