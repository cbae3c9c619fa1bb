//! LLVM's C interface, opened at run time. It runs in this process, as it would in a JIT, so its
//! time includes no start-up.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::slice;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use libloading::Library;

/// Any of LLVM's opaque objects.
type Ref = *mut c_void;

const ARCH: &str = if cfg!(target_arch = "aarch64") { "AArch64" } else { "X86" };
/// Values of LLVM's enumerations.
const AGGRESSIVE: c_int = 3;
const POSITION_INDEPENDENT: c_int = 2;
const DEFAULT_CODE_MODEL: c_int = 0;
const OBJECT_FILE: c_int = 1;

// SAFETY: its constructors only register its own options.
static LLVM: LazyLock<Option<Library>> =
    LazyLock::new(|| unsafe { Library::new("libLLVM.so.19.1") }.ok());

/// Calls a function of the library, whose parameters have the types of the arguments.
macro_rules! call {
    ($library:ident.$name:ident($($argument:expr),*) $(-> $result:ty)?) => {
        $library.get::<unsafe extern "C" fn($(call!(@any $argument)),*) $(-> $result)?>(
            stringify!($name),
        )?($($argument),*)
    };
    (@any $argument:expr) => { _ };
}

/// Returns the object file, and the time that the passes and the code generator took.
pub fn compile_to_object(text: &str) -> Result<(Vec<u8>, Duration)> {
    let llvm = LLVM.as_ref().ok_or(anyhow!("it needs Debian's libllvm19"))?;
    let (mut module, mut object, mut message): (Ref, Ref, *mut c_char) = Default::default();
    // SAFETY: each call follows its declaration in the headers of llvm-c. The object's bytes are
    // copied before they are freed, and the context owns the module and the source.
    unsafe {
        let machine = host_machine(llvm)?;
        let context = call!(llvm.LLVMContextCreate() -> Ref);
        let (start, len, name) = (text.as_ptr(), text.len(), c"program".as_ptr());
        let source = call!(llvm.LLVMCreateMemoryBufferWithMemoryRangeCopy(start, len, name) -> Ref);
        let (out, error) = (&raw mut module, &raw mut message);
        if call!(llvm.LLVMParseIRInContext(context, source, out, error) -> c_int) != 0 {
            bail!(
                "LLVM cannot parse the translation: {}",
                CStr::from_ptr(message).to_string_lossy()
            );
        }
        let triple = call!(llvm.LLVMGetTargetMachineTriple(machine) -> *mut c_char);
        call!(llvm.LLVMSetTarget(module, triple));
        let layout = call!(llvm.LLVMCreateTargetDataLayout(machine) -> Ref);
        call!(llvm.LLVMSetModuleDataLayout(module, layout));
        let options = call!(llvm.LLVMCreatePassBuilderOptions() -> Ref);
        // Clang turns this on at -O3, but the library does not.
        call!(llvm.LLVMPassBuilderOptionsSetSLPVectorization(options, c_int::from(true)));

        let (start, passes, out) = (Instant::now(), c"default<O3>".as_ptr(), &raw mut object);
        let failure = call!(llvm.LLVMRunPasses(module, passes, machine, options) -> Ref);
        let status = call!(
            llvm.LLVMTargetMachineEmitToMemoryBuffer(machine, module, OBJECT_FILE, error, out) -> c_int
        );
        let time = start.elapsed();
        ensure!(failure.is_null() && status == 0, "LLVM cannot compile the translation");

        let start = call!(llvm.LLVMGetBufferStart(object) -> *const u8);
        let bytes = slice::from_raw_parts(start, call!(llvm.LLVMGetBufferSize(object) -> usize));
        let bytes = bytes.to_vec();
        call!(llvm.LLVMDisposeMemoryBuffer(object));
        call!(llvm.LLVMContextDispose(context));
        call!(llvm.LLVMDisposeTargetMachine(machine));
        Ok((bytes, time))
    }
}

/// A code generator that uses every feature of this processor.
fn host_machine(llvm: &Library) -> Result<Ref> {
    let (mut target, mut message) = (null_mut::<c_void>(), null_mut::<c_char>());
    // SAFETY: each call follows its declaration in the headers of llvm-c.
    unsafe {
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"] {
            llvm.get::<unsafe extern "C" fn()>(format!("LLVMInitialize{ARCH}{part}"))?();
        }
        let triple = call!(llvm.LLVMGetDefaultTargetTriple() -> *mut c_char);
        let (out, error) = (&raw mut target, &raw mut message);
        let status = call!(llvm.LLVMGetTargetFromTriple(triple, out, error) -> c_int);
        ensure!(status == 0, "LLVM cannot compile for this processor");
        let cpu = call!(llvm.LLVMGetHostCPUName() -> *mut c_char);
        let features = call!(llvm.LLVMGetHostCPUFeatures() -> *mut c_char);
        Ok(call!(llvm.LLVMCreateTargetMachine(
            target, triple, cpu, features, AGGRESSIVE, POSITION_INDEPENDENT, DEFAULT_CODE_MODEL
        ) -> Ref))
    }
}
