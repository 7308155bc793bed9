//! What a variant is compiled for.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Backend {
    Cuda,
    Hip,
    Cpu,
}

impl Backend {
    pub const ALL: [Self; 3] = [Self::Cuda, Self::Hip, Self::Cpu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Cpu => "cpu",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|backend| backend.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("unknown backend `{text}`; use cuda, hip or cpu"))
    }
}

/// The suffix of an NVIDIA architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CudaFeatures {
    /// None: also runs on later minor versions.
    Baseline,
    /// `f`: likewise, with the family's own instructions.
    Family,
    /// `a`: runs on exactly this version.
    Exact,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    /// `capability` is 90 for `sm_90a`.
    Cuda {
        capability: u32,
        features: CudaFeatures,
    },
    /// A processor name such as `gfx942`.
    Hip(String),
    Cpu,
}

impl Target {
    /// Whether it is a Jetson or DRIVE GPU that shares no cubins with its major version's others.
    pub fn is_tegra(&self) -> bool {
        matches!(self, Self::Cuda { capability: 53 | 62 | 72 | 87 | 101, .. })
    }

    pub fn backend(&self) -> Backend {
        match self {
            Self::Cuda { .. } => Backend::Cuda,
            Self::Hip(_) => Backend::Hip,
            Self::Cpu => Backend::Cpu,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda { capability, features } => {
                f.pad(&format!("sm_{capability}{}", ["", "f", "a"][*features as usize]))
            }
            Self::Hip(processor) => f.pad(processor),
            Self::Cpu => f.pad("cpu"),
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let cuda = name.strip_prefix("sm").and_then(|version| {
            let version = version.strip_prefix(['_', '-']).unwrap_or(version);
            let (digits, features) = match (version.strip_suffix('a'), version.strip_suffix('f')) {
                (Some(digits), _) => (digits, CudaFeatures::Exact),
                (_, Some(digits)) => (digits, CudaFeatures::Family),
                _ => (version, CudaFeatures::Baseline),
            };
            let capability = digits.parse().ok().filter(|number| (50..1000).contains(number))?;
            Some(Self::Cuda { capability, features })
        });
        let is_processor = |model: &str| {
            (3..=4).contains(&model.len()) && model.chars().all(|c| c.is_ascii_hexdigit())
        };
        match cuda {
            Some(target) => Ok(target),
            None if name == "cpu" => Ok(Self::Cpu),
            None if name.strip_prefix("gfx").is_some_and(is_processor) => Ok(Self::Hip(name)),
            None => Err(format!(
                "unknown target `{text}`; targets look like sm_80, sm_90a, gfx942 or cpu"
            )),
        }
    }
}

crate::serde_as_text!(Backend);
crate::serde_as_text!(Target);
