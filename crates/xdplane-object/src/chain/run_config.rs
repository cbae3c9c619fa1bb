//! libxdp's `XDP_RUN_CONFIG`: where a program goes in a chain, and when the next one runs.

use xdplane_abi::verdict::xdp;

use super::RunConfig;
use crate::btf::{Btf, Kind, TypeId};
use crate::{Error, Object};

impl Object {
    /// What the object declares for one of its programs. As in libxdp, each field changes only
    /// its own part of the default, so `XDP_PASS` stays an action unless it is set to 0.
    pub fn run_config(&self, program: usize) -> Result<RunConfig, Error> {
        let name = &self.programs[program].name;
        let mut config = RunConfig::default();
        let Some(btf) = &self.btf else { return Ok(config) };
        let Some(declared) = declaration(btf, name) else { return Ok(config) };
        let bad = |problem| Error::Unsupported(format!("XDP_RUN_CONFIG({name}): {problem}"));
        let fields = btf.kind_of(declared).members();
        for field in fields.ok_or_else(|| bad("it must be a struct".into()))? {
            let field_name = field.name.as_str();
            let value = number(btf, field.type_id)
                .ok_or_else(|| bad(format!("declare `{field_name}` as __uint({field_name}, N)")))?;
            match xdp::C_NAMES.iter().position(|&action| action == field_name) {
                Some(code) if value == 0 => config.actions.0 &= !(1 << code),
                Some(code) => config.actions.0 |= 1 << code,
                None if field_name == "priority" => config.priority = value,
                None => {
                    let known = xdp::C_NAMES.join(", ");
                    return Err(bad(format!("`{field_name}` is none of priority, {known}")));
                }
            }
        }
        Ok(config)
    }
}

fn declaration(btf: &Btf, program: &str) -> Option<TypeId> {
    let (_, places) = btf.data_section(".xdp_run_config")?;
    let mut variables = places.iter().map(|place| place.variable);
    variables.find(|&variable| btf.get(variable).name.strip_prefix('_') == Some(program))
}

/// `__uint` makes a pointer to an array of that length.
fn number(btf: &Btf, id: TypeId) -> Option<u32> {
    match *btf.kind_of(btf.pointee(id)?) {
        Kind::Array { len, .. } => Some(len),
        _ => None,
    }
}
