//! Finds the program that a name stands for, wherever a user can give one.

use std::ffi::OsStr;
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xdplane_abi::remedy::Remedy;

use crate::object::rule::Action;
use crate::types::{bail, list};
use crate::{Engine, EngineBuilder, Expression, Object, Result, Snapshot};

/// A program as the command line, a test spec or Python names it: a built-in program, an object
/// file or a C file. `:FUNCTION` may follow, to choose among the object's programs. It may also be
/// [`drop:EXPR`](Object::dropping), [`allow:EXPR`](Object::allowing) or a [`Snapshot`].
///
/// ```
/// use xdplane::{ProgramSource, Verdict};
///
/// let mut engine = ProgramSource::open("drop")?.builder().build()?;
/// assert_eq!(engine.run([0; 60])?.verdict(), Verdict::Drop);
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ProgramSource {
    label: String,
    origin: Origin,
    object: Object,
    function: Option<String>,
}

#[derive(Clone, Debug)]
enum Origin {
    Builtin(&'static str),
    File(PathBuf),
    Rule,
    /// With the builder of its programs.
    Snapshot(PathBuf, Snapshot, Box<EngineBuilder>),
}

impl ProgramSource {
    /// Reads or compiles the program. A built-in program is preferred to a file of the same name.
    pub fn open(name: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_in("", name)
    }

    /// As [`open`](Self::open), with a relative path starting at `folder`.
    pub fn open_in(folder: impl AsRef<Path>, name: impl AsRef<OsStr>) -> Result<Self> {
        let label = name.as_ref().display().to_string();
        if let Some((action, text)) = split_rule(&label) {
            let object = Object::from_rule(action, &Expression::new(text)?)?;
            return Ok(Self { label, origin: Origin::Rule, object, function: None });
        }
        let Some((origin, function)) = resolve(folder.as_ref(), name.as_ref().as_bytes()) else {
            bail!(
                NotFound,
                "{}: no such file, and no such built-in program; the built-ins are {}",
                folder.as_ref().join(name.as_ref()).display(),
                list(Object::builtins())
            );
        };
        let object = match &origin {
            Origin::Rule => unreachable!("a rule needs no resolving"),
            Origin::Builtin(name) => Object::builtin(name)?,
            Origin::File(path) if path.extension() == Some("c".as_ref()) => Object::compile(path)?,
            Origin::File(path) if !Snapshot::is_at(path) => Object::open(path)?,
            Origin::File(path) | Origin::Snapshot(path, ..) => {
                return Self::of_snapshot(label, path, function);
            }
        };
        Ok(Self { label, origin, object, function })
    }

    fn of_snapshot(label: String, path: &Path, function: Option<String>) -> Result<Self> {
        if function.is_some() {
            bail!(BadArgument, "{label}: a snapshot runs as it was taken; leave out the function");
        }
        Self::from_snapshot(label, path, Snapshot::open(path)?)
    }

    /// A snapshot that is in memory already. `path` is what messages call its file.
    #[doc(hidden)]
    pub fn from_snapshot(label: String, path: &Path, snapshot: Snapshot) -> Result<Self> {
        let (builder, first) = (snapshot.builder()?, snapshot.sources()[0].clone());
        let origin = Origin::Snapshot(path.into(), snapshot, builder.into());
        Ok(Self { label, origin, object: first.object, function: first.function })
    }

    /// Rebuilds a program that another process has opened. `name` is that of a built-in program,
    /// or of the file that held `bytes`.
    #[doc(hidden)]
    pub fn from_parts(
        label: &str,
        name: &str,
        bytes: Option<&[u8]>,
        function: Option<&str>,
    ) -> Result<Self> {
        let (origin, object) = match bytes {
            Some(bytes) => (Origin::File(name.into()), Object::named(name, bytes)?),
            None => {
                let known = Object::builtins().find(|&known| known == name);
                (Origin::Builtin(known.unwrap_or_default()), Object::builtin(name)?)
            }
        };
        Ok(Self { label: label.into(), origin, object, function: function.map(Into::into) })
    }

    /// The name as it was given.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The object that holds the program; for a snapshot, its first program.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// The function that the name chooses, if it chooses one.
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The file that it came from.
    pub fn path(&self) -> Option<&Path> {
        if let Origin::File(path) | Origin::Snapshot(path, ..) = &self.origin {
            Some(path)
        } else {
            None
        }
    }

