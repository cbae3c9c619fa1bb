//! Numbers that move together, so that a test of one bounds the others.
//!
//! clang tests a copy of an index, or a copy that it has shifted up and down again, and steps a pointer
//! along beside a counter that only the counter's test limits.

use std::num::NonZeroU32;

use super::{Range, State, Value};
use crate::isa::{AluOp, mask, sign_extend};

/// Says that a number is exactly `scale * t + delta`, taken with its sign. All the numbers of a class
/// have the same whole number as their `t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub(super) class: Class,
    /// Never zero.
    pub(super) scale: i64,
    pub(super) delta: i64,
}

pub(super) type Class = NonZeroU32;

/// The least and the greatest `t`.
type Steps = [i128; 2];

impl Link {
    /// The `t` for which the number is within a range. The least is greater if there is none.
    fn steps(self, range: Range) -> Steps {
        let [low, high] =
            [range.smin, range.smax].map(|it| i128::from(it) - i128::from(self.delta));
        let ([low, high], scale) = (
            if self.scale < 0 { [-high, -low] } else { [low, high] },
            i128::from(self.scale).abs(),
        );
        if scale == 1 { [low, high] } else { [-(-low).div_euclid(scale), high.div_euclid(scale)] }
    }

    /// The least and the greatest number for these `t`.
    fn image(self, steps: Steps) -> [i128; 2] {
        let [a, b] =
            steps.map(|t| t.saturating_mul(self.scale.into()).saturating_add(self.delta.into()));
        [a.min(b), a.max(b)]
    }
}

impl Range {
    /// The numbers in it, by their signed order. Its link and its low bits may rule many out.
    pub(crate) fn members(self) -> impl Iterator<Item = i64> {
        let (step, one) =
            self.link.map_or((1 << self.zeros, 0), |it| (it.scale.unsigned_abs(), it.delta));
        let first = i128::from(self.smin)
            + (i128::from(one) - i128::from(self.smin)).rem_euclid(step.into());
        (first..=self.smax.into()).step_by(step as usize).map(|it| it as i64)
    }

    /// What is left of it if its `t` is within `steps`.
    fn at_steps(self, link: Link, steps: Steps) -> Self {
        let [low, high] =
            link.image(steps).map(|it| it.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
        self.meet(Self { smin: low, smax: high, ..Self::ANY }).unwrap_or(self)
    }

    /// Links the result of an operation to an operand, if it follows from that without wrapping round.
    pub(super) fn linked(self, op: AluOp, wide: bool, dst: Self, src: Self) -> Self {
        let found = || {
            let (known, link) = [dst, src]
                .into_iter()
                .skip(usize::from(!op.reads_dst()))
                .find_map(|it| Some((it, it.link?)))?;
            let [scale, delta] =
                linear_result(op, wide, [dst, src], link.class)?.map(|it| i64::try_from(it).ok());
            let result =
                Link { class: link.class, scale: scale.filter(|&it| it != 0)?, delta: delta? };
            let (steps, limits) = (
                link.steps(known),
                if wide { i64::MIN.into()..=i64::MAX.into() } else { 0..=u32::MAX.into() },
            );
            result
                .image(steps)
                .iter()
                .all(|it| limits.contains(it))
                .then(|| Self { link: Some(result), ..self }.at_steps(result, steps))
        };
        if self.link.is_some() || self.constant().is_some() {
            self
        } else {
            found().unwrap_or(self)
        }
    }
}

/// The scale and the delta of a result, provided that it turns out to fit.
fn linear_result(op: AluOp, wide: bool, [dst, src]: [Range; 2], class: Class) -> Option<[i128; 2]> {
    let bits = if wide { 64 } else { 32 };
    let form = |range: Range| match (range.constant(), range.link) {
        (Some(number), _) => Some([0, sign_extend(number, bits).into()]),
        (_, link) => {
            link.filter(|it| it.class == class).map(|it| [it.scale, it.delta].map(i128::from))
        }
    };
    let ([scale, delta], [other_scale, other_delta]) =
        (form(if op.reads_dst() { dst } else { src })?, form(src)?);
    let (constant, is_natural) = (src.constant(), dst.smin >= 0 && dst.umax <= mask(bits) >> 1);
    let shift = constant.map(|by| by as u32 % bits);
    Some(match op {
        AluOp::Add => [scale + other_scale, delta + other_delta],
        AluOp::Or if constant? >> dst.zeros == 0 => [scale, delta + other_delta],
        AluOp::Sub => [scale - other_scale, delta - other_delta],
        AluOp::Neg => [-scale, -delta],
        AluOp::Mul if other_scale == 0 => [scale * other_delta, delta * other_delta],
        AluOp::Shl => [scale << shift?, delta << shift?],
        AluOp::Shr | AluOp::SignedShr
            if (is_natural || wide && op == AluOp::SignedShr)
                && scale.trailing_zeros() >= shift? =>
        {
            [scale >> shift?, delta >> shift?]
        }
        AluOp::And
            if dst.umax <= mask(64) >> (64 - constant?.trailing_ones().max(1))
                && constant? & 1 == 1 =>
        {
            [scale, delta]
        }
        _ => return None,
    })
}

impl Value {
    /// The range of a number, or that of a pointer's offset.
    pub(super) fn range_mut(&mut self) -> Option<&mut Range> {
        match self {
            Self::Scalar(range) => Some(range),
            Self::Pointer(pointer) => Some(&mut pointer.offset),
            _ => None,
        }
    }
}

impl State {
    /// Gives a register a class of its own if it has none, before it is copied.
    pub(super) fn link_register(&mut self, reg: u8) {
        if let Value::Scalar(range) = &mut self.regs[usize::from(reg)]
            && range.link.is_none()
            && range.constant().is_none()
        {
            self.last_class = self.last_class.saturating_add(1);
            range.link = Some(Link { class: self.last_class, scale: 1, delta: 0 });
        }
    }

