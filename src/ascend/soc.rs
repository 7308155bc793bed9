//! Which `--npu-arch` each chip needs.

use std::str::FromStr;

const FAMILIES: [(&str, &str); 3] =
    [("Ascend910B", "dav-2201"), ("Ascend910_93", "dav-2201"), ("Ascend950", "dav-3510")];

#[derive(Clone, Copy, Debug)]
pub struct Soc {
    pub npu_arch: &'static str,
}

impl FromStr for Soc {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let family = FAMILIES.iter().find(|(prefix, _)| name.starts_with(prefix));
        family.map(|&(_, npu_arch)| Self { npu_arch }).ok_or_else(|| {
            let prefixes = FAMILIES.map(|(prefix, _)| prefix).join(", ");
            format!(
                "unknown SoC `{name}`; its name must start, case included, with one of: {prefixes}"
            )
        })
    }
}
