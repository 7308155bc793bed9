//! What a worker is told about a variant, and what it first answers.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::model::{self, CudaFeatures, Expr, Role, Scalar, Scope, Target, Type, Value, Values};
use crate::plan::{Abi, Job};

/// What a worker imports. A file may ask Triton for the target, so that is part of it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Kernel {
    pub source: PathBuf,
    pub includes: Vec<PathBuf>,
    pub entry: String,
    pub target: Target,
}

#[derive(Serialize)]
pub struct Request<'a> {
    #[serde(flatten)]
    pub kernel: Kernel,
    args: Vec<Arg<'a>>,
    /// The kernel must have a parameter for each of these.
    constants: IndexMap<&'a str, Value>,
    /// Types, and constants that the launcher has a use for.
    optional: IndexMap<&'a str, Value>,
    options: &'a Values,
    line_info: bool,
    packed: bool,
}

#[derive(Serialize)]
struct Arg<'a> {
    name: &'a str,
    element: Scalar,
    pointer: bool,
    role: Role,
    aligned: bool,
    block: Option<Vec<i64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    specialized: Option<Value>,
    /// Its `value`, where no call can change that.
    #[serde(skip_serializing_if = "Option::is_none")]
    computed: Option<Value>,
}

#[derive(Deserialize)]
pub struct Lowered {
    /// Of the IR, and all else that decides the image.
    pub digest: Digest,
    pub passed: Vec<Passed>,
}

/// A parameter that is not compiled in.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Passed {
    Arg(String),
    /// A pointer or descriptor whose comparison with `None` was compiled in as "not `None`".
    NonnullArg(String),
    /// A float is given by its bits.
    Default(Scalar, i64),
}

impl<'a> Request<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        let recipe = &job.recipe;
        check_target(&job.target)
            .map_err(|(cause, remedy)| job.place("targets").error(cause, remedy))?;
        if !recipe.flags.is_empty() {
            let remedy = "give Triton its settings under `options`";
            return Err(job.place("flags").error("Triton takes no flags", remedy));
        }
        let constants = job.constants.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let (mut optional, constants): (IndexMap<_, _>, _) =
            constants.partition(|(name, _)| recipe.named.contains(*name));
        let types = job.function.types.iter();
        optional.extend(types.map(|(name, &dtype)| (name.as_str(), Value::Dtype { dtype })));
        Ok(Self {
            kernel: Kernel {
                source: recipe.source.clone(),
                includes: recipe.includes.clone(),
                entry: recipe.entry.clone(),
                target: job.target.clone(),
            },
            args: job
                .function
                .kernel_args()
                .map(|arg| Arg::new(job, arg))
                .collect::<Result<_>>()?,
            constants,
            optional,
            options: &job.options,
            line_info: recipe.line_info,
            packed: recipe.abi == Abi::Packed,
        })
    }
}

/// The cause and the remedy, if Triton's code would not run wherever `target` promises.
pub fn check_target(target: &Target) -> Result<(), (String, String)> {
    match *target {
        Target::Cpu => Err((
            "Triton does not compile for the CPU".into(),
            "give the kernel `targets` of its own".into(),
        )),
        // No later device shares sm_90's major version.
        Target::Cuda { capability, features }
            if capability >= 100 && features != CudaFeatures::Exact =>
        {
            Err((
                format!("Triton's code for {target} runs on that version alone"),
                format!("write sm_{capability}a"),
            ))
        }
        _ => Ok(()),
    }
}

impl<'a> Arg<'a> {
    fn new(job: &Job, arg: &'a model::Arg) -> Result<Self> {
        let place = || job.place(&format!("args.{}", arg.name));
        let (Type::Scalar(element) | Type::Pointer { to: element, .. }) = arg.ty else {
            return Err(
                place().error("Triton kernels take no structs", "pass each field by itself")
            );
        };
        let constants = Some(&job.constants);
        let scope =
            Scope { function: &job.function, args: &job.specialized, constants, sm_count: None };
        let typed = |number: i64| match element {
            Scalar::Bool => Value::Bool(number != 0),
            _ if element.is_float() => Value::Float(number as f64),
            _ => Value::Int(number),
        };
        let specialized = job.specialized.get(&arg.name).map(|value| match value.as_integer() {
            Some(number) if *value != Value::Null => typed(number),
            _ => value.clone(),
        });
        let size = |size: &Expr| {
            scope.eval(size).map_err(|error| {
                place()
                    .error(format!("the descriptor's block is unknown: {error}"), "use constants")
            })
        };
        let computed = arg.value.as_ref().filter(|_| !arg.ty.is_pointer());
        Ok(Self {
            name: &arg.name,
            element,
            pointer: arg.ty.is_pointer(),
            role: arg.role,
            aligned: job.aligned.contains(&arg.name),
            block: arg
                .descriptor
                .as_ref()
                .map(|block| block.iter().map(size).collect())
                .transpose()?,
            specialized,
            computed: computed.and_then(|value| scope.eval(value).ok()).map(typed),
        })
    }
}