    /// The snapshot that it is, if it is one.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let Origin::Snapshot(_, snapshot, _) = &self.origin { Some(snapshot) } else { None }
    }

    /// Its name, if it is a built-in program.
    pub fn builtin(&self) -> Option<&'static str> {
        if let Origin::Builtin(name) = self.origin { Some(name) } else { None }
    }

    /// A builder that loads it.
    pub fn builder(&self) -> EngineBuilder {
        if let Origin::Snapshot(.., builder) = &self.origin {
            return EngineBuilder::clone(builder);
        }
        // A capture has no direction, so by default all of it is metered as received.
        let usual = (self.builtin() == Some("meter")).then_some("meter_ingress");
        let function = self.function().or(usual);
        function.into_iter().fold(Engine::builder(&self.object), EngineBuilder::program)
    }

    /// The indices of the programs of a chain that `name` stands for. It is a program's label or
    /// function, a position from 1, or `NAME#2` for the second program of that name.
    pub fn positions(chain: &[impl AsRef<Self>], name: &str) -> Result<Vec<usize>> {
        let all = |name| (0..chain.len()).filter(move |&at| chain[at].as_ref().has_name(name));
        let from_one = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        let mut found: Vec<_> = all(name).collect();
        if found.is_empty() {
            found.extend(match name.rsplit_once('#') {
                Some((name, occurrence)) => {
                    from_one(occurrence).and_then(|occurrence| all(name).nth(occurrence))
                }
                None => from_one(name).filter(|&index| index < chain.len()),
            });
        }
        let is_chain = |it: &&Self| it.snapshot().is_some_and(|it| it.sources().len() > 1);
        if let Some(Self { label, .. }) = found.iter().map(|&at| chain[at].as_ref()).find(is_chain)
        {
            bail!(
                BadArgument,
                "{label} keeps its chain as it was taken; to change that, name the objects and \
                 give the snapshot to {}",
                Remedy::LoadMaps
            );
        }
        if !found.is_empty() {
            return Ok(found);
        }
        match chain.iter().map(AsRef::as_ref).find(|it| it.includes_tc(name)) {
            Some(Self { label: file, .. }) => bail!(
                NotFound,
                "`{name}` is a tc program of {file}; to place it alone, give it as {file}:{name}"
            ),
            None => bail!(
                NotFound,
                "`{name}` is none of the programs; name one as it was given, by its function, \
                 or by its position from 1 to {}",
                chain.len()
            ),
        }
    }

    /// Whether `name` is its label or its function.
    #[doc(hidden)]
    pub fn has_name(&self, name: &str) -> bool {
        let has_it = || self.object.programs().any(|function| function == name);
        self.label == name || self.function().map_or_else(has_it, |chosen| chosen == name)
    }

    /// Whether it stands for a whole object, of whose tc programs this is one.
    fn includes_tc(&self, name: &str) -> bool {
        self.function.is_none() && self.object.tc_programs().any(|(function, _)| function == name)
    }
}

impl AsRef<Self> for ProgramSource {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// `drop:drop` is the function of the built-in program `drop`.
fn split_rule(name: &str) -> Option<(Action, &str)> {
    let (head, text) = name.split_once(':').filter(|_| name != "drop:drop")?;
    Some(([Action::Drop, Action::Allow].into_iter().find(|it| it.name() == head)?, text))
}

/// A path may contain colons too, so the longest prefix that names a program wins.
fn resolve(folder: &Path, name: &[u8]) -> Option<(Origin, Option<String>)> {
    let colons = (0..name.len()).rev().filter(|&at| name[at] == b':');
    iter::once(name.len()).chain(colons).find_map(|end| {
        let origin = find(folder, OsStr::from_bytes(&name[..end]))?;
        Some((origin, name.get(end + 1..).map(|name| String::from_utf8_lossy(name).into())))
    })
}

/// A built-in comes first, so that a name means the same in every folder.
fn find(folder: &Path, name: &OsStr) -> Option<Origin> {
    let builtin = Object::builtins().find(|&builtin| name == builtin).map(Origin::Builtin);
    let path = folder.join(name);
    // If the system cannot tell whether the file exists, opening it will give the reason.
    builtin.or_else(|| path.try_exists().unwrap_or(true).then_some(Origin::File(path)))
}
