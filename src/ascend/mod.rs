//! Compiles and links the host and device code that CANN's autofuse generates for Ascend NPUs.

mod bisheng;
mod flags;
mod folder;
mod probe;
mod rewrite;
mod soc;
pub mod sources;
mod tokens;
mod toolkit;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use bisheng::{Bisheng, Compiled, Linked};
pub use flags::{Flags, Language};
pub use probe::{PROBE, Probe};
pub use rewrite::Initializer;
pub use soc::Soc;
use sources::{Side, TILING_HEADER, Unit};

use crate::cache::Cache;
use crate::diagnostic::Place;
use crate::files::{Blob, Tree};
use crate::process::Jobs;
use crate::toolchain::{Tool, Toolchain};

/// Where the kernel gets its tiling.
pub enum Tiling {
    FromEachLaunch,
    Given(Initializer),
    /// From the host code at build time, if that says that the shape is static.
    Probed(Probe),
}

pub struct Request {
    pub host: Vec<Unit>,
    pub device: Option<Unit>,
    pub tiling: Tiling,
    pub flags: Flags,
}

pub struct Built {
    pub library: Vec<u8>,
    /// Every file that was read.
    pub inputs: BTreeSet<PathBuf>,
    /// The sources as compiled, and their objects, in autofuse's layout.
    pub work: Tree,
}

pub fn build(request: Request, toolchain: &Toolchain, cache: &Cache, jobs: &Jobs) -> Result<Built> {
    let Request { host, mut device, tiling, flags } = request;
    let bisheng = Bisheng::find(toolchain.path(Tool::Ascend)?, &flags, cache)?;
    let mut inputs = BTreeSet::from([bisheng.program().to_owned()]);
    let mut compile = |units: &[Unit]| -> Result<Vec<Compiled>> {
        let failed = |unit: &Unit| format!("cannot compile {}", unit.original.display());
        let compiled =
            jobs.map(units, |unit| bisheng.compile(unit).with_context(|| failed(unit)))?;
        for (unit, compiled) in units.iter().zip(&compiled) {
            let copied = [&unit.original].into_iter().chain(&unit.original_tiling_header);
            inputs.extend(copied.chain(&compiled.files_read).cloned());
        }
        Ok(compiled)
    };
    let has_host = !host.is_empty();
    let link = |compiled: &[Compiled]| -> Result<Linked> {
        bisheng.link(compiled.iter().map(|compiled| &compiled.object), has_host)
    };

    if let (Some(device), Tiling::Given(initializer)) = (&mut device, &tiling) {
        make_tiling_constant(device, Some(initializer))?;
    }
    let mut units: Vec<Unit> = host.into_iter().chain(device).collect();
    let mut compiled = compile(&units)?;
    let mut linked = link(&compiled)?;

    if let Tiling::Probed(probe) = &tiling
        && let Some(device) = units.last_mut().filter(|unit| unit.side == Side::Device)
        && let Some(header) = probe.constant_header(&linked).map_err(probe_failed)?
    {
        let name = Side::Device.path_of(TILING_HEADER);
        if let Some(original) = device.copies.get(&name).cloned() {
            device.copies.add(name.replace(".h", "_bak.h"), original);
        }
        device.copies.add(name, header);
        make_tiling_constant(device, None)?;
        compiled.pop();
        compiled.extend(compile(std::slice::from_ref(device))?);
        linked = link(&compiled)?;
    }
    inputs.extend(linked.files_read.iter().cloned());
    Ok(Built {
        library: std::fs::read(&linked.path)?,
        inputs,
        work: work_folder(&units, &compiled),
    })
}

fn make_tiling_constant(device: &mut Unit, initializer: Option<&Initializer>) -> Result<()> {
    let rewritten =
        rewrite::make_tiling_constant(&device.text()?, initializer).map_err(|cause| {
            let instead =
                if initializer.is_some() { "drop --tiling-repr" } else { "give --force-unknown" };
            let remedy = format!("write the kernel's signature out in this file, or {instead}");
            Place::file(device.original.display())
                .error(format!("cannot make the tiling constant: {cause}"), remedy)
        })?;
    device.copies.add(&device.source, Blob::from(rewritten));
    Ok(())
}

fn probe_failed(cause: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "the static-shape probe failed: {cause:#}\n  = help: --force-unknown skips the probe, and \
         so does --stage device with --tiling-repr"
    )
}

fn work_folder(units: &[Unit], compiled: &[Compiled]) -> Tree {
    let mut work = Tree::default();
    for (unit, compiled) in units.iter().zip(compiled) {
        unit.copies.iter().for_each(|(name, copy)| work.add(name, copy.clone()));
        work.add(format!("{}.o", unit.source), compiled.object.clone());
    }
    work
}
