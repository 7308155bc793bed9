use proptest::prelude::*;
use proptest::sample::select;

use super::{Initializer, make_tiling_constant};
use crate::model::expr::tests::seeded;

const DECLARED: &str = " const AutofuseTilingData t;";

/// In `marked`, `◇` is where the parameter is renamed and `◆` is where the constant is declared.
fn check(marked: &str) {
    let source = marked.replace(['◇', '◆'], "");
    let rewritten = make_tiling_constant(source.as_bytes(), None).unwrap();
    let expected = marked.replace('◇', "kiln_unused_").replace('◆', DECLARED);
    assert_eq!(String::from_utf8(rewritten).unwrap(), expected);
}

/// White space and comments.
fn gap() -> impl Strategy<Value = &'static str> {
    select(vec![
        " ",
        "\n\t",
        "\r\n",
        " \\\n ",
        "/* ) { \" ; */",
        "/*/ __global__ **/",
        " // AutofuseTilingData t) { don't\n",
        " // spliced \\\r\n ) {\n",
        "\n#pragma note \\\n ; {\n",
    ])
}

/// Text that must come through unchanged.
fn decoy() -> impl Strategy<Value = &'static str> {
    select(vec![
        "// __global__ void k(AutofuseTilingData t) {\n",
        "auto s = \"\\\" __global__ void k(AutofuseTilingData t) {\";",
        "auto r = R\"x( )\" \n __global__ void k(AutofuseTilingData t) { )x\";",
        "\n#define K \\\n __global__ void k(AutofuseTilingData t) {\n",
        "\n# /* a\n b */ error don't {\n",
        "__global__ void declared(AutofuseTilingData t);",
        "__global__ void by_pointer(AutofuseTilingData* t) {}",
        "__aicore__ void helper(AutofuseTilingData t) {}",
        "int n = 1'000; char c = '\"', d = '\\'', e = '{';",
        "void launch() { k<1><<<1, nullptr, s>>>(x, *tiling_data); }",
        "namespace 核 {",
    ])
}

fn marked_kernel() -> impl Strategy<Value = String> {
    let head = select(vec![
        "extern \"C\" __global__ __aicore__ void k",
        "template < int8_t A = ( 1 > 0 ) , typename TILING_DATA_T > __global__ __aicore__ void k",
        "__global__ __attribute__ ( ( noinline ) ) void k",
        "template < > __global__ void k < 1 >",
    ]);
    let parameters = select(vec![
        "AutofuseTilingData ◇t",
        "GM_ADDR x , float scale , const AutofuseTilingData ◇t",
        "GM_ADDR x , void ( * f ) ( AutofuseTilingData t ) , TILING_DATA_T const ◇t",
        "AutofuseTilingData ◇t , Pair p = { 1 , 2 }",
    ]);
    (head, parameters, prop::collection::vec(gap(), 70)).prop_map(|(head, parameters, gaps)| {
        let words = format!("{head} ( {parameters} ) {{◆ use ( t ) ; }}");
        words.split(' ').zip(gaps).flat_map(<[&str; 2]>::from).collect()
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn rewrites_every_kernel_and_nothing_else(
        parts in prop::collection::vec((decoy(), marked_kernel(), decoy()), 1..4),
    ) {
        let parts = parts.iter().flat_map(|(before, kernel, after)| [before, kernel.as_str(), after]);
        check(&parts.collect::<String>());
    }

    #[test]
    fn any_text_gives_an_error_or_keeps_all_its_bytes_and_lines(
        pieces in prop::collection::vec(prop_oneof![
            1 => any::<u8>().prop_map(|byte| vec![byte]),
            12 => select(vec![
                " __global__ k(", " AutofuseTilingData t", "){", "(", ")", "{", "}", ";", "\n",
                "\n#if A\n", "\n#else\n", "\n#endif\n", "\\", "\"", "'", "R\"", "/*", "*/", "//", "1",
                " __global__ k(\n#if A\nAutofuseTilingData t\n#endif\n){",
            ]).prop_map(Vec::from),
        ], 0..30),
    ) {
        let source = pieces.concat();
        _ = Initializer::parse(&String::from_utf8_lossy(&source));
        if let Ok(rewritten) = make_tiling_constant(&source, None) {
            let lines = |text: &[u8]| text.split(|&byte| byte == b'\n').count();
            prop_assert_eq!(lines(&rewritten), lines(&source));
            let mut remaining = rewritten.iter();
            prop_assert!(source.iter().all(|byte| remaining.any(|kept| kept == byte)));
        }
    }
}

#[test]
fn follows_conditionals() {
    check(
        "\u{feff}#if A\n__global__ k(int a,\n#else\n__global__ k(\n#endif\nAutofuseTilingData ◇t){◆}",
    );
    check(
        "#if A\n__global__ k(AutofuseTilingData ◇t){◆\n#else\n__global__ j(TILING_DATA_T ◇t){◆\n#endif\n}",
    );

    let optional = "__global__ k(int a\n#ifndef C\n, TILING_DATA_T t\n#endif\n){ if (a) {} }";
    let rewritten = make_tiling_constant(optional.as_bytes(), None).unwrap();
    assert!(rewritten.ends_with(format!("){{{DECLARED} {{ if (a) {{}} }} }}").as_bytes()));
}

#[test]
fn an_initializer_is_one_expression_on_one_line() {
    let parsed = Initializer::parse("T{\r\n  .a = -1.5e-3f, // why; }\n  .b = {1, 2}\n};\n");
    assert_eq!(parsed.unwrap().0, b"T{ .a = -1.5e-3f, .b = {1, 2} }");
    for text in
        ["", "8", "T{", "T{}}", "} T{", "T{}; f(){}", "T{} /*", "T{\n#if A\n.a = 1\n#endif\n}"]
    {
        assert!(Initializer::parse(text).is_err(), "{text}");
    }
}
