//! The choice between the two code generators.

/// What turns the IR into machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CodeGenerator {
    /// The engine's own, for x86-64 with AVX2 and the extensions that came with it.
    X86,
    /// For every processor that the engine runs on.
    Cranelift,
}

impl CodeGenerator {
    /// The best one for this processor.
    pub(super) fn for_host() -> Self {
        let has_extensions = cfg_select! {
            all(target_arch = "x86_64", unix) => {
                is_x86_feature_detected!("avx2")
                    && is_x86_feature_detected!("bmi1")
                    && is_x86_feature_detected!("bmi2")
                    && is_x86_feature_detected!("lzcnt")
                    && is_x86_feature_detected!("movbe")
            }
            _ => false,
        };
        if has_extensions { Self::X86 } else { Self::Cranelift }
    }

    /// Whether it can compile operations on vectors.
    pub(crate) fn has_vectors(self) -> bool {
        self == Self::X86
    }
}
