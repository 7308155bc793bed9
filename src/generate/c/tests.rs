//! Compiles generated source, and checks its choices against `Expr::eval`.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::spell::int64;
use crate::bundle::linkage::Linkage;
use crate::bundle::{FORMAT, Index};
use crate::digest::Digest;
use crate::model::expr::tests::{any_expr, any_integer, seeded};
use crate::model::expr::{Binary, EvalError};
use crate::model::{
    Arg, Expr, Function, Image, ImageKind, Scalar, Scope, Target, Type, Value, Values, Variant,
};
use crate::process;

const ARGS: [&str; 4] = ["a", "b", "c", "d"];
/// What the program prints in place of a variant: the status code, negated.
const FAULT: i64 = -1;
const NO_VARIANT: i64 = -2;

struct Call {
    variant: Option<usize>,
    args: [i64; 4],
}

fn samples<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::new(seeded(1));
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn variant(when: Expr) -> Variant {
    let ones = || [1, 1, 1].map(Expr::Int);
    Variant {
        label: when.to_string(),
        order: 0,
        target: Target::Cpu,
        constants: Values::new(),
        options: Values::new(),
        specialized: Values::new(),
        aligned: Vec::new(),
        when: Some(when),
        grid: ones(),
        block: ones(),
        shared: Expr::Int(0),
        launch: Default::default(),
        image: Image {
            sha256: Digest::of(b""),
            kind: ImageKind::So,
            size: 0,
            requires: Default::default(),
        },
        entry: "entry".into(),
        params: Vec::new(),
        resources: Default::default(),
    }
}

fn function(variants: Vec<Variant>) -> Function {
    Function {
        name: "f".into(),
        kernel: "f".into(),
        types: Default::default(),
        args: ARGS.map(|name| Arg::new(name, Type::Scalar(Scalar::I64))).into(),
        requires: Vec::new(),
        tune_by: Vec::new(),
        variants,
    }
}

fn eval(function: &Function, args: [i64; 4], expr: &Expr) -> Result<i64, EvalError> {
    let args = ARGS.map(String::from).into_iter().zip(args.map(Value::Int)).collect();
    Scope { function, args: &args, constants: None, sm_count: None }.eval(expr)
}

/// The first fitting variant, by the rules as the manual states them.
fn expected(function: &Function, call: &Call) -> i64 {
    let value = |name: &str| eval(function, call.args, &Expr::name(name)).unwrap();
    for (position, variant) in function.variants.iter().enumerate() {
        let assumed = call.variant.is_none_or(|forced| forced == position)
            && variant.aligned.iter().all(|name| value(name) % 16 == 0)
            && variant.specialized.iter().all(|(name, is)| Value::Int(value(name)) == *is);
        match assumed.then(|| eval(function, call.args, variant.when.as_ref().unwrap())) {
            Some(Err(_)) => return FAULT,
            Some(Ok(0)) | None => {}
            Some(Ok(_)) => return position as i64,
        }
    }
    NO_VARIANT
}

/// Asserts that the generated C answers each call as `expected` does, and returns the answers.
fn check(function: Function, calls: &[Call]) -> Vec<i64> {
    let functions = vec![function];
    let index = Index {
        format: FORMAT,
        name: "p".into(),
        shard: None,
        functions,
        tests: Default::default(),
    };
    let linkage = Linkage::of(&index);
    let mut rows = String::new();
    for Call { variant, args } in calls {
        let variant = variant.map_or(-1, |variant| variant as i64);
        writeln!(rows, "{{{variant}, {}}},", args.map(int64).join(", ")).unwrap();
    }
    let mut files = super::generate(&index, None).unwrap();
    let main = format!(
        r#"#include "p.h"
        #include <stdio.h>
        const char {}[40], *{};
        static int64_t calls[][5] = {{{rows}}};
        int main(void) {{
          for (int64_t(*call)[5] = calls; call < calls + sizeof calls / sizeof *calls; call++) {{
            int32_t chosen;
            void* args[] = {{*call + 1, *call + 2, *call + 3, *call + 4}};
            kiln_status status = p_kiln_select(kiln_cpu(), 0, (int32_t)**call, args, &chosen);
            printf("%d\n", status ? -status->code : chosen);
          }}
        }}"#,
        linkage.image_table(&index.kernels().next().unwrap()),
        linkage.unpacker(),
    );
    files.add("main.c", main);
    let folder = tempfile::tempdir().unwrap();
    files.unpack(folder.path()).unwrap();
    let flags =
        "-Wall -Wextra -Werror -fsanitize=undefined -fno-sanitize-recover main.c p.c -ldl -pthread";
    process::run(process::command("/usr/bin/cc").current_dir(&folder).args(flags.split(' ')))
        .unwrap();
    let printed = process::run(&mut process::command(folder.path().join("a.out"))).unwrap();
    let printed = String::from_utf8(printed.stdout).unwrap();
    let answers: Vec<i64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(answers.len(), calls.len());
    for (call, answer) in calls.iter().zip(&answers) {
        let function = &index.functions[0];
        let label = call.variant.map(|variant| &function.variants[variant].label);
        assert_eq!(*answer, expected(function, call), "{label:?} with {:?}", call.args);
    }
    answers
}

