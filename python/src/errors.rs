//! The library's errors as Python's exceptions, and its remedies in Python's words.

use pyo3::prelude::*;
use xdplane::ErrorKind;
use xdplane::unstable::Remedy;

pub type Result<T> = std::result::Result<T, Error>;

/// The name of a class in `xdplane._errors`, and the arguments for it.
pub struct Error(&'static str, Vec<String>);

impl Error {
    pub fn invalid(message: String) -> Self {
        Self("InvalidValueError", vec![message])
    }
}

impl From<xdplane::Error> for Error {
    fn from(error: xdplane::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Io | ErrorKind::Privilege => "HostError",
            ErrorKind::BadFile | ErrorKind::Unsupported => "LoadError",
            ErrorKind::Limit => "LimitError",
            ErrorKind::NotFound => "NotFoundError",
            ErrorKind::BadArgument => "InvalidValueError",
            ErrorKind::Refused => "RefusedError",
            _ => "Error",
        };
        let log = error.verifier_log().map(String::from);
        Self(class, [error.to_string()].into_iter().chain(log).collect())
    }
}

impl From<Error> for PyErr {
    fn from(Error(class, arguments): Error) -> Self {
        Python::attach(|py| {
            let arguments = pyo3::types::PyTuple::new(py, arguments)?;
            py.import("xdplane._errors")?.call_method1(class, arguments).map(Self::from_value)
        })
        .unwrap_or_else(|error| error)
    }
}

/// Spells a remedy as an argument of `Engine`, or as a method.
pub fn spell(remedy: Remedy, arguments: &[String]) -> String {
    let keyword = match remedy {
        Remedy::Btf => "btf",
        Remedy::ChainOn => "chain_on",
        Remedy::Conntrack => "conntrack",
        Remedy::Fuel => "fuel",
        Remedy::Hook => "hook",
        Remedy::Ifindex => "ifindex",
        Remedy::InnerMap => "inner_map",
        Remedy::InnerSize => "inner_size",
        Remedy::LoadList => "maps",
        Remedy::LoadMaps => "load_maps",
        Remedy::MapSize => "map_size",
        Remedy::MapType => "map_type",
        Remedy::Priority => "priority",
        Remedy::Queue => "queue",
        Remedy::Routes => "routes",
        Remedy::Seed => "seed",
        Remedy::Set => "set",
        Remedy::Workers => "workers",
        Remedy::DumpMaps => return "`Engine.dump_maps()`".into(),
        Remedy::InnerMapByKey => return "`maps[OUTER][KEY]`".into(),
        Remedy::ListField => return "`Map.load(path, field=...)`".into(),
        Remedy::NoSockets => return "`no_sockets=True`".into(),
        Remedy::Push => return "`Map.push()`".into(),
        Remedy::TailCall => return "`maps[ARRAY][INDEX] = FUNCTION`".into(),
        // The others are about captures and interfaces, which Python does not use.
        _ => return format!("`{}`", remedy.api()),
    };
    let literal = |text: &String| match text.parse::<u64>().is_ok() || text.to_uppercase() == *text
    {
        true => text.clone(),
        false => format!("{text:?}"),
    };
    match Vec::from_iter(arguments.iter().map(literal)).as_slice() {
        [name, value] => format!("`{keyword}={{{name}: {value}}}`"),
        [value] => format!("`{keyword}={value}`"),
        _ => format!("`{keyword}=`"),
    }
}