    /// A number with this link is now known to be within `range`. `None` if it cannot be.
    pub(super) fn narrow_class(&mut self, link: Link, range: Range) -> Option<()> {
        let steps = Some(link.steps(range)).filter(|[low, high]| low <= high)?;
        self.narrow_classes(|class| (class == link.class).then_some(steps));
        Some(())
    }

    /// Bounds each linked number by all the others of its class.
    pub(super) fn tighten_classes(&mut self) {
        let mut all: Vec<(Class, Steps)> = Vec::new();
        for mut value in
            self.regs.iter().chain(self.frames.iter().flat_map(|frame| frame.values())).copied()
        {
            let Some(&mut range @ Range { link: Some(link), .. }) = value.range_mut() else {
                continue;
            };
            let [low, high] = link.steps(range);
            match all.iter_mut().find(|it| it.0 == link.class) {
                Some((_, known)) => *known = [known[0].max(low), known[1].min(high)],
                None => all.push((link.class, [low, high])),
            }
        }
        self.narrow_classes(|class| {
            all.iter().find(|it| it.0 == class && it.1[0] <= it.1[1]).map(|it| it.1)
        });
    }

    fn narrow_classes(&mut self, steps: impl Fn(Class) -> Option<Steps>) {
        self.rewrite(|mut value| {
            let range = value.range_mut()?;
            let link = range.link?;
            *range = range.at_steps(link, steps(link.class)?);
            Some(value)
        });
    }
}

/// Finds the links that hold on both of two paths.
///
/// On each side a number is linked or a constant. Two numbers stay in one class if they had the same
/// class on each side, and if the same shift of `t` takes both from their old links to their new ones.
pub(super) struct LinkJoiner {
    pub last_class: Class,
    /// The class on the old side and on the new, the shift, and the joined class.
    classes: Vec<([Option<Class>; 2], i64, Class)>,
}

impl LinkJoiner {
    /// Further classes are dropped, which bounds the time that a join takes.
    const MOST_CLASSES: usize = 24;

    pub(super) fn new(last_class: Class) -> Self {
        Self { last_class, classes: Vec::new() }
    }

    pub(super) fn join(&mut self, old: Range, new: Range) -> Option<Link> {
        let side = |range: Range| match range.constant() {
            Some(number) => Some((None, 0, number as i64)),
            None => range.link.map(|it| (Some(it.class), it.scale, it.delta)),
        };
        let ((old_class, old_scale, old_delta), (new_class, new_scale, new_delta)) =
            (side(old)?, side(new)?);
        let (scale, delta, moved) = match (old_class, new_class) {
            // Two constants: `t` is 0 on the old side and 1 on the new.
            (None, None) => (new_delta.checked_sub(old_delta).filter(|&it| it != 0)?, old_delta, 0),
            (None, Some(_)) => (new_scale, new_delta, old_delta.checked_sub(new_delta)?),
            _ if new_scale != old_scale && new_class.is_some() => return None,
            _ => (old_scale, old_delta, new_delta.checked_sub(old_delta)?),
        };
        let (sides, shift) =
            ([old_class, new_class], (moved.checked_rem(scale)? == 0).then(|| moved / scale)?);
        let known = self.classes.iter().find(|it| (it.0, it.1) == (sides, shift)).map(|it| it.2);
        let class = known.or_else(|| {
            (self.classes.len() < Self::MOST_CLASSES).then_some(())?;
            // The old number is kept where it can be, so that a state which has stopped growing compares equal.
            let kept = old_class.filter(|&class| self.classes.iter().all(|it| it.2 != class));
            self.last_class = self.last_class.saturating_add(kept.is_none().into());
            Some(self.classes.push_mut((sides, shift, kept.unwrap_or(self.last_class))).2)
        });
        Some(Link { class: class?, scale, delta })
    }
}
