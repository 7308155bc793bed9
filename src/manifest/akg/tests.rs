use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::cache::Inputs;
use crate::manifest::{self, Overrides};
use crate::model::expr::tests::seeded;
use crate::model::{Expr, Scope, Value, Values};
use crate::plan::{Job, Plan};

fn vector_folders() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/akg/solver-vectors");
    let mut folders: Vec<_> =
        fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    folders
}

fn read_json(path: PathBuf) -> Json {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn mapping_in(folder: &Path) -> Json {
    read_json(folder.join(folder.file_name().unwrap()).with_extension("json"))
}

/// Plans a kernel whose tensors have the given ranks, with one host argument for each axis.
fn plan(mapping: &Json, ranks: &[usize]) -> anyhow::Result<Plan> {
    let axes = |tensor: usize| (0..ranks[tensor]).map(move |axis| format!("t{tensor}_{axis}"));
    let tensor =
        |at| (format!("t{at}"), json!({"type": "fp32*", "shape": Vec::from_iter(axes(at))}));
    let kernel = json!({
        "source": "k.ptx",
        "mapping": "k.json",
        "args": serde_json::Map::from_iter((0..ranks.len()).map(tensor)),
        "host_args": serde_json::Map::from_iter((0..ranks.len()).flat_map(axes).map(|name| (name, json!("i64")))),
    });
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("k.yaml");
    fs::write(
        &path,
        json!({"name": "k", "targets": "sm_70", "kernels": {"k": kernel}}).to_string(),
    )?;
    fs::write(folder.path().join("k.json"), mapping.to_string())?;
    fs::write(folder.path().join("k.ptx"), "")?;
    manifest::load(&path, &Overrides::default(), &Inputs::default())
}

/// What the launcher would compute, in the form of the vectors' `expected.json`.
fn launch(job: &Job, host_shapes: &[Vec<i64>]) -> Json {
    let mut args = Values::new();
    for (tensor, shape) in host_shapes.iter().enumerate() {
        args.extend(
            shape
                .iter()
                .enumerate()
                .map(|(axis, size)| (format!("t{tensor}_{axis}"), Value::Int(*size))),
        );
    }
    let scope = Scope { function: &job.function, args: &args, constants: None, sm_count: None };
    let eval =
        |exprs: &[Expr]| exprs.iter().map(|expr| scope.eval(expr).unwrap()).collect::<Vec<_>>();
    assert!(!eval(&job.function.requires).contains(&0));
    let (tensors, tiles): (Vec<_>, Vec<_>) =
        job.function.kernel_args().partition(|arg| arg.ty.is_pointer());
    let tile = |arg: &&crate::model::Arg| {
        format!(
            "\"{}\": {}",
            &arg.name["akg_arg".len()..],
            scope.eval(&Expr::name(&arg.name)).unwrap()
        )
    };
    let tiles = format!("{{{}}}", tiles.iter().map(tile).collect::<Vec<_>>().join(", "));
    json!({
        "host_shapes": host_shapes,
        "device_shapes": Vec::from_iter(tensors.iter().map(|arg| eval(&job.memref_layout(arg).unwrap().0))),
        "grid": eval(&job.grid),
        "block": eval(job.block.as_ref().unwrap()),
        "runtime_arg_txt": (!job.recipe.device_shapes.is_empty()).then_some(tiles),
    })
}

fn solve(mapping: &Json, host_shapes: &[Vec<i64>]) -> Json {
    launch(
        &plan(mapping, &Vec::from_iter(host_shapes.iter().map(Vec::len))).unwrap().jobs[0],
        host_shapes,
    )
}

#[test]
fn agrees_with_upstreams_solver_on_every_vector() {
    let mut checked = 0;
    for folder in vector_folders() {
        for expected in read_json(folder.join("expected.json")).as_array().unwrap() {
            let host_shapes: Vec<Vec<i64>> =
                serde_json::from_value(expected["host_shapes"].clone()).unwrap();
            assert_eq!(
                &solve(&mapping_in(&folder), &host_shapes),
                expected,
                "{}",
                folder.display()
            );
            checked += 1;
        }
    }
    assert_eq!(checked, 29);
}

#[test]
fn follows_the_rules_that_no_vector_covers() {
    let mapping = |algorithm: &str, mark: &str| {
        json!({
            "is_dynamic": true,
            "hostShapes": [["s0", "s1"], ["s1"]], "deviceShapes": [["s0", "s1"], ["s1"]],
            "SupportInfo": {"OperatorType": "Reduce", "DynAlgorithm": algorithm, "EnableAtomic": true},
            "runtimeVars": [
                {"prime": 40009, "argIndex": 10, "mark": "parallel-thread-last"},
                {"prime": 40013, "argIndex": 2, "mark": mark},
                {"prime": -40013, "argIndex": 9, "mark": mark},
            ],
            "blockIdx.x": ["s1", 40009], "blockIdx.y": ["s0", 40013], "blockIdx.z": 1,
            "threadIdx.x": 40009, "threadIdx.y": 1, "threadIdx.z": 1, "Seq": 40013,
        })
    };
    let shapes = [vec![300, 100], vec![100]];
    let tall = solve(&mapping("reduce-y", "reduce-y-seq"), &shapes);
    assert_eq!((&tall["grid"], &tall["block"]), (&json!([4, 10, 1]), &json!([32, 1, 1])));
    assert_eq!(tall["runtime_arg_txt"], r#"{"2": 32, "9": -32, "10": 32}"#);
    let small = solve(&mapping("reduce-small", "reduce-small-seq"), &shapes);
    assert_eq!(small["runtime_arg_txt"], r#"{"2": 300, "9": -300, "10": 32}"#);
}

fn pointers(value: &Json, at: &str) -> Vec<String> {
    let children: Vec<(String, &Json)> = match value {
        Json::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Json::Object(fields) => fields.iter().map(|(key, item)| (key.clone(), item)).collect(),
        _ => Vec::new(),
    };
    let below =
        children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")));
    below.chain([at.to_owned()]).collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_damaged_mapping_plans_or_gets_an_error_with_a_remedy(
        folder in prop::sample::select(vector_folders()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>()), 1..4),
    ) {
        let mut mapping = mapping_in(&folder);
        let ranks: Vec<_> = read_json(folder.join("expected.json"))[0]["host_shapes"].as_array().unwrap().iter().map(|shape| shape.as_array().unwrap().len()).collect();
        let junk = json!([null, 0, -1, 40009, -40009, 40013, i64::MAX, i64::MIN, "", "s9", "s0*", "mod0", "min1 OR lessequal4", "product", "Reduce", [], ["s0", 40009], {}, true]);
        for (place, value) in edits {
            let pointer = place.get(&pointers(&mapping, "")).clone();
            *mapping.pointer_mut(&pointer).unwrap() = value.get(junk.as_array().unwrap()).clone();
        }
        if let Err(error) = plan(&mapping, &ranks) {
            prop_assert!(error.to_string().contains("help:"), "{error}");
        }
    }
}
