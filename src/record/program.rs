//! Runs the user's program with the hook that reports its Triton launches.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Options;
use crate::files::Tree;
use crate::process::{self, Command};

const HOOK: [(&str, &str); 7] = [
    ("sitecustomize.py", include_str!("hook/sitecustomize.py")),
    ("_kiln_record/__init__.py", include_str!("hook/_kiln_record/__init__.py")),
    ("_kiln_record/code.py", include_str!("hook/_kiln_record/code.py")),
    ("_kiln_record/launch.py", include_str!("hook/_kiln_record/launch.py")),
    ("_kiln_record/log.py", include_str!("hook/_kiln_record/log.py")),
    ("_kiln_record/snapshot.py", include_str!("hook/_kiln_record/snapshot.py")),
    ("_kiln_record/values.py", include_str!("hook/_kiln_record/values.py")),
];

/// One process keeps the data of this many calls of the largest size.
const LARGEST_CALLS_KEPT: u64 = 16;

/// Leaves the hook's report in `folder`, an empty one.
pub fn run(options: &Options, folder: &Path) -> Result<()> {
    let Options { command, max_data, save_data, .. } = *options;
    let (program, arguments) = command.split_first().context("name a program after `--`")?;
    let mut hook = Tree::default();
    HOOK.into_iter().for_each(|(name, text)| hook.add(name, text));
    let total = max_data.saturating_mul(LARGEST_CALLS_KEPT);
    let settings =
        serde_json::json!({"max_data": max_data, "max_total_data": total, "save_data": save_data});
    hook.add("settings.json", settings.to_string());
    hook.add(super::events::FILE, "");
    hook.unpack(folder)?;

    let users = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
    let folders: Vec<PathBuf> = users.iter().flat_map(std::env::split_paths).collect();
    let path = std::env::join_paths([std::path::absolute(folder)?].iter().chain(&folders))?;
    let status =
        process::run_in_foreground(Command::new(program).args(arguments).env("PYTHONPATH", path))?;
    ensure!(status.success(), "{} failed ({status})", program.display());
    Ok(())
}
