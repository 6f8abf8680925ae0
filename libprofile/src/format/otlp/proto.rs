//! The fields that are written of `opentelemetry.proto.profiles.v1development`, as of OTLP 1.10.
//!
//! The crate `opentelemetry-proto` has them too, but brings the whole SDK.

use prost::{Message, Oneof};

/// On the wire it is also an `ExportProfilesServiceRequest`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ProfilesData {
    #[prost(message, repeated, tag = 1)]
    pub(super) resource_profiles: Vec<ResourceProfiles>,
}

/// The field of [`ProfilesData`] that has its [`ProfilesDictionary`], and the last of that, which
/// repeats [`Stack`]. Stacks are kept encoded, so both are written apart.
pub(super) const DICTIONARY: u8 = 2;
pub(super) const STACK_TABLE: u8 = 7;

/// The first entry of each table is empty, and stands for none.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ProfilesDictionary {
    #[prost(message, repeated, tag = 1)]
    pub(super) mapping_table: Vec<Mapping>,
    #[prost(message, repeated, tag = 2)]
    pub(super) location_table: Vec<Location>,
    #[prost(message, repeated, tag = 3)]
    pub(super) function_table: Vec<Function>,
    #[prost(message, repeated, tag = 4)]
    pub(super) link_table: Vec<Link>,
    #[prost(string, repeated, tag = 5)]
    pub(super) string_table: Vec<String>,
    #[prost(message, repeated, tag = 6)]
    pub(super) attribute_table: Vec<KeyValueAndUnit>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ResourceProfiles {
    #[prost(message, optional, tag = 1)]
    pub(super) resource: Option<Resource>,
    #[prost(message, repeated, tag = 2)]
    pub(super) scope_profiles: Vec<ScopeProfiles>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Resource {
    #[prost(message, repeated, tag = 1)]
    pub(super) attributes: Vec<KeyValue>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ScopeProfiles {
    #[prost(message, optional, tag = 1)]
    pub(super) scope: Option<InstrumentationScope>,
    #[prost(message, repeated, tag = 2)]
    pub(super) profiles: Vec<Profile>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct InstrumentationScope {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(string, tag = 2)]
    pub(super) version: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Profile {
    #[prost(message, optional, tag = 1)]
    pub(super) sample_type: Option<ValueType>,
    #[prost(message, repeated, tag = 2)]
    pub(super) samples: Vec<Sample>,
    #[prost(fixed64, tag = 3)]
    pub(super) time_unix_nano: u64,
    #[prost(uint64, tag = 4)]
    pub(super) duration_nano: u64,
    #[prost(message, optional, tag = 5)]
    pub(super) period_type: Option<ValueType>,
    #[prost(int64, tag = 6)]
    pub(super) period: i64,
    #[prost(int32, repeated, tag = 11)]
    pub(super) attribute_indices: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ValueType {
    #[prost(int32, tag = 1)]
    pub(super) type_strindex: i32,
    #[prost(int32, tag = 2)]
    pub(super) unit_strindex: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Sample {
    #[prost(int32, tag = 1)]
    pub(super) stack_index: i32,
    #[prost(int32, repeated, tag = 2)]
    pub(super) attribute_indices: Vec<i32>,
    #[prost(int64, repeated, tag = 4)]
    pub(super) values: Vec<i64>,
}

/// Its start and its offset are 0, so addresses in it are offsets in its file.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Mapping {
    #[prost(uint64, tag = 2)]
    pub(super) memory_limit: u64,
    #[prost(int32, tag = 4)]
    pub(super) filename_strindex: i32,
    #[prost(int32, repeated, tag = 5)]
    pub(super) attribute_indices: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Stack {
    /// From the leaf.
    #[prost(int32, repeated, tag = 1)]
    pub(super) location_indices: Vec<i32>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct Location {
    #[prost(int32, tag = 1)]
    pub(super) mapping_index: i32,
    #[prost(uint64, tag = 2)]
    pub(super) address: u64,
    /// Inlined functions first.
    #[prost(message, repeated, tag = 3)]
    pub(super) lines: Vec<Line>,
    #[prost(int32, repeated, tag = 4)]
    pub(super) attribute_indices: Vec<i32>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct Line {
    #[prost(int32, tag = 1)]
    pub(super) function_index: i32,
    #[prost(int64, tag = 2)]
    pub(super) line: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct Function {
    #[prost(int32, tag = 1)]
    pub(super) name_strindex: i32,
    #[prost(int32, tag = 2)]
    pub(super) system_name_strindex: i32,
    #[prost(int32, tag = 3)]
    pub(super) filename_strindex: i32,
    #[prost(int64, tag = 4)]
    pub(super) start_line: i64,
}

/// To a span of a trace, of which none are known.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Link {}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct KeyValueAndUnit {
    #[prost(int32, tag = 1)]
    pub(super) key_strindex: i32,
    #[prost(message, optional, tag = 2)]
    pub(super) value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct KeyValue {
    #[prost(string, tag = 1)]
    pub(super) key: String,
    #[prost(message, optional, tag = 2)]
    pub(super) value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct AnyValue {
    #[prost(oneof = "Value", tags = "1, 3, 5")]
    pub(super) value: Option<Value>,
}

#[derive(Clone, PartialEq, Eq, Hash, Oneof)]
pub(crate) enum Value {
    #[prost(string, tag = 1)]
    String(String),
    #[prost(int64, tag = 3)]
    Int(i64),
    #[prost(message, tag = 5)]
    Array(ArrayValue),
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct ArrayValue {
    #[prost(message, repeated, tag = 1)]
    pub(super) values: Vec<AnyValue>,
}

/// What a receiver answers.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ExportResponse {
    #[prost(message, optional, tag = 1)]
    pub(crate) partial_success: Option<PartialSuccess>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PartialSuccess {
    #[prost(int64, tag = 1)]
    pub(crate) rejected_profiles: i64,
    #[prost(string, tag = 2)]
    pub(crate) error_message: String,
}
