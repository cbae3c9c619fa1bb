pub(crate) use xdplane_object::value::fields::*;
