//! Lets the user say what a field is, where its C type does not.

use super::{Form, Layout, Member, Problem, Role, Shape, names, nearest, no_field, prefix};

const NAMES: &str =
    "ipv4 ipv6 ip mac port interface text hex u8 u16 u32 u64 i8 i16 i32 i64 be16 be32 be64";

impl Layout {
    /// Of a value that has no size but that of `form`.
    pub fn of_form(form: &str) -> Result<Self, Problem> {
        match read_form(form, 0)?.1 {
            0 => Err(format!("`{form}` needs a size here, as in `text8` and `hex4`")),
            size => Self::new(None, None, size, "").describe("", form),
        }
    }

    /// The same, but for the part at `path`.
    pub fn describe(&self, path: &str, form: &str) -> Result<Self, Problem> {
        let mut shape = self.unfolded.as_ref().unwrap_or(&self.shape).clone();
        if self.unfolded.is_some() && path.is_empty() {
            let room = self.size() - prefix::LENGTH;
            let (form, size) = read_form(form, room)?;
            if size > room {
                return Err(format!("its prefixes have {room} bytes, not {size}"));
            }
            shape.form = prefix::length_then(form, size);
        } else {
            let part = find(&mut shape, path).ok_or_else(|| no_field(path, &[self.whole()]))?;
            apply(part, form)?;
        }
        let layout = Self { btf: self.btf.clone(), shape, unfolded: None, ..*self };
        Ok(if self.unfolded.is_some() { layout.into_trie_key() } else { layout })
    }
}

/// A type given for one element of an array applies to all.
fn find<'a>(shape: &'a mut Shape, path: &str) -> Option<&'a mut Shape> {
    if path.is_empty() {
        return Some(shape);
    }
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match &mut shape.form {
        Form::Array(element) => find(element, path),
        Form::Struct(members) => {
            find(&mut members.iter_mut().find(|member| member.name == step)?.shape, rest)
        }
        _ => None,
    }
}

fn apply(shape: &mut Shape, text: &str) -> Result<(), Problem> {
    let room = shape.range.len();
    let (form, size) = read_form(text, room)?;
    let form = match shape.form {
        Form::Typed { bits: 1.., .. } => return Err("a bitfield is always a number".into()),
        _ if size == room => form,
        Form::Array(_) | Form::Ipv6 | Form::Mac | Form::Ipv4(None) if room.is_multiple_of(size) => {
            Form::Array(Box::new(Shape::new(0..size, form)))
        }
        _ => return Err(format!("it has {room} bytes, and `{text}` has {size}")),
    };
    *shape = Shape { id: shape.id, ..Shape::new(shape.range.clone(), form) };
    Ok(())
}

/// A form with its size: a name, or members as in `source:ipv4,port:port,pad:hex2`.
fn read_form(text: &str, room: usize) -> Result<(Form, usize), Problem> {
    if !text.contains(':') {
        return named(text.trim(), room);
    }
    let (mut members, mut end) = (Vec::new(), 0);
    for item in text.split(',') {
        let (name, form) = item.split_once(':').ok_or("write each member as NAME:TYPE")?;
        let (form, size) = named(form.trim(), room.saturating_sub(end).max(1))?;
        let role = if names::is_padding(name.trim()) { Role::Padding } else { Role::Column };
        let shape = Shape::new(end..end + size, form);
        members.push(Member::new(name.trim(), shape, role));
        end += size;
    }
    match members.iter().any(|member| member.role == Role::Column) {
        true => Ok((Form::record(members), end)),
        false => Err("give a member that is not padding".into()),
    }
}

fn named(name: &str, room: usize) -> Result<(Form, usize), Problem> {
    let number = |signed, network_order| Form::Number { signed, network_order };
    let (word, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    Ok(match (word, digits.parse::<u16>().ok().map(usize::from)) {
        ("ipv", Some(4)) => (Form::Ipv4(None), 4),
        ("ipv", Some(6)) => (Form::Ipv6, 16),
        ("ip", None) => (Form::Ip, 16),
        ("mac", None) => (Form::Mac, 6),
        ("port", None) => (number(false, true), 2),
        ("interface", None) => (Form::Interface, 4),
        ("text", size @ (None | Some(1..))) => (Form::Text, size.unwrap_or(room)),
        ("hex", size @ (None | Some(1..))) => (Form::Hex, size.unwrap_or(room)),
        ("u" | "i" | "be", Some(bits @ (8 | 16 | 32 | 64))) => {
            (number(word == "i", word == "be"), bits / 8)
        }
        _ => {
            return Err(match nearest(name, NAMES.split(' ')) {
                Some(known) => format!("there is no type `{name}`; did you mean `{known}`?"),
                None => format!("there is no type `{name}`; choose from: {NAMES}"),
            });
        }
    })
}
