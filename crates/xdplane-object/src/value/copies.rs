//! Fits the copies of a per-CPU value to another number of workers, and keeps their totals.

use super::fields::{Field, Form};

/// Copy `n` goes to worker `n % workers`, and a worker without one gets zero.
pub fn fit(copies: &[u8], size: usize, workers: usize, fields: &[Field]) -> Vec<u8> {
    let (kept, surplus) = copies.split_at(copies.len().min(size * workers));
    let mut fitted = kept.to_vec();
    fitted.resize(size * workers, 0);
    for (index, copy) in surplus.chunks(size).enumerate() {
        merge(&mut fitted[index % workers * size..][..size], copy, fields);
    }
    fitted
}

/// Integers add up. Anything else, such as an address, is the first that is not zero.
fn merge(total: &mut [u8], copy: &[u8], fields: &[Field]) {
    let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
    if is_zero(total) {
        return total.copy_from_slice(copy);
    }
    for field in fields {
        match field.form {
            Form::Integer { .. } => {
                field.set_number(total, field.number(total).wrapping_add(field.number(copy)));
            }
            Form::Bytes if is_zero(&total[field.range()]) => {
                total[field.range()].copy_from_slice(&copy[field.range()]);
            }
            Form::NetworkOrder | Form::Choice(_) if field.number(total) == 0 => {
                field.set_number(total, field.number(copy));
            }
            _ => {}
        }
    }
}
