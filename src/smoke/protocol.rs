//! What `smoke-run` asks of its worker. Each reply is a `Result` whose error is text; after an
//! error the worker is replaced, since a GPU fault spoils its whole context.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::model::{Backend, Target};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes first, and gives [`Opened`].
    Open { out: OsString, backend: Backend },
    /// Loads the case that the requests below act on, and gives [`Fit`].
    Select { case: usize },
    /// Gives [`Checked`]. With no `variant` the dispatcher chooses. Outputs that have no expected
    /// values are compared with those of `baseline`.
    Check { case: usize, variant: Option<usize>, baseline: Option<usize> },
    /// Gives [`Samples`] for each variant.
    Time { variants: Vec<usize>, timing: Timing },
}

#[derive(Serialize, Deserialize)]
pub enum Opened {
    Device(Identity),
    NoDevice(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    /// Absent for HIP, where it is the target of any variant that fits.
    pub arch: Option<Target>,
    pub sm_count: i64,
}

#[derive(Serialize, Deserialize)]
pub enum Fit {
    Variants {
        fitting: Vec<usize>,
        dispatched: Option<usize>,
    },
    /// The library turns the call down.
    Refused(String),
    /// The function is not built for this device.
    OtherDevice(String),
}

#[derive(Serialize, Deserialize)]
pub struct Checked {
    pub faults: Vec<String>,
    /// Of the launch, on the host's clock.
    pub seconds: f64,
}

/// The checker's `timing_options`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    /// Launches in each sample.
    pub number: u32,
    pub repeat: u32,
    /// `number` grows until a sample lasts this long.
    pub min_repeat_ms: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Samples {
    /// The launches in the last sample.
    pub number: u32,
    /// For one launch.
    pub seconds: Vec<f64>,
}

impl Samples {
    pub fn median(&self) -> f64 {
        let mut sorted = self.seconds.clone();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        if count == 0 { 0.0 } else { sorted[count / 2].midpoint(sorted[(count - 1) / 2]) }
    }

    pub fn least(&self) -> f64 {
        self.seconds.iter().copied().reduce(f64::min).unwrap_or(0.0)
    }
}
