//! Fills in the tables of one kernel. `runtime/tables.h` gives each row's fields.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use serde::Serialize;

use super::c_comment;
use super::conditions::{self, Condition};
use super::dispatch::{self, Need};
use super::formula::SM_COUNT_CODE;
use super::needs::{Feature, Limit, Needs};
use super::spell::int64;
use super::table::{Span, Table, braces, join_flags};
use super::targets;
use super::terms::{Names, Terms};
use crate::bundle::Kernel;
use crate::model::{
    Arg, Backend, Expr, Function, Image, Param, ParamSource, Role, Scalar, TensorMap, Type, Values,
    Variant,
};
use crate::tuning::{Pick, Tuning};

const MAX_DESCRIPTOR_RANK: usize = 5;

/// A kernel's part of the source, for `source.c.j2`.
#[derive(Serialize)]
pub struct KernelSource<'a> {
    name: &'a str,
    image_table: String,
    image_count: usize,
    variant_count: usize,
    uses_sm_count: bool,
    /// Its position among the library's.
    evaluator: usize,
    text: Vec<String>,
    /// A row's type, the table's name, and its lines.
    tables: Vec<(&'static str, &'static str, Vec<String>)>,
}

pub fn source<'a>(
    kernel: Kernel<'a>,
    image_table: String,
    tuning: Option<&Tuning>,
    needs: &mut Needs,
) -> Result<KernelSource<'a>> {
    let mut builder = Builder { images: kernel.images(), needs, rows: Rows::default() };
    for function in kernel.functions {
        let picks = tuning.map_or(Ok(Vec::new()), |tuning| tuning.picks(function))?;
        builder.function(function, &picks).with_context(|| format!("in `{}`", function.name))?;
    }
    let Builder { images, needs, mut rows } = builder;
    needs.raise(Limit::Kept, rows.terms.most_kept);
    // The runtime adds offsets to these two, even where it then reads nothing.
    rows.terms.numbers.row("0".into());
    rows.lists.row("0".into());
    let tables = [
        ("int64_t", "numbers", &rows.terms.numbers),
        ("uint32_t", "lists", &rows.lists),
        ("uint64_t", "masks", &rows.masks),
        ("kiln_term", "terms", &rows.terms.terms),
        ("kiln_condition", "conditions", &rows.terms.conditions),
        ("kiln_param", "params", &rows.params),
        ("kiln_array", "arrays", &rows.arrays),
        ("kiln_tensor_map", "tensor_maps", &rows.tensor_maps),
        ("kiln_target", "targets", &rows.targets),
        ("kiln_variant", "variants", &rows.variants),
        ("kiln_key", "keys", &rows.keys),
        ("kiln_group", "groups", &rows.groups),
        ("kiln_pick", "picks", &rows.picks),
        ("kiln_function", "functions", &rows.functions),
    ];
    let filled = tables.into_iter().filter(|(.., table)| table.len() > 0);
    let (code, examples) =
        rows.terms.formulas.iter().map(|(code, like)| (code.clone(), c_comment(like))).unzip();
    let uses_sm_count = rows.terms.formulas.keys().any(|code| code.contains(SM_COUNT_CODE));
    needs.features.extend(uses_sm_count.then_some(Feature::SmCount));
    let evaluator = needs.evaluators.entry(code);
    let position = evaluator.index();
    evaluator.or_insert(examples);
    Ok(KernelSource {
        name: kernel.name,
        image_table,
        image_count: images.len(),
        variant_count: rows.variants.len(),
        uses_sm_count,
        evaluator: position,
        tables: filled.map(|(ty, name, table)| (ty, name, table.lines())).collect(),
        text: rows.terms.text.literals(),
    })
}