#[test]
fn the_generated_c_computes_what_eval_does() {
    let exprs = samples(any_expr(), 400);
    let equals_d = |expr: &Expr| Expr::binary(Binary::Equal, expr.clone(), Expr::name("d"));
    let function = function(exprs.iter().map(equals_d).map(variant).collect());
    let inputs = samples([any_integer(), any_integer(), any_integer()], 20 * exprs.len());
    let call = |(number, [a, b, c]): (usize, [i64; 3])| {
        let variant = number % exprs.len();
        let d = eval(&function, [a, b, c, 0], &exprs[variant]).unwrap_or(0);
        Call { variant: Some(variant), args: [a, b, c, d] }
    };
    let calls: Vec<Call> = inputs.into_iter().enumerate().map(call).collect();
    let answers = check(function, &calls);
    assert!(answers.contains(&FAULT) && !answers.contains(&NO_VARIANT));
}

#[test]
fn dispatch_finds_the_first_variant_that_fits() {
    let keys = vec!["a", "b", "d", "a + b", "a % 4", "next_pow2(b)", "900 / d"];
    let operators = vec!["==", "==", "==", "!=", "<", "<=", ">", ">="];
    let comparison =
        (prop::sample::select(keys), prop::sample::select(operators), -9..40, any::<bool>())
            .prop_map(|(key, operator, bound, flipped)| match flipped {
                true => format!("{bound} {operator} {key}"),
                false => format!("{key} {operator} {bound}"),
            });
    let any_variant = (
        prop::collection::vec(comparison, 3..6),
        prop::sample::subsequence(vec!["a", "b"], 0..=1),
        0..12_i64,
    )
        .prop_map(|(parts, aligned, c)| Variant {
            aligned: aligned.into_iter().map(String::from).collect(),
            specialized: Values::from([("c".into(), Value::Int(c))]),
            ..variant(parts.join(" and ").parse().unwrap())
        });
    let args = samples([-9..40_i64, -9..40, 0..12, -3..40], 2000);
    let calls: Vec<Call> = args.into_iter().map(|args| Call { variant: None, args }).collect();
    let answers = check(function(samples(any_variant, 1100)), &calls);
    assert!(answers.contains(&FAULT) && answers.contains(&NO_VARIANT));
    assert!(answers.iter().any(|&answer| answer >= 1024));
}

#[test]
fn chains_of_computed_arguments_stay_small() {
    let mut function = function(vec![variant("v12 == d".parse().unwrap())]);
    for link in 0..=12 {
        let last = if link == 0 { "a".into() } else { format!("v{}", link - 1) };
        let value = Some(format!("{last} + {last} / b").parse().unwrap());
        function
            .args
            .push(Arg { value, ..Arg::new(format!("v{link}"), Type::Scalar(Scalar::I64)) });
    }
    let args = [[1, 1, 0, 1 << 13], [1, 1, 0, 0], [1, 0, 0, 0], [1 << 60, 1, 0, 0]];
    let calls = args.map(|args| Call { variant: None, args });
    assert_eq!(check(function, &calls), [0, NO_VARIANT, FAULT, FAULT]);
}
