//! Each of the profiler's functions takes one struct, which begins with its own size.
//!
//! A test checks every field against the headers of every release that has these functions.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt;

pub type Entry = unsafe extern "C" fn(*mut c_void) -> c_int;
type Text = *const c_char;

/// A function, and the struct that it takes.
pub struct Signature {
    pub function: &'static CStr,
    /// The struct's name in CUPTI's headers.
    pub name: &'static str,
    /// The name there, the offset and the size of each field.
    pub fields: &'static [(&'static str, usize, usize)],
}

impl Signature {
    /// Without the padding at the end, as CUPTI counts it.
    pub fn size(&self) -> usize {
        self.fields.last().map_or(size_of::<Head>(), |(_, offset, size)| offset + size)
    }
}

#[derive(Default)]
#[repr(C)]
pub struct Head {
    size: usize,
    private: usize,
}

pub trait Parameters {
    const SIGNATURE: Signature;

    fn head(&mut self) -> &mut Head;
}

macro_rules! parameters {
    ($($struct:ident $function:literal $name:literal { $($field:ident $field_name:literal: $type:ty,)* })*) => {
        $(
            #[derive(Default)]
            #[repr(C)]
            pub struct $struct {
                pub head: Head,
                $(pub $field: $type,)*
            }

            impl Parameters for $struct {
                const SIGNATURE: Signature = Signature {
                    function: $function,
                    name: $name,
                    fields: &[$(($field_name, std::mem::offset_of!(Self, $field), size_of::<$type>())),*],
                };

                fn head(&mut self) -> &mut Head {
                    &mut self.head
                }
            }
        )*

        pub const SIGNATURES: &[Signature] = &[$($struct::SIGNATURE),*];
    };
}

parameters! {
    Initialize c"cuptiProfilerInitialize" "CUpti_Profiler_Initialize_Params" {}
    ChipName c"cuptiDeviceGetChipName" "CUpti_Device_GetChipName_Params" {
        device "deviceIndex": usize,
        chip "pChipName": Text,
    }
    OpenHost c"cuptiProfilerHostInitialize" "CUpti_Profiler_Host_Initialize_Params" {
        profiler_type "profilerType": u32,
        chip "pChipName": Text,
        availability "pCounterAvailabilityImage": *const u8,
        host "pHostObject": usize,
    }
    CloseHost c"cuptiProfilerHostDeinitialize" "CUpti_Profiler_Host_Deinitialize_Params" {
        host "pHostObject": usize,
    }
    BaseMetrics c"cuptiProfilerHostGetBaseMetrics" "CUpti_Profiler_Host_GetBaseMetrics_Params" {
        host "pHostObject": usize,
        kind "metricType": u32,
        names "ppMetricNames": *const Text,
        count "numMetrics": usize,
    }
    SubMetrics c"cuptiProfilerHostGetSubMetrics" "CUpti_Profiler_Host_GetSubMetrics_Params" {
        host "pHostObject": usize,
        kind "metricType": u32,
        metric "pMetricName": Text,
        count "numOfSubmetrics": usize,
        names "ppSubMetrics": *const Text,
    }
    Properties c"cuptiProfilerHostGetMetricProperties" "CUpti_Profiler_Host_GetMetricProperties_Params" {
        host "pHostObject": usize,
        metric "pMetricName": Text,
        description "pDescription": Text,
        block "pHwUnit": Text,
        unit "pDimUnit": Text,
        kind "metricType": u32,
    }
    AddMetrics c"cuptiProfilerHostConfigAddMetrics" "CUpti_Profiler_Host_ConfigAddMetrics_Params" {
        host "pHostObject": usize,
        names "ppMetricNames": *const Text,
        count "numMetrics": usize,
    }
    ConfigSize c"cuptiProfilerHostGetConfigImageSize" "CUpti_Profiler_Host_GetConfigImageSize_Params" {
        host "pHostObject": usize,
        size "configImageSize": usize,
    }
    ConfigImage c"cuptiProfilerHostGetConfigImage" "CUpti_Profiler_Host_GetConfigImage_Params" {
        host "pHostObject": usize,
        size "configImageSize": usize,
        image "pConfigImage": *mut u8,
    }
    CountPasses c"cuptiProfilerHostGetNumOfPasses" "CUpti_Profiler_Host_GetNumOfPasses_Params" {
        size "configImageSize": usize,
        image "pConfigImage": *const u8,
        passes "numOfPasses": usize,
    }
    Evaluate c"cuptiProfilerHostEvaluateToGpuValues" "CUpti_Profiler_Host_EvaluateToGpuValues_Params" {
        host "pHostObject": usize,
        data "pCounterDataImage": *const u8,
        data_size "counterDataImageSize": usize,
        range "rangeIndex": usize,
        names "ppMetricNames": *const Text,
        count "numMetrics": usize,
        values "pMetricValues": *mut f64,
    }
    Enable c"cuptiRangeProfilerEnable" "CUpti_RangeProfiler_Enable_Params" {
        context "ctx": u64,
        profiler "pRangeProfilerObject": usize,
    }
    Disable c"cuptiRangeProfilerDisable" "CUpti_RangeProfiler_Disable_Params" {
        profiler "pRangeProfilerObject": usize,
    }
    DataSize c"cuptiRangeProfilerGetCounterDataSize" "CUpti_RangeProfiler_GetCounterDataSize_Params" {
        profiler "pRangeProfilerObject": usize,
        names "pMetricNames": *const Text,
        count "numMetrics": usize,
        ranges "maxNumOfRanges": usize,
        nodes "maxNumRangeTreeNodes": u32,
        data_size "counterDataSize": usize,
    }
    ClearData c"cuptiRangeProfilerCounterDataImageInitialize" "CUpti_RangeProfiler_CounterDataImage_Initialize_Params" {
        profiler "pRangeProfilerObject": usize,
        data_size "counterDataSize": usize,
        data "pCounterData": *mut u8,
    }
    SetConfig c"cuptiRangeProfilerSetConfig" "CUpti_RangeProfiler_SetConfig_Params" {
        profiler "pRangeProfilerObject": usize,
        config_size "configSize": usize,
        config "pConfig": *const u8,
        data_size "counterDataImageSize": usize,
        data "pCounterDataImage": *mut u8,
        range_mode "range": u32,
        replay_mode "replayMode": u32,
        ranges "maxRangesPerPass": usize,
        levels "numNestingLevels": u16,
        lowest_level "minNestingLevel": u16,
        pass "passIndex": usize,
        level "targetNestingLevel": u16,
    }
    Start c"cuptiRangeProfilerStart" "CUpti_RangeProfiler_Start_Params" {
        profiler "pRangeProfilerObject": usize,
    }
    Stop c"cuptiRangeProfilerStop" "CUpti_RangeProfiler_Stop_Params" {
        profiler "pRangeProfilerObject": usize,
        pass "passIndex": usize,
        level "targetNestingLevel": usize,
        was_last_pass "isAllPassSubmitted": u8,
    }
    Decode c"cuptiRangeProfilerDecodeData" "CUpti_RangeProfiler_DecodeData_Params" {
        profiler "pRangeProfilerObject": usize,
        dropped "numOfRangeDropped": usize,
    }
    CountRanges c"cuptiRangeProfilerGetCounterDataInfo" "CUpti_RangeProfiler_GetCounterDataInfo_Params" {
        data "pCounterDataImage": *const u8,
        data_size "counterDataImageSize": usize,
        ranges "numTotalRanges": usize,
    }
}

