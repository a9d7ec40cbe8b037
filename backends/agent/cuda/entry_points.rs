//! Tables of a library's functions, which are looked up by name.

/// What every function of the driver and of CUPTI returns.
pub type Status = std::ffi::c_int;

pub const SUCCESS: Status = 0;

/// Declares a table of functions. The library must have each one that is not optional.
macro_rules! entry_points {
    ($table:ident { $($field:ident $name:literal ($($argument:ty),*);)* }
     optional { $($optional:ident $optional_name:literal ($($optional_argument:ty),*);)* }) => {
        pub struct $table {
            pub library: crate::os::Library,
            $(pub $field: unsafe extern "C" fn($($argument),*) -> Status,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_argument),*) -> Status>,)*
        }

        impl $table {
            fn of(library: crate::os::Library) -> Option<Self> {
                // SAFETY: each type is the function's in NVIDIA's headers.
                Some(unsafe {
                    Self {
                        library,
                        $($field: library.function($name)?,)*
                        $($optional: library.function($optional_name),)*
                    }
                })
            }
        }
    };
}

pub(super) use entry_points;
