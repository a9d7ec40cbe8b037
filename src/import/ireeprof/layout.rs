//! Where each field lies. All numbers are little-endian.

use crate::profile::CommandKind;

pub const MAGIC: &[u8; 4] = b"IRPF";
pub const VERSION: [u16; 2] = [1, 6];
pub const TYPE_PREFIX: &str = "application/vnd.iree.hal.profile.";
/// An ordinal or a status that is absent.
pub const NONE: u64 = u32::MAX as u64;

/// A number's offset and width in a record.
#[derive(Clone, Copy)]
pub struct Field(usize, usize);

impl Field {
    /// The same field of a later element, in an array of such numbers.
    pub const fn nth(self, index: usize) -> Self {
        Self(self.0 + index * self.1, self.1)
    }

    /// Zero if the record is too short.
    #[inline(always)]
    pub fn of(self, record: &[u8]) -> u64 {
        let rest = record.get(self.0..).unwrap_or_default();
        match self.1 {
            8 => rest.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes)),
            4 => rest.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes).into()),
            _ => rest.first_chunk().map_or(0, |&bytes| u16::from_le_bytes(bytes).into()),
        }
    }
}

/// Appends `bytes` bytes that are zero but for `fields`. A value too wide for its field saturates.
#[inline(always)]
pub fn append(output: &mut Vec<u8>, bytes: usize, fields: &[(Field, u64)]) {
    let start = output.len();
    output.resize(start + bytes, 0);
    for &(Field(at, width), value) in fields {
        let value = value.min(u64::MAX >> (64 - 8 * width));
        output[start + at..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
}

/// Every record of a payload begins with its length.
pub const LENGTH: Field = Field(0, 4);

macro_rules! layouts {
    ($($record:ident $bytes:literal { $($field:ident $at:literal $width:literal),* })*) => {$(
        pub mod $record {
            pub const BYTES: usize = $bytes;
            $(pub const $field: super::Field = super::Field($at, $width);)*
        }
    )*};
}

layouts! {
    file 24 { SIGNATURE 0 4, MAJOR 4 2, MINOR 6 2, HEADER_LENGTH 8 4, FILE_LENGTH 16 8 }
    frame 104 {
        TOTAL_LENGTH 0 8, PAYLOAD_LENGTH 8 8, SESSION 16 8, STREAM 24 8, HEADER_LENGTH 56 4,
        TYPE_LENGTH 60 4, NAME_LENGTH 64 4, DEVICE 68 4, QUEUE 72 4, FLAGS 80 8, DROPPED 88 8,
        STATUS 96 4, KIND 100 2
    }
    device 32 { ORDINAL 8 4, QUEUES 12 4 }
    queue 24 { DEVICE 4 4, ORDINAL 8 4, STREAM 16 8 }
    executable 40 { FLAGS 4 4, ID 8 8, FUNCTIONS 16 4, HASH 24 8 }
    function 64 { EXECUTABLE 8 8, ORDINAL 16 4, NAME_LENGTH 44 4 }
    clock 72 {
        FLAGS 4 4, DEVICE 8 4, ID 16 8, TICK 24 8, CPU_NS 32 8, SYSTEM_TICKS 40 8,
        SYSTEM_FREQUENCY 48 8, BEFORE_NS 56 8, AFTER_NS 64 8
    }
    dispatch 88 {
        ID 8 8, SUBMISSION 16 8, COMMAND_BUFFER 24 8, EXECUTABLE 32 8, COMMAND_INDEX 40 4,
        FUNCTION 44 4, GROUPS 48 4, GROUP_SIZE 60 4, START 72 8, END 80 8
    }
    submission 104 {
        TYPE 4 4, ID 16 8, SUBMIT_NS 24 8, SUBMISSION 32 8, STREAM 56 8, DEVICE 64 4, QUEUE 68 4,
        OPERATIONS 84 4, SIZE 88 8, READY_NS 96 8
    }
    device_operation 96 {
        TYPE 4 4, ID 16 8, SUBMISSION 24 8, STREAM 48 8, SIZE 56 8, DEVICE 64 4, QUEUE 68 4,
        OPERATIONS 72 4, START 80 8, END 88 8
    }
    host_operation 152 {
        TYPE 4 4, STATUS 12 4, ID 16 8, SUBMISSION 24 8, COMMAND_BUFFER 32 8, EXECUTABLE 40 8,
        DEVICE 64 4, QUEUE 68 4, FUNCTION 76 4, GROUPS 80 4, GROUP_SIZE 92 4, START 104 8,
        END 112 8, SIZE 120 8
    }
    memory 160 {
        TYPE 4 4, RESULT 12 4, ID 16 8, TIME_NS 24 8, ALLOCATION 32 8, DEVICE 64 4, QUEUE 68 4,
        SIZE 104 8
    }
    counter 48 {
        DEVICE 12 4, SET 16 8, FIRST_VALUE 28 4, VALUES 32 4, BLOCK_LENGTH 36 4, NAME_LENGTH 40 4
    }
    counter_sample 112 { SET 24 8, DISPATCH 32 8, DEVICE 96 4, QUEUE 100 4 }
    metric_source 40 { ID 8 8, DEVICE 16 4 }
    metric 48 { SOURCE 8 8, ID 16 8, UNIT 24 4, VALUE_KIND 28 4, NAME_LENGTH 40 4 }
    metric_sample 64 { SOURCE 16 8, BEGIN_NS 24 8, END_NS 32 8 }
    metric_value 24 { METRIC 0 8, BITS 8 8 }
}

pub mod frame_kind {
    pub const BEGIN: u64 = 1;
    pub const CHUNK: u64 = 2;
    pub const END: u64 = 3;
}

/// The format has no place for a notice. An export writes each as an empty chunk, which IREE passes
/// over, and names it with this and the notice in JSON.
pub const NOTICE_PREFIX: &str = "gpuscope notice ";

/// Our own export gives it to a program that ended abnormally, and names the last frame with how.
pub const ABORTED_STATUS: u64 = 10;
pub const TRUNCATED_FLAG: u64 = 1;
pub const HAS_HASH_FLAG: u64 = 1;

pub mod clock_flag {
    pub const TICK: u64 = 1;
    pub const CPU_TIME: u64 = 2;
    pub const BRACKET: u64 = 8;
    pub const UNALIGNED: u64 = 16;
}

pub mod operation {
    pub const BARRIER: u64 = 1;
    pub const DISPATCH: u64 = 2;
    pub const EXECUTE: u64 = 3;
    pub const COPY: u64 = 4;
    pub const FILL: u64 = 5;
    pub const UPDATE: u64 = 6;
    pub const READ: u64 = 7;
    pub const WRITE: u64 = 8;
    pub const ALLOCA: u64 = 9;
    pub const DEALLOCA: u64 = 10;
    pub const HOST_CALL: u64 = 11;
}

pub mod memory_type {
    pub const QUEUE_ALLOCA: u64 = 7;
    pub const QUEUE_DEALLOCA: u64 = 8;
    pub const ALLOCATE: u64 = 9;
    pub const FREE: u64 = 10;
    pub const IMPORT: u64 = 11;
    pub const UNIMPORT: u64 = 12;
}

/// The kind of command for a queue operation, and a name where the kind does not say enough.
pub fn kind_of(operation: u64) -> (CommandKind, Option<&'static str>) {
    use operation::*;
    match operation {
        BARRIER => (CommandKind::Barrier, None),
        DISPATCH => (CommandKind::Kernel, Some("dispatch")),
        EXECUTE => (CommandKind::CommandBuffer, None),
        COPY => (CommandKind::CopyBuffer, None),
        FILL => (CommandKind::FillBuffer, None),
        UPDATE => (CommandKind::WriteBuffer, None),
        READ => (CommandKind::WriteBuffer, Some("read file")),
        WRITE => (CommandKind::ReadBuffer, Some("write file")),
        ALLOCA => (CommandKind::Other, Some("alloca")),
        DEALLOCA => (CommandKind::Other, Some("dealloca")),
        HOST_CALL => (CommandKind::HostFunction, None),
        _ => (CommandKind::Other, None),
    }
}

/// The nearest queue operation, or zero for none.
pub fn operation_of(kind: CommandKind) -> u64 {
    use CommandKind::*;
    match kind {
        Kernel | Draw => operation::DISPATCH,
        Barrier => operation::BARRIER,
        CommandBuffer => operation::EXECUTE,
        HostFunction => operation::HOST_CALL,
        SvmFree => operation::DEALLOCA,
        FillBuffer | FillImage | SvmFill => operation::FILL,
        WriteBuffer | WriteRect | WriteImage | CopyHostToDevice => operation::UPDATE,
        Other => 0,
        _ => operation::COPY,
    }
}

/// The longest name of a frame that the reader takes.
pub const MAX_NAME_BYTES: u64 = 1 << 16;
