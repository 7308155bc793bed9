//! Works out the manifest's new text, from what is there and one more recording.

use std::path::Path;

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::Existing;
use super::describe::{self, Entry};
use super::document::{Document, Map};
use super::edit;
use super::history::{History, Kernel};
use super::merge::{self, Versions};
use crate::{files, yaml};

/// For a recording under Triton's interpreter, which has no device.
const DEFAULT_TARGET: &str = "sm_80";

pub struct Update {
    pub text: String,
    pub history: History,
    pub kernels: usize,
}

pub fn update(
    manifest: &Path,
    data: &Path,
    existing: Existing,
    mut latest: History,
    warnings: &mut Vec<String>,
) -> Result<Update> {
    let users = &existing.document;
    let users_kernels =
        users.get("kernels").and_then(Document::as_map).cloned().unwrap_or_default();
    latest.kernels.retain(|kernel| {
        let is_recorded = existing.history.kernels.iter().any(|old| old.has_name_of(kernel));
        let by_hand = users_kernels.iter().find(|(key, entry)| describes(key, entry, kernel));
        let by_hand = by_hand.filter(|_| !is_recorded);
        warnings.extend(
            by_hand.map(|(key, _)| format!("`{key}` was written by hand, and is left as it is")),
        );
        by_hand.is_none()
    });
    let mut history = existing.history.clone();
    history.extend(latest);
    drop_tests_with_random_integers(&mut history, &users_kernels);

    let data = data.file_name().unwrap_or_default().to_string_lossy();
    let (old, new) =
        (describe::describe(&existing.history, &data), describe::describe(&history, &data));
    let (kernels, notes) = merge_kernels(&history, &old, users_kernels, new, warnings);

    let mut merged = users.as_map().cloned().unwrap_or_default();
    let stem = manifest.file_stem().unwrap_or_default().to_string_lossy();
    merged.entry("name".to_owned()).or_insert(Document::word(describe::identifier(&stem)));
    let [old_targets, new_targets] =
        [&existing.history, &history].map(|history| Document::words(&history.targets));
    let versions =
        Versions { old: Some(&old_targets), users: users.get("targets"), new: Some(&new_targets) };
    let targets = merge::merge(versions, &["targets"], warnings).unwrap_or_else(|| {
        warnings.push(format!(
            "no device was seen, so `targets` is {DEFAULT_TARGET}; change it, or pass --target"
        ));
        Document::words([DEFAULT_TARGET])
    });
    merged.insert("targets".to_owned(), targets);
    let count = kernels.len();
    merged.insert("kernels".to_owned(), Document::Map(kernels));
    let merged = Document::Map(merged);

    let notes = |key: &str| notes.get(key).cloned().unwrap_or_default();
    let text = if existing.has_kernels() {
        edit::apply(&existing.text, users, &merged, &notes)
    } else {
        first_text(&existing.text, users, &merged, &notes)
    };
    ensure!(
        yaml::parse(String::new(), text.clone()).is_ok_and(|node| Document::from(&node) == merged),
        "the recording changes something that other kernels share through a YAML anchor; \
         write that part out for each kernel"
    );
    Ok(Update { text, history, kernels: count })
}

/// Random integers could be out-of-bounds indices, so such a test needs data or `inputs`.
fn drop_tests_with_random_integers(history: &mut History, users_kernels: &Map) {
    let entries = describe::describe(history, "");
    for (key, entry) in &entries {
        let kernel = &mut history.kernels[entry.kernel];
        let find_renamed = || {
            let mut others = users_kernels.iter().filter(|(key, _)| !entries.contains_key(*key));
            others.find(|(key, other)| describes(key, other, kernel)).map(|(_, other)| other)
        };
        let users_entry = users_kernels.get(key).or_else(find_renamed);
        if users_entry.is_none_or(|users_entry| users_entry.get("inputs").is_none()) {
            for &index in &entry.calls {
                let call = &mut kernel.calls[index];
                call.is_test &= call.recorded.is_some() || !call.has_integer_tensors();
            }
        }
    }
    history.kernels.iter_mut().for_each(Kernel::deduplicate_calls);
}

