//! The tests that a bundle carries, as the manifest gave them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::model::{Function, Scalar, Values};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tests {
    pub kernels: IndexMap<String, KernelTests>,
    /// References, the modules that they import, and recordings, by paths that keep their layout.
    pub files: BTreeMap<String, Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KernelTests {
    pub reference: Option<PythonFunction>,
    pub inputs: Option<PythonFunction>,
    pub tolerance: Tolerance,
    pub calls: Vec<TestCall>,
    /// From a `mapping`: the harness also exports the entry points that AKG's driver calls.
    pub akg: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PythonFunction {
    /// A key of [`Tests::files`].
    pub file: String,
    /// The path in the manifest, if that leaves the manifest's directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub function: String,
}

/// What is absent follows the output's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tolerance {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TestCall {
    /// Narrows the call to the functions with these types.
    pub types: IndexMap<String, Scalar>,
    /// Every scalar that the C function takes, `null` for pointers left out, and hex for any
    /// struct that `inputs` does not fill.
    pub values: Values,
    /// Shapes for pointers whose argument declares none.
    pub shapes: IndexMap<String, Vec<u64>>,
    /// A key of [`Tests::files`]: an `.npz` of raw `uint8` arrays, with `in.ARG` for each pointer
    /// before the call and `out.ARG` for each that the call changed.
    pub recorded: Option<String>,
}

impl TestCall {
    pub fn applies_to(&self, function: &Function) -> bool {
        self.types.iter().all(|(name, scalar)| function.types.get(name) == Some(scalar))
    }
}