/// Why a call did not succeed. It is shown with its remedy.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    function: &'static CStr,
    /// `None` if the library lacks the function.
    status: Option<c_int>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const HARDWARE_BUSY: c_int = 26;
        const NO_PRIVILEGES: c_int = 35;
        const NO_PRIVILEGES_IN_GUEST: c_int = 40;
        const UNKNOWN_CHIP: c_int = 46;
        let function = self.function.to_string_lossy();
        let why = match self.status {
            None => "this libcupti has no range profiler. Install CUPTI from CUDA 12.6 or later",
            Some(HARDWARE_BUSY) => {
                "another profiler holds the GPU's counters. Let it finish, or pause DCGM with `dcgmi profile --pause`"
            }
            Some(NO_PRIVILEGES) => {
                "the driver shows counters only to administrators. Run as root, with CAP_SYS_ADMIN in a container, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0"
            }
            Some(NO_PRIVILEGES_IN_GUEST) => {
                "this virtual GPU may not be profiled. Have its host's administrator enable profilers for it"
            }
            Some(UNKNOWN_CHIP) => "this libcupti does not know the chip. Install a newer CUPTI",
            Some(status) => return write!(formatter, "{function} fails with error {status}"),
        };
        formatter.write_str(why)
    }
}

/// A libcupti that stays loaded, as a way to find its functions.
#[derive(Clone, Copy)]
pub struct Perf(pub &'static (dyn Fn(&CStr) -> Option<Entry> + Send + Sync));

impl Perf {
    /// Gives the parameters back, with what the function has written.
    ///
    /// # Safety
    /// Each pointer and handle in them is fit for the function.
    pub unsafe fn call<P: Parameters>(self, mut parameters: P) -> Result<P, Refusal> {
        let function = P::SIGNATURE.function;
        let entry = self.0(function).ok_or(Refusal { function, status: None })?;
        parameters.head().size = P::SIGNATURE.size();
        // SAFETY: the struct is the function's own, and the caller vouches for its fields.
        match unsafe { entry((&raw mut parameters).cast()) } {
            0 => Ok(parameters),
            status => Err(Refusal { function, status: Some(status) }),
        }
    }

    /// It comes before every other call.
    pub fn initialize(self) -> Result<(), Refusal> {
        // SAFETY: it takes nothing.
        unsafe { self.call(Initialize::default()) }.map(drop)
    }

    /// The chip of the device with this CUDA ordinal, such as `GH100`.
    pub fn chip_of(self, device: usize) -> Result<String, Refusal> {
        // SAFETY: the call takes a number, and gives a static string.
        unsafe { Ok(text_at(self.call(ChipName { device, ..Default::default() })?.chip)) }
    }
}

/// # Safety
/// It is null, or a C string.
pub unsafe fn text_at(text: Text) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for the string.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// A text with a zero in it names nothing, and nor does the empty one that it becomes.
pub fn c_text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}
