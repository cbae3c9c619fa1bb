//! Arithmetic on pointers.

use super::Walker;
use super::findings::bounds_code;
use crate::number::{Binary, Operator, Range};
use crate::outcome::{Finding, Step};
use crate::rules::Rule;
use crate::state::{Kind, Link, Position, Value, Window};

/// Offsets must stay below this, in both directions.
pub(super) const MAX_OFFSET: i64 = 1 << 29;

impl Walker<'_> {
    /// An operation of which at least one operand is a pointer.
    pub(super) fn pointer_arithmetic(
        &mut self,
        op: Binary,
        left: &Value,
        right: &Value,
    ) -> Step<Value> {
        let (pointer, number) = if left.is_number() { (right, left) } else { (left, right) };
        let subtracts = op.operator == Operator::Sub;
        if op.narrow || !number.is_number() {
            return if subtracts { Ok(Value::ANY) } else { self.pointer_as_number(op) };
        }
        self.depend_on(number);
        match pointer.kind {
            _ if pointer.nullable => Err(self.maybe_null(pointer)),
            Kind::PacketEnd => Err(self.refuse(
                "pointer",
                "arithmetic on data_end, which can only be compared",
                "add to the data pointer instead, and compare the sum with data_end",
            )),
            Kind::Map(_) if op.operator == Operator::Add && number.constant() == Some(0) => {
                Ok(*pointer)
            }
            Kind::Map(_) | Kind::Socket(_) => Err(self.refuse(
                "pointer",
                "arithmetic on a pointer to a map or a socket",
                "use it as it came, and read a socket's fields by name",
            )),
            _ if !subtracts && op.operator != Operator::Add => self.pointer_as_number(op),
            _ if subtracts && left.is_number() => Err(self.refuse(
                "pointer",
                "a pointer is subtracted from a number",
                "subtract it from another pointer",
            )),
            Kind::Stack(_) if subtracts => Err(self.refuse(
                "pointer",
                "Linux allows no subtraction from a pointer to the stack",
                "work the index out first, and add it to the array's start",
            )),
            _ => self.moved_pointer(op, pointer, number),
        }
    }

    fn pointer_as_number(&self, op: Binary) -> Step<Value> {
        if self.rules.has(Rule::PointersAsNumbers) {
            return Ok(self.mangled(Range::ANY));
        }
        let message = match op.narrow {
            true => "32-bit arithmetic on a pointer",
            false => "an operation on a pointer other than adding or subtracting a number",
        };
        let help = "keep pointers in pointer variables, as in `void *data = (void *)(long)ctx->data;`, and test each by itself";
        Err(self.refuse("pointer", message, help))
    }

    fn moved_pointer(&mut self, op: Binary, pointer: &Value, number: &Value) -> Step<Value> {
        let is_sane = |offset: i64| offset.unsigned_abs() < MAX_OFFSET as u64;
        let least = number.range.whole.smin;
        let mut moved = *pointer;
        match number.constant() {
            Some(constant) => moved.offset = op.evaluate(pointer.offset as u64, constant) as i64,
            None => {
                let is_alone = pointer.range == Range::ZERO && op.operator == Operator::Add;
                moved.link = if is_alone && number.link.is_some() && self.rules.has(Rule::Relations)
                {
                    number.link
                } else {
                    Link::NONE
                };
                let known = (op.operator == Operator::Add)
                    .then(|| self.known_sum(pointer, number))
                    .flatten();
                moved.range = known.unwrap_or_else(|| op.apply(&pointer.range, &number.range));
            }
        }
        if !(is_sane(least) && is_sane(moved.offset) && is_sane(moved.range.whole.smin)) {
            return match least >= 0 && self.rules.has(Rule::WholeOffsets) {
                true => Ok(self.mangled(Range::ANY)),
                false => Err(self.wild_offset(pointer, number)),
            };
        }
        if let Kind::Packet(mut window) = moved.kind {
            if number.constant().is_none() {
                moved.id = self.new_id();
                window = self.window_after(window, op, &number.range);
            } else if window.position != Position::Unknown && self.rules.has(Rule::WholeOffsets) {
                window.position = Position::Unknown;
            }
            moved.kind = Kind::Packet(window);
        }
        Ok(moved)
    }

    /// What is left of a packet pointer's checks once a variable is added or subtracted.
    fn window_after(&self, window: Window, op: Binary, by: &Range) -> Window {
        let furthest = if op.operator == Operator::Add { by.whole.smax } else { -by.whole.smin };
        let proven = match window.proven {
            proven @ 0.. if self.rules.has(Rule::WholeOffsets) => {
                i32::try_from(i64::from(proven) - furthest).ok()
            }
            proven if furthest <= 0 && op.operator == Operator::Sub => Some(proven),
            _ => None,
        };
        Window { proven: proven.unwrap_or(Window::UNPROVEN), position: Position::Unknown, ..window }
    }

    fn wild_offset(&self, pointer: &Value, number: &Value) -> Box<Finding> {
        if let Some(finding) = self.former_pointer(number).filter(|it| it.code == "stale-pointer") {
            return finding;
        }
        let message = match number.constant() {
            Some(constant) => {
                format!("an offset of {} takes this pointer far out of bounds", constant as i64)
            }
            None => {
                "nothing bounds the number that is added to this pointer, so it may be negative"
                    .into()
            }
        };
        let help = "keep the offset in an unsigned variable, and bound it just before adding it";
        self.refuse(bounds_code(pointer.kind), message, help)
    }
}
