//! A value as JSON by its C type alone, as docs/guides/events.md lists the forms.

use serde_json::Value;

use super::{Form, Layout, Part, integer};

/// Roughly the bytes of JSON that one value may take. Unions of unions have no other bound.
const MAX_COST: usize = 1 << 20;
const COST_OF_A_PART: usize = 8;

impl Layout {
    /// Whatever `bytes` is too short for is `null`; an array ends with its last whole element.
    pub fn plain_json(&self, bytes: &[u8]) -> Value {
        self.plain_part(self.whole(), bytes, &mut { MAX_COST }).unwrap_or_default()
    }

    fn plain_part(&self, part: Part<'_>, bytes: &[u8], budget: &mut usize) -> Option<Value> {
        let (part, rest) = (part.plain(), bytes.get(part.start..)?);
        let own = &rest[..rest.len().min(part.range().len())];
        spend(budget, COST_OF_A_PART)?;
        let shown = match &part.shape.form {
            Form::Struct(members) => {
                let members = members.iter().map(|member| {
                    spend(budget, member.name.len())?;
                    let value = self.plain_part(part.inner(&member.shape), bytes, budget);
                    Some((member.name.clone(), value.unwrap_or_default()))
                });
                Value::Object(members.collect::<Option<_>>()?)
            }
            Form::Array(_) if self.has_characters(part) => {
                String::from_utf8_lossy(own.split(|&byte| byte == 0).next()?).into()
            }
            Form::Array(_) => {
                let whole = part.elements().take_while(|it| it.range().end <= bytes.len());
                whole.map(|it| self.plain_part(it, bytes, budget)).collect::<Option<_>>()?
            }
            _ => integer::to_json(self.btf.as_ref()?, part, bytes.get(part.range())?)?,
        };
        spend(budget, shown.as_str().map_or(0, str::len)).map(|()| shown)
    }
}

fn spend(budget: &mut usize, cost: usize) -> Option<()> {
    let left = budget.checked_sub(cost);
    *budget = left.unwrap_or(0);
    left.map(drop)
}
