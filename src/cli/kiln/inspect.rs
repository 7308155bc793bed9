//! `kiln inspect`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use serde::Serialize;

use crate::bundle::{self, Index};
use crate::cli;
use crate::digest::Digest;
use crate::model::{Expr, Function, Image, Target, Variant};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `kiln build` wrote, or a bundle
    out: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    digest: Digest,
    /// Of the distinct images.
    image_bytes: u64,
    functions: Vec<FunctionReport<'a>>,
}

#[derive(Serialize)]
struct FunctionReport<'a> {
    name: String,
    parameters: Vec<String>,
    requires: &'a [Expr],
    variants: Vec<VariantReport<'a>>,
}

#[derive(Serialize)]
struct VariantReport<'a> {
    label: &'a str,
    target: &'a Target,
    conditions: Vec<String>,
    registers: u32,
    spilled_bytes: u32,
    static_shared_bytes: u32,
    dynamic_shared_bytes: String,
    image: Image,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let index = Index::read(&bundle::locate(&self.out))?;
        let images: HashSet<Image> = index.kernels().flat_map(|kernel| kernel.images()).collect();
        let report = Report {
            name: &index.name,
            digest: index.digest(),
            image_bytes: images.iter().map(|image| image.size).fold(0, u64::saturating_add),
            functions: index
                .functions
                .iter()
                .map(|function| describe_function(&index.name, function))
                .collect(),
        };
        cli::print(&if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            text(&report)
        })
    }
}

fn describe_function<'a>(library: &str, function: &'a Function) -> FunctionReport<'a> {
    FunctionReport {
        name: format!("{library}_{}", function.name),
        parameters: function.c_args().map(|arg| format!("{} {}", arg.ty, arg.name)).collect(),
        requires: &function.requires,
        variants: function.variants.iter().map(describe_variant).collect(),
    }
}

fn describe_variant(variant: &Variant) -> VariantReport<'_> {
    let folded = |expr: &Expr| expr.fold(&variant.constants).as_ref().unwrap_or(expr).to_string();
    let specialized = variant.specialized.iter().map(|(name, value)| format!("{name} == {value}"));
    let aligned =
        (!variant.aligned.is_empty()).then(|| format!("aligned({})", variant.aligned.join(", ")));
    VariantReport {
        label: &variant.label,
        target: &variant.target,
        conditions: specialized.chain(aligned).chain(variant.when.as_ref().map(folded)).collect(),
        registers: variant.resources.registers,
        spilled_bytes: variant.resources.spilled,
        static_shared_bytes: variant.resources.static_shared,
        dynamic_shared_bytes: folded(&variant.shared),
        image: variant.image,
    }
}

fn text(report: &Report) -> String {
    let variants: usize = report.functions.iter().map(|function| function.variants.len()).sum();
    let (name, digest, size) = (report.name, report.digest.short(), HumanBytes(report.image_bytes));
    let mut text = format!(
        "{name} ({digest}): {} functions, {variants} variants, {size} of images\n",
        report.functions.len()
    );
    for function in &report.functions {
        text += &format!("\n{}({})\n", function.name, function.parameters.join(", "));
        text.extend(function.requires.iter().map(|condition| format!("  requires {condition}\n")));
        let width = function
            .variants
            .iter()
            .map(|variant| variant.label.chars().count())
            .fold("variant".len(), usize::max);
        let line = |[label, registers, spilled, shared, size, conditions]: [&str; 6]| {
            format!(
                "  {label:width$}  {registers:>4}  {spilled:>6}  {shared:>6}  {size:>10}  {conditions}\n"
            )
        };
        text += &line(["variant", "regs", "spills", "shared", "image", "fits"]);
        text.extend(
            function
                .variants
                .iter()
                .map(|variant| line(cells(variant).each_ref().map(String::as_str))),
        );
    }
    text
}

fn cells(variant: &VariantReport) -> [String; 6] {
    let on_gpu =
        |figure: String| if *variant.target == Target::Cpu { "-".to_owned() } else { figure };
    let shared = match (variant.static_shared_bytes, variant.dynamic_shared_bytes.parse::<u32>()) {
        (fixed, Ok(dynamic)) => fixed.saturating_add(dynamic).to_string(),
        (0, Err(_)) => variant.dynamic_shared_bytes.clone(),
        (fixed, Err(_)) => format!("{fixed} + {}", variant.dynamic_shared_bytes),
    };
    [
        variant.label.to_owned(),
        on_gpu(variant.registers.to_string()),
        on_gpu(variant.spilled_bytes.to_string()),
        on_gpu(shared),
        HumanBytes(variant.image.size).to_string(),
        if variant.conditions.is_empty() {
            "any call".to_owned()
        } else {
            variant.conditions.join(" and ")
        },
    ]
}
