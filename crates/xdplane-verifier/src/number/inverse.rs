//! What the result of an operation with a constant shows about the other operand.

use super::{Binary, Bits, Bounds, LOW_HALF, Operator, Range, Span};

impl Binary {
    /// The numbers in `input` for which the operation with `constant` can be in `result`.
    pub fn invert(self, input: &Range, constant: u64, result: &Range) -> Option<Range> {
        if !self.narrow {
            return invert(self.operator, input, constant, result);
        }
        let (operator, constant) = (self.operator, constant & LOW_HALF);
        let operand = Range::exactly(constant);
        let low = match operator {
            Operator::Add => Binary { operator: Operator::Sub, ..self }.apply(result, &operand),
            Operator::Sub => Binary { operator: Operator::Add, ..self }.apply(result, &operand),
            Operator::SignedDiv | Operator::SignedRem => Range::ANY,
            Operator::SignedShiftRight => {
                invert(operator, &input.sign_extended(4), constant, &result.sign_extended(4))?
            }
            _ => {
                let low = input.truncated(4);
                let whole = operator.whole().apply(&low, &operand).meet_low_half(result)?;
                invert(operator, &low, constant, &whole)?
            }
        };
        input.meet_low_half(&low)
    }
}

fn invert(operator: Operator, input: &Range, constant: u64, result: &Range) -> Option<Range> {
    let (operand, mut found) = (Range::exactly(constant), Range::ANY);
    let Bounds { umin, umax, smin, smax } = result.whole;
    let shift = constant % 64;
    let below = (1 << shift) - 1;
    let multiple = |factor: u64| match input.whole.umax.checked_mul(factor) {
        Some(_) if factor > 0 => Bounds::unsigned(umin.div_ceil(factor), umax / factor),
        _ => Bounds::ANY,
    };
    match operator {
        Operator::Add => found = Operator::Sub.whole().apply(result, &operand),
        Operator::Sub => found = Operator::Add.whole().apply(result, &operand),
        Operator::Mul => found.whole = multiple(constant),
        Operator::Div if constant > 0 => {
            let most = umax.saturating_mul(constant).saturating_add(constant - 1);
            found.whole = Bounds::unsigned(umin.saturating_mul(constant), most);
        }
        Operator::ShiftLeft => {
            let bits = result.bits.map(|bits| bits >> shift).only(u64::MAX >> shift);
            let input = input.meet(&Range { bits, whole: multiple(1 << shift), ..Range::ANY })?;
            let unsigned = Span { start: umin >> shift, len: (umax >> shift) - (umin >> shift) };
            let len = (smax >> shift).wrapping_sub(smin >> shift) as u64;
            let signed = Span { start: (smin >> shift) as u64, len };
            return with_low_bits(&input, u64::MAX >> shift, [unsigned, signed]);
        }
        Operator::ShiftRight | Operator::SignedShiftRight => {
            let result = result.meet(&operator.whole().apply(&Range::ANY, &operand))?;
            let Bounds { umin, umax, smin, smax } = result.whole;
            found.bits = result.bits.map(|bits| bits << shift).only(!below);
            found.whole = match operator {
                Operator::ShiftRight => Bounds::unsigned(umin << shift, umax << shift | below),
                _ => Bounds::signed(smin << shift, smax << shift | below as i64),
            };
        }
        Operator::And => {
            let dropped = input.bits.and(Bits::exactly(!constant));
            let least = umin.saturating_add(dropped.ones);
            found.bits = result.bits.only(constant);
            found.whole = Bounds::unsigned(least, umax.saturating_add(dropped.possible()));
            if constant.wrapping_add(1).is_power_of_two() {
                return with_low_bits(&input.meet(&found)?, constant, result.whole.spans());
            }
        }
        Operator::Or if input.bits.possible() & constant == 0 => {
            found = Operator::Sub.whole().apply(result, &operand);
        }
        _ => {}
    }
    input.meet(&found)
}

/// Keeps the numbers whose low bits under `mask` are in both spans.
fn with_low_bits(range: &Range, mask: u64, spans: [Span; 2]) -> Option<Range> {
    let mut range = *range;
    for span in spans {
        range.whole = range.whole.with_low_bits(mask, span)?;
        if mask == LOW_HALF {
            range.low = range.low.and(Bounds::of_span(span));
        }
    }
    range.tightened()
}
