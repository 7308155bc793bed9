use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Binary, EvalError, Expr, Unary};
use crate::model::{Value, Values};

/// Makes a property test seeded and quick.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn any_integer() -> impl Strategy<Value = i64> {
    let edges = [i64::MIN, i64::MIN + 1, -(1 << 32), 1 << 31, 1 << 62, (1 << 62) + 1, i64::MAX];
    prop_oneof![4 => -9..10_i64, 1 => prop::sample::select(edges.to_vec()), 1 => any::<i64>()]
}

/// Expressions over the names `a`, `b` and `c`.
pub fn any_expr() -> impl Strategy<Value = Expr> {
    use Binary::*;
    let binary = vec![
        Add,
        Subtract,
        Multiply,
        Divide,
        Remainder,
        CeilDivide,
        Min,
        Max,
        Equal,
        NotEqual,
        Less,
        LessEqual,
        Greater,
        GreaterEqual,
        And,
        Or,
    ];
    let unary = vec![Unary::Negate, Unary::Not, Unary::NextPow2];
    let leaf = prop_oneof![
        any_integer().prop_map(Expr::Int),
        prop::sample::select(vec!["a", "b", "c"]).prop_map(Expr::name)
    ];
    leaf.prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            1 => (prop::sample::select(unary.clone()), inner.clone()).prop_map(|(op, e)| Expr::unary(op, e)),
            5 => (prop::sample::select(binary.clone()), inner.clone(), inner.clone()).prop_map(|(op, l, r)| Expr::binary(op, l, r)),
            1 => (inner.clone(), inner.clone(), inner).prop_map(|(c, a, b)| Expr::choose(c, a, b)),
        ]
    })
}

fn eval(text: &str) -> Result<i64, EvalError> {
    text.parse::<Expr>().unwrap().eval(&|name| Err(EvalError::Unknown(name.into())))
}

#[test]
fn computes_as_python_does() {
    let table = [
        ("1 + 2 * 3", 7),
        ("-7 / 2", -4),
        ("-7 % 2", 1),
        ("7 % -2", -1),
        ("cdiv(7, 2)", 4),
        ("cdiv(-7, 2)", -3),
        ("triton.cdiv(8, 2) // 1", 4),
        ("1 < 2 < 2", 0),
        ("not 1 == 2", 1),
        ("0 and 1 / 0", 0),
        ("1 if 0 else 2 if null else 3", 3),
        ("max(1, 5, 0x10)", 16),
        ("next_pow2(0) + next_pow2(5)", 9),
        ("-9223372036854775808 % -1", 0),
    ];
    for (text, value) in table {
        assert_eq!(eval(text), Ok(value), "{text}");
    }
    assert_eq!(eval("9223372036854775807 + 1"), Err(EvalError::Overflow));
    assert_eq!(eval("-9223372036854775808 / -1"), Err(EvalError::Overflow));
    assert_eq!(eval("cdiv(1, 0)"), Err(EvalError::DivisionByZero));
}

#[test]
fn refuses_huge_expressions() {
    let doubling = (0..40).fold("a".to_owned(), |inner, _| format!("(0 < {inner} < 1)"));
    for text in ["(".repeat(100_000), "-".repeat(100_000), "1+".repeat(100_000), doubling] {
        assert!(text.parse::<Expr>().unwrap_err().cause.contains("may have"));
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn printing_parses_back(expr in any_expr()) {
        prop_assert_eq!(expr.to_string().parse::<Expr>().unwrap(), expr);
    }

    #[test]
    fn folding_keeps_the_value(expr in any_expr(), a in any_integer(), others in any_integer()) {
        let lookup = |name: &str| Ok(if name == "a" { a } else { others });
        let folded = expr.fold(&Values::from([("a".into(), Value::Int(a))]));
        prop_assert_eq!(folded.and_then(|folded| folded.eval(&lookup)).ok(), expr.eval(&lookup).ok());
    }

    #[test]
    fn any_text_parses_or_gets_an_error_inside_it(
        tokens in prop::collection::vec(prop::sample::select("( ) , - + < == é 1 0x 1.5 a min cdiv not if else and . ! ".split_inclusive(' ').collect::<Vec<_>>()), 0..12),
        spaced: bool,
    ) {
        let text = if spaced { tokens.concat() } else { tokens.concat().replace(' ', "") };
        match text.parse::<Expr>() {
            Ok(expr) => prop_assert_eq!(expr.to_string().parse::<Expr>().unwrap(), expr),
            Err(error) => prop_assert!(text.get(error.span).is_some()),
        }
    }
}
