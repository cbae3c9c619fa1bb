//! Expected values such as `"> 0"` and `">= 10 and < 20"`.

use std::cmp::Ordering;

use super::node::{Node, Value};
use crate::Result;

type Test = fn(Ordering) -> bool;

/// Those of two letters come first.
const OPERATORS: [(&str, Test); 6] = [
    (">=", Ordering::is_ge),
    ("<=", Ordering::is_le),
    ("==", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    (">", Ordering::is_gt),
    ("<", Ordering::is_lt),
];

/// Conditions that must all hold, each with the text that it compares with.
pub(super) struct Comparison<'a>(Vec<(Test, &'a str)>);

impl<'a> Comparison<'a> {
    /// `None` for a plain value.
    pub fn of(node: &'a Node) -> Option<Self> {
        let Value::Text(text) = &node.value else { return None };
        let condition = |part: &'a str| {
            let rest =
                |&(sign, test): &(&str, Test)| Some((test, part.trim().strip_prefix(sign)?.trim()));
            OPERATORS.iter().find_map(rest)
        };
        text.split(" and ").map(condition).collect::<Option<_>>().map(Self)
    }

    /// `unless_same` gives nothing if the value that was found is an operand, or else the texts of the
    /// operand and of that value. Only numbers have an order.
    pub fn holds(
        &self,
        node: &Node,
        unless_same: impl Fn(&str) -> Result<Option<[String; 2]>>,
    ) -> Result<bool> {
        let mut holds = true;
        for &(test, operand) in &self.0 {
            let needs_order = test(Ordering::Less) != test(Ordering::Greater);
            holds &= test(match unless_same(operand)? {
                None => Ordering::Equal,
                Some([operand, found]) if needs_order => {
                    order(&found, &operand).ok_or_else(|| {
                        node.error(format!("only `==` and `!=` can compare {found} with {operand}"))
                    })?
                }
                Some(_) => Ordering::Less,
            });
        }
        Ok(holds)
    }
}

fn order(left: &str, right: &str) -> Option<Ordering> {
    let [left_float, right_float] = [left, right].map(|text| text.parse::<f64>().ok());
    match (integer(left), integer(right)) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left_float?.partial_cmp(&right_float?),
    }
}

fn integer(text: &str) -> Option<i128> {
    let mut bytes = [0; 16];
    xdplane_object::value::encode_integer(text, true, &mut bytes).ok()?;
    Some(i128::from_le_bytes(bytes))
}

/// Whether a number is the one that a node gives, or meets its comparison.
pub(super) fn is_met(node: &Node, found: u64) -> Result<bool> {
    let Some(comparison) = Comparison::of(node) else { return Ok(node.number()? == found) };
    comparison.holds(node, |operand| match integer(operand) {
        Some(number) => Ok((number != found.into()).then(|| [operand.into(), found.to_string()])),
        None => Err(node.error(format!("`{operand}` is not a whole number"))),
    })
}
