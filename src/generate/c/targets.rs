//! The `kiln_target` rows, which say on which devices and drivers an image loads.

use std::ops::RangeInclusive;

use crate::model::{Backend, CudaFeatures, ImageKind, Target, Variant};
use crate::tuning::capabilities;

/// The row of the devices with exactly this architecture.
pub fn format_device_row(arch: &Target) -> String {
    let number = get_arch_number(arch);
    format_row(arch.backend(), number..=number, 0, "0")
}

/// The row of the devices that can run a variant.
pub fn format_variant_row(variant: &Variant) -> String {
    let Variant { target, image, .. } = variant;
    let is_discrete_only = match target {
        Target::Cuda { features: CudaFeatures::Baseline, .. } if image.kind == ImageKind::Ptx => {
            false
        }
        _ => target.backend() == Backend::Cuda && !target.is_tegra(),
    };
    let excluded_traits = [
        is_discrete_only.then_some("KILN_TEGRA"),
        image.requires.xnack.map(|on| if on { "KILN_XNACK_OFF" } else { "KILN_XNACK_ON" }),
        image.requires.sramecc.map(|on| if on { "KILN_SRAMECC_OFF" } else { "KILN_SRAMECC_ON" }),
    ];
    let excluded_traits = super::table::join_flags(excluded_traits.into_iter().flatten());
    let number = get_arch_number(target);
    let arches = capabilities(variant).unwrap_or(number..=number);
    format_row(target.backend(), arches, image.requires.cuda_driver, &excluded_traits)
}

pub fn format_backend(backend: Backend) -> String {
    format!("KILN_BACKEND_{}", backend.name().to_uppercase())
}

fn format_row(
    backend: Backend,
    arches: RangeInclusive<u32>,
    minimum_driver: u32,
    excluded_traits: &str,
) -> String {
    let [first, last] = [arches.start(), arches.end()]
        .map(|n| if backend == Backend::Hip { format!("{n:#x}") } else { format!("{n}") });
    let backend = format_backend(backend);
    format!("{{{backend}, {first}, {last}, {minimum_driver}, {excluded_traits}}}")
}

fn get_arch_number(target: &Target) -> u32 {
    match target {
        Target::Cuda { capability, .. } => *capability,
        Target::Hip(name) => {
            u32::from_str_radix(name.trim_start_matches("gfx"), 16).unwrap_or_default()
        }
        Target::Cpu => 0,
    }
}
