//! Arranges a function's variants so that a call finds the first that fits in a few steps.
//! `runtime/select.c` reads the result.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use crate::model::Variant;

/// `KILN_GROUP_WORDS` words of 64 bits. A group's masks grow with the square of its size, so
/// this bound is what keeps the tables linear.
const GROUP_SIZE: usize = 512;

/// Positions of variants in the order in which calls try them: best target first, then as written.
/// The variants of one group run on the same devices.
pub fn groups(variants: &[Variant]) -> Vec<Vec<usize>> {
    let mut by_target = BTreeMap::<_, Vec<usize>>::new();
    for (position, variant) in variants.iter().enumerate() {
        by_target.entry(Reverse(&variant.target)).or_default().push(position);
    }
    let get_key = |&index: &usize| (variants[index].image.kind, variants[index].image.requires);
    let loads_alike = |a: &usize, b: &usize| get_key(a) == get_key(b);
    let runs = by_target.values().flat_map(|positions| positions.chunk_by(loads_alike));
    runs.flat_map(|run| run.chunks(GROUP_SIZE)).map(<[usize]>::to_vec).collect()
}

/// A term, and the range that a variant needs it in.
pub type Need = (usize, RangeInclusive<i64>);

/// A `kiln_key`.
pub struct Key {
    pub term: usize,
    pub first_user: usize,
    /// Where each interval starts.
    pub bounds: Vec<i64>,
    /// For each interval, the words of its mask.
    pub masks: Vec<u64>,
}

/// The keys of a group whose members have these needs, in the order of their first users.
pub fn keys(members: &[&[Need]]) -> Vec<Key> {
    let mut users = IndexMap::<usize, Vec<(usize, &RangeInclusive<i64>)>>::new();
    for (member, needs) in members.iter().enumerate() {
        for (term, range) in *needs {
            users.entry(*term).or_default().push((member, range));
        }
    }
    let words = members.len().div_ceil(64);
    let key = |(term, users): (usize, Vec<(usize, &RangeInclusive<i64>)>)| {
        let edges = users.iter().flat_map(|(_, r)| [Some(*r.start()), r.end().checked_add(1)]);
        let bounds: BTreeSet<i64> = edges.flatten().chain([i64::MIN]).collect();
        let mut masks = vec![u64::MAX; bounds.len() * words];
        for (mask, start) in masks.chunks_mut(words).zip(&bounds) {
            for (member, _) in users.iter().filter(|(_, range)| !range.contains(start)) {
                mask[member / 64] &= !(1 << (member % 64));
            }
        }
        Key { term, first_user: users[0].0, bounds: bounds.into_iter().collect(), masks }
    };
    users.into_iter().map(key).collect()
}
