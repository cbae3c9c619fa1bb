//! Inlines the redirect helpers where the map and the flags are known.

use xdplane_abi::helper::Intrinsic;
use xdplane_abi::verdict;
use xdplane_maps::{Destination, Map, Target};

use super::Context;
use super::inline_lookups::part_of_map;
use crate::ir::{CallSite, Fact, Field, Function, Operand, Space, Value};
use crate::runtime::helpers::redirect::{self, FALLBACK, REDIRECT};

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    function.replace_calls(|site| match site.call.helper.intrinsic? {
        Intrinsic::Redirect if site.constant(1)? == 0 => {
            Some(to_interface(site, Target::new(Destination::Interface(0)).0, REDIRECT))
        }
        Intrinsic::TcRedirect
            if site.call.facts[1] == Fact::AtMost(1) || site.constant(1)? <= 1 =>
        {
            let [out, into] = [Destination::Interface(0), Destination::Ingress(0)].map(Target::new);
            let kind = site.b.select(site.args[1], into.0, out.0);
            Some(to_interface(site, kind, verdict::tc::REDIRECT as u64))
        }
        Intrinsic::RedirectMap => {
            site.map(context.resources).and_then(|(index, map)| through_map(site, index, map))
        }
        _ => None,
    });
}

/// `kind` is a [`Target`] whose index is zero, and the first argument is the index.
pub(super) fn to_interface(
    CallSite { b, args, .. }: CallSite<'_>,
    kind: impl Operand,
    code: u64,
) -> Value {
    b.write(Field::Target, b.or(b.truncate(args[0], 32), kind));
    b.constant(code)
}

fn through_map(
    site @ CallSite { b, args, .. }: CallSite<'_>,
    index: u32,
    map: &Map,
) -> Option<Value> {
    let highest_flags = match site.call.facts[2] {
        Fact::AtMost(highest) => highest.into(),
        _ => site.constant(2)?,
    };
    if highest_flags > FALLBACK {
        let flags = site.constant(2).filter(|&flags| redirect::accepts(map, flags))?;
        b.write(Field::Target, b.constant(redirect::broadcast(index, flags)?.0));
        return Some(b.constant(REDIRECT));
    }
    // The table has an empty entry past its end.
    let table = part_of_map(b, index, "targets", map.targets()?);
    let key = b.min(b.truncate(args[1], 32), map.definition().max_entries);
    let target = b.load(Space::Host, (b.add(b.shl(key, 3), table), 0), 8);
    b.write(Field::Target, target);
    Some(b.select(target, REDIRECT, args[2]))
}
