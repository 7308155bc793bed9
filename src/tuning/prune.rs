//! Drops the variants that never win, where another takes all their calls.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Coverage, Pick, Tuning};
use crate::bundle::Index;
use crate::model::expr::Binary;
use crate::model::{CudaFeatures, Expr, Function, Target, Variant};

/// Every GPU has this much shared memory for a block.
const SHARED_EVERYWHERE: i64 = 48 << 10;

impl Tuning {
    /// Targets with no winner keep all their variants, and every variant that the file names
    /// stays, so the same file applies to the result. The caller's unused images drop out when the
    /// bundle is written.
    pub fn prune(&self, index: &mut Index) -> Result<()> {
        self.check(index)?;
        for function in &mut index.functions {
            let kept = needed(function, &self.picks(function)?);
            let mut is_kept = (0..).map(|at| kept.contains(&at));
            function.variants.retain(|_| is_kept.next() == Some(true));
            function.variants.iter_mut().zip(0..).for_each(|(variant, at)| variant.order = at);
        }
        Ok(())
    }
}

fn needed(function: &Function, picks: &[Pick]) -> BTreeSet<usize> {
    let variants = &function.variants;
    let winners: BTreeSet<usize> = picks.iter().flat_map(|pick| &pick.variants).copied().collect();
    let tuned: BTreeSet<&Target> = winners.iter().map(|&at| &variants[at].target).collect();
    let (mut kept, coverage) = (winners.clone(), Coverage::of(function));
    let replaces = |wide: usize, narrow: usize| {
        let (other, variant) = (&variants[wide], &variants[narrow]);
        coverage.covers(wide, narrow)
            && (other.target == variant.target && other.image.kind == variant.image.kind)
            && (needs_no_more_shared(other, variant)
                || winners.contains(&wide) && fits_every_device(other))
    };
    for (at, variant) in variants.iter().enumerate() {
        if !tuned.contains(&variant.target) || !kept.iter().any(|&wide| replaces(wide, at)) {
            kept.insert(at);
        }
    }
    // The dispatcher passes over a tuned pick whose grid is too tall, but an untuned call takes the
    // first variant that fits, whatever its grid. A dropped variant's calls go to the later ones.
    for (at, variant) in variants.iter().enumerate().rev() {
        let needs_taller_grid = |&heir: &usize| {
            variants[heir].target == variant.target
                && !has_no_taller_grid(function, &variants[heir], variant)
        };
        let gets_calls = || !(0..at).any(|earlier| replaces(earlier, at));
        if kept.range(at + 1..).any(needs_taller_grid) && gets_calls() {
            kept.insert(at);
        }
    }
    kept
}

/// Grids may have 65,535 programs along y and z, which real sizes reach; x has room for any.
fn has_no_taller_grid(function: &Function, wide: &Variant, narrow: &Variant) -> bool {
    let extent = |variant: &Variant, axis: usize| {
        function.inline(&variant.grid[axis]).fold(&variant.constants)
    };
    let is_no_taller = |axis| match (extent(wide, axis), extent(narrow, axis)) {
        (Ok(Expr::Int(_)), _) => true,
        (
            Ok(Expr::Binary(Binary::CeilDivide, wide)),
            Ok(Expr::Binary(Binary::CeilDivide, narrow)),
        ) => {
            let blocks = wide[1].as_int().zip(narrow[1].as_int());
            wide == narrow || (wide[0] == narrow[0] && blocks.is_some_and(|(a, b)| a >= b))
        }
        (wide, narrow) => wide == narrow,
    };
    wide.target == Target::Cpu || (1..3).all(is_no_taller)
}

fn shared_bytes(variant: &Variant) -> Option<i64> {
    let dynamic = variant.shared.fold(&variant.constants).ok()?.as_int()?;
    dynamic.checked_add(variant.resources.static_shared.into())
}

fn needs_no_more_shared(wide: &Variant, narrow: &Variant) -> bool {
    match shared_bytes(wide) {
        Some(bytes) => bytes <= shared_bytes(narrow).unwrap_or(0).max(SHARED_EVERYWHERE),
        None => {
            wide.shared.fold(&wide.constants) == narrow.shared.fold(&narrow.constants)
                && wide.resources.static_shared <= narrow.resources.static_shared
        }
    }
}

/// Whether having run on one device shows that all the target's devices have its shared memory.
fn fits_every_device(variant: &Variant) -> bool {
    let one_kind_of_device = !matches!(
        variant.target,
        Target::Cuda { features: CudaFeatures::Baseline | CudaFeatures::Family, .. }
    );
    one_kind_of_device && shared_bytes(variant).is_some()
}
