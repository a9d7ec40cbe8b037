//! Calls into libtorch, and reads what it hands to a callback.
//!
//! Tensors are read in place. Asking one for its sizes can run Python, or throw.

use std::ffi::{CStr, c_char, c_void};
use std::slice;

use super::layout::{Layout, MINOR_VERSIONS, scope};
use crate::os::Library;

/// An `at::RecordFunction`.
pub type RecordFunction = *const c_void;
/// C++ returns its `unique_ptr` through the first argument.
pub type OnBegin = unsafe extern "C-unwind" fn(*mut usize, RecordFunction) -> *mut usize;
pub type OnEnd = unsafe extern "C" fn(RecordFunction, *mut c_void);

/// `at::RecordFunctionCallback`
#[repr(C)]
struct Callback {
    on_begin: OnBegin,
    on_end: OnEnd,
    sampled_share: f64,
    scopes: [bool; 10],
    needs_inputs: bool,
    needs_outputs: bool,
    needs_ids: bool,
}

/// `c10::IValue`
#[repr(C)]
pub struct Value {
    payload: usize,
    tag: u32,
}

/// What a [`Value`] holds.
pub enum Input<'a> {
    Tensor { element_type: u16, sizes: &'a [i64] },
    Int(i64),
    Bool(bool),
    Float,
    List(&'a [Value]),
    Other,
}

/// One call of an operator, or one range, as it begins.
pub struct Call<'a> {
    pub name: &'a [u8],
    pub scope: u8,
    pub inputs: &'a [Value],
    /// A forward operator and its backward one have the same.
    pub sequence: Option<u64>,
    /// PyTorch's own number for the thread of the forward operator.
    pub forward_thread: u64,
    /// It ends on whichever thread finishes its work.
    pub is_async: bool,
}

pub struct Libtorch {
    layout: Layout,
    add_callback: unsafe extern "C" fn(Callback) -> u64,
    name_of: unsafe extern "C" fn(RecordFunction) -> *const c_char,
    /// What stands for a tensor that is absent.
    undefined_tensor: usize,
}

impl Libtorch {
    /// An error says why this one cannot be read.
    pub fn of(library: Library) -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("that needs x86-64".into());
        }
        let known = format!("2.{} to 2.{}", MINOR_VERSIONS.start(), MINOR_VERSIONS.end());
        // SAFETY: the function is part of PyTorch's stable C interface, and returns a constant.
        let version = unsafe {
            library
                .function::<unsafe extern "C" fn() -> u64>(c"aoti_torch_abi_version")
                .map(|it| it())
        };
        let Some(version) = version else {
            return Err(format!("gpuscope knows PyTorch {known}, and this one is older"));
        };
        let (major, minor) = (version >> 56, version >> 48 & 0xFF);
        let layout = Layout::of(major, minor).ok_or_else(|| {
            format!("gpuscope knows PyTorch {known}, and this one is {major}.{minor}")
        })?;
        Self::with_layout(library, layout).ok_or("this build of PyTorch hides its callbacks".into())
    }

    fn with_layout(library: Library, layout: Layout) -> Option<Self> {
        // SAFETY: the mangled names state the types.
        unsafe {
            Some(Self {
                layout,
                add_callback: library
                    .function(c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")?,
                name_of: library.function(c"_ZNK2at14RecordFunction4nameEv")?,
                undefined_tensor: library.function(c"_ZN3c1019UndefinedTensorImpl10_singletonE")?,
            })
        }
    }

    /// From now on every thread calls these around each operator and range.
    pub fn observe(&self, on_begin: OnBegin, on_end: OnEnd) {
        let wanted = [scope::OPERATOR, scope::BACKWARD, scope::USER];
        let callback = Callback {
            on_begin,
            on_end,
            sampled_share: 1.0,
            scopes: std::array::from_fn(|scope| wanted.contains(&(scope as u8))),
            needs_inputs: true,
            needs_outputs: false,
            needs_ids: false,
        };
        // SAFETY: the struct has the header's layout, and the agent is never unloaded.
        unsafe { (self.add_callback)(callback) };
    }

    /// # Safety
    /// libtorch has passed `function` to an [`OnBegin`], and the result does not outlive that call.
    #[inline]
    pub unsafe fn call<'a>(&self, function: RecordFunction) -> Call<'a> {
        let (layout, address) = (&self.layout, function as usize);
        // SAFETY: the caller vouches for the object, and the layout is that of its release.
        unsafe {
            let scope = read(address + layout.scope);
            let [first_input, inputs] = read(address + layout.inputs);
            let thread =
                if scope == scope::BACKWARD { layout.forward_thread } else { layout.thread };
            Call {
                name: CStr::from_ptr((self.name_of)(function)).to_bytes(),
                scope,
                inputs: array(first_input, inputs),
                sequence: read::<i64>(address + layout.sequence).try_into().ok(),
                forward_thread: read(address + thread),
                is_async: read::<u8>(address + layout.is_async) != 0,
            }
        }
    }

    #[inline]
    pub fn input<'a>(&self, value: &'a Value) -> Input<'a> {
        let (layout, tag, payload) = (&self.layout, value.tag as usize, value.payload);
        // SAFETY: only libtorch makes values, and a value keeps what it points to alive.
        unsafe {
            if tag == layout.tensor_tag && payload != self.undefined_tensor {
                let rank = read(payload + layout.rank);
                let mut sizes = payload + layout.sizes;
                if rank > layout.most_inline_sizes {
                    sizes = read(sizes);
                }
                let element_type = read(payload + layout.element_type);
                return Input::Tensor { element_type, sizes: array(sizes, rank) };
            }
            if tag == layout.list_tag {
                let [begin, end]: [usize; 2] = read(payload + layout.elements);
                return Input::List(array(begin, (end - begin) / size_of::<Value>()));
            }
        }
        match tag {
            _ if tag == layout.int_tag => Input::Int(payload as i64),
            _ if tag == layout.bool_tag => Input::Bool(payload as u8 != 0),
            _ if tag == layout.float_tag => Input::Float,
            _ => Input::Other,
        }
    }
}

/// # Safety
/// There is a `T` at `address`.
#[inline]
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller vouches for the address.
    unsafe { (address as *const T).read() }
}

/// # Safety
/// There are `length` of `T` at `address`, which may be null if there are none.
#[inline]
unsafe fn array<'a, T>(address: usize, length: usize) -> &'a [T] {
    if length == 0 {
        return &[];
    }
    // SAFETY: the caller vouches for the address.
    unsafe { slice::from_raw_parts(address as *const T, length) }
}
