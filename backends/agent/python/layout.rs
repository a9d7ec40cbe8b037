//! Where each release of CPython keeps what is read, in bytes, as its headers have it on 64 bits.

/// In every object.
pub const TYPE: usize = 8;
/// In `bytes` and `str`.
pub const LENGTH: usize = 16;
pub const BYTES_CONTENT: usize = 32;
pub const STR_STATE: usize = 32;
/// In a type.
pub const BASIC_SIZE: usize = 32;
pub const DEALLOC: usize = 48;
/// In a `PyThreadState`.
pub const OLDER_THREAD: usize = 8;

#[derive(Clone, Copy)]
pub struct Layout {
    pub thread: ThreadLayout,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// Where the characters of an ASCII `str` begin.
    pub ascii_content: usize,
    /// And those of any other.
    pub unicode_content: usize,
}

/// Of `PyThreadState`.
#[derive(Clone, Copy)]
pub struct ThreadLayout {
    pub pthread: usize,
    pub frame: usize,
    /// If this is set, `frame` leads to a `_PyCFrame`, which has the frame here.
    pub frame_in_c_frame: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct FrameLayout {
    pub previous: usize,
    pub code: usize,
    pub position: usize,
    /// The bits of that word which are the position.
    pub position_mask: usize,
}

#[derive(Clone, Copy)]
pub struct CodeLayout {
    /// The type's basic size. From 3.11 on, the instructions follow.
    pub size: usize,
    pub first_line: usize,
    pub file: usize,
    pub name: usize,
    pub line_table: usize,
    /// A position is an instruction's address, and not its index, and the table holds columns too.
    pub has_inline_instructions: bool,
}

const PYTHON_3_10: Layout = Layout {
    thread: ThreadLayout { pthread: 176, frame: 24, frame_in_c_frame: None },
    frame: FrameLayout { previous: 24, code: 32, position: 96, position_mask: u32::MAX as usize },
    code: CodeLayout {
        size: 176,
        first_line: 40,
        file: 104,
        name: 112,
        line_table: 120,
        has_inline_instructions: false,
    },
    ascii_content: 48,
    unicode_content: 72,
};

const PYTHON_3_11: Layout = Layout {
    thread: ThreadLayout { pthread: 152, frame: 56, frame_in_c_frame: Some(8) },
    frame: FrameLayout { previous: 48, code: 32, position: 56, position_mask: usize::MAX },
    code: CodeLayout {
        size: 184,
        first_line: 72,
        file: 112,
        name: 128,
        line_table: 136,
        has_inline_instructions: true,
    },
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    thread: ThreadLayout { pthread: 136, frame: 56, frame_in_c_frame: Some(0) },
    frame: FrameLayout { previous: 8, code: 0, ..PYTHON_3_11.frame },
    code: CodeLayout { size: 192, first_line: 68, ..PYTHON_3_11.code },
    ascii_content: 40,
    unicode_content: 56,
};

const PYTHON_3_13: Layout = Layout {
    thread: ThreadLayout { pthread: 152, frame: 72, frame_in_c_frame: None },
    code: CodeLayout { size: 200, ..PYTHON_3_12.code },
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout =
    Layout { code: CodeLayout { size: 208, ..PYTHON_3_13.code }, ..PYTHON_3_13 };

impl Layout {
    /// For a version such as `3.12.4`. Layouts change until the first release candidate.
    pub fn of(version: &str) -> Option<Self> {
        let (release, patch) = version.rsplit_once('.')?;
        if patch.contains(['a', 'b']) || size_of::<usize>() != 8 || cfg!(target_endian = "big") {
            return None;
        }
        match release {
            "3.10" => Some(PYTHON_3_10),
            "3.11" => Some(PYTHON_3_11),
            "3.12" => Some(PYTHON_3_12),
            "3.13" => Some(PYTHON_3_13),
            "3.14" => Some(PYTHON_3_14),
            _ => None,
        }
    }
}