/// A manifest of just this kernel, without tests, that is valid in any folder.
pub fn text_for_one(kernel: &Kernel, folder: &Path) -> String {
    let source = files::tidy(&folder.join(&kernel.source)).to_string_lossy().into_owned();
    let mut history = History::default();
    history.kernels.push(Kernel { source, includes: Vec::new(), ..kernel.clone() });
    let entries = describe::describe(&history, "").into_iter();
    let kernels = Document::map(entries.map(|(key, entry)| (key, entry.document.without("tests"))));
    format!("{{name: trial, targets: {DEFAULT_TARGET}, kernels: {kernels}}}")
}

/// Adds `kernels` to a text that has none, one by one, so that each gets its notes.
fn first_text(
    text: &str,
    users: &Document,
    merged: &Document,
    notes: &dyn Fn(&str) -> Vec<String>,
) -> String {
    const HEADING: &str =
        "# Recorded by `kiln record`, which keeps your edits when it adds to this file.\n";
    let head = merged.without("kernels");
    let mut text = edit::apply(if text.is_empty() { HEADING } else { text }, users, &head, notes);
    text += "kernels:";
    for (key, entry) in merged.get("kernels").into_iter().flat_map(Document::entries) {
        let comments = notes(key).into_iter().map(|note| format!("# {note}"));
        text.extend(comments.chain(entry.lines(Some(key))).map(|line| format!("\n  {line}")));
        text += "\n";
    }
    text
}

fn describes(key: &str, entry: &Document, kernel: &Kernel) -> bool {
    let text = |key| entry.get(key).and_then(Document::as_text);
    text("entry").unwrap_or(key) == kernel.entry
        && text("source")
            .is_some_and(|source| files::tidy(source.as_ref()) == Path::new(&kernel.source))
}

/// The manifest's kernels, and the notes on those that are new.
fn merge_kernels(
    history: &History,
    old: &IndexMap<String, Entry>,
    mut kernels: Map,
    mut new: IndexMap<String, Entry>,
    warnings: &mut Vec<String>,
) -> (Map, IndexMap<String, Vec<String>>) {
    let mut unclaimed: Vec<String> =
        kernels.keys().filter(|key| !old.contains_key(*key)).cloned().collect();
    for (key, before) in old {
        let after = new.shift_remove(key);
        let kernel = &history.kernels[before.kernel];
        let is_at =
            |key: &String| kernels.get(key).is_some_and(|entry| describes(key, entry, kernel));
        let renamed = unclaimed.iter().position(is_at).filter(|_| !is_at(key));
        let users_key = renamed.map_or(key.clone(), |at| unclaimed.remove(at));
        if !kernels.contains_key(&users_key) {
            continue;
        }
        let new = after.as_ref().map(|entry| &entry.document);
        let versions =
            Versions { old: Some(&before.document), users: kernels.get(&users_key), new };
        if new.is_none() && versions.users == versions.old {
            kernels.shift_remove(&users_key);
        } else if let Some(merged) = new.and_then(|_| merge::kernel(versions, &users_key, warnings))
        {
            kernels.insert(users_key, merged);
        }
        let notes =
            after.iter().flat_map(|entry| &entry.notes).filter(|note| !before.notes.contains(note));
        warnings.extend(notes.map(|note| format!("`{key}`: {note}")));
    }
    let mut notes = IndexMap::new();
    for (mut key, mut entry) in new {
        // The user may have a kernel of their own under this key.
        while kernels.contains_key(&key) {
            key += "_recorded";
            if let Document::Map(keys) = &mut entry.document {
                let name = Document::word(&history.kernels[entry.kernel].entry);
                keys.shift_insert(1, "entry".to_owned(), name);
            }
        }
        kernels.insert(key.clone(), entry.document);
        notes.insert(key, entry.notes);
    }
    (kernels, notes)
}
