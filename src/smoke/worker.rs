//! The process that loads the library and runs kernels, so that a crash or a hang ends only it.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, to_value};

use super::Built;
use super::checker::{self, Checker};
use super::protocol::{Opened, Request};
use crate::process::{self, Helper};

pub const WORKER: Helper = Helper { name: "smoke", main };

fn main() -> Result<()> {
    // A crash here is a result to report, and no reason to leave a core file.
    // SAFETY: the limit is plain data.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
    let mut state = None;
    process::serve(|request| handle_request(&mut state, request).map_err(|e| format!("{e:#}")))
}

fn handle_request(state: &mut Option<(Built, Checker)>, request: Request) -> Result<Value> {
    let not_open = "no library is open";
    Ok(match request {
        Request::Open { out, backend } => {
            let (out, opened) = (Path::new(&out), checker::open_device(backend)?);
            if let Opened::Device(_) = opened {
                let built = Built::read(out)?;
                // SAFETY: the device is open, and a session selects a case before it uses it.
                let checker = unsafe { Checker::new(out, &built.index, backend) }?;
                *state = Some((built, checker));
            }
            to_value(opened)?
        }
        Request::Select { case } => {
            let (built, checker) = state.as_mut().context(not_open)?;
            to_value(checker.load_case(case, built.function_of(case).variants.len())?)?
        }
        Request::Check { case, variant, baseline } => {
            let (built, checker) = state.as_mut().context(not_open)?;
            let variants = &built.function_of(case).variants;
            let baseline = baseline.map(|index| (index, variants[index].label.as_str()));
            to_value(checker.check_variant(variant, baseline)?)?
        }
        Request::Time { variants, timing } => {
            to_value(state.as_mut().context(not_open)?.1.time_variants(&variants, timing)?)?
        }
    })
}