/// The targets of these functions, for messages and comments.
pub fn built_for(functions: &[Function]) -> String {
    let variants = functions.iter().flat_map(|function| &function.variants);
    let targets: BTreeSet<_> = variants.map(|variant| &variant.target).collect();
    targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

#[derive(Default)]
struct Rows {
    terms: Terms,
    lists: Table,
    masks: Table,
    params: Table,
    arrays: Table,
    tensor_maps: Table,
    targets: Table,
    variants: Table,
    keys: Table,
    groups: Table,
    picks: Table,
    functions: Table,
}

struct Builder<'a> {
    images: IndexSet<Image>,
    needs: &'a mut Needs,
    rows: Rows,
}

impl Builder<'_> {
    fn function(&mut self, function: &Function, picks: &[Pick]) -> Result<()> {
        let no_constants = Values::new();
        let names = self.rows.terms.names(function, &no_constants);
        let requirements = self.conditions(&names, &conditions::of_function(&names))?;
        let variants = Span { first: self.rows.variants.len(), count: function.variants.len() };
        let needs = function.variants.iter().map(|variant| self.variant(function, variant));
        let needs = needs.collect::<Result<Vec<_>>>()?;
        let groups = dispatch::groups(&function.variants);
        let groups: Vec<String> =
            groups.iter().map(|members| self.group(function, variants, members, &needs)).collect();
        let groups = self.rows.groups.span(groups);
        let tune_by = if picks.is_empty() { &[] } else { &function.tune_by[..] };
        self.needs.raise(Limit::TuneBy, tune_by.len());
        let tune_by = self.rows.lists.span(self.rows.terms.terms(&names, tune_by)?);
        let picks = self.picks(variants, picks);

        let name = self.rows.terms.text.offset(&function.name);
        let built_for = self.rows.terms.text.offset(&built_for(std::slice::from_ref(function)));
        let backends = function.backends();
        self.needs.backends.extend(&backends);
        let bits = backends.into_iter().map(|b| format!("1 << {}", targets::format_backend(b)));
        let backends = join_flags(bits);
        self.rows.functions.push(format!(
            "{{{name}, {built_for}, {backends}, {requirements}, {variants}, {groups}, \
             {tune_by}, {picks}}}"
        ));
        Ok(())
    }

    fn conditions(&mut self, names: &Names, conditions: &[Condition]) -> Result<Span> {
        let rows = conditions.iter().map(|condition| self.rows.terms.condition(names, condition));
        Ok(self.rows.lists.span(rows.collect::<Result<Vec<_>>>()?))
    }

    /// Returns what the dispatcher must check.
    fn variant(&mut self, function: &Function, variant: &Variant) -> Result<Vec<Need>> {
        let names = self.rows.terms.names(function, &variant.constants);
        let conditions = self.conditions(&names, &conditions::of_variant(&names, variant))?;
        let params = self.params(&names, variant)?;
        let (zeroed, symbols) = (self.zeroed(&names)?, self.symbols(&names)?);
        check_backend(variant, symbols.count > 0)?;

        let terms = &mut self.rows.terms;
        let [label, entry] = [&variant.label, &variant.entry].map(|text| terms.text.offset(text));
        let image = self.images.get_index_of(&variant.image).unwrap_or_default();
        let target = self.rows.targets.row(targets::format_variant_row(variant));
        let grid = braces(terms.terms(&names, &variant.grid)?);
        let block = braces(terms.terms(&names, &variant.block)?);
        let shared = terms.term(&names, &variant.shared)?;
        let static_shared = variant.resources.static_shared;

        let launch = variant.launch;
        ensure!(!launch.cluster.contains(&0), "a cluster is empty; compile the bundle again");
        let cluster = braces(launch.cluster);
        let attributes = [
            match launch.blocks_are_clusters {
                true => Some("KILN_BLOCKS_ARE_CLUSTERS"),
                false => (launch.cluster != [1; 3]).then_some("KILN_CLUSTERED"),
            },
            launch.cooperative.then_some("KILN_COOPERATIVE"),
            launch.dependent.then_some("KILN_DEPENDENT"),
        ];
        if attributes.iter().any(Option::is_some) {
            self.needs.features.insert(Feature::Attributes);
        }
        let attributes = join_flags(attributes.into_iter().flatten());
        self.rows.variants.push(format!(
            "{{{label}, {entry}, {image}, {target}, {conditions}, {params}, {grid}, {block}, \
             {shared}, {static_shared}, {cluster}, {attributes}, {zeroed}, {symbols}}}"
        ));
        let need = |needed: Condition| Ok((terms.resolved(&names, &needed.key)?, needed.range));
        conditions::for_dispatch(&names, variant).into_iter().map(need).collect()
    }

    fn params(&mut self, names: &Names, variant: &Variant) -> Result<Span> {
        let is_map = |param: &&Param| matches!(param.source, ParamSource::TensorMap(_));
        self.needs.raise(Limit::TensorMaps, variant.params.iter().filter(is_map).count());
        self.needs.raise(Limit::Params, variant.params.len());
        let row = |param| self.param(names, param).map(|(kind, at)| format!("{{{kind}, {at}}}"));
        let rows = variant.params.iter().map(row).collect::<Result<Vec<_>>>()?;
        Ok(self.rows.params.span(rows))
    }

    fn param(&mut self, names: &Names, param: &Param) -> Result<(&'static str, usize)> {
        let mut computed = |expr: &Expr, ty: Type| {
            ensure!(ty.is_integer_valued(), "`{expr}` is an integer, and cannot be passed as {ty}");
            let fits = self.rows.terms.condition(names, &Condition::fits(names, expr, ty))?;
            Ok(("KILN_COMPUTED", fits))
        };
        match &param.source {
            ParamSource::Computed { ty, value } => computed(value, Type::Scalar(*ty)),
            ParamSource::Arg(name) => {
                let ty = argument(names, name)?.ty;
                let Some(position) = names.function.c_args().position(|arg| arg.name == *name)
                else {
                    return computed(&Expr::name(name), ty);
                };
                let kind = match ty {
                    Type::Bytes => return Ok(("KILN_STRUCT", position)),
                    Type::Scalar(Scalar::Fp16) => "KILN_FP16",
                    Type::Scalar(Scalar::Bf16) => "KILN_BF16",
                    _ => return Ok(("KILN_PASS", position)),
                };
                self.needs.features.insert(Feature::Narrow);
                Ok((kind, position))
            }
            ParamSource::TensorMap(map) => Ok(("KILN_TENSOR_MAP", self.tensor_map(names, map)?)),
            ParamSource::Scratch { bytes_per_block, align } => {
                self.needs.features.insert(Feature::Scratch);
                let numbers = [i64::try_from(*bytes_per_block)?, (*align).max(1).into()];
                Ok(("KILN_SCRATCH", self.rows.terms.numbers.span(numbers).first))
            }
            ParamSource::Zero => {
                self.needs.raise(Limit::ZeroSize, param.size as usize);
                Ok(("KILN_ZERO", 0))
            }
        }
    }

    fn tensor_map(&mut self, names: &Names, map: &TensorMap) -> Result<usize> {
        ensure!(
            (1..=MAX_DESCRIPTOR_RANK).contains(&map.block.len()),
            "the descriptor of `{}` must have 1 to {MAX_DESCRIPTOR_RANK} axes",
            map.arg
        );
        self.needs.features.insert(Feature::TensorMaps);
        let array = self.array(names, argument(names, &map.arg)?)?;
        let (TensorMap { data_type, swizzle, .. }, block) = (map, braces(map.block.iter().rev()));
        Ok(self.rows.tensor_maps.row(format!("{{{array}, {data_type}, {swizzle}, {block}}}")))
    }

    fn zeroed(&mut self, names: &Names) -> Result<Span> {
        let mut arrays = Vec::new();
        for arg in names.function.args.iter().filter(|arg| arg.role == Role::Zeroed) {
            self.needs.features.insert(Feature::Zeroed);
            arrays.push(self.array(names, arg)?);
        }
        Ok(self.rows.lists.span(arrays))
    }

    fn symbols(&mut self, names: &Names) -> Result<Span> {
        let mut pairs = Vec::new();
        for arg in &names.function.args {
            let Some(symbol) = &arg.symbol else { continue };
            ensure!(
                arg.strides.is_none(),
                "`{}` is copied to its symbol in one piece; remove its `strides`",
                arg.name
            );
            self.needs.features.insert(Feature::Symbols);
            pairs.extend([self.array(names, arg)?, self.rows.terms.text.offset(symbol)]);
        }
        Ok(self.rows.lists.span(pairs))
    }

    fn array(&mut self, names: &Names, arg: &Arg) -> Result<usize> {
        let (Type::Pointer { to, .. }, Some(shape), Some(strides)) =
            (arg.ty, &arg.shape, arg.strides_or_contiguous())
        else {
            bail!("`{}` must be a pointer with a `shape`", arg.name);
        };
        self.needs.raise(Limit::Rank, shape.len());
        let terms = &mut self.rows.terms;
        let name = terms.text.offset(&arg.name);
        let pointer = terms.term(names, &Expr::name(&arg.name))?;
        let dims = self.rows.lists.span(terms.terms(names, shape.iter().chain(&strides))?).first;
        Ok(self.rows.arrays.row(braces([name, pointer, to.size() as usize, shape.len(), dims])))
    }

    fn group(
        &mut self,
        function: &Function,
        variants: Span,
        members: &[usize],
        needs: &[Vec<Need>],
    ) -> String {
        let rows = &mut self.rows;
        let target = rows.targets.row(targets::format_variant_row(&function.variants[members[0]]));
        let needs: Vec<&[Need]> = members.iter().map(|&member| &needs[member][..]).collect();
        let keys = dispatch::keys(&needs).into_iter().map(|key| {
            let masks = rows.masks.span(key.masks.iter().map(|mask| format!("{mask:#x}"))).first;
            let bounds = rows.terms.numbers.span(key.bounds.into_iter().map(int64));
            format!("{{{}, {}, {masks}, {bounds}}}", key.term, key.first_user)
        });
        let keys = rows.keys.span(keys);
        let members = rows.lists.span(members.iter().map(|member| variants.first + member));
        format!("{{{target}, {members}, {keys}}}")
    }

    fn picks(&mut self, variants: Span, picks: &[Pick]) -> Span {
        let keyed = picks.iter().map(|pick| {
            let device = self.needs.tuned_device(&pick.arch, &pick.device);
            ([&[device], &pick.bucket[..]].concat(), &pick.variants)
        });
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort();
        let rows = &mut self.rows;
        rows.picks.span(keyed.into_iter().map(|(key, fastest)| {
            let key = rows.terms.numbers.span(key.into_iter().map(int64)).first;
            format!("{{{key}, {}}}", rows.lists.span(fastest.iter().map(|at| variants.first + at)))
        }))
    }
}

/// The compilers never ask this of a back end, but a corrupt or older bundle could.
fn check_backend(variant: &Variant, has_symbols: bool) -> Result<()> {
    let backend = variant.target.backend();
    let is_provided = |param: &Param| match param.source {
        ParamSource::TensorMap(_) => backend == Backend::Cuda,
        ParamSource::Scratch { .. } => backend != Backend::Cpu,
        _ => true,
    };
    ensure!(
        backend == Backend::Cuda || variant.launch.cluster == [1; 3],
        "`{}` needs clusters, which only the CUDA launcher has; compile it without `num_ctas`",
        variant.label
    );
    ensure!(
        variant.params.iter().all(is_provided) && !(has_symbols && backend == Backend::Cpu),
        "`{}` asks for something that {backend} lacks; compile the bundle again",
        variant.label
    );
    Ok(())
}

fn argument<'a>(names: &Names<'a>, name: &str) -> Result<&'a Arg> {
    names.function.arg(name).with_context(|| format!("`{name}` is no argument"))
}
