//! Joins shards into the bundle that a single build gives.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Bundle;
use crate::digest::Digest;
use crate::model::DroppedVariant;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
    /// Of all the planned variants, this shard's or not.
    pub plan: Digest,
    /// The source files that this shard read, so that a stale shard is noticed.
    pub sources: BTreeMap<String, Digest>,
    /// Only a merge can tell whether these leave a target with no variant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<DroppedVariant>,
}

pub(super) fn merge(mut parts: Vec<(PathBuf, Bundle)>) -> Result<Bundle> {
    if parts.len() > 1 || parts.iter().any(|(_, part)| part.index.shard.is_some()) {
        check_complete(&parts)?;
    }
    let shards = parts.iter_mut().filter_map(|(_, part)| part.index.shard.take());
    let dropped: Vec<_> = shards.flat_map(|shard| shard.dropped).collect();
    let (_, mut whole) = parts.pop().context("no bundle was given")?;
    for (_, part) in parts {
        whole.blobs.extend(part.blobs);
        for (function, more) in whole.index.functions.iter_mut().zip(part.index.functions) {
            function.variants.extend(more.variants);
        }
    }
    for function in &mut whole.index.functions {
        function.variants.sort_by_key(|variant| variant.order);
    }
    for variant in &dropped {
        variant.check_replaced(&whole.index.functions).map_err(|cause| {
            anyhow!("{cause}; add a smaller variant, or remove the target from the kernel")
        })?;
    }
    whole.check_whole()?;
    Ok(whole)
}

fn check_complete(parts: &[(PathBuf, Bundle)]) -> Result<()> {
    let mut seen = BTreeMap::new();
    let mut sources = BTreeMap::new();
    let (first_folder, first) = &parts[0];
    for (folder, part) in parts {
        let name = folder.display();
        let (Some(shard), Some(first_shard)) = (&part.index.shard, &first.index.shard) else {
            let whole = if part.index.shard.is_none() { folder } else { first_folder };
            bail!(
                "{} is a whole bundle, so it cannot be merged; give one bundle, or the shards of one",
                whole.display()
            );
        };
        ensure!(
            (shard.plan, shard.count, &part.index.tests)
                == (first_shard.plan, first_shard.count, &first.index.tests),
            "{name} and {} are shards of different builds; compile all shards from one manifest, with the same options",
            first_folder.display()
        );
        if let Some(twin) = seen.insert(shard.index, folder) {
            bail!(
                "{name} and {} are both shard {}/{}; give each once",
                twin.display(),
                shard.index,
                shard.count
            );
        }
        for (file, digest) in &shard.sources {
            let (known, other) = sources.entry(file).or_insert((digest, folder));
            ensure!(
                *known == digest,
                "{name} and {} were compiled from different versions of {file}; compile both again",
                other.display()
            );
        }
    }
    let count = first.index.shard.as_ref().map_or(0, |shard| shard.count);
    match (0..count).find(|index| !seen.contains_key(index)) {
        Some(missing) => bail!(
            "shard {missing}/{count} of `{}` is missing; give all {count} shards",
            first.index.name
        ),
        None => Ok(()),
    }
}
