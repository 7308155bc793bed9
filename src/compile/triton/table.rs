//! Plans a library from the `get_function_table()` of ONNX Runtime's kernel files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::memo::Memo;
use super::request::{Kernel, check_target};
use super::server::Server;
use crate::cache::{self, Cache};
use crate::compile::backend::Context;
use crate::diagnostic::Place;
use crate::model::{Arg, Expr, Function, Target, Values};
use crate::plan::{Abi, Compiler, Job, Places, Plan, Recipe};
use crate::process::Jobs;
use crate::toolchain::Toolchain;

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub group: String,
    /// How a worker finds its kernel.
    entry: String,
    /// Each one's name and type.
    args: Vec<(String, String)>,
    constants: Values,
    options: Values,
}

#[derive(Deserialize)]
struct Reply {
    rows: Vec<Row>,
}

/// The plan has one function for each of the rows, in order.
pub fn plan(
    scripts: &[PathBuf],
    targets: &[Target],
    toolchain: &Toolchain,
    cache: &Cache,
    jobs: &Jobs,
) -> Result<(Plan, Vec<Row>)> {
    for target in targets {
        check_target(target).map_err(|(cause, remedy)| anyhow!("{cause}; {remedy}"))?;
    }
    let folder = std::env::current_dir()?;
    let context =
        Context { folder: &folder, toolchain, cache, jobs, progress: &ProgressBar::hidden() };
    let mut plan = Plan {
        name: "triton_kernel_infos".into(),
        folder: folder.clone(),
        functions: Vec::new(),
        jobs: Vec::new(),
        tests: Default::default(),
        test_files: Default::default(),
        files_read: Vec::new(),
    };
    let mut server = None;
    let environment = Environment::find(&context, &mut server)?;
    let mut all_rows = Vec::new();
    let mut owners = HashMap::new();
    for script in scripts {
        ensure!(script.is_file(), "there is no file {}", script.display());
        let first = targets.first().context("there is no target")?;
        for row in read(script, first, &context, &environment, &mut server)? {
            let place = Place::file(format!("{}: entry `{}`", script.display(), row.name));
            let function = Arc::new(function(&row, &place)?);
            if let Some(other) = owners.insert(row.name.clone(), script) {
                let cause = format!("{} already has an entry of this name", other.display());
                return Err(place.error(cause, "give each entry its own name"));
            }
            let recipe = Arc::new(recipe(script, &row, place));
            plan.jobs.extend(targets.iter().enumerate().map(|(order, target)| Job {
                function: function.clone(),
                recipe: recipe.clone(),
                label: target.to_string(),
                order,
                target: target.clone(),
                constants: row.constants.clone(),
                options: row.options.clone(),
                specialized: Values::new(),
                aligned: Vec::new(),
                when: None,
                // The operator chooses the grid.
                grid: [1; 3].map(Expr::Int),
                block: None,
                shared: None,
            }));
            plan.functions.push(function);
            all_rows.push(row);
        }
    }
    ensure!(!all_rows.is_empty(), "the tables have no entries, and C++ has no empty arrays");
    Ok((plan, all_rows))
}

fn read(
    script: &Path,
    target: &Target,
    context: &Context,
    environment: &Environment,
    server: &mut Option<Server>,
) -> Result<Vec<Row>> {
    let kernel = Kernel {
        source: script.to_owned(),
        includes: Vec::new(),
        entry: "get_function_table".into(),
        target: target.clone(),
    };
    let memo = Memo::open(context, environment, "triton table", &kernel);
    let key = cache::key("table").finish();
    if let Some(rows) = memo.get(key) {
        return Ok(rows);
    }
    let server = Server::ready(server, context)?;
    let mut slot = None;
    let fork = server.fork_for(&kernel, &mut slot)?;
    let answer = fork.ask::<Reply>("table", &kernel, context.folder);
    let (reply, _) = answer.map_err(|failure| {
        failure.at_place("get_function_table()", &Place::file(script.display()), context.folder)
    })?;
    memo.add_dependencies(&environment.to_dependencies(&fork.take_accesses(), context));
    memo.insert(key, reply.rows.clone());
    memo.save(context);
    Ok(reply.rows)
}

fn function(row: &Row, place: &Place) -> Result<Function> {
    let arg = |(name, ty): &(String, String)| {
        let parsed =
            ty.parse().map_err(|cause| place.error(cause, "`sig` looks like *fp16,i32,fp32"));
        Ok(Arg::new(name, parsed?))
    };
    Ok(Function {
        kernel: row.name.clone(),
        name: row.name.clone(),
        types: Default::default(),
        args: row.args.iter().map(arg).collect::<Result<_>>()?,
        requires: Vec::new(),
        tune_by: Vec::new(),
        variants: Vec::new(),
    })
}

fn recipe(script: &Path, row: &Row, place: Place) -> Recipe {
    Recipe {
        source: script.to_owned(),
        compiler: Compiler::Triton,
        entry: row.entry.clone(),
        abi: Abi::Packed,
        device_shapes: Default::default(),
        includes: Vec::new(),
        flags: Vec::new(),
        line_info: false,
        named: Default::default(),
        places: Places { kernel: place, keys: HashMap::new() },
    }
}
