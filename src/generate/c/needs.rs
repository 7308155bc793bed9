//! What a library needs of the runtime, and the files that provide it. The rest is left out,
//! because every cold build waits for this source to compile.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};

use super::{c_string, targets};
use crate::model::{Backend, Target};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Attributes,
    Narrow,
    Scratch,
    SmCount,
    Symbols,
    TensorMaps,
    Zeroed,
}

/// The size of an array on the launcher's stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Kept,
    Params,
    Rank,
    TensorMaps,
    TuneBy,
    ZeroSize,
}

#[derive(Default)]
pub struct Needs {
    pub backends: BTreeSet<Backend>,
    pub features: BTreeSet<Feature>,
    /// Sets of formulas, which kernels may share, with an example of what each computes.
    pub evaluators: IndexMap<Vec<String>, Vec<String>>,
    limits: BTreeMap<Limit, usize>,
    tuned_devices: IndexSet<(Target, String)>,
}

/// The part of the runtime that the kernels' tables and formulas are written in.
pub const DECLARATIONS: [&str; 3] =
    [super::ARITHMETIC, include_str!("runtime/tables.h"), include_str!("runtime/call.h")];

impl Needs {
    pub fn raise(&mut self, limit: Limit, size: usize) {
        let most = self.limits.entry(limit).or_default();
        *most = size.max(*most);
    }

    /// The number that picks know a device by.
    pub fn tuned_device(&mut self, arch: &Target, name: &str) -> i64 {
        self.tuned_devices.insert_full((arch.clone(), name.to_owned())).0 as i64
    }

    pub fn tuned_device_rows(&self) -> Vec<String> {
        let row = |(arch, name): &(Target, String)| {
            format!("{{{}, {}}}", targets::format_device_row(arch), c_string(name))
        };
        self.tuned_devices.iter().map(row).collect()
    }

    /// The macros that the runtime is configured by, without their `KILN_`.
    pub fn settings(&self) -> Vec<(&'static str, usize)> {
        let backend = |backend| self.backends.contains(&backend).into();
        let feature = |feature| self.features.contains(&feature).into();
        // C has no empty arrays.
        let limit = |limit| self.limits.get(&limit).map_or(1, |&most| most.max(1));
        vec![
            ("USES_CUDA", backend(Backend::Cuda)),
            ("USES_HIP", backend(Backend::Hip)),
            ("USES_CPU", backend(Backend::Cpu)),
            ("USES_ATTRIBUTES", feature(Feature::Attributes)),
            ("USES_NARROW", feature(Feature::Narrow)),
            ("USES_SCRATCH", feature(Feature::Scratch)),
            ("USES_SM_COUNT", feature(Feature::SmCount)),
            ("USES_SYMBOLS", feature(Feature::Symbols)),
            ("USES_TENSOR_MAPS", feature(Feature::TensorMaps)),
            ("USES_TUNING", (!self.tuned_devices.is_empty()).into()),
            ("USES_ZEROED", feature(Feature::Zeroed)),
            ("MAX_KEPT", limit(Limit::Kept)),
            ("MAX_PARAMS", limit(Limit::Params)),
            ("MAX_RANK", limit(Limit::Rank)),
            ("MAX_TENSOR_MAPS", limit(Limit::TensorMaps)),
            ("MAX_TUNE_BY", limit(Limit::TuneBy)),
            ("MAX_ZERO_SIZE", limit(Limit::ZeroSize)),
        ]
    }

    /// The runtime's files, each after those that it uses.
    pub fn runtime(&self) -> Vec<&'static str> {
        let [cuda, hip, cpu] = Backend::ALL.map(|backend| self.backends.contains(&backend));
        let uses = |feature| self.features.contains(&feature);
        let arrays = [Feature::Symbols, Feature::TensorMaps, Feature::Zeroed].into_iter().any(uses);
        let files = [
            (true, include_str!("runtime/backend.h")),
            (true, include_str!("runtime/status.c")),
            (true, include_str!("runtime/select.c")),
            (!self.tuned_devices.is_empty(), include_str!("runtime/tuning.c")),
            (true, include_str!("runtime/load.c")),
            (arrays, include_str!("runtime/layout.c")),
            (uses(Feature::Zeroed), include_str!("runtime/zeroed.c")),
            (uses(Feature::Symbols), include_str!("runtime/symbols.c")),
            (uses(Feature::Scratch), include_str!("runtime/scratch.c")),
            (uses(Feature::Narrow), include_str!("runtime/narrow.c")),
            (cuda || hip, include_str!("runtime/driver.c")),
            (cuda, include_str!("runtime/cuda_api.h")),
            (cuda, include_str!("runtime/cuda.c")),
            (uses(Feature::TensorMaps), include_str!("runtime/tensor_map.c")),
            (hip, include_str!("runtime/hip_api.h")),
            (hip, include_str!("runtime/hip.c")),
            (cpu, include_str!("runtime/pool.c")),
            (cpu, include_str!("runtime/cpu.c")),
            (true, include_str!("runtime/launch.c")),
            (true, include_str!("runtime/library.c")),
        ];
        files.into_iter().filter_map(|(needed, text)| needed.then_some(text)).collect()
    }
}
