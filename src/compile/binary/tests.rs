use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::model::expr::tests::seeded;
use crate::model::{Arg, Function, ParamSource};

macro_rules! sample {
    ($name:literal) => {
        include_bytes!(concat!("../../../tests/data/binary/", $name))
    };
}

const SAMPLES: [(ImageKind, &str, &[u8]); 4] = [
    (ImageKind::Cubin, "sm_90a", sample!("abi7.cubin")),
    (ImageKind::Cubin, "sm_90a", sample!("abi8.cubin")),
    (ImageKind::Ptx, "sm_90a", sample!("sample.ptx")),
    (ImageKind::Hsaco, "gfx90a", sample!("sample.hsaco")),
];

fn layout(entry: &Entry) -> Vec<(u32, u32)> {
    entry.slots.iter().map(|slot| (slot.offset, slot.size)).collect()
}

#[test]
fn every_format_describes_the_same_source_alike() {
    for (kind, target, bytes) in SAMPLES {
        let module = read(kind, bytes).unwrap();
        assert_eq!(module.target.to_string(), target);
        assert_eq!(module.variables["table"], 64);
        let mixed = module.entry("mixed").unwrap();
        assert_eq!(layout(mixed), [(0, 8), (8, 4), (12, 1), (16, 16), (32, 4)]);
        assert_eq!((mixed.bounds.max_threads, mixed.resources.static_shared), (Some(128), 132));
        assert_eq!(mixed.resources.registers > 0, kind != ImageKind::Ptx);
        assert_eq!(layout(module.entry("large").unwrap()), [(0, 8), (8, 5000), (5008, 4)]);
    }
}

#[test]
fn reads_ptx_as_other_compilers_and_people_write_it() {
    let text = "/* .entry no() */ .version 8.0\r\n.target sm_80, debug\n.file 1 \"{\"\n\
        .entry k(.param .u8 a, .param .u64 .ptr.global.align 16 b, .param .b32 c);\n\
        .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b, // }\n .param .b32 c)\n\
        .reqntid 64, 2 { { ret; } }\0";
    let module = read(ImageKind::Ptx, text.as_bytes()).unwrap();
    let [entry] = &module.entries[..] else { panic!("{module:?}") };
    assert_eq!(
        (layout(entry), entry.bounds.block),
        (vec![(0, 1), (8, 8), (16, 4)], Some([64, 2, 1]))
    );
}

#[test]
fn an_image_serves_only_targets_whose_devices_all_run_it() {
    let cases = [
        (ImageKind::Cubin, "sm_80", "sm_86", true),
        (ImageKind::Cubin, "sm_86", "sm_80", false),
        (ImageKind::Cubin, "sm_80", "sm_90", false),
        (ImageKind::Cubin, "sm_80", "sm_87", false),
        (ImageKind::Cubin, "sm_87", "sm_89", false),
        (ImageKind::Cubin, "sm_87", "sm_87", true),
        (ImageKind::Ptx, "sm_80", "sm_87", true),
        (ImageKind::Cubin, "sm_90", "sm_90a", true),
        (ImageKind::Cubin, "sm_90a", "sm_90", false),
        (ImageKind::Ptx, "sm_70", "sm_90a", true),
        (ImageKind::Ptx, "sm_90a", "sm_100a", false),
        (ImageKind::Hsaco, "gfx90a", "gfx942", false),
    ];
    for (kind, built, wanted, serves) in cases {
        let target = built.parse().unwrap();
        let module = Module { kind, target, entries: vec![], variables: BTreeMap::new() };
        assert_eq!(module.serves(&wanted.parse().unwrap()), serves, "{built} for {wanted}");
    }
}

#[test]
fn a_ptx_version_gives_the_minimum_driver() {
    for (version, expected) in [("8.0", 12000), ("8.5", 12050), ("8.7", 12080), ("9.1", 13010)] {
        let text = format!("// .version 1.0\n.version {version}\n.target sm_80");
        let requirements = read_requirements(ImageKind::Ptx, text.as_bytes()).unwrap();
        assert_eq!(requirements.cuda_driver, expected);
    }
}

#[test]
fn a_mismatch_names_the_argument() {
    let module = read(ImageKind::Ptx, sample!("sample.ptx")).unwrap();
    let culprit = |types: &[&str]| {
        let names = ["x", "n", "c", "pair", "f", "extra"];
        let args = names.iter().zip(types).map(|(name, ty)| Arg::new(*name, ty.parse().unwrap()));
        let function = Function {
            name: "mixed".into(),
            kernel: "mixed".into(),
            types: <_>::default(),
            args: args.collect(),
            requires: vec![],
            tune_by: vec![],
            variants: vec![],
        };
        let sources = function.args.iter().map(|arg| ParamSource::Arg(arg.name.clone())).collect();
        module.entry("mixed").unwrap().bind(&function, sources).err().and_then(|error| error.arg)
    };
    assert_eq!(culprit(&["fp32*", "i32", "i8", "bytes", "fp32"]), None);
    assert_eq!(culprit(&["fp32*", "i64", "i8", "bytes", "fp32"]).unwrap(), "n");
    assert_eq!(culprit(&["fp32*", "i32", "i8", "bytes", "i32"]).unwrap(), "f");
    assert_eq!(culprit(&["fp32*", "i32", "i8", "bytes"]).unwrap(), "pair");
    assert_eq!(culprit(&["fp32*", "i32", "i8", "bytes", "fp32", "i32"]).unwrap(), "extra");
}

#[test]
fn a_cut_file_is_refused() {
    for (kind, _, bytes) in SAMPLES.into_iter().filter(|(kind, ..)| *kind != ImageKind::Ptx) {
        for length in (0..bytes.len()).step_by(97).chain([bytes.len() - 1]) {
            assert!(read(kind, &bytes[..length]).is_err(), "{kind:?} cut to {length}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn damage_gives_an_error_or_a_table_without_overlaps(
        sample in 0..SAMPLES.len(),
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), Just(0xff), Just(b'9')]), 1..40),
    ) {
        let (kind, _, original) = SAMPLES[sample];
        let mut bytes = original.to_vec();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        _ = read_requirements(kind, &bytes);
        for entry in read(kind, &bytes).into_iter().flat_map(|module| module.entries) {
            let apart = |[a, b]: [Slot; 2]| u64::from(a.offset) + u64::from(a.size) <= b.offset.into();
            prop_assert!(entry.slots.windows(2).all(|pair| apart([pair[0], pair[1]])));
        }
    }
}
