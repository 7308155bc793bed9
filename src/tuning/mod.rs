//! The tuning file: which variants were fastest, by function, device and bucket.
//!
//! It names variants by label and holds no times, so it changes only when a winner does.

mod coverage;
mod file;
mod prune;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use anyhow::Result;

pub use coverage::{Coverage, compared};

use crate::bundle::Index;
use crate::diagnostic::Place;
use crate::model::{CudaFeatures, Expr, Function, ImageKind, Target, Variant};

#[derive(Clone, Debug, Default)]
pub struct Tuning {
    entries: BTreeMap<Key, Entry>,
    warned: OnceLock<()>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    function: String,
    arch: Target,
    device: String,
    bucket: Vec<i64>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// What the bucket's numbers meant when it was tuned.
    tune_by: Vec<Expr>,
    labels: Vec<String>,
    place: Place,
}

/// The variants to try first for the calls in one bucket on one kind of device.
#[derive(Clone, Debug, PartialEq)]
pub struct Pick {
    /// The name that the driver gives the device, or `cpu`.
    pub device: String,
    /// The device's own architecture, with no suffix: `sm_90`, `gfx942` or `cpu`.
    pub arch: Target,
    /// The value of each of [`Function::tune_by`].
    pub bucket: Vec<i64>,
    /// Positions in [`Function::variants`], fastest first. A call takes the first that fits it.
    pub variants: Vec<usize>,
}

impl Tuning {
    /// A function's picks, sorted by architecture, device and bucket. Devices that it is not built
    /// for are left out; any other entry that no longer matches it is an error.
    pub fn picks(&self, function: &Function) -> Result<Vec<Pick>> {
        let positions = positions(function);
        self.entries_of(&function.name)
            .filter(|(key, _)| function.variants.iter().any(|variant| runs_on(variant, &key.arch)))
            .map(|(key, entry)| resolve(function, &positions, key, entry))
            .collect()
    }

    /// Checks the whole file against a library. Functions that the library lacks get only a
    /// warning, since `--kernel` builds a part; but it must have some.
    pub fn check(&self, index: &Index) -> Result<()> {
        index.functions.iter().try_for_each(|function| self.picks(function).map(drop))?;
        let mut unknown: BTreeMap<&str, &Place> =
            self.entries.iter().map(|(key, entry)| (&*key.function, &entry.place)).collect();
        let tuned = unknown.len();
        index.functions.iter().for_each(|function| _ = unknown.remove(&*function.name));
        let Some((name, place)) = unknown.first_key_value() else { return Ok(()) };
        let others = match unknown.len() - 1 {
            0 => String::new(),
            count => format!(", nor {count} more that the file tunes"),
        };
        let fault = place.error(
            format!("`{}` has no function `{name}`{others}", index.name),
            "if it was renamed or removed, delete its lines and tune again with `smoke-run --tune`",
        );
        if unknown.len() == tuned {
            return Err(fault);
        }
        self.warned.get_or_init(|| _ = writeln!(std::io::stderr(), "warning: {fault}"));
        Ok(())
    }

    /// The picks of one device that still match the function.
    pub fn valid_picks(&self, function: &Function, device: &str) -> Vec<Pick> {
        let positions = positions(function);
        let entries = self.entries_of(&function.name).filter(|(key, _)| key.device == device);
        entries.flat_map(|(key, entry)| resolve(function, &positions, key, entry)).collect()
    }

    /// Replaces all that the file says of one function on one device.
    pub fn replace(&mut self, function: &Function, device: &str, picks: Vec<Pick>) {
        let earlier = self.entries_of(&function.name).map(|(key, _)| key.clone());
        for key in earlier.filter(|key| key.device == device).collect::<Vec<_>>() {
            self.entries.remove(&key);
        }
        for Pick { device, arch, bucket, variants } in picks {
            let labels = variants.iter().map(|&at| function.variants[at].label.clone()).collect();
            self.entries.insert(
                Key { function: function.name.clone(), arch, device, bucket },
                Entry { tune_by: function.tune_by.clone(), labels, place: Place::file("tuning") },
            );
        }
    }

    /// Adds another file's entries. Where both tune one bucket on one device, `other` wins.
    pub fn merge(&mut self, other: Self) {
        self.entries.extend(other.entries);
    }

    fn entries_of(&self, function: &str) -> impl Iterator<Item = (&Key, &Entry)> {
        let arch = Target::Cuda { capability: 0, features: CudaFeatures::Baseline };
        let least = Key { function: function.into(), arch, device: String::new(), bucket: vec![] };
        self.entries.range(least..).take_while(move |(key, _)| key.function == function)
    }
}

fn positions(function: &Function) -> HashMap<&str, usize> {
    function.variants.iter().map(|variant| variant.label.as_str()).zip(0..).collect()
}

fn resolve(
    function: &Function,
    positions: &HashMap<&str, usize>,
    key: &Key,
    entry: &Entry,
) -> Result<Pick> {
    let Key { function: name, arch, device, bucket } = key.clone();
    let stale = |cause: String| {
        let remedy = format!(
            "build without --tuning and tune `{name}` again on {device} with `smoke-run --tune`, or delete its lines"
        );
        entry.place.error(cause, remedy)
    };
    if entry.tune_by != function.tune_by {
        return Err(stale(format!("the `tune_by` of `{name}` has changed since it was tuned")));
    }
    let position = |label: &String| match positions.get(label.as_str()) {
        Some(&at) if runs_on(&function.variants[at], &arch) => Ok(at),
        Some(_) => Err(stale(format!("the variant `{label}` of `{name}` cannot run on {arch}"))),
        None => Err(stale(format!("`{name}` no longer has the variant `{label}`"))),
    };
    let variants = entry.labels.iter().map(position).collect::<Result<_>>()?;
    Ok(Pick { device, arch, bucket, variants })
}

/// Whether a device of this architecture can load the variant's image.
pub fn runs_on(variant: &Variant, arch: &Target) -> bool {
    match (capabilities(variant), arch) {
        (Some(range), Target::Cuda { capability, .. }) => range.contains(capability),
        _ => variant.target == *arch,
    }
}

/// The NVIDIA devices that can load the variant's image, if it is for any.
pub fn capabilities(variant: &Variant) -> Option<RangeInclusive<u32>> {
    let Target::Cuda { capability, features } = &variant.target else { return None };
    let most = match features {
        CudaFeatures::Exact => *capability,
        CudaFeatures::Baseline if variant.image.kind == ImageKind::Ptx => i32::MAX.unsigned_abs(),
        _ if variant.target.is_tegra() => *capability,
        CudaFeatures::Baseline | CudaFeatures::Family => capability / 10 * 10 + 9,
    };
    Some(*capability..=most)
}
