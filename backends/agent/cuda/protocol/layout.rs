//! Where CUPTI's activity records keep the fields that we read.
//!
//! Each new version of a record has only added fields at its end. A test checks every offset
//! against the headers of every accepted version.

/// CUDA 12.0 to 12.9, then 13.0 to 13.5, as `cuptiGetVersion` numbers them.
pub fn is_accepted(version: u64) -> bool {
    matches!(version, 18 | 20..=24 | 26..=28 | 130_000..130_600)
}

/// A little-endian number within a record.
#[derive(Clone, Copy)]
pub struct Field {
    /// Its name in CUPTI's header.
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

impl Field {
    /// Zero if the record is too short, which [`length_of`] rules out.
    #[inline]
    pub fn of(self, record: &[u8]) -> u64 {
        let mut bytes = [0; 8];
        if let Some(field) = record.get(self.offset..self.offset + self.size) {
            bytes[..self.size].copy_from_slice(field);
        }
        u64::from_le_bytes(bytes)
    }
}

pub const KIND: Field = Field { name: "kind", offset: 0, size: 4 };

pub struct Layout {
    /// Its `CUPTI_ACTIVITY_KIND_*` names and values.
    pub kinds: &'static [(&'static str, u64)],
    /// Its `CUpti_Activity*` type, without a version.
    pub record: &'static str,
    pub fields: &'static [Field],
}

macro_rules! layouts {
    ($($module:ident $record:literal [$($kind:ident = $value:literal),*] { $($field:ident $name:literal $offset:literal $size:literal,)* })*) => {
        $(
            $(pub const $kind: u64 = $value;)*

            pub mod $module {
                $(pub const $field: super::Field = super::Field { name: $name, offset: $offset, size: $size };)*
            }
        )*

        pub const LAYOUTS: &[Layout] =
            &[$(Layout { kinds: &[$((stringify!($kind), $value)),*], record: $record, fields: &[KIND, $($module::$field),*] }),*];

        /// How many bytes of a record hold the fields that we read.
        #[inline]
        pub fn length_of(kind: u64) -> Option<usize> {
            match kind {
                $($($value)|* => [$($offset + $size),*].into_iter().max(),)*
                _ => None,
            }
        }
    };
}

layouts! {
    kernel "Kernel" [CONCURRENT_KERNEL = 10] {
        CACHE_CONFIG "cacheConfig" 4 1,
        REGISTERS "registersPerThread" 6 2,
        START "start" 16 8,
        END "end" 24 8,
        DEVICE "deviceId" 40 4,
        CONTEXT "contextId" 44 4,
        STREAM "streamId" 48 4,
        GRID_X "gridX" 52 4,
        GRID_Y "gridY" 56 4,
        GRID_Z "gridZ" 60 4,
        BLOCK_X "blockX" 64 4,
        BLOCK_Y "blockY" 68 4,
        BLOCK_Z "blockZ" 72 4,
        STATIC_SHARED "staticSharedMemory" 76 4,
        DYNAMIC_SHARED "dynamicSharedMemory" 80 4,
        LOCAL "localMemoryPerThread" 84 4,
        CORRELATION "correlationId" 92 4,
        NAME "name" 104 8,
        HAS_CARVEOUT "isSharedMemoryCarveoutRequested" 137 1,
        CARVEOUT "sharedMemoryCarveoutRequested" 138 1,
        NODE "graphNodeId" 144 8,
        GRAPH "graphId" 156 4,
    }
    copy "Memcpy" [MEMCPY = 1] {
        DIRECTION "copyKind" 4 1,
        BYTES "bytes" 8 8,
        START "start" 16 8,
        END "end" 24 8,
        DEVICE "deviceId" 32 4,
        CONTEXT "contextId" 36 4,
        STREAM "streamId" 40 4,
        CORRELATION "correlationId" 44 4,
        NODE "graphNodeId" 64 8,
        GRAPH "graphId" 72 4,
    }
    peer_copy "MemcpyPtoP" [MEMCPY2 = 22] {
        BYTES "bytes" 8 8,
        START "start" 16 8,
        END "end" 24 8,
        DEVICE "deviceId" 32 4,
        CONTEXT "contextId" 36 4,
        STREAM "streamId" 40 4,
        CORRELATION "correlationId" 60 4,
        NODE "graphNodeId" 72 8,
        GRAPH "graphId" 80 4,
    }
    fill "Memset" [MEMSET = 2] {
        BYTES "bytes" 8 8,
        START "start" 16 8,
        END "end" 24 8,
        DEVICE "deviceId" 32 4,
        CONTEXT "contextId" 36 4,
        STREAM "streamId" 40 4,
        CORRELATION "correlationId" 44 4,
        NODE "graphNodeId" 64 8,
        GRAPH "graphId" 72 4,
    }
    memory "Memory" [MEMORY2 = 49] {
        OPERATION "memoryOperationType" 4 4,
        PLACE "memoryKind" 8 4,
        ADDRESS "address" 16 8,
        BYTES "bytes" 24 8,
        TIME "timestamp" 32 8,
        DEVICE "deviceId" 52 4,
    }
    call "API" [DRIVER = 4, RUNTIME = 5] {
        FUNCTION "cbid" 4 4,
        START "start" 8 8,
        END "end" 16 8,
        THREAD "threadId" 28 4,
        CORRELATION "correlationId" 32 4,
        RESULT "returnValue" 36 4,
    }
    context "Context" [CONTEXT = 9] {
        ID "contextId" 4 4,
    }
    function "Function" [FUNCTION = 26] {
        MODULE "moduleId" 12 4,
        NAME "name" 24 8,
    }
}
